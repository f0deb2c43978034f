"""Against the stored run of the original LonGP, in MATLAB, on its own test data."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import longpkit as lk

KERNELS = {"age": "se", "group": "binary", "id": "categorical"}
TWO_MODES, FINAL = "age+id+age*id", "age+group+id+age*group"


@cache
def original(shared_data):
    folder = shared_data / "longp" / "test"
    samples, y = (pd.read_csv(folder / name, sep="\t") for name in ("X.txt", "Y.txt"))
    stored = json.loads((folder / "reference.json").read_text(encoding="utf-8"))
    return lk.Study(samples, y, subject="id", time="age"), stored


@cache
def ours_and_theirs(shared_data, model):
    study, stored = original(shared_data)
    formula = model
    for name, kernel in KERNELS.items():
        formula = formula.replace(name, f"{kernel}({name})")
    return lk.fit(study, "y", formula, preset="longp"), stored["models"][model]


@pytest.mark.parametrize(
    ("model", "scheme"),
    [
        ("id", "loo"),
        (TWO_MODES, "loo"),
        (TWO_MODES, "scv"),
        (FINAL, "loo"),
        (f"{FINAL}+age*id", "scv"),
    ],
)
def test_cross_validation(shared_data, model, scheme):
    fit, theirs = ours_and_theirs(shared_data, model)
    assert float(getattr(fit, scheme).sum()) == pytest.approx(theirs[f"{scheme}_sum"], abs=0.5)
    assert np.corrcoef(getattr(fit, scheme), theirs[scheme])[0, 1] > 0.99


@pytest.mark.parametrize("model", ["id", TWO_MODES, FINAL])
def test_hyperparameters(shared_data, model):
    fit, theirs = ours_and_theirs(shared_data, model)
    for name, stored in theirs["log_posterior"].items():
        logs = np.log(fit.posterior[name.replace(" ", "_")])
        assert float(logs.mean()) == pytest.approx(stored["mean"], abs=0.25 * stored["sd"]), name


def test_both_modes_are_found_and_the_user_is_told(shared_data):
    fit, theirs = ours_and_theirs(shared_data, TWO_MODES)
    share = theirs["share_of_draws_with_noise_variance_below_0.1"]
    assert float((fit.posterior["noise_variance"] < 0.1).mean()) == pytest.approx(share, abs=0.08)
    assert "takes the place of the noise" in fit.notes[0]


def test_components_and_variance_shares(shared_data):
    fit, theirs = ours_and_theirs(shared_data, FINAL)
    assert fit.variance_explained.to_dict() == pytest.approx(theirs["variance_explained"], abs=0.02)
    for term, mean in theirs["component_mean"].items():
        ours = fit.components.sel(term=term)
        assert (abs(ours["mean"] - np.array(mean)) <= 0.25 * ours["sd"] + 1e-4).all(), term


def test_selection(shared_data):
    study, stored = original(shared_data)
    result = lk.select(study, "y", KERNELS, preset="longp")
    assert result.selected == stored["selected"]
    scores = result.steps.set_index("candidate")["score"]
    assert scores["age"] == pytest.approx(stored["loocvf"]["age"], abs=0.01)
    assert scores["group"] >= 0.95
