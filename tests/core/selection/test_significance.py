import numpy as np
import pandas as pd
import pytest
from cohorts import COVARIATES, cohort, jump, offset, study_of, wave
from dense import Dense, formula, random_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kstest

import longpkit as lk
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.covariance import Covariance
from longpkit.core.gp.solver.whitening import Whitener
from longpkit.core.selection.significance import flipped_together


def test_p_values_are_valid_under_the_null():
    covariates = {name: COVARIATES[name] for name in ("age", "onset", "group")}
    p = pd.DataFrame(
        lk.p_values(cohort(seed=seed, visits=4), "y", covariates, seed=seed) for seed in range(30)
    )
    for name, column in p.items():
        assert kstest(column, "uniform", alternative="greater").pvalue > 0.01, name
    assert (p <= 0.05).sum().sum() <= 10  # of 90; 4.5 are expected, and 11 have a chance of 0.5%
    assert 0.35 < p.mean().mean() < 0.7


@pytest.mark.parametrize(("effect", "name"), [(wave, "age"), (jump, "onset"), (offset, "group")])
def test_only_the_real_effect_has_a_small_p_value(effect, name):
    p = lk.p_values(cohort(effect, subjects=20), "y", COVARIATES)
    assert list(p.index) == list(COVARIATES)
    assert p[name] < 1e-3
    assert p.drop(name).min() > 0.01


def test_subjects_flip_whole_only_if_many_carry_the_test():
    subjects = np.repeat(np.arange(50), 4)
    np.testing.assert_array_equal(flipped_together(np.ones(200), subjects), subjects)
    assert len(set(flipped_together(np.where(subjects < 12, 1, 0.01), subjects))) == 200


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


@pytest.mark.filterwarnings("ignore::longpkit.DataWarning")
@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_whitening_undoes_the_null_covariance_and_ignores_the_overall_level(seed):
    study, terms, theta = random_problem(seed)
    covariance = Covariance(lk.Model(formula(terms)), Observations.of(study, "y"))
    dense = Dense(study, terms, theta)
    root = Whitener(covariance, np.array(list(theta.values())))(np.eye(len(dense.y)))
    precision = np.linalg.inv(dense.K)
    level = precision.sum(0)
    np.testing.assert_allclose(
        root.T @ root, precision - np.outer(level, level) / level.sum(), atol=1e-3
    )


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
