"""Arithmetic on weighted points."""

import numpy as np

from longpkit.core.gp.solver.algebra import Array


def log_sum(logs: Array) -> Array:
    """log Σ exp over the first axis; SciPy's version costs ten times as much on small arrays."""
    top = logs.max(0)
    return top + np.log(np.exp(logs - top).sum(0))


def normalised(log_weights: Array) -> Array:
    """Weights that sum to 1 over the first axis."""
    weights = np.exp(log_weights - log_weights.max(0))
    return weights / weights.sum(0)


def effective_size(weights: Array) -> Array:
    """Kish's effective sample size of normalised weights, over the first axis."""
    return 1 / (weights * weights).sum(0)


def thin(weights: Array, count: int, along: Array) -> tuple[Array, Array]:
    """At most `count` of the points, evenly spread `along` a value, and their new weights."""
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    order = np.argsort(along, kind="stable")
    picked = np.searchsorted(np.cumsum(weights[order]), (np.arange(count) + 0.5) / count)
    kept, repeats = np.unique(order[picked], return_counts=True)
    return kept, repeats / count


def balanced(weights: Array, features: Array, means: Array) -> Array:
    """Tilt the weights so that the points' features, by (point, feature), have these means."""
    for _ in range(2):
        spread = features - weights @ features
        covariance = (weights * spread.T) @ spread
        ridge = np.diag(0.02 * covariance.diagonal() + 1e-9)
        tilt = spread @ np.linalg.solve(covariance + ridge, means - weights @ features)
        weights = normalised(np.log(weights) + tilt)
    return weights
