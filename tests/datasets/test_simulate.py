import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import longpkit as lk
from longpkit.datasets.agpm import smooth_curves

# Tiny studies have levels that only one subject holds.
pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")

TRUE = {
    1: {"id"},
    2: {"id", "age"},
    3: {"id", "age", "loc"},
    4: {"id", "age", "diseaseAge"},
    5: {"id", "age", "loc", "diseaseAge"},
}


@settings(max_examples=15)
@given(st.integers(1, 5), st.integers(4, 30), st.sampled_from([2, 3, 4, 6]), st.integers(0, 10**6))
def test_agpm_follows_the_design(model, subjects, spacing, seed):
    study = lk.simulate_agpm(model, subjects=subjects, spacing=spacing, seed=seed)
    samples, parts = study.samples, study.true_components("y")
    assert set(study.true_covariates("y")) == TRUE[model]
    assert sorted(set(samples["age"])) == list(range(0, 37, spacing))
    assert samples.groupby("id")["group"].first().sum() == subjects // 2
    assert samples["diseaseAge"].isna().equals(samples["group"] == 0)
    assert (samples["age"] - samples["diseaseAge"]).dropna().between(0, 36).all()
    assert (samples.groupby("id")[["loc", "gender"]].nunique() == 1).all(axis=None)
    np.testing.assert_allclose(parts.sum(axis=1), study.target("y"), atol=1e-9)
    for term in parts.columns.drop("noise"):
        assert parts[term].var(ddof=0) == pytest.approx(1 if "*" in term else 4)


def test_agpm_terms_depend_on_their_own_covariates_only():
    study = lk.simulate_agpm("AGPM5", noise=5, subjects=200)
    samples, parts = study.samples, study.true_components("y")
    for term in ("id", "age", "loc", "age*loc"):
        assert parts[term].groupby([samples[n] for n in term.split("*")]).std().max() < 1e-9
    assert not parts.loc[samples["group"] == 0, "diseaseAge"].any()
    assert parts.loc[samples["diseaseAge"] > 18, "diseaseAge"].std() < 0.01
    assert parts["noise"].var() == pytest.approx(5, rel=0.08)


def test_curves_have_the_squared_exponential_covariance():
    count, grid = 5000, np.array([0.0, 1, 3, 8])
    x, who = np.tile(grid, count), np.repeat(np.arange(count), 4)
    draws = smooth_curves(np.random.default_rng(0), x, 0.8, who).reshape(count, 4)
    expected = np.exp(-0.5 * ((grid[:, None] - grid) / x.std() / 0.8) ** 2)
    np.testing.assert_allclose(np.cov(draws.T), expected, atol=0.06)


@pytest.mark.parametrize(
    "make", [lambda seed: lk.simulate_agpm(5, seed=seed), lambda seed: lk.demo_study(seed)]
)
def test_the_seed_decides(make):
    assert make(3).targets.equals(make(3).targets)
    assert not make(3).targets.equals(make(4).targets)


def test_study_has_the_shares_asked_for():
    study = lk.simulate_study(300, effect_share=0.2, age_share=0.5, trend_share=0.1, missing=0.05)
    truth = study.truth
    counts = {"none": 240, "offset": 20, "varying": 20, "event": 20}
    assert truth["kind"].value_counts().to_dict() == counts
    assert truth["group"].equals(truth["kind"].isin(["offset", "varying"]))
    assert truth["sinceOnset"].equals(truth["kind"] == "event")
    aged = truth["age_trend"] != "none"
    assert truth["age"].equals(aged | truth["subject_trends"] | (truth["kind"] == "varying"))
    assert (aged.sum(), truth["subject_trends"].sum(), truth["sex"].sum()) == (150, 30, 0)
    assert study.targets.isna().to_numpy().mean() == pytest.approx(0.05, abs=0.005)
    assert study.labels.is_unique
    assert study.samples["sinceOnset"].isna().equals(study.samples["group"] == "control")


@pytest.mark.parametrize(("shape", "mean_gap"), [("offset", 2), ("wave", 0)])
def test_effect_size_is_in_background_sds(shape, mean_gap):
    options = {"effect_share": 1, "effect_size": 2, "age_share": 0, "trend_share": 0}
    study = lk.simulate_study(1, kinds=shape, subjects=1000, **options)
    y, case = study.target("SIM0001"), study.samples["group"] == "case"
    middle = study.samples["age"].between(27, 33)
    assert abs(y[case].mean() - y[~case].mean()) / y[~case].std() == pytest.approx(
        mean_gap, abs=0.2
    )
    assert abs(y[case & middle].mean() - y[~case].mean()) / y[~case].std() > 1.7


def test_demo_survives_a_csv_file(tmp_path):
    study = lk.demo_study()
    study.samples.to_csv(tmp_path / "samples.csv", index=False)
    study.targets.to_csv(tmp_path / "targets.csv", index=False)
    read = lk.read_study(
        tmp_path / "samples.csv", tmp_path / "targets.csv", subject="id", time="age"
    )
    pd.testing.assert_frame_equal(read.targets, study.targets)
    values = (tmp_path / "targets.csv").read_text(encoding="utf-8").replace("\n", ",").split(",")
    assert max(map(len, values)) <= 7


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lk.simulate_agpm(6), "AGPM5"),
        (lambda: lk.simulate_agpm(1, noise=-1), "noise must be"),
        (lambda: lk.simulate_agpm(1, subjects=10.5), "whole number"),
        (lambda: lk.simulate_agpm(1, seed=-1), "seed must be"),
        (lambda: lk.simulate_study(effect_share=10), "from 0 to 1"),
        (lambda: lk.simulate_study(kinds=["ofset"]), "Did you mean 'offset'"),
        (lambda: lk.simulate_study(kinds=[]), "effect_share=0"),
        (lambda: lk.simulate_study(100_000, subjects=1000), "limit"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(lk.InputError, match=message):
        make()


@pytest.mark.parametrize(
    "setting", [{"subjects": 2.5}, {"noise": "1"}, {"seed": -1}, {"visits": 100_000}]
)
def test_a_cohort_refuses_bad_settings_in_words(setting):
    with pytest.raises(lk.InputError, match=next(iter(setting))):
        lk.simulate_progression(**setting)
