"""Sample who responds, each subject's lag and a steepness, together with θ.

Given the shared terms, subjects are independent, so all of them take a step at once. Steps that
move all together are judged with the shared terms integrated out.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.linalg.lapack import dpotrf, dtrtrs

from longpkit.core.gp.inference.density import Landscape
from longpkit.core.gp.inference.hyperparameters import random_stream
from longpkit.core.gp.inference.importance import Cloud
from longpkit.core.gp.inference.lags import Lags
from longpkit.core.gp.inference.mcmc import CHAINS, CONVERGED
from longpkit.core.gp.inference.propagation import corrections, settled
from longpkit.core.gp.inference.weights import log_sum, normalised
from longpkit.core.gp.model.kernels import Warped
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver import algebra, marginal
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.blocks import Factors, block_factors, whiten
from longpkit.core.gp.solver.covariance import Covariance
from longpkit.core.gp.solver.variation import split
from longpkit.core.progress import Progress

# The SD of the log of a steepness over its usual value.
STEEPNESS_SPREAD = 0.7
# The share of responders has a beta prior with these parameters.
RESPONDING = (1.0, 0.5)
SEARCH, WARM_UP, PREVIEW, MAX_ROUNDS = 12, 25, 50, 2
_TOLERANCE, _VALIDATED = 1e-3, 200


class Draws(NamedTuple):
    """The posterior, and the data with the sites that it rests on."""

    data: Observations
    thetas: Array  # (parameter, chain, draw)
    states: Array  # (chain × draw, kernel, entry)
    diagnostics: Array  # (R-hat or ESS, parameter)
    densities: Callable[[], Array]  # by (LOO or SCV, row)


def sample(model: Model, data: Observations, seed: int, ess: int, progress: Progress) -> Draws:
    """Four chains, of a length that grows with `ess`. With 0, one short chain of states."""
    rng = random_stream(seed, model.name, "gibbs")
    landscape = _search(model, data, rng, 3 if ess else 1)
    cloud = Cloud(landscape, rng) if ess and landscape.dimensions else None
    if cloud:
        cloud.grow_to(10 * landscape.dimensions + 40)
        cloud.adapt()
    chains = [_Chain(landscape, rng, cloud) for _ in range(CHAINS if ess else 1)]
    length, scores = int(0.5 * ess) or PREVIEW, landscape.scores
    diagnostics = np.full((2, len(scores.free)), np.nan)
    for round_number in range(MAX_ROUNDS):
        for place, chain in enumerate(chains):
            progress(f"Sampling, round {round_number + 1}", place / len(chains))
            chain.advance(0 if round_number or not ess else WARM_UP, length)
        z = np.array([chain.zs for chain in chains])
        if not cloud:
            break
        axes = {"chain_axis": 0, "draw_axis": 1}
        diagnostics[:, scores.free] = array_stats.rhat(z, **axes), array_stats.ess(z, **axes)
        if np.nanmax(diagnostics[0]) <= (1 + CONVERGED) / 2:
            break
    thetas = scores.values(z.reshape(z.shape[0] * z.shape[1], -1))
    states = np.array([state for chain in chains for state in chain.states])
    densities = partial(_left_out, landscape, thetas, states)
    data = replace(landscape.covariance.data, state=None)
    return Draws(data, thetas.T.reshape(-1, *z.shape[:2]), states, diagnostics, densities)


def with_drawn_onsets(model: Model, data: Observations, seed: int) -> Observations:
    """The data with one posterior draw of the lags and steepnesses, in which all respond."""
    if not any(isinstance(k, Warped) and (k.onset or k.learns_steepness) for k in model.kernels):
        return data
    state = _search(model, data, random_stream(seed, "onsets"), 3).covariance.data.state or {}
    for row in state.values():
        split(row)[1][:] = 1
    return replace(data, state=state)


def _search(model: Model, data: Observations, rng: np.random.Generator, rounds: int) -> Landscape:
    """Climb θ and draw states in turn. The sites are made last, for a state that fits."""
    # Until the responders are known, their values would look wild.
    first = data.likelihood.first_sites(data.cells) if data.cells else None
    plain = data.likelihood.has_noise and not data.side.any()
    landscape = Landscape(Covariance(model, data)) if plain or not first else settled(model, data)
    start = landscape.typical()
    for round_number in range(rounds):
        if round_number:
            landscape = settled(model, data)
            start = landscape.top[0]
        chain = _Chain(landscape, rng, None, start)
        chain.advance(SEARCH, 0)
        names = [kernel.covariate for kernel in chain.variation.kernels]
        data = replace(data, state=dict(zip(names, chain.state, strict=True)))
    return settled(model, data)


def _left_out(landscape: Landscape, thetas: Array, states: Array) -> Array:
    """By importance sampling, with weights cut off at √draws times their mean."""
    covariance = copy(landscape.covariance)
    assert covariance.variation is not None
    step, found = len(thetas) // _VALIDATED + 1, []
    for theta, state in zip(thetas[::step], states[::step], strict=True):
        covariance.shared = covariance.variation.shared(state)
        found.append(covariance.left_out(theta[None]))
    loo, scv, joint = (np.vstack(part) for part in zip(*found, strict=True))
    densities = []
    for rows, folds in ((loo, loo), (scv, joint[:, covariance.data.subjects])):
        weights = np.minimum(normalised(-folds), len(folds) ** -0.5) + 1e-300
        densities.append(log_sum(rows + np.log(weights / weights.sum(0))))
    return np.array(densities) + corrections(landscape)


class _Chain:
    def __init__(
        self,
        landscape: Landscape,
        rng: np.random.Generator,
        cloud: Cloud | None,
        start: Array | None = None,
    ) -> None:
        self.landscape, self.covariance, self.rng = landscape, landscape.covariance, rng
        assert self.covariance.variation is not None
        self.variation, self.cloud = self.covariance.variation, cloud
        self.z = (landscape.top[0] if start is None else start).copy()
        self.theta, self.state = (
            landscape.scores.values(self.z[None])[0],
            self.variation.state.copy(),
        )
        self.lags = {
            k: Lags(kernel.onset)
            for k, kernel in enumerate(self.variation.kernels)
            if isinstance(kernel, Warped) and kernel.onset
        }
        self.zs: list[Array] = []
        self.states: list[Array] = []

    def advance(self, warm_up: int, length: int) -> None:
        offers = self._offers(warm_up + length)
        for sweep in range(warm_up + length):
            self._move_subjects()
            self.height = self._likelihood(self.theta, self.state)
            for k, kernel in enumerate(self.variation.kernels):
                if isinstance(kernel, Warped):
                    self._move_together(k, kernel)
            if offers:
                self._move_theta(offers, sweep)
            if sweep >= warm_up:
                self.zs.append(self.z.copy())
                self.states.append(self.state.copy())

    def _move_subjects(self) -> None:
        cov, rng = self.covariance, self.rng
        factors = block_factors(cov.pairs, cov.blocks, self.theta, _TOLERANCE)
        coefficients = self._coefficients(factors)

        def misfits(state: Array) -> Array:
            left = (cov.y - self._columns(state)[:, :-1] @ coefficients)[:, None].copy()
            whiten(cov.blocks, factors, left)
            return np.bincount(subjects, left[:, 0] ** 2) / 2

        def offer(k: int, state: Array, log_odds: Array | float) -> None:
            found = misfits(state)
            taken = now - found + log_odds > np.log(rng.random(len(now)))
            now[taken] = found[taken]
            both = np.r_[False, taken, taken]
            self.state[k, both] = state[k, both]

        subjects = cov.data.subjects[cov.order]
        now = misfits(self.state)
        for k, kernel in enumerate(self.variation.kernels):
            members = self.variation.members[k]
            if kernel.has_responders:
                state = self.state.copy()
                gains = split(state[k])[1]
                yes = gains[members].sum()
                odds = rng.gamma(RESPONDING[0] + yes) / rng.gamma(
                    RESPONDING[1] + len(members) - yes
                )
                # Offering a flip to all would make the undecided alternate for ever.
                flip = members[rng.random(len(members)) < 0.8]
                gains[flip] = 1 - gains[flip]
                offer(k, state, (gains - split(self.state[k])[1]) * np.log(odds))
            if k in self.lags:
                # Each step keeps the prior, so only the likelihood judges it.
                for stride in (1.0, 0.35, 0.15):
                    state = self.state.copy()
                    lags = split(state[k])[2]
                    scores = np.sqrt(1 - stride**2) * self.lags[k].scores(lags)
                    lags[:] = self.lags[k].at(scores + stride * rng.standard_normal(len(lags)))
                    offer(k, state, 0.0)

    def _move_together(self, k: int, kernel: Warped) -> None:
        rng, members = self.rng, self.variation.members[k]
        if kernel.learns_steepness:
            state = self.state.copy()
            state[k, 0] += 0.5 * rng.standard_normal()
            self._offer(state, (self.state[k, 0] ** 2 - state[k, 0] ** 2) / STEEPNESS_SPREAD**2 / 2)
        if k not in self.lags:
            return
        own = split(self.state[k])[2]
        for _ in range(3):
            old, new = self.lags[k], self.lags[k].nearby(rng)
            gain = new.log_density(own[members]) - old.log_density(own[members])
            if gain + new.log_prior - old.log_prior > np.log(rng.random()):
                self.lags[k] = new
        # Lags that the data hardly pin down hold their distribution in place, unless they go along.
        old, new, state = self.lags[k], self.lags[k].nearby(rng), self.state.copy()
        split(state[k])[2][:] = new.at(old.scores(own))
        if self._offer(state, new.log_prior - old.log_prior):
            self.lags[k] = new
        lags, state = self.lags[k], self.state.copy()
        shifted = split(state[k])[2]
        before = lags.log_density(shifted[members])
        shifted[members] += 0.15 * lags.onset.size * rng.standard_normal()
        self._offer(state, lags.log_density(shifted[members]) - before)

    def _offer(self, state: Array, log_odds: float) -> bool:
        height = self._likelihood(self.theta, state) if np.isfinite(log_odds) else -np.inf
        if taken := bool(height - self.height + log_odds > np.log(self.rng.random())):
            self.state, self.height = state, height
        return taken

    def _offers(self, count: int) -> list[tuple[Array, Array, Array, Array]]:
        """For each group of parameters: its members, then independent offers as scores and as θ,
        and their log prior over their proposal density. The last of those is the chain's own."""
        if not self.cloud:
            return []
        z = np.vstack([self.cloud.propose(2 * count), self.z])
        thetas = self.landscape.scores.values(z)
        return [
            (m.members, z, thetas, -(z[:, m.members] ** 2).sum(1) / 2 - m.log_density(z))
            for m in self.cloud.proposal
        ]

    def _move_theta(self, offers: list[tuple[Array, Array, Array, Array]], sweep: int) -> None:
        shared, free = self.variation.shared(self.state), np.flatnonzero(self.landscape.scores.free)
        cov = self.covariance
        for members, z, thetas, ratios in offers:
            # The subjects' variances and the noise are the largest group, and get two tries.
            for at in range(2 * sweep, 2 * sweep + 1 + (members is offers[-1][0])):
                theta = self.theta.copy()
                theta[free[members]] = thetas[at, free[members]]
                (height,) = marginal.log_likelihoods(
                    cov.pairs, cov.blocks, shared, cov.y, theta[None], _TOLERANCE
                )
                if height - self.height + ratios[at] - ratios[-1] > np.log(self.rng.random()):
                    self.theta, self.height, ratios[-1] = theta, height, ratios[at]
                    self.z[members] = z[at, members]

    def _likelihood(self, theta: Array, state: Array) -> float:
        cov, shared = self.covariance, self.variation.shared(state)
        found = marginal.log_likelihoods(
            cov.pairs, cov.blocks, shared, cov.y, theta[None], _TOLERANCE
        )
        return float(found[0])

    def _columns(self, state: Array) -> Array:
        return algebra.shared_columns(self.variation.shared(state), self.theta, _TOLERANCE)[0]

    def _coefficients(self, factors: Factors) -> Array:
        """A draw of the weights of the shared terms' columns."""
        white = self._columns(self.state)
        white[:, -1] = self.covariance.y
        whiten(self.covariance.blocks, factors, white)
        factor = dpotrf(white.T @ white + np.eye(white.shape[1]), lower=True)[0]
        pull = factor[-1, :-1] + self.rng.standard_normal(len(factor) - 1)
        return dtrtrs(factor[:-1, :-1], pull, lower=True, trans=1)[0]
