"""A disease course as tables."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from longpkit.core.dpmost.search import BETAS
from longpkit.core.dpmost.staging import SUBPOPULATIONS
from longpkit.errors import InputError, listing, unknown
from longpkit.study.tidying import names

if TYPE_CHECKING:
    from longpkit.core.dpmost.course import Progression, Staging

EVERYONE = "all subjects"


def biomarker_table(course: Progression) -> pd.DataFrame:
    """A row per biomarker."""
    columns = ["direction", "split_probability", "log_bayes_factor", "xi", "noise_sd", "subject_sd"]
    return course.dataset[columns].to_dataframe()


def subject_table(staging: Staging) -> pd.DataFrame:
    """A row per subject."""
    columns = ["time_shift", "time_shift_sd", "time_shift_lower", "time_shift_upper"]
    memberships = staging.membership.to_pandas().add_prefix("membership_")
    return pd.concat(
        [staging.dataset[columns].to_dataframe(), memberships, staging.assignment], axis=1
    )


def visit_table(staging: Staging) -> pd.DataFrame:
    """A row per visit. New columns get a suffix if the user's table already has their name."""
    table = staging.visits.table.copy()
    time, group = names.unique_names([*table.columns, "disease_time", "subpopulation"])[-2:]
    table[time] = staging.dataset["disease_time"].to_numpy()
    table[group] = staging.assignment.reindex(table[staging.visits.subject]).array
    return table


def outlier_table(staging: Staging) -> pd.DataFrame:
    """A row per value that was set aside."""
    visits = staging.visits
    row, marker = np.nonzero(staging.dataset["outlier"].to_numpy())
    chosen = visits.table.iloc[row]
    columns = {
        "subject": chosen[visits.subject].to_numpy(),
        "time": chosen[visits.time].to_numpy(),
        "biomarker": np.array(visits.biomarkers)[marker],
        "value": visits.table[visits.biomarkers].to_numpy()[row, marker],
    }
    return pd.DataFrame(columns, index=chosen.index)


def crosstab(staging: Staging, labels: Any, counts: bool) -> pd.DataFrame:
    """Sub-populations by label, as in Table 1 of the supplement. With no split, only the totals."""
    frame, assignment = _by_subject(staging, labels), staging.assignment
    groups = SUBPOPULATIONS if assignment.notna().any() else []
    members = pd.DataFrame(
        {group: (assignment == group).fillna(False) for group in groups}, index=assignment.index
    )
    members = members.assign(subjects=1).astype(int)
    parts = {name: members.groupby(column, observed=True).sum() for name, column in frame.items()}
    total = members.sum().to_frame(EVERYONE).T
    if len(parts) == 1:
        table = pd.concat([*parts.values(), total]).rename_axis(frame.columns[0])
    else:
        table = pd.concat(parts | {"": total}, names=["labels", "label"])
    if not counts:
        table[groups] = table[groups].div(table["subjects"], axis=0)
    return table.rename_axis(columns="subpopulation")


def compare_priors(course: Progression, labels: Any) -> pd.DataFrame:
    """The three strengths of prior side by side."""
    if labels is None:
        columns = {name: course.solution.split_probability_at(name) for name in BETAS}
        index = pd.Index(course.visits.biomarkers, name="biomarker")
        return pd.DataFrame(columns, index=index).rename_axis(columns="beta")
    tables = {name: course.with_beta(name).crosstab(labels) for name in BETAS}
    return pd.concat(tables, axis=1, names=["beta"])


def _by_subject(staging: Staging, labels: Any) -> pd.DataFrame:
    """The labels with a row for each of the staged subjects."""
    visits = staging.visits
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
