"""What a subject's other values say about its lasting offset and lag in a biomarker."""

import numpy as np

from longpkit.core.dpmost.parameters import Parameters


def summands(residuals: np.ndarray, rates: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """What `predict` needs summed over visits, along a new first axis. `rates` are the curves'."""
    residuals, rates = np.where(seen, residuals, 0), rates * seen
    return np.array(np.broadcast_arrays(seen, residuals, rates, rates**2, rates * residuals))


def predict(
    parameters: Parameters, sums: np.ndarray, rate: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of a further residual, where the curve rises at `rate`."""
    count, total, rates, squares, cross = sums
    shrinkage = parameters.offset_ratio / (1 + count * parameters.offset_ratio)
    doubt = parameters.lag_ratio / (1 + parameters.lag_ratio * (squares - shrinkage * rates**2))
    lever = rate - shrinkage * rates
    mean = shrinkage * total + lever * doubt * (cross - shrinkage * rates * total)
    return mean, parameters.noise_variance * (1 + shrinkage + doubt * lever**2)
