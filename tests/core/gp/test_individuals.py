"""Responders, onsets, the mask and a learned steepness."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import betaln, expit, logsumexp

import longpkit as lk
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.covariance import Covariance

EVENT = {"kernel": "warped", "steepness": 0.5}


def cohort(rng, cases=10, visits=9):
    who, age = np.repeat(np.arange(2 * cases), visits), np.tile(9.0 * np.arange(visits), 2 * cases)
    onset = np.where(np.arange(2 * cases) < cases, rng.uniform(20, 50, 2 * cases), np.nan)
    samples = pd.DataFrame({"id": who, "age": age, "since": age - onset[who], "group": who < cases})
    return samples, expit(samples["since"].fillna(-999).to_numpy() / 2)


def study_of(samples, values):
    return lk.Study(samples, pd.DataFrame(values).add_prefix("y"), subject="id", time="age")


def dense_evidence(study, gains, lags, variance=2.0, lengthscale=2.0, own=0.3, noise=0.4):
    samples, y = study.samples, study.targets["y0"]
    who = samples["id"].to_numpy()
    rise = expit(0.5 * (samples["since"].fillna(-999).to_numpy() + np.asarray(lags)[who]))
    mask = rise if np.any(lags) else 0.975 * rise / (0.975 * rise + 0.025 * (1 - rise))
    factor = mask * np.asarray(gains)[who]
    near = np.exp(-((np.subtract.outer(rise, rise) / 0.4 / lengthscale) ** 2) / 2)
    k = variance * np.outer(factor, factor) * near + own * np.equal.outer(who, who) + 10
    normal = stats.multivariate_normal(cov=k + noise * np.eye(len(who)))
    return normal.logpdf((y - y.mean()) / y.std())


def fixed_fit(study, settings):
    values = {"since_variance": 2.0, "lengthscale": 2.0, "id_variance": 0.3, "noise_variance": 0.4}
    priors = {key: {"family": "fixed", "value": value} for key, value in values.items()}
    formula = f"warped(since, steepness=0.5, {settings}) + categorical(id)"
    return lk.fit(study, "y0", formula, priors=priors, likelihood="gaussian", ess=1200)


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_the_masked_kernel_matches_dense_algebra(seed):
    samples, step = cohort(rng := np.random.default_rng(seed), 3, 6)
    study = study_of(samples, step + rng.normal(size=36))
    model = lk.Model("warped(since, steepness=0.5, mask=True) + categorical(id)").checked_against(
        study
    )
    covariance = Covariance(model, Observations.of(study, "y0", model.kernels))
    found = covariance.log_likelihoods(np.array([[2.0, 2.0, 0.3, 0.4]]))[0]
    assert found == pytest.approx(dense_evidence(study, np.ones(6), np.zeros(6)), abs=0.02)


def test_responders_match_a_sum_over_every_set_of_them():
    samples, step = cohort(rng := np.random.default_rng(1), 4, 7)
    study = study_of(samples, 1.6 * step * (samples["id"] < 2).to_numpy() + rng.normal(size=56))
    sets = np.array(list(product([0, 1], repeat=4)))
    logs = [dense_evidence(study, np.r_[s, s], np.zeros(8)) for s in sets]
    logs += betaln(1 + sets.sum(1), 0.5 + 4 - sets.sum(1))
    wanted = np.exp(logs - logsumexp(logs)) @ sets
    found = fixed_fit(study, "heterogeneous=True").responders["probability"]
    assert np.ptp(wanted) > 0.3
    np.testing.assert_allclose(found, wanted, atol=0.06)


def test_onsets_match_a_sum_over_a_grid_of_lags():
    samples, _ = cohort(rng := np.random.default_rng(2), 2, 8)
    true = expit((samples["since"].fillna(-999) + np.array([14, 3, 0, 0])[samples["id"]]) / 2)
    study = study_of(samples, 3 * true.to_numpy() + rng.normal(size=32))
    lags = np.array(list(product(np.arange(0.75, 51, 1.5), repeat=2)))
    sizes = 10 * np.exp(0.5 * stats.norm.ppf(np.linspace(0.01, 0.99, 50)))[:, None, None]
    densities = [
        weight * stats.gamma.pdf(lags, shape, scale=sizes / shape).prod(2).mean(0)
        for shape, weight in {1: 0.7, 4: 0.1, 16: 0.1, 64: 0.1}.items()
    ]
    logs = np.log(sum(densities))
    logs += [dense_evidence(study, np.ones(4), np.r_[lag, lag]) for lag in lags]
    found = fixed_fit(study, "onset={'before': 10}").onsets
    wanted = np.exp(logs - logsumexp(logs)) @ lags
    np.testing.assert_allclose(found["recorded"] - found["mean"], wanted, atol=1.0)


def test_a_lag_that_all_share_is_not_taken_for_a_short_one():
    samples, step = cohort(rng := np.random.default_rng(0))
    study = study_of(samples.assign(since=samples["since"] - 24), 4 * step + rng.normal(size=180))
    fit = lk.fit(study, "y0", "warped(since, onset={'before': 15}) + categorical(id)", ess=150)
    assert fit.timing.loc["lead", "mean"] == pytest.approx(24, abs=3)


@pytest.mark.parametrize("steepness", [0.1, 1.0])
def test_a_steepness_is_learned(steepness):
    samples, _ = cohort(rng := np.random.default_rng(3))
    y = 8 * expit(steepness * samples["since"].fillna(-999).to_numpy()) + rng.normal(0, 0.5, 180)
    formula = "warped(since, steepness=learned, mask=True) + categorical(id)"
    found = lk.fit(study_of(samples, y), "y0", formula, ess=150).timing.loc["steepness"]
    assert found["lower"] < 1.2 * steepness and 0.5 * steepness < found["mean"] < 2 * steepness


@pytest.mark.parametrize("counted", [False, True])
def test_two_responders_are_selected_sized_drawn_and_saved(counted, tmp_path):
    samples, step = cohort(rng := np.random.default_rng(4))
    f = 3 * step * (samples["id"] < 2).to_numpy()
    study = study_of(samples, rng.poisson(3 * 2**f) if counted else f + rng.normal(0, 0.7, 180))
    result = lk.select(study, "y0", {"since": EVENT | {"heterogeneous": True}, "group": "binary"})
    assert result.selected == ["since", "id"]
    result.save(tmp_path / "y.nc")
    fit = lk.load(tmp_path / "y.nc").fit
    assert list(fit.responders.query("probability > 0.5").index) == [0, 1]
    row = fit.effects.iloc[0]
    assert row["contrast"] == "after − before, in responders" and row["p"] < 0.01
    assert row["size"] == pytest.approx(2.6, abs=0.6)
    late = pd.DataFrame({"id": [0, 5, 99], "since": 30.0})
    own, other, new = fit.predict(late, "since")["mean"].data
    assert own - other == pytest.approx(3, abs=0.7) and other < new < own - 1.5
    bars = fit.plot("responders").findobj(lambda part: part.get_gid() == "bars")
    assert len(bars[0].get_paths()) == 10


def test_the_screen_finds_responders_unasked_and_a_fit_follows_it(tmp_path):
    samples, step = cohort(rng := np.random.default_rng(5))
    values = rng.normal(size=(180, 120)) + rng.normal(size=(20, 120))[samples["id"]]
    values[:, :12] += np.outer(5 * step * samples["id"].isin([3, 7]), rng.choice([-1, 1], 12))
    study, covariates = study_of(samples, values), {"age": "se", "since": EVENT}
    lk.screen(study, covariates).save(tmp_path / "screen.nc")
    found = lk.load(tmp_path / "screen.nc")
    hits = found.findings("since", 0.1)
    real = hits["target"].isin(study.targets.columns[:12])
    assert real.sum() >= 10 and (~real).sum() <= 3
    assert hits["size"][real].abs().median() == pytest.approx(4.4, rel=0.2)
    assert set(found.responders("since").columns[:2]) == {3, 7}
    assert found.plot("responders", "since").axes[-1].images[0].get_array().shape[1] == 10
    fit = lk.select(study, hits["target"].iloc[0], covariates, screen=found).fit
    assert list(fit.responders.query("probability > 0.5").index) == [3, 7]
    plain = lk.screen(study, covariates | {"since": EVENT | {"heterogeneous": False}})
    assert plain.responders("since").empty and len(plain.findings("since", 0.1)) < 6


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"onset": 15}, "must be {'before'"),
        ({"onset": {"after": 3}}, "must be {'before'"),
        ({"onset": {"before": -1}}, "positive number"),
        ({"heterogeneous": "yes"}, "true or false"),
        ({"heterogeneous": True, "mask": False}, "need the mask"),
        ({"steepness": "steep"}, "positive number"),
    ],
)
def test_bad_settings_are_named(settings, said):
    samples, step = cohort(np.random.default_rng(0))
    with pytest.raises(lk.InputError, match=said):
        lk.select(study_of(samples, step), "y0", {"since": EVENT | settings})
