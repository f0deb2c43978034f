"""The compiled sums over each subject's sub-population, stage and pace.

Every subject has, in each sub-population, a small box of nodes that follows its posterior. So the
cost is the same whether the data place the subject to within a month or a decade.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")

# A box: the mean and SD of the disease time at a pivot, the time from the first visit to that
# pivot, at which stage and pace are uncorrelated, and the mean and SD of the log pace.
CENTRE, SPREAD, PIVOT, LOG_PACE, PACE_SPREAD = range(5)
# The rows that describe a set of nodes. `START` is the disease time of the first visit.
START, PACE, WEIGHT = range(3)
# Sums over a subject's visits: of residuals, of the curve's slopes, and of their products.
RESIDUAL, SLOPE, SQUARE, SLOPE_SQUARE, CROSS = range(5)
REACH = 4.2
MOST_PASSES = 14
_BITS_OF_ROOT_HALF = int(np.sqrt(0.5).view(np.int64))


class Data(NamedTuple):
    """Subject j has the visits `bounds[j]:bounds[j + 1]`. Values are by (biomarker, visit)."""

    bounds: np.ndarray
    time: np.ndarray
    values: np.ndarray
    seen: np.ndarray
    importance: np.ndarray


class Model(NamedTuple):
    """`curves` has baseline, midpoint, log rate and log height by (subject, group, biomarker)."""

    curves: np.ndarray
    variance: np.ndarray
    offset_ratio: np.ndarray
    lag_ratio: np.ndarray
    log_shares: np.ndarray
    pace_sd: float
    end: float
    edge: float
    span_weight: float


class Slopes(NamedTuple):
    """Derivatives of the log likelihood. `shared` is by log pace SD, end, log edge, span weight."""

    curves: np.ndarray
    values: np.ndarray
    log_noise: np.ndarray
    log_offset: np.ndarray
    log_lag: np.ndarray
    shared: np.ndarray


@cache
def rule(stages: int, paces: int) -> np.ndarray:
    """Rows of stage and log pace, in SDs, and of log weight: evenly spaced by Gauss-Hermite."""
    even = np.linspace(-REACH, REACH, stages)
    points, weights = np.polynomial.hermite_e.hermegauss(paces)
    log_weights = np.log(weights / weights.sum() * 2 * REACH / max(stages - 1, 1)) + points**2 / 2
    return np.array([np.tile(even, paces), points.repeat(stages), log_weights.repeat(stages)])


@compiled
def _exp(x: float) -> float:
    """Good to 8 digits where it matters and, unlike the library's, done for many nodes at once."""
    x = min(max(x, -32.0), 32.0) / 64
    y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x / 720)))))
    for _ in range(6):
        y *= y
    return y


@compiled
def _log(x: float) -> float:
    """The same for the logarithm of a positive number, which is split into 2ⁿ and the rest."""
    bits = np.float64(x).view(np.int64)
    power = (bits - _BITS_OF_ROOT_HALF) >> 52
    rest = np.int64(bits - (power << 52)).view(np.float64)
    z = (rest - 1) / (rest + 1)
    y = z * z
    return np.int32(power) * np.log(2) + 2 * z * (
        1 + y * (1 / 3 + y * (1 / 5 + y * (1 / 7 + y / 9)))
    )


@compiled
def integrate(
    data: Data, model: Model, points: np.ndarray, boxes: np.ndarray, nodes: np.ndarray, by: Slopes
) -> np.ndarray:
    """The log joint density by (subject, group). It moves `boxes` and adds the slopes to `by`.

    `nodes`, by (subject, group, row, node), is filled in; with room for one subject, it is reused.
    """
    subjects, groups, markers, _ = model.curves.shape
    joint = np.empty((subjects, groups))
    # For each biomarker, the five sums and then how far the curve has risen at each visit.
    sums = np.empty((groups, markers, 5 + np.diff(data.bounds).max(), points.shape[1]))
    for j in range(subjects):
        own = nodes[j % len(nodes)]
        room = model.end - model.span_weight * data.time[data.bounds[j + 1] - 1]
        for k in range(groups):
            for _ in range(MOST_PASSES):
                _lay_out(model, points, boxes[j, k], own[k])
                _add_values(data, model, j, model.curves[j, k], own[k], sums[k])
                joint[j, k] = model.log_shares[k] + _normalise(own[k], room, model.edge)
                if points.shape[1] == 1 or _follow(points, boxes[j, k], own[k]):
                    break
        membership = np.exp(joint[j] - joint[j].max())
        membership /= membership.sum()
        for k in range(groups):
            if membership[k] > 1e-6:
                _value_slopes(data, model, j, k, membership[k], own[k], sums[k], by)
                if points.shape[1] > 1:
                    span = data.time[data.bounds[j + 1] - 1]
                    _prior_slopes(model, span, membership[k], own[k], by.shared)
    return joint


@compiled
def _lay_out(model: Model, points: np.ndarray, box: np.ndarray, nodes: np.ndarray) -> None:
    """Place the nodes, and start their log weights with the rule's and the pace's prior."""
    if points.shape[1] == 1:
        nodes[START, 0], nodes[PACE, 0], nodes[WEIGHT, 0] = 0.0, 1.0, 0.0
        return
    centre, spread, pivot, mean, sd = box[CENTRE], box[SPREAD], box[PIVOT], 0.0, 0.0
    volume, precision = np.log(spread), 0.0
    if model.pace_sd > 0:
        mean, sd, precision = box[LOG_PACE], box[PACE_SPREAD], model.pace_sd**-2
        volume += np.log(sd / model.pace_sd)
    for n in range(points.shape[1]):
        log_pace = mean + sd * points[1, n]
        nodes[PACE, n] = _exp(log_pace)
        nodes[START, n] = centre + spread * points[0, n] - pivot * nodes[PACE, n]
        nodes[WEIGHT, n] = points[2, n] + volume - precision * log_pace**2 / 2


@compiled
def _add_values(
    data: Data, model: Model, j: int, curves: np.ndarray, nodes: np.ndarray, sums: np.ndarray
) -> None:
    """Add the log likelihood to each node, with the subject's offsets and lags integrated out."""
    start, pace, log_weight, first = nodes[START], nodes[PACE], nodes[WEIGHT], data.bounds[j]
    for b in range(len(curves)):
        midpoint, rate, height = curves[b, 1], np.exp(curves[b, 2]), np.exp(curves[b, 3])
        own, count = sums[b], 0
        own[:5] = 0
        total, slopes, squares = own[RESIDUAL], own[SLOPE], own[SQUARE]
        slope_squares, cross = own[SLOPE_SQUARE], own[CROSS]
        for v in range(first, data.bounds[j + 1]):
            if data.seen[b, v]:
                count += 1
                time, value, risen = (
                    data.time[v],
                    data.values[b, v] - curves[b, 0],
                    own[5 + v - first],
                )
                for n in range(len(start)):
                    risen[n] = 1 / (1 + _exp(rate * (midpoint - start[n] - pace[n] * time)))
                for n in range(len(start)):
                    residual = value - height * risen[n]
                    slope = height * rate * risen[n] * (1 - risen[n])
                    total[n] += residual
                    slopes[n] += slope
                    squares[n] += residual * residual
                    slope_squares[n] += slope * slope
                    cross[n] += slope * residual
        shrinkage, ratio = (
            model.offset_ratio[b] / (1 + count * model.offset_ratio[b]),
            model.lag_ratio[b],
        )
        precision, half = 1 / model.variance[b], data.importance[b] / 2
        for n in range(len(start)):
            growth = 1 + ratio * (slope_squares[n] - shrinkage * slopes[n] * slopes[n])
            lagging = cross[n] - shrinkage * slopes[n] * total[n]
            left = squares[n] - shrinkage * total[n] * total[n] - ratio * lagging * lagging / growth
            log_weight[n] -= half * (precision * left + _log(growth))


@compiled
def _normalise(nodes: np.ndarray, room: float, edge: float) -> float:
    """Turn log weights into probabilities under the window's prior, and give their log total."""
    start, weight = nodes[START], nodes[WEIGHT]
    peak, total = weight.max(), 0.0
    if len(weight) == 1:
        weight[0] = 1
        return peak
    for n in range(len(weight)):
        walls = (1 + _exp(-start[n] / edge)) * (1 + _exp((start[n] - room) / edge))
        weight[n] = _exp(weight[n] - peak) * (weight[n] > peak - 32) / walls
        total += weight[n]
    weight /= total
    width = _width(room, edge)
    return peak + np.log(total * -np.expm1(-width) / (width * edge))


@compiled
def _width(room: float, edge: float) -> float:
    """The window's width in edges, kept from 0, where its normalising constant is 0 / 0."""
    return 1e-4 if abs(room) < 1e-4 * edge else max(room / edge, -30.0)


@compiled
def _follow(points: np.ndarray, box: np.ndarray, nodes: np.ndarray) -> bool:
    """Move the box onto the posterior. Tells whether it was close enough already."""
    pace, weight = nodes[PACE], nodes[WEIGHT]
    u = z = p = uu = zz = pp = up = 0.0
    for n in range(len(weight)):
        u += weight[n] * points[0, n]
        z += weight[n] * points[1, n]
        p += weight[n] * pace[n]
        uu += weight[n] * points[0, n] ** 2
        zz += weight[n] * points[1, n] ** 2
        pp += weight[n] * pace[n] ** 2
        up += weight[n] * points[0, n] * pace[n]
    uu, zz, pp, up = uu - u * u, zz - z * z, pp - p * p, up - u * p
    # A posterior that fell between the nodes looks too narrow, so a box shrinks only stepwise.
    tilt = up / (pp + (0.2 * p * box[PACE_SPREAD]) ** 2 + 1e-12)
    across = max(np.sqrt(max(uu - 2 * tilt * up + tilt**2 * pp, 0.0)), 0.3, 0.3 * abs(u))
    along = max(np.sqrt(max(zz, 0.0)), 0.5, 0.45 * abs(z)) if points[1, 0] else 1.0
    box[CENTRE] += box[SPREAD] * (u - tilt * p)
    box[PIVOT] -= box[SPREAD] * tilt
    box[SPREAD] = min(box[SPREAD] * across, 1.0)
    box[LOG_PACE] = min(max(box[LOG_PACE] + box[PACE_SPREAD] * z, -4.0), 4.0)
    box[PACE_SPREAD] = min(box[PACE_SPREAD] * along, 1.5)
    staged = abs(u) < 0.8 and across > 0.55 and uu < 1.6
    return staged and abs(z) < 0.7 and 0.75 < along < 1.25


@compiled
def _value_slopes(
    data: Data,
    model: Model,
    j: int,
    k: int,
    share: float,
    nodes: np.ndarray,
    sums: np.ndarray,
    by: Slopes,
) -> None:
    """The gradient is that of the complete data, averaged over the nodes (Fisher's identity)."""
    start, pace, weight = nodes[START], nodes[PACE], nodes[WEIGHT]
    curves, by_curves, first = model.curves[j, k], by.curves[j, k], data.bounds[j]
    offset, lag, doubt = np.empty((3, len(start)))
    for b in range(len(curves)):
        midpoint, rate, height = curves[b, 1], np.exp(curves[b, 2]), np.exp(curves[b, 3])
        own, count = sums[b], 0
        total, slopes, squares = own[RESIDUAL], own[SLOPE], own[SQUARE]
        slope_squares, cross = own[SLOPE_SQUARE], own[CROSS]
        for v in range(first, data.bounds[j + 1]):
            count += data.seen[b, v]
        damping, ratio = 1 / (1 + count * model.offset_ratio[b]), model.lag_ratio[b]
        shrinkage, variance = model.offset_ratio[b] * damping, model.variance[b]
        scale = share * data.importance[b] / variance
        left = by_offset = by_lag = 0.0
        for n in range(len(start)):
            spread = slope_squares[n] - shrinkage * slopes[n] * slopes[n]
            lagging, kept = cross[n] - shrinkage * slopes[n] * total[n], 1 / (1 + ratio * spread)
            lag[n], doubt[n] = ratio * kept * lagging, ratio * kept * variance
            lasting = total[n] - lag[n] * slopes[n]
            offset[n] = shrinkage * lasting
            left += weight[n] * (squares[n] - shrinkage * total[n] * total[n] - lag[n] * lagging)
            by_offset += weight[n] * (lasting * lasting + doubt[n] * slopes[n] * slopes[n])
            by_lag += weight[n] * (lag[n] * lagging * kept - doubt[n] * spread)
        by.log_noise[b] += scale * (left - by_lag)
        by.log_offset[b] += scale * shrinkage * damping * by_offset
        by.log_lag[b] += scale * by_lag
        for v in range(first, data.bounds[j + 1]):
            if data.seen[b, v]:
                time, value, risen = (
                    data.time[v],
                    data.values[b, v] - curves[b, 0],
                    own[5 + v - first],
                )
                level = later = steeper = higher = 0.0
                for n in range(len(start)):
                    slope = height * rate * risen[n] * (1 - risen[n])
                    error = value - height * risen[n] - offset[n] - lag[n] * slope
                    by_log_slope = slope * (
                        error * lag[n] - doubt[n] * (slope - shrinkage * slopes[n])
                    )
                    by_time = error * slope + by_log_slope * rate * (1 - 2 * risen[n])
                    level += weight[n] * error
                    later += weight[n] * by_time
                    steeper += weight[n] * (
                        by_time * (start[n] + pace[n] * time - midpoint) + by_log_slope
                    )
                    higher += weight[n] * (error * height * risen[n] + by_log_slope)
                by.values[b, v] -= scale * level
                by_curves[b, 0] += scale * level
                by_curves[b, 1] -= scale * later
                by_curves[b, 2] += scale * steeper
                by_curves[b, 3] += scale * higher


@compiled
def _prior_slopes(
    model: Model, span: float, share: float, nodes: np.ndarray, by: np.ndarray
) -> None:
    start, pace, weight = nodes[START], nodes[PACE], nodes[WEIGHT]
    room, edge = model.end - model.span_weight * span, model.edge
    width = _width(room, edge)
    by_room, by_edge = (1 / np.expm1(width) - 1 / width) / edge, -width / np.expm1(width)
    for n in range(len(start)):
        early, late = -start[n] / edge, (start[n] - room) / edge
        before, after = 1 / (1 + _exp(-early)), 1 / (1 + _exp(-late))
        by_room += weight[n] * after / edge
        by_edge += weight[n] * (before * early + after * late)
    if model.pace_sd > 0:
        squares, log_pace = 0.0, 0.0
        for n in range(len(start)):
            if n == 0 or pace[n] != pace[n - 1]:
                log_pace = np.log(pace[n])
            squares += weight[n] * log_pace**2
        by[0] += share * (squares / model.pace_sd**2 - 1)
    by[1] += share * by_room
    by[2] += share * by_edge
    by[3] -= share * by_room * span


@compiled
def whitened_products(slopes: np.ndarray, first: np.ndarray, shrinkage: np.ndarray) -> np.ndarray:
    """Sum outer products over each subject's visits, less what a lasting offset would take up."""
    visits, groups, markers, size = slopes.shape
    products, total = np.zeros((len(first), groups, markers, size, size)), np.empty(size)
    for j, k, b in np.ndindex(len(first), groups, markers):
        total[:] = 0
        for v in range(first[j], first[j + 1] if j + 1 < len(first) else visits):
            for p in range(size):
                total[p] += slopes[v, k, b, p]
                for q in range(size):
                    products[j, k, b, p, q] += slopes[v, k, b, p] * slopes[v, k, b, q]
        for p in range(size):
            for q in range(size):
                products[j, k, b, p, q] -= shrinkage[j, b] * total[p] * total[q]
    return products
