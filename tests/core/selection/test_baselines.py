import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import longpkit as lk
from longpkit.core.gp.inference.hyperparameters import random_stream
from longpkit.core.gp.observations import Observations
from longpkit.core.selection.candidates import Candidates
from longpkit.core.selection.comparators.ard import Ard, coordinates
from longpkit.core.selection.comparators.mixed import Design, Variances
from longpkit.options import Options

# Tiny studies have levels that only one subject holds.
pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")


def design_of(study, squares=False):
    return Design(
        Candidates(study, Options(covariates=study.covariates)),
        Observations.of(study, "y"),
        squares,
    )


def dense_covariance(model, covariance):
    same = model.subjects[:, None] == model.subjects
    return same * (model.random @ covariance @ model.random.T) + np.eye(len(model.y))


def dense_fit(x, y, v):
    weighted = np.linalg.solve(v, x)
    beta = np.linalg.solve(x.T @ weighted, weighted.T @ y)
    return beta, np.linalg.solve(v, y - x @ beta)


def study_with(effect, seed=0):
    """Twelve subjects seen six times; `effect` is evaluated on the sample sheet."""
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(12), 6)
    samples = pd.DataFrame({"id": who, "t": rng.uniform(-2, 2, 72), "x": rng.normal(size=72)})
    samples["g"] = who % 2
    own = rng.normal(0, 0.5, (12, 2))[who]
    y = samples.eval(effect) + own[:, 0] + own[:, 1] * samples["t"] + rng.normal(0, 0.3, 72)
    return lk.Study(samples, y.to_frame("y"), subject="id", time="t", preparation={"log": "none"})


def test_models_are_those_of_the_supplement():
    design = design_of(lk.simulate_agpm(5, subjects=10), squares=True)
    assert design.model(["loc"]).formula == "1 + loc + (1 | id)"
    model = design.model(["age", "diseaseAge", "loc"])
    fixed = "1 + age + age^2 + diseaseAge + diseaseAge^2 + loc + age*loc"
    assert model.formula == f"{fixed} + (1 + age | id)"
    since = design.data.samples["diseaseAge"]
    np.testing.assert_allclose(model.fixed[:, 3], ((since - since.mean()) / since.std()).fillna(0))


@pytest.mark.parametrize("number", [1, 5], ids=["no slopes", "slopes"])
def test_variances_maximise_the_dense_likelihood(number):
    design = design_of(lk.simulate_agpm(number, subjects=10, spacing=6))
    model, rows = design.model(["age", "loc"]), len(design.data.y)

    def cost(p):
        root = np.array([[p[0], 0], [p[1], p[2]]])
        v = dense_covariance(model, root @ root.T)
        _, alpha = dense_fit(model.fixed, model.y, v)
        scale = model.y @ alpha / rows
        return (rows * np.log(2 * np.pi * np.e * scale) + np.linalg.slogdet(v)[1]) / 2

    best = -optimize.minimize(cost, [1, 0, 1]).fun
    for start in (None, design.model(["age"]).variances()):
        assert model.variances(start=start).log_likelihood == pytest.approx(best, abs=0.02)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.floats(0, 3), st.floats(-1, 1))
def test_predictions_are_the_conditional_means(seed, spread, tilt):
    model = design_of(lk.simulate_agpm(3, subjects=8, spacing=6, seed=seed)).model(["age", "group"])
    held = (np.random.default_rng(seed).random(56) < 0.2) | (model.subjects == 7)
    variances = Variances(np.array([[spread, 0], [tilt, 0.5]]), np.nan, None)
    v = dense_covariance(model, variances.covariance)
    beta, alpha = dense_fit(model.fixed[~held], model.y[~held], v[~held][:, ~held])
    expected = model.fixed[held] @ beta + v[held][:, ~held] @ alpha
    found = model.predict(model.effects(variances, ~held), held)
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_rmse_matches_plain_statsmodels_fits_of_each_fold():
    study = study_with("3 * g")
    table, errors = study.samples.join(study.targets), []
    folds = random_stream(0, "folds").permutation(72) % 10
    for fold in range(10):
        train, test = table[folds != fold], table[folds == fold]
        fit = smf.mixedlm("y ~ g", train, groups="id").fit(reml=False)
        own = {subject: effect.iloc[0] for subject, effect in fit.random_effects.items()}
        errors += list(test["y"] - fit.predict(test) - test["id"].map(own))
    for refit, tolerance in [(True, 0.002), (False, 0.03)]:
        steps = lk.select_baseline(study, "y", {"g": "binary"}, refit_folds=refit).steps
        score = steps.set_index("candidate").loc["g + id", "score"]
        assert score == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=tolerance)


def test_squares_capture_what_a_line_cannot():
    study, covariates = study_with("2 * x**2"), {"t": "se", "x": "se"}
    line = lk.select_baseline(study, "y", covariates, method="lme")
    curve = lk.select_baseline(study, "y", covariates, method="lme_squares")
    assert curve.selected == ["t", "x", "id"]
    assert curve.steps["candidate"][0] == "t + x + id"
    assert curve.steps["accepted"].tolist() == [True, False, False, False]
    assert curve.steps["score"][0] < line.steps["score"][0] / 3


def test_ard_likelihood_and_gradient_match_the_dense_formula():
    study = lk.simulate_agpm(5, subjects=6, spacing=9)
    samples, y = study.samples, study.target("y").to_numpy()
    kernels = [
        c.kernel
        for c in Candidates(study, Options(covariates=study.covariates)).covariates.values()
    ]
    ard = Ard([coordinates(k, samples[k.covariate]) for k in kernels], y)
    z = ((samples - samples.mean()) / samples.std()).fillna(0)
    gaps = [np.subtract.outer(*[z[k.covariate].to_numpy()] * 2) for k in kernels]
    distances = [g**2 if k.continuous else 4 * (g != 0) for k, g in zip(kernels, gaps, strict=True)]

    def cost(logs):
        *relevances, variance, noise = np.exp(logs)
        v = variance * np.exp(-np.tensordot(relevances, distances, 1) / 2) + noise * np.eye(30)
        mean = dense_fit(np.ones((30, 1)), y, v)[0]
        return -stats.multivariate_normal.logpdf(y - mean, cov=v) / 30

    logs = np.random.default_rng(0).normal(-0.5, 0.5, 8)
    value, gradient = ard.cost(logs)
    assert value == pytest.approx(cost(logs))
    np.testing.assert_allclose(gradient, optimize.approx_fprime(logs, cost), atol=1e-5)


def test_ard_keeps_the_relevant_covariate_only():
    result = lk.select_baseline(study_with("5 * sin(2 * x)"), "y", ["x", "g"], method="ard")
    assert result.selected == ["x", "id"]
    assert result.steps["score"].sum() == pytest.approx(1)


@pytest.mark.parametrize("method", ["lme", "lme_squares", "ard"])
def test_awkward_covariates_and_names(method):
    plain = study_with("3 * t")
    samples = plain.samples.assign(same=1.0, **{"<b>": ["a", "b", "c", None] * 18})
    targets = plain.targets.mask(plain.targets.index.to_series() % 7 == 0)
    study = lk.Study(samples, targets, subject="id", time="t", preparation={"log": "none"})
    forced = {"kernel": "binary", "force": True}
    covariates = {"t": "se", "same": "se", "<b>": "categorical", "g": forced}
    result = lk.select_baseline(study, "y", covariates, method=method)
    assert {"t", "g", "id"} <= set(result.selected)
    assert "same was not tried" in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()
    assert "<b>" not in result._repr_html_()


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_p_values_match_a_statsmodels_wald_test():
    study = study_with("0.6 * g + 0.4 * g * t")
    table = study.samples.join(study.targets)
    fit = smf.mixedlm("y ~ t * g", table, groups="id", re_formula="~t").fit()
    beta = fit.params[["g", "t:g"]]
    wald = beta @ np.linalg.solve(fit.cov_params().loc[beta.index, beta.index], beta)
    found = lk.mixed_model_p_values(study, "y", ["t", "g"])
    assert found["g"] == pytest.approx(stats.f.sf(wald / 2, 2, 12 - 2), rel=0.05)


def test_a_case_offset_is_not_an_event_effect():
    study = lk.simulate_study(1, effect_share=1, kinds="offset", effect_size=5, subjects=16)
    alone = lk.mixed_model_p_values(study, "SIM0001", ["age", "sinceOnset"])
    both = lk.mixed_model_p_values(study, "SIM0001", study.covariates)
    assert min(alone["sinceOnset"], both["sinceOnset"]) > 0.05
    assert both["group"] < 1e-4


def test_refusals_name_the_way_out(monkeypatch):
    study = study_with("t")
    with pytest.raises(lk.InputError, match="Did you mean 'lme'"):
        lk.select_baseline(study, "y", method="lmm")
    many = pd.DataFrame(np.random.default_rng(0).normal(size=(72, 13))).add_prefix("c")
    with pytest.raises(lk.InputError, match="at most 12 covariates"):
        lk.select_baseline(study.with_covariates(many), "y")
    with pytest.raises(lk.InputError, match="up to 5,000 samples"):
        lk.select_baseline(lk.simulate_agpm(1, subjects=400), "y", ["age"], method="ard")


def test_a_second_curve_per_subject_is_a_second_random_slope():
    covariates = {"t": "se", "x": {"kernel": "se", "by_subject": True}}
    result = lk.select_baseline(study_with("t + 2 * x"), "y", covariates)
    assert result.steps["model"][0] == "1 + t + x + (1 + t + x | id)"
