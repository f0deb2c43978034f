"""Compiled algebra for K = B + UUᵀ: B has a block per subject, and U is thin.

Blocks are stored as packed lower triangles. With B = LLᵀ, W = L⁻¹U and I + WᵀW = CCᵀ, Woodbury's
identity gives K⁻¹ = L⁻ᵀ(I - VVᵀ)L⁻¹ for V = WC⁻ᵀ, at a cost linear in the number of subjects.
Numba's cache does not notice edits to other files, so after editing this one, touch the others
that use `compiled`.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

Array = np.ndarray

# Every fast-math flag but the two that assume away NaN and infinity, which signal failure here.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
# A call that is not inlined reaches one copy of its callee after compiling and another when loaded
# from the cache. The two round differently, so the first run would differ from every later one.
compiled = njit(cache=True, nogil=True, forceinline=True, error_model="numpy", fastmath=FAST_MATH)
# Unsigned indices spare Numba's test for negative ones, which would stop loops from vectorising.
at = np.uintp

LOG_2PI = float(np.log(2 * np.pi))
# The variance that a shared term may lose, summed over rows, as a share of the noise variance.
TOLERANCE = 2e-5
MAX_RANK = 1000
INDEX_BITS = 2**24 - 1
FIXED = -1


class Pairs(NamedTuple):
    """The terms that contain the subject, over pairs of rows from one subject."""

    variance: Array  # (term): position in θ
    weight: Array  # (term, pair): product of the discrete factors
    first_axis: Array  # (term + 1)
    lengthscale: Array  # (axis): position in θ
    squared_distance: Array  # (axis, pair)


class Blocks(NamedTuple):
    """Where each subject's rows and pairs are. Neighbours with equal blocks share their pairs."""

    first_row: Array  # (subject + 1)
    first_pair: Array  # (subject)
    noise: Array  # (pair): the row's noise multiplier on the diagonal, 0 elsewhere
    floor: Array  # (pair): on the diagonal, the row's variance beyond its noise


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


@compiled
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


@compiled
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


@compiled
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
        total[p] += variance * weight[term, p] * decay(exponent[p])


@compiled
def block_factors(pairs: Pairs, blocks: Blocks, theta: Array, jitter: float) -> tuple[Array, Array]:
    """L, packed, and each block's log determinant, with `jitter` taken off the diagonal of B."""
    packed = np.zeros(len(blocks.noise))
    for p in range(len(packed)):
        if blocks.noise[p] > 0:
            packed[p] = theta[-1] * blocks.noise[p] + blocks.floor[p] - jitter
    for term in range(len(pairs.variance)):
        if theta[pairs.variance[term]] > 0:
            add_pair_term(pairs, term, theta, packed)
    first_pair, first_row = blocks.first_pair, blocks.first_row
    log_determinant = np.zeros(len(first_pair))
    for s in range(len(first_pair)):
        if s > 0 and first_pair[s] == first_pair[s - 1]:
            log_determinant[s] = log_determinant[s - 1]
        else:
            log_determinant[s] = cholesky(packed, first_pair[s], first_row[s + 1] - first_row[s])
    return packed, log_determinant


@compiled
def _smooth_basis(shared: Shared, term: int, theta: Array, limit: float) -> Array:
    """Pivoted Cholesky: F with FᵀF within `limit` of the term's smooth factor at its points."""
    points, position = shared.points[term], shared.position
    basis = np.empty((min(points, 32), points))
    left, column = np.ones(points), np.empty(points)
    bits, rank = left.view(np.int64), 0
    while rank < min(points, MAX_RANK):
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
            grown = np.empty((min(points, 2 * rank), points))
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


@compiled
def shared_columns(shared: Shared, theta: Array, tolerance: float) -> tuple[Array, Array]:
    """U with a spare last column, and the first column of each term. A variance of 0 gives none."""
    terms, rows = shared.point.shape
    feature, point = shared.feature, shared.point
    bases = []
    first = np.zeros(terms + 1, np.int64)
    variances = np.ones(terms)
    for term in range(terms):
        if shared.variance[term] != FIXED:
            variances[term] = theta[shared.variance[term]]
        limit = tolerance * theta[-1] / (rows * variances[term])
        bases.append(_smooth_basis(shared, term, theta, max(limit, 1e-13)))
        features = shared.first_feature[term + 1] - shared.first_feature[term]
        first[term + 1] = first[term] + features * len(bases[term])
    # Empty columns pad the width to a whole number of vector registers.
    columns = np.zeros((rows, first[terms] // 4 * 4 + 4))
    for term in range(terms):
        basis, column, scale = bases[term], first[term], np.sqrt(variances[term])
        points = shared.points[term]
        for f in range(shared.first_feature[term], shared.first_feature[term + 1]):
            for row in range(rows):
                weight = scale * feature[f, row]
                if weight != 0 and point[term, row] == points:
                    for k in range(len(basis)):
                        average = 0.0
                        for other in range(points):
                            average += shared.share[term, other] * basis[k, other]
                        columns[row, at(column + k)] = weight * average
                elif weight != 0:
                    p = at(point[term, row])
                    for k in range(len(basis)):
                        columns[row, at(column + k)] = weight * basis[k, p]
            column += len(basis)
    return columns, first


@compiled
def whiten(blocks: Blocks, packed: Array, matrix: Array) -> None:
    """Replace the matrix by L⁻¹ times it."""
    first_pair, first_row = blocks.first_pair, blocks.first_row
    for s in range(len(first_pair)):
        solve_rows(packed, first_pair[s], first_row[s + 1] - first_row[s], matrix, first_row[s])


@compiled
def gram_factor(matrix: Array, ridge: float) -> tuple[Array, float]:
    """The packed Cholesky factor of matrixᵀ matrix + ridge I, and its log determinant."""
    rows, size = matrix.shape
    packed = np.zeros(size * (size + 1) // 2)
    tile = np.empty((size, min(rows, 256)))
    for first in range(0, rows, 256):
        count = min(rows - first, 256)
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


@compiled
def _factorise(
    pairs: Pairs, blocks: Blocks, shared: Shared, y: Array, theta: Array, tolerance: float
) -> tuple[float, Array, Array, Array, Array]:
    """The log likelihood; L and its log determinants; [W, L⁻¹y]; and C, bordered by y's row."""
    columns, _ = shared_columns(shared, theta, tolerance)
    rows, jitter = len(y), 0.0
    if columns.shape[1] > rows + 4:
        # U is wide, so a dense factor of UUᵀ is cheaper. Noise lent by B keeps it definite.
        least = 1.0
        for multiplier in blocks.noise:
            least = min(least, multiplier) if multiplier > 0 else least
        jitter = 0.5 * least * theta[-1]
        turned = np.zeros((columns.shape[1], rows // 4 * 4 + 4))
        for i in range(rows):
            for j in range(len(turned)):
                turned[j, i] = columns[i, j]
        dense, _ = gram_factor(turned, jitter)
        columns = np.zeros((rows, turned.shape[1]))
        for i in range(rows):
            for j in range(i + 1):
                columns[i, j] = dense[i * (i + 1) // 2 + j]
    for i in range(rows):
        columns[i, -1] = y[i]
    packed, block_determinants = block_factors(pairs, blocks, theta, jitter)
    whiten(blocks, packed, columns)
    # With y as the last column, the factor's last entry is √(1 + yᵀK⁻¹y).
    core, log_determinant = gram_factor(columns, 1.0)
    log_determinant -= np.log(core[-1])
    for value in block_determinants:
        log_determinant += value
    value = -log_determinant - 0.5 * (core[-1] ** 2 - 1 + rows * LOG_2PI)
    return value if np.isfinite(value) else -np.inf, packed, block_determinants, columns, core


@compiled
def log_likelihoods(
    pairs: Pairs, blocks: Blocks, shared: Shared, y: Array, thetas: Array, tolerance: float
) -> Array:
    """The log marginal likelihood for each row of `thetas`; -inf where arithmetic fails."""
    values = np.empty(len(thetas))
    for draw in range(len(thetas)):
        values[draw] = _factorise(pairs, blocks, shared, y, thetas[draw], tolerance)[0]
    return values


@compiled
def invert(packed: Array, start: int, size: int, inverse: Array) -> None:
    """Write L⁻¹ into the first rows of `inverse`."""
    for i in range(size):
        for j in range(inverse.shape[1]):
            inverse[i, j] = 1.0 if i == j else 0.0
    solve_rows(packed, start, size, inverse, np.int64(0))


@compiled
def left_out(
    pairs: Pairs, blocks: Blocks, shared: Shared, y: Array, thetas: Array
) -> tuple[Array, Array, Array]:
    """For each θ: a row's error and variance given the other rows; the same given the other
    subjects; and the log density of a subject's rows together, given the other subjects."""
    first_row, first_pair = blocks.first_row, blocks.first_pair
    draws, subjects, largest = len(thetas), len(first_pair), 0
    for s in range(subjects):
        largest = max(largest, first_row[s + 1] - first_row[s])
    loo, scv = np.empty((2, draws, len(y))), np.empty((2, draws, len(y)))
    joint = np.empty((draws, subjects))
    middle = np.empty(largest * (largest + 1) // 2)
    inverse, work = np.empty((largest, largest)), np.empty((largest, largest // 4 * 4 + 4))
    for draw in range(draws):
        _, packed, determinants, columns, core = _factorise(
            pairs, blocks, shared, y, thetas[draw], TOLERANCE
        )
        width = columns.shape[1]
        # A last pivot of 1 makes the last column of V the residual (I - VVᵀ)L⁻¹y.
        core[-1] = 1.0
        core_inverse = np.empty((width, width))
        invert(core, np.int64(0), width, core_inverse)
        v = np.dot(columns, core_inverse.T)
        for s in range(subjects):
            first, start, size = first_row[s], first_pair[s], first_row[s + 1] - first_row[s]
            # The subject's block of K⁻¹ is L⁻ᵀRRᵀL⁻¹, where RRᵀ is its block of I - VVᵀ.
            for i in range(size):
                for j in range(i + 1):
                    total = 1.0 if i == j else 0.0
                    for k in range(width - 1):
                        total -= v[at(first + i), k] * v[at(first + j), k]
                    middle[at(i * (i + 1) // 2 + j)] = total
            log_density = cholesky(middle, np.int64(0), size) - determinants[s]
            if s == 0 or start != first_pair[s - 1]:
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
                loo[0, draw, first + i], loo[1, draw, first + i] = alpha / precision, 1 / precision
                scv[0, draw, first + i], scv[1, draw, first + i] = error, variance
                log_density -= (work[i, size] ** 2 + LOG_2PI) / 2
            joint[draw, s] = log_density
    return loo, scv, joint
