"""The fast likelihood and its curvature against slow, obvious ones."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import expit, logsumexp, softmax
from scipy.stats import norm

from longpkit.core.dpmost.bands import mixing_share
from longpkit.core.dpmost.cohort import FINEST_NOISE, Cohort
from longpkit.core.dpmost.lasting import predict, summands
from longpkit.core.dpmost.likelihood import Likelihood
from longpkit.core.dpmost.parameters import Form, Parameters, log_prior
from longpkit.core.dpmost.skew import bend, straighten

SEEDS = st.integers(0, 10**6)


def problem(seed):
    """Three subjects, two biomarkers, three sub-populations and a covariate."""
    rng = np.random.default_rng(seed)
    subject = np.array([0, 0, 0, 1, 2, 2])
    time = np.array([0, rng.uniform(0, 0.1), rng.uniform(0.1, 0.3), 0, 0, rng.uniform(0, 0.4)])
    values = np.where(rng.random((6, 2)) < 0.25, np.nan, rng.uniform(-1, 1, (6, 2)))
    cohort = Cohort(subject, time, values, True, rng.normal(0, 0.5, (3, 1)), np.array([1, 0.6]))
    typical = Parameters.typical([True, True], 1, True, True).regrouped([0, 0, 0])
    parameters = typical.at(typical.vector + rng.normal(0, 0.15, typical.vector.size))
    parameters.shared[:2] += 2
    parameters.markers[:, 2] += 0.7
    return cohort, parameters.with_forms([Form((0, 1, 2), True), Form((0, 1, 0), True)])


def slow_joint(cohort, parameters, subject):
    """Log density of one subject's data in each sub-population: dense normals on a fine grid."""
    log_offset, log_lag, log_pace, end, log_edge, span_weight, *logits = parameters.shared
    time, values = cohort.time[cohort.subject == subject], cohort.values[cohort.subject == subject]
    starts, z = np.linspace(-0.5, 1.8, 231), np.linspace(-5, 5, 21)
    edge, room = np.exp(log_edge), end - span_weight * time.max()

    def window(x):
        return expit(x / edge) * expit((room - x) / edge)

    prior = np.outer(window(starts) * 0.01 / quad(window, -2, 3)[0], norm.pdf(z) * 0.5)
    joint = np.log(softmax(logits)[:, None, None] * prior)
    stages = starts[:, None, None] + np.exp(np.exp(log_pace) * z)[:, None] * time
    for group in range(3):
        for row, y, importance in zip(parameters.markers, values.T, cohort.importance, strict=True):
            seen, (baseline, skew, log_noise, own_offset) = ~np.isnan(y), row[:4]
            terms = np.append(baseline, row[4:13].reshape(3, 3)[group])
            baseline, midpoint, *logs = terms + cohort.covariates[subject, 0] * row[13:]
            rate, height = np.exp(logs)
            risen = expit(rate * (stages[..., seen] - midpoint))
            lag = np.exp(log_lag) * height * rate * risen * (1 - risen)
            covariance = np.eye(seen.sum()) + np.exp(2 * (log_offset + own_offset))
            covariance = np.exp(2 * log_noise) * covariance + lag[..., None] * lag[..., None, :]
            error = np.log1p(skew * y[seen]) / skew - baseline - height * risen
            misfit = np.vecdot(error, np.matvec(np.linalg.inv(covariance), error))
            misfit += np.linalg.slogdet(covariance)[1]
            misfit += seen.sum() * FINEST_NOISE**2 / np.exp(2 * log_noise)
            joint[group] -= importance * (misfit / 2 + np.log1p(skew * y[seen]).sum())
    return logsumexp(joint, axis=(1, 2))


@settings(max_examples=8)
@given(SEEDS)
def test_likelihood_and_membership_match_dense_normals(seed):
    cohort, parameters = problem(seed)
    joint = np.array([slow_joint(cohort, parameters, subject) for subject in range(3)])
    for fine, error in [(True, 0.01), (False, 0.1)]:
        point = Likelihood(cohort, fine)(parameters)
        found = point.value - log_prior(parameters)[0]
        assert found == pytest.approx(logsumexp(joint, axis=1).sum(), abs=error)
        np.testing.assert_allclose(point.membership, softmax(joint, axis=1), atol=error / 4)


@settings(max_examples=10)
@given(SEEDS, st.booleans())
def test_gradient_matches_finite_differences(seed, shifts):
    cohort, parameters = problem(seed)
    likelihood = Likelihood(replace(cohort, shifts=shifts), fine=True)
    boxes = None
    for _ in range(5):
        boxes = likelihood(parameters, boxes).boxes
    steps = 1e-6 * np.eye(parameters.vector.size)
    up, down = (
        np.array([likelihood(parameters.at(parameters.vector + s), boxes).value for s in side])
        for side in (steps, -steps)
    )
    gradient = likelihood(parameters, boxes).gradient
    np.testing.assert_allclose(gradient, (up - down) / 2e-6, atol=1e-4, rtol=1e-5)


@given(SEEDS)
def test_offsets_and_lags_predict_as_a_conditional_normal(seed):
    parameters, rng = problem(seed)[1], np.random.default_rng(seed)
    residuals, rates = rng.normal(size=(5, 2)), rng.uniform(0, 8, (5, 2))
    sums = summands(residuals[:4], rates[:4], np.ones((4, 2), bool)).sum(axis=1)
    mean, variance = predict(parameters, sums, rates[4])
    for b, rate in enumerate(rates.T):
        ratios = parameters.offset_ratio[b] + parameters.lag_ratio[b] * np.outer(rate, rate)
        precision = np.linalg.inv(parameters.noise_variance[b] * (np.eye(5) + ratios))
        assert variance[b] == pytest.approx(1 / precision[4, 4])
        assert mean[b] == pytest.approx(-precision[4, :4] @ residuals[:4, b] / precision[4, 4])


def test_the_covariance_has_the_volume_of_the_exact_hessian(course):
    mode = course.solution.mode
    curvature, parameters = mode.curvature, mode.parameters
    size, width = parameters.markers.size, parameters.markers.shape[1]
    covariance = curvature.rows_times(np.eye(size))
    # The exact Hessian, from differences of the gradient along the directions that the forms allow.
    spread, axes = np.linalg.eigh(covariance)
    roots = (axes * np.sqrt(spread.clip(0)))[:, spread > 1e-10].T
    likelihood, rest = (
        Likelihood(mode.likelihood.cohort, fine=True),
        np.zeros(len(parameters.shared)),
    )
    up, down = (
        np.array(
            [
                likelihood(parameters.at(parameters.vector + np.append(x, rest))).gradient
                for x in side
            ]
        )
        for side in (roots / 4, -roots / 4)
    )
    whitened = 2 * (down - up)[:, :size] @ roots.T
    assert np.linalg.slogdet(whitened)[1] / len(roots) == pytest.approx(0, abs=0.15)
    np.testing.assert_allclose(
        curvature.covariances[1], covariance[width : 2 * width, width : 2 * width], atol=1e-12
    )


@given(st.floats(-1.5, 1.5), st.floats(-6, 6))
def test_bending_undoes_straightening(skew, value):
    straight = straighten(np.array(value), skew)[0]
    assert bend(straight, np.array(skew)) == pytest.approx(value, abs=1e-6)


@given(st.floats(0, 1), st.integers(2, 2000), st.floats(0, 1e4))
def test_xi_is_a_share_and_the_fixed_point_of_the_published_update(common, subjects, beta):
    xi = mixing_share(np.array(common * subjects), subjects, beta)
    assert 0 <= xi <= 1
    assert xi * (subjects + (xi - 1) * beta) == pytest.approx(common * subjects, abs=1e-6)
