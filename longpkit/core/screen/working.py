"""Counts, successes and censored values of many targets, as weighted normal observations."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from longpkit.core.gp.evidence.bases import Bases, span
from longpkit.core.gp.evidence.panel import Panel
from longpkit.core.gp.likelihoods.base import Cells, Likelihood
from longpkit.core.gp.solver.algebra import Array

STEPS, _CHUNK = 10, 500
# Variances over the target's own: of a column's coefficient, and of a subject's level over noise.
_WIDE, _LEVELS = 4.0, 2.0


class Source:
    """The targets as the screen sees them: the likelihood, linearised round a fit of the shared
    course and of subjects' levels. That fit knows no other covariate, so decoys need not repeat it.
    """

    def __init__(self, likelihood: Likelihood, cells: Cells, bases: Bases) -> None:
        self._likelihood, self._bases = likelihood, bases
        self._cells = cells.at(slice(None), bases.order) if self._needs_work(cells) else None
        self.is_approximate = self._cells is not None
        if self._cells is None:
            self.panel = replace(Panel.of(cells.value[:, bases.order]), robust=likelihood.robust)
            return
        self._z, precision = self._linearised(self._cells, bases.course)
        panel = replace(Panel.of(self._z), robust=likelihood.robust)
        if likelihood.has_noise:
            self.panel = replace(panel, weights=precision, side=cells.side)
        else:
            # Samples' weights carry their depth, so that targets can still share factorisations.
            counting = np.nanmean(np.where(precision > 0, 1 / precision.clip(1e-9), np.nan), 1)
            beyond = np.nanvar(np.diff(self._z), axis=1) / 2 - counting
            self.panel = replace(panel, expected=counting + max(np.median(beyond), 0.01))

    def round_effects(self, cleaned: Panel, tested: Array) -> Panel:
        """The panel, linearised round a fit that has these columns too, which sizes need."""
        assert self._cells is not None
        z, precision = self._linearised(self._cells, span(np.hstack([self._bases.course, tested])))
        y = cleaned.y + np.nan_to_num(z - self._z) / cleaned.sd[:, None]
        return replace(
            cleaned, y=y, weights=precision if self._likelihood.has_noise else cleaned.weights
        )

    def _needs_work(self, cells: Cells) -> bool:
        return not self._likelihood.has_noise or bool(cells.side.any())

    def _linearised(self, cells: Cells, columns: Array) -> tuple[Array, Array]:
        """Values and their precisions. With noise, that of a measured value is 1."""
        solve = _Mixed(self._bases.subjects, columns * np.sqrt(len(columns)))
        chunks = (slice(first, first + _CHUNK) for first in range(0, len(cells.value), _CHUNK))
        z, precision = zip(
            *(_chunk(self._likelihood, cells.at(c), solve) for c in chunks), strict=True
        )
        return np.vstack(z), np.vstack(precision).astype(np.float32)


def _chunk(likelihood: Likelihood, cells: Cells, solve: _Mixed) -> tuple[Array, Array]:
    known, shown = np.isfinite(cells.value), likelihood.shown(cells)
    mean, noise = np.nanmean(shown, 1, keepdims=True), np.nanvar(shown, 1, keepdims=True)
    ridge = 1 / (_WIDE * np.maximum(noise, likelihood.least_sd**2))
    f = np.where(known, cells.value if likelihood.has_noise else shown, mean)
    for _ in range(STEPS):
        slope, information = (np.where(known, x, 0) for x in likelihood.score(cells, f, noise))
        level, own = getattr(likelihood, "leeway", (_LEVELS * noise, 0.0))
        z = f + slope / (information + 1e-12) - mean
        weights = information / (1 + own * information)
        fit, used = solve(z, weights, ridge, 1 / level)
        aim = mean + fit + own * weights * (z - fit)
        f = aim if likelihood.has_noise else aim.clip(f - 3, f + 3)
        if likelihood.has_noise:
            slope, information = likelihood.score(cells, f, noise)
            squares = np.where(known, noise * (1 + noise * (slope**2 - information)), 0).clip(0)
            spare = (known.sum(1) - used).clip(1)
            noise = (squares.sum(1) / spare)[:, None] + 1e-9 * noise
    slope, information = likelihood.score(cells, f, noise)
    precision = np.where(known, information * (noise if likelihood.has_noise else 1), 0)
    return np.where(known, f + slope / (information + 1e-12), np.nan), precision


class _Mixed:
    """Weighted ridge regressions on the columns and on subjects' levels, which are eliminated."""

    def __init__(self, subjects: Array, columns: Array) -> None:
        self._subjects, self._columns = subjects, columns
        rows, width = columns.shape
        self._members = csr_array((np.ones(rows), (np.arange(rows), subjects)))
        places = (
            np.repeat(np.arange(rows), width),
            (subjects[:, None] * width + range(width)).ravel(),
        )
        self._by_subject = csr_array((columns.ravel(), places))
        self._products = (columns[:, :, None] * columns[:, None]).reshape(rows, -1)

    def __call__(
        self, z: Array, weights: Array, ridge: Array, level_ridge: Array | float
    ) -> tuple[Array, Array]:
        """The fit by (target, row), and about how many degrees of freedom each target spent."""
        width = self._columns.shape[1]
        totals, sums = weights @ self._members, (weights * z) @ self._members
        inverse = 1 / (totals + level_ridge)
        cross = (weights @ self._by_subject).reshape(len(z), -1, width)
        scaled = (cross * inverse[..., None]).transpose(0, 2, 1)
        gram = (weights @ self._products).reshape(-1, width, width) - scaled @ cross
        pull = ((weights * z) @ self._columns)[..., None] - scaled @ sums[..., None]
        coefficients = np.linalg.solve(gram + ridge[..., None] * np.eye(width), pull)
        levels = inverse * (sums - (cross @ coefficients)[..., 0])
        fit = coefficients[..., 0] @ self._columns.T + levels[:, self._subjects]
        return fit, (totals * inverse).sum(1) + width - 1
