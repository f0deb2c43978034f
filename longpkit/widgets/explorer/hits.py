"""A finished run, as the explorer browses it."""

from functools import cached_property
from math import isnan
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from longpkit.core.selection.chosen import Selection
    from longpkit.reports.finished_run import Run


class Hits:
    """The run's targets in lists that are worth stepping through, strongest first."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._table = run.table[run.table["model"] != ""]
        self.findings: dict[str, list[str]] = {}
        self.finished = set(self._table.index)

    def load(self, target: str) -> Selection:
        """A target's saved result. This reads files, so it belongs in a job."""
        self.findings[target] = self.run.finding(target)
        return self.run.load(target)

    def outcome(self, target: str) -> str:
        """The target's q-values in one line, or why it has none."""
        from longpkit.reports.findings import show_q

        row = self.run.table.loc[target]
        if target not in self.finished:
            return f"The run could not fit this target. {row['status']}"
        q = {name: row[f"q_{name}"] for name in self.run.covariates}
        known = [f"{name} {show_q(value)}" for name, value in q.items() if not isnan(value)]
        if not known:
            return "From the run, not refitted. It had too few targets for q-values."
        return f"From the run, not refitted. q-values: {', '.join(known)}."

    @cached_property
    def lists(self) -> dict[str, list[str]]:
        """Each covariate's hits or, where there are no q-values, the targets that selected it."""
        from longpkit.reports.findings import HIT

        lists = {}
        for name in self.run.covariates:
            if self._table[f"q_{name}"].notna().any():
                title, rows = f"{name}: q ≤ {HIT}", self.run.hits(name, HIT)
            else:
                title, rows = f"{name}: selected", self._table[self._table[f"selected_{name}"]]
            lists[f"{title} ({len(rows):,})"] = list(rows.index)
        return lists

    @cached_property
    def ranked(self) -> list[str]:
        """Every target, by its smallest p-value. Time counts last, since most targets follow it."""
        time = self.run.study.time
        others = [f"p_{name}" for name in self.run.covariates if name != time]
        best = self.run.table[others].min(axis=1)
        return list(best.sort_values(kind="stable").index)
