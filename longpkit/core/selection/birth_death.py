"""MCMC over which terms are in the model, together with their hyperparameters.

A term that is out has variance 0. A birth draws its parameters from their priors, so births and
deaths are judged on the likelihood ratio and the structure's prior. A move that passes must then
pass on the ratio of the moment prior's factors, which cost more (delayed acceptance).
"""

from functools import cache
from math import inf

import numpy as np

from longpkit.core.gp.inference.density import Landscape
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.selection.structures import Structure, StructurePrior
from longpkit.core.selection.visibility import Visibility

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
        self._weigh = visibility.weigh
        model, free = landscape.model, landscape.scores.free
        self._variances = [model.parameters.index(term.variance) for term in model.terms]
        groups = [[term.variance, *term.lengthscales] for term in model.terms] + [
            ["noise_variance"]
        ]
        self._groups = np.array([np.isin(model.parameters, group)[free] for group in groups], float)
        self._scores_of = cache(lambda terms: self.switches([terms])[0] @ self._groups[:-1])
        self._mask = cache(self._zero_if_out)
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
        self._likelihood, self._shown = self._weigh(thetas, np.full(CHAINS, -inf)).tolist()

    def sweep(self, effort: Array, tune: bool) -> None:
        """Offer each term a birth or death with probability `effort`, then move the parameters."""
        terms = len(self._variances)
        movable = [t for t in range(terms) if not self.held >> t & 1]
        offered = (self.rng.random(terms) < effort).tolist()
        for t in self.rng.permutation(movable).tolist():
            if offered[t]:
                self._flip([1 << t] * CHAINS, self._groups[t])
        for lots in self.rng.random((len(movable) // 3, CHAINS, 2)).tolist():
            flips = [_swap(s, movable, lot) for s, lot in zip(self.structures, lots, strict=True)]
            self._flip(flips, np.array([self._scores_of(flip) for flip in flips]))
        for group in [terms, *np.flatnonzero(self.rng.random(terms) < 0.5).tolist(), terms]:
            self._stride(group, tune)

    def _flip(self, flips: list[Structure], redrawn: Array) -> None:
        """Offer each chain its structure with these terms switched, and their scores drawn anew."""
        odds, offered, gain = self.prior.log_probability, [], []
        for structure, flip in zip(self.structures, flips, strict=True):
            offered.append(structure ^ flip)
            gain.append(odds(structure ^ flip) - odds(structure) if flip else -inf)
        if max(gain) > -inf:
            z = np.where(redrawn, self.rng.standard_normal(self.z.shape), self.z)
            self._accept(offered, z, gain)

    def _stride(self, group: int, tune: bool) -> None:
        active = [group == len(self._variances) or s >> group & 1 for s in self.structures]
        if any(active):
            step = self._strides[group] * self._groups[group]
            z = self.z + step * self.rng.standard_normal(self.z.shape)
            gain = ((self.z**2 - z**2).sum(1) / 2).tolist()
            moved = self._accept(
                self.structures, z, [g if a else -inf for g, a in zip(gain, active, strict=True)]
            )
            if tune:
                self._strides[group] *= np.exp(0.6 * (moved / sum(active) - 0.4))

    def _accept(self, offered: list[Structure], z: Array, gain: list[float]) -> int:
        """Judge each chain's offer, unless its prior `gain` rules it out. Counts those taken."""
        active, moved = [c for c in range(CHAINS) if gain[c] > -inf], 0
        if not active:
            return 0
        thetas = self._thetas([offered[c] for c in active], z.take(active, 0))
        slack = self.rng.standard_exponential((2, CHAINS)).tolist()
        bars = np.array([self._likelihood[c] - gain[c] - slack[0][c] for c in active])
        for c, likelihood, shown in zip(active, *self._weigh(thetas, bars).tolist(), strict=True):
            if shown + slack[1][c] > self._shown[c]:
                self.structures[c], self.z[c], moved = offered[c], z[c], moved + 1
                self._likelihood[c], self._shown[c] = likelihood, shown
        return moved

    def _thetas(self, structures: list[Structure], z: Array) -> Array:
        thetas = self.landscape.scores.values(z)
        thetas *= np.array([self._mask(s) for s in structures])
        return thetas

    def _zero_if_out(self, structure: Structure) -> Array:
        mask = np.ones(len(self.landscape.scores.free))
        mask[self._variances] = self.switches([structure])[0]
        return mask

    def switches(self, structures: list[Structure]) -> Array:
        """Whether each term is in, by (chain, term)."""
        return np.array([[s >> t & 1 for t in range(len(self._variances))] for s in structures])


def _swap(structure: Structure, movable: list[int], lots: list[float]) -> Structure:
    """One term that is out and one that is in. The reverse swap is exactly as likely."""
    out = [t for t in movable if not structure >> t & 1]
    within = [t for t in movable if structure >> t & 1]
    if not (out and within):
        return 0
    return 1 << out[int(lots[0] * len(out))] | 1 << within[int(lots[1] * len(within))]
