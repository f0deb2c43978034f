"""What a cohort needs if a disease course is to be learned from it."""

from itertools import compress
from typing import Any

import numpy as np

from longpkit.core.dpmost.cohort import Cohort
from longpkit.core.dpmost.visits import Scale, Visits
from longpkit.errors import InputError, listing

FEWEST_VALUES = 3
MOST_BIOMARKERS = 500
MOST_VALUES = 2_000_000
# A time is taken for a mistake at this many times the distance that 95% of visits stay within.
STRAY = 10
# With fewer repeated measurements, a biomarker may stand still or keep time by chance.
FEWEST_REPEATS = 10


def check_fittable(visits: Visits, shifts: bool) -> None:
    """Refuse a cohort from which no model can be learned, naming the column at fault."""
    table, markers = visits.table, visits.biomarkers
    if len(markers) > MOST_BIOMARKERS or len(markers) * len(table) > MOST_VALUES:
        raise InputError(
            f"{len(markers):,} biomarkers at {len(table):,} visits are too many: the limits are "
            f"{MOST_BIOMARKERS} biomarkers and {MOST_VALUES:,} values. Name the ones that track "
            "the disease under `biomarkers`."
        )
    if len(visits.subjects) < 2:
        raise InputError(
            f"Column {visits.subject!r} holds only one subject, and a disease course needs "
            "several. Check that it is the subject column."
        )
    if table[visits.time].nunique() < 2:
        raise InputError(
            f"Column {visits.time!r} has the same time in every row, so nothing shows how fast "
            "the disease moves. Check that it is the time column."
        )
    if shifts and table.groupby(visits.subject, observed=True)[visits.time].nunique().max() < 2:
        raise InputError(
            f"No subject in column {visits.subject!r} has two different times in column "
            f"{visits.time!r}, so nothing shows how fast the disease moves. Add follow-up visits "
            "or, if that column already is disease time, switch the shifts off."
        )
    _refuse(
        visits, table[markers].count() < FEWEST_VALUES, f"has fewer than {FEWEST_VALUES} values"
    )
    _refuse(visits, table[markers].nunique() < 2, "is constant")
    cohort, rows = visits.arranged(shifts)
    _check_stray_times(visits, cohort, rows)
    _check_change(visits, Scale.of(cohort).apply(cohort))


def _check_stray_times(visits: Visits, cohort: Cohort, rows: np.ndarray) -> None:
    """One mistyped time would stretch the disease axis for everyone."""
    distance = np.abs(cohort.time - (0 if cohort.shifts else np.median(cohort.time)))
    usual = np.quantile(distance[distance > 0], 0.95, method="lower")
    if distance.max() > STRAY * usual:
        who = visits.table[visits.subject].iloc[rows[distance.argmax()]]
        raise InputError(
            f"A time of subject {str(who)!r} in column {visits.time!r} is {distance.max():g} away "
            f"from the others, where {usual:g} is already far. Correct it, or remove that visit."
        )


def _check_change(visits: Visits, cohort: Cohort) -> None:
    """Columns such as sex, age or the visit's number are easily left among the biomarkers."""
    times, values = cohort.within(cohort.time[:, None]), cohort.within(cohort.values)
    repeated = np.maximum(cohort.counts - 1, 0).sum(axis=0) >= FEWEST_REPEATS
    change = (values**2).sum(axis=0)
    _refuse(visits, repeated & (change < 1e-12), "never changes within a subject")
    in_step = (times * values).sum(axis=0) ** 2 > 0.999 * change * (times**2).sum(axis=0)
    _refuse(visits, repeated & in_step & cohort.shifts, f"only keeps time with {visits.time!r}")


def _refuse(visits: Visits, faulty: Any, fault: str) -> None:
    if np.any(faulty):
        raise InputError(
            f"Biomarker {listing(compress(visits.biomarkers, faulty))} {fault}, so it has no "
            "trajectory. Remove the column, name it under `labels`, or name the others under "
            "`biomarkers`."
        )
