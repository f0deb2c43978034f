"""How much better one fit of a target predicts than another."""

import numpy as np

from longpkit.core.gp.fitted import Fit
from longpkit.core.selection.bootstrap import bootstrap_means
from longpkit.errors import InputError, unknown
from longpkit.options import Options

UNITS = {"loo": "sample", "scv": "subject"}


def score_gains(old: Fit, new: Fit, scheme: str) -> np.ndarray:
    """The gain in log predictive density of each sample ("loo") or each subject ("scv")."""
    if scheme not in UNITS:
        raise unknown("cross-validation scheme", scheme, UNITS)
    if not old.data.values.equals(new.data.values):
        raise InputError("These fits are of different data. Compare two models of one target.")
    gains = getattr(new, scheme).to_numpy() - getattr(old, scheme).to_numpy()
    return gains if scheme == "loo" else np.bincount(new.data.subjects, gains)


def bootstrapped(gains: np.ndarray) -> np.ndarray:
    """The mean gain under each draw of the Bayesian bootstrap."""
    return bootstrap_means(gains[:, None], Options().bootstrap_draws, np.random.default_rng(0))[
        :, 0
    ]


def winning_share(means: np.ndarray) -> float:
    """The share of draws with a gain. A tie counts as half."""
    return float(1 + np.sign(means).mean()) / 2
