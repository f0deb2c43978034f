"""What the progression panel shows and would fit. No widgets here."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from longpkit.core.dpmost.intake import as_table
from longpkit.datasets.cohorts import simulate_progression
from longpkit.io.roles import guess_roles
from longpkit.study.study import Study
from longpkit.study.tidying import names
from longpkit.study.tidying.numbers import is_mostly_numbers

# With more candidates than this, none is chosen at first.
MOST_PRESELECTED = 30
MOST_LABEL_LEVELS = 12


@dataclass
class ProgressionState:
    """A table, the roles of its columns and the settings of a fit.

    `directions` has the chosen biomarkers, each with "auto", "rising" or "falling".
    """

    table: pd.DataFrame
    subject: str | None
    time: str | None
    directions: dict[str, str] = field(default_factory=dict)
    beta: str | float = "normal"
    shifts: bool = True
    covariates: set[str] = field(default_factory=set)
    subpopulations: int | str = "auto"
    preset: str | None = None

    @classmethod
    def open(
        cls,
        source: Any,
        subject: str | None = None,
        time: str | None = None,
        biomarkers: list[str] | None = None,
    ) -> ProgressionState:
        """Read a table, and guess whatever is not given."""
        table = as_table(source)
        table = table.reset_index(drop=table.index.names == [None])
        if isinstance(source, Study):
            subject, time = subject or source.subject, time or source.time
            targets = list(source.targets.columns)
            biomarkers = biomarkers or targets * (len(targets) <= MOST_PRESELECTED)
            biomarkers = [x if x in table else str(source.target(x).name) for x in biomarkers]
        roles = guess_roles(table, subject)
        state = cls(table, roles.subject, names.find(time, table) if time else roles.time)
        chosen = state.likely_biomarkers() if biomarkers is None else biomarkers
        state.directions = {names.find(name, table, "biomarker"): "auto" for name in chosen}
        return state

    @property
    def candidates(self) -> list[str]:
        """The columns that could be biomarkers."""
        return [x for x in self._numeric if x not in (self.subject, self.time)]

    @cached_property
    def _numeric(self) -> list[str]:
        """A few text cells do not hide a column: the fit names them, so that they get corrected."""
        columns = self.table.items()
        found = (name for name, x in columns if is_numeric_dtype(x) or is_mostly_numbers(x))
        return [str(name) for name in found if not names.is_unnamed(name)]

    def likely_biomarkers(self) -> list[str]:
        """The candidates that change within subjects and are no other clock."""
        candidates = self.candidates
        if self.subject is None or len(candidates) > MOST_PRESELECTED:
            return []
        changes = self.table.groupby(self.subject, observed=True)[candidates].nunique().max() > 1
        return [x for x in candidates if changes[x] and not names.named_like([x], names.TIME)]

    @property
    def traits(self) -> list[str]:
        """The other columns with one value per subject: numbers, or one of a few groups."""
        if self.subject is None:
            return []
        taken = {self.subject, self.time, *self.directions}
        others = [str(name) for name in self.table.columns[:200] if name not in taken]
        levels = self.table.groupby(self.subject, observed=True)[others].nunique().max()
        steady = [name for name in others if levels[name] == 1 and self.table[name].nunique() > 1]
        return [x for x in steady if is_numeric_dtype(self.table[x]) or self._is_grouping(x)]

    @property
    def labels(self) -> list[str]:
        """The traits that put each subject in one of a few groups."""
        return list(filter(self._is_grouping, self.traits))

    def _is_grouping(self, name: str) -> bool:
        """Patients' names are not, however few they are, and so stay out of the results."""
        return self.table[name].nunique() <= min(
            MOST_LABEL_LEVELS, self.table[self.subject].nunique() / 2
        )

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `fit_progression`."""
        chosen = [name for name in self.directions if name not in (self.subject, self.time)]
        return {
            "subject": self.subject,
            "time": self.time,
            "biomarkers": chosen,
            "labels": self.labels,
            "covariates": [name for name in self.traits if name in self.covariates],
            "subpopulations": None if self.subpopulations == "auto" else self.subpopulations,
            "preset": self.preset,
            "directions": {x: self.directions[x] for x in chosen if self.directions[x] != "auto"},
            "beta": self.beta,
            "shifts": self.shifts,
        }


def demo_visits() -> pd.DataFrame:
    """A simulated cohort, with each subject's true sub-population as a label."""
    cohort = simulate_progression(biomarkers=6, splits=2, falling=1, missing=0.05, seed=1)
    truth = cohort.subjects["subpopulation"].map({1: "early", 2: "late"}).rename("true group")
    return cohort.visits.join(truth, on="subject")
