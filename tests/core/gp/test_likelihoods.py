"""Each likelihood against an exact sampler that shares no code with it."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logsumexp

import longpkit as lk
from longpkit.core.gp.likelihoods import LIKELIHOODS
from longpkit.options import LikelihoodName

WHO = np.repeat(np.arange(8), 6)
SAMPLES = pd.DataFrame({"id": WHO, "age": np.tile(np.arange(6), 8), "arm": WHO % 2})
DEPTH = np.tile([0.5, 1.0, 2.0], 16)
FORMULA = "binary(arm) + categorical(id)"
PRIORS = {
    "arm_variance": {"family": "fixed", "value": 2.0},
    "id_variance": {"family": "log_normal", "mu": -1.5, "sigma": 0.8},
    "noise_variance": {"family": "log_normal", "mu": -0.5, "sigma": 1.0},
}


def study_of(y, samples=SAMPLES, **preparation):
    frame = pd.DataFrame({"y": y})
    return lk.Study(samples, frame, subject="id", time="age", preparation=preparation)


def case(name, rng):
    """A study, and the log probability of its rows given f and the likelihood's own parameter."""
    f = SAMPLES["arm"].to_numpy() + rng.normal(0, 0.5, 8)[WHO]
    if name in ("poisson", "negative_binomial"):
        y = rng.poisson(DEPTH * 2**f * (rng.gamma(3, 1 / 3, 48) if name != "poisson" else 1))
        study = study_of(y, SAMPLES.assign(depth=DEPTH), exposure="depth")
        if name == "poisson":
            return study, lambda f, _: stats.poisson.logpmf(y, DEPTH * 2**f)
        return study, lambda f, d: stats.nbinom.logpmf(y, 1 / d, 1 / (1 + d * DEPTH * 2**f))
    if name == "beta_binomial":
        y = rng.binomial(12, rng.beta(6 * expit(f), 6 * expit(-f)))
        return study_of(y, trials=12), lambda f, d: stats.betabinom.logpmf(
            y, 12, expit(f) / d, expit(-f) / d
        )
    if name in ("bernoulli", "binomial"):
        y = rng.binomial(trials := 1 if name == "bernoulli" else 5, expit(f - 0.5))
        return study_of(y, trials=trials), lambda f, _: stats.binom.logpmf(y, trials, expit(f))
    y = (f + rng.normal(size=48)).round(3)
    y[[3, 20]] += (25, 9)
    low = (y < 0) & (name == "censored")

    def logs(f, variance):
        sd = np.sqrt(variance)
        dense = 0.98 * stats.norm.pdf(y, f, sd) + 0.02 * stats.t.pdf(y, 2, f, 3 * sd)
        return np.where(low, stats.norm.logcdf(0, f, sd), np.log(dense))

    return study_of(np.where(low, "<0", y.astype(str)).astype(object), log="none"), logs


def exact_draws(logs, fit, rng):
    """Differential evolution over the intercept, the effect, the subjects and two log variances."""
    mean, sd, continuous = fit.data.mean, fit.data.sd, fit.data.likelihood.has_noise

    def rows(x):
        f = np.sqrt(10) * x[:, :1] + np.sqrt(2) * x[:, 1:2] * SAMPLES["arm"].to_numpy()
        f = mean + sd * (f + np.exp((-1.5 + 0.8 * x[:, 2:3]) / 2) * x[:, 4:][:, WHO])
        own = sd**2 * np.exp(x[:, 3:4] - 0.5) if continuous else 0.1 * np.exp(2 * x[:, 3:4])
        return logs(f, own)

    x, kept = rng.normal(0, 0.3, (120, 12)), []
    now = rows(x).sum(1) - (x * x).sum(1) / 2
    for step in range(900):
        offer = x + 0.4 * (x[rng.permutation(120)] - x[rng.permutation(120)])
        then = rows(offer).sum(1) - (offer * offer).sum(1) / 2
        taken = then - now > np.log(rng.random(120))
        x[taken], now[taken] = offer[taken], then[taken]
        kept += [x.copy()] * (step >= 300 and step % 10 == 0)
    x = np.vstack(kept)
    return sd * np.sqrt(2) * x[:, 1], np.log(len(x)) - logsumexp(-rows(x), axis=0)


@pytest.mark.parametrize("name", [name for name in LIKELIHOODS if name != "gaussian"])
def test_the_effect_and_the_left_out_densities_match_an_exact_sampler(name):
    rng = np.random.default_rng(4)
    study, logs = case(name, rng)
    fit = lk.fit(study, "y", FORMULA, priors=PRIORS, likelihood=name)
    effect, loo = exact_draws(logs, fit, rng)
    found = fit.difference("arm", times=[0])
    assert found["mean"].item() == pytest.approx(effect.mean(), abs=0.2 * effect.std())
    assert found["sd"].item() == pytest.approx(effect.std(), rel=0.15)
    unit = np.log(fit.data.values.std()) * (fit.data.side == 0) * fit.data.likelihood.has_noise
    assert np.abs(fit.loo - unit - loo).mean() < 0.08


def test_the_settings_name_every_likelihood():
    assert {*get_args(LikelihoodName.__value__)} == {"auto", *LIKELIHOODS}


@settings(max_examples=4)
@given(st.integers(0, 47), st.sampled_from([10.0, -1.0, 0.1, 1e4]))
def test_one_typo_is_set_aside_and_changes_nothing(row, factor):
    rng = np.random.default_rng(0)
    y = 20 + 2 * SAMPLES["arm"] + rng.normal(0, 0.3, 8)[WHO] + rng.normal(0, 0.5, 48)
    typo = y.mask(y.index == row, y * factor)
    clean, found = (
        lk.fit(study_of(values, log="none"), "y", FORMULA, method="ccd")
        for values in (y.mask(y.index == row), typo)
    )
    assert list(found.set_aside.index) == [row] and clean.set_aside.empty
    assert "1 wild value set aside" in found.notes[0]
    assert found.effects["size"][0] == pytest.approx(clean.effects["size"][0], abs=0.02)
    assert found.effects["p"][0] < 0.005
    assert found.shares["noise"] == pytest.approx(clean.shares["noise"], abs=0.01)


def test_clean_values_give_the_gaussian_fit():
    study = study_of(np.random.default_rng(1).normal(size=48))
    robust, plain = (
        lk.fit(study, "y", FORMULA, method="ccd", likelihood=name) for name in ("auto", "gaussian")
    )
    assert robust.likelihood == "student"
    np.testing.assert_array_equal(robust.components["mean"], plain.components["mean"])
    assert lk.fit(study, "y", FORMULA, method="ccd", preset="longp").likelihood == "gaussian"


@pytest.mark.parametrize("name", ["censored", "negative_binomial", "bernoulli"])
def test_a_saved_selection_keeps_its_likelihood(name, tmp_path):
    result = lk.select(
        case(name, np.random.default_rng(4))[0], "y", {"arm": {"kernel": "binary", "force": True}}
    )
    result.save(tmp_path / "y.nc")
    fit, opened = result.fit, lk.load(tmp_path / "y.nc").fit
    assert opened.likelihood == result.settings["likelihood"] == name
    rows = SAMPLES.iloc[[0, 6]]
    for key in ("mean", "expected", "predictive_sd"):
        np.testing.assert_allclose(opened.predict(rows)[key], fit.predict(rows)[key])
    pd.testing.assert_frame_equal(opened.set_aside, fit.set_aside)
    pd.testing.assert_frame_equal(opened.effects, fit.effects)


def test_predictions_give_rates_and_probabilities():
    for name in ("poisson", "bernoulli"):
        study = case(name, np.random.default_rng(5))[0]
        expected = lk.fit(study, "y", FORMULA, likelihood=name).predict()["expected"]
        total = (expected * (DEPTH if name == "poisson" else 1)).sum()
        assert total == pytest.approx(study.targets["y"].sum(), rel=0.05)


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [("poisson", 2.5, "whole numbers"), ("poisson", -1, "from 0"), ("bernoulli", 2, "0 or 1")],
)
def test_a_value_that_the_likelihood_cannot_take_is_named(name, value, said):
    y = np.where(np.arange(48) == 15, value, np.arange(48) % 2)
    with pytest.raises(lk.InputError, match=rf"{said}.*'y' is {value:g} for .*2.*3"):
        lk.fit(study_of(y), "y", FORMULA, likelihood=name)


def test_the_few_values_above_a_limit_are_not_taken_for_wild_ones():
    y = np.random.default_rng(7).normal(size=48)
    limit = round(np.quantile(y, 0.78), 2)
    cells = np.where(y < limit, f"<{limit}", y.round(3).astype(str)).astype(object)
    fit = lk.fit(study_of(cells, log="none"), "y", FORMULA)
    wanted = stats.norm.fit(stats.CensoredData.left_censored(y.clip(limit), y < limit))[1]
    assert fit.set_aside.empty
    assert fit.predict()["predictive_sd"].mean() == pytest.approx(wanted, rel=0.4)
