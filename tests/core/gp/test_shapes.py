"""Every factorisation gives the dense answers: thin blocks, unlisted triangles, and K whole."""

import numpy as np
import pandas as pd
import pytest
from dense import Dense, dense_log_factor, formula, known_fit, random_study
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag

import longpkit as lk
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.algebra import TOLERANCE, UNLISTED, shared_columns
from longpkit.core.gp.solver.blocks import block_factors, colour, whiten
from longpkit.core.gp.solver.covariance import Covariance
from longpkit.core.gp.solver.latent import Latent
from longpkit.core.gp.solver.marginal import WIDE
from longpkit.core.selection.visibility import Visibility

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")

seeds = st.integers(0, 10**6)
few = settings(max_examples=3)
LONG, RICH = ["age", "dose", "id", "age*id"], ["age", "dose", "age*site", "dose*diet", "age*id"]


def problem(seed, terms, visits, lengthscale):
    """Subject 0 keeps a few visits, and subjects 1 and 3 have the same times."""
    rng = np.random.default_rng(seed)
    few_rows = random_study(rng, 4).samples
    parts = [few_rows[few_rows["id"] == "s0"]]
    for subject, count in enumerate(visits, 1):
        ages = np.random.default_rng([seed, subject % 2]).uniform(0, 30, count)
        rows = few_rows.sample(count, replace=True, random_state=rng)
        doses = rows["dose"] + rng.normal(size=count)
        parts.append(rows.assign(id=f"s{subject}", age=ages, dose=doses))
    samples = pd.concat(parts).sample(frac=1, random_state=rng).reset_index(drop=True)
    y = 3 * np.sin(samples["age"] / 6) + 2 * rng.normal(size=len(samples))
    study = lk.Study(samples, pd.DataFrame({"y": y}), subject="id", time="age")
    theta = {
        name: float(
            np.exp(rng.uniform(-0.3, 0.3)) * (lengthscale if role == "lengthscale" else 0.5)
        )
        for name, role in lk.Model(formula(terms)).roles.items()
    }
    return study, theta


def engine(study, terms, theta, noise=None):
    model = lk.Model(formula(terms), preset="longp")
    covariance = Covariance(model, Observations.of(study, "y"), noise=noise)
    return covariance, np.array([theta[name] for name in model.parameters])


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


def assert_dense_scores(covariance, values, dense):
    assert_close(covariance.log_likelihoods(values[None]), dense.log_likelihood())
    loo, scv, joint = covariance.left_out(values[None])
    assert_close(loo[0], dense.left_out("loo"))
    assert_close(scv[0], dense.left_out("scv"))
    rest = np.array([dense.log_likelihood(~out) for out in dense.folds("scv")])
    assert_close(joint[0], dense.log_likelihood() - rest)
    shared = [term for term in dense.terms if "id" not in term]
    visibility, bars = Visibility(covariance, covariance.model.terms), np.array([-1.0, 1.0])
    found, unasked = visibility.weigh(np.array([values] * 2), dense.log_likelihood() + bars)[1]
    assert unasked == -np.inf
    assert found == pytest.approx(dense_log_factor(dense, shared), abs=0.03)


@pytest.mark.parametrize(("lengthscale", "thin"), [(1.5, True), (0.05, False)])
@few
@given(seed=seeds, extra=st.sampled_from([[], ["site*id"], ["onset*id"]]), by_row=st.booleans())
def test_scores_with_many_visits(lengthscale, thin, seed, extra, by_row):
    terms = LONG + extra
    study, theta = problem(seed, terms, [60, 51, 60], lengthscale)
    noise = np.random.default_rng(seed).choice([1.0, 2.5, 40.0], len(study.samples)) ** by_row
    covariance, values = engine(study, terms, theta, noise)
    factors = block_factors(covariance.pairs, covariance.blocks, values, TOLERANCE)
    assert (covariance.blocks.first_pair == UNLISTED).sum() == 3
    assert factors.thin.any() == thin
    assert covariance.blocks.repeats.any() == (not by_row and not extra)
    assert_dense_scores(covariance, values, Dense(study, terms, theta, noise))


@pytest.mark.parametrize("visits", [[15, 20, 15], [52, 5]])
@few
@given(seed=seeds, lengthscale=st.sampled_from([0.05, 0.1]))
def test_scores_when_the_rank_nears_the_rows(visits, seed, lengthscale):
    study, theta = problem(seed, RICH, visits, lengthscale)
    covariance, values = engine(study, RICH, theta)
    assert shared_columns(covariance.shared, values, 1e-2)[1][-1] > len(study.samples) / 2 + WIDE
    assert_dense_scores(covariance, values, Dense(study, RICH, theta))


@pytest.mark.parametrize("lengthscale", [1.5, 0.05])
@few
@given(seed=seeds)
def test_colouring_is_a_root_of_the_blocks_and_whitening_undoes_it(lengthscale, seed):
    study, theta = problem(seed, ["id", "age*id"], [60, 51, 60], lengthscale)
    covariance, values = engine(study, ["id", "age*id"], theta)
    blocks, order, eye = covariance.blocks, covariance.order, np.eye(len(study.samples))
    factors = block_factors(covariance.pairs, blocks, values, TOLERANCE)
    root = colour(blocks, factors, eye)
    assert_close(root @ root.T, Dense(study, ["id", "age*id"], theta).K[order][:, order])
    whiten(blocks, factors, root)
    assert_close(root, eye)


@pytest.mark.parametrize("lengthscale", [1.5, 0.05])
@few
@given(seed=seeds)
def test_components_and_predictions_with_many_visits(lengthscale, seed):
    study, theta = problem(seed, LONG, [60, 51], lengthscale)
    fit, dense = known_fit(study, LONG, theta), Dense(study, LONG, theta)
    rows = random_study(np.random.default_rng(seed + 1), 4).samples
    for found, where in ((fit.components, None), (fit.decompose(rows), rows)):
        for term in LONG:
            mean, covariance = dense.posterior([term], where)
            assert_close(found["mean"].sel(term=term), mean)
            assert_close(found["sd"].sel(term=term) ** 2, covariance.diagonal())
        assert_close(
            found["covariance"].sum(["term", "other"]), dense.posterior(LONG, where)[1].diagonal()
        )


def test_joint_draws_with_many_visits_have_the_dense_moments():
    study, theta = problem(0, LONG, [51, 55], 1.0)
    dense, rng = Dense(study, LONG, theta), np.random.default_rng(0)
    covariance, values = engine(study, LONG, theta)
    latent = Latent(covariance.model, covariance.data)
    drawn = np.array([latent.draw(values, rng) for _ in range(400)])
    priors = [dense.kernel([term], dense.rows, dense.rows) for term in LONG]
    gain = np.linalg.solve(dense.K, np.hstack(priors)).T
    spread = block_diag(*priors) - gain @ np.hstack(priors)
    # Each term alone, and their sum, in which the terms' errors largely cancel.
    total = np.hstack([np.eye(len(dense.y))] * len(LONG))
    mix = np.vstack([np.eye(len(gain)), total])
    found, sd = drawn.reshape(400, -1) @ mix.T, np.sqrt(np.diag(mix @ spread @ mix.T))
    # From 400 draws, a mean is good to 0.05 SD and an SD to 3.5%.
    assert (abs(found.mean(0) - mix @ gain @ dense.y) <= 0.2 * sd).all()
    np.testing.assert_allclose(found.std(0), sd, rtol=0.15, atol=1e-6)


@few
@given(seed=seeds)
def test_components_of_a_term_with_more_columns_than_rows(seed):
    terms = ["age", "age*diet", "id"]
    study, theta = problem(seed, terms, [15, 20], 0.05)
    covariance, values = engine(study, terms, theta)
    assert np.diff(shared_columns(covariance.shared, values, 1e-2)[1]).max() > len(study.samples)
    fit, dense = known_fit(study, terms, theta), Dense(study, terms, theta)
    for term in terms:
        mean, spread = dense.posterior([term])
        assert_close(fit.components["mean"].sel(term=term), mean)
        assert_close(fit.components["sd"].sel(term=term) ** 2, spread.diagonal())
