"""Tell counts from intensities and scores, and find how deeply each sample was counted."""

import numpy as np

# With fewer targets, a sample's depth cannot be told from the targets' own changes.
MANY = 20
# So many patterns are searched for targets that move together.
_PATTERNS, _MOST_TARGETS = 3, 2000


def are_whole(values: np.ndarray) -> bool:
    """Whether every value that is there is 0, 1, 2 and so on."""
    return all(((v >= 0) & (v == v.round()) | np.isnan(v)).all() for v in (values[:2], values))


def are_shares(values: np.ndarray) -> bool:
    """Whether each sample's values are parts of 1 or of 100."""
    if values.shape[1] < 3 or (values < 0).any():
        return False
    totals = np.nansum(values, axis=1)
    return any((abs(totals / whole - 1) < 0.01).mean() > 0.95 for whole in (1, 100))


def why_not_counts(values: np.ndarray, subjects: np.ndarray) -> str:
    """What speaks against reading whole numbers as counts, or "". Rows are in order of time."""
    values = values[:, :: values.shape[1] // _MOST_TARGETS + 1]
    values = values[:, np.fmax.reduce(values) > np.fmin.reduce(values)]
    if not values.size:
        return "do not vary"
    zeros, smallest = (values == 0).sum(), np.quantile(values[values > 0], 0.02)
    gap = zeros > 0.01 * values.size and ((values > 0) & (values < 3)).sum() < 0.01 * zeros
    if gap or smallest > (100 if values.shape[1] >= MANY else 5):
        return "are never small, like intensities"
    # Counts have no ceiling, a tail to the right, and at least the variance of a Poisson.
    seen, mean, sd = np.isfinite(values).sum(0), np.nanmean(values, 0), np.nanstd(values, 0)
    top = np.fmax.reduce(values)
    reached, room = (values == top).sum(0), (top - mean) / sd
    skew, error = np.nanmean((values - mean) ** 3, 0) / sd**3, np.sqrt(6 / seen)
    short = skew < 2 * sd / mean - 1 / sd - 2 * error  # of a negative binomial's
    capped = (reached > 0.02 * seen + 1) & (room < 2) | (top % 10 == 0) & (room < 2.7) & (
        short | (reached > 2)
    )
    lopsided = np.median((skew - sd / mean / 2) / error) > -0.5 - 1.5 / np.sqrt(len(skew))
    steps = np.diff(values, axis=0)
    steps = steps[subjects[1:] == subjects[:-1]] if len(set(subjects)) < len(steps) / 2 else steps
    noise = np.nansum(steps**2, 0) / 2 / np.isfinite(steps).sum(0).clip(1) / mean
    if capped.mean() > 0.5 or not lopsided or np.median(noise) < 0.6:
        return "have a ceiling or vary evenly, as scores do"
    return ""


def size_factors(counts: np.ndarray) -> np.ndarray:
    """Each sample's depth, as the targets that do not change see it. The geometric mean is 1."""
    counts = counts[:, np.argsort(-(counts > 0).sum(0), kind="stable")[:_MOST_TARGETS]]
    counts = counts[:, (counts > 0).any(0)]
    seen, y = np.isfinite(counts), np.nan_to_num(counts)
    depth = y.sum(1).clip(1)
    for _ in range(4):
        expected = seen * depth[:, None] * (y.sum(0) / (depth @ seen))
        # Each target's weight levels off, so that no abundant one decides.
        weights = 1 / (1 + 0.3 * expected.mean(0))
        depth *= (y @ weights + 0.5) / (expected @ weights + 0.5)
    ratios = np.log((y + 1) / (expected + 1))
    depth *= np.exp(shared_shift(ratios, (expected / (expected + 1)).mean(0)))
    return depth / np.exp(np.log(depth).mean())


def shared_shift(logs: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """By sample, the shift that leaves most targets at rest. When some targets rise together, an
    average is dragged along, and all the others seem to fall. `gains` are the targets' responses
    to a shift."""
    logs = logs - logs.mean(0)
    scaled = logs / (logs.std(0) + 1e-9)
    patterns = np.linalg.svd(scaled, full_matrices=False)[0][:, :_PATTERNS]
    return patterns @ np.array([_mode(loading / gains) for loading in patterns.T @ logs])


def _mode(values: np.ndarray) -> float:
    """The centre of the densest half, refined with bisquare weights."""
    values, half = np.sort(values), len(values) // 2
    widths = values[half:] - values[: len(values) - half]
    center = np.median(values[widths.argmin() :][: half + 1])
    for _ in range(10):
        weights = (1 - ((values - center) / (2 * widths.min() + 1e-12)) ** 2).clip(0) ** 2
        center = (weights @ values + 1e-12 * center) / (weights.sum() + 1e-12)
    return float(center)
