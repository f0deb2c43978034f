"""Proportions, as ratios that do not depend on what the other parts do."""

import numpy as np

from longpkit.study.amounts import MANY, shared_shift


def counts_behind(shares: np.ndarray) -> np.ndarray | None:
    """The counts, if each sample's shares are whole multiples of its smallest one."""
    multiples = shares / _smallest(shares)[:, None]
    telling = multiples[(multiples > 1) & (multiples < 6)]  # Rounding blurs the larger ones.
    if len(telling) < 5 * len(shares) or (abs(telling - telling.round()) > 0.2).mean() > 0.1:
        return None
    return multiples.round()


def centred_log_ratios(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log2 of each share over its sample's centre, NaN for a zero; and each sample's smallest."""
    limits = np.log2(_smallest(shares))
    logs = np.log2(np.where(shares > 0, shares, np.nan))
    present = np.isfinite(logs).mean(0)
    # The centre rests on the commonest parts, where it matters least what a zero stands for.
    common = np.fmax(logs[:, present >= min(np.median(present), 0.9)], limits[:, None] - 1)
    centre = common.mean(1)
    if common.shape[1] >= MANY:
        centre += shared_shift(common - centre[:, None], np.ones(common.shape[1]))
    return logs - centre[:, None], limits - centre


def _smallest(shares: np.ndarray) -> np.ndarray:
    return np.where(shares > 0, shares, shares[shares > 0].max()).min(1)
