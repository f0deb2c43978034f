"""Expectation propagation: turn a target's cells into normal observations, for one model.

The sites are made at the mode of the hyperparameters and then kept. All points of the posterior,
and all models within this one, therefore see the same data, and their evidence can be compared.
"""

import numpy as np

from longpkit.core.gp.inference.density import Landscape
from longpkit.core.gp.likelihoods.base import Cavity, Sites, log_normal
from longpkit.core.gp.model.prior_families import EFFECT_LENGTHSCALE
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.covariance import Covariance

ROUNDS, STEPS = 8, 6
# Sites are at rest when no row's weight changes by more than this, and no pull by as many SDs.
AT_REST = 0.08
# Effects explain a wild value if it weighs so many times more beside them. It takes so many
# subjects, or half of them all, to bear that out.
TAMED, SEVERAL = 3.0, 3


def settled(model: Model, data: Observations) -> Landscape:
    """The model's landscape, over `data` with its sites."""
    cells, likelihood = data.cells, data.likelihood
    sites = None if cells is None else likelihood.first_sites(cells)
    landscape = Landscape(Covariance(model, data.with_sites(sites)))
    if cells is None or sites is None:
        return landscape
    top, restless = landscape.typical(), True
    for round_number in range(ROUNDS):
        # Without a noise variance to inflate, the first sites need no climb before them.
        if round_number or likelihood.has_noise:
            top = landscape.top[0]
        covariance, before = landscape.covariance, sites
        # Censored cells first hide some of the noise, and then every measured value looks wild.
        early = round_number < 2 and bool(cells.side.any())
        for _ in range(STEPS):
            theta = landscape.scores.values(top[None])[0]
            theta[-1] = covariance.data.known_noise or theta[-1]
            old = sites._replace(scale=float(theta[-1] * covariance.data.sd**2))
            sites = likelihood.sites(cells, _cavities(covariance, theta)[0], old)
            if early:
                sites = sites._replace(noise=old.noise, shape=old.shape)
            if _is_plain(sites, cells.value) and _is_plain(old, cells.value):
                return landscape
            covariance = covariance.with_data(data.with_sites(sites))
            if _change(old, sites) < AT_REST / 2:
                break
        restless = _change(before._replace(scale=sites.scale), sites) > AT_REST
        landscape = Landscape(covariance, start=top)
        if round_number and not restless and not early:
            break
    return landscape


def with_common_sites(fullest: Model, data: Observations) -> Observations:
    """The data on which every model within this one is judged. No effect may rest on explaining
    wild values. So curves are kept smooth, and what is wild without the effects stays so, unless
    several subjects bear it out."""
    model = fullest.with_priors({"lengthscale": EFFECT_LENGTHSCALE})
    found = settled(model, data).covariance.data
    plain = [term for term in model.terms if {*term.covariates} <= {data.time, data.subject}]
    if not data.likelihood.robust or len(plain) in (0, len(model.terms)):
        return found
    sites, wary = found.sites, settled(model.keeping(plain), data).covariance.data.sites
    assert sites is not None and wary is not None
    tamed = wary.noise > TAMED * sites.noise
    if not 0 < len(np.unique(data.subjects[tamed])) < min(SEVERAL, (data.subjects.max() + 1) / 2):
        return found
    return data.with_sites(sites._replace(noise=np.where(tamed, wary.noise, sites.noise)))


def corrections(landscape: Landscape) -> Array:
    """By (LOO or SCV, row): what turns a site's log density into its cell's own."""
    covariance, data = landscape.covariance, landscape.covariance.data
    cells, sites = data.cells, data.sites
    if cells is None or sites is None or _is_plain(sites, cells.value):
        return np.zeros((2, len(data.y)))
    # Densities refer to the SD of all the values, whichever were set aside.
    unit = np.log(data.values.std()) * (cells.side == 0) * data.likelihood.has_noise
    found = []
    for cavity in _cavities(covariance, landscape.scores.values(landscape.top[0][None])[0]):
        total = cavity.variance + cavity.noise * sites.noise + sites.floor
        stand_in = log_normal(sites.z - cavity.mean, total) + np.log(data.sd)
        found.append(data.likelihood.log_predictive(cells, cavity, sites) + unit - stand_in)
    return np.array(found)


def _cavities(covariance: Covariance, theta: Array) -> list[Cavity]:
    """Without the row, and without its subject; in the units in which the cells were measured."""
    data, own = covariance.data, theta[-1] * covariance.noise + covariance.floor
    level = data.mean + (0 if data.removed is None else data.removed)
    noise = theta[-1] * data.sd**2 * (np.ones(len(own)) if data.noise is None else data.noise)
    return [
        Cavity(
            level + data.sd * (data.y - error),
            data.sd**2 * np.maximum(variance - own, 1e-9 * variance),
            noise,
        )
        for error, variance in covariance.predictions(theta)
    ]


def _is_plain(sites: Sites, values: Array) -> bool:
    return bool((sites.noise == 1).all() and not sites.floor.any() and (sites.z == values).all())


def _change(old: Sites, new: Sites) -> float:
    reference = np.minimum(np.minimum(old.variance, new.variance), new.scale)
    weights = reference * abs(1 / old.variance - 1 / new.variance)
    pulls = abs(old.z - new.z) * np.sqrt(reference) / np.maximum(old.variance, new.variance)
    return float(max(weights.max(), pulls.max()))
