"""Data in any shape in, a Study out."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.io.cells.tables import flat_frame, load_table, sheet_names
from longpkit.io.cells.workbooks import unpacking_once
from longpkit.io.shapes import arrays
from longpkit.io.shapes import wide_and_long as shapes
from longpkit.io.shapes.matrices import Matrix, orient
from longpkit.io.shapes.parts import sort_tables
from longpkit.io.sources import Source
from longpkit.notes import Notes
from longpkit.study.covariates import as_tables
from longpkit.study.preparation import Preparation
from longpkit.study.study import Study
from longpkit.study.tidying import names
from longpkit.study.tidying.layout import Layout
from longpkit.study.tidying.samples import with_roles_as_columns, with_visit_columns


@unpacking_once()
def read_study(
    samples: Any,
    targets: Any = None,
    *,
    subject: str | None = None,
    time: str | None = None,
    labels: Any = None,
    covariates: Mapping[str, Any] | Iterable[str] | None = None,
    preparation: Preparation | Mapping[str, Any] | None = None,
    layout: Layout | Mapping[str, Any] | None = None,
    derived_from: Mapping[str, Iterable[str]] | None = None,
) -> Study:
    """Read a study from one wide or long table, or from a sample sheet and a matrix.

    Args:
        samples, targets: Each a path, a table such as `{"file": ..., "sheet": ...}`, a DataFrame,
            an xarray object or an AnnData. `samples` alone can also be an analysis.toml or the
            input.para.txt of a LonGP project.
        subject, time: The columns that tell whose sample it is and when it was taken.
        labels: Gene names: a table of ids and names, or a mapping.
        covariates: Their names, or their names with kernels. In one wide table, the other numeric
            columns are the targets.
        preparation: Logs, a minimum observed share and times since events; see `Preparation`.
        layout: Hints for tables whose layout cannot be told: `targets_in`, `sample`, `target`,
            `value` and `match`.
        derived_from: For each covariate that was computed from targets, those targets.
    """
    if is_analysis_file(samples):
        from longpkit.io.analysis import read_analysis

        given = {"targets": targets, "subject": subject, "time": time, "labels": labels}
        given |= {"covariates": covariates, "preparation": preparation, "layout": layout}
        given |= {"derived_from": derived_from}
        changes = {key: value for key, value in given.items() if value is not None}
        return read_analysis(samples).replace(**changes).read_study()
    if subject is None or time is None:
        raise InputError(
            'Name the subject and time columns, as in read_study(..., subject="id", time="age").'
        )
    reader = _Reader(
        subject, time, as_tables(covariates), Layout.of(layout), Preparation.of(preparation)
    )
    samples, targets = _as_source(samples), _as_source(targets)
    labels = labels if isinstance(labels, Mapping) and "file" not in labels else _as_source(labels)
    if _is_whole_workbook(samples) and (targets is None or targets == samples):
        samples, targets, found = sort_tables([samples], subject, time)
        labels = found if labels is None else labels
        reader.notes.say(f"Read {' and '.join(str(x) for x in (samples, targets, found) if x)}.")
    sheet, matrix = reader.one(samples) if targets is None else reader.two(samples, targets)
    if isinstance(labels, Source | pd.DataFrame):
        labels = flat_frame(reader.table(labels))
    elif labels is None and matrix.labels is not None:
        labels = pd.Series(matrix.labels, matrix.values.columns[-len(matrix.labels) :])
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
    )
    for name, sources in (derived_from or {}).items():
        # A target that the filter left out cannot be reported, so it needs no entry.
        wanted = [sources] if isinstance(sources, str) else sources
        present = [x for x in wanted if x in study.targets or not study.preparation.min_observed]
        ids = tuple(study.with_targets(present).targets.columns)
        study.derived_from[names.find(name, study.samples.columns)] = ids
    return study


def is_analysis_file(path: Any) -> bool:
    """Whether this is the path of an analysis.toml or of a LonGP parameter file."""
    if not isinstance(path, str | os.PathLike):
        return False
    return Path(path).name.lower().endswith((".toml", "para.txt"))


def _as_source(data: Any) -> Any:
    if isinstance(data, str | os.PathLike):
        data = Source(file=Path(data).expanduser())
    elif isinstance(data, Mapping) and not arrays.is_xarray(data) and "file" in data:
        data = Source(**data)
    if isinstance(data, Source) and data.file.suffix.lower() in arrays.ARRAY_FILES:
        return arrays.open_array(data.file)
    return data


def _is_whole_workbook(data: Any) -> bool:
    return isinstance(data, Source) and data.sheet is None and len(sheet_names(data.file)) > 1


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
        self.described = [*(covariates or ()), *preparation.source_columns]

    def table(self, data: Any) -> pd.DataFrame:
        if isinstance(data, Source):
            ids = [self.subject, *filter(None, [self.layout.sample, self.layout.target])]
            return load_table(data, self.notes, ids)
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
        roles = [self.subject, self.time]
        in_rows = set(map(names.squeezed, frame.iloc[:200, 0].tolist())) if frame.size else set()
        if (
            isinstance(data, Source)
            and in_rows
            and set(map(names.squeezed, roles)) <= (in_rows | {names.squeezed(frame.columns[0])})
        ):
            self.notes.say(f"Each row of {data} is a variable.")
            frame = load_table(data, self.notes, [self.subject], transposed=True)
        return with_roles_as_columns(frame, [*roles, *self.described])

    def one(self, data: Any) -> tuple[pd.DataFrame, Matrix]:
        if arrays.is_anndata(data):
            return arrays.from_anndata(data, self.layout.value)
        if arrays.is_xarray(data):
            data, matrix = arrays.from_xarray(data, self.subject, self.time, self.layout.value)
            if matrix:
                return data, matrix
        frame = self.sheet(data)
        for name in (self.subject, self.time):
            names.find(name, frame.columns)
        keep = [*self.described, self.layout.sample or ""]
        sheet, matrix = self._long(frame) or shapes.split_wide(
            frame, self.subject, self.time, keep, self.covariates is None, self.notes
        )
        # The two halves of one table need no matching, and no note about it.
        self.layout = Layout(match="position")
        return sheet, matrix

    def two(self, samples: Any, targets: Any) -> tuple[pd.DataFrame, Matrix]:
        sheet = self.sheet(samples)
        names.find(self.subject, sheet.columns)
        if arrays.is_anndata(targets):
            return sheet, arrays.from_anndata(targets, self.layout.value)[1]
        frame = with_visit_columns(self.table(targets), self.subject, self.time)
        if self.time not in sheet.columns and {self.subject, self.time} <= set(frame.columns):
            return self._by_subject(sheet, frame)
        names.find(self.time, sheet.columns)
        if long := self._long(frame):
            described, matrix = long
            keys = shapes.sample_columns(frame, self.subject, self.time, self.layout)
            return sheet, Matrix(pd.concat([described[keys], matrix.values], axis=1), matrix.labels)
        is_text = isinstance(targets, Source) and targets.file.suffix.lower() != ".parquet"
        header = targets.header if is_text else True
        return sheet, orient(frame, sheet, self.subject, self.time, self.layout, self.notes, header)

    def _long(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, Matrix] | None:
        keys = shapes.sample_columns(frame, self.subject, self.time, self.layout)
        target = shapes.long_target(frame, keys, self.layout)
        if target is None:
            return None
        return shapes.pivot_long(frame, keys, target, self.described, self.layout, self.notes)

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
