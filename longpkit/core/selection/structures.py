"""The prior over which terms are in the model."""

from collections.abc import Collection, Mapping
from functools import cache
from math import inf, lgamma, log

from scipy.special import logit

from longpkit.core.gp.model.kernels import Constant
from longpkit.core.gp.model.terms import Term

# A set of terms, as one bit for each.
Structure = int

# The prior inclusion probability is worth this many covariates of evidence about their rate.
CONCENTRATION = 6.0
# Odds that a covariate which matters has a given product, and its own main term.
PRODUCT_ODDS, MAIN_ODDS = 4.0, 2.0


class StructurePrior:
    """Covariates matter at a rate with a beta prior. One that matters has a non-empty set of its
    terms. A product belongs to its last covariate that is not forced, and is possible only while
    its other covariate matters. A term in `tossed` belongs to none, and is in half of the time.
    `rates` replace the common `chance` for some covariates."""

    def __init__(
        self,
        terms: list[Term],
        subject: str,
        forced: list[str],
        chance: float,
        tossed: Collection[Term] = (),
        rates: Mapping[str, float] | None = None,
    ) -> None:
        self._forced, self._chance = {*forced, subject}, chance
        bounded = {name: min(max(rate, 0.02), 0.9) for name, rate in (rates or {}).items()}
        self._tilts = {name: logit(rate) - logit(chance) for name, rate in bounded.items()}
        self.always: Structure = 0
        self.owned: dict[str, Structure] = {}
        self._needs: dict[str, list[tuple[Structure, set[str]]]] = {}
        for place, term in enumerate(terms):
            names, bit = term.covariates, 1 << place
            if term in tossed:
                continue
            given = names[0] in self._forced or isinstance(term.kernels[0], Constant)
            if given and len(names) == 1:
                self.always |= bit
                continue
            free = [name for name in names if name not in self._forced]
            owner = (free or names[:1])[-1]
            self.owned[owner] = self.owned.get(owner, 0) | bit
            self._needs.setdefault(owner, []).append((bit, set(names) - {owner}))
        self.log_probability = cache(self._log_probability)

    def _log_probability(self, structure: Structure) -> float:
        """Up to a constant."""
        present = self._forced | {name for name, bits in self.owned.items() if structure & bits}
        inside, outside = len(present - self._forced), len(self.owned.keys() - present)
        total = lgamma(CONCENTRATION * self._chance + inside)
        total += lgamma(CONCENTRATION * (1 - self._chance) + outside)
        total += sum(tilt for name, tilt in self._tilts.items() if name in present)
        for name in self.owned.keys() & present:
            all_sets = 1.0
            for bit, others in self._needs[name]:
                odds = (PRODUCT_ODDS if others else MAIN_ODDS) * (others <= present)
                all_sets *= 1 + odds
                if structure & bit:
                    total += log(odds) if odds else -inf
            total -= log(all_sets if name in self._forced else all_sets - 1)
        return total
