"""A moment prior (Johnson and Rossell 2010): a term that is in the model must show.

A Gaussian process often draws a nearly flat function, which data cannot tell from no function.
Weighting each draw by its variance over the rows removes those. The marginal likelihood then gains
a factor: the posterior mean of that variance, over its prior mean.
"""

from collections.abc import Collection

import numpy as np

from longpkit.core.gp.model.terms import Term
from longpkit.core.gp.solver import algebra, marginal
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.covariance import Covariance

# Coarser than a fit's. It moves a log likelihood by about 0.01, far below the Monte Carlo error.
TOLERANCE = 1e-2


class Visibility:
    """The moment prior of those `terms` that reach across subjects."""

    def __init__(self, covariance: Covariance, terms: Collection[Term]) -> None:
        self._covariance = covariance
        self._counted = np.array([part.term in terms for part in covariance.across], bool)

    def weigh(self, thetas: Array, bars: Array) -> Array:
        """By (2, draw): the log likelihood, and the log factor if the former is above its bar.
        Each term's factor is taken alone, as if terms were independent in the posterior."""
        c = self._covariance
        return marginal.weigh(
            c.pairs, c.blocks, c.shared, c.y, thetas, TOLERANCE, self._counted, bars
        )


def prior_variances(covariance: Covariance) -> dict[Term, float]:
    """Each shared term's expected variance over the rows, with all its parameters at 1."""
    ones = np.ones(len(covariance.model.parameters))
    columns, first = algebra.shared_columns(covariance.shared, ones, TOLERANCE)
    spans = zip(covariance.across, first, first[1:], strict=False)
    return {part.term: columns[:, start:end].var(0).sum() for part, start, end in spans}
