"""The explorer's main page: the choices on the left, and their result on the right."""

from collections.abc import Callable
from html import escape
from typing import TYPE_CHECKING, Any

import ipywidgets as w

from longpkit.core.progress import Progress
from longpkit.widgets.explorer.choices import Choices
from longpkit.widgets.explorer.covariate_controls import Covariates
from longpkit.widgets.explorer.finder import Finder
from longpkit.widgets.explorer.state import Exploration, Job, Result, fit_of, is_selection
from longpkit.widgets.explorer.tabs import Tabs
from longpkit.widgets.toolkit.form import Form
from longpkit.widgets.toolkit.pieces import Message, Task, column, row, say, styled, text
from longpkit.widgets.toolkit.runner import Runner

if TYPE_CHECKING:
    from longpkit.core.screen.screened import Screen

_STARTING = (
    "Starting the engine. The first time after installing, it compiles itself, which takes under "
    "half a minute."
)
_NO_ERROR_RATE = (
    "Among many targets, some are selected by chance; a whole run (Export) gives q-values."
)


class Workbench:
    """Every change starts a preview, and cancels whatever was started for the state before."""

    def __init__(self, state: Exploration, form: Form, changed: Callable[[], None]) -> None:
        self.state, self._message, self._changed = state, form.message, changed
        self.finder = Finder(state, form, self.go_to)
        self.covariates = Covariates(state.choices, form, self.change)
        self.tabs = Tabs(state, form, self.change)
        self._previewer = Runner(self._failed)
        self._screening = text(classes="lk-label")
        self._screener = Runner(
            lambda words: say(self._screening, f"The study could not be screened. {words}"),
            lambda stage, _: say(self._screening, f"Screening the whole study. {stage}…"),
        )
        self.task = Task(form.message.error, self._sync_result)
        self.select = form.button(
            "Select covariates",
            lambda: self._start("Selecting", state.selecting()),
            button_style="primary",
            tooltip="Find which of the offered covariates matter for this target",
        )
        self.sample = form.button(
            "Fit by MCMC",
            lambda: self._start("Sampling", state.fitting("mcmc")),
            tooltip="Fit the model with all the chosen covariates, in full",
        )
        self.pin = form.button(
            "Pin", self._pin, icon="thumb-tack", tooltip="Keep this model, to compare others with"
        )
        self.title, self.formula = w.HTML(), w.HTML()
        self.outcome, self.notes, self.finding = Message(), Message(), Message()
        actions = row(self.select, self.sample, self.pin, classes="lk-tight")
        main = column(
            row(styled(self.title, "lk-target"), actions),
            styled(self.formula, "lk-formula"),
            self.task,
            self.outcome,
            self.tabs.box,
            self.notes,
            self.finding,
            classes="lk-main",
        )
        side = column(self.finder.box, self._screening, self.covariates.box, classes="lk-side")
        self.box = row(side, main, classes="lk-workbench")
        self.tabs.blank(_STARTING)
        self.finder.sync()
        self.covariates.sync(state.choices)
        self._refresh()
        if state.ranking is None and state.study.targets.shape[1] > 1:
            self._screener.submit(state.screening(), self._screened)

    def go_to(self, target: str) -> None:
        if target != self.state.target:
            self.state.go_to(target)
            self.tabs.blank()
            self.task.cancel()
            self._refresh()
        self.finder.sync()

    def change(self, edit: Callable[[Choices], Choices]) -> None:
        """Apply an edit. If it is refused, the controls go back to the choices in force."""
        try:
            choices = edit(self.state.choices)
            if choices != self.state.choices:
                self.state.choose(choices)
                self.task.cancel()
                self._refresh()
        finally:
            self.covariates.sync(self.state.choices)
            self.tabs.sync()

    def stop(self) -> None:
        """Drop all work, before the page is replaced."""
        self.task.cancel()
        self._previewer.cancel()
        self._screener.cancel()
        self.tabs.blank()

    def _screened(self, outcome: tuple[Screen, dict[str, Any]]) -> None:
        self.state.accept_screen(*outcome)
        say(self._screening, repr(outcome[0]).splitlines()[0])
        self.finder.rank()
        self.finder.sync()
        self._refresh()

    def _refresh(self) -> None:
        if self.state.result is None:
            self._previewer.submit(_with_components(self.state.quickest()), self._accept)
        self._sync_result()

    def _start(self, stage: str, job: Job) -> None:
        self.task.start(stage, _with_components(job), self._accept)

    def _accept(self, result: Result) -> None:
        self._previewer.cancel()
        self.state.accept(result)
        self._sync_result()

    def _failed(self, words: str) -> None:
        self._sync_result()
        if self.tabs.view.needs_fit:
            self.tabs.blank()
        self._message.error(words)

    def _pin(self) -> None:
        if self.state.result is not None:
            self.state.pinned = fit_of(self.state.result)
            self.tabs.bar.value = "Compare"
            self._sync_result()

    def _sync_result(self) -> None:
        state, result = self.state, self.state.result
        self.tabs.sync()
        tone, status = self._status()
        gene = f' <span class="lk-gene">{escape(state.label)}</span>' if state.label else ""
        self.title.value = (
            f'<span class="lk-title">{escape(state.target)}{gene}</span> '
            f'<span class="lk-badge lk-{tone}">{status}</span>'
        )
        model = state.choices.model() if result is None else fit_of(result).model
        terms = " + ".join(f"<span>{escape(str(term))}</span>" for term in model.terms)
        self.formula.value = f"<code>{terms}</code>"
        self.pin.disabled = result is None
        cautions = [] if result is None else fit_of(result).notes
        cautions += [
            f"{name} was estimated from this target, so its effect here is no finding."
            for name in model.covariates
            if state.target in state.study.derived_from.get(name, ())
        ]
        self.notes.tell(cautions, "caution")
        run = state.origin.run if state.follows_run else None
        saved = run is not None and state.from_run
        outcome = ["From the run, not refitted."] if saved else self._outcome()
        outcome += [state.ranking.q_values(state.target)] if state.ranking else []
        self.outcome.tell([" ".join(outcome)] if outcome else [])
        self.finding.tell(run.findings.get(state.target, []) if run and saved else [])
        self._changed()

    def _status(self) -> tuple[str, str]:
        result = self.state.result
        if result is None:
            return "quiet", "Fitting a preview…" if self._previewer.busy else "Not fitted"
        fit = fit_of(result)
        if fit.method == "ccd":
            return "quiet", "Quick preview (CCD)"
        tone = "good" if fit.convergence == "converged" else "warn"
        return tone, f"{'Selected · ' * is_selection(result)}MCMC {fit.convergence}"

    def _outcome(self) -> list[str]:
        state, result = self.state, self.state.result
        if not is_selection(result):
            return []
        chosen = result.selected
        offered = [name for name in state.choices.covariates if state.choices.use(name) == "offer"]
        kept, dropped = (
            [n for n in offered if (n in chosen) == wanted] for wanted in (True, False)
        )
        outcome = f"Selected: {', '.join(kept) or 'nothing'}."
        outcome += f" Not selected: {', '.join(dropped)}." if dropped else ""
        return [f"{outcome} {_NO_ERROR_RATE}" if kept and not state.ranking else outcome]


def _with_components(job: Job) -> Job:
    """A fit works its components out on first use. That must not be on the panel's thread."""

    def both(progress: Progress) -> Result:
        result = job(progress)
        progress("Splitting into components", 1.0)
        _ = fit_of(result).components
        return result

    return both
