"""A moment prior (Johnson and Rossell 2010): a term that is in the model must show.

A Gaussian process often draws a nearly flat function, which data cannot tell from no function.
Weighting each draw by its variance over the rows removes those. The marginal likelihood then gains
a factor: the posterior mean of that variance, over its prior mean.
"""

from collections.abc import Collection
from math import isnan

import numpy as np

from longpkit.core.gp.model.terms import Term
from longpkit.core.gp.solver import algebra, marginal
from longpkit.core.gp.solver.algebra import Array, Blocks, Pairs, Shared, at, compiled
from longpkit.core.gp.solver.covariance import Covariance

# Coarser than a fit's. It moves a log likelihood by about 0.01, far below the Monte Carlo error.
TOLERANCE = 1e-2
_FLAT = 1e-9


class Visibility:
    """The moment prior of those `terms` that reach across subjects."""

    def __init__(self, covariance: Covariance, terms: Collection[Term]) -> None:
        self._covariance = covariance
        self._counted = np.array([part.term in terms for part in covariance.across], bool)

    def log_factor(self, theta: Array) -> float:
        """Each term's factor is taken alone, as if terms were independent in the posterior."""
        c = self._covariance
        found = _log_factor(c.pairs, c.blocks, c.shared, c.y, theta, self._counted)
        return self._from_whole(theta) if isnan(found) else found

    def _from_whole(self, theta: Array) -> float:
        """The same through K's own factor, for a U so wide that its square would cost more."""
        c, total = self._covariance, 0.0
        columns, first = algebra.shared_columns(c.shared, theta, TOLERANCE)
        columns[:, -1] = c.y
        white, _ = marginal.whiten_whole(c.pairs, c.blocks, c.shared, theta, TOLERANCE, columns)
        for term in np.flatnonzero(self._counted):
            span = slice(*first[term : term + 2])
            centred = columns[:, span] - columns[:, span].mean(0)
            if (before := (centred**2).sum()) > _FLAT:
                link = centred @ white[:, span].T
                after = before - np.vdot(link, link) + ((link @ white[:, -1]) ** 2).sum()
                total += np.log(after / before)
        return total


@compiled
def _log_factor(
    pairs: Pairs, blocks: Blocks, shared: Shared, y: Array, theta: Array, counted: Array
) -> float:
    """NaN if U is wide."""
    columns, first = algebra.shared_columns(shared, theta, TOLERANCE)
    rows, width = columns.shape
    if marginal.is_wide(rows, first[-1]):
        return np.nan
    core = marginal.bordered_core(pairs, blocks, columns.copy(), y, theta, TOLERANCE)[1]
    # With a last pivot of 1, the inverse's last row is minus the weights' mean, and the rows above
    # it are a root of their covariance.
    core[-1], inverse, total = 1.0, np.empty((width, width)), 0.0
    algebra.invert(core, np.int64(0), width, inverse)
    for term in range(len(counted)):
        start, size = first[term], (first[term + 1] - first[term]) * counted[term]
        centred, before, after = np.empty((size, rows)), 0.0, 0.0
        for a in range(size):
            mean = 0.0
            for i in range(rows):
                mean += columns[i, at(start + a)] / rows
            for i in range(rows):
                centred[a, i] = columns[i, at(start + a)] - mean
            for b in range(a + 1):
                spread, moment = 0.0, 0.0
                for i in range(rows):
                    spread += centred[a, i] * centred[b, i]
                for k in range(start + a, width):
                    moment += inverse[at(k), at(start + a)] * inverse[at(k), at(start + b)]
                before += spread * (a == b)
                after += spread * moment * (1 + (a != b))
        total += np.log(after / before) if before > _FLAT else 0.0
    return total


def prior_variances(covariance: Covariance) -> dict[Term, float]:
    """Each shared term's expected variance over the rows, with all its parameters at 1."""
    ones = np.ones(len(covariance.model.parameters))
    columns, first = algebra.shared_columns(covariance.shared, ones, TOLERANCE)
    spans = zip(covariance.across, first, first[1:], strict=False)
    return {part.term: columns[:, start:end].var(0).sum() for part, start, end in spans}
