"""What to ask of a screen's findings: their patterns, times and gene sets, and the next study."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import pandas as pd

from longpkit.core.gp.effects import HIT, clear_times, observed_points
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.progress import Progress, silent
from longpkit.core.screen.enrichment import enrichment, membership
from longpkit.core.screen.patterns import Patterns, find_patterns
from longpkit.core.screen.power import power_table
from longpkit.core.screen.record import Record
from longpkit.errors import InputError, unknown
from longpkit.io.gene_sets import GeneSets, read_gene_sets

SMALLEST_SET = 5


class Screened:
    """What is read here of a `Screen`."""

    details: pd.DataFrame
    sample_weights: pd.Series


@dataclass(eq=False, repr=False)
class FollowUp(Screened):
    """The part of `Screen` that starts from its findings, those with at most the q-value `q`."""

    record: Record | None = field(default=None, kw_only=True)

    @property
    def recorded(self) -> Record:
        """What the screen noted down of its study and its method."""
        if self.record is None:
            raise InputError("This is one target's part of a screen. Use the whole screen.")
        return self.record

    def rows(self, covariate: str, q: float | None = None) -> pd.DataFrame:
        """One covariate's `details` that have a size, the surest first."""
        if covariate not in (known := list(self.details["covariate"].unique())):
            raise unknown("covariate", covariate, known)
        rows = self.details[self.details["covariate"] == covariate].dropna(subset="size")
        rows = rows if q is None else rows[rows["q"] <= _level(q)]
        return rows.sort_values(["q", "p"], kind="stable")

    def points(self, rows: pd.DataFrame) -> Array:
        """The observed values along which these `rows`' curves run."""
        over = rows["over"].iloc[0] if len(rows) else self.recorded.facts["time"]
        return observed_points(self.recorded.schedule[over])

    def patterns(self, covariate: str, count: int | None = None, q: float = HIT) -> Patterns:
        """The findings in groups of like shape, allowing for each curve's uncertainty. A rise and
        a fall are different patterns. Their `count` is chosen unless you give it."""
        if (key := (covariate, repr(count), _level(q))) not in self._remembered:
            self._remembered[key] = find_patterns(self.rows(covariate, q), count)
        return self._remembered[key]

    def when(self, covariate: str, q: float = HIT) -> pd.DataFrame:
        """A row for each stretch, from `start` to `end`, over which a finding's simultaneous 95%
        band is clear of zero, and its `direction` there."""
        rows = self.rows(covariate, q)
        points = self.points(rows)
        stretches = [
            (row["target"], start, end, "up" if sign > 0 else "down")
            for row in rows.to_dict("records")
            for start, end, sign in clear_times(row, points)
        ]
        return pd.DataFrame(stretches, columns=["target", "start", "end", "direction"])

    def enrich(
        self, covariate: str, sets: GeneSets, q: float = HIT, smallest: int = SMALLEST_SET
    ) -> pd.DataFrame:
        """Which gene sets hold more findings than chance would put there: `p` and `q` for each
        `set`, for "all" findings and then each `pattern`. `sets` is a GMT file or a dict. Those
        with fewer than `smallest` members among the tested targets are left out."""
        tested = pd.Index(self.rows(covariate).dropna(subset="p")["target"])
        record = self._pooled_record(covariate, "Gene sets")
        if tested.empty:
            raise InputError(f"{covariate!r} is always included, so it has no findings.")
        names, members = membership(read_gene_sets(sets), record.labels[tested], smallest)
        labels = self.patterns(covariate, q=q).labels
        return enrichment(names, members, tested, record.decoys(covariate, tested), labels)

    def power(
        self,
        covariate: str,
        size: float,
        subjects: int | Iterable[int] | None = None,
        visits: int | Iterable[int] | None = None,
        *,
        share: float = 0.1,
        shape: str = "constant",
        q: float = HIT,
        progress: Progress = silent,
    ) -> pd.DataFrame:
        """With this screen as the pilot, the share of effects that a study would find: a row with
        its `power` for each number of `subjects` (in all) and `visits`, by default the pilot's.

        `size` is as in `effects`, and `share` of the targets have such an effect. A difference
        between levels is "constant", or "growing" from 0 at the first visit.
        """
        self.rows(covariate)
        record, weights = self._pooled_record(covariate, "Power"), self.sample_weights.to_numpy()
        design = subjects, visits, share, shape, _level(q)
        return power_table(record, weights, covariate, size, *design, progress)

    def plot(self, kind: str, covariate: str, **options: Any) -> Any:
        """A matplotlib figure: "volcano", "heatmap", "patterns", "responders", "effects", "targets"
        (which needs the `study`) or "power" (which takes its arguments, or its `table`)."""
        from longpkit.plots.catalogue import plot_screen

        return plot_screen(self, kind, covariate, **options)

    @cached_property
    def _remembered(self) -> dict[tuple[str, str, float], Patterns]:
        return {}

    def _pooled_record(self, covariate: str, what: str) -> Record:
        facts = self.recorded.facts
        if "tested" not in facts:
            raise InputError(
                f"{what} cannot be worked out, since each target was tested alone. That takes a "
                "screen of at least 50 targets and 4 subjects, without a preset."
            )
        if covariate not in facts["tested"]:
            raise InputError(f"{covariate!r} could not be tested in this study. Choose another.")
        return self.recorded


def _level(q: float) -> float:
    if not isinstance(q, Real) or not 0 < q <= 1:
        raise InputError(f"q must be above 0 and at most 1, not {q!r}.")
    return float(q)
