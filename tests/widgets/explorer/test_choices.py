import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import longpkit as lk
from longpkit.core.gp.model.prior_families import FAMILIES
from longpkit.core.selection.candidates import Candidates
from longpkit.options import Options
from longpkit.widgets.explorer.choices import Choices
from longpkit.widgets.explorer.export import analysis_for
from longpkit.widgets.explorer.origin import Origin, open_source
from longpkit.widgets.explorer.state import Exploration

DEMO = lk.demo_study()
START = Choices.of(DEMO)


def test_the_formula_follows_each_choice():
    choices = START.with_use("sinceOnset", "out").with_use("sex", "out")
    assert choices.model().name == "age + group + id + age*group + age*id"
    choices = choices.with_product(("age", "id"), False).with_kernel("group", "zerosum")
    choices = choices.with_kernel("age", "periodic").with_kernel_setting("age", "period", 12)
    assert str(choices.model()) == (
        "periodic(age, period=12) + zerosum(group) + categorical(id) + "
        "periodic(age, period=12)*zerosum(group)"
    )
    assert choices.options()["barred"] == ["age*id"]
    assert choices.with_interaction("group", False).model().name == "age + group + id"


def test_a_covariate_that_comes_back_has_its_bars_and_priors():
    choices = START.with_product(("age", "sex"), False)
    choices = choices.with_prior("sex_variance", FAMILIES["gamma"]())
    without = choices.with_use("sex", "out")
    assert not {"barred", "priors"} & without.options().keys()
    assert without.with_use("sex", "offer") == choices


def test_a_curve_per_subject_survives_other_kernels_and_the_export(tmp_path):
    onset = {"kernel": "warped", "interact": True, "by_subject": True}
    choices = Choices.of(DEMO, {"covariates": {"age": "se", "sinceOnset": onset}})
    choices = choices.with_kernel("sinceOnset", "se").with_kernel("sinceOnset", "warped")
    files = lk.Analysis(subject="id", time="age", samples="data.csv")
    file = tmp_path / "analysis.toml"
    file.write_text(analysis_for(files, choices).to_toml(), encoding="utf-8")
    options = lk.read_analysis(file).select_options()
    assert options["covariates"]["sinceOnset"] == onset
    assert ("sinceOnset", "id") in Choices.of(DEMO, options).products()


def test_covariates_that_a_study_lists_are_all_offered():
    extra = {f"lab{n}": np.sin(np.arange(len(DEMO.samples)) * (n + 1.0)) for n in range(8)}
    samples, listed = DEMO.samples.assign(**extra), ["age", "group", "sex", *extra]
    study = lk.Study(samples, DEMO.targets, subject="id", time="age", covariates=listed)
    assert Exploration(open_source(study)).choices.left_out == {"sinceOnset"}


def test_only_kernels_that_suit_the_column_are_offered():
    assert START.kernels_for("age") == ["se", "periodic", "warped"]
    assert START.kernels_for("group") == ["binary", "categorical", "zerosum"]
    with pytest.raises(lk.InputError, match="positive number"):
        START.with_kernel_setting("sinceOnset", "steepness", -1)


def test_a_wide_sample_sheet_starts_with_a_quick_model_and_says_so():
    rng = np.random.default_rng(0)
    extra = {f"lab{n}": rng.normal(size=len(DEMO.samples)) for n in range(8)}
    study = lk.Study(DEMO.samples.assign(**extra), DEMO.targets, subject="id", time="age")
    state = Exploration(Origin("study", study))
    assert state.choices.left_out == {f"lab{n}" for n in range(1, 8)}
    assert "'lab7'" in state.cautions[-1]
    listed = {"covariates": dict.fromkeys(extra, "se")}
    assert not Exploration(Origin("study", study, listed)).choices.left_out & extra.keys()


@st.composite
def edited(draw):
    choices = START
    for _ in range(draw(st.integers(1, 6))):
        name = draw(st.sampled_from(["age", "sinceOnset", "group", "sex"]))
        match draw(st.integers(0, 5)):
            case 0:
                choices = choices.with_use(name, draw(st.sampled_from(["out", "offer", "force"])))
            case 1:
                choices = choices.with_kernel(name, draw(st.sampled_from(START.kernels_for(name))))
            case 2:
                choices = choices.with_interaction(name, draw(st.booleans()))
            case 3 if choices.products():
                choices = choices.with_product(draw(st.sampled_from(choices.products())), False)
            case 4:
                key = draw(st.sampled_from(["lengthscale", *choices.model().parameters]))
                choices = choices.with_prior(key, FAMILIES[draw(st.sampled_from(list(FAMILIES)))]())
            case _:
                choices = choices.with_settings(discrete_products=True)
                choices = choices.with_settings(method="inclusion", prior_inclusion=0.1, seed=7)
    return choices


@given(edited())
def test_analysis_toml_gives_selection_the_model_on_view(tmp_path_factory, choices):
    file = tmp_path_factory.mktemp("choices") / "analysis.toml"
    files = lk.Analysis(subject="id", time="age", samples="data.csv")
    file.write_text(analysis_for(files, choices).to_toml(), encoding="utf-8")
    options = lk.read_analysis(file).select_options()
    assert Choices.of(DEMO, options).options() == choices.options()
    wanted = {k: options[k] for k in ("priors", "barred", "discrete_products") if k in options}
    candidates = Candidates(DEMO, Options(covariates=options["covariates"], **wanted))
    model = candidates.model(candidates.covariates)
    assert (str(model), model.priors) == (str(choices.model()), choices.model().priors)
    assert candidates.forced == [n for n in candidates.covariates if choices.use(n) == "force"]


def test_search_puts_exact_names_first_and_takes_no_patterns(small):
    targets = small.targets.set_axis(["P1;P2", "HLA-A*02", "P20"], axis=1)
    labels = ["XAPOE", "APOE2", "APOE;"]
    study = lk.Study(small.samples, targets, subject="id", time="age", labels=labels)
    state = Exploration(Origin("study", study))
    assert state.find(" apoe") == ["P20", "HLA-A*02", "P1;P2"]
    assert state.find("p2") == ["P1;P2", "P20"]
    assert state.find("*") == ["HLA-A*02"]
    assert state.find("(") == []
    assert state.find("") == list(targets)
