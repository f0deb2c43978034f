"""The test of a target that stands alone."""

import numpy as np
import pandas as pd
import pytest
from cohorts import COVARIATES, cohort, jump, offset, study_of, wave
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.stats import kstest, ttest_ind

import longpkit as lk
from longpkit.core.gp.evidence.rotation import tail_probability

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")


def test_p_values_are_valid_when_subjects_drift_apart():
    covariates, found = {name: COVARIATES[name] for name in ("age", "onset", "group")}, []
    for seed in range(200):
        subjects = (3, 6, 12, 24)[seed % 4]
        slopes = np.random.default_rng([1, seed]).normal(0, 0.05, subjects).repeat(4)
        study = cohort(lambda s, b=slopes: b * s["age"], subjects=subjects, visits=4, seed=seed)
        found.append(lk.p_values(study, "y", covariates, seed=seed))
    p = pd.DataFrame(found)
    for name, column in p.items():
        assert kstest(column, "uniform", alternative="greater").pvalue > 0.01, name
    assert (p <= 0.05).to_numpy().mean() <= 0.065
    assert 0.45 < p.mean().mean() < 0.6


@pytest.mark.parametrize(("effect", "name"), [(wave, "age"), (jump, "onset"), (offset, "group")])
def test_only_the_real_effect_has_a_small_p_value(effect, name):
    p = lk.p_values(cohort(effect, subjects=20), "y", COVARIATES)
    assert list(p.index) == list(COVARIATES)
    assert p[name] < 1e-3
    assert p.drop(name).min() > 0.01


def test_three_replicates_are_enough_for_a_large_rise():
    samples = pd.DataFrame({"id": np.repeat(range(3), 8), "age": np.tile(range(8), 3)})
    noise = np.random.default_rng(0).normal(size=(5, 24))
    small, large = (
        np.median(
            [lk.p_values(study_of(samples, rise * samples["age"] / 7 + e), "y") for e in noise]
        )
        for rise in (10, 100)
    )
    assert 10 * large < small <= 0.005


@pytest.mark.parametrize("seed", range(3))
def test_without_subjects_or_time_it_is_the_t_test(seed):
    y = np.random.default_rng(seed).normal(size=12) + np.repeat([0, 1.0], 6)
    study = lk.Study(pd.DataFrame({"dose": np.repeat(["no", "yes"], 6)}), pd.DataFrame({"y": y}))
    expected = ttest_ind(y[:6], y[6:]).pvalue
    assert lk.p_values(study, "y")["dose"] == pytest.approx(expected, rel=0.45)


def test_a_large_study_still_gives_a_real_effect_a_tiny_p_value():
    found = lk.p_values(cohort(wave, subjects=60), "y", COVARIATES)
    assert found["age"] < 1e-6
    assert found.drop("age").min() > 0.01


def test_forced_and_untestable_covariates_get_no_p_value():
    plain = cohort()
    study = study_of(plain.samples, plain.targets["y"].where(plain.samples["sex"] == "male"))
    covariates = {"age": {"kernel": "se", "force": True}, "sex": "binary", "group": "binary"}
    p = lk.p_values(study, "y", covariates)
    assert p.notna().to_dict() == {"sex": False, "group": True}
    assert p.equals(lk.p_values(study, "y", covariates))


@given(st.integers(0, 10**6), st.floats(1, 3))
def test_the_tail_follows_an_exponential_beyond_the_last_null(seed, scale):
    nulls = np.random.default_rng(seed).exponential(scale, 4000)
    observed = scale * np.linspace(0, 10, 50)
    p = tail_probability(observed, nulls)
    assert (np.diff(p) <= 0).all() and p[0] == 1
    assert (abs(np.log(p) + observed / scale) < 0.2 + 0.4 * observed / scale).all()


@given(st.lists(st.floats(0, 1), min_size=50, max_size=70))
@settings(max_examples=10)
def test_q_values_are_benjamini_hochberg_over_the_targets_that_were_tested(values):
    p = np.array(values)
    q = lk.q_values(pd.DataFrame({"group": [np.nan, *p], "age": 0.5}))
    expected = [min(len(p) * cut / (p <= cut).sum() for cut in p[p >= own]) for own in p]
    np.testing.assert_allclose(q["group"], [np.nan, *np.minimum(expected, 1)], atol=1e-12)
    np.testing.assert_allclose(q["age"], 0.5)


def test_q_values_are_empty_below_50_targets():
    q = lk.q_values(pd.DataFrame({"enough": [0.001] * 50, "short": [0.001] * 49 + [np.nan]}))
    assert q.count().to_dict() == {"enough": 50, "short": 0}


def test_a_tail_with_a_shape_follows_pareto_nulls_where_an_exponential_fails():
    nulls = stats.genpareto(0.25, scale=0.3).rvs(9000, random_state=0)
    far = stats.genpareto(0.25, scale=0.3).isf([1e-5, 1e-6])
    assert np.abs(np.log10(tail_probability(far, nulls, shape=0.25)) - [-5, -6]).max() < 0.7
    assert tail_probability(far, nulls)[1] < 1e-7


@pytest.mark.parametrize(("late_cases", "found"), [(1, False), (2, False), (8, True)])
def test_extreme_values_at_a_late_visit_are_an_effect_only_if_several_cases_agree(
    late_cases, found
):
    study = cohort(subjects=16, visits=6, seed=1)
    samples, y = study.samples.copy(), study.targets["y"].copy()
    last = samples.drop_duplicates("id", keep="last")
    late = last.index[last["group"] == "case"][:late_cases]
    samples.loc[[*late, *last.index[last["group"] == "control"]], "age"] += 20
    y[late] += 5
    study, asked = study_of(samples, y), {"age": "se", "group": "binary"}
    assert (lk.p_values(study, "y", asked)["group"] < 0.05) == found
    assert ("group" in lk.select(study, "y", asked).selected) == found


def test_a_p_value_is_never_below_the_share_of_nulls_that_exceed_it():
    nulls = np.r_[np.random.default_rng(0).exponential(size=4995), np.full(5, 40.0)]
    assert tail_probability(np.array([30.0]), nulls) == pytest.approx(0.001)
