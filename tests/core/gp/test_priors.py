import numpy as np
import pytest
from cohorts import cohort
from scipy import stats

import longpkit as lk
from longpkit.core.gp.inference.density import Scores
from longpkit.core.gp.model.prior_families import FAMILIES, LONGP_PRIORS, make_prior

FORMULA = "se(age) + categorical(id) + se(age)*categorical(id)"
GAMMA = {"family": "gamma", "shape": 3, "rate": 2}


def half_t(df, scale):
    return lambda x: 2 * stats.t(df, scale=scale).cdf(x) - 1


# A table, and its distribution function.
CASES = [
    ({"family": "log_normal", "mu": -1, "sigma": 0.7}, stats.lognorm(0.7, scale=np.exp(-1)).cdf),
    ({"family": "half_t", "df": 3, "scale": 2}, half_t(3, 2)),
    ({"family": "sqrt_half_t", "df": 5, "scale": 0.5}, lambda x: half_t(5, 0.5)(np.sqrt(x))),
    ({"family": "scaled_inv_chi2", "df": 4, "scale": 0.3}, lambda x: stats.chi2(4).sf(1.2 / x)),
    (GAMMA, stats.gamma(3, scale=1 / 2).cdf),
    ({"family": "inverse_gamma", "shape": 2.5, "scale": 4}, stats.invgamma(2.5, scale=4).cdf),
]
DEFAULTS = [
    (LONGP_PRIORS["lengthscale"], stats.lognorm(np.sqrt(1.3255)).cdf),
    (LONGP_PRIORS["variance"], lambda x: half_t(20, 1)(np.sqrt(x))),
    (LONGP_PRIORS["discrete_variance"], half_t(4, 1)),
    (LONGP_PRIORS["noise_variance"], lambda x: stats.chi2(1).sf(0.01 / x)),
]


def test_every_family_is_tested():
    assert {table["family"] for table, _ in CASES} | {"fixed"} == set(FAMILIES)


@pytest.mark.parametrize(("table", "cdf"), CASES + DEFAULTS)
def test_the_engine_sees_the_distribution_that_scipy_defines(table, cdf):
    z = np.linspace(-3.5, 3.5, 58)
    values = Scores([make_prior(table)]).values(z[:, None])[:, 0]
    np.testing.assert_allclose(stats.norm.ppf(cdf(values)), z, atol=1e-4)


@pytest.mark.parametrize(("table", "cdf"), CASES)
def test_the_plotted_density_is_the_slope_of_the_distribution(table, cdf):
    x, density = make_prior(table).density_of_log()
    slope = (cdf(x * np.exp(1e-4)) - cdf(x * np.exp(-1e-4))) / 2e-4
    np.testing.assert_allclose(density, slope, rtol=0.01)


@pytest.mark.parametrize(("table", "cdf"), CASES)
def test_a_parameter_that_the_data_cannot_see_keeps_its_prior(table, cdf):
    priors = {"age_lengthscale": table, "age_variance": {"family": "fixed", "value": 1e-9}}
    fit = lk.fit(cohort(subjects=4), "y", "se(age) + categorical(id)", priors=priors)
    assert stats.kstest(fit.posterior["age_lengthscale"].data.ravel(), cdf).statistic < 0.08


def test_a_prior_for_one_parameter_beats_the_prior_for_its_role():
    def fixed(value):
        return {"family": "fixed", "value": value}

    roles = {"lengthscale": 2, "variance": 0.3, "discrete_variance": 0.6, "age*id_variance": 0.1}
    fit = lk.fit(cohort(), "y", FORMULA, priors={k: fixed(v) for k, v in roles.items()})
    found = {name: np.unique(draws).tolist() for name, draws in fit.posterior.items()}
    assert len(found.pop("noise_variance")) > 100
    assert found == {
        "age_lengthscale": [2],
        "age_variance": [0.3],
        "id_variance": [0.6],
        "age*id_lengthscale": [2],
        "age*id_variance": [0.1],
    }
    assert fit.diagnostics["rhat"].notnull().values.tolist() == [False] * 5 + [True]


def test_each_parameter_gets_the_default_of_its_role():
    roles = ["lengthscale", "variance", "discrete_variance", "lengthscale", "variance"]
    expected = [LONGP_PRIORS[role] for role in [*roles, "noise_variance"]]
    assert list(lk.Model(FORMULA, preset="longp").priors.values()) == expected


@pytest.mark.parametrize(
    ("priors", "words"),
    [
        ({"lenghtscale": GAMMA}, "Did you mean 'lengthscale'"),
        ({"dose_variance": GAMMA}, "no prior role or parameter 'dose_variance'"),
        ({"variance": GAMMA | {"family": "gama"}}, "'variance' is invalid.*Did you mean 'gamma'"),
        ({"variance": GAMMA | {"rate": -1}}, "rate of a gamma prior must be a positive number"),
        ({"variance": GAMMA | {"rate": "2"}}, "must be a positive number, not '2'"),
        ({"variance": GAMMA | {"rate": np.nan}}, "must be a positive number"),
        ({"variance": {"family": "gamma", "shape": 2}}, "gamma takes 'shape', 'rate'"),
        ({"variance": {"family": "fixed", "value": 0}}, "positive number"),
        ({"variance": "gamma"}, "Give a family and its parameters"),
        ([GAMMA], "must map a role"),
    ],
)
@pytest.mark.parametrize("formula", [FORMULA, lk.Model(FORMULA)], ids=["text", "model"])
def test_an_invalid_prior_is_explained(priors, words, formula):
    with pytest.raises(lk.InputError, match=words):
        lk.fit(cohort(), "y", formula, priors=priors)
