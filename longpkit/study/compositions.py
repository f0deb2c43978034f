"""Proportions, as ratios that do not depend on what the other parts do."""

import numpy as np

from longpkit.study.amounts import MANY, shared_shift


def smallest(shares: np.ndarray) -> np.ndarray:
    """Each sample's smallest share above 0."""
    return np.where(shares > 0, shares, shares[shares > 0].max()).min(1)


def are_multiples(shares: np.ndarray) -> bool:
    """Whether each sample's shares are whole multiples of its smallest, as those of counts are."""
    multiples = shares / smallest(shares)[:, None]
    telling = multiples[(multiples > 1) & (multiples < 6)]  # Rounding blurs the larger ones.
    return len(telling) >= 5 * len(shares) and (abs(telling - telling.round()) > 0.2).mean() <= 0.1


def centres(shares: np.ndarray) -> np.ndarray:
    """Each sample's geometric mean, of the commonest parts: there it matters least what a zero
    stands for."""
    present = (shares > 0).mean(0)
    common = shares[:, present >= min(np.median(present), 0.9)]
    logs = np.log(np.fmax(common, smallest(shares)[:, None] / 2))
    centre = logs.mean(1)
    if logs.shape[1] >= MANY:
        centre += shared_shift(logs - centre[:, None], np.ones(logs.shape[1]))
    return np.exp(centre)
