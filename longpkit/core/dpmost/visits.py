"""A table of visits and the standard scale on which it is fitted."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from longpkit.core.dpmost.adjustment import Contrast, encode
from longpkit.core.dpmost.cohort import Cohort
from longpkit.study.tidying import names


@dataclass(frozen=True)
class Visits:
    """A row per visit, in the caller's order, with numeric times and biomarkers."""

    table: pd.DataFrame
    subject: str
    time: str
    biomarkers: list[str]
    notes: list[str]
    first_date: str | None  # If the times were dates, they now count days from this one.
    covariates: list[Contrast] = field(default_factory=list)
    # The rest of the caller's table, which is saved only on request.
    unused: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def subjects(self) -> pd.Index:
        """The subjects in order of first appearance."""
        return pd.Index(np.asarray(self.table[self.subject].unique()), name="subject")

    @property
    def labels(self) -> list[str]:
        """The other columns that were kept, to compare the sub-populations with."""
        return list(self.table.columns.drop([self.subject, self.time, *self.biomarkers]))

    def keeping(self, columns: Iterable[str]) -> Visits:
        """The visits with these unused columns as labels, and without the rest."""
        known = [*self.table.columns, *self.unused.columns]
        named = [names.find(x, known) for x in ([columns] if isinstance(columns, str) else columns)]
        added = {x: self.unused[x].array for x in named if x not in self.table}
        return replace(self, table=self.table.assign(**added), unused=pd.DataFrame())

    def arranged(self, shifts: bool) -> tuple[Cohort, np.ndarray]:
        """The cohort in an order that does not depend on the table's, and each visit's row.

        Times count from each subject's first visit, unless there are no `shifts`.
        """
        subject = np.unique(self.table[self.subject].astype(str).to_numpy(), return_inverse=True)[1]
        time = self.table[self.time].to_numpy(float)
        values = self.table[self.biomarkers].to_numpy(float)
        rows = np.lexsort((*values.T, time, subject))
        first = rows[np.flatnonzero(np.diff(subject[rows], prepend=-1))]
        if shifts:
            time = time - time[first][subject]
        covariates = encode(self.table.iloc[first], self.covariates)
        importance = np.ones(len(self.biomarkers))
        cohort = Cohort(subject[rows], time[rows], values[rows], shifts, covariates, importance)
        return cohort, rows


@dataclass(frozen=True)
class Scale:
    """A user's value is `centre + unit * standard`; a falling biomarker has a negative unit.

    A user's time is `origin + duration * standard`.
    """

    centre: np.ndarray
    unit: np.ndarray
    origin: float = 0.0
    duration: float = 1.0

    @classmethod
    def of(cls, cohort: Cohort) -> Scale:
        """Means and SDs after pulling in the outer 5% at each end, to disarm outliers."""
        inner = cohort.values.clip(*np.nanquantile(cohort.values, [0.05, 0.95], axis=0))
        varies = np.nanmax(inner, axis=0) > np.nanmin(inner, axis=0)
        reach = np.nanmax(cohort.values, axis=0) - np.nanmin(cohort.values, axis=0)
        unit = np.where(varies, 1.05 * np.nanstd(inner, axis=0), reach / 4)
        return cls(np.nanmean(inner, axis=0), unit, cohort.time.min(), np.ptp(cohort.time))

    def apply(self, cohort: Cohort) -> Cohort:
        """The cohort on the standard scale, rounded so that a change of units leaves no trace."""
        time = ((cohort.time - self.origin) / self.duration).round(8)
        values = ((cohort.values - self.centre) / self.unit).clip(-1e6, 1e6).round(7)
        return replace(cohort, time=time, values=values)
