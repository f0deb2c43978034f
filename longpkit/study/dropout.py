"""Whether values go missing when they are low, and how low."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr, ndtr
from scipy.stats import spearmanr

from longpkit.study.amounts import MANY

# So many standard errors show that the gaps are where the values are low.
EVIDENT = 4.0
_MOST_TARGETS = 1500


@dataclass(frozen=True, eq=False)
class Dropout:
    """A value y is missing with probability at_random + (1 - at_random) Φ((limit - y) / softness).

    Attributes:
        limits: By sample. Without them, each target's limit is its smallest value.
    """

    limits: np.ndarray | None = None
    softness: float = 0.0
    at_random: float = 0.0


def learn_dropout(
    values: np.ndarray, subjects: np.ndarray, times: np.ndarray, undetected: bool
) -> Dropout | None:
    """From values by (sample, target); None if the gaps say nothing about being low. `undetected`
    says that the file had zeros there."""
    values = values[:, :: values.shape[1] // _MOST_TARGETS + 1]
    values = values[:, np.isfinite(values).sum(0) >= 3]
    if values.shape[1] < MANY:  # A gap may then be a missed visit, which the sickest miss most.
        return Dropout() if undetected else None
    measured = np.isfinite(values).any(1)
    rows, gaps = values[measured], np.isnan(values[measured])
    if not gaps.any() or _go_by_batch(gaps):
        return None
    low = _low_within_targets(rows, subjects[measured], times[measured])
    if not (low or _low_among_targets(rows)):
        return Dropout() if undetected else None
    if (curve := _shared_curve(rows)) is None:
        return Dropout()
    limits = np.full(len(values), np.nan)
    limits[measured] = curve.limits
    return Dropout(limits, curve.softness, curve.at_random)


def _go_by_batch(gaps: np.ndarray) -> bool:
    """Whether samples have twins that lack the same targets, as a batch's or a subject's do."""
    share = gaps.mean(0)
    telling = gaps[:, (share > 0) & (share <= 0.5)].astype(np.float32)
    if telling.shape[1] < max(MANY, gaps.shape[1] / 10):
        return False
    both, own = telling[:: len(gaps) // 200 + 1] @ telling.T, telling.sum(1)
    likeness = both / (own[:: len(gaps) // 200 + 1, None] + own - both).clip(1)
    return bool(np.median(np.sort(likeness, axis=1)[:, -2]) > 0.85)


def _low_within_targets(values: np.ndarray, subjects: np.ndarray, times: np.ndarray) -> bool:
    """Whether a target has its gaps in the subjects, or at the times, where it is low."""
    table = pd.DataFrame(values)
    scaled, gaps = (table - table.mean()) / table.std(), table.isna() - table.isna().mean()
    periods = pd.Series(times).rank(pct=True).mul(8).round().to_numpy()
    for groups in (subjects, periods):
        # Groups with few values have wild means, on either side alike.
        parts = -(scaled.groupby(groups).mean() * gaps.groupby(groups).sum()).fillna(0).to_numpy()
        if parts.sum() > EVIDENT * np.linalg.norm(parts):
            return True
    return False


def _low_among_targets(values: np.ndarray) -> bool:
    share = np.isnan(values).mean(0)
    if not np.ptp(share):
        return False
    correlation = spearmanr(np.nanmean(values, 0), share).statistic
    return bool(correlation < min(-0.2, -EVIDENT / np.sqrt(len(share))))


def _shared_curve(values: np.ndarray) -> Dropout | None:
    """The likeliest curve if each target is normal; None if each has a limit of its own."""
    targets = _Normals(values)
    observed = values[np.isfinite(values)]
    spread, middle = float(np.median(targets.sd)), float(np.quantile(observed, 0.05))
    counts, edges = np.histogram(observed, 2000)

    def curve(x: np.ndarray) -> tuple[float, float, float]:
        return middle + spread * x[0], spread * (np.exp(x[1]) + 0.02), expit(x[2])

    def misfit(x: np.ndarray) -> float:
        limit, softness, at_random = curve(x)
        kept = counts @ (log_ndtr((edges[1:] - limit) / softness) + np.log1p(-at_random))
        return -kept - targets.fit(limit, softness, at_random)

    start = np.array([0.0, 0.0, -4.0])
    options = {"initial_simplex": start + np.r_[[0 * start], np.eye(3)], "fatol": 0.5, "xatol": 0.3}
    best = minimize(misfit, start, method="Nelder-Mead", options=options | {"maxfev": 120})
    limit, softness, at_random = curve(best.x)
    own = _Normals(values).fit(np.nanmin(values, 0), 0.02 * spread, 0.0, steps=30)
    if own - 3 * (targets.lost > 0).sum() > -best.fun:
        return None
    # A sample that lacks more than the curve expects has a higher limit.
    targets.fit(limit, softness, at_random)
    shifts = np.linspace(-4, 4, 81) * max(softness, spread)
    low = ndtr((limit + shifts[:, None] - targets.mean) / np.hypot(targets.sd, softness))
    expected, lost = (at_random + (1 - at_random) * low).sum(1), np.isnan(values).sum(1)
    chance = (low[40] * (1 - low[40])).sum() + at_random * values.shape[1]
    lost = lost.mean() + (lost - lost.mean()) * max(1 - chance / max(lost.var(), 1e-9), 0)
    return Dropout(limit + np.interp(lost, expected, shifts), softness, at_random)


class _Normals:
    """Each target's normal distribution, allowing for its lost values."""

    def __init__(self, values: np.ndarray) -> None:
        self.kept, self.lost = np.isfinite(values).sum(0), np.isnan(values).sum(0)
        self._mean, self._variance = np.nanmean(values, 0), np.nanvar(values, 0)
        self._variance += 0.01 * np.median(self._variance) + 1e-12
        self.mean, self.sd = self._mean, np.sqrt(self._variance)

    def fit(
        self, limit: float | np.ndarray, softness: float, at_random: float, steps: int = 12
    ) -> float:
        """Take EM steps, and return the log likelihood."""
        self.mean, self.sd = self._mean, np.sqrt(self._variance)
        for _ in range(steps):
            variance = self.sd**2
            log_chance, slope, bend = gap_terms(limit - self.mean, variance, softness, at_random)
            squares = self._variance + (self._mean - self.mean) ** 2
            total = self.lost @ log_chance - self.kept @ (np.log(self.sd) + squares / variance / 2)
            hidden = self.mean - variance * slope
            mean = (self.kept * self._mean + self.lost * hidden) / (self.kept + self.lost)
            squares = self.kept * (self._variance + (self._mean - mean) ** 2)
            squares += self.lost * (variance * (1 - variance * bend) + (hidden - mean) ** 2)
            self.mean, self.sd = mean, np.sqrt(squares / (self.kept + self.lost))
        return float(total)


def gap_terms(
    margin: np.ndarray,
    variance: np.ndarray,
    softness: np.ndarray | float,
    at_random: np.ndarray | float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a normal value whose mean is `margin` beyond the limit: the log probability that it is
    missing, and the first and minus the second derivative of that by the margin."""
    spread = np.sqrt(variance + softness**2)
    z = margin / spread
    with np.errstate(divide="ignore"):
        log_chance = np.logaddexp(np.log(at_random), np.log1p(-at_random) + log_ndtr(z))
    ratio = (1 - at_random) * np.exp(-z * z / 2 - log_chance) / np.sqrt(2 * np.pi)
    return log_chance, ratio / spread, ratio * (ratio + z) / spread**2
