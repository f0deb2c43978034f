"""A checked longitudinal study."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

import pandas as pd

from longpkit.errors import InputError, listing, unknown
from longpkit.notes import Notes
from longpkit.study import overview
from longpkit.study.checks import check_study
from longpkit.study.covariates import as_tables, check_listed
from longpkit.study.limits import check_limit, check_size
from longpkit.study.preparation import Preparation, prepare_targets
from longpkit.study.sample_sheet import SampleSheet
from longpkit.study.tidying import names
from longpkit.study.tidying.layout import Layout
from longpkit.study.tidying.matching import pair_rows
from longpkit.study.tidying.samples import (
    finished,
    tidy_columns,
    time_unit,
    usable_rows,
    with_roles_as_columns,
    with_stand_ins,
    with_times,
    with_visit_columns,
)
from longpkit.study.tidying.targets import finite_values, gene_names, measured_columns, unique_ids


class Study(SampleSheet):
    """Samples, their covariates and their measured targets.

    Both tables have a sample in each row. Rows are matched by label where there are labels, and
    keep the order and the index of `samples`. `read_study` takes files and other shapes.

    Attributes:
        samples: The sample sheet. Every row has a subject and a numeric time.
        targets: Floats, with the index of `samples` and a unique name for each column.
        subject, time: The names of those two columns of `samples`. Left out, they name a made-up
            column: another subject for each sample, or a time that is always 0.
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
    ) -> None:
        notes = notes or Notes()
        self.preparation = Preparation.of(preparation)
        self.covariates = as_tables(covariates)
        self.derived_from = {}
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
        self.time_unit = time_unit(samples[time].iloc[mine])
        samples = with_times(samples.iloc[mine], subject, time, self.preparation, notes)
        usable = usable_rows(samples, subject, time, notes)
        samples = finished(samples[usable], subject, self.covariates or {})
        check_limit("visits of one subject", samples[subject].value_counts().max())

        columns = measured_columns(targets, samples, labelling, [subject, time], notes)
        written = list(targets.columns[columns])
        ids = unique_ids(written, notes)
        values = finite_values(targets, theirs[usable], columns, notes)
        measured = pd.DataFrame(values, samples.index, ids, copy=False)
        self.targets, self.unit = prepare_targets(measured, self.preparation, notes)
        self.labels = pd.Series(gene_names(labels, written, notes), ids)[self.targets.columns]
        # A target that also stands in the sample sheet would explain itself.
        self.samples = samples.drop(
            columns=list(set(ids) & set(samples) - set(self.covariates or ()))
        )
        check_listed(self)
        check_study(self, self.targets, notes)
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
        vars(study).pop("design", None)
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
        return overview.headline(self, self.targets), Notes(self.notes, self.warnings)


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
