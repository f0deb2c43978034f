"""Each biomarker's curves with their bands, its noise and the paper's ξ, in users' units."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import logit, logsumexp, ndtri

from longpkit.core.dpmost.likelihood import Likelihood
from longpkit.core.dpmost.optimise import Mode, climb
from longpkit.core.dpmost.parameters import design, sigmoid, sigmoid_slopes
from longpkit.core.dpmost.skew import bend, straighten
from longpkit.core.dpmost.solution import Solution
from longpkit.core.dpmost.staging import TAILS, Anchor

POINTS = 101


def describe_biomarkers(solution: Solution, fixed: Anchor, disease_times: np.ndarray) -> xr.Dataset:
    """All that is reported by biomarker, with curves over the range of `disease_times`."""
    parameters, scale, split = solution.parameters, solution.scale, solution.parameters.split
    common = _common(solution)
    times = np.linspace(disease_times.min(), disease_times.max(), POINTS)
    standard = (times - scale.origin) / scale.duration + fixed.zero
    fitted = _curves(solution.mode, fixed.slopes, standard)
    pooled = _curves(common, np.zeros(common.parameters.markers.size), standard)
    # The common curve, then the sub-trajectories; a whole biomarker's are all the same.
    mean, lower, upper, terms = (
        np.concatenate([np.where(split[:, None, None], one[:, :1], own[:, :1]), own], axis=1)
        for one, own in zip(pooled, fitted, strict=True)
    )
    unit, centre = scale.unit[:, None], scale.centre[:, None]
    mean, lower, upper = (centre[..., None] + unit[..., None] * x for x in (mean, lower, upper))
    baseline, height, midpoint, rate = np.moveaxis(terms, -1, 0)
    noise = np.abs(scale.unit) * np.sqrt(parameters.noise_variance)
    skewed = [form.skewed for form in parameters.forms]
    along, by_curve = ("biomarker", "curve", "time"), ("biomarker", "curve")
    return xr.Dataset(
        {
            "split_probability": ("biomarker", solution.split_probability_at(solution.beta)),
            "log_bayes_factor": ("biomarker", solution.findings.log_bayes_factor),
            "xi": ("biomarker", _mixing_shares(solution, common)),
            "direction": ("biomarker", np.where(scale.unit > 0, "rising", "falling")),
            "noise_sd": ("biomarker", noise),
            "subject_sd": ("biomarker", noise * np.sqrt(parameters.offset_ratio)),
            "skew": ("biomarker", np.where(skewed, parameters.skew * np.sign(scale.unit), 0)),
            "baseline": (by_curve, centre + unit * baseline),
            "height": (by_curve, unit * height),
            "midpoint": (by_curve, scale.origin + scale.duration * (midpoint - fixed.zero)),
            "rate": (by_curve, rate / scale.duration),
            "mean": (along, mean),
            "sd": (along, np.abs(upper - lower) / np.ptp(ndtri(TAILS))),
            "lower": (along, np.minimum(lower, upper)),
            "upper": (along, np.maximum(lower, upper)),
        },
        {"curve": ["common", *map(str, range(1, parameters.groups + 1))], "time": times},
    )


def mixing_share(common: np.ndarray, subjects: int, beta: float) -> np.ndarray:
    """The EM update of ξ: the root in [0, 1] of βξ² + (N - β)ξ - A, with A = `common`."""
    linear = subjects - beta
    root = np.sqrt(linear**2 + 4 * beta * common)
    share = 2 * common / (linear + root) if linear > 0 else (root - linear) / (2 * beta)
    return share.clip(0, 1)


def _common(solution: Solution) -> Mode:
    """One curve for each biomarker, with the visits held where the fitted model puts them."""
    parameters, point, cohort = solution.parameters, solution.mode.point, solution.cohort
    if not parameters.split.any():
        return solution.mode
    times = np.vecdot(solution.likelihood.disease_times(point), point.membership[cohort.subject])
    held = Likelihood(replace(cohort, time=times, shifts=False))
    return climb(held, replace(parameters, paced=False).regrouped([0]))


def _curves(mode: Mode, sliding: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, ...]:
    """The average subject's curves, bounds and terms, by (biomarker, sub-population)."""
    parameters, curvature = mode.parameters, mode.curvature
    matrix = design(np.zeros((1, parameters.effects.shape[1])), parameters.groups)[0]
    terms = np.matvec(matrix, parameters.markers[:, None])[:, :, None]
    by_terms = sigmoid_slopes(terms, times)
    slopes = by_terms @ matrix
    variance = np.vecdot(slopes @ curvature.covariances[:, None], slopes)
    # A curve is read against the cohort's mean shift, so sliding both together changes nothing.
    speed, drift = -by_terms[..., 1], curvature.rows_times(sliding)
    variance += 2 * speed * np.vecdot(slopes, drift.reshape(len(slopes), 1, 1, -1))
    variance += speed**2 * (sliding @ drift)
    skew, sd = parameters.skew[:, None, None], np.sqrt(variance.clip(0))
    curves = [bend(sigmoid(terms, times) + z * sd, skew) for z in (0, *ndtri(TAILS))]

    # A skewed curve is reported as the sigmoid with the same ends and quartiles.
    floor, midpoint, log_rate, log_height = np.moveaxis(terms, -1, 0)
    baseline = bend(floor, skew)
    height = bend(floor + np.exp(log_height), skew) - baseline
    levels = straighten(baseline + height * [0.25, 0.5, 0.75], skew)[0]
    passed = midpoint + logit((levels - floor) / np.exp(log_height)) / np.exp(log_rate)
    rate = 2 * np.log(3) / np.ptp(passed, axis=2, keepdims=True)
    return *curves, np.concatenate([baseline, height, passed[..., 1:2], rate], axis=2)


def _mixing_shares(solution: Solution, common: Mode) -> np.ndarray:
    """The paper's ξ by EM, with each subject's sub-population informed by the other biomarkers."""
    parameters, cohort = solution.parameters, solution.cohort
    shrinkage = parameters.offset_ratio / (1 + cohort.counts * parameters.offset_ratio)

    def log_density(mode: Mode) -> np.ndarray:
        """By (subject, sub-population, biomarker), with the noise of the fitted model."""
        expected = bend(mode.likelihood.expected(mode.point), mode.parameters.skew)
        residuals = straighten(cohort.values, parameters.skew)[0][:, None]
        residuals = np.nan_to_num(residuals - straighten(expected, parameters.skew)[0])
        lasting = shrinkage[:, None] * cohort.by_subject(residuals) ** 2
        return (lasting - cohort.by_subject(residuals**2)) / parameters.noise_variance / 2

    own = log_density(solution.mode)
    others = own.sum(axis=2, keepdims=True) - own + np.log(parameters.shares)[:, None]
    gain = logsumexp(others + log_density(common), axis=1) - logsumexp(others + own, axis=1)
    odds = np.exp(gain.T.clip(-50, 50))
    share = np.full((len(odds), 1), 0.5)
    for _ in range(200):
        responsibility = share * odds / (share * odds + (1 - share))
        share = mixing_share(
            responsibility.sum(axis=1, keepdims=True), odds.shape[1], solution.beta
        )
    return np.where(parameters.split, share[:, 0], 1.0)
