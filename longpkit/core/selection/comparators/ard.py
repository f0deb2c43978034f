"""A Gaussian process with one relevance per covariate (ARD), by type-II maximum likelihood."""

import numpy as np
import pandas as pd
from scipy.linalg import lapack
from scipy.optimize import minimize

from longpkit.core.gp.model.kernels import Kernel
from longpkit.core.selection.comparators.mixed import linear_columns

# The paper's squared distance between different levels.
LEVEL_DISTANCE = 4


def coordinates(kernel: Kernel, column: pd.Series) -> np.ndarray:
    """Points whose squared distances are the paper's. Missing labels form a level of their own."""
    if kernel.continuous:
        return linear_columns(kernel, column)
    codes, found = pd.factorize(column, use_na_sentinel=False)
    return np.sqrt(LEVEL_DISTANCE / 2) * (codes[:, None] == np.arange(len(found)))


class Ard:
    """y = constant + f + noise, where f has covariance v exp(-Σ λⱼ dⱼ² / 2)."""

    def __init__(self, points: list[np.ndarray], y: np.ndarray) -> None:
        self.points, self.y, self.count = np.hstack(points), y, len(points)
        self.owner = np.repeat(np.arange(self.count), [block.shape[1] for block in points])

    def relevances(self) -> np.ndarray:
        """The λ that maximise the marginal likelihood."""
        # From short lengthscales, subjects are independent at once, and the likelihood is flat in
        # the λ of anything that is constant within a subject. Start from long ones.
        start = np.log([*[1 / self.count] * self.count, 0.7, 0.3])
        bounds = [*[(-14, 9)] * self.count, (-9, 9), (-11, 2)]
        found = minimize(
            self.cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7}
        )
        return np.exp(found.x[:-2])

    def cost(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log marginal likelihood per row, and its gradient in log (λ, v, noise)."""
        rows, noise = len(self.y), np.exp(logs[-1])
        points = self.points * np.exp(logs[self.owner] / 2)
        half = (points**2).sum(axis=1) / 2
        exponent = points @ points.T
        exponent -= half[:, None]
        exponent -= half - logs[-2]
        # Far smaller values turn subnormal in the factorisation, which slows it many times.
        signal = np.exp(np.maximum(exponent, -40, out=exponent), out=exponent)
        total = signal.copy()
        total.flat[:: rows + 1] += noise
        factor = lapack.dpotrf(total.T, lower=True, overwrite_a=True)[0]
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        solved = lapack.dpotrs(factor, np.column_stack([self.y, np.ones(rows)]), lower=True)[0]
        alpha = solved[:, 0] - solved[:, 1] * solved[:, 0].sum() / solved[:, 1].sum()
        triangle = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        weights = triangle + triangle.T
        weights.flat[:: rows + 1] /= 2
        weights -= np.outer(alpha, alpha)
        by_noise = noise * weights.trace()
        weights *= signal
        sums = weights.sum(axis=1)
        by_column = (points * (weights @ points)).sum(axis=0) - sums @ points**2
        gradient = np.append(np.bincount(self.owner, by_column), [sums.sum(), by_noise])
        value = self.y @ alpha + log_determinant + rows * np.log(2 * np.pi)
        return value / (2 * rows), gradient / (2 * rows)
