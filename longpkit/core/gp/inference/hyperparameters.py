"""Everything that is learned about one model's hyperparameters, computed when first asked for."""

from functools import cached_property
from zlib import crc32

import numpy as np

from longpkit.core.gp.inference.ccd import ccd_design
from longpkit.core.gp.inference.crossval import CrossValidation, Scheme, Score
from longpkit.core.gp.inference.density import Landscape
from longpkit.core.gp.inference.importance import Cloud
from longpkit.core.gp.inference.propagation import corrections, settled
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.covariance import Covariance
from longpkit.errors import InputError


def random_stream(seed: int, *purpose: str) -> np.random.Generator:
    """A generator that depends on the seed and the purpose, and not on what ran before."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    return np.random.default_rng([seed, *(crc32(word.encode()) for word in purpose)])


class Inference:
    """One model of one target. Selection scores it roughly first, and refines it on demand.

    The data's sites are kept if it has any, and are otherwise made for this model.
    """

    def __init__(self, model: Model, data: Observations, seed: int) -> None:
        kept = data.sites is not None
        self.landscape = Landscape(Covariance(model, data)) if kept else settled(model, data)
        self.model, self.data, self.seed = model, self.landscape.covariance.data, seed
        self.rng = random_stream(seed, model.name)
        self.validation = CrossValidation(self.landscape)
        self._lots = np.empty(0)

    @cached_property
    def cloud(self) -> Cloud:
        return Cloud(self.landscape, self.rng)

    def score(self, scheme: Scheme, points: int) -> Score:
        """Cross-validate on about this many posterior points."""
        if not self.landscape.dimensions:
            return self.validation.score(scheme, np.empty((1, 0)), np.ones(1), sampled=False)
        self.cloud.grow_to(points)
        return self.validation.score(scheme, *self._subset(points))

    def densities(self, points: int | None = None) -> Array:
        """By (LOO or SCV, row), from about so many posterior points, or else from the CCD."""
        schemes: tuple[Scheme, ...] = ("loo", "scv")
        if points:
            scores = [self.score(scheme, points) for scheme in schemes]
        else:
            design = ccd_design(self.landscape)
            scores = [self.validation.score(scheme, *design, sampled=False) for scheme in schemes]
        return [score.density for score in scores] + corrections(self.landscape)

    def _subset(self, points: int) -> tuple[Array, Array]:
        """Points kept with a chance that grows with their weight. Each keeps its lot, so a larger
        subset reuses a smaller one's work. Light points are kept often: folds need the tails."""
        weights = self.cloud.weights
        self._lots = np.r_[self._lots, self.rng.random(len(weights) - len(self._lots))]
        appeal = weights**0.7
        chance = np.minimum(1.5 * points * appeal / appeal.sum(), 1)
        kept = self._lots < chance
        reweighted = weights[kept] / chance[kept]
        return self.cloud.z[kept], reweighted / reweighted.sum()
