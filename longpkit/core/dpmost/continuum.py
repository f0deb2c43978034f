"""Are two sub-populations apart, or two halves of one cloud of subjects?

Subjects can vary in ways that the model lacks, and cutting them in two then always fits better.
So each subject is placed on the line from one group's curves to the other's, and the places are
tested for two heaps against one.
"""

from itertools import product

import numpy as np

from longpkit.core.dpmost.optimise import Mode

# The two sub-populations are at -1 and 1.
LINE = np.linspace(-4, 4, 25)
SPREAD_PENALTY = 4.0


def closest_pair(mode: Mode) -> tuple[int, int]:
    """The two sub-populations whose subjects are hardest to tell apart."""
    roots = np.sqrt(mode.point.membership)
    roots /= np.linalg.norm(roots, axis=0) + 1e-300
    overlap = np.where(np.tri(roots.shape[1], dtype=bool), -1, roots.T @ roots)
    first, second = np.unravel_index(overlap.argmax(), overlap.shape)
    return int(first), int(second)


def separation(mode: Mode) -> float:
    """The log likelihood ratio of two heaps over one, for the closest two sub-populations."""
    parameters, pair = mode.parameters, list(closest_pair(mode))
    line = parameters.regrouped([0] * len(LINE))
    line.shapes[:] = np.array([1 - LINE, 1 + LINE]).T / 2 @ parameters.shapes[:, pair]
    shares = parameters.shares[pair]
    along = mode.likelihood(line).joint + np.log(len(LINE) * shares.sum())
    others = np.logaddexp.reduce(np.delete(mode.point.joint, pair, axis=1), axis=1, initial=-np.inf)
    peak = np.maximum(along.max(axis=1), others)
    along, others = np.exp(along - peak[:, None]), np.exp(others - peak)

    def best(priors: list[np.ndarray]) -> float:
        return np.log(np.array(priors) @ along.T + others + 1e-300).sum(axis=1).max()

    def two(sd: float) -> np.ndarray:
        return shares / shares.sum() @ [_heap(-1, sd, sd), _heap(1, sd, sd)]

    # One heap may be lopsided. Two may have a spread, up to a quarter of the distance between
    # them, but then they can mimic one, and must win clearly.
    widths = np.geomspace(0.3, 2.5, 8)
    one = best([_heap(*x) for x in product(np.linspace(-1, 1, 7), widths, widths)])
    return max(best([two(0.01)]), best([two(sd) for sd in (0.2, 0.35, 0.5)]) - SPREAD_PENALTY) - one


def _heap(centre: float, left: float, right: float) -> np.ndarray:
    weights = np.exp(-(((LINE - centre) / np.where(centre > LINE, left, right)) ** 2) / 2)
    return weights / weights.sum()
