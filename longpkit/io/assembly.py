"""Tables of any shape, put together as a Study."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.io.cells.tables import flat_frame, load_table
from longpkit.io.cells.workbooks import unpacking_once
from longpkit.io.shapes import arrays
from longpkit.io.shapes.matrices import Matrix, orient
from longpkit.io.shapes.parts import sort_tables, tables_in
from longpkit.io.shapes.wide_and_long import (
    long_target,
    pivot_long,
    sample_columns,
    split_wide,
    without_strangers,
)
from longpkit.io.sources import Source
from longpkit.io.vendors.exports import recognise, reduced
from longpkit.io.vendors.formats import Format
from longpkit.notes import Notes
from longpkit.study.covariates import as_tables
from longpkit.study.preparation import Preparation
from longpkit.study.study import Study
from longpkit.study.tidying import names
from longpkit.study.tidying.keys import sheet_keys
from longpkit.study.tidying.layout import Layout
from longpkit.study.tidying.samples import with_roles_as_columns, with_stand_ins, with_visit_columns


@unpacking_once()
def assemble_study(
    samples: Any,
    targets: Any,
    *,
    subject: str | None,
    time: str | None,
    labels: Any,
    covariates: Any,
    preparation: Any,
    layout: Any,
    derived_from: Mapping[str, Iterable[str]] | None,
) -> Study:
    """The work of `read_study`, which explains the arguments."""
    subject, time = subject or names.NO_SUBJECT, time or names.NO_TIME
    reader = _Reader(
        subject, time, as_tables(covariates), Layout.of(layout), Preparation.of(preparation)
    )
    samples, targets = _as_source(samples), _as_source(targets)
    labels = labels if isinstance(labels, Mapping) and "file" not in labels else _as_source(labels)
    several = isinstance(samples, Source) and len(tables_in(samples)) > 1
    if several and (targets is None or targets == samples):
        samples, targets, found = sort_tables([samples], subject, time)
        labels = found if labels is None else labels
        reader.notes.say(f"Read {' and '.join(str(x) for x in (samples, targets, found) if x)}.")
    sheet, matrix = reader.one(samples) if targets is None else reader.two(samples, targets)
    if isinstance(labels, Source | pd.DataFrame):
        labels = flat_frame(reader.table(labels))
    elif labels is None and matrix.labels is not None:
        labels = pd.Series(matrix.labels, matrix.values.columns[-len(matrix.labels) :])
    elif labels is None:
        labels = reader.labels or None
    study = Study(
        sheet,
        matrix.values,
        subject=subject,
        time=time,
        labels=labels,
        covariates=reader.covariates,
        preparation=reader.preparation,
        layout=reader.layout,
        notes=reader.notes,
        scale=reader.form.scale if reader.form else "",
    )
    for name, sources in (derived_from or {}).items():
        # A target that the filter left out cannot be reported, so it needs no entry.
        wanted = [sources] if isinstance(sources, str) else sources
        present = [x for x in wanted if x in study.targets or not study.preparation.min_observed]
        ids = tuple(study.with_targets(present).targets.columns)
        study.derived_from[names.find(name, study.samples.columns)] = ids
    return study


def _as_source(data: Any) -> Any:
    if isinstance(data, str | os.PathLike):
        data = Source(file=Path(data).expanduser())
    elif isinstance(data, Mapping) and not arrays.is_xarray(data) and "file" in data:
        data = Source(**data)
    if isinstance(data, Source) and data.file.suffix.lower() in arrays.ARRAY_FILES:
        return arrays.open_array(data.file)
    return data


class _Reader:
    """Brings each shape to a sample sheet and a matrix with a sample in each row."""

    def __init__(
        self,
        subject: str,
        time: str,
        covariates: dict[str, dict[str, Any]] | None,
        layout: Layout,
        preparation: Preparation,
    ) -> None:
        self.subject, self.time, self.covariates = subject, time, covariates
        self.layout, self.preparation, self.notes = layout, preparation, Notes()
        self.roles = [name for name in (subject, time) if name not in names.STAND_INS]
        self.described = [*(covariates or ()), *preparation.source_columns]
        self.described += preparation.id_groups
        self.form: Format | None = None
        self.labels: dict[str, str] = {}

    def table(self, data: Any) -> pd.DataFrame:
        if isinstance(data, Source):
            ids = [self.subject, *filter(None, [self.layout.sample, self.layout.target])]
            return load_table(data, self.notes, ids, labels=self.labels)
        if arrays.is_xarray(data):
            data = arrays.xarray_table(data)
        if isinstance(data, pd.Series | np.ndarray):
            data = pd.DataFrame(data)
        if not isinstance(data, pd.DataFrame):
            raise InputError(
                f"Cannot read data of type {type(data).__name__}. "
                "Pass a path, a pandas DataFrame, an xarray object or an AnnData."
            )
        return names.with_tidy_columns(data)

    def sheet(self, data: Any) -> pd.DataFrame:
        frame = self.table(data)
        wanted = set(map(names.squeezed, self.roles)) - set(map(names.squeezed, frame.columns[:1]))
        in_rows = set(map(names.squeezed, frame.iloc[:200, 0].tolist())) if frame.size else set()
        if isinstance(data, Source) and wanted and wanted <= in_rows:
            self.notes.say(f"Each row of {data} is a variable.")
            frame = load_table(data, self.notes, [self.subject], transposed=True)
        return with_roles_as_columns(frame, [*self.roles, *self.described])

    def one(self, data: Any) -> tuple[pd.DataFrame, Matrix]:
        if arrays.is_anndata(data):
            return arrays.from_anndata(data, self.layout.value)
        if arrays.is_xarray(data):
            data, matrix = arrays.from_xarray(data, self.roles, self.layout.value)
            if matrix:
                return data, matrix
        frame = self._exported(self.sheet(data))
        for name in self.roles:
            names.find(name, frame.columns)
        keep = [*self.described, self.layout.sample or "", *self._beside_ids(frame)]
        sheet, matrix = self._long(frame) or split_wide(
            with_stand_ins(frame, self.subject, self.time),
            self.subject,
            self.time,
            keep,
            self.covariates is None,
            self.notes,
        )
        # The two halves of one table need no matching, and no note about it.
        self.layout = Layout(match="position")
        return sheet, matrix

    def two(self, samples: Any, targets: Any) -> tuple[pd.DataFrame, Matrix]:
        sheet = self.sheet(samples)
        if arrays.is_anndata(targets):
            return sheet, arrays.from_anndata(targets, self.layout.value)[1]
        frame = self._exported(with_visit_columns(self.table(targets), self.subject, self.time))
        if self._lists_subjects(sheet, frame):
            return self._by_subject(sheet, frame)
        if self.roles and set(self.roles) <= set(frame.columns) - set(sheet.columns):
            raise InputError(
                f"Only the second table has {listing(self.roles)}. Give the sample sheet first, "
                "and the measurements second."
            )
        for name in self.roles:
            names.find(name, sheet.columns)
        if long := self._long(frame, sheet):
            described, matrix = long
            labelling = sample_columns(frame, self.subject, self.time, self.layout)
            described = described[[*labelling, *names.named_like(described, names.BATCH)]]
            return sheet, Matrix(pd.concat([described, matrix.values], axis=1), matrix.labels)
        if others := [name for name in self._beside_ids(frame) if name not in self.roles]:
            # Only labels and plates are of use, and as text they cannot pass for targets.
            frame = frame.loc[:, ~(frame.columns.duplicated() & frame.columns.isin(others))]
            needed = names.named_like(others, names.SAMPLE + names.BATCH)
            texts = frame[needed].map(names.tidy, na_action="ignore").astype(object)
            frame = pd.concat([texts, frame.drop(columns=others)], axis=1)
        is_text = isinstance(targets, Source) and targets.file.suffix.lower() != ".parquet"
        header = targets.header if is_text else True
        sheet = with_stand_ins(sheet, self.subject, self.time)
        return sheet, orient(
            frame, sheet, self.subject, self.time, self.layout, self.notes, header, self.form
        )

    def _exported(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The table of measurements. If it is a known export, that settles its layout."""
        if not (form := recognise(frame)):
            return frame
        self.form = form
        for key, forms in (("target", form.target), ("value", form.value)):
            if (found := names.named_like(frame.columns, forms)) and not getattr(self.layout, key):
                self.layout = self.layout.replace(**{key: found[0]})
        stated = filter(None, [self.layout.sample, self.layout.target, self.layout.value])
        keep = set(map(names.squeezed, [*self.roles, *self.described, *stated]))
        kept = [name for name in frame.columns if names.squeezed(name) in keep]
        return reduced(frame, form, kept, self.notes)

    def _beside_ids(self, frame: pd.DataFrame) -> list[str]:
        """The columns that are no targets, in an export whose targets have ids of one form."""
        ids = self.form.ids if self.form else ""
        return [name for name in frame.columns if not re.fullmatch(ids, name)] if ids else []

    def _long(
        self, frame: pd.DataFrame, sheet: pd.DataFrame | None = None
    ) -> tuple[pd.DataFrame, Matrix] | None:
        keys = sample_columns(frame, self.subject, self.time, self.layout)
        target = long_target(frame, keys, self.layout)
        if target is None:
            return None
        if self.form and self.form.value and self.form.scale == "intensity":
            # Among a protein's precursors, 0 beside its quantity is no second value.
            value = names.find(self.layout.value, frame.columns)
            frame = frame.assign(**{value: frame[value].replace(0, np.nan)})
        known = None if sheet is None else sheet_keys(sheet, self.subject, self.time, self.layout)
        frame = without_strangers(frame, keys, target, self.subject, known, self.notes)
        return pivot_long(frame, keys, target, self.described, self.layout, self.notes)

    def _lists_subjects(self, sheet: pd.DataFrame, visits: pd.DataFrame) -> bool:
        if self.subject not in sheet or self.time in sheet or set(self.roles) - set(visits.columns):
            return False
        return self.time in self.roles or sheet[self.subject].is_unique

    def _by_subject(self, sheet: pd.DataFrame, visits: pd.DataFrame) -> tuple[pd.DataFrame, Matrix]:
        """A sheet with a row for each subject, beside a table of visits."""
        ids = sheet[self.subject].map(names.tidy)
        if ids.duplicated().any():
            raise InputError(
                f"The sample sheet has no {self.time!r}, and lists "
                f"{listing(ids[ids.duplicated()].unique())} "
                "more than once. Give it a row for each subject, or add the time."
            )
        samples, matrix = self.one(visits)
        who = samples[self.subject].map(names.tidy)
        for strays, lack in (
            (who[~who.isin(ids)], "are not in the sample sheet, so their covariates are missing"),
            (ids[~ids.isin(who)], "have no measurements"),
        ):
            if len(strays):
                self.notes.warn(f"The subjects {listing(strays.unique())} {lack}.")
        extra = sheet.loc[:, ~sheet.columns.isin(samples.columns)].set_axis(ids).reindex(who)
        self.notes.say("The sample sheet has a row for each subject.")
        return pd.concat([samples, extra.set_axis(samples.index)], axis=1), matrix
