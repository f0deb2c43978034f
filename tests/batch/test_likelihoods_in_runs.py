"""A run keeps what its likelihood needs, although it stores only the targets that it fitted."""

import numpy as np
import pandas as pd
import pytest

import longpkit as lk

WHO = np.repeat(np.arange(12), 4)
SAMPLES = pd.DataFrame({"id": WHO, "age": np.tile(np.arange(4), 12), "arm": WHO % 2})


@pytest.mark.parametrize("likelihood", ["negative_binomial", "censored"])
def test_an_opened_run_gives_its_fits_again(likelihood, tmp_path):
    rng = np.random.default_rng(0)
    logs = rng.normal(0, 0.5, (48, 60)) + SAMPLES[["arm"]].to_numpy() * (1 - 4 * np.eye(60)[0])
    values = rng.poisson(8 * 2**logs)
    if likelihood == "censored":
        values = np.where(logs < -1, "<-1", logs.round(3).astype(str)).astype(object)
    study = lk.Study(SAMPLES, pd.DataFrame(values).add_prefix("p"), subject="id", time="age")
    lk.run(study, tmp_path / "run", targets=["p0"], covariates=["arm"], jobs=1)
    run = lk.open_run(tmp_path / "run")
    saved = run.load("p0")
    again = lk.select(run.study, "p0", saved.covariates, screen=run.screen, **saved.settings)
    assert again.fit.likelihood == saved.fit.likelihood == likelihood
    np.testing.assert_allclose(again.fit.components["mean"], saved.fit.components["mean"])
    assert f"Likelihood: {likelihood}" in run.report_path("p0").read_text(encoding="utf-8")
