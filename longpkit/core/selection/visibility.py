"""A moment prior (Johnson and Rossell 2010): a term that is in the model must show.

A Gaussian process often draws a nearly flat function, which data cannot tell from no function.
Weighting each draw by its variance over the rows removes those. The marginal likelihood then gains
a factor: the posterior mean of that variance, over its prior mean.
"""

from collections.abc import Collection

import numpy as np
from scipy.linalg.lapack import dposv

from longpkit.core.gp.model.terms import Term
from longpkit.core.gp.solver import algebra
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.covariance import Covariance

# Coarser than a fit's. It moves a log likelihood by about 0.01, far below the Monte Carlo error.
TOLERANCE = 1e-2


class Visibility:
    """The moment prior of those `terms` that reach across subjects."""

    def __init__(self, covariance: Covariance, terms: Collection[Term]) -> None:
        self._covariance = covariance
        self._counted = np.array([part.term in terms for part in covariance.across], bool)

    def log_factor(self, theta: Array) -> float:
        """Each term's factor is taken alone, as if terms were independent in the posterior."""
        covariance = self._covariance
        columns, first = algebra.shared_columns(covariance.shared, theta, TOLERANCE)
        rank = first[-1]
        if not rank:
            return 0.0
        owner = np.repeat(np.arange(len(self._counted)), first[1:] - first[:-1])
        centred = columns[:, :rank] - columns[:, :rank].sum(0) / len(columns)
        spread = centred.T @ centred * (owner == owner[:, None])

        columns[:, -1] = covariance.y
        packed, _ = algebra.block_factors(covariance.pairs, covariance.blocks, theta, 0.0)
        algebra.whiten(covariance.blocks, packed, columns)
        gram, eye = columns.T @ columns, np.eye(rank)
        uncertainty = dposv(gram[:rank, :rank] + eye, eye)[1]
        mean = uncertainty @ gram[:rank, -1]

        by_column = ((uncertainty + mean * mean[:, None]) * spread).sum(1), spread.diagonal()
        after, before = (np.bincount(owner, part, len(self._counted)) for part in by_column)
        shown = self._counted & (before > 1e-9)
        return float(np.log(after[shown] / before[shown]).sum())


def prior_variances(covariance: Covariance) -> dict[Term, float]:
    """Each shared term's expected variance over the rows, with all its parameters at 1."""
    ones = np.ones(len(covariance.model.parameters))
    columns, first = algebra.shared_columns(covariance.shared, ones, TOLERANCE)
    spans = zip(covariance.across, first, first[1:], strict=False)
    return {part.term: columns[:, start:end].var(0).sum() for part, start, end in spans}
