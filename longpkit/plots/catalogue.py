"""Every kind of LonGP figure, with the sentence that tells a reader how to read it."""

from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple

from longpkit.core.gp.fitted import Fit
from longpkit.core.selection.chosen import Selection
from longpkit.errors import InputError, listing, unknown
from longpkit.plots import (
    components,
    contrasts,
    grids,
    leftovers,
    overviews,
    priors,
    responses,
    summaries,
    trajectories,
)
from longpkit.plots.printing import OPTIONS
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
        "The curve is one group minus the other, and the black bars mark the times at which the "
        "model clearly tells them apart, allowing for the look at all times.",
        contrasts.plot_difference,
    ),
    "responders": Kind(
        "Who responds",
        "Each bar is one subject's probability of having the effect, given that some subjects do.",
        responses.plot_responders,
    ),
    "onsets": Kind(
        "Onsets",
        "Each dot is when a subject's change is half way, and the tick is their recorded event, so "
        "a dot left of its tick is a change that came first.",
        responses.plot_onsets,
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
        leftovers.plot_residuals,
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
SCREEN_KINDS = {
    "volcano": Kind(
        "Volcano",
        "Each dot is a target: the further from the middle, the larger its effect, and the higher, "
        "the surer. Findings are coloured.",
        overviews.plot_volcano,
    ),
    "heatmap": Kind(
        "Heat map",
        "Each row is a finding, red where its effect is positive and blue where it is negative, "
        "and darkest at its peak.",
        overviews.plot_heatmap,
    ),
    "patterns": Kind(
        "Patterns",
        "Each panel gathers the findings whose effects have a like shape, whatever their size.",
        overviews.plot_patterns,
    ),
    "responders": Kind(
        "Who responds",
        "Each row is a finding and each column a subject, so a dark column is a subject who "
        "responds in many targets.",
        responses.plot_shared_responders,
    ),
    "effects": Kind(
        "Effects",
        "Each panel is one target's effect, which is clear wherever its band leaves out zero.",
        grids.plot_effects,
    ),
    "targets": Kind(
        "Targets",
        "Each panel has one target's measurements, under the course that subjects share.",
        grids.plot_targets,
    ),
    "power": Kind(
        "Power",
        "The height is the share of such effects that a study of that many subjects would find.",
        overviews.plot_power,
    ),
}
_OF_A_STUDY = ("trajectories", "prior")


def covariates_for(kind: str, fit: Fit) -> list[str]:
    """The covariates that each have a figure of this kind; none if it is of the whole model."""
    if kind in ("responders", "onsets"):
        return list(getattr(fit, kind)["covariate"].unique())
    finder = {"event": contrasts.events, "difference": contrasts.groups}.get(kind)
    return finder(fit) if finder else []


def applies(kind: str, result: Fit | Selection) -> bool:
    """False if the result lacks what this kind of figure shows, such as an event or chains."""
    fit = result.fit if isinstance(result, Selection) else result
    match kind:
        case "event" | "difference" | "responders" | "onsets":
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


def plot_screen(found: Any, kind: str, covariate: str, **options: Any) -> Plot:
    """One figure of a screen."""
    if kind not in SCREEN_KINDS:
        raise unknown("kind of plot", kind, SCREEN_KINDS)
    takes = list(signature(SCREEN_KINDS[kind].draw).parameters)[2:]
    if kind == "power" and "table" not in options:
        design = {name: options.pop(name) for name in list(options) if name not in OPTIONS}
        _check_options(kind, design, list(signature(found.power).parameters)[1:])
        if "size" not in design:
            raise InputError("The power plot needs a `size`, or the `table` that `power` gave.")
        options["table"] = found.power(covariate, **design)
    if kind == "targets":
        takes = ["study", "targets", "columns", "color", "measured"]
        if "study" not in options:
            raise InputError("A screen holds no measurements. Add study=, or plot 'effects'.")
    _check_options(kind, options, takes)
    return SCREEN_KINDS[kind].draw(found, covariate, **options)


def _draw(result: Fit | Selection, kind: str, options: dict[str, Any]) -> Plot:
    known = [name for name in KINDS if name not in _OF_A_STUDY]
    if kind not in known:
        raise unknown("kind of plot", kind, known)
    _check_options(kind, options, list(signature(KINDS[kind].draw).parameters)[1:])
    return KINDS[kind].draw(result, **options)


def _check_options(kind: str, options: dict[str, Any], takes: list[str]) -> None:
    for name in options.keys() - {*takes, *OPTIONS}:
        known = listing([*takes, *OPTIONS], 20)
        raise InputError(f"The {kind} plot has no option {name!r}. It takes {known}.")
