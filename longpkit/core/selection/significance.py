"""P-values for each covariate of a target, and q-values over a study's targets.

The null model for a covariate has the others and not it, with hyperparameters at their mode. The
statistic is the log Bayes factor of the covariate's terms, averaged over a small grid. Whitened by
the null model, the data are independent symmetric numbers, so flipping their signs gives nulls
that keep each subject's own variances, and thousands of them share one factorisation.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.stats import false_discovery_control

from longpkit.core.gp.inference.density import Landscape
from longpkit.core.gp.inference.hyperparameters import random_stream
from longpkit.core.gp.inference.weights import log_sum
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver import algebra
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.compiling import one_thread
from longpkit.core.gp.solver.covariance import Covariance
from longpkit.core.gp.solver.whitening import Whitener
from longpkit.core.selection.candidates import Candidates
from longpkit.study.study import Study

MIN_TARGETS = 50
LENGTHSCALES = (0.4, 1.0, 2.5)
VARIANCES = np.array([0.03, 0.15, 0.75, 3.0])
# Nulls are drawn until this many exceed the data, so only small p-values cost many.
EXCEEDANCES = 30
BATCHES = (300, 1200, 4500, 9000)
# Below this p-value an event covariate has a shape of its own, and joins the others' nulls.
EVENT_EVIDENT = 0.05
# Beyond this effective number of subjects behind a test, their signs are flipped whole.
ENOUGH_SUBJECTS = 30


def p_values(
    study: Study,
    target: str,
    covariates: Mapping[str, Any] | Iterable[str] | None = None,
    *,
    priors: Mapping[str, Any] | None = None,
    seed: int = 0,
    barred: Iterable[str] = (),
    discrete_products: bool = False,
) -> pd.Series:
    """For each offered covariate, how often data without its effect look as much like one.

    Arguments are as in `select`. A covariate that cannot be tested for this target gets NaN.
    """
    data = Observations.of(study, target)
    candidates = Candidates(
        study, covariates, priors=priors, barred=barred, discrete_products=discrete_products
    )
    tested = [name for name in candidates.offered if name not in candidates.untestable(data)]
    found = pd.Series(np.nan, pd.Index(candidates.offered, name="covariate"), name=data.target)
    present = [*candidates.forced, *tested]
    with one_thread():
        for name in sorted(tested, key=lambda name: name not in candidates.events):
            rng = random_stream(seed, "nulls", name)
            found[name] = _p_value(candidates, data, name, present, rng)
            # Its kernel can absorb a constant difference, which would hide a group effect.
            if name in candidates.events and found[name] > EVENT_EVIDENT:
                present.remove(name)
    return found


def q_values(p: pd.DataFrame) -> pd.DataFrame:
    """Benjamini-Hochberg q-values for p-values by (target, covariate), covariate by covariate.

    A covariate tested in fewer than 50 targets is left empty: a false discovery rate describes a
    screen, and says nothing about a few targets picked by hand.
    """
    q = pd.DataFrame(np.nan, p.index, p.columns)
    for name, column in p.astype(float).items():
        if column.count() >= MIN_TARGETS:
            q.loc[column.notna(), name] = false_discovery_control(column.dropna())
    return q


def _p_value(
    candidates: Candidates,
    data: Observations,
    name: str,
    present: list[str],
    rng: np.random.Generator,
) -> float:
    offsets = [name] if name in candidates.events else []
    full = candidates.model(present, offsets)
    others = candidates.model(set(present) - {name}, offsets).terms
    added = [t for t in full.terms if t not in others and data.subject not in t.covariates]
    # Subjects' own trends stay in the null, so that time is tested for a trend that they share.
    # Products of two other covariates stay out, as their number grows with the square.
    kept = [
        term
        for term in full.terms
        if term not in added
        and (len(term.kernels) == 1 or {data.time, data.subject} & {*term.covariates})
    ]
    landscape = Landscape(Covariance(full.keeping(kept), data))
    theta = landscape.scores.values(landscape.climb(landscape.typical())[0][None])[0]
    whitener = Whitener(landscape.covariance, theta)
    statistic = _BayesFactor(whitener, full.keeping(added), data)
    white = whitener(data.y[:, None])[:, 0]
    units = flipped_together(statistic.leverage, data.subjects[landscape.covariance.order])
    observed, nulls = statistic(white[None])[0], np.empty(0)
    for count in BATCHES:
        for size in np.diff(np.r_[0 : count : max(500_000 // len(white), 1), count]):
            signs = 1 - 2 * rng.integers(0, 2, (size, units.max() + 1), np.int8)
            nulls = np.r_[nulls, statistic(signs[:, units] * white)]
        if (exceeding := int((nulls >= observed - 1e-9).sum())) >= EXCEEDANCES:
            return exceeding / len(nulls)
    # A log Bayes factor's null tail falls at least as fast as exp(-t), so this errs upwards.
    tail = np.sort(nulls)[-EXCEEDANCES:]
    beyond = (observed - tail[0]) / max(tail.mean() - tail[0], 1.0)
    extrapolated = EXCEEDANCES / len(nulls) * np.exp(-min(beyond, 600))
    return float(extrapolated if exceeding < 5 else exceeding / len(nulls))


def flipped_together(leverage: Array, subjects: Array) -> Array:
    """Which sign each whitened number takes. One sign per subject stays valid if the null model
    is wrong about the course within subjects, but few subjects have too few patterns of signs."""
    leverage = np.bincount(subjects, leverage)
    enough = leverage.sum() ** 2 > ENOUGH_SUBJECTS * (leverage**2).sum()
    return subjects if enough else np.arange(len(subjects))


class _BayesFactor:
    """The log Bayes factor of adding some terms, singly or together, for rows of whitened data."""

    def __init__(self, whitener: Whitener, added: Model, data: Observations) -> None:
        covariance = Covariance(added, data)
        lengthscale = np.array([role == "lengthscale" for role in added.roles.values()])
        options: dict[tuple[int, float], Array] = {}
        for scale in LENGTHSCALES if lengthscale.any() else [1.0]:
            columns, first = algebra.shared_columns(
                covariance.shared, np.where(lengthscale, scale, 1.0), 1e-2
            )
            white = whitener(columns[np.argsort(covariance.order), : first[-1]])
            for t, term in enumerate(added.terms):
                options[t, scale if term.smooth else 0] = white[:, first[t] : first[t + 1]]
            options[-1, scale] = white
        directions, strengths = [], []
        for white in options.values():
            power, mixing = np.linalg.eigh(white.T @ white)
            telling = power > 0.02
            directions.append(white @ mixing[:, telling] / np.sqrt(power[telling]))
            strengths.append(power[telling, None] * VARIANCES)
        self._directions = np.hstack(directions)
        strength = block_diag(*strengths)
        self._gain, self._cost = strength / (1 + strength) / 2, np.log1p(strength).sum(0) / 2
        self.leverage = self._directions**2 @ self._gain.sum(1)
        kinds = np.repeat([kind for kind, _ in options], len(VARIANCES))
        self._cost += np.log([np.sum(kinds == kind) * len(set(kinds)) for kind in kinds])

    def __call__(self, white: Array) -> Array:
        return log_sum(((white @ self._directions) ** 2 @ self._gain - self._cost).T)
