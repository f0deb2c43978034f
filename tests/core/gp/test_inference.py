"""MCMC, CCD and cross-validation, where the hyperparameters are unknown."""

from functools import cache

import numpy as np
import pytest
import xarray as xr
from cohorts import cohort, jump, offset, study_of, wave
from dense import Quadrature

import longpkit as lk
from longpkit.core.gp.inference.mcmc import verdict

FORMULA = "se(age) + warped(onset) + binary(group) + categorical(id)"


@cache
def exact_and_fitted(outlier, method):
    study = cohort(lambda samples: outlier * (samples.index == 7), subjects=8, visits=4, level=0.7)
    return Quadrature(study), lk.fit(
        study, "y", "categorical(id)", method=method, ess=2000, preset="longp"
    )


def log_moments(fit):
    logs = np.log(fit.posterior.to_dataarray()).weighted(fit.posterior["weight"])
    return logs.mean(["chain", "draw"]).data, logs.std(["chain", "draw"]).data


# With 2,000 effective draws a mean is good to 0.022 SD. CCD has nine points.
@pytest.mark.parametrize(("method", "tolerance"), [("mcmc", 0.08), ("ccd", 0.25)])
@pytest.mark.parametrize("outlier", [0, 6])
def test_the_posterior_matches_quadrature(outlier, method, tolerance):
    exact, fit = exact_and_fitted(outlier, method)
    (mean, sd), (true_mean, true_sd) = log_moments(fit), exact.log_moments()
    assert (abs(mean - true_mean) < tolerance * true_sd).all()
    np.testing.assert_allclose(sd, true_sd, rtol=tolerance)


# The outliers lie 6 and 12 noise SDs out. The second is beyond the reach of CCD's nine points.
@pytest.mark.parametrize(
    ("method", "outlier", "tolerance"),
    [("mcmc", 0, 0.25), ("mcmc", 3, 0.25), ("mcmc", 6, 0.25), ("ccd", 0, 0.5), ("ccd", 3, 0.5)],
)
@pytest.mark.parametrize("scheme", ["loo", "scv"])
def test_cross_validation_matches_real_refits(scheme, outlier, method, tolerance):
    exact, fit = exact_and_fitted(outlier, method)
    errors = getattr(fit, scheme).data - exact.left_out(scheme)
    assert abs(errors.sum()) < tolerance
    assert abs(errors).max() < tolerance


def test_cross_validation_in_pieces_gives_the_same_densities(monkeypatch):
    study = cohort(wave, subjects=6, visits=4)
    study.targets.iloc[3, 0] += 20  # so that its folds are repaired
    whole, pieces = (lk.fit(study, "y", "se(age)", preset="longp", ess=50) for _ in range(2))
    expected = whole.loo, whole.scv
    monkeypatch.setattr("longpkit.core.gp.inference.crossval.AT_ONCE", 300)
    np.testing.assert_allclose([pieces.loo, pieces.scv], expected)


@pytest.fixture(scope="module")
def study():
    return cohort(lambda samples: wave(samples) + jump(samples) + offset(samples))


@pytest.fixture(scope="module")
def fit(study):
    return lk.fit(study, "y", FORMULA)


def test_four_chains_run_until_they_agree_and_have_enough_draws(fit):
    assert fit.posterior.sizes["chain"] == 4
    assert fit.convergence == "converged"
    assert fit.diagnostics["ess"].min() >= 400
    assert fit.diagnostics["rhat"].max() <= 1.1
    assert fit.notes == []


def test_the_convergence_rule():
    found = [verdict(rhat) for rhat in (1.1, 1.11, 1.2, 1.21)]
    assert found == ["converged", "doubtful", "doubtful", "not converged"]


def test_chains_that_disagree_are_reported(study):
    fit = lk.fit(study, "y", "categorical(id)", ess=50)
    fit.diagnostics["rhat"][0] = 1.5
    assert fit.convergence == "not converged"
    assert "R-hat 1.50" in repr(fit)


def test_a_seed_fixes_the_result(study, fit):
    xr.testing.assert_identical(lk.fit(study, "y", FORMULA).posterior, fit.posterior)
    assert not lk.fit(study, "y", FORMULA, seed=1).posterior.equals(fit.posterior)


def test_the_fit_recovers_the_simulated_curve(study, fit):
    truth = 10 + wave(study.samples) + jump(study.samples) + offset(study.samples)
    found = fit.predict(terms=["age", "onset", "group"])
    assert np.mean(abs(found["mean"].data - truth) < 2 * found["sd"].data) > 0.85
    assert np.corrcoef(found["mean"], truth)[0, 1] > 0.98


def test_ccd_previews_the_mcmc_fit(study, fit):
    preview = lk.fit(study, "y", FORMULA, method="ccd")
    assert preview.convergence == "not sampled"
    assert float(preview.posterior["weight"].sum()) == pytest.approx(1)
    np.testing.assert_allclose(preview.variance_explained, fit.variance_explained, atol=0.05)


@pytest.mark.filterwarnings("ignore::longpkit.DataWarning")
@pytest.mark.parametrize("method", ["mcmc", "ccd"])
def test_days_give_what_months_give(study, method):
    samples = study.samples.assign(season=study.samples["age"])
    days = samples.assign(**{name: samples[name] * 30.4 for name in ("age", "onset", "season")})
    by_month, by_day = (
        lk.fit(
            study_of(rows, study.targets["y"]),
            "y",
            f"se(age) + warped(onset) + periodic(season, period={period}) + categorical(id)",
            method=method,
            ess=100,
        )
        for rows, period in [(samples, 12), (days, 12 * 30.4)]
    )
    xr.testing.assert_allclose(by_day.components, by_month.components, atol=1e-4)
    xr.testing.assert_allclose(by_day.loo, by_month.loo, atol=1e-4)


def test_results_follow_the_unit_of_the_target(study, fit):
    scaled = lk.fit(study_of(study.samples, 50 * study.targets["y"] - 700), "y", FORMULA)
    np.testing.assert_allclose(scaled.predict()["mean"], 50 * fit.predict()["mean"] - 700, 0, 0.01)
    np.testing.assert_allclose(scaled.components["sd"], 50 * fit.components["sd"], 1e-4)
    np.testing.assert_allclose(scaled.loo, fit.loo, atol=1e-4)


def test_rows_keep_their_order_and_labels(study, fit):
    samples = study.samples.assign(y=study.targets["y"]).rename(index="tube {}".format)
    shuffled = samples.sample(frac=1, random_state=0)
    found = lk.fit(study_of(shuffled.drop(columns="y"), shuffled["y"]), "y", FORMULA)
    order = samples.index.get_indexer(shuffled.index)
    for result in (found.loo, found.scv, found.components, found.cumulative(), found.predict()):
        assert list(result["sample"]) == list(shuffled.index)
    np.testing.assert_array_equal(found.components["observed"], shuffled["y"])
    np.testing.assert_allclose(
        found.components["mean"], fit.components["mean"][:, order], atol=1e-4
    )
    np.testing.assert_allclose(found.scv, fit.scv[order], atol=1e-4)


def test_progress_is_reported_and_can_cancel(study):
    def cancel(stage, share):
        if stage.startswith("Sampling") and 0 <= share <= 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lk.fit(study, "y", "categorical(id)", progress=cancel)


@pytest.mark.parametrize("kernel", ["binary", "categorical", "zerosum"])
@pytest.mark.parametrize("cases", [5, 12])
def test_a_constant_group_difference_is_recovered_in_full(kernel, cases):
    plain = cohort(subjects=24)
    case = plain.samples["id"] < f"s{cases:02}"
    study = study_of(plain.samples.assign(group=case), plain.targets["y"] + 8 * case)
    fit = lk.fit(study, "y", f"{kernel}(group) + categorical(id)", method="ccd")
    found = fit.difference("group", times=[10])
    assert 7 < found["lower"] < 8 < found["upper"] < 9
