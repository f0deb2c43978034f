"""The targets of a screen or a finished run, in order of their evidence."""

from functools import cached_property

import pandas as pd

from longpkit.study.study import Study


class Ranking:
    """A study's targets in lists that are worth stepping through, strongest first."""

    def __init__(self, effects: pd.DataFrame, study: Study) -> None:
        self._targets, self._time = study.targets.columns, study.time
        self._effects = effects[effects["target"].isin(self._targets)]
        self._q: dict[str, dict[str, float]] = {}
        for target, name, q in self._effects[["target", "covariate", "q"]].dropna().to_numpy():
            self._q.setdefault(target, {})[name] = q

    def q_values(self, target: str, earlier: bool) -> str:
        """The target's q-values in one sentence. `earlier` if the settings have changed since."""
        from longpkit.reports.findings import show_q

        known = ", ".join(f"{name} {show_q(q)}" for name, q in self._q.get(target, {}).items())
        when = ", with the earlier settings" * earlier
        return f"q-values in the whole study{when}: {known}." if known else "It has no q-values."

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
