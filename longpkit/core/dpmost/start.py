"""The first fit: directions, the length of the disease, gross outliers and one curve each."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from longpkit.core.dpmost.cohort import Cohort, Grid
from longpkit.core.dpmost.curvature import mean_shifts
from longpkit.core.dpmost.likelihood import Evaluation, Likelihood
from longpkit.core.dpmost.optimise import Mode, climb
from longpkit.core.dpmost.parameters import (
    END,
    LOG_HEIGHT,
    LOG_OFFSET,
    LOG_RATE,
    MARKER_PRIOR,
    MIDPOINT,
    Parameters,
)

COARSE_STEP = 1 / 28
# Standardised values past this sit out the first fit, which then judges them like all others.
GROSS = 5.0
# A value this many SDs from its expectation is set aside: 1 in 150,000 under normal noise.
OUTLIER_SDS = 4.5
# The disease is taken to last at most this many typical follow-ups.
LONGEST_COURSE = 30


@dataclass(frozen=True)
class Start:
    """The signs that make the biomarkers rise, the unit of time, and a fit with no split."""

    signs: np.ndarray
    duration: float
    mode: Mode


def fit_whole(cohort: Cohort, given_signs: np.ndarray) -> Start:
    """Fit one curve to each biomarker. `given_signs` is 0 where the direction is to be found."""
    tame = without_gross_values(cohort)
    signs, duration = _guess(tame, given_signs)
    parameters = Parameters.typical(len(signs))
    parameters.shared[LOG_OFFSET] = np.log(0.5)
    mode = _fit(rescaled(tame, signs, duration), parameters)

    clean = without_outliers(rescaled(cohort, signs, duration), mode.likelihood, mode.point)
    flips, stretch, parameters = np.ones(len(signs)), 1.0, mode.parameters
    if cohort.shifts:
        # Estimated disease times tell directions and the duration better than slopes did.
        membership, shift = mean_shifts(mode.likelihood, mode.point)
        times = clean.time + (membership * shift).sum(axis=1)[cohort.subject]
        flips = np.where((_trend(times, clean.values) < 0) & (given_signs == 0), -1.0, 1.0)
        stretch = float(np.clip(np.ptp(np.quantile(times, [0.01, 0.99])), 0.5, 2).round(4))
        parameters.markers[:, MIDPOINT] /= stretch
        parameters.markers[:, LOG_RATE] += np.log(stretch)
        parameters.shared[END] /= stretch
        parameters.markers[flips < 0] = MARKER_PRIOR[:, 0]
    mode = _fit(rescaled(clean, flips, stretch), parameters)
    return Start(signs * flips, duration * stretch, mode)


def rescaled(cohort: Cohort, signs: np.ndarray, duration: float) -> Cohort:
    """The cohort with its biomarkers turned by `signs`, and `duration` as its unit of time."""
    return replace(cohort, time=(cohort.time / duration).round(8), values=cohort.values * signs)


def without_gross_values(cohort: Cohort) -> Cohort:
    """`cohort` less the values that lie far outside their biomarker's usual range."""
    return cohort.without(np.abs(cohort.values) > GROSS)


def without_outliers(cohort: Cohort, likelihood: Likelihood, point: Evaluation) -> Cohort:
    """`cohort` less the values that a fit to all or some of its values cannot explain."""
    far = np.abs(surprises(cohort, likelihood, point))
    # Outliers that took part in the fit inflate its noise; the bulk of the residuals shows that.
    bulk = np.clip(np.nanquantile(far, 0.8, axis=0) / ndtri(0.9), 0.7, 1)
    return cohort.without(far > np.maximum(OUTLIER_SDS * bulk, np.nanquantile(far, 0.75, axis=0)))


def surprises(cohort: Cohort, likelihood: Likelihood, point: Evaluation) -> np.ndarray:
    """Each value's distance, in SDs, from what the curves and the subject's offset predict."""
    parameters, used = point.parameters, likelihood.cohort
    residual = cohort.values - expected_values(likelihood, point)
    own = np.where(used.seen, residual, 0)
    others = used.counts[cohort.subject] - used.seen
    shrinkage = parameters.offset_ratio / (1 + others * parameters.offset_ratio)
    offset = shrinkage * (used.by_subject(own)[cohort.subject] - own)
    return (residual - offset) / np.sqrt(parameters.noise_variance * (1 + shrinkage))


def expected_values(likelihood: Likelihood, point: Evaluation) -> np.ndarray:
    """The curves at each visit, by (visit, biomarker), averaged over the sub-populations."""
    cohort = likelihood.cohort
    membership, shift = mean_shifts(likelihood, point)
    curves = point.parameters.curves(cohort.time[:, None] + shift[cohort.subject])[0]
    return (curves * membership[cohort.subject]).sum(axis=2).T


def _fit(cohort: Cohort, start: Parameters) -> Mode:
    return climb(Likelihood(cohort, Grid.covering(start, cohort, COARSE_STEP)), start)


def _guess(cohort: Cohort, given_signs: np.ndarray) -> tuple[np.ndarray, float]:
    """Directions and the disease's duration, from how fast subjects change."""
    if not cohort.shifts:
        found = np.where(_trend(cohort.time, cohort.values) < 0, -1.0, 1.0)
        return np.where(given_signs == 0, found, given_signs), float(np.ptp(cohort.time))
    times = cohort.within(cohort.time[:, None])
    # A few very long follow-ups must not set the pace for everyone.
    follow_up = np.quantile(cohort.spans[cohort.spans > 0], 0.75)
    weighted = times / np.maximum(cohort.spans / follow_up, 1)[cohort.subject, None] ** 2
    change, spread = (weighted * cohort.within(cohort.values)).sum(0), (weighted * times).sum(0)
    # The main axis of variation pools the biomarkers; change over time says which way it points.
    filled = np.nan_to_num(cohort.values - np.nanmean(cohort.values, axis=0))
    axis = np.linalg.eigh(filled.T @ filled)[1][:, -1]
    axis *= np.sign(axis @ change) or 1
    clear = np.abs(change) > 2 * np.sqrt(spread)
    signs = np.where(np.where(clear, change, axis) < 0, -1.0, 1.0)
    signs = np.where(given_signs == 0, signs, given_signs)

    rate = np.abs(change).sum() / max(spread.sum(), 1e-12)
    rise = np.exp(MARKER_PRIOR[LOG_HEIGHT, 0])
    return signs, float(np.clip(rise / max(rate, 1e-12), follow_up, LONGEST_COURSE * follow_up))


def _trend(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    return times @ np.nan_to_num(values - np.nanmean(values, axis=0))
