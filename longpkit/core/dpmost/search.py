"""Finding out how many sub-populations there are, which biomarkers split, and the evidence."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from longpkit.core.dpmost.censoring import censored, find_limits, refilled
from longpkit.core.dpmost.cleaning import cleaned
from longpkit.core.dpmost.cohort import Cohort
from longpkit.core.dpmost.continuum import closest_pair, separation
from longpkit.core.dpmost.division import MANY_BIOMARKERS, divide
from longpkit.core.dpmost.forms import (
    Change,
    changed,
    changes,
    distinct,
    improve,
    log_model_prior,
    normal_penalty,
    score,
)
from longpkit.core.dpmost.likelihood import Likelihood
from longpkit.core.dpmost.optimise import Mode, climb
from longpkit.core.dpmost.parameters import Form, Parameters, sigmoid
from longpkit.core.progress import Progress

# Refits decide this many of the closest calls; the rest rely on a normal approximation.
REFITS = 4
ROUNDS = 6
FEWEST_PER_GROUP = 4


@dataclass(frozen=True)
class Findings:
    """All that the search found. None of it depends on β.

    `whole` is the best model with one population and `divided` the best with more. `forms` says
    how each biomarker would split there. `numbers` has a row for each number of sub-populations
    that was tried: the number, its log Bayes factor, its log prior odds, and 1 for a continuum.
    `outliers` marks the values set aside, and `fillings` stand in for censored ones.
    `climbs` holds the gain in log posterior after each step from each start.
    """

    log_bayes_factor: np.ndarray
    divided: Parameters
    whole: Parameters
    forms: tuple[Form, ...]
    numbers: np.ndarray
    fixed_number: bool
    outliers: np.ndarray
    fillings: np.ndarray
    importance: np.ndarray
    climbs: list[list[float]]


def most_groups(subjects: int) -> int:
    """The most sub-populations that so many subjects could show."""
    return max(subjects // FEWEST_PER_GROUP, 2)


def search(
    cohort: Cohort, whole: Mode, wanted: int | None, extended: bool, seed: int, progress: Progress
) -> Findings:
    """Add sub-populations to `whole` up to the `wanted` number, or until one more does not help."""
    rng, skewable = np.random.default_rng(seed), cohort.continuous & extended
    sides = censored(cohort, find_limits(cohort), cohort) * extended
    if sides.any():
        whole = refilled(cohort, sides, whole, rng)
        freed = (Form((0,), bool(free)) for free in skewable)
        whole = climb(whole.likelihood, whole.parameters.with_forms(freed), whole.point.boxes)
        whole = refilled(cohort, sides, whole, rng)
    whole = improve(whole, skewable)
    if wanted == 1:
        return _undivided(cohort, sides, whole)
    models, ceilings, climbs = [whole], [np.inf], []
    while len(models) < (wanted or most_groups(cohort.subjects)):
        stage = partial(progress, f"Looking for {len(models) + 1} sub-populations")
        if len(models) > 1 and sides.any():
            models = _alongside(models[:-1], refilled(cohort, sides, models[-1], rng))
        best, traces = divide(models[-1], skewable, rng, stage)
        climbs.append(traces)
        models = _alongside(models, _on_clean_data(cohort, sides, best, extended))
        # A poor fit with fewer groups would count as evidence for more, so it gets a second start.
        if score(models[-1]) > score(models[-2]):
            models[-2] = max(models[-2], _merged(models[-1], skewable), key=score)
        # Groups must beat a continuum too. Of a wanted number, only the first two are tested.
        gain = score(models[-1]) - score(models[-2])
        tested = extended and gain > -3 and not (wanted and len(models) > 2)
        ceilings.append(separation(models[-1]) - _continuum_odds(gain) if tested else np.inf)
        if not wanted and min(gain, ceilings[-1]) < 0:
            break

    progress("Weighing the evidence", 0.0)
    rivals = [0, len(models) - 1] if wanted else list(range(len(models)))
    chosen = max(rivals[1:], key=_scores(models, ceilings).__getitem__)
    met = _neighbourhood(models[chosen], skewable)
    models[chosen] = best = max(met, key=score)
    scores, turns = _scores(models, ceilings), _turns(best, skewable)
    known = [(x.parameters.split, score(x) - score(best) + scores[chosen]) for x in met]
    # Biomarkers that no refit turned over get the approximate score of that neighbour.
    for turn in turns:
        split = best.parameters.split ^ (np.arange(len(skewable)) == turn.marker)
        if not any((split == x.parameters.split).all() for x in met):
            known.append((split, scores[chosen] + min(turn.gain, -1e-6)))
    known += [(models[at].parameters.split, scores[at]) for at in rivals]
    splits, values = np.array([x for x, _ in known]), np.array([[x] for _, x in known])
    inside, outside = (np.where(x, values, -np.inf).max(axis=0) for x in (splits, ~splits))

    forms = dict(enumerate(best.parameters.forms)) | {
        x.marker: x.form for x in turns if x.form.split
    }
    order, used = _furthest_first(best.parameters), best.likelihood.cohort
    priors = np.array([log_model_prior(x) - log_model_prior(models[0]) for x in models])
    continuous = np.less(ceilings, 0) & (np.diff(list(map(score, models)), prepend=np.inf) > 0)
    return Findings(
        log_bayes_factor=inside - outside + normal_penalty(cohort.subjects),
        divided=best.parameters.regrouped(order),
        whole=models[0].parameters,
        forms=tuple(x.following(x.curves[k] for k in order) for x in forms.values()),
        numbers=np.column_stack([1 + np.arange(len(models)), scores - priors, priors, continuous]),
        fixed_number=bool(wanted),
        outliers=cohort.seen & ~used.seen,
        fillings=used.values[sides != 0],
        importance=used.importance,
        climbs=climbs[chosen - 1],
    )


def _continuum_odds(gain: float) -> float:
    """The log odds for a continuum, which is likelier the worse the smaller model fits."""
    return float(np.clip(gain / 10, 1, 3))


def _undivided(cohort: Cohort, sides: np.ndarray, mode: Mode) -> Findings:
    """The findings when one population was asked for, so that no split was looked for."""
    only, used, numbers = mode.parameters, mode.likelihood.cohort, np.array([[1.0, 0, 0, 0]])
    never, outliers = np.full(len(only.forms), -np.inf), cohort.seen & ~used.seen
    return Findings(
        never,
        only,
        only,
        only.forms,
        numbers,
        True,
        outliers,
        used.values[sides != 0],
        used.importance,
        [],
    )


def _scores(models: list[Mode], ceilings: list[float]) -> np.ndarray:
    """Each number's score over one population's. A continuum that does better sets the evidence."""
    gains = np.diff([score(mode) for mode in models], prepend=score(models[0]))
    for at in np.flatnonzero(np.less(ceilings, 0)):
        prior = log_model_prior(models[at]) - log_model_prior(models[at - 1])
        gains[at] = min(gains[at], ceilings[at] + min(prior, 0))
        gains[at + 1 :] = gains[at + 1 :].clip(max=0)
    return gains.cumsum()


def _furthest_first(parameters: Parameters) -> list[int]:
    """The sub-populations by their mean level, over all biomarkers and the whole course."""
    terms = np.insert(parameters.shapes, 0, 0, axis=2)[:, :, None]
    return np.argsort(-sigmoid(terms, np.linspace(0, 1, 21)).sum(axis=(0, 2))).tolist()


def _on_clean_data(cohort: Cohort, sides: np.ndarray, mode: Mode, copies: bool) -> Mode:
    """`mode` refitted to the data as it cleans them."""
    for _ in range(2):
        used = mode.likelihood.cohort
        values = np.where((sides != 0) & used.seen, used.values, cohort.values)
        clean = cleaned(replace(cohort, values=values), mode.likelihood, mode.point, copies)
        if (clean.seen == used.seen).all() and np.allclose(clean.importance, used.importance, 0.05):
            break
        mode = climb(Likelihood(clean), mode.parameters, mode.point.boxes)
    return mode


def _alongside(models: list[Mode], last: Mode) -> list[Mode]:
    """`models` and then `last`, all on the data of `last`, so that their scores compare."""
    if models[0].likelihood is not last.likelihood:
        models = [climb(last.likelihood, mode.parameters, mode.point.boxes) for mode in models]
    return [*models, last]


def _merged(mode: Mode, skewable: np.ndarray) -> Mode:
    """The best model near `mode` with its two closest sub-populations as one."""
    smaller = min(closest_pair(mode), key=lambda group: mode.parameters.shares[group])
    kept = [group for group in range(mode.parameters.groups) if group != smaller]
    start = mode.parameters.regrouped(kept)
    return improve(climb(mode.likelihood, start, mode.point.boxes[:, kept]), skewable)


def _turns(mode: Mode, skewable: np.ndarray) -> list[Change]:
    """For each biomarker, the best way to split it if it is whole, or the reverse."""
    forms = mode.parameters.forms
    turns = [
        next(change for change in own if change.form.split != form.split)
        for form, own in zip(forms, changes(mode, skewable), strict=True)
    ]
    return [x for x in turns if distinct([*forms[: x.marker], x.form, *forms[x.marker + 1 :]])]


def _neighbourhood(best: Mode, skewable: np.ndarray) -> list[Mode]:
    """Refit the closest calls between a split and none, until none helps. All the models met."""
    met = {best.parameters.forms: best}
    for _ in range(ROUNDS):
        centre, turns = best, sorted(_turns(best, skewable), key=lambda turn: -turn.gain)
        for turn in turns[: REFITS if len(skewable) <= MANY_BIOMARKERS else 2]:
            if (start := changed(centre.parameters, [turn])).forms not in met:
                met[start.forms] = climb(best.likelihood, start, centre.point.boxes, steps=45)
        if (best := max(met.values(), key=score)) is centre:
            break
    return list(met.values())
