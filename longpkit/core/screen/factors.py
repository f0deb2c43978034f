"""Hidden factors, noisy samples and wild values, from what the design leaves unexplained."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from longpkit.core.gp.evidence.panel import Panel
from longpkit.core.gp.evidence.residuals import Residuals
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.screen.wild import WILD, robust_sd

MOST_FACTORS, TARGETS_PER_FACTOR, ROWS_PER_FACTOR = 36, 10, 5
# A component is a factor if it is this much larger than chance makes one.
ABOVE_CHANCE = 1.05
# So many of the first factors are suspected of being a module that really moves.
_SUSPECTS = 6


class Structure(NamedTuple):
    """What the targets have in common, and the targets as the test should see them."""

    scores: Array  # (row, factor), on the scale of a typical target's noise
    shares: Array  # (factor): of the variance that the design leaves
    panel: Panel
    noise_variance: Array  # (target), as a share of its whole variance
    freedom: Array  # (target): of that variance
    excess: Array  # (target, row): what was taken off wild values


def count_factors(panel: Panel, residuals: Residuals, rng: np.random.Generator) -> int:
    """How many components stand above those of targets whose subjects have random signs."""
    left = residuals(residuals.filled(panel))
    rows = len(residuals.subjects) - residuals.design.shape[1]
    most = min(MOST_FACTORS, len(left) // TARGETS_PER_FACTOR, rows // ROWS_PER_FACTOR)
    directions, count, rest = rng.standard_normal((left.shape[1], most + 10)), 0, left
    # Strong factors hide noisy samples and raise the bar for weak factors, so both the scales and
    # chance are judged again on what the factors so far leave.
    while most:
        by_target = np.linalg.norm(rest, axis=1, keepdims=True) + 1e-12
        by_sample = np.sqrt(((rest / by_target) ** 2).mean(0) + 1e-12)
        left, rest = left / by_target / by_sample, rest / by_target / by_sample
        directions = _leading(left, directions, 3)
        signs = rng.choice([-1.0, 1.0], (len(left), residuals.subjects.max() + 1))
        flipped = rest * signs[:, residuals.subjects] * np.sqrt(rows / (rows - count))
        chance = np.linalg.norm(flipped @ _leading(flipped, directions[:, -8:], 8)[:, 0])
        sizes = np.linalg.norm(left @ directions[:, :most], axis=0)
        shared = _spread_out(directions[:, :most][:, sizes > ABOVE_CHANCE * chance])
        if shared.shape[1] <= count:
            return shared.shape[1]
        count, rest = shared.shape[1], left - left @ shared @ shared.T
    return count


def hidden_structure(panel: Panel, learners: Array, residuals: Residuals, count: int) -> Structure:
    """Factors come from the targets at `learners` alone, and are then fitted to all."""
    seen, y = panel.weights == 1, residuals.filled(panel)
    left, variance = residuals(y), np.ones(y.shape[1])
    scale = np.sqrt((left**2).mean(1) / seen.mean(1)) + 1e-9
    directions = left[learners[:: max(len(learners) // (count + 5), 1)][: count + 5]].T
    for last in (False, False, True):
        root = np.sqrt(variance)
        directions = _leading(left[learners] / scale[learners, None] / root, directions, 2)
        kept = directions[:, :count] if last else _spread_out(directions[:, :count])
        noise = left - left @ (kept / root[:, None]) @ (kept.T * root)
        spare = (residuals.spare - (kept**2).sum(1)).clip(0.1)
        # A missing value becomes its fit, and a wild one is pulled towards it.
        fit = y - noise
        noise = seen * (panel.y - fit)
        roots = np.sqrt(np.abs(noise) / np.sqrt(spare))
        scale = robust_sd(roots / np.sqrt(root), seen)
        if not panel.robust:  # Small counts are too far from normal for that.
            scale = np.sqrt(roots**4 @ root**-2 / seen.sum(1)) + 1e-9
        variance = _sample_noise(roots[learners] / np.sqrt(scale[learners, None]), seen[learners])
        limit = (WILD if panel.robust else np.inf) * scale[:, None] * np.sqrt(variance * spare)
        y = fit + noise.clip(-limit, limit)
        left = residuals(y)
    freedom = (seen @ spare).clip(1)
    own = left[learners] / root
    shares = ((own @ kept) ** 2 / ((own**2).sum(1, keepdims=True) + 1e-18)).mean(0)
    loadings = own @ kept / scale[learners, None]
    z = y[learners] - y[learners] @ residuals.course @ residuals.course.T
    scores, added = _scores(z / scale[learners, None], loadings, residuals.tested)
    excess = (seen * (panel.y - y)).astype(np.float32)
    # A target must not help to explain itself, so it gets the residual that it would have if only
    # the others had given the scores.
    y[learners] += added * scale[learners, None]
    untouched = 1 - (np.abs(noise) > limit)[learners].sum() / seen[learners].sum()
    cleaned = replace(
        panel, y=np.where(seen, y, panel.y), sample_noise=variance, untouched=untouched
    )
    scores *= np.sqrt((loadings**2).mean(0))
    return Structure(scores, shares, cleaned, scale**2, freedom, excess)


def _leading(matrix: Array, start: Array, steps: int) -> Array:
    """The leading right singular vectors, by subspace iteration, at a cost linear in both sides."""
    for _ in range(steps):
        start = np.linalg.qr(matrix.T @ (matrix @ start))[0]
    projected = matrix @ start
    return start @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1]


def _spread_out(directions: Array) -> Array:
    """Without those that lie mostly on one sample. They are its noise, which a weight is for."""
    return directions[:, (directions**2).max(0) < 0.5]


def _sample_noise(roots: Array, seen: Array) -> Array:
    """Each sample's noise variance, drawn towards 1 where few targets tell of it."""
    counts = seen.sum(0)
    roots = (roots.sum(0) / counts.clip(1)).clip(1e-3)
    logs = 4 * np.log(roots / np.median(roots[counts > 0])) * (counts > 0)
    chance = 3.0 / counts.clip(1)
    spread = max(logs.var() - np.median(chance), 0.0)
    # At most by one standard error, so that a lone bad sample keeps its low weight.
    logs -= (logs * chance / (spread + chance)).clip(-np.sqrt(chance), np.sqrt(chance))
    return np.exp(logs.clip(np.log(0.2), np.log(1e3)))


def _scores(z: Array, loadings: Array, tested: Array) -> tuple[Array, Array]:
    """Each sample's scores, by regression over targets, and what to add to each target."""
    along = z @ tested
    fit, added = _regression(z - along @ tested.T, loadings, np.ones(len(z)))
    moved, extra = _regression(along, loadings, _unmoved(along, loadings))
    return (fit + moved @ tested.T).T, added + extra @ tested.T


def _regression(y: Array, loadings: Array, weights: Array) -> tuple[Array, Array]:
    """Weighted least squares over targets, and how much further each is from the others' fit."""
    weighted = loadings * weights[:, None]
    solver = weighted @ np.linalg.inv(loadings.T @ weighted + 1e-9 * np.eye(loadings.shape[1]))
    fit, own = solver.T @ y, (solver * loadings).sum(1, keepdims=True).clip(max=0.5)
    return fit, (y - loadings @ fit) * (own / (1 - own))


def _unmoved(along: Array, loadings: Array) -> Array:
    """Bisquare weights that leave out the minority of targets which really move.

    Targets that share a factor may all move, and then look like that factor. Least squares would
    pass their effect on to the others, reversed. So the search also starts without each factor's
    strongest targets of either sign, and keeps the fit under which most targets are at rest.
    """
    if not along.size or not loadings.size:
        return np.ones(len(along))
    ridge, reach = 1e-9 * np.eye(loadings.shape[1]), 3.5 * (along.shape[1] + 2)

    def settle(weights: Array, steps: int, scale: Array | None) -> tuple[float, Array, Array]:
        for _ in range(steps):
            weighted = loadings.T * weights
            left = along - loadings @ np.linalg.solve(weighted @ loadings + ridge, weighted @ along)
            sd = 1.48 * np.median(np.abs(left), 0) + 1e-12 if scale is None else scale
            closeness = (1 - left**2 @ (1 / sd**2) / reach).clip(0)
            weights = closeness**2 + 1e-6
        return (closeness**3).sum(), weights, sd

    at_rest, weights, scale = settle(np.ones(len(along)), 6, None)
    sides = np.vstack([loadings.T[:_SUSPECTS], -loadings.T[:_SUSPECTS]])
    for weaker in sides < np.quantile(sides, 0.85, axis=1, keepdims=True):
        found = settle(weights * weaker + 1e-6, 3, scale)
        if found[0] > at_rest:
            at_rest, weights = found[:2]
    return weights
