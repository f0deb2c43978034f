"""The study-level model, on studies whose factors, noisy samples and effects are known."""

import numpy as np
import pandas as pd
import pytest
from cohorts import COVARIATES, cohort, study_of
from hypothesis import given, settings
from hypothesis import strategies as st
from plots.drawn import dots
from scipy import stats
from scipy.stats import ttest_rel

import longpkit as lk
from longpkit.core.gp.evidence.bases import Bases
from longpkit.core.gp.evidence.panel import Panel, Reach
from longpkit.core.gp.evidence.question import Question
from longpkit.core.gp.observations import Observations
from longpkit.plots.trajectories import plot_trajectories

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")

ASKED = {"age": "se", "group": "binary"}
OFFSETS, WAVES, NULLS = slice(0, 10), slice(10, 20), slice(20, None)


def noisy_study(seed=0, targets=200, size=1.0, gaps=0.0, extra=lambda samples, rng: 0):
    """Three factors, one of them a batch; sample 5 is noisy; 20 targets differ by group."""
    rng, samples = np.random.default_rng(seed), cohort(subjects=16, visits=6, seed=seed).samples
    samples = samples.assign(batch=rng.choice(list("abc"), len(samples)))
    scores = np.c_[2.0 * (samples["batch"] == "a"), rng.normal(size=(len(samples), 2))]
    noise = rng.normal(0, 0.4, (len(samples), targets))
    noise[5] *= 3
    values = scores @ rng.normal(size=(3, targets)) + noise + extra(samples, rng)
    values += rng.normal(0, 0.3, (16, targets)).repeat(6, 0)
    case = size * (samples["group"] == "case").to_numpy()
    values[:, OFFSETS] += case[:, None]
    values[:, WAVES] += (case * np.cos(samples["age"].to_numpy() / 12))[:, None]
    values[rng.random(values.shape) < gaps] = np.nan
    table = pd.DataFrame(values).add_prefix("t")
    return lk.Study(samples, table, subject="id", time="age"), scores


def rows_of(found, covariate="group"):
    return found.effects[found.effects["covariate"] == covariate].reset_index(drop=True)


@pytest.fixture(scope="module")
def screened():
    study, scores = noisy_study()
    return study, scores, lk.screen(study, ASKED)


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_the_evidence_and_the_coefficients_match_dense_algebra(seed):
    study, rng = cohort(subjects=6, visits=4, seed=seed), np.random.default_rng(seed)
    model = lk.Model("se(age) + binary(group) + binary(sex)").checked_against(study)
    bases = Bases(model, Observations.of(study, "y"))
    question, weights = Question(bases, "group"), rng.choice([0, 0.3, 1, 1, 1], (3, 24))
    panel = Panel(rng.normal(size=(3, 24)) * (weights > 0), weights, np.ones(3), np.ones(3))
    grid = question.grid(np.array([[0.0], [0.7]]), rng.normal(size=(24, 2)))
    wanted = np.zeros((3, len(grid.thetas), len(grid.ridges)), bool)
    wanted[:, point := rng.integers(45), level := rng.integers(3)] = True
    reach = Reach(wanted, wanted, np.zeros(wanted.shape[1:]))
    found = panel.weigh(grid, reach).by_option()
    mean, covariance = panel.coefficients(
        grid._replace(variances=grid.variances[1:]), reach, np.ones(1)
    )

    age = study.samples["age"].to_numpy()[bases.order]
    within = pd.Series(age - pd.Series(age).groupby(bases.subjects).transform("mean"))
    x = (within / within.std()).to_numpy()
    own, slope, curve = grid.thetas[point, grid.pairs.variance]
    same = bases.subjects[:, None] == bases.subjects
    k = same * (own + slope * np.outer(x, x) + curve * np.exp(-((x[:, None] - x) ** 2) / 2))
    nuisance, tested = grid.columns[:, :-1], grid.columns[:, -1]
    k = k + nuisance / grid.ridges[level] @ nuisance.T
    for g, seen in enumerate(weights > 0):
        null = k[seen][:, seen] + np.diag(1 / weights[g, seen])
        y, t, freedom = panel.y[g, seen], tested[seen], weights[g].sum() - question.free.shape[1]
        full = null + 0.7 * np.outer(t, t)
        logs = [
            -np.linalg.slogdet(c)[1] / 2 - freedom / 2 * np.log(y @ np.linalg.solve(c, y))
            for c in (null, full)
        ]
        assert found[g, 1] - found[g, 0] == pytest.approx(logs[1] - logs[0], abs=1e-3)
        gain = 0.7 * np.linalg.solve(full, t)
        assert mean[g, 0] == pytest.approx(gain @ y, abs=1e-3)
        noise = y @ np.linalg.solve(full, y) / (freedom - 2)
        assert covariance[g, 0, 0] == pytest.approx(noise * 0.7 * (1 - gain @ t), rel=1e-2)


def test_the_factors_and_the_noisy_sample_are_found(screened):
    study, scores, found = screened
    assert 3 <= found.factors.shape[1] <= 4
    known = np.c_[found.factors, np.vander(study.samples["age"] / 20, 8)]
    left = scores - known @ np.linalg.lstsq(known, scores)[0]
    assert (left.var(0) < 0.03 * scores.var(0)).all()
    assert "batch" in set(found.factor_table["follows"])
    assert list(found.noisy_samples.index) == [5]
    assert found.sample_weights[5] == pytest.approx(1 / 9, rel=0.5)


def test_effects_are_found_sized_and_told_apart_by_shape(screened):
    rows = rows_of(screened[2])
    assert (rows["q"][:20] <= 0.05).all() and (rows["q"][NULLS] <= 0.05).sum() <= 3
    offsets, waves = rows[OFFSETS], rows[WAVES]
    assert offsets["size"].mean() == pytest.approx(1, abs=0.12)
    assert ((offsets["lower"] < 1) & (offsets["upper"] > 1)).sum() >= 8
    assert set(offsets["direction"]) == {"up"} and (waves["direction"] == "mixed").sum() >= 8
    assert (waves["q_shape"] <= 0.05).all() and (offsets["q_shape"] <= 0.05).sum() <= 1
    assert waves["at_least"].min() > 0.3 and rows["at_least"][NULLS].median() == 0
    assert set(rows["contrast"]) == {"case − control"}


def test_a_target_alone_would_miss_them(screened):
    assert np.median([lk.p_values(screened[0], f"t{n}", ASKED)["group"] for n in range(10)]) > 0.005


@pytest.mark.parametrize("gaps", [0, 0.15])
def test_null_p_values_are_even(gaps):
    studies = (noisy_study(seed, 100, gaps=gaps)[0] for seed in range(1, 7))
    p = np.concatenate([rows_of(lk.screen(s, ASKED))["p"][NULLS] for s in studies])
    assert (p <= 0.05).mean() < 0.075
    assert 0.44 < p.mean() < 0.56


def test_a_factor_that_the_group_drives_is_signal():
    def driven(samples, rng):
        score = 4.0 * (samples["group"] == "case") + rng.normal(size=len(samples))
        return np.outer(score, rng.normal(size=200))

    found = lk.screen(noisy_study(size=0, extra=driven)[0], ASKED)
    assert "group" in set(found.factor_table["driven_by"])
    assert (rows_of(found)["q"] <= 0.05).mean() > 0.6


def test_the_order_of_visits_does_not_pose_as_a_group():
    rng, who, visit = np.random.default_rng(0), np.repeat(range(20), 6), np.tile(range(6), 20)
    age = 6.0 * visit + who % 2 * rng.uniform(4, 9, 20)[who]
    values = rng.normal(size=(6, 100))[visit] + rng.normal(0, 0.5, (120, 100))
    samples = pd.DataFrame({"id": who, "age": age, "group": who % 2})
    study = lk.Study(samples, pd.DataFrame(values).add_prefix("t"), subject="id", time="age")
    assert len(lk.screen(study, ASKED).findings("group")) <= 1


def test_a_few_wild_values_at_an_age_that_few_reach_are_no_finding():
    study, _ = noisy_study(size=0)
    samples, values = study.samples.copy(), study.targets.copy()
    last = samples.drop_duplicates("id", keep="last")
    samples.loc[last.index[last["group"] == "control"], "age"] += 20
    late = last.index[last["group"] == "case"][:2]
    samples.loc[late, "age"] += 20
    values.iloc[late, 100:103] += 5
    found = rows_of(lk.screen(lk.Study(samples, values, subject="id", time="age"), ASKED))
    assert found["q"][100:103].min() > 0.1


def test_a_finding_is_in_its_model_with_the_screens_size(screened, tmp_path):
    study, _, found = screened
    result = lk.select(study, "t0", ASKED, screen=found)
    assert "group" in result.selected
    expected = found.effects[found.effects["target"] == "t0"]
    result.save(tmp_path / "t0.nc")
    for fit in (result.fit, lk.load(tmp_path / "t0.nc").fit):
        pd.testing.assert_frame_equal(fit.effects, expected, check_dtype=False)
        drawn = float(fit.difference("group")["mean"].mean())
        size, upper = expected[["size", "upper"]].iloc[1]
        assert drawn == pytest.approx(size, abs=(upper - size) / 2)
        assert dots(fit.plot("cumulative", measured=True).axes[0])[:, 1] == pytest.approx(
            study.targets["t0"]
        )
    noise = (result.fit.posterior["noise_variance"].mean() * result.fit.data.sd**2) ** 0.5
    assert float(noise) == pytest.approx(0.4, rel=0.25)
    adjusted = dots(plot_trajectories(study, "t0", screen=found).axes[0])[:, 1]
    assert adjusted == pytest.approx(result.fit.data.values)


def test_a_difference_that_changes_keeps_its_curve(screened):
    study, _, found = screened
    for target in ("t10", "t11", "t12"):
        fit = lk.select(study, target, ASKED, screen=found, prior_inclusion=0.0001).fit
        assert np.ptp(fit.difference("group")["mean"].data) > 1


def test_a_screen_is_repeatable_and_comes_back_whole(screened, tmp_path):
    study, _, found = screened
    found.save(tmp_path / "screen.nc")
    for again in (lk.load(tmp_path / "screen.nc"), lk.screen(study, ASKED, jobs=1)):
        pd.testing.assert_frame_equal(again.effects, found.effects, check_exact=True)
        fits = (
            lk.fit(study, "t3", "binary(group)", method="ccd", screen=s) for s in (again, found)
        )
        assert next(fits).components.equals(next(fits).components)
    with pytest.raises(lk.InputError, match="other samples"):
        lk.select(cohort(), "y", screen=found)
    with pytest.raises(lk.InputError, match=r"what lk\.screen returns"):
        lk.select(study, "t0", screen=found.effects)


def test_what_cannot_be_tested_is_left_empty():
    study = noisy_study(targets=60)[0]
    study.targets["t1"] = 1.0
    study.targets["t2"] = study.targets["t2"].where(study.samples["group"] == "case")
    study.derived_from = {"group": ("t3",)}
    found = lk.screen(study, COVARIATES | {"sex": {"kernel": "zerosum", "force": True}})
    assert list(rows_of(found)["target"][rows_of(found)["size"].isna()]) == ["t1", "t2", "t3"]
    assert rows_of(found, "sex")[["size", "p"]].count().tolist() == [59, 0]


@pytest.mark.parametrize(("targets", "options"), [(25, {}), (50, {"preset": "longp"})])
def test_a_small_study_and_the_published_method_test_each_target_alone(targets, options):
    study = noisy_study(targets=targets)[0]
    found = lk.screen(study, ["group"], **options)
    assert not found.pooled and found.factors.shape[1] == 0
    assert found.effects["p"][3] == lk.p_values(study, "t3", ["group"])["group"]


def test_destructive_sampling_needs_no_subject():
    rng = np.random.default_rng(0)
    samples = pd.DataFrame({"day": np.repeat([0, 1, 2, 7], 6), "diet": ["fat", "control"] * 12})
    values = rng.normal(size=(24, 80))
    values[:, :8] += 3.0 * (samples[["diet"]] == "fat").to_numpy()
    study = lk.Study(samples, pd.DataFrame(values).add_prefix("t"), time="day")
    found = lk.screen(study)
    assert set(found.findings("diet")["target"][:8]) == {f"t{n}" for n in range(8)}
    assert lk.select(study, "t0", screen=found).fit.model.name == "diet"
    assert lk.select(study, "t20", screen=found).plot().axes


def test_a_paired_design_needs_no_clock():
    rng = np.random.default_rng(0)
    samples = pd.DataFrame({"id": np.repeat(range(10), 2), "when": ["before", "after"] * 10})
    values = rng.normal(size=(20, 80)) + rng.normal(0, 4, (10, 80)).repeat(2, 0)
    values[1::2, :8] += 3
    study = lk.Study(samples, pd.DataFrame(values).add_prefix("t"), subject="id")
    found = lk.screen(study)
    paired = ttest_rel(values[1::2], values[::2]).pvalue
    assert found.effects["p"].corr(pd.Series(paired), "spearman") > 0.85
    assert set(found.findings()["target"][:8]) == {f"t{n}" for n in range(8)}
    result = lk.select(study, "t0", screen=found)
    assert result.fit.effects["size"][0] == pytest.approx(
        np.mean(values[1::2, 0] - values[::2, 0]), rel=0.15
    )
    assert result.plot().axes and result.plot("difference").axes


@pytest.mark.parametrize("kernel", ["categorical", "zerosum"])
def test_of_many_levels_the_furthest_from_the_reference_is_reported(kernel):
    study = cohort(subjects=18)
    arm = np.array(["placebo", "low", "high"])[np.arange(18).repeat(5) % 3]
    y = study.targets["y"] + 1.0 * (arm == "low") - 3.0 * (arm == "high")
    (row,) = lk.screen(
        study_of(study.samples.assign(arm=arm), y), {"arm": kernel}
    ).effects.itertuples()
    assert (row.contrast, row.direction) == ("high − placebo", "down")
    assert row.lower < -3 < row.upper and row.p < 1e-4


def test_a_periodic_covariate_and_a_noisy_one_are_tested():
    study, rng = cohort(subjects=14), np.random.default_rng(2)
    samples = study.samples.assign(month=rng.uniform(0, 24, 70), bmi=rng.normal(size=70))
    y = study.targets["y"] + np.sin(np.pi * samples["month"] / 6)
    asked = {"month": {"kernel": "periodic", "period": 12}, "bmi": "se"}
    month, bmi = lk.screen(study_of(samples, y), asked).effects["p"]
    assert month < 1e-4 < 0.05 < bmi


@pytest.mark.parametrize("conditions", [2, 4])
def test_a_lone_paired_design_has_the_power_and_the_level_of_a_t_test(conditions):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(10), conditions)
    samples = pd.DataFrame({"id": who, "drug": np.tile(list("abcd")[:conditions], 10)})
    values = rng.normal(size=(len(who), 21)) + 2 * rng.normal(size=(10, 21))[who]
    values[:, 0] += 2 * (samples["drug"] == "b")
    study = lk.Study(samples, pd.DataFrame(values).add_prefix("p"), subject="id")
    p = lk.screen(study).effects["p"].to_numpy()
    by_condition = (
        values.reshape(10, conditions, -1) - values.reshape(10, conditions, -1).mean(1)[:, None]
    )
    exact = (
        stats.f_oneway(*by_condition.transpose(1, 0, 2)).statistic * (conditions - 1) / conditions
    )
    exact = stats.f.sf(exact, conditions - 1, 9 * (conditions - 1))
    assert p[0] < 0.01 and np.abs(p - exact).mean() < 0.08
