"""The algebra of `marginal.py` for many targets at once, over a grid of variance ratios.

Target g has the covariance σ²(B + N diag(1 / ridge) Nᵀ + T diag(variances) Tᵀ), where B holds the
subjects' terms and a noise variance per cell. Targets with the same noise share every
factorisation, and σ² is integrated out.
"""

from typing import NamedTuple

import numpy as np

from longpkit.core.gp.solver.algebra import (
    TOLERANCE,
    Array,
    Blocks,
    Pairs,
    at,
    cholesky,
    compiled,
    decay,
    inner,
    invert,
    solve_rows,
)
from longpkit.core.gp.solver.blocks import block_factors, whiten

# A cell with this much noise tells the model nothing, as if it were missing.
SILENT = 1e12


class Grid(NamedTuple):
    """The covariances to try: each of `thetas` with each of `ridges` and each of `variances`."""

    pairs: Pairs
    blocks: Blocks  # no two subjects share their pairs
    thetas: Array  # (subject point, parameter), with a noise variance of 1
    columns: Array  # (row, column): N and then T
    ridges: Array  # (nuisance point, column of N)
    variances: Array  # (option, column of T): 0 leaves the column out


class Targets(NamedTuple):
    """Targets in runs that share a pattern of noise."""

    y: Array  # (target, row)
    first: Array  # (pattern + 1)
    noise: Array  # (pattern, row)
    freedom: Array  # (pattern): the degrees of freedom of σ², its prior's included
    prior_squares: Array  # (target): the sum of squares that its prior stands for


@inner
def _eliminate(gram: Array, ridge: Array, work: Array, packed: Array) -> float:
    """Factorise N's block of the Gram matrix, and write L⁻¹ times its other columns to `work`."""
    size, place, log_determinant = len(ridge), 0, 0.0
    for i in range(size):
        for j in range(i + 1):
            packed[at(place + j)] = gram[i, j]
        packed[at(place + i)] += ridge[i]
        log_determinant -= np.log(ridge[i]) / 2
        place += i + 1
        for k in range(work.shape[1]):
            work[i, k] = gram[i, at(size + k)]
    log_determinant += cholesky(packed, np.int64(0), size)
    solve_rows(packed, np.int64(0), size, work, np.int64(0))
    return log_determinant


@inner
def _add_moments(
    packed: Array, used: Array, z: Array, noise: float, weight: float, total: Array
) -> None:
    """Add the weighted second moments of [T's coefficients, 1] to `total`."""
    size = len(used)
    root, mean = np.empty((size, size)), np.zeros(size)
    invert(packed, np.int64(0), size, root)
    for k in range(size):
        for i in range(k + 1):
            mean[i] += root[k, i] * z[k]
    for i in range(size):
        total[used[i], -1] += weight * mean[i]
        for j in range(size):
            spread = 0.0
            for k in range(max(i, j), size):
                spread += root[k, i] * root[k, j]
            total[used[i], used[j]] += weight * (noise * spread + mean[i] * mean[j])


@compiled
def misfits(grid: Grid, targets: Targets, slots: Array, weights: Array) -> tuple[Array, Array]:
    """M by (slot, option), where the evidence is M^(-freedom / 2). `slots` numbers the wanted
    (target, subject point, nuisance point), and is -1 elsewhere. With `weights` by (slot, option),
    also each target's weighted moments of T's coefficients; see `_add_moments`."""
    columns, variances = grid.columns, grid.variances
    rows, width = columns.shape
    nuisance, (options, tested) = grid.ridges.shape[1], variances.shape
    found = np.empty((slots.max() + 1, options))
    moments = np.zeros((len(slots) if len(weights) else 0, tested + 1, tested + 1))
    base, small = grid.blocks, np.empty(width * (width + 1) // 2)
    used, widths = [], np.zeros(options)
    for o in range(options):
        used.append(np.flatnonzero(variances[o]))
        for column in used[o]:
            widths[o] += np.log(variances[o, column]) / 2
    chosen = np.empty(len(slots), np.int64)
    for pattern in range(len(targets.noise)):
        freedom, constant = targets.freedom[pattern], 0.0
        blocks = Blocks(
            base.first_row, base.first_pair, base.repeats, targets.noise[pattern], base.floor
        )
        for i in range(rows):
            constant += np.log(targets.noise[pattern, i]) / 2
        for point in range(len(grid.thetas)):
            count = 0
            for g in range(targets.first[pattern], targets.first[pattern + 1]):
                chosen[count] = g
                count += slots[g, point].max() >= 0
            if not count:
                continue
            factors = block_factors(grid.pairs, blocks, grid.thetas[point], TOLERANCE)
            white = np.empty((rows, width + count))
            for i in range(rows):
                for k in range(width):
                    white[i, k] = columns[i, k]
                for k in range(count):
                    white[i, at(width + k)] = targets.y[chosen[k], i]
            whiten(blocks, factors, white)
            gram = np.dot(np.ascontiguousarray(white[:, :width]).T, white)
            squares = np.empty(count)
            for k in range(count):
                squares[k] = targets.prior_squares[chosen[k]]
            for i in range(rows):
                for k in range(count):
                    squares[k] += white[i, at(width + k)] ** 2
            work, z = np.empty((nuisance, tested + count)), np.empty((tested, count))
            rest, left, after = np.empty((tested, tested + count)), np.empty(count), np.empty(count)
            for level in range(len(grid.ridges)):
                last = -1
                for k in range(count):
                    last = max(last, slots[chosen[k], point, level])
                if last < 0:
                    continue
                volume = _eliminate(gram, grid.ridges[level], work, small)
                volume += factors.log_determinants.sum()
                # What is left of T and of the targets once N is integrated out.
                for k in range(count):
                    left[k] = squares[k]
                for j in range(tested):
                    for k in range(tested + count):
                        rest[j, k] = gram[at(nuisance + j), at(nuisance + k)]
                for i in range(nuisance):
                    for j in range(tested):
                        overlap = work[i, j]
                        for k in range(tested + count):
                            rest[j, k] -= overlap * work[i, k]
                    for k in range(count):
                        left[k] -= work[i, at(tested + k)] ** 2
                for o in range(options):
                    index, place = used[o], 0
                    for i in range(len(index)):
                        for j in range(i + 1):
                            small[at(place + j)] = rest[at(index[i]), at(index[j])]
                        small[at(place + i)] += 1 / variances[o, index[i]]
                        place += i + 1
                        for k in range(count):
                            z[i, k] = rest[at(index[i]), at(tested + k)]
                    cost = volume + widths[o] + cholesky(small, np.int64(0), len(index))
                    inflation = np.exp(min(2 * (cost - constant) / freedom, 600.0))
                    solve_rows(small, np.int64(0), len(index), z, np.int64(0))
                    for k in range(count):
                        after[k] = left[k]
                    for i in range(len(index)):
                        for k in range(count):
                            after[k] -= z[i, k] ** 2
                    for k in range(count):
                        slot = slots[chosen[k], point, level]
                        if slot < 0:
                            continue
                        residual = max(after[k], 1e-13 * squares[k])
                        found[slot, o] = inflation * residual
                        if len(weights) and weights[slot, o] > 0:
                            noise = residual / max(freedom - 2, 1.0)
                            total = moments[chosen[k]]
                            _add_moments(small, index, z[:, k], noise, weights[slot, o], total)
    return found, moments


@compiled
def log_sums(logs: Array, first: Array) -> Array:
    """log Σ exp over each run of rows."""
    found, total = np.empty((len(first) - 1, logs.shape[1])), np.empty(logs.shape[1])
    for run in range(len(found)):
        top = found[run]
        for o in range(len(top)):
            top[o], total[o] = -np.inf, 0.0
        for row in range(first[run], first[run + 1]):
            for o in range(len(top)):
                top[o] = max(top[o], logs[at(row), o])
        for row in range(first[run], first[run + 1]):
            for o in range(len(top)):
                total[o] += decay(top[o] - logs[at(row), o])
        for o in range(len(top)):
            top[o] += np.log(total[o])
    return found
