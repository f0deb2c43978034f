"""File names, shapes and sentences."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import longpkit as lk
from longpkit.batch.dataset import without_paths
from longpkit.batch.filenames import file_names
from longpkit.reports.curve_shapes import shape_of
from longpkit.reports.findings import describe, show_q

names = st.lists(st.text() | st.sampled_from(["a", "A", "nul", "CON", "a_", "a/", "é" * 300]))
X = np.linspace(0, 1, 48)


@given(names, names)
def test_file_names_are_safe_distinct_and_lasting(first, later):
    before = file_names(first, {})
    after = file_names(later, before)
    assert before.items() <= after.items()
    assert len({name.lower() for name in after.values()}) == len({*first, *later})
    for name in after.values():
        assert re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,80}", name)
        assert name.split(".")[0].lower() not in ("nul", "con")


@given(st.floats(1e-200, 1))
def test_a_q_value_is_never_shown_smaller_than_it_is(q):
    assert q * (1 - 1e-11) <= float(show_q(q)) <= q * 1.11


@pytest.mark.parametrize(
    ("curve", "is_difference", "shape"),
    [
        (np.tanh(9 * X - 4), False, "rises"),
        (5 - X, False, "falls"),
        (5 - X, True, "is higher throughout"),
        (np.full(48, -1.0), True, "is lower throughout"),
        (X**2, True, "rises"),
        (np.sin(np.pi * X), True, "peaks"),
        (-np.sin(np.pi * X), False, "dips"),
        (np.sin(2 * np.pi * X), False, "goes up and down"),
    ],
)
def test_shapes(curve, is_difference, shape):
    assert shape_of(curve, is_difference) == shape


def test_messages_lose_folders_but_not_names():
    assert without_paths("No '/data/kim/a.csv' or (C:\\kim\\b.csv)") == "No 'a.csv' or (b.csv)"
    assert without_paths("'A/B' and mg/l/h, 1 / 2") == "'A/B' and mg/l/h, 1 / 2"


@pytest.fixture(scope="module")
def selection(make_study):
    return lk.select(make_study(), "A", {"group": "binary"}, method="stepwise")


@pytest.mark.parametrize(
    ("context", "opening"),
    [
        ({"q": {"group": 0.05}}, "A varies with group (q = 0.05)."),
        ({"q": {"group": 0.0501}}, "A may vary with group (q = 0.051). This is only a suggestion"),
        ({}, "A may vary with group. This is only a suggestion: it has no q-value"),
    ],
)
def test_a_selected_covariate_is_a_finding_only_with_a_small_q(selection, context, opening):
    assert describe(selection, context)[0].startswith(opening)


def test_a_group_gets_its_whole_share_in_a_model_without_a_baseline(make_study):
    study = make_study()
    values = study.targets["A"]
    between = values.groupby(study.samples["group"]).transform("mean").var() / values.var()
    fit = lk.fit(study, "A", "binary(group) + categorical(id)", method="ccd")
    shares = fit.shares
    assert shares["group"] == pytest.approx(between, abs=0.03)
    assert sum(shares.values()) == pytest.approx(1)


def test_inclusion_probabilities_are_shown_but_make_no_finding(selection):
    step = {"phase": "inclusion", "candidate": "group", "score": 0.99, "error": 0, "verdict": ""}
    opening = describe(replace(selection, steps=pd.DataFrame([step])), {"q": {"group": 0.4}})[0]
    assert opening.startswith("A may vary with group (q = 0.4, inclusion probability 0.99).")
