"""The fast likelihood against a slow, obvious one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logsumexp
from scipy.stats import multivariate_normal

from longpkit.core.dpmost.bands import mixing_share
from longpkit.core.dpmost.cohort import FINEST_NOISE, Cohort, Grid
from longpkit.core.dpmost.likelihood import Likelihood
from longpkit.core.dpmost.parameters import Parameters, log_prior

GRID = Grid(-0.2, 0.25, 5)


def problem(seed):
    rng = np.random.default_rng(seed)
    subject = np.array([0, 0, 0, 1, 2, 2])
    time = np.array([0, rng.integers(8), 8 + rng.integers(40), 0, 0, rng.integers(64)]) / 128
    values = np.where(rng.random((6, 2)) < 0.25, np.nan, rng.normal(size=(6, 2)))
    typical = Parameters.typical(2).splitting(np.ones(2, bool))
    parameters = typical.at(typical.vector + rng.normal(0, 0.3, typical.vector.size))
    parameters.shared[0] += 2
    return Cohort(subject, time, values, True), parameters


def slow_joint(cohort, parameters, subject):
    """Log density of one subject's data, shift and sub-population, from dense normals."""
    log_offset, logit, end, early, late, weight = parameters.shared
    time, values = cohort.time[cohort.subject == subject], cohort.values[cohort.subject == subject]
    window = expit(GRID.shifts / np.exp(early))
    window *= expit((end - GRID.shifts - weight * time.max()) / np.exp(late))
    joint = np.log(np.outer(window / window.sum(), [expit(-logit), expit(logit)]))
    for point, group in np.ndindex(joint.shape):
        for row, y in zip(parameters.markers, values.T, strict=True):
            if not (seen := ~np.isnan(y)).any():
                continue
            midpoint, log_rate, log_height = row[1:4] + (group - 0.5) * row[4:7]
            at = time[seen] + GRID.shifts[point]
            mean = row[0] + np.exp(log_height) * expit(np.exp(log_rate) * (at - midpoint))
            covariance = np.eye(seen.sum()) + np.exp(2 * (log_offset + row[8]))
            density = multivariate_normal.logpdf(y[seen], mean, np.exp(2 * row[7]) * covariance)
            density -= seen.sum() * FINEST_NOISE**2 / np.exp(2 * row[7]) / 2
            joint[point, group] += density + seen.sum() * np.log(2 * np.pi) / 2
    return joint


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_likelihood_and_posterior_match_dense_normals(seed):
    cohort, parameters = problem(seed)
    likelihood = Likelihood(cohort, GRID, exact=True)
    point = likelihood(parameters)
    joint = np.array([slow_joint(cohort, parameters, subject) for subject in range(3)])
    marginal = logsumexp(joint, axis=(1, 2), keepdims=True)
    assert point.value - log_prior(parameters)[0] == pytest.approx(marginal.sum())
    np.testing.assert_allclose(point.weights, np.exp(joint - marginal), atol=1e-10)
    prior = np.log(point.shift_prior[..., None] * parameters.shares)
    np.testing.assert_allclose(likelihood.by_biomarker(parameters).sum(axis=0) + prior, joint)


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.booleans())
def test_gradient_matches_finite_differences(seed, held):
    cohort, parameters = problem(seed)
    likelihood = Likelihood(cohort, GRID)
    weights = likelihood(Parameters.typical(2)).weights if held else None
    steps = 1e-6 * np.eye(parameters.vector.size)
    up, down = (
        np.array([likelihood(parameters.at(parameters.vector + s), weights).value for s in side])
        for side in (steps, -steps)
    )
    gradient = likelihood(parameters, weights).gradient
    np.testing.assert_allclose(gradient, (up - down) / 2e-6, atol=1e-4, rtol=1e-5)


@given(st.floats(0, 1), st.integers(2, 2000), st.floats(0, 1e4))
def test_xi_is_a_share_and_the_fixed_point_of_the_published_update(common, subjects, beta):
    xi = mixing_share(np.array(common * subjects), subjects, beta)
    assert 0 <= xi <= 1
    assert xi * (subjects + (xi - 1) * beta) == pytest.approx(common * subjects, abs=1e-6)
