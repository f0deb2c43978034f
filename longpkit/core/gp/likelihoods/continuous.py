"""Continuous values: normal, with wild ones among them, and with some beyond a limit."""

import numpy as np

from longpkit.core.gp.inference.weights import log_sum, normalised
from longpkit.core.gp.likelihoods.base import (
    Cavity,
    Cells,
    Likelihood,
    Sites,
    damped,
    log_normal,
    matched,
)
from longpkit.core.gp.solver.algebra import Array
from longpkit.study.dropout import Dropout, gap_terms
from longpkit.study.study import Study

# Wild values follow a Student-t with 2 degrees of freedom, so many times as wide as the noise.
# Their share is learned, from a prior that is worth so many rows.
WIDTH, SHARE, SHARE_ROWS = 3.0, 0.01, 100
# That Student-t is a mixture of normals, with these variances over the noise's.
_SCALES = np.exp(np.arange(0.0, 26.0))
_CHANCES = normalised(-np.log(_SCALES) - WIDTH**2 / _SCALES)
# A value is set aside if it would keep less than this weight. The others keep all of theirs.
SET_ASIDE = 0.5
# Even a stated limit can be a slip.
_SLIPS = 1e-4


class Gaussian(Likelihood):
    """The solver's own noise, which needs no sites. It takes `study.targets` as they are."""

    name = "gaussian"
    summary = "normal noise"

    def cells(self, study: Study, columns: Array | slice) -> Cells:
        return Cells.of(study.targets.iloc[:, columns].to_numpy(float).T)

    def unit_in(self, study: Study) -> str:
        return study.unit


class Student(Likelihood):
    """One Student-t for all values would spend power on clean data, and would let each wild value
    inflate the noise. So only a learned share of the values follows it."""

    name = "student"
    summary = "normal noise, and a Student-t for wild values"
    robust = True

    def first_sites(self, cells: Cells) -> Sites:
        ones, spread = np.ones(len(cells.value)), float(self.shown(cells).var())
        return Sites(cells.value, ones, (cells.side != 0) * spread, spread, SHARE)

    def sites(self, cells: Cells, cavity: Cavity, old: Sites) -> Sites:
        exact = cells.side == 0
        logs, variances = _mixture(cells, cavity, old.shape)
        chances = normalised(logs)
        share = ((1 - chances[0])[exact].sum() + SHARE * SHARE_ROWS) / (exact.sum() + SHARE_ROWS)
        noise = (1 / (chances / variances).sum(0) - cavity.variance) / cavity.noise
        # A wild value's neighbours look wild too until it is set aside, so they go slowly.
        noise = np.where(exact & (noise > 1 / SET_ASIDE), noise**0.75 * old.noise**0.25, 1.0)
        z, floor = cells.value, old.floor
        if not exact.all():
            total = cavity.variance + cavity.noise
            _, slope, bend = _beyond(cells, cavity.mean, total)
            z, floor = matched(slope, bend, cavity.mean, total)
            # Damped as observations of the latent value, where a floor near 0 is not decisive.
            z, floor = damped((z, floor + cavity.noise), (old.z, old.floor + cavity.noise))
            z, floor = np.where(exact, cells.value, z), ~exact * (floor - cavity.noise).clip(0)
        return Sites(z, noise, floor, old.scale, float(min(share, 0.25)))

    def log_predictive(self, cells: Cells, cavity: Cavity, sites: Sites) -> Array:
        total = cavity.variance + cavity.noise
        wild = log_sum(_mixture(cells, cavity, sites.shape)[0])
        exact = np.where(sites.noise > 1, wild, log_normal(cells.value - cavity.mean, total))
        return np.where(cells.side == 0, exact, _beyond(cells, cavity.mean, total)[0])

    def score(self, cells: Cells, f: Array, noise: Array) -> tuple[Array, Array]:
        _, slope, bend = _beyond(cells, f, noise)
        bend = np.clip(bend, np.minimum(slope**2, 0.5 / noise) + 0.005 / noise, 0.99 / noise)
        exact = cells.side == 0
        return np.where(exact, (cells.value - f) / noise, slope), np.where(exact, 1 / noise, bend)


class Censored(Student):
    """Asked for by name in a study without a sign of dropout, it takes every gap to be low."""

    name = "censored"
    summary = "as student, and a gap says that the value is beyond a limit"

    def cells(self, study: Study, columns: Array | slice) -> Cells:
        value = super().cells(study, columns).value
        ends = np.fmin.reduce(value, axis=1), np.fmax.reduce(value, axis=1)
        side, dropout = np.zeros(value.shape, np.int8), study.measurement.dropout
        if dropout is None and study.censored.empty:
            dropout = Dropout()
        if dropout is not None:
            lowest = ends[0][:, None] if dropout.limits is None else dropout.limits
            # A sample without any value was not measured.
            low = np.isnan(value) & np.isfinite(lowest) & study.measurement.measured
            value, side = np.where(low, lowest, value), side - low
        marked = study.censored
        target = study.targets.columns[columns].get_indexer(marked["target"])
        marked, target = marked[target >= 0], target[target >= 0]
        below, value = (marked["side"] == "below").to_numpy(), value.copy()
        unstated = np.where(below, ends[0][target], ends[1][target])
        value[target, marked["row"]] = np.where(marked["limit"].isna(), unstated, marked["limit"])
        side[target, marked["row"]] = np.where(below, -1, 1)
        dropout = dropout or Dropout()
        return Cells.of(value, 1.0, side, dropout.softness, max(dropout.at_random, _SLIPS))

    def shown(self, cells: Cells) -> Array:
        """A censored cell stands at its limit, but not far beyond the measured values."""
        exact = cells.exact
        low, high = (end.reduce(exact, axis=-1, keepdims=True) for end in (np.fmin, np.fmax))
        margin = np.nan_to_num((high - low) / 3, nan=0)
        return np.where(np.isnan(low), np.nan, cells.value.clip(low - margin, high + margin))


def _mixture(cells: Cells, cavity: Cavity, share: float) -> tuple[Array, Array]:
    """By (component, row): the log density times the component's share, and its variance."""
    variances = cavity.variance + np.r_[1, _SCALES][:, None] * cavity.noise
    shares = np.log(np.r_[1 - share, share * _CHANCES])[:, None]
    return shares + log_normal(cells.value - cavity.mean, variances), variances


def _beyond(cells: Cells, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
    """The log probability of being censored, with its slope and bend by the mean."""
    margin = cells.side * (mean - cells.value)
    log_chance, slope, bend = gap_terms(margin, variance, cells.softness, cells.at_random)
    return log_chance, cells.side * slope, bend
