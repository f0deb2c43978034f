"""Predictions of each row with it or its subject left out, from the diagonal blocks of K⁻¹.

The letters are those of `marginal.py` and `blocks.py`.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from longpkit.core.gp.solver import algebra
from longpkit.core.gp.solver.algebra import (
    LOG_2PI,
    TOLERANCE,
    Array,
    Blocks,
    Pairs,
    Shared,
    at,
    cholesky,
    compiled,
    invert,
    solve_rows,
)
from longpkit.core.gp.solver.blocks import Factors, block_factors, whiten


def left_out(
    pairs: Pairs, blocks: Blocks, shared: Shared, y: Array, thetas: Array
) -> tuple[Array, Array, Array]:
    """For each θ: a row's error and variance given the other rows; the same given the other
    subjects; and the log density of a subject's rows together, given the other subjects."""
    loo, scv = np.empty((2, len(thetas), 2, len(y)))
    joint = np.empty((len(thetas), len(blocks.first_pair)))
    for draw, theta in enumerate(thetas):
        columns, _ = algebra.shared_columns(shared, theta, TOLERANCE)
        if columns.shape[1] > len(y) + 4:
            columns = algebra.narrowed(columns)
            columns = np.pad(columns, ((0, 0), (0, 4 - columns.shape[1] % 4)))
        columns[:, -1] = y
        factors = block_factors(pairs, blocks, theta, TOLERANCE)
        whiten(blocks, factors, columns)
        v = _from_triangles(blocks, factors, columns, loo[draw], scv[draw], joint[draw])
        for s in factors.thin.nonzero()[0]:
            rows = slice(*blocks.first_row[s : s + 2])
            loo[draw, :, rows], scv[draw, :, rows], joint[draw, s] = _from_thin(factors, s, rows, v)
    return loo.swapaxes(0, 1), scv.swapaxes(0, 1), joint


@compiled
def _from_triangles(
    blocks: Blocks, factors: Factors, white: Array, loo: Array, scv: Array, joint: Array
) -> Array:
    """Fill in the subjects who are not thin, from [W, L⁻¹y]. Returns [V, (I - VVᵀ)L⁻¹y]."""
    first_row, packed, width, largest = blocks.first_row, factors.packed, white.shape[1], 0
    for s in range(len(joint)):
        largest = max(largest, 0 if factors.thin[s] else first_row[s + 1] - first_row[s])
    middle = np.empty(largest * (largest + 1) // 2)
    inverse, work = np.empty((largest, largest)), np.empty((largest, largest // 4 * 4 + 4))
    core, core_inverse = algebra.gram_factor(white, 1.0)[0], np.empty((width, width))
    core[-1] = 1.0  # which makes the last column the residual
    invert(core, np.int64(0), width, core_inverse)
    v = np.dot(white, core_inverse.T)
    for s in range(len(joint)):
        if factors.thin[s]:
            continue
        first, start, size = first_row[s], factors.start[s], first_row[s + 1] - first_row[s]
        # The subject's block of K⁻¹ is L⁻ᵀRRᵀL⁻¹, where RRᵀ is its block of I - VVᵀ.
        for i in range(size):
            for j in range(i + 1):
                total = 1.0 if i == j else 0.0
                for k in range(width - 1):
                    total -= v[at(first + i), k] * v[at(first + j), k]
                middle[at(i * (i + 1) // 2 + j)] = total
        log_density = cholesky(middle, np.int64(0), size) - factors.log_determinants[s]
        if not blocks.repeats[s]:
            invert(packed, start, size, inverse)
        for i in range(size):
            for j in range(work.shape[1]):
                work[i, j] = packed[at(start + j * (j + 1) // 2 + i)] if i <= j < size else 0.0
            work[i, size] = v[at(first + i), width - 1]
        solve_rows(middle, np.int64(0), size, work, np.int64(0))  # R⁻¹[Lᵀ, residual]
        for i in range(size):
            precision, alpha, variance, error = 0.0, 0.0, 0.0, 0.0
            for j in range(size):
                total = 0.0
                for k in range(max(i, j), size):
                    total += middle[at(k * (k + 1) // 2 + j)] * inverse[at(k), i]
                precision += total * total
                alpha += inverse[j, i] * v[at(first + j), width - 1]
                variance += work[j, i] ** 2
                error += work[j, i] * work[j, size]
            loo[0, first + i], loo[1, first + i] = alpha / precision, 1 / precision
            scv[0, first + i], scv[1, first + i] = error, variance
            log_density -= (work[i, size] ** 2 + LOG_2PI) / 2
        joint[s] = log_density
    return v


def _from_thin(
    factors: Factors, subject: int, rows: slice, v: Array
) -> tuple[tuple[Array, Array], tuple[Array, Array], float]:
    """The same for one subject, through matrices no larger than the ranks. Over their rows, the
    inverse of K⁻¹'s block is B + LV(I - VᵀV)⁻¹VᵀLᵀ."""
    g, sd, v = factors.columns[rows], factors.sd[rows], v[rows]
    whitening, colouring, shrinking = factors.cores[factors.start[subject]]
    overlap, gram = g.T @ v, v.T @ v
    back = v + g @ (whitening.T @ overlap)  # D^½ L⁻ᵀ V
    precision = 1 - _squares(g @ shrinking.T) - _squares(back[:, :-1])
    root, failed = dpotrf(np.eye(len(gram) - 1) - gram[:-1, :-1], lower=True)
    inverse = np.nan * root if failed else dtrtri(root, lower=True)[0]
    forth = v + g @ (colouring @ overlap)  # D^-½ L V
    doubt, pull = forth[:, :-1] @ inverse.T, inverse @ gram[-1, :-1]
    volume = factors.log_determinants[subject] + np.log(inverse.diagonal()).sum()
    return (
        (sd * back[:, -1] / precision, sd**2 / precision),
        (sd * (forth[:, -1] + doubt @ pull), sd**2 * (1 + _squares(g) + _squares(doubt))),
        -volume - (gram[-1, -1] + pull @ pull + len(v) * LOG_2PI) / 2,
    )


def _squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->i", matrix, matrix)
