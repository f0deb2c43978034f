"""A distribution that imitates a posterior: a product of Student-t mixtures.

Each shared term's lengthscale and variance are nearly independent of the rest, so each such group
has its own mixture. Small mixtures learn curved shapes from a few hundred points.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from longpkit.core.gp.inference.density import Landscape, Peak
from longpkit.core.gp.inference.weights import effective_size, normalised
from longpkit.core.gp.solver.algebra import Array

DEGREES = 8
# Each mixture's last component is wide and never adapts, so that no region is ever out of reach.
SCOUT_SHARE = 0.06


@dataclass(frozen=True, eq=False)
class Mixture:
    """Over the parameters `members`: component k has shares[k], centers[k] and shapes[k]."""

    members: Array
    shares: Array
    centers: Array
    shapes: Array

    @cached_property
    def _roots(self) -> Array:
        return np.linalg.cholesky(self.shapes)

    @cached_property
    def _form(self) -> tuple[Array, Array]:
        """Each component's 1 + distance² / ν as coefficients of `_products`, and its height."""
        size = len(self.members)
        inverse = np.linalg.inv(self._roots)
        affine = np.dstack([inverse, -inverse @ self.centers[..., None]])
        form = (affine.transpose(0, 2, 1) @ affine).reshape(len(affine), -1) / DEGREES
        form[:, -1] += 1
        constant = gammaln((DEGREES + size) / 2) - gammaln(DEGREES / 2)
        volume = self._roots.diagonal(0, 1, 2).prod(1) * (DEGREES * np.pi) ** (size / 2)
        return form, np.exp(constant) * self.shares / volume

    def _products(self, z: Array) -> Array:
        """All products of two among a point's coordinates and 1, by (product, point)."""
        padded = np.vstack([z.T[self.members], np.ones(len(z))])
        return (padded[:, None] * padded).reshape(len(padded) ** 2, len(z))

    def _by_component(self, products: Array) -> Array:
        form, heights = self._form
        return heights[:, None] * (form @ products) ** (-(DEGREES + len(self.members)) / 2)

    def log_density(self, z: Array) -> Array:
        return np.log(self._by_component(self._products(z)).sum(0))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        which = np.searchsorted(np.cumsum(self.shares[:-1]), rng.random(count))
        units = rng.standard_normal((count, len(self.members)))
        units *= np.sqrt(DEGREES / rng.chisquare(DEGREES, (count, 1)))
        return self.centers[which] + np.einsum("nij,nj->ni", self._roots[which], units)

    def refitted(self, z: Array, weights: Array, steps: int = 3) -> Mixture:
        """EM steps towards weighted points. Present values count as a few points of evidence."""
        mixture, size = self, len(self.members)
        products, counts = self._products(z), weights * effective_size(weights)
        inertia = np.r_[np.full(len(self.shares) - 1, 2.0 + size), 1e9][:, None]
        for _ in range(steps):
            parts = mixture._by_component(products)
            sums = ((parts * (counts / parts.sum(0))) @ products.T).reshape(-1, size + 1, size + 1)
            owned, first, second = sums[:, -1, -1:], sums[:, :-1, -1], sums[:, :-1, :-1]
            totals = owned + inertia
            centers = (first + inertia * self.centers) / totals
            second = second + inertia[..., None] * (self.shapes + _outer(self.centers))
            shapes = second / totals[..., None] - _outer(centers)
            mixture = Mixture(self.members, _shares(owned[:-1, 0]), centers, shapes)
        return mixture


def first_proposal(landscape: Landscape, peak: Peak, ridges: list[Peak]) -> list[Mixture]:
    """Mixtures that cover the peak, the ridges that lead from it, and each prior."""
    place = np.cumsum(landscape.scores.free) - 1
    rest, mixtures = np.ones(landscape.dimensions, bool), []
    for part in landscape.covariance.across:
        own = [i for i in {*part.lengthscale, part.variance} if landscape.scores.free[i]]
        if part.lengthscale and own:
            members = np.sort(place[own])
            rest[members] = False
            center, shape = _marginal(peak, members)
            longest = np.linalg.eigh(shape)
            reach = longest.eigenvectors[:, -1] * np.sqrt(longest.eigenvalues[-1]) * 0.7
            parts = [(center - reach, shape), (center + reach, shape), (center, 2.5 * shape)]
            scout = np.zeros(len(members)), np.eye(len(members))
            mixtures.append(_mixture(members, np.ones(3), [*parts, scout]))
    if rest.any():
        members = np.flatnonzero(rest)
        center, shape = _marginal(peak, members)
        parts = [(center, shape), (center, 2.5 * shape), *(_marginal(r, members) for r in ridges)]
        masses = np.array([peak.log_mass - 1.0] * 2 + [ridge.log_mass for ridge in ridges])
        scout = center / 2, np.eye(len(members)) * 0.7
        if landscape.scores.free[-1]:
            # The data pin down the noise, so drawing it from its prior would be wasted.
            noisiest = max(parts, key=lambda part: part[0][-1])
            scout[0][-1], scout[1][-1, -1] = noisiest[0][-1], 2 * noisiest[1][-1, -1]
        mixtures.append(_mixture(members, normalised(masses) + 0.04, [*parts, scout]))
    return mixtures


def _marginal(peak: Peak, members: Array) -> tuple[Array, Array]:
    return peak.center[members], peak.axes[members] @ peak.axes[members].T


def _mixture(members: Array, weights: Array, parts: list[tuple[Array, Array]]) -> Mixture:
    return Mixture(members, _shares(weights), *map(np.array, zip(*parts, strict=True)))


def _shares(weights: Array) -> Array:
    """Shares near these weights, with a little for every component and then the scout's."""
    adapted = 0.85 * weights / (weights.sum() + 1e-300) + 0.15 / len(weights)
    return np.r_[adapted / adapted.sum() * (1 - SCOUT_SHARE), SCOUT_SHARE]


def _outer(vectors: Array) -> Array:
    return vectors[:, :, None] * vectors[:, None, :]
