"""Two fits of one target, compared by how well they predict what they have not seen."""

from html import escape
from typing import TYPE_CHECKING

import ipywidgets as w

from longpkit.core.progress import Progress
from longpkit.widgets.explorer.state import Exploration, fit_of
from longpkit.widgets.toolkit.form import Form
from longpkit.widgets.toolkit.pieces import column, say, text
from longpkit.widgets.toolkit.runner import Runner

if TYPE_CHECKING:
    from longpkit.core.gp.fitted import Fit

READING = (
    "Both models are fitted afresh by CCD, with the likelihood now chosen, and what differs is "
    "marked. The score is the log predictive density of data that were left out. A difference is "
    "clear when it is over 4, and over about twice its standard error. A term that matters shows "
    "none if another stands in for it, as a time since an event can for the group with the event."
)
_LEFT_OUT = {"loo": "each sample left out (LOO)", "scv": "each subject left out (SCV)"}


class Comparison:
    """The pinned model beside the current one. Scores by two methods would not compare, so
    both are fitted again."""

    def __init__(self, state: Exploration, form: Form) -> None:
        self._state, self._runner = state, Runner(form.message.error)
        self.table, self._caption = w.HTML(), text()
        self.box = column(self.table, self._caption)

    def sync(self) -> None:
        self._runner.cancel()
        self.table.value = ""
        pinned, result = self._state.pinned, self._state.result
        if pinned is None:
            say(self._caption, "Press “Pin”, then change the model to compare the two here.")
            return
        say(self._caption, "Comparing…")
        if result is None:
            return
        jobs = [self._state.fitting("ccd", model) for model in (pinned, fit_of(result).model)]

        def job(progress: Progress) -> str:
            return _as_html(*(fit_of(fitting(progress).result) for fitting in jobs))

        self._runner.submit(job, self._show)

    def _show(self, html: str) -> None:
        self.table.value = html
        say(self._caption, READING)


def _as_html(pinned: Fit, current: Fit) -> str:
    from longpkit.core.comparison import judge

    scheme, gain, error, clear = judge(pinned, current)
    winner = f"The {'current' if gain > 0 else 'pinned'} model predicts better"
    rows = "".join(
        f"<tr><th>{name}</th><td><code>{_marked(fit, other)}</code></td>"
        f"<td>{float(getattr(fit, scheme).sum()):.1f}</td></tr>"
        for name, fit, other in [("Pinned", pinned, current), ("Current", current, pinned)]
    )
    return (
        f'<div class="lk-tables"><p><b>{winner if clear else "No clear difference"}.</b> Current '
        f"minus pinned is {gain:+.1f} ± {error:.1f}, with {_LEFT_OUT[scheme]}.</p>"
        f"<table><tr><th></th><th>Model</th><th>Score</th></tr>{rows}</table></div>"
    )


def _marked(fit: Fit, other: Fit) -> str:
    """The terms and priors of a fit's model, with a mark on those that the other lacks."""
    own, theirs = (
        [list(map(str, model.terms)), [f"{k}: {v}" for k, v in model.given_priors.items()]]
        for model in (fit.model, other.model)
    )
    terms, priors = (
        [escape(part) if part in shared else f"<mark>{escape(part)}</mark>" for part in parts]
        for parts, shared in zip(own, theirs, strict=True)
    )
    return "<br>".join([" + ".join(terms), *priors])
