"""Climbing to a mode of the posterior, and weighing the model found there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longpkit.core.dpmost.curvature import Curvature
from longpkit.core.dpmost.likelihood import Evaluation, Likelihood
from longpkit.core.dpmost.parameters import Parameters

# Steps are rescaled this often, since the curvature changes on the way.
ROUND = 15
# No standardised value moves further than this in one step.
LONGEST_STEP = 0.7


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
    def curvature(self) -> Curvature:
        """The normal approximation to the posterior."""
        return Curvature(self.likelihood, self.point)

    @cached_property
    def evidence(self) -> float:
        """Laplace's approximation to the log marginal likelihood, up to a shared constant."""
        return self.point.value - self.curvature.narrowing


def climb(
    likelihood: Likelihood,
    start: Parameters,
    boxes: np.ndarray | None = None,
    *,
    steps: int = 90,
    tolerance: float = 0.02,
) -> Mode:
    """Maximise the log posterior by L-BFGS, until a step promises less than `tolerance`."""
    point = likelihood(start, boxes)
    trace = [point.value]
    history: list[tuple[np.ndarray, np.ndarray]]
    for step in range(steps):
        if step % ROUND == 0:
            curvature, history = Curvature(likelihood, point), []
        direction = _direction(point.gradient, curvature, history)
        if (promise := direction @ point.gradient / 2) < tolerance:
            return Mode(likelihood, point, trace, True)
        direction *= min(1, LONGEST_STEP / np.abs(direction).max())
        for _ in range(4):
            trial = likelihood(
                point.parameters.at(point.parameters.vector + direction), point.boxes
            )
            if trial.value > point.value:
                break
            direction /= 3
        else:
            # What is left to gain is hidden by the error of the quadrature.
            return Mode(likelihood, point, trace, promise < 1)
        if direction @ (change := point.gradient - trial.gradient) > 0:
            history.append((direction, change))
        point = trial
        trace.append(point.value)
    return Mode(likelihood, point, trace, False)


def _direction(
    gradient: np.ndarray, curvature: Curvature, history: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """The two loops of L-BFGS, round the Gauss-Newton covariance."""
    shares = []
    for step, change in reversed(history):
        shares.append(step @ gradient / (step @ change))
        gradient = gradient - shares[-1] * change
    direction = curvature.times(gradient)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        direction += step * (share - change @ direction / (step @ change))
    return direction
