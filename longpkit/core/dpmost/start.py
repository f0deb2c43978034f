"""The first fit: directions, the length of the disease, gross outliers and one curve each."""

from dataclasses import dataclass, replace

import numpy as np

from longpkit.core.dpmost.censoring import find_limits
from longpkit.core.dpmost.cleaning import cleaned, without_gross_values
from longpkit.core.dpmost.cohort import Cohort
from longpkit.core.dpmost.likelihood import Likelihood
from longpkit.core.dpmost.optimise import Mode, climb
from longpkit.core.dpmost.parameters import END, LOG_OFFSET, SHAPE_PRIOR, Parameters

# The disease is taken to last at most this many typical follow-ups.
LONGEST_COURSE = 30


@dataclass(frozen=True)
class Start:
    """The signs that make the biomarkers rise, the unit of time, and a fit of one population."""

    signs: np.ndarray
    duration: float
    mode: Mode


def fit_whole(cohort: Cohort, given_signs: np.ndarray, extended: bool) -> Start:
    """Fit one curve to each biomarker. `given_signs` is 0 where the direction is to be found.

    If `extended`, the model has pace, lags, skew and shared noise.
    """
    tame = without_gross_values(cohort)
    signs, duration = _guess(tame, given_signs)
    covariates, paced = cohort.covariates.shape[1], extended and cohort.shifts
    # A skew would fit a floor by putting its pole there, so it waits until the floor is filled in.
    skewed = cohort.continuous & extended & np.isinf(find_limits(cohort)).all(axis=0)
    parameters = Parameters.typical(skewed, covariates, paced, extended)
    parameters.shared[LOG_OFFSET] = np.log(0.5)
    mode = climb(Likelihood(rescaled(tame, signs, duration)), parameters, tolerance=0.1)

    clean = cleaned(rescaled(cohort, signs, duration), mode.likelihood, mode.point, extended)
    flips, stretch, parameters = np.ones(len(signs)), 1.0, mode.parameters
    if cohort.shifts:
        # Estimated disease times tell directions and the duration better than slopes did.
        times = mode.likelihood.disease_times(mode.point)[:, 0]
        flips = np.where((_trend(times, clean.values) < 0) & (given_signs == 0), -1.0, 1.0)
        stretch = float(np.clip(np.ptp(np.quantile(times, [0.01, 0.99])), 0.5, 2).round(2))
        parameters.shapes[..., 0] /= stretch
        parameters.shapes[..., 1] += np.log(stretch)
        parameters.shared[END] /= stretch
        parameters.markers[flips < 0] = parameters.prior.mean
    mode = climb(Likelihood(rescaled(clean, flips, stretch)), parameters)
    return Start(signs * flips, duration * stretch, mode)


def rescaled(cohort: Cohort, signs: np.ndarray, duration: float) -> Cohort:
    """The cohort with its biomarkers turned by `signs`, and `duration` as its unit of time."""
    return replace(cohort, time=(cohort.time / duration).round(8), values=cohort.values * signs)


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
    rise = np.exp(SHAPE_PRIOR[2, 0])
    return signs, float(np.clip(rise / max(rate, 1e-12), follow_up, LONGEST_COURSE * follow_up))


def _trend(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    return times @ np.nan_to_num(values - np.nanmean(values, axis=0))
