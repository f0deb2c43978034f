"""What a subject's biomarkers will measure, given its visits so far."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, ndtri

from longpkit.core.dpmost.lasting import predict, summands
from longpkit.core.dpmost.likelihood import Likelihood
from longpkit.core.dpmost.parameters import sigmoid, sigmoid_slopes
from longpkit.core.dpmost.quadrature import PACE, START, WEIGHT
from longpkit.core.dpmost.skew import bend, straighten
from longpkit.core.dpmost.solution import Solution
from longpkit.core.dpmost.staging import flat_nodes, posteriors, prepared
from longpkit.core.dpmost.visits import Visits
from longpkit.errors import InputError, listing
from longpkit.study.tidying import names

# A subject's posterior is stood in for by this many equally likely courses.
COURSES = 200
ROWS_AT_ONCE = 50
QUANTILES = np.array([0.025, 0.05, 0.95, 0.975])


def forecast(solution: Solution, past: Visits | None, rows: pd.DataFrame) -> xr.Dataset:
    """Forecasts for the subjects and times in the two columns of `rows`.

    A subject is judged by its visits in `past` or, if it has none there, by those in the fit.
    """
    who, times = rows.iloc[:, 0].astype(object).map(names.tidy), rows.iloc[:, 1].to_numpy(float)
    waiting = dict(who.groupby(who.to_numpy()).indices)
    found = np.empty((3, len(rows), len(solution.visits.biomarkers)))
    for visits in filter(None, [past, solution.visits]):
        if not waiting:
            break
        cohort = prepared(solution, past if visits is past else None)
        firsts = visits.table.iloc[visits.arranged(solution.shifts)[1][cohort.first_rows]]
        subjects = firsts[visits.subject].astype(object).map(names.tidy).to_numpy()
        needed = np.flatnonzero([name in waiting for name in subjects])
        if not len(needed):
            continue
        origins = firsts[visits.time].to_numpy(float) * solution.shifts + solution.scale.origin
        numbers = iter(needed)
        for likelihood, point in posteriors(solution, cohort.take(needed)):
            nodes, curves = flat_nodes(point), likelihood.curves(point.parameters)
            for j in range(likelihood.cohort.subjects):
                own = waiting.pop(subjects[number := next(numbers)])
                for at in np.array_split(own, -(-len(own) // ROWS_AT_ONCE)):
                    ahead = (times[at] - origins[number]) / solution.scale.duration
                    mixture = _mixture(solution, likelihood, j, nodes[:, j], curves[j], ahead)
                    found[:, at] = _summary(solution, *mixture)
    if waiting:
        raise InputError(
            f"No visits are known of subject {listing(waiting)}, so there is nothing to forecast "
            "from. Give them in `past`."
        )
    parts = zip(["mean", "lower", "upper"], found, strict=True)
    return xr.Dataset(
        {name: (("row", "biomarker"), values) for name, values in parts},
        {
            "row": rows.index.to_flat_index().to_numpy(),
            "biomarker": solution.visits.biomarkers,
            "subject": ("row", np.asarray(rows.iloc[:, 0])),
            "time": ("row", times),
        },
    )


def _mixture(
    solution: Solution,
    likelihood: Likelihood,
    j: int,
    nodes: np.ndarray,
    curves: np.ndarray,
    ahead: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and SD of subject j's straightened values, by (course, time, biomarker)."""
    parameters, cohort = solution.parameters, likelihood.cohort
    picked = np.searchsorted(nodes[WEIGHT].cumsum(), (np.arange(COURSES) + 0.5) / COURSES)
    group = picked // (nodes.shape[1] // parameters.groups)
    own, terms = cohort.subject == j, curves[group][:, None]
    start, pace = nodes[START, picked, None, None], nodes[PACE, picked, None, None]
    before, after = (start + pace * times[:, None] for times in (cohort.time[own], ahead))

    residuals = straighten(cohort.values[own], parameters.skew)[0] - sigmoid(terms, before)
    past, slopes = sigmoid_slopes(terms, before), sigmoid_slopes(terms, after)

    def carried(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = summands(errors, -past[..., 1], cohort.seen[own]).sum(axis=-2, keepdims=True)
        return predict(parameters, sums, -slopes[..., 1])

    lasting, variance = carried(residuals)
    # The curves are uncertain too, though the subject's offset and lag take up part of their error.
    slopes = slopes - np.moveaxis(carried(np.moveaxis(past, -1, 0))[0], 0, -1)
    matrix = likelihood.design(parameters.groups)[j][:, None]
    covariance = (matrix @ solution.mode.curvature.covariances @ matrix.mT)[group][:, None]
    borrowed = np.vecdot(slopes, np.matvec(covariance, slopes))
    return sigmoid(terms, after) + lasting, np.sqrt(variance + borrowed)


def _summary(solution: Solution, mean: np.ndarray, sd: np.ndarray) -> list[np.ndarray]:
    """The mean and the 95% interval of a mixture of normals, in the user's units."""

    # Exactly the limits that were recorded, so that an interval can end on one.
    recorded = solution.visits.table[solution.visits.biomarkers].to_numpy(float)
    ends = [np.nanmin(recorded, axis=0), np.nanmax(recorded, axis=0)]
    piled = np.isfinite(np.sort(solution.limits * solution.scale.unit, axis=0))
    limits = np.where(piled, ends, [[-np.inf], [np.inf]])

    def measured(straight: np.ndarray) -> np.ndarray:
        values = bend(straight, solution.parameters.skew)
        return (solution.scale.centre + solution.scale.unit * values).clip(*limits)

    points, weights = np.polynomial.hermite_e.hermegauss(15)
    average = np.average([measured(mean + sd * z).mean(axis=0) for z in points], 0, weights)
    # The inner two matter only where an interval can end on a limit.
    wanted = QUANTILES if piled.any() else QUANTILES[[0, -1]]
    found = np.sort(measured(_quantiles(mean, sd, wanted[:, None, None])), axis=0)
    lowest, lower, upper, highest = found[[0, 1, -2, -1]]
    # No value lies past a limit, so an interval that ends on one has all 5% at its other end.
    floored, capped = lowest == limits[0], highest == limits[1]
    return [
        average,
        np.where(capped & ~floored, lower, lowest),
        np.where(floored & ~capped, upper, highest),
    ]


def _quantiles(mean: np.ndarray, sd: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of an even mixture of normals along the first axis: by Newton's steps, or by halving the
    bracket where they would leave it."""
    low, high = (mean - 3 * sd).min(axis=0), (mean + 3 * sd).max(axis=0)
    x = mean.mean(axis=0) + ndtri(shares) * np.sqrt(mean.var(axis=0) + (sd**2).mean(axis=0))
    for _ in range(30):
        z = (x[:, None] - mean) / sd
        excess = ndtr(z).mean(axis=1) - shares
        low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
        density = (np.exp(-z * z / 2) / sd).mean(axis=1) / np.sqrt(2 * np.pi)
        step = x - excess / (density + 1e-100)
        x = np.where(
            (low <= step) & (step <= high), step, np.where(abs(excess) < 1e-4, x, (low + high) / 2)
        )
        if abs(excess).max() < 1e-4:
            break
    return x
