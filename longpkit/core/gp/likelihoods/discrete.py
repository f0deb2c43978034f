"""Counts and successes. Their sites come from quadrature, so each needs little but its formula."""

from typing import ClassVar

import numpy as np
from scipy.special import betaln, expit, gammaln, log_expit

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
from longpkit.study.study import Study

LN2 = float(np.log(2))
# The mean and SD of a log dispersion's prior.
DISPERSION_PRIOR = (np.log(0.1), 2.0)
_NODES, _WEIGHTS = (part[:, None] for part in np.polynomial.hermite_e.hermegauss(25))


class Discrete(Likelihood):
    """A likelihood whose variance follows from its mean, and from a dispersion if it has one."""

    has_noise = False
    dispersed: ClassVar[bool] = False
    # The screen's variances of a subject's level and of a row's own deviation. They only set where
    # it linearises: round the value itself if that is precise, and else round its expectation.
    leeway: ClassVar[tuple[float, float]]

    def log_probability(self, cells: Cells, f: Array, dispersion: float) -> Array:
        raise NotImplementedError

    def first_sites(self, cells: Cells) -> Sites:
        z = self.shown(cells)
        return _sites(z, 1 / self.score(cells, z, z)[1] + 0.5 * self.dispersed, 0.3)

    def sites(self, cells: Cells, cavity: Cavity, old: Sites) -> Sites:
        f, log_weights = _quadrature(cavity, old)
        chances = normalised(log_weights + self.log_probability(cells, f, old.shape))
        mean = (chances * f).sum(0)
        variance = (chances * (f - mean) ** 2).sum(0)
        slope, bend = mean - cavity.mean, 1 - variance / cavity.variance
        new = matched(slope / cavity.variance, bend / cavity.variance, *cavity[:2])
        dispersion = self._dispersion(cells, f, log_weights, old.shape) if self.dispersed else 0.0
        return _sites(*damped(new, (old.z, old.variance)), dispersion)

    def log_predictive(self, cells: Cells, cavity: Cavity, sites: Sites) -> Array:
        f, log_weights = _quadrature(cavity, sites)
        return log_sum(log_weights + self.log_probability(cells, f, sites.shape))

    def _dispersion(self, cells: Cells, f: Array, log_weights: Array, now: float) -> float:
        """A Newton step towards the dispersion under which the other rows predict each row best."""
        logs, (center, spread) = np.log(now) + np.array([-0.2, 0, 0.2]), DISPERSION_PRIOR
        low, middle, high = (
            log_sum(log_weights + self.log_probability(cells, f, np.exp(x))).sum()
            - ((x - center) / spread) ** 2 / 2
            for x in logs
        )
        step = 0.1 * (high - low) / max(2 * middle - low - high, 1e-3)
        return float(now * np.exp(np.clip(step, -0.7, 0.7)))


class Poisson(Discrete):
    """The mean is the size factor times 2 to the latent value."""

    name = "poisson"
    summary = "counts with no more variance than their mean"
    unit = "log2"
    least_sd = 1.0
    leeway = (0.4, 0.2)

    def cells(self, study: Study, columns: Array | slice) -> Cells:
        counts, depth = super().cells(study, columns).value, study.measurement.size_factors
        self.refuse(study, columns, (counts < 0) | (counts % 1 > 0), "whole numbers from 0 up")
        return Cells.of(counts, 1.0 if depth is None else depth)

    def shown(self, cells: Cells) -> Array:
        return np.log2((cells.value + 0.5) / cells.base)

    def log_probability(self, cells: Cells, f: Array, dispersion: float) -> Array:
        log_mean = np.minimum(f * LN2 + np.log(cells.base), 200)
        return cells.value * log_mean - np.exp(log_mean) - gammaln(cells.value + 1)

    def score(self, cells: Cells, f: Array, noise: Array) -> tuple[Array, Array]:
        mean = cells.base * 2**f
        return (cells.value - mean) * LN2, mean * LN2**2

    def expected(self, mean: Array, sd: Array) -> Array:
        return 2 ** (mean + LN2 * sd**2 / 2)


class NegativeBinomial(Poisson):
    """The variance is mean + dispersion × mean²."""

    name = "negative_binomial"
    summary = "counts"
    dispersed = True

    def log_probability(self, cells: Cells, f: Array, dispersion: float) -> Array:
        y, size = cells.value, 1 / dispersion
        odds = f * LN2 + np.log(cells.base * dispersion)
        ways = -betaln(size, y + 1) - np.log(size + y)
        return ways + y * log_expit(odds) + size * log_expit(-odds)


class Binomial(Discrete):
    """The latent value is the log odds of a success."""

    name = "binomial"
    summary = "successes out of `trials`"
    unit = "log odds"
    least_sd = 1.8  # of the logistic distribution
    leeway = (0.5, 0.1)

    def cells(self, study: Study, columns: Array | slice) -> Cells:
        found = Cells.of(super().cells(study, columns).value, self._trials(study))
        bad = (found.value < 0) | (found.value % 1 > 0) | (found.value > found.base)
        wanted = "0 or 1" if (found.base == 1).all() else "whole numbers from 0 to `trials`"
        self.refuse(study, columns, bad, wanted + self._hint(study))
        return found

    def shown(self, cells: Cells) -> Array:
        return np.log((cells.value + 0.5) / (cells.base - cells.value + 0.5))

    def log_probability(self, cells: Cells, f: Array, dispersion: float) -> Array:
        y, failures = cells.value, cells.base - cells.value
        return _log_ways(cells) + y * log_expit(f) + failures * log_expit(-f)

    def score(self, cells: Cells, f: Array, noise: Array) -> tuple[Array, Array]:
        chance = expit(f)
        return cells.value - cells.base * chance, cells.base * chance * expit(-f)

    def expected(self, mean: Array, sd: Array) -> Array:
        return (_WEIGHTS * expit(mean + sd * _NODES)).sum(0) / _WEIGHTS.sum()

    def _trials(self, study: Study) -> Array | float:
        return 1.0 if study.measurement.trials is None else study.measurement.trials

    def _hint(self, study: Study) -> str:
        return " unless the preparation names `trials`" * (study.measurement.trials is None)


class Bernoulli(Binomial):
    """One trial."""

    name = "bernoulli"
    summary = "yes or no, as 1 and 0"

    def _trials(self, study: Study) -> float:
        return 1.0


class BetaBinomial(Binomial):
    """The dispersion is 1 / (α + β)."""

    name = "beta_binomial"
    summary = "successes out of `trials`, whose chance varies between samples"
    dispersed = True

    def log_probability(self, cells: Cells, f: Array, dispersion: float) -> Array:
        a, b = (expit(sign * f.clip(-30, 30)) / dispersion for sign in (1, -1))
        posterior = betaln(a + cells.value, b + cells.base - cells.value)
        return _log_ways(cells) + posterior - betaln(a, b)


def _log_ways(cells: Cells) -> Array:
    return -betaln(cells.value + 1, cells.base - cells.value + 1) - np.log(cells.base + 1)


def _sites(z: Array, variance: Array, dispersion: float) -> Sites:
    typical = float(np.median(variance))
    return Sites(z, variance / typical, 0 * z, typical, dispersion)


def _quadrature(cavity: Cavity, sites: Sites) -> tuple[Array, Array]:
    """Nodes by (node, row) where the posterior is, and their log weights under the cavity."""
    variance = 1 / (1 / cavity.variance + 1 / sites.variance)
    mean = variance * (cavity.mean / cavity.variance + sites.z / sites.variance)
    sd = 1.3 * np.sqrt(variance)
    f = mean + sd * _NODES
    return f, np.log(_WEIGHTS * sd) + _NODES**2 / 2 + log_normal(f - cavity.mean, cavity.variance)
