"""Many targets side by side, and their evidence over the points of a grid."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from longpkit.core.gp.solver import many
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.compiling import announcing
from longpkit.core.gp.solver.many import SILENT, Grid

# Points this far below a target's best, in log posterior, are not visited again.
NEGLIGIBLE = 6.0
# Runs of so many targets stay in the processor's cache. Priors are learned from so many.
_RUN, _LEARNERS = 256, 1500


class Reach(NamedTuple):
    """Arrays by (target, subject point, nuisance point)."""

    wanted: Array
    with_effect: Array  # the wanted points that matter if there is an effect
    log_prior: Array  # the same for every target

    def of(self, targets: Array | slice) -> Reach:
        return Reach(self.wanted[targets], self.with_effect[targets], self.log_prior)


class Weighed(NamedTuple):
    """Log evidence plus log prior by (wanted point, option). Each target's points are together."""

    logs: Array
    target: Array

    def by_option(self) -> Array:
        """By (target, option), summed over the points."""
        return many.log_sums(self.logs, np.r_[0, np.cumsum(np.bincount(self.target))])


@dataclass(frozen=True, eq=False)
class Panel:
    """Standardised targets by (target, row).

    Attributes:
        weights: Each cell's precision, over that of its sample: 0 if it is missing, and between
            0 and 1 if it is censored.
        sd: What each target was divided by.
        expected: Each target's noise variance as its level predicts it, up to a common factor.
        side: Each cell's side of a limit, as in `Cells`, with samples in the caller's order.
        robust: Whether wild values may be pulled in.
        sample_noise: Each sample's noise variance, over the typical one.
        noise_prior: The degrees of freedom and the typical value, in the targets' own unit, of
            the noise variance's prior.
        untouched: The share of values that were not pulled in. As for Huber's estimator, standard
            errors are divided by it.
    """

    y: Array
    weights: Array
    sd: Array
    expected: Array
    side: Array | None = None
    robust: bool = False
    sample_noise: Array | float = 1.0
    noise_prior: tuple[float, float] = (0.0, 0.0)
    untouched: float = 1.0

    @classmethod
    def of(cls, values: Array) -> Panel:
        """From values by (target, row), with NaN where they are missing."""
        seen, sd = np.isfinite(values), np.nanstd(values, 1, ddof=1)
        y = (values - np.nanmean(values, 1, keepdims=True)) / sd[:, None]
        return cls(np.where(seen, y, 0.0), seen.astype(np.float32), sd, np.ones(len(sd)))

    def take(self, targets: Array | slice) -> Panel:
        parts = {name: getattr(self, name) for name in ("y", "weights", "sd", "expected", "side")}
        return replace(self, **{name: x[targets] for name, x in parts.items() if x is not None})

    @cached_property
    def patterns(self) -> Array:
        """A number for each target, the same where the weights are."""
        return pd.factorize(np.array([row.tobytes() for row in self.weights], object))[0]

    def reach(self, grid: Grid, usual: int, learn: bool) -> Reach:
        """`grid` has two options, without and with the effect. Of its subject points, the first
        are `usual`. With `learn`, the points' prior is fitted to the targets."""
        shape = len(self.y), len(grid.thetas), len(grid.ridges)
        logs, wanted = np.full((*shape, 2), -np.inf, np.float32), np.zeros(shape, bool)
        wanted[:, :usual] = True
        logs[wanted] = self._solve(grid, wanted)[0]
        variances = grid.thetas[:usual, grid.pairs.variance]
        edge = ((variances == variances.max(0)) & (variances > 0)).any(1)
        profile = logs[:, :usual].max(2)
        beyond = (profile[:, edge].max(1) > profile.max(1) - 2).any(1)
        if beyond.any():
            wanted[:, :usual], wanted[beyond, usual:] = False, True
            logs[wanted] = self._solve(grid, wanted)[0]
        logs -= logs.max((1, 2), keepdims=True)
        prior = np.where(np.arange(shape[1]) < usual, 1.0, 0.3)[:, None] * np.ones(shape[2])
        prior /= prior.sum()
        if learn:
            some = np.exp(logs[:: len(logs) // _LEARNERS + 1, ..., 1]).reshape(-1, prior.size)
            prior = likeliest_shares(some, prior.ravel(), 10.0).reshape(prior.shape)
            # An extreme that hardly any target needs must not be a cheap excuse for a large effect.
            prior[usual:] = np.maximum(prior[usual:] - 0.01 / shape[2], 1e-7)
        logs += np.log(prior)[..., None]
        logs -= logs.max((1, 2), keepdims=True)
        return Reach((logs > -NEGLIGIBLE).any(3), logs[..., 1] > 2 - NEGLIGIBLE, np.log(prior))

    def weigh(self, grid: Grid, reach: Reach) -> Weighed:
        target, point, level = np.nonzero(reach.wanted)
        return Weighed(
            self._solve(grid, reach.wanted)[0] + reach.log_prior[point, level, None], target
        )

    def coefficients(self, grid: Grid, reach: Reach, prior: Array) -> tuple[Array, Array]:
        """The posterior mean and covariance of the tested columns' coefficients, by target."""
        weighed = self.weigh(grid, reach._replace(wanted=reach.with_effect))
        total = np.logaddexp.reduce(weighed.by_option() + np.log(prior), axis=1)
        weights = np.exp(weighed.logs + np.log(prior) - total[weighed.target, None])
        weights[
            weights < 0.02 * np.bincount(weighed.target, (weights**2).sum(1))[weighed.target, None]
        ] = 0
        weights /= np.bincount(weighed.target, weights.sum(1))[weighed.target, None]
        moments = self._solve(grid, reach.with_effect, weights)[1]
        mean = moments[:, :-1, -1]
        spread = moments[:, :-1, :-1] - mean[:, :, None] * mean[:, None]
        return mean, spread / self.untouched**2

    def _solve(
        self, grid: Grid, wanted: Array, weights: Array | None = None
    ) -> tuple[Array, Array]:
        order = np.argsort(self.patterns, kind="stable")
        first = np.flatnonzero(np.diff(self.patterns[order], prepend=-1))
        first = np.r_[np.union1d(first, np.arange(0, len(order), _RUN)), len(order)]
        leaders = order[first[:-1]]
        with np.errstate(divide="ignore"):
            noise = np.minimum(self.sample_noise / self.weights[leaders].astype(float), SILENT)
        prior, typical = self.noise_prior
        spare = self.weights.sum(1, float) - (grid.ridges[0] < 1e-5).sum()
        freedom, squares = (
            np.maximum(spare, 1.0) + prior,
            prior * typical * self.expected / self.sd**2,
        )
        targets = many.Targets(self.y[order], first, noise, freedom[leaders], squares[order])
        slots = np.where(wanted, np.cumsum(wanted).reshape(wanted.shape) - 1, -1)[order]
        weights = np.empty((0, 0)) if weights is None else weights
        with announcing():
            logs, moments = many.misfits(grid, targets, slots, weights)
        np.log(logs, out=logs)
        logs *= np.repeat(-freedom / 2, wanted.sum((1, 2)))[:, None]
        return logs, moments[np.argsort(order)[: len(moments)]]


def likeliest_shares(likelihoods: Array, start: Array, strength: float) -> Array:
    """The mixture over columns under which the rows are likeliest, by EM. `start` counts as
    `strength` more rows, so that nothing is ruled out."""
    shares = start
    for _ in range(25):
        counts = shares * ((1 / (likelihoods @ shares.astype(likelihoods.dtype))) @ likelihoods)
        shares = (counts + strength * start) / (len(likelihoods) + strength)
    return shares
