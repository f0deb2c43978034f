"""Placing subjects, old or new, on the disease axis of a fitted model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from longpkit.core.dpmost.censoring import filled
from longpkit.core.dpmost.cleaning import OUTLIER_SDS, surprises, without_gross_values
from longpkit.core.dpmost.cohort import Cohort
from longpkit.core.dpmost.curvature import linearise
from longpkit.core.dpmost.likelihood import Evaluation, Likelihood
from longpkit.core.dpmost.quadrature import PACE, START, WEIGHT
from longpkit.core.dpmost.solution import Solution
from longpkit.core.dpmost.visits import Visits
from longpkit.errors import InputError, listing

TAILS = np.array([0.025, 0.975])
# Subjects are placed in batches, to bound the memory.
BATCH = 200
FILLING_ROUNDS = 5


@dataclass(frozen=True)
class Anchor:
    """What fixes the disease axis, which the model alone leaves free to slide.

    `zero` is the earliest fitted visit on the standard scale. Uncertainty is stated with the
    cohort's mean shift held fixed, and `slopes` says how that mean moves with the parameters.
    """

    zero: float
    slopes: np.ndarray


def anchor(solution: Solution, zero: float | None = None) -> Anchor:
    """The anchor of a fitted cohort, whose `zero` may be known already."""
    if zero is None:
        points = (point for _, point in posteriors(solution, prepared(solution)))
        zero = min(np.vecdot(*flat_nodes(point)[[START, WEIGHT]]).min() for point in points)
    return Anchor(zero, linearise(solution.likelihood, solution.mode.point).shift_slopes.mean(0))


def posteriors(solution: Solution, cohort: Cohort) -> Iterator[tuple[Likelihood, Evaluation]]:
    """Each batch of subjects, evaluated on the fine nodes."""
    for first in range(0, cohort.subjects, BATCH):
        likelihood = Likelihood(cohort.take(np.arange(first, first + BATCH)), fine=True)
        yield likelihood, likelihood(solution.parameters)


def flat_nodes(point: Evaluation) -> np.ndarray:
    """Start, pace and probability by (subject, node), one sub-population after another."""
    nodes = point.nodes.transpose(2, 0, 1, 3).copy()
    nodes[WEIGHT] *= point.membership[..., None]
    return nodes.reshape(*nodes.shape[:2], -1)


def prepared(solution: Solution, visits: Visits | None = None) -> Cohort:
    """New visits, or the fitted ones, without outliers and with means for censored values."""
    cohort = (
        solution.measured.without(solution.findings.outliers)
        if visits is None
        else _screened(solution, visits)
    )
    sides, used, boxes = solution.sides(cohort), cohort, None
    for _ in range(FILLING_ROUNDS * bool(sides.any())):
        likelihood = Likelihood(used)
        point = likelihood(solution.parameters, boxes)
        used, boxes = filled(cohort, sides, likelihood, point), point.boxes
    return used


def _screened(solution: Solution, visits: Visits) -> Cohort:
    cohort = solution.standardised(visits)
    likelihood = Likelihood(without_gross_values(cohort, solution.parameters.skew))
    far = np.abs(surprises(cohort, likelihood, likelihood(solution.parameters))) > OUTLIER_SDS
    far &= solution.sides(cohort) == 0
    refused = far.sum(axis=0)
    if (foreign := (refused >= 5) & (refused > 0.4 * cohort.seen.sum(axis=0))).any():
        raise InputError(
            f"Many new values of {listing(np.array(visits.biomarkers)[foreign])} lie far from the "
            "fitted curves. Give them in the units of the fit, with logarithms if it had them."
        )
    return cohort.without(far)


def stage(solution: Solution, fixed: Anchor, visits: Visits | None = None) -> xr.Dataset:
    """Shifts, speeds, memberships and disease times: of the fitted subjects, or of `visits`."""
    cohort = prepared(solution, visits)
    visits = visits or solution.visits
    raw, rows = visits.arranged(solution.shifts)
    parts = [_place(solution, fixed, *batch) for batch in posteriors(solution, cohort)]
    stages, sd, speed, membership = (np.concatenate(x) for x in zip(*parts, strict=True))

    times, back = visits.table[visits.time].to_numpy(float), np.argsort(rows)
    first, shifts = times[rows][raw.first_rows], np.zeros_like(stages)
    if solution.shifts:
        shifts = (stages - fixed.zero) * solution.scale.duration - first[:, None]
    number = raw.subject[back]
    order, groups = pd.unique(number), solution.parameters.groups
    if not solution.parameters.split.any():
        membership[:] = 1 / groups
    disease_time = times + shifts[number, 0] + (speed[number] - 1) * (times - first[number])
    return xr.Dataset(
        {
            "time_shift": ("subject", shifts[order, 0]),
            "time_shift_sd": ("subject", sd[order] * solution.scale.duration),
            "time_shift_lower": ("subject", shifts[order, 1]),
            "time_shift_upper": ("subject", shifts[order, 2]),
            "speed": ("subject", speed[order]),
            "membership": (("subject", "subpopulation"), membership[order]),
            "disease_time": ("visit", disease_time),
            "outlier": (("visit", "biomarker"), (raw.seen & ~cohort.seen)[back]),
        },
        {"subpopulation": np.arange(1, groups + 1)},
    )


def _place(
    solution: Solution, fixed: Anchor, likelihood: Likelihood, point: Evaluation
) -> tuple[np.ndarray, ...]:
    """The first visit's (mean, lower, upper) time, its SD, the speed and the membership."""
    starts, paces, weights = flat_nodes(point)[[START, PACE, WEIGHT]]
    mean, speed = np.vecdot(weights, starts), np.exp(np.vecdot(weights, np.log(paces)))
    # The curves are uncertain too, and each shift moves with them.
    slopes = linearise(likelihood, point).shift_slopes - fixed.slopes
    borrowed = np.vecdot(solution.mode.curvature.rows_times(slopes), slopes)
    own = np.vecdot(weights, (starts - mean[:, None]) ** 2)
    tails = np.array([_tails(*pair) for pair in zip(starts, weights, strict=True)])
    reach = np.sqrt((tails - mean[:, None]) ** 2 + ndtri(TAILS) ** 2 * borrowed[:, None])
    stages = np.column_stack([mean, mean[:, None] + reach * [-1, 1]])
    return stages, np.sqrt(own + borrowed), speed, point.membership


def _tails(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(values)
    return np.interp(TAILS, weights[order].cumsum() - weights[order] / 2, values[order])
