"""Adaptive importance sampling: weighted posterior points, and a proposal that has learned them."""

import numpy as np

from longpkit.core.gp.inference.density import Landscape
from longpkit.core.gp.inference.proposal import Mixture, first_proposal
from longpkit.core.gp.inference.weights import effective_size, log_sum, normalised, thin
from longpkit.core.gp.solver.algebra import Array

# Draws per effective point beyond which the cloud stops growing.
MAX_WASTE = 40


class Cloud:
    """All the points drawn so far, each weighted against the blend of all proposals so far."""

    def __init__(self, landscape: Landscape, rng: np.random.Generator) -> None:
        self.landscape, self.rng = landscape, rng
        self.proposal = first_proposal(landscape, landscape.summit, landscape.ridges)
        self.z = np.empty((0, landscape.dimensions))
        self._log_posterior, self._log_drawn = np.empty(0), np.empty(0)
        self._batches: list[tuple[list[Mixture], int]] = []

    @property
    def weights(self) -> Array:
        return normalised(self._log_posterior - self._log_drawn)

    def grow_to(self, size: float) -> None:
        """Adapt and draw until the effective sample size is reached."""
        while len(self.z) < MAX_WASTE * size:
            count = 60 + 10 * self.landscape.dimensions
            if len(self.z):
                lacking = size / effective_size(self.weights) - 1
                if lacking <= 0:
                    return
                self.adapt()
                count = max(count, int(len(self.z) * min(lacking, 1)))
            self.draw(count)

    def propose(self, count: int) -> Array:
        z = np.empty((count, self.landscape.dimensions))
        for mixture in self.proposal:
            z[:, mixture.members] = mixture.draw(self.rng, count)
        return z

    def draw(self, count: int) -> tuple[Array, Array]:
        """Add independent points from the proposal. Returns them and their log posterior."""
        z = self.propose(count)
        log_posterior = self.landscape(z)
        earlier = np.logaddexp(self._log_drawn, _log_drawn(self.proposal, count, self.z))
        self._batches.append((self.proposal, count))
        drawn = log_sum(np.array([_log_drawn(*batch, z) for batch in self._batches]))
        self.z, self._log_drawn = np.vstack([self.z, z]), np.r_[earlier, drawn]
        self._log_posterior = np.r_[self._log_posterior, log_posterior]
        return z, log_posterior

    def adapt(self) -> None:
        """Move the proposal towards the weighted points."""
        kept, weights = thin(self.weights, 1500, self.z[:, -1])
        self.proposal = [mixture.refitted(self.z[kept], weights) for mixture in self.proposal]


def _log_drawn(proposal: list[Mixture], count: int, z: Array) -> Array:
    return np.log(count) + sum(mixture.log_density(z) for mixture in proposal)
