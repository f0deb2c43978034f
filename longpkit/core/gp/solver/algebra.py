"""The parts of K = B + UUᵀ, where B has a block per subject, and compiled steps that all share.

Triangular and symmetric matrices are stored as packed lower triangles.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, cast
from zlib import crc32

import numpy as np
from numba import njit
from scipy.linalg.lapack import dpstrf

Array = np.ndarray
Places = tuple[int, ...]
Floats = tuple[float, ...]

# Every fast-math flag but the two that assume away NaN and infinity, which signal failure here.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
# A call that is not inlined reaches one copy of its callee after compiling and another when loaded
# from the cache. The two round differently, so the first run would differ from every later one.
# Each wrapper holds another copy of all that is inlined, and adds as much to the compile time.
_OPTIONS: dict[str, Any] = {
    "no_cfunc_wrapper": True,
    "forceinline": True,
    "error_model": "numpy",
    "fastmath": FAST_MATH,
}
# For steps that only compiled code may call.
inner = njit(**_OPTIONS | {"no_cpython_wrapper": True})
_INLINED = [Path(__file__).with_name(name) for name in ("algebra.py", "blocks.py")]
_STAMP = crc32(b"".join(path.read_bytes() for path in _INLINED))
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


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk. Numba watches only the function's
    own file for changes, so the name that it is kept under stands for the files that it inlines."""
    function.__qualname__ += f"_{_STAMP:x}"
    return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))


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
def subtract_products(basis: Array, rank: int, pivot: int, points: int, column: Array) -> None:
    """Take off a column the first points' covariance with the pivot, under `rank` functions."""
    for k in range(0, rank - 3, 4):
        i, j, m, n = at(k), at(k + 1), at(k + 2), at(k + 3)
        a, b, c, d = basis[i, pivot], basis[j, pivot], basis[m, pivot], basis[n, pivot]
        for p in range(points):
            column[p] -= a * basis[i, p] + b * basis[j, p] + c * basis[m, p] + d * basis[n, p]
    for k in range(rank - rank % 4, rank):
        overlap = basis[k, pivot]
        for p in range(points):
            column[p] -= overlap * basis[k, p]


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
        subtract_products(basis, rank, pivot, points, column)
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
def _eight_dots(flat: Array, four: Places, two: Places, count: int) -> tuple[Floats, Floats]:
    """The products of four runs of an array with two others. All eight stay in registers."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
    for k in range(count):
        a, b = flat[at(two[0] + k)], flat[at(two[1] + k)]
        t0, t1 = flat[at(four[0] + k)], flat[at(four[1] + k)]
        t2, t3 = flat[at(four[2] + k)], flat[at(four[3] + k)]
        a0, a1, a2, a3 = a0 + a * t0, a1 + a * t1, a2 + a * t2, a3 + a * t3
        b0, b1, b2, b3 = b0 + b * t0, b1 + b * t1, b2 + b * t2, b3 + b * t3
    return (a0, a1, a2, a3), (b0, b1, b2, b3)


@inner
def _cholesky_by_fours(packed: Array, size: int) -> float:
    """Like `cholesky`, and about twice as fast, for a size that 4 divides."""
    inverse, log_determinant = np.empty(size), 0.0
    for i in range(0, size, 4):
        top, product = i * (i + 1) // 2, 1.0
        four = (top, top + i + 1, top + 2 * i + 3, top + 3 * i + 6)
        for j in range(0, i + 4, 2):
            row = j * (j + 1) // 2
            below = row + j + 1
            a, b = _eight_dots(packed, four, (row, below), j)
            if j >= i:
                first = packed[at(row + j)] - a[j - i]
                inverse[j] = 1 / np.sqrt(first)
                link = (packed[at(below + j)] - a[j - i + 1]) * inverse[j]
                second = packed[at(below + j + 1)] - b[j - i + 1] - link * link
                inverse[j + 1], product = 1 / np.sqrt(second), product * first * second
                packed[at(row + j)], packed[at(below + j)] = first * inverse[j], link
                packed[at(below + j + 1)] = second * inverse[j + 1]
            link = packed[at(below + j)]
            for m in range(4):
                if i + m > j + 1:
                    left, right = at(four[m] + j), at(four[m] + j + 1)
                    packed[left] = value = (packed[left] - a[m]) * inverse[at(j)]
                    packed[right] = (packed[right] - b[m] - value * link) * inverse[at(j + 1)]
        log_determinant += 0.5 * np.log(product)
    return log_determinant


@inner
def gram_factor(matrix: Array, ridge: float) -> tuple[Array, float]:
    """The packed Cholesky factor of matrixᵀ matrix + ridge I, and its log determinant. The matrix
    has a width that 4 divides. BLAS would compute both triangles."""
    rows, size = matrix.shape
    packed, stride = np.zeros(size * (size + 1) // 2), min((rows + 3) // 4 * 4, _TILE)
    tile = np.empty(size * stride)
    for first in range(0, rows, stride):
        count = min(rows - first, stride)
        for i in range(0, size, 4):
            four = (i * stride, (i + 1) * stride, (i + 2) * stride, (i + 3) * stride)
            for k in range(stride):
                for m in range(4):
                    tile[at(four[m] + k)] = matrix[at(first + k), at(i + m)] if k < count else 0.0
            for j in range(0, i + 4, 2):
                a, b = _eight_dots(tile, four, (j * stride, (j + 1) * stride), (count + 3) // 4 * 4)
                for m in range(4):
                    start = (i + m) * (i + m + 1) // 2
                    if j <= i + m:
                        packed[at(start + j)] += a[m]
                    if j < i + m:
                        packed[at(start + j + 1)] += b[m]
    for i in range(size):
        packed[at(i * (i + 3) // 2)] += ridge
    return packed, _cholesky_by_fours(packed, size)
