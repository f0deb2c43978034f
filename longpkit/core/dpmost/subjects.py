"""Subjects on the disease axis, as arrays and tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longpkit.core.dpmost.visits import Visits
from longpkit.errors import InputError, listing, unknown
from longpkit.study.tidying import names

EVERYONE = "all subjects"


@dataclass(frozen=True, repr=False, eq=False)
class Staging:
    """Subjects placed on the disease axis. `dataset` holds every array, in the user's units."""

    visits: Visits
    dataset: xr.Dataset

    @property
    def time_shift(self) -> xr.DataArray:
        """By subject, what to add to the time of its first visit to get disease time."""
        return self.dataset["time_shift"]

    @property
    def speed(self) -> xr.DataArray:
        """By subject, how fast its disease time passes; 1 is the typical pace."""
        return self.dataset["speed"]

    @property
    def time_shift_interval(self) -> xr.DataArray:
        """The 95% interval of each shift, by (subject, bound)."""
        bounds = [self.dataset["time_shift_lower"], self.dataset["time_shift_upper"]]
        index = pd.Index(["lower", "upper"], name="bound")
        return xr.concat(bounds, index).rename("time_shift_interval").T

    @property
    def membership(self) -> xr.DataArray:
        """Probabilities by (subject, subpopulation)."""
        return self.dataset["membership"]

    @property
    def assignment(self) -> pd.Series:
        """Each subject's likeliest sub-population, from 1 up; missing when nothing splits."""
        chances = self.membership.to_numpy()
        best = pd.Series(1 + chances.argmax(axis=1), self.visits.subjects, "Int64", "subpopulation")
        return best.mask(np.ptp(chances, axis=1) == 0)

    def subject_table(self) -> pd.DataFrame:
        """A row per subject: its shift with the interval, speed, memberships and assignment."""
        columns = ["time_shift", "time_shift_sd", "time_shift_lower", "time_shift_upper", "speed"]
        memberships = self.membership.to_pandas().add_prefix("membership_")
        return pd.concat(
            [self.dataset[columns].to_dataframe(), memberships, self.assignment], axis=1
        )

    def visit_table(self) -> pd.DataFrame:
        """The visits in the caller's order, with their disease time and sub-population."""
        table = self.visits.table.copy()
        time, group = names.unique_names([*table.columns, "disease_time", "subpopulation"])[-2:]
        table[time] = self.dataset["disease_time"].to_numpy()
        table[group] = self.assignment.reindex(table[self.visits.subject]).array
        return table

    def outliers(self) -> pd.DataFrame:
        """The values that were set aside, for lying too far from the curves."""
        visits = self.visits
        row, marker = np.nonzero(self.dataset["outlier"].to_numpy())
        chosen = visits.table.iloc[row]
        columns = {
            "subject": chosen[visits.subject].to_numpy(),
            "time": chosen[visits.time].to_numpy(),
            "biomarker": np.array(visits.biomarkers)[marker],
            "value": visits.table[visits.biomarkers].to_numpy()[row, marker],
        }
        return pd.DataFrame(columns, index=chosen.index)

    def crosstab(self, labels: Any = None, counts: bool = False) -> pd.DataFrame:
        """For each label, the share (or count) of its subjects in each sub-population.

        `labels` names a column that was kept with `labels=`, or is a Series, mapping or DataFrame
        by subject. By default, all kept columns.
        """
        frame, assignment = _by_subject(self.visits, labels), self.assignment
        groups = (
            self.membership["subpopulation"].values.tolist() if assignment.notna().any() else []
        )
        members = pd.DataFrame(
            {group: (assignment == group).fillna(False) for group in groups}, index=assignment.index
        )
        members = members.assign(subjects=1).astype(int)
        parts = {
            name: members.groupby(column, observed=True).sum() for name, column in frame.items()
        }
        total = members.sum().to_frame(EVERYONE).T
        if len(parts) == 1:
            table = pd.concat([*parts.values(), total]).rename_axis(frame.columns[0])
        else:
            table = pd.concat(parts | {"": total}, names=["labels", "label"])
        if not counts:
            table[groups] = table[groups].div(table["subjects"], axis=0)
        return table.rename_axis(columns="subpopulation")

    def __repr__(self) -> str:
        return repr(self.subject_table())

    def _repr_html_(self) -> str:
        return self.subject_table().to_html(float_format="{:.3g}".format, max_rows=20)


def _by_subject(visits: Visits, labels: Any) -> pd.DataFrame:
    """The labels with a row for each of the staged subjects."""
    labels = visits.labels if labels is None else [labels] if isinstance(labels, str) else labels
    if isinstance(labels, list) and all(isinstance(name, str) for name in labels):
        if not visits.labels:
            raise InputError(
                "No label columns were kept. Name them under `labels` when fitting, or pass the "
                "labels here as a Series indexed by subject."
            )
        for name in set(labels) - set(visits.labels):
            raise unknown("label column", name, visits.labels)
        labels = visits.table[[visits.subject, *labels]]
    elif isinstance(labels, Mapping | pd.Series):
        labels = pd.Series(labels).pipe(lambda series: series.to_frame(series.name or "label"))
        if len(labels) > len(visits.subjects) and labels.index.equals(visits.table.index):
            labels = labels.set_axis(visits.table[visits.subject])
    elif not isinstance(labels, pd.DataFrame):
        raise InputError("Give labels as a column name, or as a Series or DataFrame by subject.")
    if visits.subject in labels:
        labels = labels.set_index(visits.subject)

    # A subject whose label changes between visits keeps the first that it was given.
    by_subject = labels.groupby(labels.index.map(names.tidy).astype(str)).first()
    frame = by_subject.reindex(visits.subjects.map(names.tidy)).set_axis(visits.subjects)
    if frame.isna().all(axis=None):
        raise InputError(
            f"None of the labels belongs to a subject in column {visits.subject!r}. Index them by "
            f"subject: {listing(visits.subjects, 3)}."
        )
    return frame
