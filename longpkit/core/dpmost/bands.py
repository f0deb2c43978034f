"""Each biomarker's three curves with their bands, its noise and the paper's ξ, in users' units."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import logsumexp, ndtri

from longpkit.core.dpmost.curvature import curve_entries
from longpkit.core.dpmost.optimise import Mode, climb
from longpkit.core.dpmost.parameters import BASELINE, CURVE, MIDPOINT
from longpkit.core.dpmost.solution import Solution
from longpkit.core.dpmost.staging import TAILS, Anchor

CURVES = ["common", "1", "2"]
POINTS = 101


def describe_biomarkers(solution: Solution, fixed: Anchor, disease_times: np.ndarray) -> xr.Dataset:
    """All that is reported by biomarker, with curves over the range of `disease_times`."""
    parameters, scale = solution.parameters, solution.scale
    split = parameters.split
    common, divided = _refit(solution, False), _refit(solution, True)
    times = np.linspace(disease_times.min(), disease_times.max(), POINTS)
    standard = (times - scale.origin) / scale.duration + fixed.zero
    fitted, pooled = _curves(solution.mode, fixed, standard), _curves(common, fixed, standard)

    def three(name: str) -> np.ndarray:
        """The common curve, then the sub-trajectories; a whole biomarker's are all the same."""
        shared = np.where(split[:, None, None], pooled[name], fitted[name])
        return np.concatenate([shared[..., :1], fitted[name]], axis=2).transpose(0, 2, 1)

    unit, centre = scale.unit[:, None, None], scale.centre[:, None, None]
    mean, sd = centre + unit * three("mean"), np.abs(unit) * three("sd")
    midpoint, log_rate, log_height = three("shape").transpose(2, 0, 1)
    noise = np.abs(scale.unit) * np.sqrt(parameters.noise_variance)
    along, by_curve = ("biomarker", "curve", "time"), ("biomarker", "curve")
    return xr.Dataset(
        {
            "split_probability": ("biomarker", solution.split_probability_at(solution.beta)),
            "log_bayes_factor": ("biomarker", solution.findings.log_bayes_factor),
            "xi": ("biomarker", _mixing_shares(solution, common, divided)),
            "direction": ("biomarker", np.where(scale.unit > 0, "rising", "falling")),
            "noise_sd": ("biomarker", noise),
            "subject_sd": ("biomarker", noise * np.sqrt(parameters.offset_ratio)),
            "baseline": (by_curve, (centre + unit * three("baseline"))[..., 0]),
            "height": (by_curve, scale.unit[:, None] * np.exp(log_height)),
            "midpoint": (by_curve, scale.origin + scale.duration * (midpoint - fixed.zero)),
            "rate": (by_curve, np.exp(log_rate) / scale.duration),
            "mean": (along, mean),
            "sd": (along, sd),
            "lower": (along, mean + ndtri(TAILS[0]) * sd),
            "upper": (along, mean + ndtri(TAILS[1]) * sd),
        },
        {"curve": CURVES, "time": times},
    )


def mixing_share(common: np.ndarray, subjects: int, beta: float) -> np.ndarray:
    """The EM update of ξ: the root in [0, 1] of βξ² + (N - β)ξ - A, with A = `common`."""
    linear = subjects - beta
    root = np.sqrt(linear**2 + 4 * beta * common)
    share = 2 * common / (linear + root) if linear > 0 else (root - linear) / (2 * beta)
    return share.clip(0, 1)


def _refit(solution: Solution, split: bool) -> Mode:
    """All biomarkers split, or none, with the subjects held where the fitted model puts them."""
    parameters = solution.parameters
    if not parameters.split.any():
        return solution.mode
    start = parameters.splitting(np.full(len(parameters.split), split))
    return climb(solution.likelihood, start, weights=solution.mode.point.weights)


def _curves(mode: Mode, fixed: Anchor, times: np.ndarray) -> dict[str, np.ndarray]:
    """Arrays by (biomarker, time or quantity, sub-population), with SDs by the delta method."""
    parameters, covariance = mode.parameters, mode.covariance
    mean, slopes = parameters.curves(times)
    entries = curve_entries(parameters)
    block = covariance[entries[:, :, None], entries[:, None, :]]
    variance = np.einsum("pbtk,bpq,qbtk->btk", slopes, block, slopes, optimize=True)
    # A curve is read against the cohort's mean shift, so sliding both together changes nothing.
    speed, drift = -slopes[MIDPOINT], covariance @ fixed.slopes
    variance += 2 * speed * np.einsum("pbtk,bp->btk", slopes, drift[entries])
    variance += speed**2 * (fixed.slopes @ drift)
    return {
        "mean": mean,
        "sd": np.sqrt(variance.clip(0)),
        "shape": parameters.shapes,
        "baseline": parameters.markers[:, BASELINE, None, None].repeat(2, axis=2),
    }


def _mixing_shares(solution: Solution, common: Mode, divided: Mode) -> np.ndarray:
    """The paper's ξ by EM, with each subject's state informed by the other biomarkers."""
    likelihood, parameters = solution.likelihood, solution.parameters
    if not parameters.split.any():
        return np.ones(len(parameters.split))
    own = likelihood.by_biomarker(parameters)
    others = own.sum(axis=0) - own + np.log(parameters.shares)
    others += np.log(solution.mode.point.shift_prior)[..., None]

    def density(mode: Mode) -> np.ndarray:
        markers = parameters.markers.copy()
        markers[:, CURVE] = mode.parameters.markers[:, CURVE]
        joint = others + likelihood.by_biomarker(replace(parameters, markers=markers))
        return logsumexp(joint, axis=(2, 3))

    odds = np.exp(np.clip(density(common) - density(divided), -50, 50))
    share = np.full((len(odds), 1), 0.5)
    for _ in range(200):
        responsibility = share * odds / (share * odds + (1 - share))
        share = mixing_share(
            responsibility.sum(axis=1, keepdims=True), odds.shape[1], solution.beta
        )
    return share[:, 0]
