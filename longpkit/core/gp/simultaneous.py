"""When a curve is clearly not zero, judged by a band that holds along all of it at once."""

from itertools import pairwise

import numpy as np
from scipy.special import ndtr

from longpkit.core.gp.solver.algebra import Array

MISSES = 0.05

type Stretch = tuple[float, float, int]  # from, to, and the curve's sign


def half_widths(variance: Array, neighbours: Array) -> Array:
    """A simultaneous 95% band for normal curves, from their variance by (curve, point) and the
    covariance of each point with the next.

    A standardised curve leaves ±c with a probability of at most 2Φ(-c) + L exp(-c²/2) / π, where
    L adds up the angles between neighbouring points (Hotelling's tube formula).
    """
    sd = np.sqrt(variance.clip(0))
    known = sd > 1e-6 * sd.max(-1, keepdims=True)
    both = known[..., 1:] & known[..., :-1]
    alike = np.divide(neighbours, sd[..., 1:] * sd[..., :-1], np.ones(both.shape), where=both)
    length = np.arccos(np.abs(alike).clip(0, 1)).sum(-1, keepdims=True)
    c = np.full(length.shape, 2.0)
    for _ in range(8):
        c += np.log((2 * ndtr(-c) + length / np.pi * np.exp(-(c**2) / 2)) / MISSES) / (c + 0.3)
    return c * sd


def clear_stretches(axis: Array, curve: Array, half_width: Array) -> list[Stretch]:
    """The runs of points at which the band excludes zero."""
    curve = np.asarray(curve)
    sign = np.sign(curve) * (np.abs(curve) > np.asarray(half_width) + 1e-6 * np.abs(curve).max())
    edges = np.flatnonzero(np.diff(sign, prepend=2, append=2))
    runs = pairwise(edges)
    return [(float(axis[a]), float(axis[b - 1]), int(sign[a])) for a, b in runs if sign[a]]
