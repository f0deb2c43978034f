"""Every kind of LonGP figure, with the sentence that tells a reader how to read it."""

from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple

from longpkit.core.gp.fitted import Fit
from longpkit.core.selection.chosen import Selection
from longpkit.errors import InputError, listing, unknown
from longpkit.plots import components, contrasts, priors, residuals, summaries, trajectories
from longpkit.plots.style import Plot


class Kind(NamedTuple):
    """A heading, one sentence of plain text on how to read the figure, and what draws it."""

    title: str
    reading: str
    draw: Callable[..., Plot]


KINDS = {
    "components": Kind(
        "Components",
        "The upper panels show what each term adds to the average level, and the lower ones add "
        "the terms up one by one until they meet the measurements.",
        components.plot_components,
    ),
    "terms": Kind(
        "Terms",
        "Each panel shows what one term adds to the average level, all on one scale, so a term "
        "that stays flat changes little.",
        components.plot_terms,
    ),
    "cumulative": Kind(
        "Cumulative effect",
        "The curves are the average level plus the chosen terms, and their bands show how sure "
        "the model is of the curves, not where the measurements (dots) should fall.",
        components.plot_cumulative,
    ),
    "event": Kind(
        "Round the event",
        "Cases are lined up on their own event at zero, so a rise or fall of the thick curve is "
        "a change tied to the event; controls have no event and are placed only for comparison.",
        contrasts.plot_event,
    ),
    "difference": Kind(
        "Difference between groups",
        "At times when the band stays clear of the dashed zero line, the model credibly tells "
        "the two groups apart.",
        contrasts.plot_difference,
    ),
    "variance": Kind(
        "Variance shares",
        "A longer bar means that the term accounts for more of the variation between samples; "
        "noise is what no term explains.",
        summaries.plot_variance,
    ),
    "trail": Kind(
        "Selection trail",
        "A candidate must reach its threshold mark to stay: a stepwise score is how often it "
        "improved the prediction of left-out samples (LOOCVF) or subjects (SCVF), and an "
        "inclusion score is the probability that it matters.",
        summaries.plot_trail,
    ),
    "residuals": Kind(
        "Residuals",
        "The model suits the data if the dots scatter evenly round zero in the first two panels "
        "and follow the line in the third.",
        residuals.plot_residuals,
    ),
    "diagnostics": Kind(
        "MCMC diagnostics",
        "The sampling can be trusted if the chains in each row overlap without drifting, R-hat "
        "is close to 1 and the effective sample size (ESS) is in the hundreds.",
        summaries.plot_diagnostics,
    ),
    "posterior": Kind(
        "Posterior over prior",
        "Where the posterior (blue) is narrower than the prior (grey) or has moved away from it, "
        "the data decided; where they match, the prior did.",
        priors.plot_posterior,
    ),
    "trajectories": Kind(
        "Measurements",
        "Each dot is a sample and each line follows one subject, with no model involved.",
        trajectories.plot_trajectories,
    ),
    "prior": Kind(
        "Prior",
        "The left panel shows which values the prior finds plausible, and the right one what "
        "effects look like at the five marked values, before any data are seen.",
        priors.plot_prior,
    ),
}
_OF_A_STUDY = ("trajectories", "prior")


def covariates_for(kind: str, fit: Fit) -> list[str]:
    """The covariates that each have a figure of this kind; none if it is of the whole model."""
    finder = {"event": contrasts.events, "difference": contrasts.groups}.get(kind)
    return finder(fit) if finder else []


def applies(kind: str, result: Fit | Selection) -> bool:
    """False if the result lacks what this kind of figure shows, such as an event or chains."""
    fit = result.fit if isinstance(result, Selection) else result
    match kind:
        case "event" | "difference":
            return bool(covariates_for(kind, fit))
        case "trail":
            return isinstance(result, Selection)
        case "diagnostics":
            return fit.method == "mcmc"
    return True


def kinds_for(result: Fit | Selection) -> list[str]:
    """The kinds that give a full account of this result, in the order of a report."""
    # "terms" is the upper half of "components".
    return [k for k in KINDS if k not in (*_OF_A_STUDY, "terms") and applies(k, result)]


def plot_fit(fit: Fit, kind: str = "components", **options: Any) -> Plot:
    """One figure of a fit. The options are those of the kind's `draw`."""
    if kind == "trail":
        raise InputError("A fit has no selection trail. Plot the result of longpkit.select.")
    return _draw(fit, kind, options)


def plot_selection(selection: Selection, kind: str = "components", **options: Any) -> Plot:
    """The trail of a selection, or any figure of its fit."""
    return _draw(selection if kind == "trail" else selection.fit, kind, options)


def _draw(result: Fit | Selection, kind: str, options: dict[str, Any]) -> Plot:
    known = [name for name in KINDS if name not in _OF_A_STUDY]
    if kind not in known:
        raise unknown("kind of plot", kind, known)
    takes = list(signature(KINDS[kind].draw).parameters)[1:]
    for name in options.keys() - set(takes):
        raise InputError(
            f"The {kind} plot has no option {name!r}. It takes {listing(takes) or 'none'}."
        )
    return KINDS[kind].draw(result, **options)
