"""Each covariate's posterior probability of mattering, judged jointly with the others."""

from functools import partial

import numpy as np
from arviz_stats.base import array_stats

from longpkit.core.gp.evidence.offsets import events_behind
from longpkit.core.gp.inference.density import Landscape
from longpkit.core.gp.inference.hyperparameters import random_stream
from longpkit.core.gp.model.kernels import Constant
from longpkit.core.gp.model.prior_families import EFFECT_LENGTHSCALE, LogNormal, Prior
from longpkit.core.gp.model.terms import Model, Term
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.covariance import Covariance
from longpkit.core.progress import Progress
from longpkit.core.selection.birth_death import CHAINS, BirthDeath
from longpkit.core.selection.candidates import Candidates
from longpkit.core.selection.structures import StructurePrior
from longpkit.core.selection.trail import Step
from longpkit.core.selection.visibility import Visibility, prior_variances
from longpkit.options import Options

# What "mattering" means. With much prior mass near zero variance, a term that is in would look
# just like one that is out, and the data could never speak against it.
# The covariates divide this much of the variance, within these bounds for each.
TOTAL_SHARE, SHARE_BOUNDS, SHARE_SPREAD = 0.75, (0.04, 0.15), 0.5
THRESHOLD = 0.5
# An event with this probability keeps its cases' offset. A group's own course can mend small
# misfits of that event's curve, so there its prior is this low.
EVIDENT, BESIDE_EVENT = 0.75, 0.1
WARM_UP, ROUND, MAX_ROUNDS = 10, 25, 4
# Sampling stops once every probability has a small error or is safely far from 0.5.
SMALL_ERROR, SAFE_ERRORS = 0.03, 3.0


def run_inclusion(
    candidates: Candidates,
    data: Observations,
    offered: list[str],
    rates: dict[str, float],
    progress: Progress,
) -> tuple[list[str], list[Step]]:
    """The covariates that more likely than not matter, and a step for each one offered.
    `rates` are a study's shares of targets that each covariate affects, if they are known."""
    settings = candidates.options
    if not offered:
        return candidates.forced, []
    if settings.prior_inclusion != Options().prior_inclusion:  # The user's own prior stands.
        rates = {}
    events = [name for name in offered if name in candidates.events]
    model = _with_effect_priors(candidates.model([*candidates.forced, *offered], events), data)
    offsets = [term for term in model.terms if _is_constant(term) and term.covariates[0] in events]
    prior = partial(
        StructurePrior,
        model.terms,
        data.subject,
        candidates.forced,
        settings.prior_inclusion,
        offsets,
    )
    covariance, rng = Covariance(model, data), random_stream(settings.seed, "inclusion")
    visibility = Visibility(covariance, _effects(model, data))
    chains = BirthDeath(Landscape(covariance), prior(rates), visibility, rng)

    # A covariate that only cases have competes with a constant for them, so that it cannot win with
    # an offset. Where a group has the same subjects, that constant must then make way for it.
    behind = {name: events_behind(model, data, name, masked_too=True) for name in offered}
    if not any(behind.values()):
        found = _estimate(chains, offered, progress)
    else:
        found = _estimate(chains, events, progress)
        holders = _settle_events(chains, offsets, {name: found[name][0] for name in events})
        beside = [name for name in offered if holders & {*behind[name]}]
        chains.prior = prior(rates | {n: min(rates.get(n, 1), BESIDE_EVENT) for n in beside})
        chains.restart()
        found |= _estimate(chains, [name for name in offered if name not in events], progress)

    steps = []
    for name in offered:
        (probability, error), chosen = found[name], found[name][0] > THRESHOLD
        verdict = "selected" if chosen else "not selected"
        decision = ("probability", probability, THRESHOLD, chosen, verdict)
        steps.append(Step(1, "inclusion", name, *decision, error=error))
    return [*candidates.forced, *(step.candidate for step in steps if step.accepted)], steps


def _settle_events(chains: BirthDeath, offsets: list[Term], chances: dict[str, float]) -> set[str]:
    """Hold each event in or out of all chains, and name those that keep their offset. A masked
    curve has none. An unmasked one always takes some of it, so it stays only if it is evident."""
    terms, holders = chains.landscape.model.terms, set()
    for offset in offsets:
        name = offset.covariates[0]
        own = [place for place, term in enumerate(terms) if name in term.covariates]
        curve, constant = 1 << own[0], 1 << terms.index(offset)
        chains.held |= curve | constant
        if terms[own[0]].kernels[0].is_masked and chances[name] > THRESHOLD:
            chains.structures = [(s | curve) & ~constant for s in chains.structures]
        elif chances[name] > EVIDENT:
            chains.structures = [s | curve | constant for s in chains.structures]
            holders.add(name)
        else:
            chains.structures = [s & ~sum(1 << place for place in own) for s in chains.structures]
    return holders


def _is_constant(term: Term) -> bool:
    return isinstance(term.kernels[0], Constant)


def _effects(model: Model, data: Observations) -> list[Term]:
    """All terms but the subjects' levels and the constants."""
    return [t for t in model.terms if t.covariates != [data.subject] and not _is_constant(t)]


def _with_effect_priors(model: Model, data: Observations) -> Model:
    """The user's priors where given. Otherwise each effect is expected to explain the same share of
    the variance, whatever its kernel."""
    visible = prior_variances(Covariance(model, data))
    share = np.clip(TOTAL_SHARE / max(len(model.covariates) - 1, 1), *SHARE_BOUNDS)
    priors: dict[str, Prior] = {"lengthscale": EFFECT_LENGTHSCALE}
    for term in _effects(model, data):
        if model.roles[term.variance] not in model.given_priors:
            typical = share / max(visible.get(term, 1.0), 0.05)
            priors[term.variance] = LogNormal(np.log(typical), SHARE_SPREAD)
    return model.with_priors(priors)


def _estimate(
    chains: BirthDeath, names: list[str], progress: Progress
) -> dict[str, tuple[float, float]]:
    """Each covariate's probability and its Monte Carlo error."""
    if not names:
        return {}
    owned = chains.switches([chains.prior.owned[name] for name in names])
    effort, history = np.ones(owned.shape[1]), []
    for _ in range(WARM_UP):
        chains.sweep(effort, tune=True)
    for round_number in range(MAX_ROUNDS):
        for sweep in range(ROUND):
            progress(f"Weighing covariates, round {round_number + 1}", sweep / ROUND)
            chains.sweep(effort, tune=False)
            history.append(chains.switches(chains.structures))
        matters = np.array(history) @ owned.T > 0
        probability, error = matters.mean((0, 1)), _errors(matters)
        if ((error < SMALL_ERROR) | (abs(probability - THRESHOLD) > SAFE_ERRORS * error)).all():
            break
        effort = np.minimum(0.3 + 3 * np.std(history, (0, 1)), 1)
    return {
        name: (float(p), float(e)) for name, p, e in zip(names, probability, error, strict=True)
    }


def _errors(matters: Array) -> Array:
    """Standard errors of indicators by (sweep, chain, covariate). Finite chains never give 0."""
    draws = matters.shape[0] * CHAINS
    errors = np.full(matters.shape[2], 1 / draws)
    for index in np.flatnonzero(matters.std((0, 1)) > 0):
        series = matters[..., index].astype(float)
        size = array_stats.ess(series, chain_axis=1, draw_axis=0, method="mean")
        errors[index] = series.std() / np.sqrt(min(size, draws))
    return errors
