"""Cross-validation from one posterior, by reweighting its points for each fold.

Leaving out rows I turns the weight w of a point θ into w / p(y_I | the rest, θ). Where a few points
then carry a fold, its weights are Pareto-smoothed; where even that is unreliable, the fold gets
copies of the points, moved towards the mode of the posterior without it.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from longpkit.core.gp.inference.density import Landscape
from longpkit.core.gp.inference.weights import effective_size, log_sum, normalised, thin
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.covariance import Covariance

Scheme = Literal["loo", "scv"]
type Point = tuple[Array, ...]  # LOO and SCV densities by row, and joint ones by subject

# A fold is suspect if its weights are worth less than this share of the posterior's points.
SUSPECT = 0.2
UNRELIABLE, MAX_PARETO_K = 0.06, 0.7
MAX_REPAIRS, REPAIR_POINTS = 12, 200
# Copies of the posterior, evenly spaced from its mode to the mode without the fold.
COPIES = 3
# Points × rows that are worked on at a time.
AT_ONCE = 1_000_000
# A row with this much noise tells the model nothing.
_SILENCED = 1e12


class Score(NamedTuple):
    """The log predictive density of each row, and the Monte Carlo error of their sum."""

    density: Array
    error: float


class CrossValidation:
    """LOO (a row left out) and SCV (its whole subject left out) for one model."""

    def __init__(self, landscape: Landscape) -> None:
        self.landscape = landscape
        self._data = landscape.covariance.data
        self._repaired: dict[tuple[Scheme, int, int], Score] = {}
        self._densities: dict[bytes, Point] = {}

    def score(self, scheme: Scheme, z: Array, weights: Array, sampled: bool = True) -> Score:
        """Score each row from weighted points, which are `sampled` or else a fixed design."""
        points, count = list(self._left_out(z, keep=True)), len(self._data.y)
        fold_of_row = np.arange(count) if scheme == "loo" else self._data.subjects
        density, influence, doubts = np.empty(count), np.zeros(len(z)), dict[int, float]()
        for rows in np.array_split(np.arange(count), len(z) * count // AT_ONCE + 1):
            part = _weigh(points, scheme, rows, fold_of_row[rows], weights, sampled)
            density[rows], influence, doubts = part[0], influence + part[1], doubts | part[2]
        errors = []
        for fold in sorted(doubts, key=doubts.__getitem__)[:MAX_REPAIRS]:
            rows, key = fold_of_row == fold, (scheme, fold, min(len(z), REPAIR_POINTS))
            if key not in self._repaired:
                self._repaired[key] = self._repair(scheme, fold, rows, z, weights)
            density[rows] = self._repaired[key].density
            influence -= _weigh(points, scheme, rows, fold_of_row[rows], weights, sampled)[1]
            errors.append(self._repaired[key].error)
        return Score(density, float(np.linalg.norm(np.r_[influence, errors])))

    def _left_out(self, z: Array, keep: bool) -> Iterator[Point]:
        """The three left-out densities at each point. Points recur as a sample grows."""
        known, landscape = self._densities, self.landscape
        for some in np.array_split(z, len(z) * len(self._data.y) // AT_ONCE + 1):
            keys = [point.tobytes() for point in some]
            new = [i for i, key in enumerate(keys) if key not in known]
            found = landscape.covariance.left_out(landscape.scores.values(some[new]))
            fresh = dict(zip((keys[i] for i in new), zip(*found, strict=True), strict=True))
            known.update(fresh if keep else {})
            yield from (fresh.get(key) or known[key] for key in keys)

    def _repair(self, scheme: Scheme, fold: int, rows: Array, z: Array, weights: Array) -> Score:
        """An outlier's density comes from θ that are rare without it, so points round the mode
        without the fold will not do alone. The copies cover that mode, this one, and between."""
        noise = np.where(rows, _SILENCED, 1.0)
        without = Landscape(Covariance(self.landscape.model, self._data, noise=noise))
        summit = self.landscape.summit.center
        stride = (without.climb(summit)[0] - summit) / (COPIES - 1)
        kept, weights = thin(weights, REPAIR_POINTS, z @ stride)
        moved = [z[kept] + count * stride for count in range(1 - COPIES, COPIES)]
        heights, points = np.array([self.landscape(x) for x in moved]), moved[COPIES - 1 :]
        # Each copy is weighted against the blend of all the copies.
        blend = [log_sum(heights[copy : copy + COPIES]) for copy in range(COPIES)]
        log_weights = (np.log(weights) + heights[COPIES - 1 :] - blend).ravel()
        found = self._left_out(np.vstack(points), keep=False)
        densities, folds = _columns(found, scheme, rows, np.array([fold]))
        fold_weights = normalised(log_weights[:, None] - folds)
        density, shares = _average(densities, fold_weights)
        influence = (shares - fold_weights).sum(1).reshape(COPIES, -1).sum(0)
        return Score(density, float(np.linalg.norm(influence)))


def _columns(
    points: Iterable[Point], scheme: Scheme, rows: Array, folds: Array
) -> tuple[Array, Array]:
    """The log densities by (point, row) and by (point, fold), of these rows and folds."""
    own, joint = (0, 0) if scheme == "loo" else (1, 2)
    by_row, by_fold = zip(*((p[own][rows], p[joint][folds]) for p in points), strict=True)
    return np.array(by_row), np.array(by_fold)


def _weigh(
    points: list[Point], scheme: Scheme, rows: Array, folds: Array, weights: Array, sampled: bool
) -> tuple[Array, Array, dict[int, float]]:
    """For rows and the fold of each: their densities, each point's influence on the sum of those,
    and the worth of the folds whose weights cannot be relied on."""
    folds, fold_of_row = np.unique(folds, return_inverse=True)
    densities, joint = _columns(points, scheme, rows, folds)
    log_weights = np.log(weights)[:, None] - joint
    worth = effective_size(normalised(log_weights)) / effective_size(weights)
    if not sampled:
        # A design is too small to show its worth, so take that of a Gaussian moved as far.
        worth = np.exp(-weights @ (joint - weights @ joint) ** 2)
    unreliable = {}
    for fold in np.flatnonzero(worth < SUSPECT):
        pareto_k = np.inf
        if sampled and len(points) > 50:
            # psislw negates its input.
            log_weights[:, fold], pareto_k = array_stats.psislw(-log_weights[:, fold])
        if worth[fold] < UNRELIABLE and not pareto_k < MAX_PARETO_K:
            unreliable[int(folds[fold])] = float(worth[fold])
    fold_weights = normalised(log_weights)[:, fold_of_row]
    density, shares = _average(densities, fold_weights)
    return density, (shares - fold_weights).sum(1), unreliable


def _average(log_densities: Array, weights: Array) -> tuple[Array, Array]:
    """The log of each row's weighted mean density, and each point's share of that mean."""
    top = log_densities.max(0)
    terms = weights * np.exp(log_densities - top) + 1e-300
    return top + np.log(terms.sum(0)), terms / terms.sum(0)
