"""Central composite design: a few weighted points round each mode (Rue et al. 2009)."""

from functools import cache
from itertools import combinations, count

import numpy as np

from longpkit.core.gp.inference.density import Landscape, Peak
from longpkit.core.gp.inference.weights import normalised
from longpkit.core.gp.solver.algebra import Array

STRETCH = 1.1


def ccd_points(landscape: Landscape, peaks: list[Peak]) -> tuple[Array, Array]:
    """Scores by (point, parameter), and weights that sum to 1."""
    size = landscape.dimensions
    if not size:
        return np.empty((1, 0)), np.ones(1)
    eye = np.eye(size)
    shell = STRETCH * np.vstack([_corners(size), np.sqrt(size) * eye, -np.sqrt(size) * eye])
    # With this area on the shell, the design integrates a Gaussian's variance exactly.
    log_area = size * STRETCH**2 / 2 - np.log(len(shell) * (STRETCH**2 - 1))
    points, weights, masses = [], [], []
    for peak in peaks:
        # Two SDs out, a Gaussian has dropped by 2. Rescale each half axis to match.
        probes = peak.center + 2 * np.vstack([peak.axes.T, -peak.axes.T])
        drop = np.maximum(peak.log_density - landscape(probes), 1e-3)
        up, down = np.clip(np.sqrt(2 / drop), 0.3, 2).reshape(2, size)
        skewed = shell * np.where(shell > 0, up, down)
        points += [peak.center[None], peak.center + skewed @ peak.axes.T]
        on_shell = landscape(points[-1]) + log_area
        weights.append(normalised(np.r_[peak.log_density, on_shell]))
        masses.append(peak.log_mass + np.log((up + down) / 2).sum())
    shares = normalised(np.array(masses))
    return np.vstack(points), np.concatenate([s * w for s, w in zip(shares, weights, strict=True)])


def ccd_design(landscape: Landscape) -> tuple[Array, Array]:
    """The points round all the modes, without those that weigh nothing."""
    z, weights = ccd_points(landscape, landscape.peaks())
    return z[weights > 1e-9], normalised(np.log(weights[weights > 1e-9]))


@cache
def _corners(size: int) -> Array:
    """A two-level fractional factorial of resolution V, from Walsh functions."""
    chosen: list[int] = []
    aliased = {0}
    for index in count(1):
        if index not in aliased:
            aliased |= {index, *(index ^ a for a in chosen)}
            aliased |= {index ^ a ^ b for a, b in combinations(chosen, 2)}
            chosen.append(index)
        if len(chosen) == size:
            break
    runs = np.arange(2 ** chosen[-1].bit_length())
    return 1.0 - 2.0 * (np.bitwise_count(runs[:, None] & np.array(chosen)) % 2)
