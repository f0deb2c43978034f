"""MCMC over which terms are in the model, together with their hyperparameters.

A term that is out has variance 0. A birth draws its parameters from their priors, so births and
deaths are judged on the likelihood ratio and the structure's prior. A move that passes must then
pass on the ratio of the moment prior's factors, which cost more (delayed acceptance).
"""

import numpy as np

from longpkit.core.gp.inference.density import Landscape
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.selection.structures import Structure, StructurePrior
from longpkit.core.selection.visibility import TOLERANCE, Visibility

CHAINS = 4


class BirthDeath:
    """Four chains over the terms of one large model. `held` terms are never born or killed."""

    def __init__(
        self,
        landscape: Landscape,
        prior: StructurePrior,
        visibility: Visibility,
        rng: np.random.Generator,
    ) -> None:
        self.landscape, self.prior, self.rng = landscape, prior, rng
        self._log_factor = visibility.log_factor
        model, free = landscape.model, landscape.scores.free
        self._variances = [model.parameters.index(term.variance) for term in model.terms]
        groups = [[term.variance, *term.lengthscales] for term in model.terms] + [
            ["noise_variance"]
        ]
        self._groups = np.array([np.isin(model.parameters, group)[free] for group in groups], float)
        self._strides = np.r_[np.full(len(model.terms), 0.7), 0.07]
        self.held: Structure = prior.always
        # Effects that only show together are lost to a chain that starts small.
        self.structures = [(1 << len(model.terms)) - 1] * CHAINS
        self.z = (
            landscape.typical()
            + 0.5 * rng.standard_normal((CHAINS, 1)) * self._strides @ self._groups
        )
        self.restart()

    def restart(self) -> None:
        """Take note of structures that were changed from outside."""
        thetas = self._thetas(self.structures, self.z)
        self._likelihood = self.landscape.covariance.log_likelihoods(thetas, TOLERANCE)
        self._shown = [self._log_factor(theta) for theta in thetas]

    def sweep(self, effort: Array, tune: bool) -> None:
        """Offer each term a birth or death with probability `effort`, then move the parameters."""
        terms = len(self._variances)
        movable = [t for t in range(terms) if not self.held >> t & 1]
        for t in self.rng.permutation(movable).tolist():
            if self.rng.random() < effort[t]:
                self._flip([[t]] * CHAINS)
        for _ in range(len(movable) // 3):
            self._flip([self._swap(structure, movable) for structure in self.structures])
        for group in [terms, *np.flatnonzero(self.rng.random(terms) < 0.5).tolist(), terms]:
            self._stride(group, tune)

    def _swap(self, structure: Structure, movable: list[int]) -> list[int]:
        """One term that is in and one that is out. The reverse swap is exactly as likely."""
        sides = [[t for t in movable if structure >> t & 1 == side] for side in (0, 1)]
        return [side[self.rng.integers(len(side))] for side in sides] if all(sides) else []

    def _flip(self, flips: list[list[int]]) -> None:
        odds = self.prior.log_probability
        offered = [
            old ^ sum(1 << t for t in flip)
            for old, flip in zip(self.structures, flips, strict=True)
        ]
        gain = np.array(
            [odds(new) - odds(old) for old, new in zip(self.structures, offered, strict=True)]
        )
        redrawn = np.array([self._groups[flip].any(0) for flip in flips])
        z = np.where(redrawn, self.rng.standard_normal(self.z.shape), self.z)
        self._accept(offered, z, gain, np.isfinite(gain) & np.array([bool(flip) for flip in flips]))

    def _stride(self, group: int, tune: bool) -> None:
        noise = group == len(self._variances)
        active = np.array([noise or bool(structure >> group & 1) for structure in self.structures])
        if active.any():
            step = (
                self._strides[group] * self._groups[group] * self.rng.standard_normal(self.z.shape)
            )
            gain = (self.z**2 - (self.z + step) ** 2).sum(1) / 2
            accepted = self._accept(self.structures, self.z + step, gain, active)
            if tune:
                self._strides[group] *= np.exp(0.6 * (accepted[active].mean() - 0.4))

    def _accept(self, offered: list[Structure], z: Array, gain: Array, active: Array) -> Array:
        thetas, likelihood = self._thetas(offered, z), np.full(CHAINS, -np.inf)
        likelihood[active] = self.landscape.covariance.log_likelihoods(thetas[active], TOLERANCE)
        slack = self.rng.standard_exponential((2, CHAINS))
        accepted = likelihood + gain + slack[0] > self._likelihood
        for c in np.flatnonzero(accepted):
            shown = self._log_factor(thetas[c])
            accepted[c] = shown + slack[1, c] > self._shown[c]
            if accepted[c]:
                self.structures[c], self.z[c] = offered[c], z[c]
                self._likelihood[c], self._shown[c] = likelihood[c], shown
        return accepted

    def _thetas(self, structures: list[Structure], z: Array) -> Array:
        thetas = self.landscape.scores.values(z)
        thetas[:, self._variances] *= self.switches(structures)
        return thetas

    def switches(self, structures: list[Structure]) -> Array:
        """Whether each term is in, by (chain, term)."""
        return np.array([[s >> t & 1 for t in range(len(self._variances))] for s in structures])
