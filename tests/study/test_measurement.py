"""What `likelihood="auto"` makes of each kind of table."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import longpkit as lk

WHO = np.repeat(np.arange(16), 6)
SAMPLES = pd.DataFrame({"id": WHO, "age": np.tile(np.arange(6), 16), "arm": WHO % 2})
ARM = SAMPLES[["arm"]].to_numpy()


def study_of(values, **preparation):
    frame = pd.DataFrame(values).add_prefix("p")
    return lk.Study(SAMPLES, frame, subject="id", time="age", preparation=preparation)


def latent(rng, count):
    return rng.normal(0, 0.6, (16, count))[WHO] + rng.normal(0, 0.8, (96, count))


def counts(rng, count=200, rising=0.1):
    """Cases' libraries are twice as deep, and the first features are threefold in them."""
    effect = np.log(3) * (np.arange(count) < rising * count)
    return rng.poisson(3 * np.exp(0.5 * latent(rng, count) + ARM * (np.log(2) + effect)))


KINDS = {
    "small counts": ("negative_binomial", lambda rng, z: rng.poisson(np.exp(z))),
    "sparse counts": ("negative_binomial", lambda rng, z: rng.poisson(0.3 * np.exp(z))),
    "plain Poisson": ("negative_binomial", lambda rng, z: rng.poisson(4 + 0 * z)),
    "intensities": ("student", lambda rng, z: (2 ** (18 + z)).round()),
    "weights in grams": ("student", lambda rng, z: (300 + 30 * z).round()),
    "scores from 1 to 5": ("student", lambda rng, z: (3 + z).round().clip(1, 5)),
    "scores from 0 to 10": ("student", lambda rng, z: (5 + 3 * z).round().clip(0, 10)),
    "scores up to 30": ("student", lambda rng, z: (25 + 6 * z).round().clip(0, 30)),
    "yes or no": ("bernoulli", lambda rng, z: 1 * (z > 0)),
    "zeros for undetected": ("censored", lambda rng, z: (2 ** (18 + z)).round() * (z > -0.8)),
    "gaps at random": ("student", lambda rng, z: np.where(rng.random(z.shape) < 0.2, np.nan, z)),
}


@pytest.mark.filterwarnings("ignore::longpkit.DataWarning")
@pytest.mark.parametrize("targets", [1, 60])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_table_gets_its_likelihood(kind, targets):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        study = study_of(KINDS[kind][1](rng, latent(rng, targets)))
        assert study.measurement.likelihood == KINDS[kind][0], study.measurement.reason


@settings(max_examples=5)
@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.1, 0.3]))
def test_size_factors_withstand_many_features_that_rise(seed, rising):
    study = study_of(counts(np.random.default_rng(seed), 300, rising))
    logs = pd.Series(np.log(study.measurement.size_factors)).groupby(SAMPLES["arm"]).mean()
    assert logs[1] - logs[0] == pytest.approx(np.log(2), abs=0.07)


@pytest.mark.parametrize("form", ["counts", "proportions", "blurred"])
def test_deeper_libraries_are_no_effect(form):
    rng = np.random.default_rng(2)
    values = counts(rng) * (rng.lognormal(0, 0.2, (96, 200)) if form == "blurred" else 1)
    study = study_of(values if form == "counts" else values / values.sum(1, keepdims=True))
    found = lk.screen(study, ["arm"])
    rows = found.effects
    assert (rows["q"][:20] <= 0.1).sum() >= 17 and (rows["q"][20:] <= 0.1).sum() <= 4
    assert rows["size"][:20].median() == pytest.approx(np.log2(3), rel=0.15)
    assert set(rows["unit"]) == {"log2"} and study.measurement.reason in repr(found)
    alone = lk.fit(study, "p0", "binary(arm) + categorical(id)", screen=found, method="ccd")
    assert alone.difference("arm")["mean"][0] == pytest.approx(rows["size"][0], rel=0.2)


def test_the_dropout_curve_is_learned_and_a_protein_that_switches_off_is_found():
    rng = np.random.default_rng(3)
    levels, sizes = rng.normal(20, 1.5, 150), np.zeros(150)
    levels[:11], sizes[:11] = [21] + [20] * 10, [-9] + [-2] * 10
    whole = levels + latent(rng, 150) + ARM * sizes
    study = study_of(np.where(whole + rng.normal(0, 0.5, whole.shape) < 18.5, np.nan, whole))
    dropout = study.measurement.dropout
    assert np.median(dropout.limits) == pytest.approx(18.5, abs=0.1)
    assert dropout.softness == pytest.approx(0.5, abs=0.1)
    rows = lk.screen(study, ["arm"]).effects
    assert rows["q"][0] < 0.01 and rows["lower"][0] == -np.inf and -9 < rows["upper"][0] < -2
    assert rows["size"][1:11].mean() == pytest.approx(-2, rel=0.15)
    alone = lk.fit(study.with_targets("p0"), "p0", "binary(arm) + categorical(id)").effects
    assert alone["p"][0] < 0.01 and alone["lower"][0] == -np.inf and alone["upper"][0] < -2


def test_gaps_by_whole_batch_say_nothing_even_among_low_targets():
    rng = np.random.default_rng(4)
    levels = rng.normal(20, 1.5, 200)
    lost = (levels + rng.normal(0, 1.5, (8, 200)) < 18)[rng.permutation(96) % 8]
    assert study_of(np.where(lost, np.nan, levels + latent(rng, 200))).measurement.dropout is None


def test_few_proportions_become_centred_log_ratios():
    shares = np.random.default_rng(5).dirichlet(np.full(6, 3.0), 96)
    logs = np.log2(shares)
    for study, wanted, unit in [
        (study_of(100 * shares), logs - logs.mean(1, keepdims=True), "log2"),
        (study_of(shares, log="none"), shares, "as measured"),
    ]:
        data = lk.fit(study, "p2", "categorical(id)", method="ccd").data
        np.testing.assert_allclose(data.values, wanted[:, 2])
        assert data.unit == unit


def test_an_exposure_must_be_positive():
    sheet = SAMPLES.assign(weeks=np.where(np.arange(96) == 8, 0, 2))
    with pytest.raises(lk.InputError, match=r"`exposure`.*'weeks' has 0"):
        lk.Study(
            sheet,
            pd.DataFrame({"y": WHO}),
            subject="id",
            time="age",
            preparation={"exposure": "weeks"},
        )


@pytest.mark.parametrize("targets", [1, 40])
def test_visits_that_the_lowest_subjects_miss_are_not_values_below_a_limit(targets):
    rng = np.random.default_rng(6)
    health = rng.normal(size=16)[WHO] - 0.5 * SAMPLES["age"].to_numpy()
    values = health[:, None] + rng.normal(size=(96, targets))
    values[(health < -1.5) & (SAMPLES["age"] > 1)] = np.nan
    assert study_of(values).measurement.likelihood == "student"


@pytest.mark.parametrize("typos", [1, 2, 4])
def test_typos_do_not_make_a_target_look_like_raw_intensities(typos):
    values = 20 + 3 * latent(np.random.default_rng(7), 1)
    values[:typos] *= 10
    values[-3:] /= 10
    assert study_of(values).unit == ""
