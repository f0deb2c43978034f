"""Formulas, kernels' settings, and what is said about input that cannot be used."""

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort, offset, study_of
from dense import TERMS, formula
from hypothesis import given
from hypothesis import strategies as st

import longpkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")


@pytest.fixture(scope="module")
def study():
    plain = cohort(offset)
    samples = plain.samples.assign(site=list("abc") * 20, empty=np.nan)
    y = plain.targets["y"]
    targets = {"y": y, "flat": 1.0, "sparse": y[:3]}
    return lk.Study(samples, pd.DataFrame(targets), subject="id", time="age")


@pytest.fixture(scope="module")
def fit(study):
    return lk.fit(study, "y", "se(age) + binary(group) + zerosum(site)", method="ccd")


@given(st.lists(st.sampled_from(TERMS), min_size=1, unique=True))
def test_a_model_prints_as_the_formula_that_rebuilds_it(terms):
    model = lk.Model(formula(terms))
    assert [term.name for term in model.terms] == terms
    assert lk.Model(str(model)).terms == lk.Model(repr(model)).terms == model.terms


@given(st.text(min_size=1) | st.sampled_from(["µg", "ﬁt", "None", "a*b", "noise", "1"]), st.text())
def test_any_column_and_level_survive_printing(column, level):
    model = lk.Model(f"binary({column!r}, on={level!r})")
    (kernel,) = lk.Model(str(model)).kernels
    assert (kernel.covariate, kernel.on) == (column, level)
    assert len(model.parameters) == 2


def test_brackets_multiply_out():
    model = lk.Model("se(age) * (binary(group) + categorical(id))")
    assert str(model) == "se(age)*binary(group) + se(age)*categorical(id)"


def test_two_kernels_of_one_column_have_their_own_parameters():
    model = lk.Model("se(age) + periodic(age, period=12)")
    assert model.name == "age + periodic(age, period=12)"
    assert len(model.parameters) == 5


def test_a_fitted_model_spells_out_which_level_is_on(study, fit):
    assert str(fit.model) == "se(age) + binary(group, on='case') + zerosum(site)"
    controls = (study.samples["group"] == "control").to_numpy()
    assert not fit.components["mean"].sel(term="group")[controls].any()
    again = lk.fit(study, "y", fit.model, method="ccd")
    assert again.posterior.equals(fit.posterior)


def test_the_default_warp_has_steepness_eight_over_the_sd(study):
    explicit = f"warped(onset, steepness={8 / study.samples['onset'].std()}, center=0)"
    default, spelled = (lk.fit(study, "y", f, method="ccd") for f in ("warped(onset)", explicit))
    np.testing.assert_allclose(default.components["mean"], spelled.components["mean"], atol=1e-6)


@pytest.mark.parametrize(
    "convert",
    [
        lambda case: case.astype(int),
        lambda case: case.astype(float),
        lambda case: case,
        lambda case: case.astype("boolean"),
        lambda case: case.astype("Int64") + 1,
        lambda case: case.map({True: "Yes", False: "No"}).astype("category"),
    ],
)
def test_the_coding_of_a_group_does_not_matter(study, fit, convert):
    samples = study.samples.assign(group=convert(study.samples["group"] == "case"))
    recoded = study_of(samples, study.targets["y"])
    found = lk.fit(recoded, "y", "se(age) + binary(group) + zerosum(site)", method="ccd")
    np.testing.assert_allclose(found.predict(samples)["mean"], fit.predict()["mean"], atol=1e-6)
    expected = fit.difference("group", times=[5])["mean"]
    np.testing.assert_allclose(found.difference("group", times=[5])["mean"], expected, atol=1e-6)


def test_names_stay_text_in_a_notebook(study):
    samples = study.samples.rename(columns={"group": "<b>"})
    fit = lk.fit(study_of(samples, study.targets["y"]), "y", "binary('<b>')", method="ccd")
    for html in (fit._repr_html_(), fit.model._repr_html_()):
        assert "&lt;b&gt;" in html
        assert "<b>" not in html


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("se(agee)", "no column 'agee'. Did you mean 'age'"),
        ("sq(age)", "no kernel 'sq'. Choose from 'se'"),
        ("se(age) +", r"Cannot read the formula.*Join kernels with \+ and \*"),
        ("y ~ age + id", "Cannot read the formula"),
        ("age + id", "'age' is not a kernel of one column"),
        ("se(age, id)", "is not a kernel of one column"),
        ("", "empty"),
        (None, "empty or not text"),
        ("se(age) + se(age)", "twice. Remove one"),
        ("se(age)*warped(age)", "uses a column twice"),
        ("se(group)", "needs numbers.*Use the categorical kernel"),
        ("se(empty)", "'empty' is empty. Leave it out"),
        ("se(age, period=3)", "has no setting 'period'"),
        ("periodic(age)", "needs a period"),
        ("periodic(age, period=-1)", "must be a positive number"),
        ("binary(site)", "needs two levels.*name one level with on="),
        ("binary(group, on='cases')", "Did you mean 'case'"),
        ("*".join(["(se(a) + se(b))"] * 9), "at most 200 terms"),
    ],
)
def test_a_bad_formula_is_explained(study, text, words):
    with pytest.raises(lk.InputError, match=words):
        lk.fit(study, "y", text)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "flatt"}, "no target 'flatt'. Did you mean 'flat'"),
        ({"target": "flat"}, "constant.*Leave it out"),
        ({"target": "sparse"}, "only 3 of 60 values; a fit needs at least 6"),
        ({"method": "nuts"}, "Choose from 'mcmc', 'ccd'"),
        ({"seed": -1}, "whole number from 0 up"),
        ({"seed": None}, "whole number from 0 up"),
        ({"ess": 1}, "from 50 to 100,000"),
        ({"study": pd.DataFrame({"y": [1.0]})}, "must be a Study.*read_study"),
    ],
)
def test_a_bad_target_or_option_is_explained(study, options, words):
    with pytest.raises(lk.InputError, match=words):
        lk.fit(**{"study": study, "target": "y", "formula": "categorical(id)"} | options)


def test_one_subject_is_not_enough():
    plain = cohort(visits=7)
    study = study_of(plain.samples, plain.targets["y"].where(plain.samples["id"] == "s00"))
    with pytest.raises(lk.InputError, match="only one subject"):
        lk.fit(study, "y", "se(age)")


def test_a_term_with_thousands_of_levels_is_refused():
    plain = cohort(subjects=1000, visits=4)
    study = study_of(plain.samples.assign(tube=np.arange(4000)), plain.targets["y"])
    with pytest.raises(lk.InputError, match=r"too many levels.*Merge levels"):
        lk.fit(study, "y", "categorical(tube)")


ROW = pd.DataFrame({"age": [3.0], "group": ["case"], "site": ["a"]})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.predict(ROW.drop(columns="age")), "lack 'age'"),
        (lambda fit: fit.predict(ROW.assign(group="cases")), "Did you mean 'case'"),
        (lambda fit: fit.predict(ROW.assign(age="three")), "needs numbers"),
        (lambda fit: fit.predict(ROW.assign(age=np.inf)), "infinite"),
        (lambda fit: fit.predict([3.0]), "as a DataFrame"),
        (lambda fit: fit.decompose(ROW, points=0), "points must be"),
        (lambda fit: fit.cumulative("agee"), "Did you mean 'age'"),
        (lambda fit: fit.cumulative([]), "at least one term"),
        (lambda fit: fit.difference("grup"), "Did you mean 'group'"),
        (lambda fit: fit.difference("sex"), "No term.*Fit a model with it"),
        (lambda fit: fit.difference("site"), r"Name two with levels=\(a, b\)"),
        (lambda fit: fit.difference("site", ("a", "z")), "no level of 'site' called 'z'"),
        (lambda fit: fit.difference("site", ("a", "a")), "two different values"),
        (lambda fit: fit.difference("site", 1), "two different values"),
        (lambda fit: fit.difference("group", times=[]), "times must be"),
        (lambda fit: fit.difference("group", times=["soon"]), "times must be"),
        (lambda fit: fit.difference("group", times=[np.nan]), "times must be"),
    ],
)
def test_a_bad_question_to_a_fit_is_explained(fit, call, words):
    with pytest.raises(lk.InputError, match=words):
        call(fit)


def test_a_difference_at_a_single_time(fit):
    assert fit.difference("group", times=5).equals(fit.difference("group", times=[5]))
