"""The parts of K = B + UUᵀ, where B has a block per subject, and compiled steps that all share.

Triangular and symmetric matrices are stored as packed lower triangles.
Numba's cache does not notice edits to other files, so after editing this one, touch the others
that use `compiled`.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy.linalg.lapack import dpstrf

Array = np.ndarray

# Every fast-math flag but the two that assume away NaN and infinity, which signal failure here.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
# A call that is not inlined reaches one copy of its callee after compiling and another when loaded
# from the cache. The two round differently, so the first run would differ from every later one.
_OPTIONS: dict[str, Any] = {
    "no_cfunc_wrapper": True,
    "forceinline": True,
    "error_model": "numpy",
    "fastmath": FAST_MATH,
}
# Each wrapper holds another copy of all that is inlined, and so adds as much to the compile time.
compiled = njit(cache=True, nogil=True, **_OPTIONS)
# For steps that only compiled code may call.
inner = njit(**_OPTIONS | {"no_cpython_wrapper": True})
# Unsigned indices spare Numba's test for negative ones, which would stop loops from vectorising.
at = np.uintp

LOG_2PI = float(np.log(2 * np.pi))
# The variance that a shared term may lose, summed over rows, as a share of the noise variance.
TOLERANCE = 2e-5
MAX_RANK = 1000
INDEX_BITS = 2**24 - 1
FIXED = UNLISTED = -1
# Not a power of two, or a tile's rows would all compete for the same few lines of the cache.
_TILE = 208


class Shared(NamedTuple):
    """The terms that reach across subjects, over the distinct positions of their rows."""

    variance: Array  # (term): position in θ, or FIXED for a variance of 1
    first_axis: Array  # (term + 1)
    lengthscale: Array  # (axis): position in θ
    position: Array  # (axis, point)
    points: Array  # (term): how many distinct positions
    point: Array  # (term, row): one past the last for a row that takes the average
    share: Array  # (term, point): the weights of that average
    first_feature: Array  # (term + 1)
    feature: Array  # (feature, row)


class Pairs(NamedTuple):
    """The terms that contain the subject, over pairs of rows from one subject."""

    variance: Array  # (term): position in θ
    weight: Array  # (term, pair): product of the discrete factors
    first_axis: Array  # (term + 1)
    lengthscale: Array  # (axis): position in θ
    squared_distance: Array  # (axis, pair)
    own: Shared  # the same terms by row, if any subject has too many visits to list their pairs


class Blocks(NamedTuple):
    """Where each subject's rows and pairs are. Neighbours with equal blocks share their pairs."""

    first_row: Array  # (subject + 1)
    first_pair: Array  # (subject): UNLISTED for a subject with many visits
    repeats: Array  # (subject): whether the block equals the one before
    noise: Array  # (row): the multiplier of the noise variance
    floor: Array  # (row): the variance beyond the noise


@inner
def decay(x: float) -> float:
    """exp(-x) for x ≥ 0, to 1e-14, in arithmetic that vectorises where the library call cannot."""
    t = (x if x < 40.0 else 40.0) * (-1 / 64)
    t2 = t * t
    low = (1 + t) + t2 * (1 / 2 + t * (1 / 6))
    high = (1 / 24 + t * (1 / 120)) + t2 * (1 / 720 + t * (1 / 5040) + t2 * (1 / 40320))
    p = low + (t2 * t2) * high
    for _ in range(6):
        p *= p
    return p


@inner
def cholesky(packed: Array, start: int, size: int) -> float:
    """Factorise a packed triangle in place. Returns the log determinant of the factor."""
    log_product, product = 0.0, 1.0
    column = start
    for j in range(size):
        row, inverse = column, 0.0
        for i in range(j, size):
            total = packed[at(row + j)]
            for k in range(j):
                total -= packed[at(row + k)] * packed[at(column + k)]
            if i == j:
                inverse = 1 / np.sqrt(total)
                product *= total
            packed[at(row + j)] = total * inverse
            row += i + 1
        column += j + 1
        if j % 16 == 15:
            log_product, product = log_product + np.log(product), 1.0
    return 0.5 * (log_product + np.log(product))


@inner
def solve_rows(packed: Array, start: int, size: int, matrix: Array, first: int) -> None:
    """Replace `size` rows of the matrix, from row `first`, by L⁻¹ times them."""
    width = matrix.shape[1]
    for i in range(size):
        row = at(first + i)
        # Four rows at a time: the loop over columns is short, so its overhead counts.
        for j in range(0, i - 3, 4):
            a, b = packed[at(start + j)], packed[at(start + j + 1)]
            c, d = packed[at(start + j + 2)], packed[at(start + j + 3)]
            for k in range(width):
                matrix[row, k] -= (
                    a * matrix[at(first + j), k]
                    + b * matrix[at(first + j + 1), k]
                    + c * matrix[at(first + j + 2), k]
                    + d * matrix[at(first + j + 3), k]
                )
        for j in range(i - i % 4, i):
            a = packed[at(start + j)]
            for k in range(width):
                matrix[row, k] -= a * matrix[at(first + j), k]
        inverse = 1 / packed[at(start + i)]
        for k in range(width):
            matrix[row, k] *= inverse
        start += i + 1


@inner
def invert(packed: Array, start: int, size: int, inverse: Array) -> None:
    """Write L⁻¹ into the first rows of `inverse`."""
    for i in range(size):
        for j in range(inverse.shape[1]):
            inverse[i, j] = 1.0 if i == j else 0.0
    solve_rows(packed, start, size, inverse, np.int64(0))


@inner
def _smooth_basis(shared: Shared, term: int, theta: Array, limit: float, most: int) -> Array:
    """Pivoted Cholesky: F with FᵀF within `limit` of the term's smooth factor at its points."""
    points, position = shared.points[term], shared.position
    basis = np.empty((min(points, 32), points + 1))
    left, column = np.ones(points), np.empty(points)
    bits, rank = left.view(np.int64), 0
    while rank < min(points, most):
        # Positive floats sort like their bits, so an argmax that vectorises is an integer max
        # with the index in the last bits.
        top = 0
        for p in range(points):
            top = max(top, (bits[p] & ~INDEX_BITS) | p)
        pivot = top & INDEX_BITS
        largest = left[pivot]
        if largest <= limit:
            break
        if rank == len(basis):
            grown = np.empty((min(points, 2 * rank), points + 1))
            for k in range(rank):
                for p in range(points):
                    grown[k, p] = basis[k, p]
            basis = grown
        for p in range(points):
            column[p] = 0.0
        for axis in range(shared.first_axis[term], shared.first_axis[term + 1]):
            rate, center = 0.5 / theta[shared.lengthscale[axis]] ** 2, position[axis, pivot]
            for p in range(points):
                column[p] += rate * (position[axis, p] - center) ** 2
        for p in range(points):
            column[p] = decay(column[p])
        for k in range(0, rank - 3, 4):
            i, j, m, n = at(k), at(k + 1), at(k + 2), at(k + 3)
            a, b, c, d = basis[i, pivot], basis[j, pivot], basis[m, pivot], basis[n, pivot]
            for p in range(points):
                column[p] -= a * basis[i, p] + b * basis[j, p] + c * basis[m, p] + d * basis[n, p]
        for k in range(rank - rank % 4, rank):
            overlap = basis[k, pivot]
            for p in range(points):
                column[p] -= overlap * basis[k, p]
        inverse = 1 / np.sqrt(largest)
        for p in range(points):
            value = column[p] * inverse
            basis[rank, p] = value
            left[p] -= value * value
        rank += 1
    return basis[:rank]


@inner
def smooth_bases(
    shared: Shared, theta: Array, tolerance: float, most: int
) -> tuple[list[Array], Array]:
    """Each term's basis by (function, point), with its SD in it and the average as a last point;
    and its first column in U. A variance of 0 gives no functions, and none has over `most`."""
    terms, rows = shared.point.shape
    bases = []
    first = np.zeros(terms + 1, np.int64)
    for term in range(terms):
        variance = 1.0 if shared.variance[term] == FIXED else theta[shared.variance[term]]
        limit = max(tolerance * theta[-1] / (rows * variance), 1e-13)
        bases.append(_smooth_basis(shared, term, theta, limit, most))
        points, scale = shared.points[term], np.sqrt(variance)
        basis, recorded = bases[term], min(points, rows)
        for k in range(len(basis)):
            average = 0.0
            for p in range(points):
                basis[k, p] *= scale
            for p in range(recorded):
                average += shared.share[term, p] * basis[k, p]
            basis[k, points] = average
        features = shared.first_feature[term + 1] - shared.first_feature[term]
        first[term + 1] = first[term] + features * len(basis)
    return bases, first


@inner
def spread(shared: Shared, bases: list[Array], first: Array) -> Array:
    """U with a spare last column: each term's basis at the rows, times each of its features."""
    terms, rows = shared.point.shape
    feature, point = shared.feature, shared.point
    # Empty columns pad the width to a whole number of vector registers.
    columns = np.zeros((rows, first[terms] // 4 * 4 + 4))
    for term in range(terms):
        basis, column = bases[term], first[term]
        if not len(basis):
            continue
        for f in range(shared.first_feature[term], shared.first_feature[term + 1]):
            for row in range(rows):
                weight = feature[f, row]
                if weight != 0:
                    p = at(point[term, row])
                    for k in range(len(basis)):
                        columns[row, at(column + k)] = weight * basis[k, p]
            column += len(basis)
    return columns


@compiled
def shared_columns(shared: Shared, theta: Array, tolerance: float) -> tuple[Array, Array]:
    """U with a spare last column, and the first column of each term."""
    bases, first = smooth_bases(shared, theta, tolerance, np.int64(MAX_RANK))
    return spread(shared, bases, first), first


def narrowed(columns: Array) -> Array:
    """Columns with the same product with their transpose, and no more of them than rows."""
    if columns.shape[1] <= len(columns):
        return columns
    root, pivots, rank, _ = dpstrf(columns @ columns.T, lower=True)
    return np.tril(root)[np.argsort(pivots), :rank]


@inner
def overlaps(shared: Shared, term: int, first: int, count: int, found: Array) -> None:
    """The product of a term's discrete factors, between `count` rows and the last of them."""
    for j in range(count):
        found[j] = 0.0
    for f in range(shared.first_feature[term], shared.first_feature[term + 1]):
        weight = shared.feature[f, first + count - 1]
        if weight != 0:
            for j in range(count):
                found[j] += weight * shared.feature[f, at(first + j)]


@inner
def gram_factor(matrix: Array, ridge: float) -> tuple[Array, float]:
    """The packed Cholesky factor of matrixᵀ matrix + ridge I, and its log determinant."""
    rows, size = matrix.shape
    packed = np.zeros(size * (size + 1) // 2)
    tile = np.empty((size, min(rows, _TILE)))
    for first in range(0, rows, _TILE):
        count = min(rows - first, _TILE)
        for k in range(count):
            for i in range(size):
                tile[i, k] = matrix[at(first + k), i]
        # Eight dot products at a time stay in registers. BLAS would compute both triangles.
        for i in range(0, size, 4):
            for j in range(0, i + 4, 2):
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
                for k in range(count):
                    a, b = tile[at(j), k], tile[at(j + 1), k]
                    t0, t1 = tile[at(i), k], tile[at(i + 1), k]
                    t2, t3 = tile[at(i + 2), k], tile[at(i + 3), k]
                    a0, a1, a2, a3 = a0 + a * t0, a1 + a * t1, a2 + a * t2, a3 + a * t3
                    b0, b1, b2, b3 = b0 + b * t0, b1 + b * t1, b2 + b * t2, b3 + b * t3
                for m, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                    start = (i + m) * (i + m + 1) // 2
                    if j <= i + m:
                        packed[at(start + j)] += a
                    if j < i + m:
                        packed[at(start + j + 1)] += b
    for i in range(size):
        packed[at(i * (i + 3) // 2)] += ridge
    return packed, cholesky(packed, np.int64(0), size)
