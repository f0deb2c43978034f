"""The explorer's state, in plain Python. Views change it, and run the jobs that it hands out."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeIs

import pandas as pd

import longpkit as lk
from longpkit.core.progress import Progress
from longpkit.errors import listing
from longpkit.widgets.explorer.choices import Choices
from longpkit.widgets.explorer.origin import Origin
from longpkit.widgets.explorer.ranking import Ranking

if TYPE_CHECKING:
    from longpkit.core.gp.fitted import Fit
    from longpkit.core.gp.model.terms import Model
    from longpkit.core.screen.screened import Screen
    from longpkit.core.selection.chosen import Selection

type Result = Fit | Selection
type Job = Callable[[Progress], Shown]

# Slow results are remembered, so that a look at the next protein does not lose them.
REMEMBERED = 20


class Screening(NamedTuple):
    """A screen of the study, with the options that made it. Runs in format 1 stored no screen."""

    screen: Screen | None
    options: dict[str, Any]
    ranking: Ranking


class Shown(NamedTuple):
    """A result with the screen that it used, and with its run's context if the run saved it."""

    result: Result
    screening: Screening | None = None
    context: dict[str, Any] | None = None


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
        self.shown: Shown | None = None
        self.pinned: Model | None = None
        self._remembered: dict[str, tuple[Choices, Shown]] = {}
        self._of_run: Screening | None = None
        if (run := origin.run) is not None:
            ranking = Ranking(run.effects, self.study)
            self._of_run = Screening(run.screen, self.first_choices.options(), ranking)
        self.screening = self._of_run  # the latest, which the next fit uses
        self.go_to(target or self._first_target())

    @property
    def result(self) -> Result | None:
        return self.shown.result if self.shown else None

    @property
    def screen(self) -> Screen | None:
        return self.screening.screen if self.screening else None

    @property
    def ranking(self) -> Ranking | None:
        """What orders the list of targets. A run's hits stay, whatever is tried on them."""
        screening = self._of_run or self.screening
        return screening.ranking if screening else None

    @property
    def screen_options(self) -> dict[str, Any]:
        """What makes the screen of the result on view again; nothing, if that is the run's."""
        used = self.shown.screening if self.shown else None
        return used.options if used and used is not self._of_run else {}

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
        return self.shown is not None and self.shown.context is not None

    @property
    def can_screen(self) -> bool:
        """A run may hold only its hits, whose q-values among themselves would mean nothing."""
        run, held = self.origin.run, self.study.targets.shape[1]
        return held > 1 and (run is None or held == len(run.targets))

    def moved_to(self, origin: Origin) -> Exploration:
        """The state for another study. If it is this one read again, what still applies is kept."""
        study = origin.study
        target = self.target if self.target in study.targets and not origin.run else None
        if not origin.read_anew:
            return Exploration(origin, target)
        state = Exploration(origin, target, self.choices.carried_to(study))
        if self.pinned is not None and set(self.pinned.covariates) <= set(study.samples):
            state.pinned = self.pinned
        same_samples = study.samples.filter(self.study.samples.columns).equals(self.study.samples)
        if same_samples and study.targets.equals(self.study.targets):
            state._remembered, state.screening = self._remembered, self.screening
        elif self._remembered:
            state.cautions.append("The data changed, so the earlier fits no longer apply.")
        return state

    def go_to(self, target: str) -> None:
        self.target, self.shown = str(self.study.target(target).name), None

    def choose(self, choices: Choices) -> None:
        """Change the choices. A result stays only if they could not have changed it."""
        if self.result is not None and not _still_holds(self.result, self.choices, choices):
            self.shown = None
        self.choices = choices
        if self.follows_run:
            self.screening = self._of_run

    def back_to_run(self) -> None:
        """Return to the run's settings, and to its result for this target."""
        self._remembered.pop(self.target, None)
        self.shown = None
        self.choose(self.first_choices)

    def accept(self, shown: Shown) -> None:
        """Take the result of the latest job."""
        self.shown, self.screening = shown, shown.screening or self.screening
        if fit_of(shown.result).method == "mcmc" and not self.from_run:
            self._remembered.pop(self.target, None)
            self._remembered[self.target] = self.choices, shown
            if len(self._remembered) > REMEMBERED:
                del self._remembered[next(iter(self._remembered))]

    def screening_job(self, apart: bool = False) -> Callable[[Progress], Screening]:
        """Screen the whole study with the choices as they are now. Unless that is done `apart`, in
        a process of its own, it competes for the interpreter and previews take thrice as long."""
        study, options = self.study, self.choices.options()

        def job(progress: Progress) -> Screening:
            from longpkit.batch.workers import in_own_process
            from longpkit.core.gp.solver.compiling import compile_once

            compile_once()  # here, or both processes would
            work = partial(lk.screen, study, **options, jobs=1)
            waiting = partial(progress, "Screening", 0.0)
            screen = in_own_process(work, waiting) if apart else work(progress=progress)
            return Screening(screen, options, Ranking(screen.effects, study))

        return job

    def accept_screen(self, screening: Screening) -> None:
        """A preview is made again with what the screen taught. Slower results stay as they are."""
        self.screening = self.screening or screening  # a selection may have made a newer one
        if self.result is None or fit_of(self.result).method == "ccd":
            self.shown = None

    def quickest(self) -> Job:
        """The best result that takes no waiting: remembered, saved by the run, or a preview."""
        run, target = self.origin.run, self.target
        if known := self._remembered.get(target):
            choices, shown = known
            if _still_holds(shown.result, choices, self.choices):
                return lambda _: shown
        if run is not None and self.follows_run and run.table.at[target, "model"]:
            return lambda _: Shown(run.load(target), self._of_run, run.context(target))
        return self.fitting("ccd")

    def fitting(self, method: str, model: Model | None = None) -> Job:
        """Fit a model: by default, that of every covariate that is offered or forced."""
        arguments, used = (self.study, self.target, model or self.choices.model()), self.screening
        options: dict[str, Any] = self.choices.fit_options()
        options |= {"method": method, "screen": self.screen}
        return lambda progress: Shown(lk.fit(*arguments, **options, progress=progress), used)

    def selecting(self) -> Job:
        """Select as a run of these choices would, so a screen of other choices is made again."""
        arguments, options = (self.study, self.target), self.choices.options()
        latest, screening = self.screening, self.screening_job()

        def select(progress: Progress) -> Shown:
            used = latest
            if used is None or used.options != options:
                used = screening(progress) if self.can_screen else None
            screen = used.screen if used else None
            return Shown(lk.select(*arguments, **options, screen=screen, progress=progress), used)

        return select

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

    def _first_target(self) -> str:
        """The strongest hit of a run, or else the first target that is well observed."""
        if self.ranking is not None:
            return self.ranking.lists["All targets"][0]
        first = self.study.targets.iloc[:, :200]
        return str(((first.notna().mean() >= 0.5) & (first.nunique() > 1)).idxmax())


def _still_holds(result: Result, before: Choices, after: Choices) -> bool:
    if is_selection(result):
        return before.options() == after.options()
    old, new = ((str(c.model()), c.model().priors, c.fit_options()) for c in (before, after))
    return old == new
