"""Results in plain words, never firmer than their q-values allow."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from longpkit.core.gp.effects import HIT, clear_times, compared, observed_points
from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.likelihoods.discrete import Binomial
from longpkit.core.gp.model.kernels import Constant
from longpkit.core.gp.model.terms import NOISE
from longpkit.core.gp.observations import AS_GIVEN
from longpkit.core.selection.chosen import Selection
from longpkit.notes import show_q as show_q
from longpkit.reports.curve_shapes import CONSTANT, shape_of

# What a size in each unit is the logarithm of, as a fold change.
BASES = {"log2": 2.0, "log10": 10.0, "ln": math.e}


def show_size(value: float) -> str:
    """Signed, to three digits."""
    if np.isinf(value):
        return "+∞" if value > 0 else "−∞"
    return f"{float(f'{value:.3g}'):+,g}".replace("-", "−")


def q_values_of(fit: Fit, context: Mapping[str, Any]) -> Mapping[str, float]:
    """By covariate: the run's q-values, or else those of the screen that the fit had."""
    if "q" in context or fit.screened is None:
        return context.get("q", {})
    return fit.screened.set_index("covariate")["q"].dropna().to_dict()


def verdicts(result: Selection, context: Mapping[str, Any]) -> dict[str, str]:
    """For each covariate: "finding", "suggestion", "too little evidence", "always included", or
    why it was not tested."""
    skipped = result.steps[result.steps["phase"] == "skipped"]
    untested = dict(zip(skipped["candidate"], skipped["verdict"], strict=True))
    found, q = {}, q_values_of(result.fit, context)
    for name, table in result.covariates.items():
        if name in untested:
            found[name] = untested[name]
        elif table["force"]:
            found[name] = "always included"
        elif q.get(name, 1) <= HIT:
            found[name] = "finding"
        else:
            found[name] = "suggestion" if name in result.selected else "too little evidence"
    return found


def describe(result: Selection | Fit, context: Mapping[str, Any]) -> list[str]:
    """The opening of a report. `context` is `Run.context(target)`, or empty for a lone result."""
    fit = result.fit if isinstance(result, Selection) else result
    shares, subject = fit.shares, fit.data.subject
    rest = f"{shares[NOISE]:.0%} of the variance is left unexplained, as noise."
    if shares.get(subject, 0) > 1e-9:
        rest = f"Differences between subjects explain {shares[subject]:.0%}, and {rest}"
    if fit.data.removed is not None:
        rest += " Shares are of what is left once the study's hidden factors are taken out."
    rows = fit.described.dropna(subset="size").to_dict("records")
    looks = {row["covariate"]: _look(row, fit) for row in rows}
    if not isinstance(result, Selection):
        untested = "This model was chosen, not tested, so what follows describes the fit."
        return [untested, *(looks[name] for name in looks if name in shares), rest]
    judged, sentences = verdicts(result, context), []
    for verdict in ("finding", "suggestion", "always included"):
        for name in (name for name in judged if judged[name] == verdict and name != subject):
            parts = [_claim(result, name, verdict, context), looks.get(name, "")]
            parts += [
                _when(row, fit) for row in rows if row["covariate"] == name and verdict == "finding"
            ]
            sentences.append(" ".join(filter(None, parts)))
    if not {"finding", "suggestion"} & {*judged.values()}:
        sentences.insert(0, f"No covariate was found to affect {_name(fit)}.")
    if absent := [name for name in judged if judged[name] == "too little evidence"]:
        sentences.append(
            f"There is too little evidence for {', '.join(absent)}, which does not show that "
            "there is no effect."
        )
    sentences += [f"{name} was {why}." for name, why in judged.items() if why.startswith("not ")]
    return [*sentences, rest]


def contrast_in_words(effect: Mapping[str, Any]) -> str:
    """What an effect's size compares."""
    name, sides = effect["covariate"], (effect["first"], effect["second"])
    if effect["over"] != name:
        return compared(name, *sides)
    if sides[0] == "after":
        return "after the event minus before it"
    first, second = (side.replace("at ", f"at {name} ", 1) for side in sides)
    return f"the mean {first} minus that {second}"


def size_in_words(effect: Mapping[str, Any]) -> str:
    """A row of a fit's `described`. Where the sign changes the peak leads, as the size hides it."""
    name, over = effect["covariate"], effect["over"]
    unit = "" if effect["unit"] == AS_GIVEN else f" {effect['unit']}"
    ends = " to ".join(show_size(effect[end]) for end in ("lower", "upper"))
    size = f"{show_size(effect['size'])}{unit} (95% interval {ends})"
    peak = f"{show_size(effect['peak'])}{unit} at {over} {effect['peak_at']:.3g}"
    contrast = contrast_in_words(effect)
    if effect.get("in_responders") is True:
        contrast = f"in those who respond, {contrast}"
    if effect["unit"] == Binomial.unit:
        size += f", an odds ratio of {np.exp(effect['size']):.3g}"
    shape, average = (
        shape_of(np.array(effect["curve"]), over != name),
        " on average" * (over != name),
    )
    if effect["direction"] == "mixed":
        return f"The effect changes sign, and reaches {peak}; {contrast} is only {size}{average}."
    if (effect["direction"] == "up") != (effect["size"] > 0):
        return f"The effect reaches {peak}, but {contrast} is only {size}{average}."
    opening = f"The effect is {effect['direction']}: {contrast} is {size}{average}"
    if shape in CONSTANT:
        return f"{opening}."
    return f"{opening}; along {over} it {shape}, and reaches {peak}."


def times_in_words(effect: Mapping[str, Any], points: np.ndarray) -> str:
    """Where an effect's simultaneous band is clear of zero, as "up at age 3 to 20"; or ""."""
    parts = []
    for *ends, sign in clear_times(effect, points):
        numbers = dict.fromkeys(show_size(end).removeprefix("+") for end in ends)
        where = f"at {effect['over']} {' to '.join(numbers)}"
        whole = ends[0] <= max(points[0], effect["start"]) and ends[1] >= min(
            points[-1], effect["end"]
        )
        parts.append(f"{'up' if sign > 0 else 'down'} {'throughout' if whole else where}")
    return ", and ".join(parts)


def terms_in_words(fit: Fit) -> dict[str, str]:
    """What each of the model's terms stands for, by its part of the formula."""
    found = {}
    for term in fit.model.terms:
        along = " and ".join(kernel.covariate for kernel in term.smooth)
        names = [kernel.covariate for kernel in term.kernels if not kernel.continuous]
        groups = " and ".join(name for name in names if name != fit.data.subject)
        if Constant(fit.data.subject) in term.kernels:
            words = "the overall level"
        elif any(isinstance(kernel, Constant) for kernel in term.kernels):
            words = f"one offset for all the samples that have a value of {groups}"
        elif fit.data.subject in names:
            words = f"each subject's own {f'course along {along}' if along else 'level'}"
        elif along and groups:
            words = f"how the course along {along} differs by {groups}"
        else:
            words = f"a curve along {along}" if along else f"a lasting difference by {groups}"
        found[str(term)] = words
    return found


def _when(effect: Mapping[str, Any], fit: Fit) -> str:
    times = times_in_words(effect, observed_points(fit.data.samples[effect["over"]]))
    return times and f"It is clearly {times}."


def _name(fit: Fit) -> str:
    return fit.data.label or fit.target


def _claim(result: Selection, name: str, verdict: str, context: Mapping[str, Any]) -> str:
    target, q = _name(result.fit), q_values_of(result.fit, context).get(name)
    if verdict == "always included":
        return f"{name} is always included, so it was not tested."
    support = [] if q is None else [f"q = {show_q(q)}"]
    if verdict == "finding":
        return f"{target} varies with {name} ({support[0]})."
    if name in result.inclusion.index:
        support.append(f"inclusion probability {result.inclusion.loc[name, 'probability']:.2f}")
    numbers = f" ({', '.join(support)})" if support else ""
    doubt = "it has no q-value" if q is None else "over this many targets it could well be chance"
    return f"{target} may vary with {name}{numbers}. This is only a suggestion: {doubt}."


def _look(effect: Mapping[str, Any], fit: Fit) -> str:
    name = effect["covariate"]
    if name not in fit.shares:
        return f"{size_in_words(effect)} It is not in the model, so the figures do not show it."
    share = f"In the fit, {name} has {fit.shares[name]:.0%} of the variance."
    return " ".join([size_in_words(effect), share, *_individuals(name, fit)])


def _individuals(name: str, fit: Fit) -> list[str]:
    if fit.states is None:
        return []
    chances, timing = (t[t["covariate"] == name] for t in (fit.responders, fit.timing))
    said = []
    if len(chances):
        likely = (chances["probability"] > 0.5).sum()
        said.append(f"{likely} of {len(chances)} subjects more likely than not respond.")
    if "start" in timing.index:
        start, low, high = timing.loc["start", ["mean", "lower", "upper"]]
        said.append(
            f"On average the change starts {start:.3g} before the recorded event (95% interval "
            f"{low:.3g} to {high:.3g}), in the unit of {name}."
        )
    return said
