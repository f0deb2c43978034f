"""analysis.toml: read, refused with a cause, and written so that it reads back the same."""

import tomllib

import pytest
from clean_study import SAMPLES, TARGETS, WIDE, assert_clean
from hypothesis import given
from hypothesis import strategies as st

import longpkit as lk

START = 'subject = "id"\ntime = "age"\nsamples = "data.csv"\n'
FULL = """
subject = "id"
time = "age"
samples = 'tables\\samples.csv'
targets = { file = "tables/proteins.csv", decimal = "," }
seed = 0

[covariates]
age = "se"
group = { kernel = "binary", on = "control", force = true }

[priors]
"age*id_lengthscale" = { family = "gamma", shape = 2, rate = 0.5 }

[derived_from]
group = ["P02"]

[preparation]
min_observed = 0.5

[selection]
barred = ["age*group"]
discrete_products = false
"""


def test_a_full_file_from_another_folder(save, tmp_path, monkeypatch):
    save(SAMPLES, "tables/samples.csv", index=True)
    save(TARGETS.T, "tables/proteins.csv", index=True, sep=";", decimal=",")
    path = save(FULL, "analysis.toml", encoding="utf-8-sig")
    monkeypatch.chdir(tmp_path)
    analysis = lk.read_analysis(path.relative_to(tmp_path))
    assert_clean(analysis.read_study())
    assert lk.read_study(path).derived_from == {"group": ("P02",)}
    assert analysis.select_options() == {
        "covariates": {
            "age": {"kernel": "se"},
            "group": {"kernel": "binary", "on": "control", "force": True},
        },
        "priors": {"age*id_lengthscale": {"family": "gamma", "shape": 2, "rate": 0.5}},
        "seed": 0,
        "barred": ["age*group"],
        "discrete_products": False,
    }
    copy = tmp_path / "copy.toml"
    copy.write_text(analysis.to_toml(tmp_path), encoding="utf-8")
    assert '"my études/tables/samples.csv"' in copy.read_text(encoding="utf-8")
    assert lk.read_analysis(copy).model_dump() == analysis.model_dump()


def test_only_what_was_set_is_passed_on(save):
    assert lk.read_analysis(save(START, "analysis.toml")).select_options() == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (START + "sead = 1", "Did you mean 'seed'"),
        (START + "[selection]\nloo_treshold = 0.9", "Did you mean 'loo_threshold'"),
        (START + "[preparation]\nlog = 'log3'", r"`preparation`.*`log` cannot be 'log3'"),
        (START + "[covariates]\ngruop = 'binary'", "Did you mean 'group'"),
        (START + "[derived_from]\ngroup = ['P9']", "no target 'P9'"),
        (START.replace('samples = "data.csv"\n', ""), "`samples` is missing"),
        (START.replace('"age"', "age"), "line 2"),
        (START.replace("data", "dta"), "does not exist"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_mistakes_are_named(text, message, save):
    save(WIDE)
    with pytest.raises(lk.InputError, match=message):
        lk.read_study(save(text, "analysis.toml"))


NAMES = st.text("aZ09 .#=[]{}\"'\\\n\t\0\x1b\x7fé名😀", min_size=1, max_size=12)


@given(NAMES, NAMES, st.floats(allow_nan=False, allow_infinity=False), st.floats(0, 1))
def test_any_names_and_numbers_survive_writing(name, other, number, share):
    analysis = lk.Analysis(
        subject=name,
        time=other,
        samples={"file": "a.xlsx", "sheet": name},
        covariates={name: {"kernel": "warped", "center": number}, other: {"on": name}},
        preparation={"events": {name: other}, "min_observed": share},
        selection={"barred": [name]},
    )
    again = lk.Analysis(**tomllib.loads(analysis.to_toml()))
    assert again.model_dump() == analysis.model_dump()
