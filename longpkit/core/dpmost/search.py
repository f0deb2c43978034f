"""Finding out which biomarkers split, and the evidence for each."""

from dataclasses import dataclass

import numpy as np

from longpkit.core.dpmost.cohort import Cohort, Grid
from longpkit.core.dpmost.curvature import curve_entries, linearise
from longpkit.core.dpmost.likelihood import Likelihood
from longpkit.core.dpmost.optimise import Mode, climb
from longpkit.core.dpmost.parameters import (
    GAP,
    LOG_OFFSET,
    LOGIT_SHARE,
    MARKER_PRIOR,
    MIDPOINT_GAP,
    OWN_LOG_OFFSET,
    SHAPE,
    Parameters,
)
from longpkit.core.dpmost.start import expected_values, without_outliers
from longpkit.core.progress import Progress

# β for the supplement's three priors, per subject.
BETAS = {"low": 0.01, "normal": 0.1, "high": 1.0}

# Starts are tried on a sample of a large cohort; all decisions use everyone.
SAMPLED_SUBJECTS = 200
RANDOM_STARTS = 6
RESTARTS = 5
ODD_STARTS = 4
FINALISTS = 4
# Refits decide this many of the closest calls; the rest rely on a quadratic approximation.
REFITS = 6
ROUNDS = 6
# Over the number of biomarkers, a prior factor on there being any split. Set by simulation.
FIRST_SPLIT_ODDS = 6
MANY_BIOMARKERS = 40
# The range of steps for the grid that decides, and the work that one evaluation on it may take.
DECIDING_STEP, FINEST_STEP = 1 / 36, 1 / 250
MOST_CELLS = 6e5


@dataclass(frozen=True)
class Findings:
    """All that the search found. None of it depends on β.

    `divided` is the best model with a split and `whole` the one with none. `outliers` marks the
    values set aside, and `climbs` holds the log posterior after each step from each start.
    """

    log_bayes_factor: np.ndarray
    divided: Parameters
    whole: Parameters
    step: float
    outliers: np.ndarray
    climbs: list[list[float]]


def split_penalty(beta: float, subjects: int) -> float:
    """The prior log odds against a biomarker's splitting.

    The normal β shrinks with the cohort, so small cohorts are topped up to the bar of 50 subjects.
    """
    return (beta + BETAS["normal"] * max(50 - subjects, 0)) / 3


def search(cohort: Cohort, whole: Mode, seed: int, progress: Progress) -> Findings:
    """Look for splits in `cohort`, starting from a fit with none to its values less outliers."""
    rng = np.random.default_rng(seed)
    sample = whole
    if cohort.subjects > SAMPLED_SUBJECTS:
        some = whole.likelihood.cohort.take(rng.permutation(cohort.subjects)[:SAMPLED_SUBJECTS])
        sample = climb(Likelihood(some, whole.likelihood.grid), whole.parameters)
    best, climbs = _explore(sample, rng, progress)
    progress("Weighing the evidence", 0.0)
    best = _refine(cohort, climb(whole.likelihood, best.parameters))
    kept = without_outliers(cohort, best.likelihood, best.point).seen
    if (kept != best.likelihood.cohort.seen).any():
        best = _refine(cohort, best)
    # A poor fit without a split would count as evidence for one, so it gets two starts.
    starts = whole.parameters, best.parameters.splitting(whole.parameters.split)
    undivided = max((climb(best.likelihood, start) for start in starts), key=_score)
    log_bayes_factor, best = _weigh(best, undivided, progress)
    return Findings(
        log_bayes_factor,
        _earlier_first(best.parameters),
        undivided.parameters,
        best.likelihood.grid.step,
        cohort.seen & ~best.likelihood.cohort.seen,
        [[value - sample.point.value for value in mode.trace] for mode in climbs],
    )


def _explore(whole: Mode, rng: np.random.Generator, progress: Progress) -> tuple[Mode, list[Mode]]:
    """The best model with a split that many starts lead to, and where each start got."""
    likelihood = whole.likelihood
    starts, climbs = _starts(whole, rng), []
    for number, start in enumerate(starts):
        progress("Looking for sub-populations", number / len(starts))
        climbs.append(climb(likelihood, start, steps=15, tolerance=0.1))
    ranked = sorted(climbs, key=lambda mode: -mode.point.value)
    finalists, lead = ranked[:1], ranked[0].point.value
    hopeless = lead - 10 - 0.2 * (lead - whole.point.value)
    for mode in ranked[1:]:
        fresh = not any(_alike(mode, other) for other in finalists)
        if fresh and mode.point.value > hopeless and len(finalists) < _effort(whole, FINALISTS):
            finalists.append(mode)
    pruned = [_prune(climb(likelihood, mode.parameters)) for mode in finalists]
    best = max(pruned, key=_score)
    rivals = [_prune(climb(likelihood, start)) for start in _reanchored(best.parameters)]
    best = max([best, *rivals], key=_score)
    # With the whole biomarkers held whole, the landscape differs and may have a higher peak.
    split = best.parameters.split
    starts = _random_starts(whole.parameters, split, _effort(whole, RESTARTS), rng)
    again = max((climb(likelihood, start) for start in starts), key=_score)
    return (_prune(again) if _score(again) > _score(best) else best), climbs


def _refine(cohort: Cohort, rough: Mode) -> Mode:
    """Refit without the outliers that `rough` shows, on a grid that suits its precision."""
    cohort, step = without_outliers(cohort, rough.likelihood, rough.point), DECIDING_STEP
    if cohort.shifts:
        precision = linearise(rough.likelihood, rough.point).shift_precision
        markers = cohort.values.shape[1]
        affordable = max(markers * cohort.subjects / MOST_CELLS, np.sqrt(markers / MOST_CELLS))
        step = min(step, max(1.5 / np.sqrt(np.quantile(precision, 0.75)), FINEST_STEP, affordable))
    grid = Grid.covering(rough.parameters, cohort, 1 / np.ceil(1 / step))
    return climb(Likelihood(cohort, grid), rough.parameters)


def _weigh(divided: Mode, undivided: Mode, progress: Progress) -> tuple[np.ndarray, Mode]:
    """Add and drop splits until no change helps: the log Bayes factors, and the best division.

    A biomarker's factor compares the best model met that splits it with the best that does not.
    """
    likelihood, penalty = divided.likelihood, _penalty(divided)
    best = _prune(divided)
    met = {mode.parameters.split.tobytes(): mode for mode in (undivided, best)}
    for number in range(ROUNDS):
        progress("Weighing the evidence", (number + 1) / (number + 2))
        centre = best
        guess, gaps = _quadratic_bayes_factors(centre)
        doubt = np.abs(guess - penalty) / (5 + np.abs(guess))
        for marker in np.argsort(doubt)[: _effort(centre, REFITS)]:
            split = centre.parameters.split.copy()
            split[marker] ^= True
            if split.tobytes() not in met:
                start = centre.parameters.splitting(split, gaps)
                met[split.tobytes()] = climb(likelihood, start, steps=50, tolerance=0.02)
        divisions = [mode for mode in met.values() if mode is not undivided]
        best = max(divisions, key=_score)
        if best is centre:
            break

    splits = np.array([mode.parameters.split for mode in met.values()])
    scores = np.array([_score(mode) for mode in met.values()])[:, None]
    inside = np.where(splits, scores, -np.inf).max(axis=0)
    outside = np.where(splits, -np.inf, scores).max(axis=0)
    # Biomarkers that no refit turned over get the approximate score of that neighbour.
    guess, own = _quadratic_bayes_factors(best)[0] - penalty, best.parameters.split
    turned = splits != own
    untried = ~turned[turned.sum(axis=1) == 1].any(axis=0)
    neighbour = _score(best) + np.minimum(np.where(own, -guess, guess), -1e-6)
    inside = np.where(untried & ~own, np.maximum(inside, neighbour), inside)
    outside = np.where(untried & own, np.maximum(outside, neighbour), outside)
    return inside - outside + penalty, best


def _effort(mode: Mode, usual: int) -> int:
    """Many biomarkers make each fit slow, but leave little doubt about where subjects belong."""
    return usual if len(mode.parameters.split) <= MANY_BIOMARKERS else 2


def _penalty(mode: Mode) -> float:
    """The search always uses the normal β, so that another one only moves the prior odds."""
    subjects = mode.likelihood.cohort.subjects
    return split_penalty(BETAS["normal"] * subjects, subjects)


def _score(mode: Mode) -> float:
    """The log posterior probability of a set of splits, up to a constant."""
    split = mode.parameters.split
    # The more biomarkers there are, the more chances noise has to look like two groups.
    dividing = np.log(FIRST_SPLIT_ODDS / max(len(split), 4)) if split.any() else 0
    return mode.evidence + dividing - _penalty(mode) * split.sum()


def _earlier_first(parameters: Parameters) -> Parameters:
    """Number the sub-populations so that the first is ahead, over all biomarkers and times."""
    ahead = parameters.curves(np.linspace(0, 1, 21))[0].sum(axis=(0, 1))
    return parameters if ahead[0] >= ahead[1] else parameters.relabelled()


def _starts(whole: Mode, rng: np.random.Generator) -> list[Parameters]:
    """Models in which everything splits, by the residuals of the fit with no split or at random."""
    cohort, parameters = whole.likelihood.cohort, whole.parameters
    residuals = np.nan_to_num(cohort.values - expected_values(whole.likelihood, whole.point))
    lasting = cohort.by_subject(residuals)
    lasting /= np.sqrt(cohort.counts.clip(1) * parameters.noise_variance)
    axes = np.linalg.svd(lasting, full_matrices=False)[2][:2]
    axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
    # A small sub-population shows as a few odd subjects more than as a main axis.
    oddest = lasting[np.argsort(-np.linalg.norm(lasting, axis=1))[:ODD_STARTS]]

    def along(pattern: np.ndarray) -> np.ndarray:
        return np.outer(pattern / max(np.abs(pattern).max(), 1e-9), [-0.2, 0, 0.2])

    everything = np.ones(len(parameters.markers), bool)
    starts = [parameters.splitting(everything, gaps) for gaps in map(along, axes)]
    starts += _random_starts(parameters, everything, _effort(whole, RANDOM_STARTS), rng)
    for gaps in map(along, oddest):
        start = parameters.splitting(everything, gaps)
        start.markers[:, SHAPE] += gaps / 3
        start.shared[LOGIT_SHARE] = -1.6
        starts.append(start)
    for start in starts:
        # Without a split, lasting offsets have soaked up the difference between the groups.
        start.markers[:, OWN_LOG_OFFSET] = 0
        start.shared[LOG_OFFSET] -= 0.5
    return starts


def _random_starts(
    whole: Parameters, split: np.ndarray, count: int, rng: np.random.Generator
) -> list[Parameters]:
    draws = rng.normal(0, 0.6 * MARKER_PRIOR[GAP, 1], (count, len(split), 3))
    return [whole.splitting(split, gaps) for gaps in draws]


def _reanchored(parameters: Parameters) -> list[Parameters]:
    """Starts that keep a split biomarker's midpoint whole, and move all others instead.

    One group being early in some biomarkers looks much like its being late in the rest.
    """
    gaps = parameters.markers[:, GAP]
    own = np.sort(parameters.markers[parameters.split, MIDPOINT_GAP])
    anchors = [np.median(side) for side in (own[own < -0.03], own[own > 0.03]) if len(side)]
    everything = np.ones(len(gaps), bool)
    return [parameters.splitting(everything, gaps - [anchor, 0, 0]) for anchor in anchors]


def _alike(one: Mode, other: Mode) -> bool:
    """Whether two modes divide the subjects in the same way."""
    first, second = (mode.point.weights[..., 0].sum(axis=1) for mode in (one, other))
    return bool(min(np.abs(first - second).mean(), np.abs(first + second - 1).mean()) < 0.08)


def _prune(mode: Mode) -> Mode:
    """Follow the quadratic approximation to a better set of splits, keeping at least one."""
    for _ in range(ROUNDS):
        guess, gaps = _quadratic_bayes_factors(mode)
        own = mode.parameters.split
        split = guess > _penalty(mode)
        # Splits can stand in for each other, so only the weaker half of the failures go at once.
        failing = own & ~split
        if failing.any():
            split |= failing & (guess > max(np.median(guess[failing]), 0))
        split[np.argmax(guess)] = True
        if (split == own).all():
            break
        trial = climb(mode.likelihood, mode.parameters.splitting(split, gaps), tolerance=0.03)
        if _score(trial) <= _score(mode):
            break
        mode = trial
    return mode


def _quadratic_bayes_factors(mode: Mode) -> tuple[np.ndarray, np.ndarray]:
    """Each biomarker's log Bayes factor and best gaps, if the posterior were normal."""
    parameters, covariance = mode.parameters, mode.covariance
    entries, split = curve_entries(parameters)[:, GAP], parameters.split
    block = entries[:, :, None], entries[:, None, :]
    spread, gaps = covariance[block], parameters.markers[:, GAP].copy()
    # A whole biomarker's gaps are freed one biomarker at a time, by a Newton step.
    links = mode.precision[entries[~split]]
    shared = (links.reshape(-1, len(covariance)) @ covariance).reshape(links.shape)
    spread[~split] = np.linalg.inv(mode.precision[block][~split] - shared @ links.mT)
    gaps[~split] = np.einsum("bpq,bq->bp", spread[~split], mode.point.gradient[entries[~split]])
    distance = np.einsum("bp,bpq,bq->b", gaps, np.linalg.inv(spread), gaps)
    narrowing = np.linalg.slogdet(spread)[1] - 2 * np.log(MARKER_PRIOR[GAP, 1]).sum()
    # Far from a mode, a Newton step can land anywhere.
    reach = MARKER_PRIOR[GAP, 1]
    gaps[~split] = gaps[~split].clip(-reach, reach)
    return (distance + narrowing) / 2, gaps
