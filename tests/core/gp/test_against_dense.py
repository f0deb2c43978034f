"""With known hyperparameters, the fast engine gives what the textbook equations give."""

import numpy as np
import pandas as pd
import pytest
from dense import Dense, formula, known_fit, random_problem, random_study
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag

import longpkit as lk
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.covariance import Covariance
from longpkit.core.gp.solver.latent import Latent

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")

seeds = st.integers(0, 10**6)
few = settings(max_examples=6)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


def assert_moments(found, mean, covariance):
    assert_close(found["mean"], mean)
    assert_close(found["sd"], np.sqrt(np.maximum(np.diag(covariance), 0)))


def engine(study, terms, theta, noise=None):
    model = lk.Model(formula(terms), preset="longp")
    covariance = Covariance(model, Observations.of(study, "y"), noise=noise)
    return covariance, np.array([[theta[name] for name in model.parameters]])


@settings(max_examples=15)
@given(seeds, st.booleans())
def test_likelihood_and_left_out_densities(seed, noise_by_row):
    study, terms, theta = random_problem(seed)
    rows = study.targets["y"].count()
    noise = np.random.default_rng(seed).choice([1.0, 2.5, 40.0], rows) ** noise_by_row
    dense = Dense(study, terms, theta, noise)
    covariance, thetas = engine(study, terms, theta, noise)
    assert_close(covariance.log_likelihoods(thetas), dense.log_likelihood())
    loo, scv, joint = covariance.left_out(thetas)
    assert_close(loo[0], dense.left_out("loo"))
    assert_close(scv[0], dense.left_out("scv"))
    rest = np.array([dense.log_likelihood(~out) for out in dense.folds("scv")])
    assert_close(joint[0], dense.log_likelihood() - rest)


@pytest.mark.parametrize("lengthscale", [0.02, 0.3, 50])
@pytest.mark.parametrize("noise", [1e-3, 1])
def test_likelihood_on_many_rows_at_extreme_hyperparameters(lengthscale, noise):
    study, terms = random_study(np.random.default_rng(1), 65), ["age", "age*group", "id", "age*id"]
    roles = lk.Model(formula(terms)).roles
    theta = {name: lengthscale if role == "lengthscale" else 1.5 for name, role in roles.items()}
    theta["noise_variance"] = noise
    covariance, thetas = engine(study, terms, theta)
    expected = Dense(study, terms, theta).log_likelihood()
    # Where the model misfits badly the log likelihood is huge, and its error grows with it.
    assert covariance.log_likelihoods(thetas)[0] == pytest.approx(expected, abs=1e-4, rel=1e-6)


@few
@given(seeds, st.sampled_from(["mcmc", "ccd"]))
def test_a_fit_has_the_dense_scores_components_and_bands(seed, method):
    study, terms, theta = random_problem(seed)
    fit, dense = known_fit(study, terms, theta, method=method), Dense(study, terms, theta)
    assert_close(fit.loo, dense.left_out("loo"))
    assert_close(fit.scv, dense.left_out("scv"))
    for term in terms:
        assert_moments(fit.components.sel(term=term), *dense.posterior([term]))
    assert_moments(fit.cumulative(), *dense.posterior(terms))
    assert_moments(fit.cumulative(terms[::2]), *dense.posterior(terms[::2]))

    means = [dense.posterior([term])[0] for term in terms]
    residual = dense.y * dense.scale - sum(means)
    assert_close(fit.components["residual"], residual)
    variances = np.var([*means, residual], axis=1)
    assert list(fit.variance_explained.index) == [*terms, "noise"]
    assert_close(fit.variance_explained, variances / variances.sum())


@few
@given(seeds)
def test_prediction_at_new_times_subjects_and_labels(seed):
    study, terms, theta = random_problem(seed)
    fit, dense = known_fit(study, terms, theta), Dense(study, terms, theta)
    rows = random_study(np.random.default_rng(seed + 1), subjects=10).samples.iloc[:20].copy()
    rows["age"] *= 1.3
    rows["site"] = rows["site"].replace("east", "overseas")
    mean, covariance = dense.posterior(terms, rows)
    found = fit.predict(rows)
    assert list(found["sample"]) == list(rows.index)
    assert_moments(found, mean + dense.center, covariance)
    noise = theta["noise_variance"] * dense.scale**2
    assert_close(found["predictive_sd"], np.sqrt(np.diag(covariance) + noise))

    mean, covariance = dense.posterior(terms[:1], rows)
    assert_moments(fit.predict(rows, terms[0]), mean + dense.center, covariance)
    assert_moments(fit.decompose(rows).sel(term=terms[0]), mean, covariance)

    mean, covariance = dense.posterior(terms, rows.assign(id="stranger"))
    assert_moments(fit.predict(rows.drop(columns="id")), mean + dense.center, covariance)


def dense_average(dense, terms, sides):
    """Mean and variance of a signed sum of averages over rows."""
    shares = np.concatenate([np.full(len(rows), sign / len(rows)) for rows, sign in sides])
    mean, covariance = dense.posterior(terms, pd.concat([rows for rows, _ in sides]))
    return shares @ mean, np.array([[shares @ covariance @ shares]])


@few
@given(seeds, st.sampled_from([("group", "case", "control"), ("diet", "c", "a")]))
def test_a_difference_is_a_contrast_averaged_over_subjects(seed, comparison):
    name, first, second = comparison
    study, terms, theta = random_problem(seed, including=["age", f"age*{name}"])
    fit, dense = known_fit(study, terms, theta), Dense(study, terms, theta)
    found = fit.difference(
        name, None if name == "group" else (first, second), times=[3, 40], include_events=False
    )
    subjects = dense.rows.drop_duplicates("id")
    shared = [term for term in terms if "id" not in term]
    for time in (3, 40):
        sides = [(subjects.assign(age=time, **{name: first}), 1)]
        sides += [(subjects.assign(age=time, **{name: second}), -1)]
        assert_moments(found.sel(time=[time]), *dense_average(dense, shared, sides))
    assert_close(found["upper"] - found["mean"], 1.96 * found["sd"])
    assert_close(found["mean"] - found["lower"], 1.96 * found["sd"])


def test_a_difference_counts_an_event_unless_told_not_to_and_says_so():
    study, terms, theta = random_problem(3, including=["age", "group", "onset"])
    terms = ["age", "group", "onset"]
    theta = {name: theta[name] for name in lk.Model(formula(terms)).parameters}
    fit, dense = known_fit(study, terms, theta), Dense(study, terms, theta)
    cases = dense.rows[dense.rows["group"] == "case"].drop_duplicates("id")
    cases = cases.assign(onset=cases["onset"] - cases["age"] + 12, age=12)
    found = fit.difference("group", times=[12])
    assert_moments(found, *dense_average(dense, ["group", "onset"], [(cases, 1)]))
    assert "Includes onset" in found.attrs["note"]
    found = fit.difference("group", times=[12], include_events=False)
    assert_moments(found, *dense_average(dense, ["group"], [(cases, 1)]))
    assert "Leaves out onset" in found.attrs["note"]


def test_bands_add_the_spread_between_hyperparameter_draws():
    study, terms, theta = random_problem(5, including=["age", "id", "age*id"])
    thetas, weights = [theta, dict.fromkeys(theta, 0.7)], np.array([0.3, 0.7])
    latent = Latent(lk.Model(formula(terms), preset="longp"), Observations.of(study, "y"))
    mean, covariance = latent.moments(np.array([list(t.values()) for t in thetas]), weights)
    scale = study.targets["y"].std()
    means, covariances = zip(
        *(Dense(study, terms, t).posterior(terms) for t in thetas), strict=True
    )
    expected = weights @ means
    spread = weights @ (np.square(means) + [np.diag(c) for c in covariances]) - expected**2
    assert_close(scale * mean.sum(0), expected)
    assert_close(scale**2 * covariance.sum((0, 1)), spread)


def test_relevance_matches_shares_from_dense_joint_draws():
    study, terms = random_study(np.random.default_rng(2), 12), ["age", "id", "age*id"]
    theta = dict.fromkeys(lk.Model(formula(terms)).parameters, 0.4)
    dense = Dense(study, terms, theta)
    priors = [dense.kernel([term], dense.rows, dense.rows) for term in terms]
    rng, cross = np.random.default_rng(0), np.vstack(priors)
    gain = np.linalg.solve(dense.K, cross.T).T
    covariance = block_diag(*priors) - gain @ cross.T
    drawn = rng.multivariate_normal(gain @ dense.y, covariance, 4000).reshape(4000, 3, -1)
    signal, noise = drawn.sum(1).var(1), np.mean((dense.y - drawn.sum(1)) ** 2, axis=1)
    parts = drawn.var(2) / drawn.var(2).sum(1, keepdims=True)
    shares = np.column_stack([parts * signal[:, None], noise]) / (signal + noise)[:, None]

    found = known_fit(study, terms, theta).relevance
    assert list(found.index) == [*terms, "noise"]
    assert found["mean"].sum() == pytest.approx(1)
    # From 200 draws, a mean is good to 0.07 SD and a 2.5% quantile to about 0.2 SD.
    assert (abs(found["mean"] - shares.mean(0)) < 0.25 * shares.std(0)).all()
    ends = np.quantile(shares, [0.025, 0.975], axis=0)
    assert (abs(found[["lower", "upper"]].T.to_numpy() - ends) < 0.7 * shares.std(0)).all()
