"""Results in plain words, never firmer than their q-values allow."""

from collections.abc import Mapping
from decimal import ROUND_CEILING, Context
from typing import TYPE_CHECKING, Any

import numpy as np

from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.model.terms import NOISE
from longpkit.core.selection.chosen import Selection
from longpkit.core.selection.significance import MIN_TARGETS
from longpkit.notes import count
from longpkit.reports.shapes import CONSTANT, covariate_shares, effects

if TYPE_CHECKING:
    from longpkit.reports.finished_run import Run

# An effect is a finding at or below this q-value, and a suggestion otherwise.
HIT = 0.05


def show_q(value: float | None) -> str:
    """Two digits, rounded up, so that a value never looks better than it is."""
    if value is None or np.isnan(value):
        return ""
    return f"{float(Context(2, ROUND_CEILING).create_decimal(f'{value:.12g}')):.2g}"


def verdicts(result: Selection, context: Mapping[str, Any]) -> dict[str, str]:
    """For each covariate: "finding", "suggestion", "too little evidence", "always included", or
    why it was not tested."""
    skipped = result.steps[result.steps["phase"] == "skipped"]
    untested = dict(zip(skipped["candidate"], skipped["verdict"], strict=True))
    found = {}
    for name, table in result.covariates.items():
        if name in untested:
            found[name] = untested[name]
        elif table["force"]:
            found[name] = "always included"
        elif context.get("q", {}).get(name, 1) <= HIT:
            found[name] = "finding"
        else:
            found[name] = "suggestion" if name in result.selected else "too little evidence"
    return found


def describe(result: Selection | Fit, context: Mapping[str, Any]) -> list[str]:
    """The opening of a report. `context` is `Run.context(target)`, or empty for a lone result."""
    fit = result.fit if isinstance(result, Selection) else result
    shares, subject = covariate_shares(fit), fit.data.subject
    rest = f"{shares[NOISE]:.0%} of the variance is left unexplained, as noise."
    if subject in shares:
        rest = f"Differences between subjects explain {shares[subject]:.0%}, and {rest}"
    looks = {
        name: _look(name, effect, shares[name], context)
        for name, effect in effects(fit, fit.data.samples).items()
    }
    if not isinstance(result, Selection):
        untested = "This model was chosen, not tested, so what follows describes the fit."
        return [untested, *looks.values(), rest]
    judged, sentences = verdicts(result, context), []
    for verdict in ("finding", "suggestion", "always included"):
        for name in (name for name in judged if judged[name] == verdict and name != subject):
            claim = _claim(result, name, verdict, context)
            left_out = (
                "The selection left it out of the model, so the figures and shares do not show it. "
                "Force it into the model to see its size."
            )
            sentences.append(f"{claim} {looks.get(name, left_out)}")
    if not {"finding", "suggestion"} & {*judged.values()}:
        sentences.insert(0, f"No covariate was found to affect {_name(fit)}.")
    if absent := [name for name in judged if judged[name] == "too little evidence"]:
        sentences.append(
            f"There is too little evidence for {', '.join(absent)}, which does not show that "
            "there is no effect."
        )
    sentences += [f"{name} was {why}." for name, why in judged.items() if why.startswith("not ")]
    return [*sentences, rest]


def why_no_q(tested: int) -> str:
    """Why a covariate that was tested in so many targets has no q-values."""
    return f"q-values need at least {MIN_TARGETS} tested targets, and this run has {tested}"


def headline(run: Run) -> list[str]:
    """A run in a few lines: its size, and what was found for each covariate."""
    failed = f", {len(run.failures):,} failed" if run.failures else ""
    lines = [f"{count(len(run.table), 'target')}{failed}."]
    uncalibrated = []
    for name in run.covariates:
        selected, q = int(run.table[f"selected_{name}"].sum()), run.table[f"q_{name}"]
        if run.options["covariates"][name]["force"]:
            lines.append(f"{name}: always included, so not tested.")
        elif q.count():
            hits = count(int((q <= HIT).sum()), "finding")
            lines.append(f"{name}: {hits} at q <= {HIT}; selected for {selected:,}.")
        else:
            lines.append(f"{name}: {count(selected, 'suggestion')}; no q-values.")
            uncalibrated.append(run.tested[name])
    if uncalibrated:
        lines.append(f"A suggestion is not a finding: {why_no_q(max(uncalibrated))}.")
    return lines


def _name(fit: Fit) -> str:
    return fit.data.label or fit.target


def _claim(result: Selection, name: str, verdict: str, context: Mapping[str, Any]) -> str:
    target, q = _name(result.fit), context.get("q", {}).get(name)
    if verdict == "always included":
        return f"{name} is always included, so it was not tested."
    support = [] if q is None else [f"q = {show_q(q)}"]
    if name in result.inclusion.index:
        support.append(f"inclusion probability {result.inclusion.loc[name, 'probability']:.2f}")
    numbers = f" ({', '.join(support)})" if support else ""
    if verdict == "finding":
        return f"{target} varies with {name}{numbers}."
    if q is not None:
        doubt = "over this many targets it could well be chance"
    elif "tested" in context:
        doubt = why_no_q(context["tested"][name])
    else:
        doubt = "a target analysed on its own has no q-value"
    return f"{target} may vary with {name}{numbers}. This is only a suggestion: {doubt}."


def _look(name: str, effect: Mapping[str, Any], share: float, context: Mapping[str, Any]) -> str:
    """How the effect looks in the fit. A run's own word for the shape agrees with its index."""
    if share < 0.005:
        return f"In the fit, {name} on its own accounts for under 1% of the variance."
    curve, shape = np.array(effect["curve"]), context.get("shapes", {}).get(name) or effect["shape"]
    size = f"over a range of {_amount(np.ptp(curve))}"
    if "level" not in effect:
        look = f"the curve {shape} along {name}, {size}"
    elif shape in CONSTANT:
        sides = (f"{name} {effect[side]}" for side in ("level", "others"))
        size, way = _amount(abs(curve.mean())), "above" if curve.mean() > 0 else "below"
        look = f" stays about {size} {way} ".join(sides)
    else:
        gap = f"{name} {effect['level']} minus {name} {effect['others']}"
        look = f"the difference ({gap}) {shape} along {effect['over']}, {size}"
    return f"In the fit, {look}; this accounts for {share:.0%} of the variance."


def _amount(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"
