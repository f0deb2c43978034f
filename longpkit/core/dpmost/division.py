"""From a model with some sub-populations to the best one with one more."""

from collections.abc import Callable

import numpy as np

from longpkit.core.dpmost.cleaning import residuals
from longpkit.core.dpmost.forms import improve, score
from longpkit.core.dpmost.likelihood import Likelihood
from longpkit.core.dpmost.optimise import Mode, climb
from longpkit.core.dpmost.parameters import (
    FIRST_SHARE,
    GAP_SD,
    LOG_OFFSET,
    OWN_LOG_OFFSET,
    Form,
    Parameters,
)

# Starts are tried on a sample of a large cohort; all decisions use everyone.
SAMPLED_SUBJECTS = 200
# Starts along the main axes of the residuals, at random, and from the oddest subjects.
FIRST_STARTS, LATER_STARTS = (2, 5, 3), (1, 1, 1)
FINALISTS = 3
RESTARTS = 4
# Many biomarkers make each fit slow, but leave little doubt about where subjects belong.
MANY_BIOMARKERS = 40


def divide(
    mode: Mode, skewable: np.ndarray, rng: np.random.Generator, report: Callable[[float], None]
) -> tuple[Mode, list[list[float]]]:
    """The best model that many starts lead to, and each start's gains over `mode`, step by step."""
    likelihood, sample = mode.likelihood, mode
    if likelihood.cohort.subjects > SAMPLED_SUBJECTS:
        some = rng.permutation(likelihood.cohort.subjects)[:SAMPLED_SUBJECTS]
        sample = climb(Likelihood(likelihood.cohort.take(some)), mode.parameters)
    thorough = mode.parameters.groups == 1 and len(skewable) <= MANY_BIOMARKERS
    counts = FIRST_STARTS if thorough else LATER_STARTS
    starts = [x for k in range(mode.parameters.groups) for x in _starts(sample, k, counts, rng)]
    climbs = []
    for number, (start, boxes) in enumerate(starts):
        report(number / (len(starts) + FINALISTS))
        climbs.append(climb(sample.likelihood, start, boxes, steps=12, tolerance=0.1))

    ranked = sorted(climbs, key=lambda climbed: -climbed.point.value)
    finalists, lead = ranked[:1], ranked[0].point.value
    hopeless = lead - 6 - 0.2 * abs(lead - sample.point.value)
    for rival in ranked[1:]:
        if rival.point.value > hopeless and not any(_alike(rival, x) for x in finalists):
            finalists.append(rival)

    def finish(start: Parameters, boxes: np.ndarray | None = None) -> Mode:
        report(len(starts) / (len(starts) + FINALISTS))
        return improve(climb(sample.likelihood, start, boxes, tolerance=0.05), skewable)

    finalists = finalists[: FINALISTS if thorough else 1]
    best = max((finish(x.parameters, x.point.boxes) for x in finalists), key=score)
    best = max([best, *map(finish, _reanchored(best.parameters))], key=score)
    if thorough:
        # With the whole biomarkers held whole, the landscape differs and may have a higher peak.
        anew = [
            _parted(sample.parameters, 0, _random_gaps(len(skewable), rng)) for _ in range(RESTARTS)
        ]
        rivals = [
            climb(sample.likelihood, x.with_forms(best.parameters.forms), steps=15, tolerance=0.1)
            for x in anew
        ]
        rival = max(rivals, key=lambda climbed: climbed.point.value)
        if rival.point.value > best.point.value - 1 and not _alike(rival, best):
            best = max(best, finish(rival.parameters, rival.point.boxes), key=score)
    if sample is not mode:
        best = improve(climb(likelihood, best.parameters), skewable)
    return best, [[value - sample.point.value for value in x.trace] for x in climbs]


def _starts(
    mode: Mode, group: int, counts: tuple[int, int, int], rng: np.random.Generator
) -> list[tuple[Parameters, np.ndarray]]:
    """Models in which `group` is parted in every biomarker, each with boxes to start from."""
    cohort, parameters = mode.likelihood.cohort, mode.parameters
    lasting = cohort.by_subject(np.nan_to_num(residuals(cohort, mode.likelihood, mode.point)))
    lasting /= np.sqrt(cohort.counts.clip(1) * parameters.noise_variance)
    lasting *= np.sqrt(mode.point.membership[:, [group]])
    axes = np.linalg.svd(lasting, full_matrices=False)[2][: counts[0]]
    axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
    # A small sub-population shows as a few odd subjects more than as a main axis.
    oddest = lasting[np.argsort(-np.linalg.norm(lasting, axis=1))[: counts[2]]]

    def along(pattern: np.ndarray) -> np.ndarray:
        return np.outer(pattern / max(np.abs(pattern).max(), 1e-9), [-0.2, 0, 0.2])

    gaps = [*map(along, axes), *(_random_gaps(lasting.shape[1], rng) for _ in range(counts[1]))]
    starts = [_parted(parameters, group, gap) for gap in gaps]
    starts += [_parted(parameters, group, along(pattern), 1 / 6) for pattern in oddest]
    boxes = np.concatenate([mode.point.boxes, mode.point.boxes[:, [group]]], axis=1)
    return [(start, boxes) for start in starts]


def _random_gaps(biomarkers: int, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(0, 0.6 * GAP_SD, (biomarkers, 3))


def _parted(parameters: Parameters, group: int, gaps: np.ndarray, share: float = 0.5) -> Parameters:
    """A last sub-population takes `share` of `group`, and differs from the rest of it by `gaps`."""
    start = parameters.regrouped([*range(parameters.groups), group])
    start.shapes[:, -1] += (1 - share) * gaps
    start.shapes[:, group] -= share * gaps
    start.shared[[FIRST_SHARE + group, -1]] += np.log([2 - 2 * share, 2 * share])
    # Lasting offsets have soaked up the difference between the groups.
    start.markers[:, OWN_LOG_OFFSET] /= 2
    start.shared[LOG_OFFSET] -= 0.3
    return start.with_forms(_own_curve(form, start.groups - 1) for form in start.forms)


def _own_curve(form: Form, group: int) -> Form:
    return form.following(-1 if k == group else curve for k, curve in enumerate(form.curves))


def _reanchored(parameters: Parameters) -> list[Parameters]:
    """Starts that slide one sub-population until it meets the others in different biomarkers.

    Being early in some biomarkers looks much like being late in the rest.
    """
    starts, midpoints = [], parameters.shapes[..., 0]
    for group in range(parameters.groups == 2, parameters.groups):
        # By (biomarker, other group); a slide is worth trying if it closes about as many gaps.
        gaps = np.delete(midpoints, group, axis=1) - midpoints[:, [group]]
        for side in (gaps[gaps < -0.03], gaps[gaps > 0.03]):
            if len(side):
                closed = (np.abs(gaps - side[:, None, None]) < 0.04).any(axis=2).sum(axis=1)
                if 2 * closed.max() >= (np.abs(gaps) < 1e-6).any(axis=1).sum() + 2 * (
                    parameters.groups > 2
                ):
                    start = parameters.with_forms(_own_curve(x, group) for x in parameters.forms)
                    start.shapes[:, group, 0] += side[closed.argmax()]
                    starts.append(start)
    return starts


def _alike(one: Mode, other: Mode) -> bool:
    """Whether two modes divide the subjects in the same way."""
    first, second = one.point.membership, other.point.membership
    distances = np.abs(first[:, :, None] - second[:, None]).mean(axis=0)
    return bool(distances.min(axis=1).max() < 0.16 / len(distances))
