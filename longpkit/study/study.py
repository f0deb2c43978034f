"""A checked longitudinal study."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from longpkit.errors import InputError, listing, unknown
from longpkit.notes import Notes
from longpkit.study import overview
from longpkit.study.checks import check_study
from longpkit.study.covariates import as_tables, check_listed
from longpkit.study.kinds import is_discrete
from longpkit.study.limits import check_limit, check_size
from longpkit.study.measurement import measure
from longpkit.study.preparation import LOGS, Preparation, Scale
from longpkit.study.sample_sheet import SampleSheet
from longpkit.study.tidying import names
from longpkit.study.tidying.keys import sample_names
from longpkit.study.tidying.layout import Layout
from longpkit.study.tidying.matching import pair_rows
from longpkit.study.tidying.restarting_ids import with_distinct_subjects
from longpkit.study.tidying.samples import (
    finished,
    tidy_columns,
    usable_rows,
    with_roles_as_columns,
    with_stand_ins,
    with_visit_columns,
)
from longpkit.study.tidying.targets import (
    censored_cells,
    failed_samples,
    finite_values,
    gene_names,
    marks_in,
    measured_columns,
    unique_ids,
)
from longpkit.study.tidying.times import time_unit, with_times, with_true_gaps


class Study(SampleSheet):
    """Samples, their covariates and their measured targets.

    Both tables have a sample in each row. Rows are matched by label where there are labels, and
    keep the order and the index of `samples`. `read_study` takes files and other shapes.

    Attributes:
        samples: The sample sheet. Every row has a subject and a numeric time.
        targets: Floats, with the index of `samples` and a unique name for each column.
        subject, time: The names of those two columns of `samples`. Left out, they name a made-up
            column: another subject for each sample, or a time that is always 0.
        censored: A row for each cell such as `<LOD` or `>1700`, which is missing in `targets`: its
            `row` (a position), `target`, `side` ("below" or "above") and `limit` on the scale
            of `targets`, or NaN.
        measurement: The `likelihood` that suits the targets, the `reason`, and `size_factors`.
        unit: The log that was taken of the targets, such as "log2", or "".
        design: For each column of `samples`, its kind, its levels and what a gap in it means.
        labels: The gene name of each target, or "".
        covariates: The covariates that were listed, or None if they are to be inferred.
        derived_from: For each covariate that was computed from targets, those targets.
        notes: What was understood and what was found, in plain sentences.
        warnings: The notes that deserve a look. Each is also raised as a `DataWarning`.
    """

    def __init__(
        self,
        samples: pd.DataFrame,
        targets: pd.DataFrame,
        *,
        subject: str | None = None,
        time: str | None = None,
        labels: Any = None,
        covariates: Mapping[str, Any] | Iterable[str] | None = None,
        preparation: Preparation | Mapping[str, Any] | None = None,
        layout: Layout | Mapping[str, Any] | None = None,
        notes: Notes | None = None,
        scale: Scale = "",
    ) -> None:
        notes = notes or Notes()
        self.preparation = Preparation.of(preparation)
        scale = "log" if self.preparation.logged else scale
        self.covariates = as_tables(covariates)
        self.derived_from, self._design = {}, {}
        samples, targets = _frame(samples, "samples"), _frame(targets, "targets")
        check_size(max(len(samples), len(targets)), targets.shape[1])
        subject = self.subject = names.NO_SUBJECT if subject in (None, "") else str(subject)
        time = self.time = names.NO_TIME if time in (None, "") else str(time)
        index, aligned = samples.index, targets.index.equals(samples.index)
        samples = with_roles_as_columns(samples, [subject, time, *(self.covariates or ())])
        samples = with_stand_ins(samples, subject, time)
        if aligned:
            samples = samples.set_axis(_flat(index, samples.columns))
            targets = targets.copy(deep=False)
            targets.index = samples.index
        else:
            targets = with_visit_columns(targets, subject, time)
        targets = names.with_tidy_columns(targets)
        if names.find(subject, samples.columns) == names.find(time, samples.columns):
            raise InputError(
                f"{subject!r} cannot be both the subject and the time. Name two columns."
            )
        samples = tidy_columns(samples, subject, time, notes)

        mine, theirs, labelling = pair_rows(
            samples, targets, subject, time, Layout.of(layout), notes
        )
        samples = _with_batches(samples.iloc[mine], targets, theirs, notes)
        self.time_unit = time_unit(samples[time])
        samples = with_distinct_subjects(samples, subject, time, self.preparation, notes)
        samples = with_times(samples, subject, time, self.preparation, notes)
        usable = usable_rows(samples, subject, time, notes)
        samples = finished(samples[usable], subject, self.covariates or {})
        samples = with_true_gaps(samples, subject, time, notes)
        check_limit("visits of one subject", samples[subject].value_counts().max())

        columns = measured_columns(targets, samples, labelling, [subject, time], notes)
        written = list(targets.columns[columns])
        ids = unique_ids(written, notes)
        values, marks = finite_values(targets, theirs[usable], columns, notes)
        if (failed := failed_samples(values)).any():
            which = listing(sample_names(samples, subject, time)[failed])
            notes.warn(f"Left out samples that are zero for every target: {which}.")
            rows = np.flatnonzero(~failed)
            samples, values, marks = samples.iloc[rows], values[rows], marks_in(marks, rows)
        measured = pd.DataFrame(values, samples.index, ids, copy=False)
        self.samples = samples
        self.targets, self.measurement = measure(measured, self, scale, bool(marks), notes)
        log = self.measurement.log
        self.unit = log or self.preparation.logged or ("log2" if scale == "log" else "")
        cells = censored_cells(marks, ids, notes)
        if log:
            limits = cells["limit"] + self.preparation.pseudocount
            cells["limit"] = LOGS[log](limits.where(limits > 0))
        self.censored = cells[cells["target"].isin(self.targets.columns)]
        self.labels = pd.Series(gene_names(labels, written, notes), ids)[self.targets.columns]
        # A target that also stands in the sample sheet would explain itself.
        self.samples = samples.drop(
            columns=list(set(ids) & set(samples) - set(self.covariates or ()))
        )
        check_listed(self)
        check_study(self, self.targets, self.measurement.likelihood != "censored", notes)
        self.notes, self.warnings = notes.all, notes.warnings
        notes.speak_up()

    def target(self, name: str) -> pd.Series:
        """One target's values by sample, named by its id.

        A gene name, or one member of a group such as `P1;P2`, will do if only one target has it.
        """
        return self.targets[self._id(name)]

    def _id(self, name: object) -> str:
        name = names.tidy(name)
        if name in self.targets.columns:
            return name
        found = [
            str(target)
            for target, label in self.labels.items()
            if name and f";{name};".casefold() in f";{target};{label};".casefold()
        ]
        if len(found) > 1:
            raise InputError(f"{name!r} names several targets. Choose one of {listing(found)}.")
        if not found:
            error = unknown("target", name, [*self.labels.index, *filter(None, self.labels)])
            least = self.preparation.min_observed
            raise InputError(f"{error} `min_observed` may have left it out.") if least else error
        return found[0]

    def with_targets(self, wanted: Iterable[str] | str) -> Study:
        """The same study with only these targets, in this order."""
        ids = list(dict.fromkeys(map(self._id, [wanted] if isinstance(wanted, str) else wanted)))
        study = copy(self)
        study.targets, study.labels = self.targets[ids], self.labels[ids]
        study.censored = self.censored[self.censored["target"].isin(ids)]
        return study

    def with_covariates(self, frame: pd.DataFrame, derived_from: Iterable[str] = ()) -> Study:
        """The same study with more sample columns, which replace any of the same name.

        `frame` is indexed like `samples`, or by subject if its index has the subject column's
        name. `derived_from` names the targets from which the new columns were computed.
        """
        frame = names.with_tidy_columns(_frame(frame, "new covariates"))
        if taken := [name for name in (self.subject, self.time) if name in frame.columns]:
            raise InputError(
                f"The column {taken[0]!r} cannot be replaced. Name the new one otherwise."
            )
        if not frame.index.equals(self.samples.index):
            by_subject = frame.index.name == self.subject
            rows = pd.Index(self.samples[self.subject]) if by_subject else self.samples.index
            if not frame.index.is_unique or not rows.isin(frame.index).any():
                raise InputError(
                    "The new covariates do not match the study. Index them like `study.samples`, "
                    f"or give each subject one row under an index named {self.subject!r}."
                )
            frame = frame.reindex(rows).set_axis(self.samples.index)
        sources = [derived_from] if isinstance(derived_from, str) else derived_from
        ids = tuple(map(self._id, sources))
        study = copy(self)
        study.samples = self.samples.assign(**dict(frame.items()))
        study._design = {}
        study.derived_from = {k: v for k, v in self.derived_from.items() if k not in frame}
        study.derived_from |= dict.fromkeys(frame.columns, ids) if ids else {}
        if self.covariates is not None:
            study.covariates = {name: {} for name in frame.columns} | self.covariates
        return study

    def __repr__(self) -> str:
        return overview.as_text(self, *self._told())

    def _repr_html_(self) -> str:
        return overview.as_html(self, *self._told())

    def _told(self) -> tuple[str, Notes]:
        notes = list(dict.fromkeys([*self.notes, self.measurement.sentence]))
        return overview.headline(self, self.targets), Notes(notes, self.warnings)


def _with_batches(
    samples: pd.DataFrame, targets: pd.DataFrame, rows: np.ndarray, notes: Notes
) -> pd.DataFrame:
    """A plate or a batch that is written beside the measurements is a covariate too."""
    headings, known = list(targets.columns), set(map(names.squeezed, samples.columns))
    for name in names.named_like(headings[:40] + headings[-40:], names.BATCH):
        values = targets.iloc[rows, headings.index(name)]
        if names.squeezed(name) not in known and values.nunique() > 1 and is_discrete(values):
            samples = samples.assign(**{name: values.to_numpy()})
            notes.say(f"{name!r} comes from the table of targets.")
    return samples


def _flat(index: pd.Index, columns: pd.Index) -> pd.Index:
    """The caller's labels, without a name that pandas would confuse with a column's."""
    clash = [None if name in columns else name for name in index.names]
    return index.set_names(clash)


def _frame(table: Any, what: str) -> pd.DataFrame:
    if isinstance(table, pd.Series):
        table = table.to_frame("y" if table.name is None else table.name)
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"The {what} must be a DataFrame, not {type(table).__name__}. "
            "`read_study` takes files, xarray and AnnData."
        )
    if not len(table):
        raise InputError(f"The table of {what} is empty. Check that it is the right one.")
    return table
