"""Predictions, differences, shares and reports come from one posterior, and so agree."""

import numpy as np
import pandas as pd
import pytest
from cohorts import COVARIATES, cohort, jump, offset, study_of, wave
from dense import Dense, formula, random_problem
from dense import fixed as fixed_priors
from hypothesis import given, settings
from hypothesis import strategies as st

import longpkit as lk
from longpkit.core.selection.candidates import Candidates
from longpkit.options import Options
from longpkit.reports.findings import describe

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")

GROUPS = "binary(group) + categorical(id)"


def averaged_kernel(dense, term, a, b):
    """A row whose dose or site was not recorded stands for the average of the rows that have it."""
    gappy = [name for name in term.split("*") if name in ("dose", "site")]

    def expanded(rows):
        known = dense.rows[gappy[0]].dropna().to_numpy()
        blank = rows[gappy[0]].isna().to_numpy()
        owner = np.repeat(np.arange(len(rows)), np.where(blank, len(known), 1))
        wide = rows.iloc[owner].copy()
        wide.loc[blank[owner], gappy[0]] = np.tile(known, blank.sum())
        mix = owner == np.arange(len(rows))[:, None]
        return wide, mix / mix.sum(1, keepdims=True)

    if not gappy:
        return dense.kernel([term], a, b)
    (a, left), (b, right) = expanded(a), expanded(b)
    return left @ dense.kernel([term], a, b) @ right.T


@settings(max_examples=6)
@given(st.integers(0, 10**6))
def test_the_intercept_and_unrecorded_values_match_dense_algebra(seed):
    study = random_problem(seed)[0]
    terms = ["age", "dose", "onset", "site", "id", "age*site", "age*id"]
    rng = np.random.default_rng(seed)
    theta = {name: float(rng.uniform(0.3, 2)) for name in lk.Model(formula(terms)).parameters}
    fit = lk.fit(study, "y", formula(terms), priors=fixed_priors(theta))
    dense = Dense(study, terms, theta)
    signal = 10 + sum(averaged_kernel(dense, term, dense.rows, dense.rows) for term in terms)
    gain = signal @ np.linalg.inv(signal + theta["noise_variance"] * np.eye(len(signal)))
    found = fit.predict()
    np.testing.assert_allclose(
        found["mean"], dense.center + dense.scale * gain @ dense.y, atol=1e-4
    )
    sd = dense.scale * np.sqrt(np.diag(signal - gain @ signal))
    np.testing.assert_allclose(found["sd"], sd, atol=1e-4)
    parts = fit.components
    total = fit.data.mean + parts["mean"].sum("term") + parts["residual"]
    np.testing.assert_allclose(total, parts["observed"])
    assert abs(parts["mean"].sel(term="age").mean()) < 1e-9


def test_a_prediction_a_difference_and_a_share_agree():
    fit = lk.fit(cohort(offset, subjects=20), "y", GROUPS)
    case, control = fit.predict(pd.DataFrame({"group": ["case", "control"]}))["mean"].data
    assert case - control == pytest.approx(3, abs=0.5)
    assert fit.difference("group")["mean"].data == pytest.approx(case - control)
    assert fit.effects.loc[0, "size"] == pytest.approx(case - control)
    assert fit.variance_explained["group"] > 0.75
    assert f"{fit.variance_explained['group']:.0%} of the variance" in " ".join(describe(fit, {}))


def test_a_product_of_labels_is_part_of_the_reported_effect():
    study = cohort(lambda s: offset(s) * (s["sex"] == "male"), subjects=24)
    result = lk.select(study, "y", ["group", "sex"], discrete_products=True)
    size = result.fit.effects.set_index("covariate").loc["group", "size"]
    assert size == pytest.approx(1.5, abs=0.5)
    assert size == pytest.approx(float(result.fit.difference("group")["mean"].mean()))
    assert f"{size:+.3g}" in " ".join(describe(result, {}))


@pytest.mark.parametrize("blank", [[7], [5, 6, 7, 8, 9], [10, 11, 12, 13, 14]])
def test_a_label_that_was_not_recorded_is_not_a_control(blank):
    study = cohort(lambda s: offset(s) / 3, subjects=20)
    samples = study.samples.copy()
    samples.loc[blank, "group"] = None
    whole, gappy = (lk.fit(s, "y", GROUPS) for s in (study, study_of(samples, study.targets["y"])))
    assert gappy.shares["group"] == pytest.approx(whole.shares["group"], abs=0.1)
    assert gappy.effects.loc[0, "size"] == pytest.approx(whole.effects.loc[0, "size"], abs=0.15)
    assert f"{gappy.variance_explained['group']:.0%} of the" in " ".join(describe(gappy, {}))
    rows = pd.DataFrame({"group": ["case", None, "control"]})
    case, unknown, control = gappy.predict(rows)["mean"].data
    assert unknown == pytest.approx((case + control) / 2, abs=0.1 * (case - control))


def test_a_value_that_one_subject_lacks_is_no_event():
    study = cohort(lambda s: 4.0 * (s["id"] == "s00"))
    bmi = pd.Series(np.random.default_rng(1).normal(24, 3, 60)).mask(study.samples["id"] == "s00")
    study = study_of(study.samples.assign(bmi=bmi), study.targets["y"])
    assert Candidates(study, Options(covariates=COVARIATES | {"bmi": "se"})).events == ["onset"]
    assert lk.fit(study, "y", "se(bmi) + categorical(id)").shares["bmi"] < 0.03


def test_a_difference_is_whole_by_default():
    study = cohort(lambda s: 3.0 * (s["onset"] > 0), subjects=20)
    fit = lk.fit(study, "y", f"warped(onset) + {GROUPS}")
    early, late = fit.difference("group", times=[1, 38])["mean"].data
    assert (early, late) == pytest.approx((0, 3), abs=0.7)
    assert np.ptp(fit.difference("group", include_events=False)["mean"].data) < 1e-9


def test_sizes_are_the_planted_ones():
    study = cohort(lambda s: jump(s) + s["age"] / 10, subjects=30, visits=8)
    found = lk.fit(study, "y", "se(age) + warped(onset) + categorical(id)").effects
    age, onset = found.set_index("covariate").loc[["age", "onset"]].itertuples()
    samples, rise = study.samples, jump(study.samples)
    assert age.lower < np.ptp(samples["age"].quantile([0.1, 0.9])) / 10 < age.upper
    step = rise[samples["onset"] > 0].mean() - rise[samples["onset"] <= 0].mean()
    assert onset.size == pytest.approx(step, rel=0.1)
    assert (onset.contrast, onset.direction) == ("after − before", "up")
    assert max(age.p, onset.p) < 1e-4


def test_an_effect_that_changes_sign_does_not_read_as_small():
    study = cohort(lambda s: wave(s) * (s["group"] == "case"), subjects=30, visits=8, level=0.1)
    fit = lk.fit(study, "y", f"se(age) + {GROUPS} + se(age)*binary(group)")
    found = fit.effects.set_index("covariate").loc["group"]
    assert (found["contrast"], found["direction"]) == ("case − control", "mixed")
    assert abs(found["size"]) < 0.4 < 0.8 < found["at_least"] < 1.1 < abs(found["peak"])
    assert found["p_shape"] < 1e-4


@pytest.mark.parametrize("make", [lambda s: lk.fit(s, "y", GROUPS), lambda s: lk.select(s, "y")])
def test_a_saved_result_holds_only_the_columns_that_it_uses(make, tmp_path):
    study = cohort(offset)
    names = "Patient Name " + study.samples["id"]
    result = make(study_of(study.samples.assign(name=names), study.targets["y"]))
    result.save(path := tmp_path / "fit.nc")
    assert b"Patient Name" not in path.read_bytes()
    result.save(path, columns=["name"])
    assert b"Patient Name" in path.read_bytes()
    with pytest.raises(lk.InputError, match="Did you mean 'name'"):
        result.save(path, columns="nmae")


def test_a_subjects_curve_does_not_pose_as_noise():
    model, ratios = "se(age) + categorical(id) + se(age)*categorical(id)", []
    for seed in range(8):
        study = cohort(wave, subjects=20, visits=8, seed=seed)
        share = lk.fit(study, "y", model).variance_explained["noise"]
        ratios.append(share / (0.25 / study.targets["y"].var()))
    assert min(ratios) > 0.7 and np.median(ratios) > 0.85
