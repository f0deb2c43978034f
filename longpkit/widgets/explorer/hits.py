"""A screen or a finished run, as the explorer browses it."""

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from longpkit.core.selection.chosen import Selection
    from longpkit.reports.finished_run import Run


class Ranking:
    """A study's targets in lists that are worth stepping through, strongest first."""

    def __init__(self, effects: pd.DataFrame, targets: pd.Index, time: str) -> None:
        self._effects = effects[effects["target"].isin(targets)]
        self._targets, self._time = targets, time

    def q_values(self, target: str) -> str:
        """The target's q-values in one sentence."""
        from longpkit.reports.findings import show_q

        rows = self._effects[self._effects["target"] == target].dropna(subset="q")
        known = ", ".join(f"{row.covariate} {show_q(row.q)}" for row in rows.itertuples())
        return f"q-values in the whole study: {known}." if known else "It has no q-values."

    @cached_property
    def lists(self) -> dict[str, list[str]]:
        """Every target by its smallest p-value, and then each covariate's findings."""
        from longpkit.core.gp.effects import HIT

        rows = self._effects.sort_values("p", kind="stable")
        # Time counts last, since most targets follow it.
        ranked = rows.dropna(subset="p").sort_values(
            "covariate", key=lambda c: c == self._time, kind="stable"
        )
        lists = {"All targets": list(dict.fromkeys([*ranked["target"], *self._targets]))}
        for name in self._effects.dropna(subset="q")["covariate"].unique():
            hits = rows["target"][(rows["covariate"] == name) & (rows["q"] <= HIT)]
            lists[f"{name}: q ≤ {HIT} ({len(hits):,})"] = list(hits)
        return lists


class Hits:
    """A finished run's saved results."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.findings: dict[str, list[str]] = {}
        self.finished = set(run.table.index[run.table["model"] != ""])

    def load(self, target: str) -> Selection:
        """A target's saved result. This reads files, so it belongs in a job."""
        self.findings[target] = self.run.finding(target)
        return self.run.load(target)
