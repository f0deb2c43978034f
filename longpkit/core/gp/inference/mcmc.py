"""Four Metropolis-Hastings chains, run until they agree and hold enough independent draws."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from longpkit.core.gp.inference.importance import Cloud
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.progress import Progress

CHAINS = 4
MAX_ROUNDS = 4
CONVERGED, DOUBTFUL = 1.1, 1.2
WARM_UP, LONGEST = 20, 2.5
JUMPS_PER_STEP = 8
BATCH = 3000
_AXES = {"chain_axis": 0, "draw_axis": 1}


class Chains(NamedTuple):
    """The draws, and each free parameter's R-hat and bulk ESS."""

    z: Array  # (chain, draw, free parameter)
    rhat: Array
    ess: Array


def verdict(rhat: float) -> str:
    """The original's convergence rule."""
    return "converged" if rhat <= CONVERGED else "doubtful" if rhat <= DOUBTFUL else "not converged"


def first_size(cloud: Cloud) -> int:
    """The effective number of weighted points from which the chains' proposal is learned."""
    return 20 * cloud.landscape.dimensions + 60


def sample(cloud: Cloud, ess: float, progress: Progress) -> Chains:
    """Sample until every parameter has the bulk ESS and R-hat ≤ 1.1, for at most four rounds."""
    dimensions = cloud.landscape.dimensions
    if not dimensions:
        return Chains(np.empty((CHAINS, 1, 0)), np.empty(0), np.empty(0))
    cloud.grow_to(first_size(cloud))
    cloud.adapt()
    center = cloud.landscape.summit.center
    state = center + 2 * (cloud.propose(CHAINS) - center)
    z, length = np.empty((CHAINS, 0, dimensions)), int(ess * (0.7 + 0.04 * dimensions))
    for round_number in range(1, MAX_ROUNDS + 1):
        stage, warm_up = f"Sampling, round {round_number}", 0 if z.size else WARM_UP
        path = _advance(cloud, state, warm_up + length, partial(progress, stage))
        z, state = np.hstack([z, path[:, warm_up:]]), path[:, -1]
        sizes = array_stats.ess(z, method="bulk", **_AXES)
        if sizes.min() >= ess or round_number == MAX_ROUNDS:
            chains = Chains(z, array_stats.rhat(z, **_AXES), sizes)
            if chains.rhat.max() <= CONVERGED:
                break
        cloud.adapt()
        wanted = 1.2 * ess / sizes.min()
        if wanted > 2.5 and round_number < MAX_ROUNDS:
            # A chain was stuck where the proposal has now learned to go. That round was warm-up.
            z, length = z[:, :0], int(1.6 * z.shape[1])
        else:
            length = int(z.shape[1] * max(wanted - 1, 0.25))
        if round_number == MAX_ROUNDS - 1:
            length = 2 * length + z.shape[1]
        # One stuck chain can make the effective size look tiny. Past this, sampling on is waste.
        length = min(length, int(LONGEST * ess))
    return chains


def _advance(cloud: Cloud, state: Array, length: int, report: Callable[[float], None]) -> Array:
    """Jumps to independent proposals, which cross between modes. Now and then one group of
    parameters jumps alone, which frees a chain from a point that the proposal underrates."""
    landscape, proposal, rng = cloud.landscape, cloud.proposal, cloud.rng
    batches = []
    for first in range(0, CHAINS * length, BATCH):
        report(first / (CHAINS * length))
        batches.append(cloud.draw(min(BATCH, CHAINS * length - first)))
    jumps, log_posterior = (np.concatenate(part) for part in zip(*batches, strict=True))
    spare = cloud.propose(CHAINS * -(-length // JUMPS_PER_STEP))
    # Every point that a chain may visit, with the density of each of its groups.
    points = np.vstack([jumps, spare, state])
    log_proposed = np.column_stack([mixture.log_density(points) for mixture in proposal])
    log_ratio = np.r_[log_posterior, np.zeros(len(spare)), landscape(state)] - log_proposed.sum(1)
    thresholds = rng.standard_exponential(len(points))

    now = np.arange(len(points) - CHAINS, len(points))
    visited, chains = np.empty((CHAINS, length), int), np.arange(CHAINS)
    for t in range(length):
        offers = [CHAINS * t + chains]
        if t % JUMPS_PER_STEP == 0:
            offers.insert(0, single := len(jumps) + CHAINS * (t // JUMPS_PER_STEP) + chains)
            group = rng.integers(len(proposal))
            moved, density = (
                points[single][:, proposal[group].members],
                log_proposed[single, group],
            )
            points[single], log_proposed[single] = points[now], log_proposed[now]
            points[single[:, None], proposal[group].members] = moved
            log_proposed[single, group] = density
            log_ratio[single] = landscape(points[single]) - log_proposed[single].sum(1)
        for offer in offers:
            now = np.where(log_ratio[offer] + thresholds[offer] > log_ratio[now], offer, now)
        visited[:, t] = now
    return points[visited]
