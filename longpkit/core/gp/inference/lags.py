"""The distribution of subjects' lags, which is learned along with them."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammainc, gammaincinv, gammaln, ndtr, ndtri

from longpkit.core.gp.model.kernels import Onset
from longpkit.core.gp.solver.algebra import Array

# The SD of the log of the lags' size over the stated one, which is seldom more than a guess.
SIZE_SPREAD = 0.5
# Lags before an event are gamma, with these shapes and prior weights: from exponential to nearly
# alike. If they could only be exponential, a lag that all share would be taken for a short one.
SHAPES, SHAPE_PRIOR = (1.0, 4.0, 16.0, 64.0), (0.7, 0.1, 0.1, 0.1)


class Lags(NamedTuple):
    """Lags of this `onset`, whose size is exp(`reach`) times the stated one."""

    onset: Onset
    reach: float = 0.0
    evenness: int = 0  # the place in `SHAPES`

    @property
    def size(self) -> float:
        return float(self.onset.size * np.exp(self.reach))

    @property
    def log_prior(self) -> float:
        return float(np.log(SHAPE_PRIOR[self.evenness]) - (self.reach / SIZE_SPREAD) ** 2 / 2)

    def nearby(self, rng: np.random.Generator) -> Lags:
        """A symmetric offer."""
        evenness = self.evenness + int(rng.integers(-1, 2)) * (self.onset.kind == "before")
        reach = self.reach + 0.25 * rng.standard_normal()
        return Lags(self.onset, reach, min(max(evenness, 0), len(SHAPES) - 1))

    def log_density(self, lags: Array) -> float:
        """Of them all, up to a constant."""
        if self.onset.kind != "before":
            return float(-((lags / self.size) ** 2 / 2 + self.reach).sum())
        if (lags <= 0).any():
            return -np.inf
        shape = SHAPES[self.evenness]
        x = lags * shape / self.size
        return float((shape * np.log(x) - x - np.log(lags) - gammaln(shape)).sum())

    def scores(self, lags: Array) -> Array:
        """The lags as standard normal scores."""
        if self.onset.kind != "before":
            return lags / self.size
        shape = SHAPES[self.evenness]
        return ndtri(gammainc(shape, lags.clip(0) * shape / self.size)).clip(-7, 7)

    def at(self, scores: Array) -> Array:
        """The lags with these scores."""
        if self.onset.kind != "before":
            return scores * self.size
        shape = SHAPES[self.evenness]
        return gammaincinv(shape, ndtr(scores.clip(-7, 7))) * self.size / shape
