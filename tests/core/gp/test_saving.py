import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cohorts import cohort, offset, wave

import longpkit as lk
from longpkit.core import storage

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")

STUDY = cohort(lambda samples: wave(samples) + offset(samples), subjects=6, visits=4)
PRIORS = {"lengthscale": {"family": "gamma", "shape": np.int64(3), "rate": 2.5}}


def assert_same_fit(found, fit):
    assert (found.method, found.seed, found.target) == (fit.method, fit.seed, fit.target)
    assert (found.model.terms, found.model.priors) == (fit.model.terms, fit.model.priors)
    pd.testing.assert_frame_equal(found.data.samples, fit.data.samples, check_freq=False)
    for name in ("posterior", "diagnostics", "components", "loo", "scv"):
        xr.testing.assert_identical(getattr(found, name), getattr(fit, name))
    rows = fit.data.samples[:3]
    xr.testing.assert_allclose(found.predict(rows), fit.predict(rows))
    assert found._repr_html_() == fit._repr_html_()


def reloaded(result, folder):
    result.save(folder / "résultat 1.nc", columns=getattr(result, "fit", result).data.samples)
    return lk.load(folder / "résultat 1.nc")


@pytest.mark.parametrize("method", ["mcmc", "ccd"])
def test_a_fit_with_odd_names_comes_back_whole(tmp_path, method):
    samples = STUDY.samples.rename(columns={"age": "âge / mois", "group": "a*b 'c'"}).assign(
        stage=pd.Categorical(["late", "early"] * 12, ["late", "early", "never"], ordered=True),
        day=pd.date_range("2020-01-01", periods=24),
        count=pd.array([None, *range(23)], "Int64"),
    )
    targets = STUDY.targets.rename(columns={"y": "HLA-A*02/01;β"}).drop(3).reindex(samples.index)
    labels = {"HLA-A*02/01;β": "<gène>"}
    study = lk.Study(samples, targets, subject="id", time="âge / mois", labels=labels)
    formula = """se('âge / mois') + binary("a*b 'c'") + zerosum(stage) + categorical(id)"""
    fit = lk.fit(study, "HLA-A*02/01;β", formula, method=method, priors=PRIORS, seed=3, ess=50)
    found = reloaded(fit, tmp_path)
    assert_same_fit(found, fit)
    assert found.data.label == "<gène>"


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"tube/{n} é" for n in range(24)], name="sample"),
        pd.Index([n // 2 for n in range(24)]),
        pd.Index([n if n % 2 else str(n) for n in range(24)]),
        pd.date_range("2021-03-01", periods=24, tz="Europe/Helsinki"),
        pd.MultiIndex.from_product([list("abcdef"), range(4)], names=["who", "visit"]),
        pd.CategoricalIndex([f"t{n}" for n in range(24)]),
    ],
    ids=["text", "repeated", "mixed", "dates", "two levels", "categorical"],
)
def test_any_index_comes_back(tmp_path, index):
    tables = STUDY.samples.set_axis(index), STUDY.targets.set_axis(index)
    study = lk.Study(*tables, subject="id", time="age")
    fit = lk.fit(study, "y", "categorical(id)", method="ccd")
    assert list(fit.loo.indexes["sample"]) == list(index)
    assert_same_fit(reloaded(fit, tmp_path), fit)


@pytest.mark.parametrize("covariates", [{"age": "se", "group": "binary"}, {}])
def test_a_selection_comes_back_whole(tmp_path, covariates):
    barred = ["age*group"] if covariates else []
    result = lk.select(STUDY, "y", covariates, priors=PRIORS, barred=barred, seed=np.int64(2))
    found = reloaded(result, tmp_path)
    assert_same_fit(found.fit, result.fit)
    pd.testing.assert_frame_equal(found.steps, result.steps, check_index_type=False)
    for name in ("selected", "covariates", "inferred", "settings"):
        assert getattr(found, name) == getattr(result, name)


def test_a_file_in_format_1_opens_whole():
    """Never regenerate these two files: they stand for the results that users have kept."""
    folder = Path(__file__).parent / "formats"
    result = lk.load(folder / "selection-1.nc")
    expected = json.loads((folder / "selection-1.json").read_text(encoding="utf-8"))
    fit = result.fit
    assert result.selected == expected["selected"]
    assert result.settings == expected["settings"]
    assert result.covariates == expected["covariates"]
    assert list(result.steps["verdict"]) == expected["verdicts"]
    assert str(fit.model) == expected["formula"]
    assert list(fit.data.samples.index) == expected["samples"]
    assert fit.convergence == "converged"
    found = {
        "posterior": fit.posterior.mean().to_dataarray(),
        "shares": fit.variance_explained,
        "scores": [fit.loo.sum(), fit.scv.sum()],
        "band": fit.cumulative()["sd"][:3],
    }
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-6, err_msg=name)
    # These are computed afresh, from a part of the stored draws.
    np.testing.assert_allclose(fit.predict(fit.data.samples)["mean"], expected["fitted"], atol=0.02)


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        lk.fit(STUDY, "y", "categorical(id)", method="ccd").save(tmp_path / "fit.nc")
    with pytest.raises(lk.InputError, match=r"newer format.*Upgrade"):
        lk.load(tmp_path / "fit.nc")


def test_other_files_are_refused(tmp_path):
    whole = (Path(__file__).parent / "formats" / "selection-1.nc").read_bytes()
    (tmp_path / "cut.nc").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "table.csv").write_text("id,age\n", encoding="utf-8")
    xr.Dataset({"rain": ("day", [1.0])}).to_netcdf(tmp_path / "rain.nc", engine="h5netcdf")
    for name, words in {
        "cut.nc": "damaged",
        "table.csv": "not a saved longpkit result",
        "rain.nc": "NetCDF file, but not a saved longpkit result",
        "absent.nc": "There is no file",
    }.items():
        with pytest.raises(lk.InputError, match=words):
            lk.load(tmp_path / name)


def test_saving_into_a_missing_folder_is_explained(tmp_path):
    with pytest.raises(lk.InputError, match="folder does not exist"):
        lk.fit(STUDY, "y", "categorical(id)", method="ccd").save(tmp_path / "no" / "fit.nc")
