"""The marginal likelihood under K = B + UUᵀ, by the cheaper of two factorisations.

While U is thin, Woodbury's identity costs time in proportion to the rows: with B = LLᵀ, W = L⁻¹U
and I + WᵀW = CCᵀ, K⁻¹ = L⁻ᵀ(I - VVᵀ)L⁻¹ for V = WC⁻ᵀ. Once U's width nears the number of rows,
as with a curve for each of many levels, it is cheaper to factorise K whole.

The same factor also tells how much a shared term shows: the posterior mean of its variance over
the rows, divided by the prior mean.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from longpkit.core.gp.solver import algebra
from longpkit.core.gp.solver.algebra import (
    LOG_2PI,
    Array,
    Blocks,
    Pairs,
    Shared,
    at,
    compiled,
    inner,
)
from longpkit.core.gp.solver.blocks import block_factors, triangles, whiten

# K is factorised whole once U has this many columns more than half its rows. The half is where the
# arithmetic is equal, and the rest pays for building K.
WIDE = 65
_FLAT = 1e-9
_NO_TERMS, _NO_BARS = np.zeros(0, bool), np.zeros(0)


def log_likelihoods(
    pairs: Pairs, blocks: Blocks, shared: Shared, y: Array, thetas: Array, tolerance: float
) -> Array:
    """The log marginal likelihood for each row of `thetas`; -inf where arithmetic fails."""
    return weigh(pairs, blocks, shared, y, thetas, tolerance, _NO_TERMS, _NO_BARS)[0]


def weigh(
    pairs: Pairs,
    blocks: Blocks,
    shared: Shared,
    y: Array,
    thetas: Array,
    tolerance: float,
    counted: Array,
    bars: Array,
) -> Array:
    """By (2, draw): the log likelihood; and where that is above its bar, the sum of the logs of how
    much the `counted` terms show. Elsewhere the latter is -inf."""
    found, skipped = _by_woodbury(pairs, blocks, shared, y, thetas, tolerance, counted, bars)
    for draw in np.flatnonzero(np.isnan(found[0])) if skipped else ():
        whole = whole_matrix(pairs, blocks, shared, thetas[draw], tolerance)
        factor, failed = dpotrf(whole.T, clean=False, overwrite_a=True)
        if failed or not np.isfinite(factor[-1, -1]):
            found[0, draw] = -np.inf
            continue
        white = dtrtrs(factor, y, trans=1)[0]
        found[0, draw] = -np.log(factor.diagonal()).sum() - (white @ white + len(y) * LOG_2PI) / 2
        if len(bars) and found[0, draw] > bars[draw]:
            columns, first = algebra.shared_columns(shared, thetas[draw], tolerance)
            terms = [columns[:, first[t] : first[t + 1]] for t in np.flatnonzero(counted)]
            found[1, draw] = sum(_shown_by_whole(term, factor, white) for term in terms)
    return found


@compiled
def _by_woodbury(
    pairs: Pairs,
    blocks: Blocks,
    shared: Shared,
    y: Array,
    thetas: Array,
    tolerance: float,
    counted: Array,
    bars: Array,
) -> tuple[Array, bool]:
    """Like `weigh`, with NaN where U is wide; and whether there is any such."""
    found, skipped, rows = np.empty((2, len(thetas))), False, len(y)
    for draw in range(len(thetas)):
        theta, found[1, draw] = thetas[draw], -np.inf
        bases, first = algebra.smooth_bases(shared, theta, tolerance, np.int64(algebra.MAX_RANK))
        if first[-1] > rows // 2 + WIDE:
            found[0, draw], skipped = np.nan, True
            continue
        white = algebra.spread(shared, bases, first)
        for i in range(rows):
            white[i, -1] = y[i]
        factors = block_factors(pairs, blocks, theta, tolerance)
        whiten(blocks, factors, white)
        # With y as the last column, the factor's last entry is √(1 + yᵀK⁻¹y).
        core, log_determinant = algebra.gram_factor(white, 1.0)
        log_determinant -= np.log(core[-1])
        for value in factors.log_determinants:
            log_determinant += value
        value = -log_determinant - 0.5 * (core[-1] ** 2 - 1 + rows * LOG_2PI)
        found[0, draw] = value if np.isfinite(value) else -np.inf
        if len(bars) and value > bars[draw]:
            found[1, draw] = _shown(algebra.spread(shared, bases, first), first, core, counted)
    return found, skipped


@inner
def _shown(columns: Array, first: Array, core: Array, counted: Array) -> float:
    """From U, and C bordered by y's row."""
    rows, width = columns.shape
    # With a last pivot of 1, the inverse's last row is minus the weights' mean, and the rows above
    # it are a root of their covariance.
    core[-1], inverse, total = 1.0, np.empty((width, width)), 0.0
    algebra.invert(core, np.int64(0), width, inverse)
    for term in range(len(counted)):
        start, size = first[term], (first[term + 1] - first[term]) * counted[term]
        centred, before, after = np.empty((size, rows)), 0.0, 0.0
        for a in range(size):
            mean = 0.0
            for i in range(rows):
                mean += columns[i, at(start + a)] / rows
            for i in range(rows):
                centred[a, i] = columns[i, at(start + a)] - mean
            for b in range(a + 1):
                spread, moment = 0.0, 0.0
                for i in range(rows):
                    spread += centred[a, i] * centred[b, i]
                for k in range(start + a, width):
                    moment += inverse[at(k), at(start + a)] * inverse[at(k), at(start + b)]
                before += spread * (a == b)
                after += spread * moment * (1 + (a != b))
        total += np.log(after / before) if before > _FLAT else 0.0
    return total


def _shown_by_whole(columns: Array, factor: Array, white_y: Array) -> float:
    """From one term's columns, and K's upper Cholesky factor."""
    centred = columns - columns.mean(0)
    if (before := np.vdot(centred, centred)) <= _FLAT:
        return 0.0
    if columns.shape[1] < len(columns):
        white = dtrtrs(factor, columns, trans=1)[0]
        mean, learned = centred @ (white_y @ white), np.vdot(centred.T @ centred, white.T @ white)
    else:
        prior = columns @ columns.T
        link = dtrtrs(factor, (prior - prior.mean(0)).T, trans=1)[0].T
        mean, learned = link @ white_y, np.vdot(link, link)
    return float(np.log1p((mean @ mean - learned) / before))


@compiled
def whole_matrix(
    pairs: Pairs, blocks: Blocks, shared: Shared, theta: Array, tolerance: float
) -> Array:
    """K's lower triangle. A term's levels share one basis, so their number costs little."""
    rows, first_row = blocks.first_row[-1], blocks.first_row
    matrix, weight, smooth = np.zeros((rows, rows)), np.empty(rows), np.empty(rows)
    packed, start = triangles(pairs, blocks, theta, np.zeros(len(first_row) - 1, np.bool_))
    for s in range(len(start)):
        first = first_row[s]
        for i in range(first_row[s + 1] - first):
            for j in range(i + 1):
                matrix[first + i, at(first + j)] = packed[at(start[s] + i * (i + 1) // 2 + j)]
    bases, _ = algebra.smooth_bases(shared, theta, tolerance, np.int64(algebra.MAX_RANK))
    for term in range(len(bases)):
        if not len(bases[term]):
            continue
        basis = bases[term]
        at_rows = np.empty((len(basis), rows))
        for k in range(len(basis)):
            for i in range(rows):
                at_rows[k, i] = basis[k, at(shared.point[term, i])]
        for i in range(rows):
            algebra.overlaps(shared, term, np.int64(0), i + 1, weight)
            for j in range(i + 1):
                smooth[j] = 0.0
            algebra.subtract_products(at_rows, len(basis), i, i + 1, smooth)
            for j in range(i + 1):
                matrix[i, j] -= weight[j] * smooth[j]
    return matrix
