"""Residuals of counts and successes that are normal if the model is right (Dunn and Smyth 1996)."""

import numpy as np
from scipy.special import ndtri

from longpkit.core.gp.likelihoods.base import Cells
from longpkit.core.gp.likelihoods.discrete import Binomial, Discrete
from longpkit.core.gp.solver.algebra import Array

_GROWTH = 1.05


def quantile_residuals(
    likelihood: Discrete, cells: Cells, f: Array, dispersion: float, rng: np.random.Generator
) -> Array:
    """Each cell's place in its distribution under the latent value `f`, as a normal score. Ties
    are broken at random."""

    def chance(values: Array) -> Array:
        return np.exp(likelihood.log_probability(cells._replace(value=values), f, dispersion))

    y, bounded = cells.value, isinstance(likelihood, Binomial)
    top = cells.base if bounded else 1000 * (1 + y + cells.base * 2**f)
    # Values near a cell's own or near an end are summed one by one, and the rest in wider bins.
    steps = np.unique(np.floor(_GROWTH ** np.arange(np.log(top.max()) / np.log(_GROWTH) + 2)))
    sides = []
    for sign, room in ((-1, y), (1, top - y)):
        near = np.minimum(np.r_[0, steps][:, None], np.floor(room))
        edges = np.sort(np.vstack([near, np.floor(room) - near]), axis=0)
        middles = np.minimum((edges[:-1] + 1 + edges[1:]) / 2, edges[1:])
        sides.append((np.diff(edges, axis=0) * chance(y + sign * middles)).sum(0))
    (below, above), own = sides, chance(y)
    # Far out in a tail, the bins can miss all the mass. Then only the side is known.
    lost = below + own + above < 0.5
    place = (below + rng.random(len(y)) * own) / np.where(lost, 1, below + own + above)
    return ndtri(np.where(lost, likelihood.shown(cells) > f, place).clip(1e-9, 1 - 1e-9))
