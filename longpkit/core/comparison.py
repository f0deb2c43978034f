"""How much better one fit of a target predicts than another."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from longpkit.core.gp.fitted import Fit
from longpkit.core.selection.bootstrap import bootstrap_means
from longpkit.errors import InputError, unknown
from longpkit.options import Options

UNITS = {"loo": "sample", "scv": "subject"}
# A smaller gain says little however steady it is: a useless term always costs about one.
LEAST_GAIN = 4


class Verdict(NamedTuple):
    """A gain in log predictive density, its standard error, and whether it is clearly not 0."""

    scheme: str
    gain: float
    error: float
    clear: bool


def judge(old: Fit, new: Fit) -> Verdict:
    """One verdict on two fits by the same method. Subjects are the independent units.

    A trait of subjects is judged on subjects left out, since a subject's own offset would
    otherwise stand in for it.
    """
    data = new.data
    pairs = (old.model.terms, new.model.terms), (new.model.terms, old.model.terms)
    changed = [{*term.covariates} for own, other in pairs for term in own if term not in other]
    names = {name for term in changed for name in term}
    # A covariate that is in every changed term is what the change is about.
    names = (names.intersection(*changed) or names) - {data.subject}
    moving = data.samples[list(names)].groupby(data.subjects).nunique().max() > 1
    scheme = "loo" if moving.all() else "scv"
    gains = score_gains(old, new, scheme)
    gains = np.bincount(data.subjects, gains) if scheme == "loo" and data.subjects.any() else gains
    gain, error = float(gains.sum()), float(gains.std(ddof=1) * np.sqrt(len(gains)))
    least = max(LEAST_GAIN, stdtrit(len(gains) - 1, 0.975) * error)
    return Verdict(scheme, gain, error, bool(abs(gain) > least))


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
    draws = Options().bootstrap_draws
    return bootstrap_means(gains[:, None], draws, np.random.default_rng(0))[:, 0]


def winning_share(means: np.ndarray) -> float:
    """The share of draws with a gain. A tie counts as half."""
    return float(1 + np.sign(means).mean()) / 2
