"""What a fit's residuals say about the data: which values are wild, and which are duplicates."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from longpkit.core.dpmost.cohort import Cohort
from longpkit.core.dpmost.lasting import predict, summands
from longpkit.core.dpmost.likelihood import Evaluation, Likelihood
from longpkit.core.dpmost.skew import straighten

# Standardised values past this sit out the first fit, which then judges them like all others.
GROSS = 5.0
# A value this many SDs from its expectation is set aside: 1 in 150,000 under normal noise.
OUTLIER_SDS = 4.5
# Two biomarkers share their noise if its correlation is above this, and 4 standard errors.
SHARED_NOISE = 0.3


def without_gross_values(cohort: Cohort, skew: np.ndarray | float = 0.0) -> Cohort:
    """`cohort` less the values that lie far outside their biomarker's usual range."""
    return cohort.without(np.abs(straighten(cohort.values, skew)[0]) > GROSS)


def cleaned(cohort: Cohort, likelihood: Likelihood, point: Evaluation, copies: bool) -> Cohort:
    """`cohort` less the values that a fit to all or some of its values cannot explain.

    With `copies`, biomarkers that share their noise also share one vote.
    """
    far = np.abs(surprises(cohort, likelihood, point))
    # Outliers that took part in the fit inflate its noise; the bulk of the residuals shows that.
    bulk = np.clip(np.nanquantile(far, 0.8, axis=0) / ndtri(0.9), 0.7, 1)
    cohort = cohort.without(far > np.maximum(OUTLIER_SDS * bulk, np.nanquantile(far, 0.75, axis=0)))
    if not copies:
        return cohort
    return replace(cohort, importance=_importance(cohort, residuals(cohort, likelihood, point)))


def residuals(cohort: Cohort, likelihood: Likelihood, point: Evaluation) -> np.ndarray:
    """The straightened values less the curves, averaged over the sub-populations."""
    expected = np.vecmat(point.membership[cohort.subject], likelihood.expected(point))
    return straighten(cohort.values, point.parameters.skew)[0] - expected


def predictions(
    cohort: Cohort, likelihood: Likelihood, point: Evaluation
) -> tuple[np.ndarray, np.ndarray]:
    """Each straightened value's mean and SD, given the curves and the subject's other values."""
    residual, used = residuals(cohort, likelihood, point), likelihood.cohort
    expected, rates = (
        np.vecmat(point.membership[cohort.subject], x)
        for x in (likelihood.expected(point), likelihood.rates(point))
    )
    own = summands(residual, rates, used.seen)
    mean, variance = predict(
        point.parameters, used.by_subject(own, 1)[:, cohort.subject] - own, rates
    )
    return expected + mean, np.sqrt(variance)


def surprises(cohort: Cohort, likelihood: Likelihood, point: Evaluation) -> np.ndarray:
    """Each value's distance from its prediction, in SDs."""
    mean, sd = predictions(cohort, likelihood, point)
    return (straighten(cohort.values, point.parameters.skew)[0] - mean) / sd


def _importance(cohort: Cohort, residual: np.ndarray) -> np.ndarray:
    """One over the sum of a biomarker's noise correlations, so that two copies count as one."""
    # A sub-population moves a subject's visits together, so it hardly shows in their changes.
    repeated = np.diff(cohort.subject) == 0
    changes = np.diff(residual, axis=0)[repeated] if repeated.any() else residual
    seen, filled = ~np.isnan(changes) * 1.0, np.nan_to_num(changes)
    squares = (filled**2).T @ seen
    correlation = np.abs(filled.T @ filled) / np.sqrt(squares * squares.T + 1e-300)
    error = 1.2 / np.sqrt(np.maximum(seen.T @ seen - 3, 1e-9))
    shared = correlation > np.maximum(SHARED_NOISE, np.tanh(4 * error))
    np.fill_diagonal(shared, False)
    return (1 / (1 + np.sum(correlation * shared, axis=1))).round(3)
