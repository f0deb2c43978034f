"""Visits as arrays on the standard scale, and the grid on which time shifts are summed out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from longpkit.core.dpmost.parameters import WINDOW, Parameters

# The prior has fallen to under 1% of its height this many edge widths outside the window.
EDGE_WIDTHS = 5
# With no shifts to sum over, times can be kept this fine.
KNOWN_TIME_STEP = 1 / 1000
# Below this noise SD, the grid's own rounding would pass for structure.
FINEST_NOISE = 0.02
MOST_LEVELS = 5


@dataclass(frozen=True)
class Cohort:
    """Visits in order of subject, with subjects numbered from 0 and missing values as NaN.

    With `shifts`, a time counts from the subject's first visit. Without, it is the disease time.
    """

    subject: np.ndarray
    time: np.ndarray
    values: np.ndarray
    shifts: bool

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
        renumbered = np.unique(self.subject[rows], return_inverse=True)[1]
        return Cohort(renumbered, self.time[rows], self.values[rows], self.shifts)


@dataclass(frozen=True)
class Grid:
    """Evenly spaced times at which a subject's first visit may lie."""

    start: float
    step: float
    size: int

    @classmethod
    def covering(
        cls, parameters: Parameters, cohort: Cohort, step: float, any_span: bool = False
    ) -> Grid:
        """A grid over the window of `parameters`, or the one point 0 if disease time is known.

        It suits the follow-ups in `cohort` or, with `any_span`, a single visit too.
        """
        if not cohort.shifts:
            return cls(0.0, KNOWN_TIME_STEP, 1)
        end, log_early, log_late, span_weight = parameters.shared[WINDOW]
        early, late = np.minimum(EDGE_WIDTHS * np.exp([log_early, log_late]), 0.75)
        latest = np.clip(end - (0 if any_span else (span_weight * cohort.spans).min()), 0.1, 2)
        before = int(np.ceil(early / step))
        return cls(-before * step, step, before + int(np.ceil((latest + late) / step)) + 1)

    @property
    def shifts(self) -> np.ndarray:
        """The grid's points."""
        return self.start + self.step * np.arange(self.size)
