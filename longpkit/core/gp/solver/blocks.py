"""B = LLᵀ, subject by subject.

L is a Cholesky factor, unless the subject has many more visits than their terms have rank. The
block is then D^½(I + GGᵀ)D^½ with D diagonal and G thin, and costs time and memory in proportion
to the visits: with I + GᵀG = CCᵀ,

    L = D^½(I + G(C + I)⁻¹Gᵀ)    and    L⁻¹ = (I - G(C + I)⁻ᵀC⁻¹Gᵀ)D^-½.
"""

from typing import NamedTuple

import numpy as np

from longpkit.core.gp.solver import algebra
from longpkit.core.gp.solver.algebra import (
    UNLISTED,
    Array,
    Blocks,
    Pairs,
    Shared,
    at,
    compiled,
    inner,
)

# Up to so many visits, a subject's pairs of rows are listed, and a Cholesky factor is quickest.
MOST_LISTED = 50
# A longer block is kept thin if it has so many rows for each column of G.
ROWS_PER_COLUMN = 2
WHITEN, COLOUR, SHRINK = range(3)


class Factors(NamedTuple):
    """L. Each subject has either a triangle or, if `thin`, rows of G and three small cores."""

    packed: Array
    start: Array  # (subject): in `packed`, or else in `cores`
    thin: Array  # (subject)
    log_determinants: Array  # (subject)
    columns: Array  # (row, column): G
    sd: Array  # (row): D^½
    cores: Array  # (block, role, column, column): -(C + I)⁻ᵀC⁻¹, (C + I)⁻¹ and C⁻¹


@compiled
def add_pair_term(pairs: Pairs, term: int, theta: Array, total: Array) -> None:
    """Add one subject term's covariance to each pair's total."""
    variance, weight, distance = theta[pairs.variance[term]], pairs.weight, pairs.squared_distance
    if pairs.first_axis[term] == pairs.first_axis[term + 1]:
        for p in range(len(total)):
            total[p] += variance * weight[term, p]
        return
    exponent = np.zeros(len(total))
    for axis in range(pairs.first_axis[term], pairs.first_axis[term + 1]):
        rate = 0.5 / theta[pairs.lengthscale[axis]] ** 2
        for p in range(len(total)):
            exponent[p] += rate * distance[axis, p]
    for p in range(len(total)):
        total[p] += variance * weight[term, p] * algebra.decay(exponent[p])


@inner
def _add_unlisted(own: Shared, theta: Array, first: int, size: int, triangle: Array) -> None:
    """Add the subject terms' covariance between `size` rows, whose pairs are not listed."""
    weight, exponent = np.empty(size), np.empty(size)
    for term in range(len(own.variance)):
        variance, first_axis = theta[own.variance[term]], own.first_axis[term]
        x = np.empty((own.first_axis[term + 1] - first_axis, size))
        for i in range(size if variance > 0 else 0):
            algebra.overlaps(own, term, first, i + 1, weight)
            for j in range(i + 1):
                exponent[j] = 0.0
            for a in range(len(x)):
                position = own.position[first_axis + a, own.point[term, first + i]]
                x[a, i] = center = position / theta[own.lengthscale[first_axis + a]]
                for j in range(i + 1):
                    exponent[j] += 0.5 * (x[a, j] - center) ** 2
            row = i * (i + 1) // 2
            for j in range(i + 1):
                triangle[at(row + j)] += variance * weight[j] * algebra.decay(exponent[j])


@inner
def triangles(pairs: Pairs, blocks: Blocks, theta: Array, thin: Array) -> tuple[Array, Array]:
    """The blocks of B that are not `thin`, packed, and where each starts."""
    first_row, start = blocks.first_row, np.empty(len(thin), np.int64)
    listed = length = pairs.weight.shape[1]
    for s in range(len(start)):
        start[s], size = blocks.first_pair[s], first_row[s + 1] - first_row[s]
        if blocks.repeats[s]:
            start[s] = start[s - 1]
        elif start[s] == UNLISTED and not thin[s]:
            start[s], length = length, length + size * (size + 1) // 2
    packed = np.zeros(length)
    for term in range(len(pairs.variance)):
        if theta[pairs.variance[term]] > 0:
            add_pair_term(pairs, term, theta, packed[:listed])
    for s in range(len(start)):
        if not (thin[s] or blocks.repeats[s]):
            first, size = first_row[s], first_row[s + 1] - first_row[s]
            for i in range(size):
                own = theta[-1] * blocks.noise[at(first + i)] + blocks.floor[at(first + i)]
                packed[at(start[s] + i * (i + 3) // 2)] += own
            if start[s] >= listed:
                _add_unlisted(pairs.own, theta, first, size, packed[start[s] :])
    return packed, start


@inner
def _write_cores(columns: Array, cores: Array) -> float:
    """From one subject's G. Returns the log determinant of C."""
    gram, size = np.dot(columns.T, columns), columns.shape[1]
    packed = np.empty(size * (size + 1) // 2)
    for i in range(size):
        for j in range(i + 1):
            packed[at(i * (i + 1) // 2 + j)] = gram[i, j] + (i == j)
    log_determinant = algebra.cholesky(packed, np.int64(0), size)
    for role in range(SHRINK, WHITEN, -1):
        algebra.invert(packed, np.int64(0), size, cores[role])
        for i in range(size):
            packed[i * (i + 3) // 2] += 1
    product = np.dot(cores[COLOUR].T, cores[SHRINK])
    for i in range(size):
        for j in range(size):
            cores[WHITEN, i, j] = -product[i, j]
    return log_determinant


@compiled
def block_factors(pairs: Pairs, blocks: Blocks, theta: Array, tolerance: float) -> Factors:
    """L at θ. `tolerance` is what a thin block's terms may lose, as for shared terms."""
    first_row, subjects = blocks.first_row, len(blocks.first_pair)
    thin, columns, most, count = np.zeros(subjects, np.bool_), np.zeros((0, 0)), np.int64(0), 0
    for s in range(subjects):
        if blocks.first_pair[s] == UNLISTED:
            most = max(most, (first_row[s + 1] - first_row[s]) // ROWS_PER_COLUMN)
    if most:
        bases, first_column = algebra.smooth_bases(pairs.own, theta, tolerance, most)
        for s in range(subjects):
            room = (first_row[s + 1] - first_row[s]) // ROWS_PER_COLUMN
            thin[s] = blocks.first_pair[s] == UNLISTED and first_column[-1] < room
            count += thin[s]
        if count:
            columns = algebra.spread(pairs.own, bases, first_column)
    packed, start = triangles(pairs, blocks, theta, thin)
    width, log_determinants = columns.shape[1], np.zeros(subjects)
    sd, cores = np.empty(len(columns)), np.empty((count, 3, width, width))
    for s in range(subjects):
        first, end = first_row[s], first_row[s + 1]
        for i in range(first, end if thin[s] else first):
            sd[i] = np.sqrt(theta[-1] * blocks.noise[i] + blocks.floor[i])
            inverse = 1 / sd[i]
            for k in range(width):
                columns[at(i), k] *= inverse
        if blocks.repeats[s]:
            start[s], log_determinants[s] = start[s - 1], log_determinants[s - 1]
        elif thin[s]:
            start[s] = count = count - 1
            log_determinants[s] = _write_cores(columns[first:end], cores[count])
            for i in range(first, end):
                log_determinants[s] += np.log(sd[i])
        else:
            log_determinants[s] = algebra.cholesky(packed, start[s], end - first)
    return Factors(packed, start, thin, log_determinants, columns, sd, cores)


@compiled
def whiten(blocks: Blocks, factors: Factors, matrix: Array) -> None:
    """Replace the matrix by L⁻¹ times it."""
    packed, start, first_row = factors.packed, factors.start, blocks.first_row
    for s in range(len(start)):
        first, end = first_row[s], first_row[s + 1]
        if not factors.thin[s]:
            algebra.solve_rows(packed, start[s], end - first, matrix, first)
            continue
        rows, columns = matrix[first:end], factors.columns[first:end]
        for i in range(len(rows)):
            inverse = 1 / factors.sd[first + i]
            for k in range(rows.shape[1]):
                rows[i, k] *= inverse
        change = np.dot(columns, np.dot(factors.cores[start[s], WHITEN], np.dot(columns.T, rows)))
        for i in range(len(rows)):
            for k in range(rows.shape[1]):
                rows[i, k] += change[i, k]


def colour(blocks: Blocks, factors: Factors, matrix: Array) -> Array:
    """L times the matrix."""
    found, sizes = np.empty(matrix.shape), np.diff(blocks.first_row)
    for size in np.unique(sizes[~factors.thin]):
        alike = np.flatnonzero((sizes == size) & ~factors.thin)
        roots = np.zeros((len(alike), size, size))
        places = factors.start[alike, None] + np.arange(size * (size + 1) // 2)
        roots[:, np.tri(size, dtype=bool)] = factors.packed[places]
        rows = blocks.first_row[alike, None] + np.arange(size)
        found[rows] = roots @ matrix[rows]
    for s in np.flatnonzero(factors.thin):
        rows = slice(*blocks.first_row[s : s + 2])
        columns, core = factors.columns[rows], factors.cores[factors.start[s], COLOUR]
        mixed = matrix[rows] + columns @ (core @ (columns.T @ matrix[rows]))
        found[rows] = factors.sd[rows, None] * mixed
    return found
