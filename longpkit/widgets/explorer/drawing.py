"""Which figure the user wants to see, and how to draw it for the current state."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from longpkit.study.study import Study
from longpkit.widgets.explorer.choices import Choices
from longpkit.widgets.explorer.state import Exploration, fit_of, is_selection

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The options that each kind of figure takes.
TAKES = {
    "trajectories": ("x", "color", "highlight"),
    "terms": ("x", "color", "highlight"),
    "components": ("x", "color", "highlight", "measured"),
    "cumulative": ("x", "color", "highlight", "measured"),
    "residuals": ("x", "color"),
    "event": ("covariate", "highlight"),
    "difference": ("covariate",),
    "responders": ("covariate",),
    "onsets": ("covariate",),
}
_NOT_YET = {
    "trail": "Press “Select covariates” to see which ones matter for this target, and why.",
    "responders": "Set “heterogeneous” to yes for an event or a group, to see who responds.",
    "onsets": "Give an event an onset, such as “before 15”, to see when each change came.",
    "diagnostics": "The preview has no chains. Press “Fit by MCMC” or “Select covariates”.",
    "difference": "This model has no groups to compare.",
    "event": "This model has no time since an event.",
}


class NothingToDraw(Exception):
    """The figure does not apply to the current result. The message says what would give it."""


@dataclass(frozen=True)
class View:
    """A kind of figure from `plots.catalogue`, and its options. None lets the plot choose."""

    kind: str = "terms"
    covariate: str | None = None
    x: str | None = None
    color: str | None = None
    highlight: Any = None
    measured: bool | None = None
    switched_off: frozenset[str] = frozenset()
    prior: str = "noise_variance"

    @property
    def needs_fit(self) -> bool:
        return self.kind not in ("trajectories", "prior")

    def drawing(self, state: Exploration) -> Callable[[], Figure]:
        """A function that draws the state as it is now, and may be called later on any thread."""
        options = {name: getattr(self, name) for name in TAKES.get(self.kind, ())}
        if self.kind == "trajectories":
            return partial(_trajectories, state.study, state.target, **options)
        if self.kind == "prior":
            return partial(_prior, state.study, state.choices, self.prior)
        if state.result is None:
            raise NothingToDraw("There is no fit to draw yet.")
        return partial(self._of_result, state.result, options)

    def _of_result(self, result: Any, options: dict[str, Any]) -> Figure:
        from longpkit.plots.catalogue import applies

        fit = fit_of(result)
        if not applies(self.kind, result):
            if self.kind == "trail" and is_selection(result):
                raise NothingToDraw("No covariate was on offer, so there was nothing to select.")
            raise NothingToDraw(_NOT_YET[self.kind])
        if self.highlight not in set(fit.data.samples[fit.data.subject]):
            options = {name: value for name, value in options.items() if name != "highlight"}
        if self.kind == "cumulative":
            names = [term.name for term in fit.model.terms if term.name not in self.switched_off]
            return result.plot(self.kind, terms=names, **options)
        if self.kind == "relevance":
            return result.plot("variance", intervals=True)
        if self.kind == "posterior":
            names = [name for name, role in fit.model.roles.items() if self.prior in (name, role)]
            if not names:
                raise NothingToDraw("The selected model has no such parameter.")
            return result.plot(self.kind, parameters=names)
        return result.plot(self.kind, **options)


def reading(kind: str) -> str:
    """How to read a kind of figure."""
    from longpkit.plots.catalogue import KINDS

    if kind == "relevance":
        return (
            f"{KINDS['variance'].reading} These shares come from draws of each term rather than "
            "from its mean, so they differ a little from the plain ones."
        )
    return KINDS[kind].reading


def _trajectories(*arguments: Any, **options: Any) -> Figure:
    from longpkit.plots.trajectories import plot_trajectories

    return plot_trajectories(*arguments, **options)


def _prior(study: Study, choices: Choices, key: str) -> Figure:
    """A role is drawn for a parameter that follows it, and not one with a prior of its own."""
    from longpkit.plots.priors import plot_prior

    model = choices.model()
    for name, role in model.roles.items():
        if key in (name, role) and model.priors[name] == choices.prior(key):
            return plot_prior(study, model, name)
    raise NothingToDraw("No parameter uses this prior: each has its own, further down the list.")
