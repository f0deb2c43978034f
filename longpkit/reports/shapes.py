"""What each covariate does to a target, in few enough numbers to compare thousands of targets."""

from typing import Any

import numpy as np
import pandas as pd

from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.model.kernels import Binary, Constant, Kernel, levels, spelling
from longpkit.core.gp.model.terms import NOISE, Term
from longpkit.study.levels import baseline_level

POINTS = 48
CURVES = ("rises", "falls", "peaks", "dips", "goes up and down")
CONSTANT = ("is higher throughout", "is lower throughout")
OTHERS = "at its other levels"
SHAPES = (*CONSTANT, *CURVES)


def covariate_shares(fit: Fit) -> dict[str, float]:
    """The variance shares by covariate, with the noise. They sum to 1."""
    # Without a baseline, subjects would be credited with much of a difference between groups.
    explained = fit.with_baseline.variance_explained
    shares = dict.fromkeys(fit.model.covariates, 0.0)
    for term in fit.with_baseline.model.terms:
        if (owner := _owner(term, fit.data.subject).covariate) in shares:
            shares[owner] += float(explained[term.name])
    return shares | {NOISE: shares.get(NOISE, 0.0) + float(explained[NOISE])}


def effect_axis(samples: pd.DataFrame, column: str) -> np.ndarray:
    """Even steps over a column, without its sparse ends."""
    low, high = samples[column].astype(float).quantile([0.02, 0.98])
    return np.linspace(low, high, POINTS)


def effects(fit: Fit, samples: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """By covariate, its effect's `curve` in the target's units, what that runs `over`, its `shape`
    and, for a discrete covariate, the `level` that is compared with the `others`.

    Curves are read off the fitted components, along `effect_axis` of `samples`.
    """
    found = {}
    for kernel in fit.model.kernels:
        name = kernel.covariate
        over = name if kernel.continuous else fit.data.time
        terms = [
            t.name
            for t in fit.model.terms
            if name in t.covariates and {*t.covariates} <= {name, over}
        ]
        if name == fit.data.subject or not terms or isinstance(kernel, Constant):
            continue
        values = fit.with_baseline.components["mean"].sel(term=terms).data.sum(0)
        x, axis = fit.data.samples[over].astype(float).to_numpy(), effect_axis(samples, over)
        sides: dict[str, str] = {}
        if kernel.continuous:
            curve = _along(axis, x, values)
        else:
            curve, sides = _difference(kernel, fit.data.samples[name], axis, x, values)
        shape = shape_of(curve, is_difference=not kernel.continuous)
        found[name] = {
            "curve": [float(f"{value:.4g}") for value in curve],
            "over": over,
            "shape": shape,
            **sides,
        }
    return found


def shape_of(curve: np.ndarray, is_difference: bool = False) -> str:
    """One of `SHAPES`. Only a difference between levels has a meaningful zero."""
    span, ends = np.ptp(curve), curve[[0, -1]]
    if is_difference and span <= 0.75 * abs(curve.mean()):
        return CONSTANT[int(curve.mean() < 0)]
    if abs(ends[1] - ends[0]) >= 0.65 * span:
        return "rises" if ends[1] >= ends[0] else "falls"
    above, below = curve.max() - ends.max(), ends.min() - curve.min()
    if min(above, below) > 0.2 * span:
        return "goes up and down"
    return "peaks" if above > below else "dips"


def _owner(term: Term, subject: str) -> Kernel:
    """`age*group` says what group does, and `age*id` how subjects differ."""
    return max(term.kernels, key=lambda k: (k.covariate == subject, not k.continuous))


def _along(axis: np.ndarray, x: np.ndarray, values: np.ndarray) -> np.ndarray:
    order = np.argsort(x)[: np.isfinite(x).sum()]
    return np.interp(axis, x[order], values[order]) if len(order) else np.zeros(len(axis))


def _difference(
    kernel: Kernel, column: pd.Series, axis: np.ndarray, x: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, dict[str, str]]:
    """The "on" level minus the rest, or else the level that is furthest from the baseline minus
    the baseline. The baseline is the same for all targets, so that their directions compare."""
    found = levels(column)
    names = [spelling(level) for level in found]
    rows = [column.isin([level]).to_numpy() for level in found]
    curves = np.array([_along(axis, x[chosen], values[chosen]) for chosen in rows])
    if isinstance(kernel, Binary) and spelling(kernel.on_value) in names:
        one = names.index(spelling(kernel.on_value))
        other = int(one == 0) % len(names)
    else:
        other = found.index(baseline_level(column))
        distances = np.abs(curves - curves[other]).mean(1)
        one = int(np.where(np.arange(len(names)) == other, -1, distances).argmax())
    others = OTHERS if isinstance(kernel, Binary) and len(names) > 2 else _shown(found[other])
    return curves[one] - curves[other], {"level": _shown(found[one]), "others": others}


def _shown(level: Any) -> str:
    return level if isinstance(level, str) else spelling(level)
