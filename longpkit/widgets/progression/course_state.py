"""What the progression panel shows and would fit. No widgets here."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from longpkit.core.dpmost.intake import as_table
from longpkit.datasets.cohorts import simulate_progression
from longpkit.io.roles import guess_roles
from longpkit.study.study import Study
from longpkit.study.tidying import names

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
        numeric = [str(name) for name, kind in self.table.dtypes.items() if is_numeric_dtype(kind)]
        return [
            x for x in numeric if x not in (self.subject, self.time) and not names.is_unnamed(x)
        ]

    def likely_biomarkers(self) -> list[str]:
        """The candidates that change within subjects and are no other clock."""
        candidates = self.candidates
        if self.subject is None or len(candidates) > MOST_PRESELECTED:
            return []
        changes = self.table.groupby(self.subject, observed=True)[candidates].nunique().max() > 1
        return [x for x in candidates if changes[x] and not names.named_like([x], names.TIME)]

    @property
    def labels(self) -> list[str]:
        """The other columns that put each subject in one of a few groups."""
        taken = {self.subject, self.time, *self.directions}
        levels = self.table.nunique()
        few = [str(x) for x in levels.index[levels.between(2, MOST_LABEL_LEVELS)] if x not in taken]
        if self.subject is None or not few:
            return []
        steady = self.table.groupby(self.subject, observed=True)[few].nunique().max() <= 1
        return [name for name in few if steady[name]]

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `fit_progression`."""
        chosen = [name for name in self.directions if name not in (self.subject, self.time)]
        return {
            "subject": self.subject,
            "time": self.time,
            "biomarkers": chosen,
            "labels": self.labels,
            "directions": {x: self.directions[x] for x in chosen if self.directions[x] != "auto"},
            "beta": self.beta,
            "shifts": self.shifts,
        }


def demo_visits() -> pd.DataFrame:
    """A simulated cohort, with each subject's true sub-population as a label."""
    cohort = simulate_progression(biomarkers=6, splits=2, falling=1, missing=0.05, seed=1)
    truth = cohort.subjects["subpopulation"].map({1: "early", 2: "late"}).rename("true group")
    return cohort.visits.join(truth, on="subject")
