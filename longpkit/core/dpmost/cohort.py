"""Visits as arrays on the standard scale."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

# No noise SD is taken to be below this.
FINEST_NOISE = 0.02
MOST_LEVELS = 5


@dataclass(frozen=True)
class Cohort:
    """Visits in order of subject, with subjects numbered from 0 and missing values as NaN.

    With `shifts`, a time counts from the subject's first visit. Without, it is the disease time.
    `covariates` has a row per subject. A biomarker's log likelihood counts `importance` times.
    """

    subject: np.ndarray
    time: np.ndarray
    values: np.ndarray
    shifts: bool
    covariates: np.ndarray
    importance: np.ndarray

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The row at which each subject starts."""
        return np.flatnonzero(np.diff(self.subject, prepend=-1))

    @property
    def subjects(self) -> int:
        """The number of subjects."""
        return len(self.first_rows)

    @cached_property
    def seen(self) -> np.ndarray:
        """Which values were measured, by (visit, biomarker)."""
        return ~np.isnan(self.values)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of values by (subject, biomarker)."""
        return self.by_subject(self.seen.astype(float))

    @cached_property
    def spans(self) -> np.ndarray:
        """Each subject's length of follow-up."""
        return np.maximum.reduceat(self.time, self.first_rows)

    @cached_property
    def blur(self) -> np.ndarray:
        """By biomarker, a variance added to every residual, so that the noise cannot vanish.

        A score with a few levels stands for anything within half a level of it.
        """
        blur = np.full(self.values.shape[1], FINEST_NOISE**2)
        for marker, (values, seen) in enumerate(zip(self.values.T, self.seen.T, strict=True)):
            levels = np.unique(values[seen])
            if 1 < len(levels) <= min(MOST_LEVELS, seen.sum() / 4):
                blur[marker] += np.diff(levels).min() ** 2 / 12
        return blur

    @cached_property
    def continuous(self) -> np.ndarray:
        """Which biomarkers have enough different values for their skew to mean something."""
        pairs = zip(self.values.T, self.seen.T, strict=True)
        return np.array([len(np.unique(x[seen])) > 2 * MOST_LEVELS for x, seen in pairs])

    def by_subject(self, rows: np.ndarray, axis: int = 0) -> np.ndarray:
        """Sum an array over each subject's visits."""
        return np.add.reduceat(rows, self.first_rows, axis=axis)

    def within(self, columns: np.ndarray) -> np.ndarray:
        """Distances from the subject's own mean, by (visit, biomarker); 0 where none was seen."""
        filled = np.where(self.seen, columns, 0)
        means = self.by_subject(filled) / np.maximum(self.counts, 1)
        return (filled - means[self.subject]) * self.seen

    def without(self, unwanted: np.ndarray) -> Cohort:
        """The cohort with these values, by (visit, biomarker), made missing."""
        return replace(self, values=np.where(unwanted, np.nan, self.values))

    def take(self, subjects: np.ndarray) -> Cohort:
        """The cohort of just these subjects."""
        rows = np.isin(self.subject, subjects)
        kept, renumbered = np.unique(self.subject[rows], return_inverse=True)
        time, values, covariates = self.time[rows], self.values[rows], self.covariates[kept]
        return Cohort(renumbered, time, values, self.shifts, covariates, self.importance)
