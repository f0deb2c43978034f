"""Floors and ceilings: a value at a detection limit, or at the end of a scale, may lie beyond it.

Taken as they stand, such values seem free of noise, and the subjects that have many look like a
sub-population. So the fit replaces each with a draw from beyond its limit (stochastic EM).
"""

from dataclasses import replace

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtri_exp

from longpkit.core.dpmost.cleaning import predictions
from longpkit.core.dpmost.cohort import Cohort
from longpkit.core.dpmost.likelihood import Evaluation, Likelihood
from longpkit.core.dpmost.optimise import Mode, climb
from longpkit.core.dpmost.skew import bend, straighten

DRAWS = 10


def find_limits(cohort: Cohort) -> np.ndarray:
    """Rows of floors and ceilings: the extremes at which values pile up, or else infinity."""
    ends = np.array([np.nanmin(cohort.values, axis=0), np.nanmax(cohort.values, axis=0)])
    piled = (cohort.values == ends[:, None]).sum(axis=1) >= max(3, 0.01 * len(cohort.time))
    return np.where(piled, ends, [[-np.inf], [np.inf]])


def censored(cohort: Cohort, limits: np.ndarray, fitted: Cohort) -> np.ndarray:
    """By value, -1 at a floor, 1 at a ceiling and else 0. Scores of a few levels have neither."""
    return ((cohort.values == limits[1]) * 1 - (cohort.values == limits[0])) * fitted.continuous


def filled(
    cohort: Cohort,
    sides: np.ndarray,
    likelihood: Likelihood,
    point: Evaluation,
    rng: np.random.Generator | None = None,
) -> Cohort:
    """The cohort of `likelihood` with draws, or else means, for the censored values of `cohort`."""
    used, skew = likelihood.cohort, point.parameters.skew
    mean, sd = predictions(used, likelihood, point)
    reach = sides * (straighten(cohort.values, skew)[0] - mean) / sd
    # A value that was set aside stays so, unless it is only the curve that lies beyond the limit.
    at = np.nonzero(sides * (used.seen | (reach < 0)))
    mean, sd, reach = mean[at], sd[at], reach[at].clip(-30, 30)
    # The mean of a standard normal beyond `reach`, or a draw from there.
    beyond = np.sqrt(2 / np.pi) / erfcx(reach / np.sqrt(2))
    if rng is not None:
        beyond = -ndtri_exp(log_ndtr(-reach) - rng.exponential(size=len(reach)))
    values = used.values.copy()
    values[at] = bend(mean + sides[at] * sd * beyond, skew[at[1]])
    return replace(used, values=values)


def refilled(cohort: Cohort, sides: np.ndarray, mode: Mode, rng: np.random.Generator) -> Mode:
    """`mode` after draws and refits in turn."""
    for _ in range(DRAWS):
        likelihood = Likelihood(filled(cohort, sides, mode.likelihood, mode.point, rng))
        mode = climb(likelihood, mode.parameters, mode.point.boxes, tolerance=0.3)
    return mode
