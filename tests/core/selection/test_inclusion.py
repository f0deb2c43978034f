import numpy as np
import pytest
from cohorts import COVARIATES, cohort, offset, study_of, wave
from dense import Dense, dense_log_factor, fixed, formula, random_problem, random_study
from scipy.special import softmax
from scipy.stats import betabinom, norm

import longpkit as lk
from longpkit.core.gp.inference.density import Landscape
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.covariance import Covariance
from longpkit.core.selection.birth_death import BirthDeath
from longpkit.core.selection.candidates import Candidates
from longpkit.core.selection.structures import CONCENTRATION, StructurePrior
from longpkit.core.selection.visibility import Visibility
from longpkit.options import Options


def test_clear_effects_get_high_probabilities_and_decoys_low_ones():
    study = cohort(lambda samples: wave(samples) + offset(samples), subjects=12)
    result = lk.select(study, "y", COVARIATES, method="inclusion")
    assert result.selected == ["age", "group", "id"]
    probability = result.inclusion["probability"]
    assert probability[["age", "group"]].min() > 0.95
    assert probability[["onset", "sex"]].max() < 0.3
    assert result.inclusion["error"].between(1e-4, 0.1).all()


def test_a_constant_difference_is_no_event_effect_even_with_no_group_on_offer():
    study = cohort(lambda samples: wave(samples) + offset(samples), subjects=12)
    offered = {name: COVARIATES[name] for name in ("age", "onset")}
    assert lk.select(study, "y", offered, method="inclusion").selected == ["age", "id"]


def test_noise_leaves_covariates_near_their_prior_probability():
    found = lk.select(cohort(), "y", COVARIATES, method="inclusion").inclusion["probability"]
    assert found.max() < 0.8
    assert found.mean() < 0.35


def test_covariates_that_only_show_together_are_found():
    plain, rng = cohort(), np.random.default_rng(0)
    common, own = rng.normal(size=(2, len(plain.samples)))
    samples = plain.samples.assign(a=common + 0.2 * own, b=common - 0.2 * own)
    study = study_of(samples, plain.targets["y"] + 1.5 * own)
    assert lk.select(study, "y", {"a": "se", "b": "se"}, method="inclusion").selected == [
        *"ab",
        "id",
    ]


def test_a_higher_prior_raises_a_doubtful_probability():
    low, high = (
        lk.select(cohort(), "y", ["sex"], method="inclusion", prior_inclusion=chance).inclusion
        for chance in (0.05, 0.95)
    )
    assert low.loc["sex", "probability"] < 0.1 < 0.6 < high.loc["sex", "probability"]


@pytest.mark.parametrize("forced", [[], ["age"]])
@pytest.mark.parametrize("chance", [0.2, 0.7])
def test_the_prior_treats_covariates_alike_however_many_terms_they_have(chance, forced):
    terms = (
        Candidates(cohort(), Options(covariates=COVARIATES, discrete_products=True))
        .model(COVARIATES)
        .terms
    )
    prior, free = StructurePrior(terms, "id", forced, chance), sorted({*COVARIATES} - {*forced})
    structures = [s for s in range(1 << len(terms)) if s & prior.always == prior.always]
    weights = softmax([prior.log_probability(s) for s in structures])
    used = [
        {c for i, t in enumerate(terms) if s >> i & 1 for c in t.covariates} for s in structures
    ]
    matters = np.array([[name in names for name in free] for names in used])
    np.testing.assert_allclose(weights @ matters, chance)
    counts = betabinom(len(free), CONCENTRATION * chance, CONCENTRATION * (1 - chance))
    found = np.bincount(matters.sum(1), weights)
    np.testing.assert_allclose(found, counts.pmf(np.arange(len(free) + 1)))


@pytest.mark.filterwarnings("ignore::longpkit.DataWarning")
@pytest.mark.parametrize("seed", range(12))
def test_the_moment_factor_and_the_coarse_likelihood_match_dense_ones(seed):
    study, terms, theta = random_problem(seed, including=["id", "age"])
    model, dense = lk.Model(formula(terms), preset="longp"), Dense(study, terms, theta)
    covariance = Covariance(model, Observations.of(study, "y"))
    values = np.array([theta[name] for name in model.parameters])
    shared = [term for term in terms if "id" not in term.split("*")]
    (coarse,), (found,) = Visibility(covariance, model.terms).weigh(
        values[None], -np.full(1, np.inf)
    )
    assert found == pytest.approx(dense_log_factor(dense, shared), abs=0.03)
    assert coarse == pytest.approx(dense.log_likelihood(), abs=0.03)


@pytest.mark.filterwarnings("ignore::longpkit.DataWarning")
def test_the_sampler_matches_exact_enumeration():
    """Every structure, and a grid over the one free hyperparameter."""
    study, names = random_study(np.random.default_rng(4), 5), ["id", "age", "group", "age*group"]
    theta = dict.fromkeys(lk.Model(formula(names)).parameters, 0.6)
    free = {"group_variance": {"family": "log_normal", "mu": 0, "sigma": 2}}
    model = lk.Model(formula(names), fixed(theta) | free, "longp")
    prior = StructurePrior(model.terms, "id", [], 0.5)

    z, structures = np.linspace(-4, 4, 13), range(1, 16, 2)
    log_posterior = np.empty((len(structures), len(z)))
    for i, structure in enumerate(structures):
        terms = [name for place, name in enumerate(names) if structure >> place & 1]
        for j, score in enumerate(z):
            dense = Dense(study, terms, theta | {"group_variance": np.exp(2 * score)})
            log_posterior[i, j] = dense.log_likelihood() + prior.log_probability(structure)
            log_posterior[i, j] += dense_log_factor(dense, terms[1:])
    exact = softmax(log_posterior + norm.logpdf(z)).sum(1)
    assert (exact > 0.05).sum() >= 3

    landscape = Landscape(Covariance(model, Observations.of(study, "y")))
    visibility = Visibility(landscape.covariance, model.terms)
    chains, visited = BirthDeath(landscape, prior, visibility, np.random.default_rng(0)), []
    for _ in range(700):
        chains.sweep(np.array([1, 1, 0.6, 0.3]), tune=False)
        visited += chains.structures
    found = np.bincount(visited, minlength=16)[1::2] / len(visited)
    np.testing.assert_allclose(found, exact, atol=0.035)
