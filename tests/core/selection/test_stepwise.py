"""Stepwise selection, and what both methods share: candidates, pruning and the trail."""

import numpy as np
import pandas as pd
import pytest
from cohorts import COVARIATES, cohort, jump, offset, study_of, wave
from scipy.stats import beta

import longpkit as lk
from longpkit.core.selection.bootstrap import bootstrap_means
from longpkit.core.selection.candidates import Candidates
from longpkit.options import Options

BOTH = pytest.mark.parametrize("method", ["stepwise", "inclusion"])
STUDY = cohort(lambda samples: wave(samples) + offset(samples))


@pytest.fixture(scope="module")
def result():
    return lk.select(STUDY, "y", COVARIATES, method="stepwise")


@pytest.mark.filterwarnings("ignore::longpkit.DataWarning")
def test_the_findings_of_the_paper(shared_data):
    study = lk.read_study(shared_data / "liu" / "analysis.toml")
    for target, name in {"Q7LGC8": "group", "P07602": "seroAge", "Q14982": "seroAge"}.items():
        assert name in lk.select(study, target, study.covariates, preset="longp").selected, target


@BOTH
def test_a_constant_offset_is_a_group_effect_and_no_event(method):
    study = cohort(offset, subjects=16, visits=4, seed=1)
    found = lk.select(study, "y", {"onset": "warped", "group": "binary"}, method=method)
    assert found.selected == ["group", "id"]
    assert found.fit.model.name == "group + id"
    difference = found.fit.difference("group", times=10)
    assert 2 < difference["lower"] < 3 < difference["upper"] < 4


@pytest.mark.filterwarnings("ignore::longpkit.DataWarning")
@pytest.mark.parametrize(("target", "event"), [("P22303", True), ("P69892", False)])
def test_an_offset_goes_to_the_group_beside_a_doubtful_event_or_wild_values(
    shared_data, target, event
):
    study = lk.read_study(shared_data / "liu" / "analysis.toml")
    y = study.targets[target]
    shifted = study_of(study.samples, y + 2 * y.std() * study.samples["group"])
    chances = lk.select(shifted, "y", study.covariates).inclusion["probability"]
    assert chances["group"] > 0.8
    assert (chances["seroAge"] > 0.3) == event


def test_an_offset_does_not_raise_the_score_of_a_doubtful_event():
    plain, shifted = (
        lk.select(study, "y", {"onset": "warped"}, method="stepwise").steps.loc[0, "score"]
        for study in (cohort(subjects=16, visits=4), cohort(offset, subjects=16, visits=4))
    )
    assert 0.2 < plain < 0.9
    assert shifted == pytest.approx(plain, abs=0.05)


@BOTH
def test_a_change_at_onset_is_an_event_and_the_helper_constant_is_gone(method):
    found = lk.select(cohort(jump), "y", {"onset": "warped", "sex": "binary"}, method=method)
    assert found.selected == ["onset", "id"]
    assert found.fit.model.name == "onset + id"


def test_the_trail_records_every_decision(result):
    assert result.selected == ["age", "group", "id"]
    tried = result.steps[result.steps["phase"] != "pruning"]
    assert tried[["step", "candidate", "criterion", "threshold", "accepted"]].values.tolist() == [
        [1, "age", "LOOCVF", 0.8, True],
        [1, "onset", "LOOCVF", 0.8, False],
        [2, "onset", "LOOCVF", 0.8, False],
        [3, "group", "SCVF", 0.95, True],
        [3, "sex", "SCVF", 0.95, False],
        [4, "sex", "SCVF", 0.95, False],
    ]
    below = tried["score"] < tried["threshold"]
    assert (tried["verdict"].str.contains("below the threshold") == below).all()
    assert all(verdict in result._repr_html_() for verdict in result.steps["verdict"])
    assert "Selected for y (stepwise): age, group, id" in repr(result)


def test_a_gain_is_the_difference_between_two_fits(result):
    step = result.steps.iloc[0]
    assert step["model"] == "age + id + age*id"
    formulas = "se(age) + categorical(id) + se(age)*categorical(id)", "categorical(id)"
    larger, smaller = (lk.fit(STUDY, "y", formula).loo.sum() for formula in formulas)
    assert step["gain"] == pytest.approx(float(larger - smaller), abs=1.5)


def test_the_bootstrap_has_flat_dirichlet_weights():
    # The total weight of 3 units among 10 is Beta(3, 7).
    means = bootstrap_means((np.arange(10) < 3)[:, None], 150_000, np.random.default_rng(0))
    assert means.shape == (150_000, 1)
    quantiles = [0.05, 0.5, 0.95]
    np.testing.assert_allclose(np.quantile(means, quantiles), beta(3, 7).ppf(quantiles), atol=0.004)


def test_a_product_that_explains_little_is_pruned_and_the_rest_refitted():
    study = cohort(lambda samples: wave(samples) * (3 + offset(samples)))
    found = lk.select(study, "y", {"age": "se", "group": "binary"})
    pruning = found.steps[found.steps["phase"] == "pruning"].set_index("candidate")
    assert pruning["accepted"].to_dict() == {"age*group": True, "age*id": False}
    assert pruning.loc["age*id", "score"] < 0.01 < pruning.loc["age*group", "score"]
    assert found.fit.model.name == "age + group + id + age*group"
    assert list(found.fit.posterior) == found.fit.model.parameters
    assert found.fit.diagnostics["ess"].min() >= 400


def test_a_barred_product_is_in_no_model_that_is_tried():
    found = lk.select(STUDY, "y", {"age": "se"}, barred="age*id", prune_below=0, method="stepwise")
    assert {*found.steps["model"], found.fit.model.name} == {"age + id"}


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({}, "inclusion"),
        ({"loo_threshold": 0.8}, "stepwise"),
        ({"preset": "longp"}, "stepwise"),
        ({"loo_threshold": 0.8, "method": "inclusion"}, "inclusion"),
    ],
)
def test_a_setting_that_only_stepwise_has_selects_it(options, method):
    assert lk.select(STUDY, "y", ["sex"], **options).method == method


def test_thresholds_are_the_users_to_set():
    found = lk.select(STUDY, "y", {"sex": "binary"}, scv_threshold=0)
    assert found.selected == ["sex", "id"]
    assert lk.select(STUDY, "y", {"sex": "binary"}).selected == ["id"]
    found = lk.select(cohort(), "y", {"age": "se"}, loo_threshold=0, prune_below=0)
    assert found.fit.model.name == "age + id + age*id"


@BOTH
def test_a_forced_covariate_stays_without_a_trial(method):
    covariates = {"sex": {"kernel": "binary", "force": True}, "group": "binary"}
    found = lk.select(cohort(offset), "y", covariates, method=method)
    assert found.selected == ["sex", "group", "id"]
    assert list(found.steps["candidate"]) == ["group"]


@pytest.mark.parametrize(
    ("changes", "options", "products"),
    [
        ({}, {}, "age*group age*sex age*id"),
        ({}, {"barred": ["sex * age", "age*id"]}, "age*group"),
        ({}, {"discrete_products": True}, "age*group age*sex age*id group*sex"),
        ({"age": {"kernel": "se", "interact": False}}, {}, ""),
        ({"id": {"kernel": "categorical", "interact": False}}, {}, "age*group age*sex"),
        ({"onset": "se"}, {}, "age*group age*sex age*id onset*group onset*sex"),
        (
            {"onset": {"kernel": "se", "by_subject": True}},
            {"barred": ["onset*group", "onset*sex"]},
            "age*group age*sex age*id onset*id",
        ),
    ],
)
def test_which_products_a_model_gets(changes, options, products):
    model = Candidates(STUDY, Options(covariates=COVARIATES | changes, **options)).model(COVARIATES)
    assert [term.name for term in model.terms] == [*COVARIATES, "id", *products.split()]


def test_two_discrete_covariates_can_interact():
    study = cohort(lambda samples: offset(samples) * (samples["sex"] == "male"))
    forced = {name: {"kernel": "binary", "force": True} for name in ("group", "sex")}
    shares = lk.select(study, "y", forced, discrete_products=True).fit.variance_explained
    assert shares.idxmax() == "group*sex"


def test_days_and_the_recorded_settings_give_the_same_selection(result):
    days = STUDY.samples.assign(
        age=STUDY.samples["age"] * 30.4, onset=STUDY.samples["onset"] * 30.4
    )
    again = lk.select(study_of(days, STUDY.targets["y"]), "y", result.covariates, **result.settings)
    pd.testing.assert_frame_equal(again.steps, result.steps, atol=1e-3)


def test_inferred_covariates_are_shown():
    found = lk.select(study_of(STUDY.samples[["id", "age", "group"]], STUDY.targets["y"]), "y")
    assert "inferred from the columns: age (se), group (binary)" in repr(found)


def test_a_covariate_that_cannot_be_tried_is_listed_with_the_reason():
    study = study_of(STUDY.samples, STUDY.targets["y"].where(STUDY.samples["sex"] == "male"))
    study = study.with_covariates(2 * STUDY.targets.rename(columns={"y": "stage"}), "y")
    found = lk.select(study, "y", {"stage": "se", "sex": "binary"})
    assert found.selected == ["id"]
    assert list(found.steps["verdict"]) == [
        "not tried: it was estimated from this target",
        "not tried: it does not vary where this target was measured",
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"covariates": {"agee": "se"}}, "Did you mean 'age'"),
        ({"covariates": ["agee"]}, "Did you mean 'age'"),
        ({"covariates": {"age": "spline"}}, "no kernel 'spline'"),
        ({"covariates": {"age": {"force": True}}}, "Give 'age' a kernel"),
        ({"covariates": {"age": {"kernel": "se", "force": "yes"}}}, "true or false"),
        ({"covariates": {"age": {"kernel": "se", "forced": True}}}, "no setting 'forced'"),
        ({"covariates": {"id": "se"}}, "takes the categorical kernel"),
        ({"barred": ["age"]}, "as two covariates"),
        ({"barred": ["age*grup"]}, "Did you mean 'group'"),
        ({"method": "lasso"}, "should be 'inclusion' or 'stepwise'"),
        ({"loo_threshold": 80}, "from 0 to 1"),
        ({"prior_inclusion": 0}, "`prior_inclusion` must be a number"),
        ({"priors": {"grup_variance": {"family": "fixed", "value": 1}}}, "'group_variance'"),
        ({"seed": 0.5}, "whole number"),
        ({"target": "z"}, "no target 'z'"),
    ],
)
def test_bad_input_is_explained(options, words):
    with pytest.raises(lk.InputError, match=words):
        lk.select(STUDY, **{"target": "y", "covariates": COVARIATES} | options)
