"""The explorer's state, in plain Python. Views change it, and run the jobs that it hands out."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeIs

import pandas as pd

import longpkit as lk
from longpkit.core.progress import Progress
from longpkit.errors import listing
from longpkit.widgets.explorer.choices import Choices
from longpkit.widgets.explorer.hits import Hits, Ranking
from longpkit.widgets.explorer.origin import Origin

if TYPE_CHECKING:
    from longpkit.core.gp.fitted import Fit
    from longpkit.core.screen.screened import Screen
    from longpkit.core.selection.chosen import Selection

type Result = Fit | Selection
type Job = Callable[[Progress], Result]

# Slow results are remembered, so that a look at the next protein does not lose them.
REMEMBERED = 20


def fit_of(result: Result) -> Fit:
    """The fitted model of either kind of result."""
    return result.fit if is_selection(result) else result


def is_selection(result: object) -> TypeIs[Selection]:
    """Whether covariates were selected, asked without importing the engine."""
    return hasattr(result, "steps")


class Exploration:
    """A study, the target and choices under view, and the result that belongs to exactly those."""

    def __init__(
        self, origin: Origin, target: str | None = None, choices: Choices | None = None
    ) -> None:
        self.origin, self.study = origin, origin.study
        self.first_choices = Choices.of(self.study, origin.options)
        self.cautions = origin.cautions
        if choices is None and origin.covariates_inferred:
            choices = self.first_choices.trimmed()
            if dropped := choices.left_out - self.first_choices.left_out:
                names = listing(name for name in choices.covariates if name in dropped)
                self.cautions.append(
                    f"To keep the first model quick, these start as left out: {names}. Offer the "
                    "ones that matter to you."
                )
        self.choices = choices or self.first_choices
        self.result: Result | None = None
        self._loaded: Result | None = None
        self.pinned: Fit | None = None
        self._remembered: dict[str, tuple[Choices, Result]] = {}
        self.screen: Screen | None = None
        self.screen_options: dict[str, Any] = {}
        self.ranking: Ranking | None = None
        if origin.run is not None:
            self.screen = origin.run.run.screen
            self.ranking = self._ranked(origin.run.run.effects)
        self.go_to(target or self._first_target())

    @property
    def label(self) -> str:
        """The target's gene name, or "" if it has none."""
        return str(self.study.labels.get(self.target, ""))

    @property
    def follows_run(self) -> bool:
        """Whether a finished run is open, and its settings are still the ones chosen."""
        return self.origin.run is not None and self.choices == self.first_choices

    @property
    def from_run(self) -> bool:
        """Whether the result on view is the one that the run saved."""
        return self.result is not None and self.result is self._loaded

    def moved_to(self, origin: Origin) -> Exploration:
        """The state for another study. If it is this one read again, what still applies is kept."""
        target = self.target if self.target in origin.study.targets and not origin.run else None
        choices = self.choices.carried_to(origin.study) if origin.read_anew else None
        return Exploration(origin, target, choices)

    def go_to(self, target: str) -> None:
        self.target, self.result = str(self.study.target(target).name), None

    def choose(self, choices: Choices) -> None:
        """Change the choices. A result stays only if they could not have changed it."""
        if self.result is not None and not _still_holds(self.result, self.choices, choices):
            self.result = None
        self.choices = choices

    def accept(self, result: Result) -> None:
        """Take the result of the latest job."""
        self.result = result
        if fit_of(result).method == "mcmc" and result is not self._loaded:
            self._remembered.pop(self.target, None)
            self._remembered[self.target] = self.choices, result
            if len(self._remembered) > REMEMBERED:
                del self._remembered[next(iter(self._remembered))]

    def screening(self) -> Callable[[Progress], tuple[Screen, dict[str, Any]]]:
        """Screen the whole study with the covariates as they are now."""
        study, options = self.study, self.choices.options()
        return lambda progress: (lk.screen(study, **options, jobs=1, progress=progress), options)

    def accept_screen(self, screen: Screen, options: dict[str, Any]) -> None:
        """A preview is made again with what the screen taught. Slower results stay as they are."""
        if self.screen is None:  # a selection may have made a newer one meanwhile
            self._keep_screen(screen, options)
        if screen.pooled and self.result is not None and fit_of(self.result).method == "ccd":
            self.result = None

    def quickest(self) -> Job:
        """The best result that takes no waiting: remembered, saved by the run, or a preview."""
        run, target = self.origin.run, self.target
        if known := self._remembered.get(target):
            choices, result = known
            if _still_holds(result, choices, self.choices):
                return lambda _: result
        if run is not None and self.follows_run and target in run.finished:
            return lambda _: self._load(run, target)
        return self.fitting("ccd")

    def fitting(self, method: str) -> Job:
        """Fit every covariate that is offered or forced."""
        arguments = self.study, self.target, self.choices.model()
        options: dict[str, Any] = {"method": method, "seed": self.choices.settings.seed}
        options["screen"] = self.screen
        return lambda progress: lk.fit(*arguments, **options, progress=progress)

    def selecting(self) -> Job:
        """Select as a run of these choices would, so a screen of other choices is made again."""
        arguments, options = (self.study, self.target), self.choices.options()
        screening = self.screening()

        def select(progress: Progress) -> Result:
            own = self.origin.run is None and self.study.targets.shape[1] > 1
            if own and options != self.screen_options:
                self._keep_screen(*screening(progress))
            return lk.select(*arguments, **options, screen=self.screen, progress=progress)

        return select

    def _keep_screen(self, screen: Screen, options: dict[str, Any]) -> None:
        self.screen, self.screen_options = screen, options
        self.ranking = self._ranked(screen.effects)

    def find(self, query: str = "", among: list[str] | None = None) -> list[str]:
        """Targets whose id or gene name holds the query: exact matches, then beginnings."""
        names = self._names if among is None else self._names.loc[among]
        if not (query := query.strip().casefold()):
            return list(names.index)
        found = names[names.str.contains(query, regex=False)]
        rank = sum(~found.str.contains(p, regex=False) for p in (f";{query};", f";{query}"))
        return list(rank.sort_values(kind="stable").index)  # type: ignore[union-attr]

    @cached_property
    def _names(self) -> pd.Series:
        labels = self.study.labels.fillna("").astype(str)
        return (";" + labels.index.astype(str) + ";" + labels + ";").str.casefold()

    def _load(self, run: Hits, target: str) -> Result:
        self._loaded = run.load(target)
        return self._loaded

    def _ranked(self, effects: pd.DataFrame) -> Ranking:
        return Ranking(effects, self.study.targets.columns, self.study.time)

    def _first_target(self) -> str:
        """The strongest hit of a run, or else the first target that is well observed."""
        if self.ranking is not None:
            return self.ranking.lists["All targets"][0]
        first = self.study.targets.iloc[:, :200]
        return str(((first.notna().mean() >= 0.5) & (first.nunique() > 1)).idxmax())


def _still_holds(result: Result, before: Choices, after: Choices) -> bool:
    if is_selection(result):
        return before.options() == after.options()
    old, new = ((str(c.model()), c.model().priors, c.settings.seed) for c in (before, after))
    return old == new
