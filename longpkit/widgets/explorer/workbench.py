"""The explorer's main page: the choices on the left, and their result on the right."""

from collections.abc import Callable
from html import escape

import ipywidgets as w

from longpkit.core.progress import Progress
from longpkit.widgets.explorer.choices import Choices
from longpkit.widgets.explorer.covariate_controls import Covariates
from longpkit.widgets.explorer.finder import Finder
from longpkit.widgets.explorer.state import Exploration, Job, Screening, Shown, fit_of, is_selection
from longpkit.widgets.explorer.tabs import Tabs
from longpkit.widgets.toolkit.form import Form
from longpkit.widgets.toolkit.pieces import Message, Task, column, row, say, show, styled, text
from longpkit.widgets.toolkit.runner import Runner, event_loop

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
            lambda words: say(self._screening, f"The study could not be screened. {words}")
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
        self.back = form.button(
            "Back to the run", self._back, tooltip="Show the run's settings and result again"
        )
        self.title, self.formula = w.HTML(), w.HTML()
        self.outcome, self.notes, self.finding = Message(), Message(), w.HTML()
        actions = row(self.back, self.select, self.sample, self.pin, classes="lk-tight")
        main = column(
            row(styled(self.title, "lk-target"), actions),
            styled(self.formula, "lk-formula"),
            self.task,
            self.outcome,
            styled(self.finding, "lk-finding"),
            self.tabs.box,
            self.notes,
            classes="lk-main",
        )
        side = column(self.finder.box, self._screening, self.covariates.box, classes="lk-side")
        self.box = row(side, main, classes="lk-workbench")
        self.tabs.blank(_STARTING)
        self.finder.sync()
        self.covariates.sync(state.choices)
        self._refresh()
        if state.screening is None and state.can_screen:
            say(self._screening, "Screening the whole study, for its q-values…")
            self._screener.submit(state.screening_job(event_loop() is not None), self._screened)

    def go_to(self, target: str) -> None:
        if target != self.state.target:
            self.state.go_to(target)
            self.tabs.blank()
            self._tell([])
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

    def _screened(self, screening: Screening) -> None:
        self.state.accept_screen(screening)
        say(self._screening, repr(screening.screen).splitlines()[0])
        self.finder.sync()
        self._refresh()

    def _refresh(self) -> None:
        if self.state.result is None:
            self.finding.add_class("lk-stale")
            self._previewer.submit(_described(self.state.quickest()), self._accept)
        self._sync_result()

    def _start(self, stage: str, job: Job) -> None:
        self.task.start(stage, _described(job), self._accept)

    def _accept(self, described: tuple[Shown, list[str]]) -> None:
        shown, sentences = described
        self._previewer.cancel()
        self.state.accept(shown)
        self._tell(sentences)
        self.finder.sync()
        self._sync_result()

    def _tell(self, sentences: list[str]) -> None:
        lines = "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences)
        self.finding.value = f'<div role="status" tabindex="0" aria-label="Effects">{lines}</div>'
        self.finding.remove_class("lk-stale")

    def _back(self) -> None:
        self.task.cancel()
        self.state.back_to_run()
        self.covariates.sync(self.state.choices)
        self._refresh()

    def _failed(self, words: str) -> None:
        self._tell([])
        self._sync_result()
        if self.tabs.view.needs_fit:
            self.tabs.blank()
        self._message.error(words)

    def _pin(self) -> None:
        if self.state.result is not None:
            self.state.pinned = fit_of(self.state.result).model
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
        left_run = state.origin.run is not None and not state.from_run
        show(self.back, left_run and (result is not None or not state.follows_run))
        outcome = ["From the run, not refitted."] if state.from_run else self._outcome()
        if left_run and result is not None:
            outcome.insert(0, "Fitted here: this is not the run's result.")
        if (screening := state.screening) is not None:
            earlier = screening.options != state.choices.options()
            outcome.append(screening.ranking.q_values(state.target, earlier))
        self.outcome.tell([" ".join(outcome)] if outcome else [])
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


def _described(job: Job) -> Callable[[Progress], tuple[Shown, list[str]]]:
    """A job's result with its effects in words. Neither those nor the components that they need
    must be worked out on the panel's thread."""

    def both(progress: Progress) -> tuple[Shown, list[str]]:
        from longpkit.widgets.explorer.words import effects_in_words

        shown = job(progress)
        progress("Splitting into components", 1.0)
        _ = fit_of(shown.result).components
        return shown, effects_in_words(shown)

    return both
