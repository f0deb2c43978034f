"""The Bayesian bootstrap that compares models' predictive scores."""

import numpy as np

from longpkit.core.gp.solver.algebra import Array

_CHUNK = 1_000_000


def bootstrap_means(values: Array, draws: int, rng: np.random.Generator) -> Array:
    """Means of `values`, by (unit, column), under flat Dirichlet weights: by (draw, column)."""
    step, means = max(_CHUNK // len(values), 1), []
    for first in range(0, draws, step):
        weights = rng.standard_exponential((min(step, draws - first), len(values)))
        means.append(weights @ values / weights.sum(1, keepdims=True))
    return np.vstack(means)
