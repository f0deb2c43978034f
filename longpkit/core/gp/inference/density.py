"""The posterior of the hyperparameters as a function of their normal scores z, and its peaks."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from longpkit.core.gp.model.prior_families import SCORES, Fixed, Prior, log_quantiles
from longpkit.core.gp.solver.algebra import Array, compiled
from longpkit.core.gp.solver.covariance import Covariance
from longpkit.errors import InputError

_TYPICAL = {"lengthscale": 1.0, "variance": 0.1, "discrete_variance": 0.1, "noise_variance": 0.5}
# A lengthscale's score; the width that it stands for; the term's first share of the noise.
_SLICES = (
    (-2.5, 0.35, 0.95),
    (-1.8, 0.3, 0.7),
    (-1.1, 0.35, 0.3),
    (-0.2, 0.45, 0.15),
    (1.0, 0.6, 0.15),
)
_ALL = slice(None)
_FIRST, _STEP = float(SCORES[0]), float(SCORES[1] - SCORES[0])


class Peak(NamedTuple):
    """A mode, and the Gaussian that matches its curvature: z = center + axes @ normal."""

    center: Array
    axes: Array
    log_density: float

    @property
    def log_mass(self) -> float:
        return self.log_density + float(np.linalg.slogdet(self.axes)[1])


@compiled
def _quantiles(z: Array, fixed: Array, cubics: Array, first: float, step: float) -> Array:
    thetas = np.empty((len(z), len(fixed)))
    for draw in range(len(z)):
        column = 0
        for parameter, value in enumerate(fixed):
            if np.isnan(value):
                place = min(max(z[draw, column] - first, 0) / step, cubics.shape[1] - 0.001)
                c = cubics[column, int(place) if place >= 0 else 0]
                t, column = (place - int(place)) * step, column + 1
                value = np.exp(((c[0] * t + c[1]) * t + c[2]) * t + c[3])
            thetas[draw, parameter] = value
    return thetas


class Scores:
    """Maps normal scores of the free parameters to values of all the parameters."""

    def __init__(self, priors: list[Prior]) -> None:
        self.free = np.array([not isinstance(prior, Fixed) for prior in priors])
        self._fixed = np.array([getattr(prior, "value", np.nan) for prior in priors], float)
        cubics = [log_quantiles(p).c.T for p in priors if not isinstance(p, Fixed)]
        self._cubics = np.array(cubics).reshape(len(cubics), len(SCORES) - 1, 4)

    def values(self, z: Array) -> Array:
        """θ by (draw, parameter), for z by (draw, free parameter)."""
        return _quantiles(np.ascontiguousarray(z), self._fixed, self._cubics, _FIRST, _STEP)

    def near(self, theta: Array) -> Array:
        """Scores that give about these values, or the nearest that the priors find plausible."""
        pairs = zip(np.log(theta[self.free]), self._cubics, strict=True)
        return np.clip([np.interp(x, c[:, 3], SCORES[:-1]) for x, c in pairs], -4, 4)


class Landscape:
    """log p(y | θ(z)) + log p(z), up to a constant."""

    def __init__(self, covariance: Covariance, start: Array | None = None) -> None:
        self.covariance, self.model, self._start = covariance, covariance.model, start
        priors = list(self.model.priors.values())
        if known := covariance.data.known_noise:
            priors[-1] = Fixed(known)
        self.scores = Scores(priors)
        self.dimensions = int(self.scores.free.sum())

    def __call__(self, z: Array) -> Array:
        return self.covariance.log_likelihoods(self.scores.values(z)) - (z * z).sum(1) / 2

    def typical(self) -> Array:
        return self.scores.near(np.array([_TYPICAL[role] for role in self.model.roles.values()]))

    @cached_property
    def summit(self) -> Peak:
        """The main mode, with its curvature."""
        center, density = self.top
        return Peak(center, self._axes(center), density)

    @cached_property
    def top(self) -> tuple[Array, float]:
        """The main mode, and its log density."""
        center, density = self.climb(self.typical() if self._start is None else self._start)
        if not np.isfinite(density):
            raise InputError(
                "The model cannot be computed with these priors: the noise is too small beside "
                "the other terms. Allow a larger noise variance."
            )
        # A quick wiggle looks like noise from a long lengthscale, so the climb can miss it.
        for part in self.covariance.across:
            if part.lengthscale and self.scores.free[part.lengthscale].all():
                thetas = np.repeat(self.scores.values(center[None]), 3, 0)
                thetas[:, part.lengthscale] = np.array([[0.05], [0.12], [0.3]])
                thetas[:, part.variance] = np.maximum(
                    thetas[:, -1] / 3, thetas[:, part.variance] / 3
                )
                starts = np.array([self.scores.near(theta) for theta in thetas])
                if (heights := self(starts)).max() > density:
                    center, density = self.climb(starts[heights.argmax()])
        return center, density

    @cached_property
    def ridges(self) -> list[Peak]:
        """The best points at a series of lengthscales of each smooth subject term.

        Such a term is noise when its lengthscale is short and a subject's level when it is long.
        The posterior then has long bent arms, which no Gaussian at a mode would reach.
        """
        summit, found = self.summit, []
        precision = np.linalg.inv(summit.axes @ summit.axes.T)
        for center, density, moving, scale, width in self._ridge_tops():
            others = np.delete(np.arange(self.dimensions), [*moving, scale])
            axes = np.eye(self.dimensions) * width
            spread = np.linalg.inv(precision[others][:, others])
            axes[np.ix_(others, others)] = np.linalg.cholesky(spread)
            axes[np.ix_(moving, moving)] = self._axes(center, moving)
            found.append(Peak(center, axes, density))
        return found

    def peaks(self) -> list[Peak]:
        """The main mode, and any other that lies at the end of a ridge."""
        peaks = [self.summit]
        ends = [top[0] for step in (1, -1) for top in islice(self._ridge_tops(step), 1)]
        for center, density in map(self.climb, ends):
            if all(np.linalg.norm(np.linalg.solve(p.axes, center - p.center)) > 1.5 for p in peaks):
                peaks.append(Peak(center, self._axes(center), density))
        return peaks

    def _ridge_tops(self, step: int = 1) -> Iterator[tuple[Array, float, Array, int, float]]:
        """Each slice that matters: its best point and log density, the variances that moved, and
        the lengthscale with its width. A `step` of -1 starts from the last."""
        free, summit = self.scores.free, self.summit
        place = np.cumsum(free) - 1
        variances = [part.variance for part in self.covariance.local] + [-1]
        moving = place[[index for index in variances if free[index]]]
        for part in self.covariance.local[::step]:
            if not part.lengthscale or not free[part.lengthscale[0]]:
                continue
            for score, width, share in _SLICES[::step]:
                theta = self.scores.values(summit.center[None])[0]
                total = theta[-1] + theta[part.variance] / (1 + 8 * theta[part.lengthscale[0]] ** 2)
                theta[[part.variance, -1]] = share * total, (1 - share) * total
                start, scale = summit.center.copy(), place[part.lengthscale[0]]
                start[moving], start[scale] = self.scores.near(theta)[moving], score
                center, density = self.climb(start, moving)
                if density > summit.log_density - 10:
                    yield center, density, moving, scale, width

    def peak(self, start: Array) -> Peak:
        """The mode uphill from `start`."""
        center, density = self.climb(start)
        return Peak(center, self._axes(center), density)

    def climb(self, start: Array, moving: Array | slice = _ALL) -> tuple[Array, float]:
        """The highest point uphill from `start` along the `moving` axes, and its log density."""
        eye = np.eye(self.dimensions)[moving]
        if not len(eye):
            return start, float(self(start[None])[0])
        around = self._finite(start + 0.1 * np.vstack([0 * start, eye, -eye]))
        bend = 2 * around[0] - around[1:].reshape(2, -1).sum(0)
        units = eye * np.maximum(np.abs(bend[:, None]) / 0.01, 1.5) ** -0.5
        nudges = 0.005 * np.vstack([0 * start, units])

        def descent(u: Array) -> tuple[float, Array]:
            values = -self._finite(start + u @ units + nudges)
            return values[0], (values[1:] - values[0]) / 0.005

        options = {"gtol": 0.1, "ftol": 1e-7, "maxfun": 150, "maxls": 8}
        found = minimize(descent, 0 * bend, jac=True, method="L-BFGS-B", options=options)
        center = start + found.x @ units
        return center, float(self(center[None])[0])

    def _finite(self, z: Array) -> Array:
        return np.maximum(self(z), -1e12)

    def _axes(self, center: Array, moving: Array | slice = _ALL) -> Array:
        eye, step = np.eye(self.dimensions)[moving], 0.02
        i, j = np.triu_indices(len(eye), 1)
        values = self._finite(center + step * np.vstack([0 * center, eye, -eye, eye[i] + eye[j]]))
        middle, up, down, both = np.split(values, [1, len(eye) + 1, 2 * len(eye) + 1])
        hessian = np.diag(2 * middle - up - down)
        hessian[i, j] = hessian[j, i] = up[i] + up[j] - both - middle
        curvature, directions = np.linalg.eigh(hessian / step**2)
        # The prior alone has curvature 1, so a flatter direction is a local accident.
        return directions / np.sqrt(np.maximum(curvature, 0.9))
