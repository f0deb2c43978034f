"""The marginal likelihood under K = B + UUᵀ, by the cheaper of two factorisations.

While U is thin, Woodbury's identity costs time in proportion to the rows: with B = LLᵀ, W = L⁻¹U
and I + WᵀW = CCᵀ, K⁻¹ = L⁻ᵀ(I - VVᵀ)L⁻¹ for V = WC⁻ᵀ. Once U's width nears the number of rows,
as with a curve for each of many levels, it is cheaper to factorise K whole.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from longpkit.core.gp.solver import algebra
from longpkit.core.gp.solver.algebra import LOG_2PI, Array, Blocks, Pairs, Shared, at, compiled
from longpkit.core.gp.solver.blocks import block_factors, triangles, whiten


@compiled
def is_wide(rows: int, width: int) -> bool:
    """Whether K is better factorised whole. The constant stands for the overhead of doing so."""
    return width > rows // 2 + 25


@compiled
def bordered_core(
    pairs: Pairs, blocks: Blocks, columns: Array, y: Array, theta: Array, tolerance: float
) -> tuple[float, Array]:
    """The log likelihood, and C bordered by y's row. U becomes [W, L⁻¹y] in place."""
    for i in range(len(y)):
        columns[i, -1] = y[i]
    factors = block_factors(pairs, blocks, theta, tolerance)
    whiten(blocks, factors, columns)
    # With y as the last column, the factor's last entry is √(1 + yᵀK⁻¹y).
    core, log_determinant = algebra.gram_factor(columns, 1.0)
    log_determinant -= np.log(core[-1])
    for value in factors.log_determinants:
        log_determinant += value
    value = -log_determinant - 0.5 * (core[-1] ** 2 - 1 + len(y) * LOG_2PI)
    return value if np.isfinite(value) else -np.inf, core


@compiled
def _by_woodbury(
    pairs: Pairs, blocks: Blocks, shared: Shared, y: Array, thetas: Array, tolerance: float
) -> tuple[Array, bool]:
    """NaN where U is wide, and whether there is any such."""
    values, skipped = np.empty(len(thetas)), False
    for draw in range(len(thetas)):
        theta = thetas[draw]
        bases, first = algebra.smooth_bases(shared, theta, tolerance, np.int64(algebra.MAX_RANK))
        if is_wide(len(y), first[-1]):
            values[draw], skipped = np.nan, True
        else:
            columns = algebra.spread(shared, bases, first)
            values[draw] = bordered_core(pairs, blocks, columns, y, theta, tolerance)[0]
    return values, skipped


@compiled
def _whole(pairs: Pairs, blocks: Blocks, shared: Shared, theta: Array, tolerance: float) -> Array:
    """K's lower triangle. A term's levels share one basis, so their number costs little."""
    rows, first_row = blocks.first_row[-1], blocks.first_row
    matrix, weight = np.zeros((rows, rows)), np.empty(rows)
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
        smooth = np.dot(at_rows.T, at_rows) if shared.points[term] > 1 else at_rows
        for i in range(rows):
            algebra.overlaps(shared, term, np.int64(0), i + 1, weight)
            row, factor = (i, 1.0) if shared.points[term] > 1 else (0, at_rows[0, i])
            for j in range(i + 1):
                matrix[i, j] += factor * weight[j] * smooth[at(row), j]
    return matrix


def whiten_whole(
    pairs: Pairs, blocks: Blocks, shared: Shared, theta: Array, tolerance: float, matrix: Array
) -> tuple[Array, float]:
    """The inverse of K's Cholesky factor times the matrix, and that factor's log determinant,
    which is infinite where arithmetic fails."""
    whole = _whole(pairs, blocks, shared, theta, tolerance)
    factor, failed = dpotrf(whole.T, clean=False, overwrite_a=True)
    if failed or not np.isfinite(factor[-1, -1]):
        return np.zeros(matrix.shape), np.inf
    return dtrtrs(factor, matrix, trans=1)[0], float(np.log(factor.diagonal()).sum())


def log_likelihoods(
    pairs: Pairs, blocks: Blocks, shared: Shared, y: Array, thetas: Array, tolerance: float
) -> Array:
    """The log marginal likelihood for each row of `thetas`; -inf where arithmetic fails."""
    values, skipped = _by_woodbury(pairs, blocks, shared, y, thetas, tolerance)
    for draw in np.flatnonzero(np.isnan(values)) if skipped else ():
        white, volume = whiten_whole(pairs, blocks, shared, thetas[draw], tolerance, y)
        values[draw] = -volume - (white @ white + len(y) * LOG_2PI) / 2
    return values
