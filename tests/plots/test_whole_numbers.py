"""Figures of counts and of 0 or 1."""

import numpy as np
import pandas as pd
import pytest
from plots.drawn import dots, words
from scipy import stats
from scipy.special import expit, ndtr

import longpkit as lk
from longpkit.core.gp.likelihoods import LIKELIHOODS
from longpkit.core.gp.likelihoods.base import Cells
from longpkit.core.gp.quantile_residuals import quantile_residuals
from longpkit.plots.trajectories import plot_trajectories

F = np.linspace(-3, 3, 200)


@pytest.mark.parametrize(
    ("name", "base", "truth"),
    [
        ("poisson", 1, stats.poisson(2**F)),
        ("poisson", 1e6, stats.poisson(1e6 * 2**F)),
        ("negative_binomial", 300, stats.nbinom(2, 2 / (2 + 300 * 2**F))),
        ("bernoulli", 1, stats.bernoulli(expit(F))),
        ("beta_binomial", 90, stats.betabinom(90, 2 * expit(F), 2 * expit(-F))),
    ],
)
def test_a_residual_is_the_values_quantile(name, base, truth):
    y = truth.rvs(random_state=0)
    cells, rng = Cells.of(y.astype(float), float(base)), np.random.default_rng(0)
    place = ndtr(quantile_residuals(LIKELIHOODS[name], cells, F, 0.5, rng))
    assert (place > truth.cdf(y - 1) - 0.02).all() and (place < truth.cdf(y) + 0.02).all()


def test_a_count_far_from_its_mean_keeps_its_side():
    cells, rng = Cells.of(np.array([0.0, 1e9]), 1e6), np.random.default_rng(0)
    low, high = quantile_residuals(LIKELIHOODS["poisson"], cells, np.zeros(2), 0, rng)
    assert low < -5 and high > 5


def test_a_right_model_of_0_or_1_passes_its_own_check():
    samples = pd.DataFrame({"id": np.repeat(np.arange(30), 8), "age": np.tile(np.arange(8.0), 30)})
    y = np.random.default_rng(0).random(240) < expit(samples["age"] - 3.5)
    study = lk.Study(samples, pd.DataFrame({"y": 1 * y}), subject="id", time="age")
    fit = lk.fit(study, "y", "se(age)", method="ccd")
    fitted, residual = dots(fit.plot("residuals").axes[0]).T
    assert abs(np.corrcoef(fitted, residual)[0, 1]) < 0.2
    assert "0 and 1 have no log odds" in words(fit.plot("cumulative"))
    (axes,) = plot_trajectories(study, "y").axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["0", "1"]
