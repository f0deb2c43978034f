"""Fit one model to one target."""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.inference import gibbs, mcmc
from longpkit.core.gp.inference.hyperparameters import Inference
from longpkit.core.gp.inference.weights import thin
from longpkit.core.gp.lesson import Teacher, learn
from longpkit.core.gp.model.prior_families import make_priors
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import Observations, require_study
from longpkit.core.gp.solver.compiling import one_thread
from longpkit.core.progress import Progress, silent
from longpkit.errors import InputError, unknown
from longpkit.options import LikelihoodName, Options, Preset
from longpkit.study.study import Study

METHODS = ("mcmc", "ccd")
ESS, _ROUGH_POINTS = 400, 20


def fit(
    study: Study,
    target: str,
    formula: str | Model,
    *,
    method: str = "mcmc",
    likelihood: LikelihoodName = "auto",
    priors: Mapping[str, Any] | None = None,
    preset: Preset = None,
    screen: Teacher | None = None,
    seed: int = 0,
    ess: int = ESS,
    progress: Progress = silent,
) -> Fit:
    """Fit an additive Gaussian process to one target.

    Args:
        formula: Kernels joined by + and *, such as
            `"se(age) + categorical(id) + se(age)*categorical(id)"`, or a `Model`.
        method: "mcmc" runs four chains; "ccd" is a quick approximation round the mode.
        likelihood: "auto" takes `study.measurement.likelihood`. The others are "gaussian",
            "student", "censored", "negative_binomial", "poisson", "bernoulli", "binomial" and
            "beta_binomial".
        priors: Tables such as `{"family": "gamma", "shape": 2, "rate": 1}`, keyed by a role
            ("lengthscale", "variance", "discrete_variance", "noise_variance") or by a parameter
            ("age*id_lengthscale").
        preset: "longp" is the published model: no intercept, normal noise, the original's priors.
        screen: From `longpkit.screen`. Its hidden factors are then taken out of the target, and
            noisy samples count for less.
        ess: The bulk effective sample size that MCMC aims for in every parameter.
        progress: Called with a stage and its share done; raise from it to cancel.
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if not isinstance(ess, Real) or not 50 <= ess <= 100_000:
        raise InputError(f"ess must be a number from 50 to 100,000, not {ess!r}.")
    if isinstance(formula, Model):
        priors, preset = formula.given_priors | make_priors(priors), preset or formula.preset
        formula = str(formula)
    options = Options(preset=preset, seed=seed, likelihood=likelihood)
    model = Model(formula if isinstance(formula, str) else "", priors, options.preset)
    model = model.checked_against(require_study(study))
    lesson = learn(screen, study, target, model.kernels, options)
    with one_thread():
        progress("Finding the mode", 0.0)
        if model.is_personal:
            found = by_gibbs(model, lesson.data, options.seed, progress, ess, method)
        else:
            inference = Inference(model, lesson.data, options.seed)
            found = Fit.by_ccd(inference) if method == "ccd" else by_mcmc(inference, progress, ess)
    found.screened = lesson.effects
    return found


def by_gibbs(
    model: Model,
    data: Observations,
    seed: int,
    progress: Progress,
    ess: int = ESS,
    method: str = "mcmc",
) -> Fit:
    """Fit a model with responders, onsets or a steepness. A preview keeps θ at its mode."""
    drawn = gibbs.sample(model, data, seed, ess if method == "mcmc" else 0, progress)
    weights = np.full(drawn.thetas.shape[1:], 1 / len(drawn.states))
    arrays = drawn.thetas, weights, drawn.diagnostics
    found = Fit.from_arrays(model, drawn.data, method, int(seed), *arrays)
    found.states, found._densities = drawn.states, drawn.densities
    return found


def roughly(inference: Inference) -> Fit:
    """A fit from a few of the weighted points that MCMC starts from: enough for variance shares."""
    scores, z, weights = inference.landscape.scores, np.empty((1, 0)), np.ones(1)
    if inference.landscape.dimensions:
        (cloud := inference.cloud).grow_to(mcmc.first_size(cloud))
        kept, weights = thin(cloud.weights, _ROUGH_POINTS, cloud.z[:, -1])
        z = cloud.z[kept]
    arrays = scores.values(z).T[:, None], weights[None], np.full((2, len(scores.free)), np.nan)
    return Fit.from_arrays(inference.model, inference.data, "ccd", int(inference.seed), *arrays)


def by_mcmc(inference: Inference, progress: Progress, ess: int = ESS) -> Fit:
    """Finish a model's inference with four chains."""
    chains, scores = mcmc.sample(inference.cloud, ess, progress), inference.landscape.scores
    count, length, free = chains.z.shape
    thetas = scores.values(chains.z.reshape(count * length, free)).T.reshape(-1, count, length)
    diagnostics = np.full((2, len(thetas)), np.nan)
    diagnostics[:, scores.free] = chains.rhat, chains.ess
    weights = np.full((count, length), 1 / (count * length))
    arrays = thetas, weights, diagnostics
    found = Fit.from_arrays(inference.model, inference.data, "mcmc", int(inference.seed), *arrays)
    found._densities = partial(inference.densities, min(ess, 2000))
    return found
