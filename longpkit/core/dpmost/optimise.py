"""Climbing to a mode of the posterior, and weighing the model found there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular
from scipy.optimize import minimize

from longpkit.core.dpmost.curvature import information
from longpkit.core.dpmost.likelihood import Evaluation, Likelihood
from longpkit.core.dpmost.parameters import LOG_NOISE, LOGIT_SHARE, Parameters, prior

# Steps are rescaled this often, since the curvature changes on the way.
ROUND = 25
# No standardised value comes near this; it keeps a wild trial step from overflowing.
LIMIT = 12.0


@dataclass(frozen=True)
class Mode:
    """Where a climb ended, with the log posterior after each of its steps."""

    likelihood: Likelihood
    point: Evaluation
    trace: list[float]
    converged: bool

    @property
    def parameters(self) -> Parameters:
        """The parameters at the mode."""
        return self.point.parameters

    @cached_property
    def precision(self) -> np.ndarray:
        """The posterior precision of all parameters, free or not."""
        return information(self.likelihood, self.point)

    @cached_property
    def evidence(self) -> float:
        """Laplace's approximation to the log marginal likelihood, up to a shared constant."""
        # The noise and the window are equally well known in every model, so they cancel.
        counted = self.parameters.at(self.parameters.free)
        counted.markers[:, LOG_NOISE] = counted.shared[LOGIT_SHARE:] = False
        entries = np.flatnonzero(counted.vector)
        root = cholesky(self.precision[np.ix_(entries, entries)], check_finite=False)
        prior_precision = prior(len(self.parameters.markers))[1][entries]
        narrowing = np.log(np.diag(root) / np.sqrt(prior_precision)).sum()
        # Exchanging the sub-populations gives a second, equal mode.
        return self.point.value - narrowing + np.log(2) * self.parameters.split.any()

    @cached_property
    def covariance(self) -> np.ndarray:
        """The posterior covariance of the parameter vector, 0 for entries that are not free."""
        free = np.ix_(self.parameters.free, self.parameters.free)
        inverse = lapack.dpotri(cholesky(self.precision[free], check_finite=False))[0]
        covariance = np.zeros_like(self.precision)
        covariance[free] = inverse + np.triu(inverse, 1).T
        return covariance


def climb(
    likelihood: Likelihood,
    start: Parameters,
    *,
    steps: int = 100,
    tolerance: float = 0.01,
    weights: np.ndarray | None = None,
) -> Mode:
    """Maximise the log posterior until a step gains less than `tolerance`.

    Given `weights`, subjects stay where those put them, as in the M step of EM.
    """
    point = likelihood(start, weights)
    trace = [point.value]
    for done in range(0, steps, ROUND):
        point, gains, converged = _round(
            likelihood, point, min(ROUND, steps - done), tolerance, weights
        )
        trace += gains
        if converged:
            break
    return Mode(likelihood, point, trace, converged)


def _round(
    likelihood: Likelihood,
    start: Evaluation,
    steps: int,
    tolerance: float,
    weights: np.ndarray | None,
) -> tuple[Evaluation, list[float], bool]:
    """L-BFGS in coordinates that make the posterior roughly spherical."""
    origin, free = start.parameters.vector, start.parameters.free
    precision = information(likelihood, start, fixed=weights is not None)
    root = cholesky(precision[np.ix_(free, free)], check_finite=False)
    best, trace = start, []

    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        point = start
        if position.any():
            vector = origin.copy()
            vector[free] += solve_triangular(root, position, check_finite=False)
            point = likelihood(start.parameters.at(vector.clip(-LIMIT, LIMIT)), weights)
        if point.value > best.value:
            best = point
            trace.append(point.value)
        slope = solve_triangular(root, point.gradient[free], trans="T", check_finite=False)
        return -point.value, -slope

    options = {"maxiter": steps, "ftol": tolerance / max(abs(start.value), 1), "maxcor": ROUND}
    outcome = minimize(loss, np.zeros(free.sum()), jac=True, method="L-BFGS-B", options=options)
    stalled = best.value - start.value < tolerance
    return best, trace, bool(outcome.success or stalled)
