"""Choosing each biomarker's form: which sub-populations share a curve, and whether it is skewed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, product
from math import lgamma, log

import numpy as np
from scipy.special import stirling2

from longpkit.core.dpmost.optimise import Mode, climb
from longpkit.core.dpmost.parameters import Form, Parameters, log_prior, row_covariance

# β for the supplement's three priors, per subject.
BETAS = {"low": 0.01, "normal": 0.1, "high": 1.0}
# Over the number of biomarkers, the prior factors on a second sub-population and on each further
# one, which can reuse curves and so is charged less for them. Both were set by simulation.
SECOND_GROUP_ODDS, FURTHER_GROUP_ODDS = 45, 1
# Chance divisions nearly all rest on a single biomarker, so these log odds are against that.
LONE_PENALTY = 1.5
# The prior log odds against a biomarker's being skewed.
SKEW_PENALTY = 1.0
MOST_ROUNDS = 20


def split_penalty(beta: float, subjects: int) -> float:
    """The prior log odds against each further curve of a biomarker.

    The normal β shrinks with the cohort, so small cohorts are topped up to the bar of 50 subjects.
    """
    return (beta + BETAS["normal"] * max(50 - subjects, 0)) / 3


def normal_penalty(subjects: int) -> float:
    """The search always uses the normal β, so that another one only moves the prior odds."""
    return split_penalty(BETAS["normal"] * subjects, subjects)


def score(mode: Mode) -> float:
    """The log posterior probability of a model, up to a constant."""
    # Each numbering of the sub-populations is another, equal mode.
    return mode.evidence + lgamma(mode.parameters.groups + 1) + log_model_prior(mode)


def log_model_prior(mode: Mode) -> float:
    """The log prior odds of a model against one population with no skew."""
    forms, groups = mode.parameters.forms, mode.parameters.groups
    penalty = normal_penalty(mode.likelihood.cohort.subjects)
    odds = [SECOND_GROUP_ODDS, *[FURTHER_GROUP_ODDS] * groups][: groups - 1]
    # The more biomarkers there are, the more chances noise has to look like groups.
    dividing = sum(log(x / max(len(forms), 4)) for x in odds)
    dividing -= LONE_PENALTY * (sum(form.split for form in forms) == 1)
    return dividing + sum(_log_prior(form, penalty) for form in forms)


def distinct(forms: Sequence[Form]) -> bool:
    """Whether every two sub-populations differ in some biomarker."""
    columns = list(zip(*(form.curves for form in forms), strict=True))
    return len(set(columns)) == len(columns)


@dataclass(frozen=True)
class Change:
    """Another form for one biomarker, with the row and the gain in score that it should bring."""

    marker: int
    form: Form
    row: np.ndarray
    gain: float


def changes(mode: Mode, skewable: np.ndarray) -> list[list[Change]]:
    """By biomarker, its nearby forms from best to worst, as if the posterior were normal."""
    parameters, curvature = mode.parameters, mode.curvature
    mean, covariates = parameters.prior.mean, parameters.effects.shape[1]
    penalty = normal_penalty(mode.likelihood.cohort.subjects)
    slopes = parameters.at(mode.point.gradient - log_prior(parameters)[1]).markers
    informations = curvature.informations
    pulls = slopes + np.matvec(informations, parameters.markers - mean)
    found = []
    for marker, (information, pull) in enumerate(zip(informations, pulls, strict=True)):
        forms = _neighbours(parameters.forms[marker], bool(skewable[marker]))
        priors = np.array([row_covariance(form, covariates) for form in forms])
        growth = np.eye(len(pull)) + priors @ information
        rows = np.linalg.solve(growth, (priors @ pull)[..., None])[..., 0]
        scores = (rows @ pull - np.linalg.slogdet(growth)[1]) / 2
        scores += [_log_prior(form, penalty) for form in forms]
        # Far from a mode, a Newton step can land anywhere.
        rows = parameters.markers[marker] + (mean + rows - parameters.markers[marker]).clip(
            -0.5, 0.5
        )
        order = 1 + np.argsort(-scores[1:])
        found.append([Change(marker, forms[i], rows[i], scores[i] - scores[0]) for i in order])
    return found


def changed(parameters: Parameters, wanted: Sequence[Change]) -> Parameters:
    """The model after those changes that leave the sub-populations distinct."""
    forms, rows = list(parameters.forms), parameters.markers.copy()
    for change in wanted:
        if distinct([*forms[: change.marker], change.form, *forms[change.marker + 1 :]]):
            forms[change.marker], rows[change.marker] = change.form, change.row
    return parameters.with_forms(forms, rows)


def improve(mode: Mode, skewable: np.ndarray) -> Mode:
    """Follow the normal approximation to better forms, for as long as refits bear it out."""
    for _ in range(MOST_ROUNDS):
        best = [own[0] for own in changes(mode, skewable) if own and own[0].gain > 0]
        best.sort(key=lambda change: -change.gain)
        # Splits can stand in for each other, so only the clearer half of the changes go at once.
        for count in dict.fromkeys([len(best) // 2 + 1, 1]):
            start = changed(mode.parameters, best[:count])
            if start.forms != mode.parameters.forms:
                trial = climb(mode.likelihood, start, mode.point.boxes, tolerance=0.05)
                if score(trial) > score(mode):
                    mode = trial
                    break
        else:
            break
    return mode


@cache
def _log_prior(form: Form, penalty: float) -> float:
    """All ways to share out a given number of curves are equally likely."""
    extra = max(form.curves)
    ways = stirling2(len(form.curves), extra + 1, exact=True)
    return -penalty * extra - log(ways) - SKEW_PENALTY * form.skewed


@cache
def _neighbours(form: Form, skewable: bool) -> list[Form]:
    """The form itself, and those with one group moved, two curves merged, or one curve only."""
    curves, count = form.curves, max(form.curves) + 1
    options = [curves, (0,) * len(curves)]
    for group, curve in product(range(len(curves)), range(count + 1)):
        options.append((*curves[:group], curve, *curves[group + 1 :]))
    for kept, gone in combinations(range(count), 2):
        options.append(tuple(kept if curve == gone else curve for curve in curves))
    skews = [form.skewed, not form.skewed] if skewable else [form.skewed]
    return list(dict.fromkeys(Form((), x).following(own) for x in skews for own in options))
