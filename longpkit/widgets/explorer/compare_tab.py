"""Two fits of one target, compared by how well they predict what they have not seen."""

from html import escape
from typing import TYPE_CHECKING, Any

import ipywidgets as w
import pandas as pd

import longpkit as lk
from longpkit.core.progress import Progress
from longpkit.options import Options
from longpkit.widgets.explorer.state import Exploration, fit_of
from longpkit.widgets.toolkit.form import Form
from longpkit.widgets.toolkit.pieces import column, say, text
from longpkit.widgets.toolkit.runner import Runner

if TYPE_CHECKING:
    from longpkit.core.gp.fitted import Fit

READING = (
    "Higher is better. LOO predicts each sample from all the others, and suits curves over time. "
    "SCV predicts each subject from the other subjects, and suits groups. “Current wins” is the "
    "share of bootstrap draws in which the current model predicts better."
)


def compare(pinned: Fit, current: Fit) -> pd.DataFrame:
    """For LOO and SCV: both totals, and the share of bootstrap draws that `current` wins."""
    from longpkit.core.comparison import UNITS, bootstrapped, score_gains, winning_share

    rows = {}
    for scheme in UNITS:
        old, new = (float(getattr(fit, scheme).sum()) for fit in (pinned, current))
        better = winning_share(bootstrapped(score_gains(pinned, current, scheme)))
        rows[scheme.upper()] = old, new, better
    return pd.DataFrame.from_dict(rows, "index", columns=["pinned", "current", "better"])


def verdict(better: float, threshold: float) -> str:
    """A share of bootstrap draws in words, by the threshold that selection uses."""
    if better >= threshold:
        return "the current model is better"
    return "the pinned model is better" if better <= 1 - threshold else "no clear difference"


class Comparison:
    """The pinned model beside the current one. For another target it is fitted again."""

    def __init__(self, state: Exploration, form: Form) -> None:
        self._state, self._runner = state, Runner(form.message.error)
        self.table, self._caption = w.HTML(), text()
        self.box = column(self.table, self._caption)

    def sync(self) -> None:
        self._runner.cancel()
        self.table.value = ""
        study, pinned, result = self._state.study, self._state.pinned, self._state.result
        if pinned is None:
            say(self._caption, "Press “Pin”, then change the model to compare the two here.")
            return
        say(self._caption, "Comparing…")
        if result is None:
            return
        current, settings = fit_of(result), self._state.choices.settings
        screen = None if current.screened is None else self._state.screen

        def job(progress: Progress) -> str:
            other = pinned
            if not other.data.values.equals(current.data.values):
                same: dict[str, Any] = {"method": "ccd", "seed": pinned.seed, "screen": screen}
                other = lk.fit(study, current.target, pinned.model, **same)
            return _as_html(other, current, settings)

        self._runner.submit(job, self._show)

    def _show(self, html: str) -> None:
        self.table.value = html
        say(self._caption, READING)


def _as_html(pinned: Fit, current: Fit, settings: Options) -> str:
    models = ""
    for name, fit in [("Pinned", pinned), ("Current", current)]:
        priors = [f"{key}: {prior}" for key, prior in fit.model.given_priors.items()]
        how = "; ".join(["preview (CCD)" if fit.method == "ccd" else "MCMC", *priors])
        models += (
            f"<tr><th>{name}</th><td><code>{escape(str(fit.model))}</code>"
            f'<div class="lk-label">{escape(how)}</div></td></tr>'
        )
    scores = "<tr><th></th><th>Pinned</th><th>Current</th><th>Change</th><th>Current wins</th></tr>"
    thresholds = {"LOO": settings.loo_threshold, "SCV": settings.scv_threshold}
    for name, (old, new, better) in compare(pinned, current).iterrows():
        scores += (
            f"<tr><th>{name}</th><td>{old:.1f}</td><td>{new:.1f}</td><td>{new - old:+.1f}</td>"
            f"<td>{better:.0%}: <b>{verdict(better, thresholds[str(name)])}</b></td></tr>"
        )
    return f'<div class="lk-tables"><table>{models}</table><table>{scores}</table></div>'
