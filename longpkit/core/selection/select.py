"""Choose the covariates that matter for one target, and fit the chosen model."""

from collections.abc import Iterable, Mapping
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from longpkit.core.gp.effects import KEPT
from longpkit.core.gp.evidence.rotation import responder_tests
from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.fitting import METHODS, by_gibbs, by_mcmc, roughly
from longpkit.core.gp.inference.gibbs import with_drawn_onsets
from longpkit.core.gp.inference.hyperparameters import Inference
from longpkit.core.gp.inference.propagation import with_common_sites
from longpkit.core.gp.lesson import Lesson, Teacher, learn
from longpkit.core.gp.model.terms import Model, Term
from longpkit.core.gp.solver.compiling import one_thread
from longpkit.core.progress import Progress, silent
from longpkit.core.selection.candidates import Candidates
from longpkit.core.selection.chosen import Selection
from longpkit.core.selection.inclusion import THRESHOLD, run_inclusion
from longpkit.core.selection.stepwise import Stepwise
from longpkit.core.selection.trail import Step
from longpkit.options import Options
from longpkit.study.study import Study


def select(
    study: Study,
    target: str,
    covariates: Mapping[str, Any] | Iterable[str] | None = None,
    *,
    screen: Teacher | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Selection:
    """Find which covariates matter for one target, and fit that model by MCMC.

    Args:
        covariates: Maps each column on offer to a kernel's name, or to a table with `kernel`, its
            settings and the flags `interact` and `force`. Kernels are inferred for a plain list
            of columns, and the columns too if it is left out.
        screen: From `longpkit.screen`. The target is then fitted as in `fit`, with the study's
            rate of each covariate as its prior, and with every finding in its model.
        progress: Called with a stage and its share done; raise from it to cancel.
        **settings: `likelihood`, `seed`, `priors` and `preset` as in `fit`, and the `[selection]`
            of analysis.toml. `method="inclusion"`, the default, gives each covariate a posterior
            probability of mattering and keeps those above 0.5; "stepwise" is LonGP's search.
    """
    candidates = Candidates(study, Options(covariates=covariates, **settings))
    options = candidates.options
    lesson = learn(screen, study, target, candidates.kernels, options)
    data, found = lesson.data, _findings(lesson, options)
    candidates = candidates.forcing(step.candidate for step in found)
    if found and lesson.effects is not None:
        rows = lesson.effects[lesson.effects["q"] <= KEPT]
        candidates = candidates.heterogeneous(rows["covariate"][rows["in_responders"]])
    inferences: dict[tuple[str, bool], Inference] = {}

    def infer(model: Model, final: bool = False) -> Inference:
        """A final model gets sites of its own."""
        own = final and data.sites is not None
        if (str(model), own) not in inferences:
            given = lesson.data if own else data
            inferences[str(model), own] = Inference(model, given, options.seed)
        return inferences[str(model), own]

    def finish(model: Model, rough: bool = False) -> Fit:
        if model.is_personal:
            return by_gibbs(model, lesson.data, options.seed, progress, method=METHODS[rough])
        return roughly(infer(model, True)) if rough else by_mcmc(infer(model, True), progress)

    skipped = candidates.untestable(data)
    offered = [name for name in candidates.offered if name not in skipped]
    with one_thread():
        if offered:
            # Every model is judged on the same onsets and sites: those of the fullest one.
            fullest = candidates.model([*candidates.forced, *offered])
            # A group's own course would take the place of an event whose onsets are still unknown.
            curves = [name for name in offered if candidates.covariates[name].kernel.continuous]
            data = with_drawn_onsets(
                candidates.model([*candidates.forced, *curves]), data, options.seed
            )
            data = with_common_sites(fullest, data)
        # First as if all responded, so that asking for responders never costs that effect.
        asked = [k.covariate for k in candidates.kernels if k.has_responders]
        plain = candidates.heterogeneous(asked, None)
        if options.method == "stepwise":
            chosen, steps = Stepwise(plain, data, infer, progress).run(offered)
        else:
            chosen, steps = run_inclusion(plain, data, offered, lesson.rates, progress)
        absent = [name for name in offered if name not in chosen]
        tests = responder_tests(candidates.model([*chosen, *absent]), data, absent, options.seed)
        steps = _with_responders(steps, tests, options, lesson.rates)
        chosen = [*chosen, *(s.candidate for s in steps if s.accepted and s.candidate in tests)]
        model, spared = candidates.model(chosen), {step.candidate for step in found}
        pruning, number = [], steps[-1].step + 1 if steps else 1
        if products := [t for t in model.terms if t.kernels[1:] and model.owner(t) not in spared]:
            pruning = _prune(finish(model, rough=True), products, options.prune_below, number)
        dropped = {step.candidate for step in pruning if not step.accepted}
        fit = finish(model.keeping(term for term in model.terms if term.name not in dropped))
    fit.screened = lesson.effects
    untried = [
        Step(0, "skipped", name, "", nan, nan, False, f"not tried: {reason}")
        for name, reason in skipped.items()
    ]
    spelled_out = options.spelled_out()
    return Selection(
        fit,
        [name for name in candidates.covariates if name in chosen],
        pd.DataFrame([*untried, *found, *steps, *pruning], columns=list(Step._fields)),
        spelled_out.pop("covariates"),
        candidates.inferred,
        spelled_out,
    )


def _findings(lesson: Lesson, options: Options) -> list[Step]:
    """What the screen puts in the model. The published method leaves each target to itself."""
    if lesson.effects is None or options.preset:
        return []
    rows, time = lesson.effects, lesson.data.time
    kept = rows[rows["q"] <= KEPT]
    reasons = dict.fromkeys(kept["covariate"], f"selected: q ≤ {KEPT} in the screen")
    for name in kept["covariate"][kept["q_shape"] <= KEPT]:
        reasons.setdefault(time, f"selected: the effect of {name} changes along it")
    phase = "inclusion" if options.method == "inclusion" else "screen"
    return [
        Step(0, phase, name, "probability", chance, nan, True, reasons[name], error=0)
        for name, chance, q in rows[["covariate", "probability", "q"]].itertuples(index=False)
        if name in reasons and not isnan(q)
    ]


def _with_responders(
    steps: list[Step], tests: dict[str, float], options: Options, rates: dict[str, float]
) -> list[Step]:
    """A heterogeneous covariate that all subjects do not bear out has a second chance: that a few
    respond. That has half of its prior odds."""
    for name, p in tests.items():
        # The Bayes factor if p-values have a Beta(0.3, 1) density under the effect.
        log_factor = np.log(0.3 * p**-0.7)
        prior = np.clip(rates.get(name, options.prior_inclusion), 0.02, 0.9)
        if (chance := float(expit(log_factor + logit(prior) - np.log(2)))) > THRESHOLD:
            phase = "inclusion" if options.method == "inclusion" else "responders"
            steps = [s for s in steps if (s.phase, s.candidate) != (phase, name)]
            decision = ("probability", chance, THRESHOLD, True, "selected: some subjects respond")
            number = max((step.step for step in steps), default=1) + (phase != "inclusion")
            steps.append(Step(number, phase, name, *decision, error=0))
    return steps


def _prune(fit: Fit, products: list[Term], threshold: float, number: int) -> list[Step]:
    steps = []
    for term in products:
        share = float(fit.variance_explained[term.name])
        keep = share >= threshold
        verdict = "kept" if keep else "dropped: it explains too little"
        decision = ("variance share", share, threshold, keep, verdict, fit.model.name)
        steps.append(Step(number, "pruning", term.name, *decision))
    return steps
