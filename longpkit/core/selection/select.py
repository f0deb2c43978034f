"""Choose the covariates that matter for one target, and fit the chosen model."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from math import nan
from typing import Any

import pandas as pd

from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.fitting import by_mcmc
from longpkit.core.gp.inference.hyperparameters import Inference
from longpkit.core.gp.model.overall_level import model_with_baseline
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.compiling import one_thread
from longpkit.core.progress import Progress, silent
from longpkit.core.selection.candidates import Candidates
from longpkit.core.selection.chosen import Selection
from longpkit.core.selection.inclusion import run_inclusion
from longpkit.core.selection.stepwise import Stepwise
from longpkit.core.selection.thresholds import Settings
from longpkit.core.selection.trail import Step
from longpkit.study.study import Study


def select(
    study: Study,
    target: str,
    covariates: Mapping[str, Any] | Iterable[str] | None = None,
    *,
    method: str = Settings.method,
    priors: Mapping[str, Any] | None = None,
    seed: int = Settings.seed,
    barred: Iterable[str] = (),
    discrete_products: bool = False,
    loo_threshold: float = Settings.loo_threshold,
    scv_threshold: float = Settings.scv_threshold,
    bootstrap_draws: int = Settings.bootstrap_draws,
    prior_inclusion: float = Settings.prior_inclusion,
    prune_below: float = Settings.prune_below,
    progress: Progress = silent,
) -> Selection:
    """Find which covariates matter for one target, and fit that model by MCMC.

    Args:
        covariates: Maps each column on offer to a kernel's name, or to a table with `kernel`, its
            settings and the flags `interact` and `force`. Kernels are inferred for a plain list
            of columns, and the columns too if it is left out.
        method: "stepwise" is LonGP's forward search. "inclusion" gives each covariate a posterior
            probability of mattering, judged jointly with the others, and keeps those above 0.5.
        priors: As in `fit`.
        barred: Products to leave out, such as `["age*gender"]`.
        discrete_products: Whether pairs of discrete covariates interact.
        loo_threshold, scv_threshold: Stepwise: the share of the `bootstrap_draws` in which a
            continuous, or a discrete, covariate must improve prediction.
        prior_inclusion: Inclusion: each covariate's probability before seeing the data.
        prune_below: Products that explain a smaller share of the variance are dropped.
        progress: Called with a stage and its share done; raise from it to cancel.
    """
    settings = Settings(
        method, seed, loo_threshold, scv_threshold, prune_below, bootstrap_draws, prior_inclusion
    )
    barred = [barred] if isinstance(barred, str) else list(barred)
    data = Observations.of(study, target)
    candidates = Candidates(
        study, covariates, priors=priors, barred=barred, discrete_products=discrete_products
    )
    inferences: dict[str, Inference] = {}

    def infer(model: Model) -> Inference:
        if model.name not in inferences:
            inferences[model.name] = Inference(model, data, seed)
        return inferences[model.name]

    skipped = candidates.untestable(data)
    offered = [name for name in candidates.offered if name not in skipped]
    with one_thread():
        if method == "stepwise":
            chosen, steps = Stepwise(candidates, data, settings, infer, progress).run(offered)
        else:
            chosen, steps = run_inclusion(candidates, data, settings, offered, progress)
        fit = by_mcmc(infer(model_with_baseline(candidates.model(chosen), data)), progress)
        pruning = _prune(fit, prune_below, steps[-1].step + 1 if steps else 1)
        if dropped := {step.candidate for step in pruning if not step.accepted}:
            kept = [term for term in fit.model.terms if term.name not in dropped]
            fit = by_mcmc(infer(fit.model.keeping(kept)), progress)
    untried = [
        Step(0, "skipped", name, "", nan, nan, False, f"not tried: {reason}")
        for name, reason in skipped.items()
    ]
    return Selection(
        fit,
        [name for name in candidates.covariates if name in chosen],
        pd.DataFrame([*untried, *steps, *pruning], columns=list(Step._fields)),
        {name: covariate.as_table() for name, covariate in candidates.covariates.items()},
        candidates.inferred,
        asdict(settings)
        | {"barred": barred, "discrete_products": discrete_products, "priors": candidates.priors},
    )


def _prune(fit: Fit, threshold: float, number: int) -> list[Step]:
    steps = []
    for term in fit.model.terms:
        if len(term.kernels) > 1:
            share = float(fit.variance_explained[term.name])
            keep = share >= threshold
            verdict = "kept" if keep else "dropped: it explains too little"
            decision = ("variance share", share, threshold, keep, verdict, fit.model.name)
            steps.append(Step(number, "pruning", term.name, *decision))
    return steps
