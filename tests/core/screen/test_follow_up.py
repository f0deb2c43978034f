"""Patterns, times, gene sets, power and AnnData, on a study whose truth is known."""

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted_study import EACH, KINDS, NOISE, SHAPES, TARGETS, screened
from scipy.sparse import csr_array
from scipy.stats import fisher_exact, norm

import longpkit as lk
from longpkit.core.gp.effects import OUTLINE, POINTS
from longpkit.core.gp.simultaneous import clear_stretches, half_widths
from longpkit.core.screen.enrichment import enrichment, membership
from longpkit.core.screen.patterns import find_patterns
from longpkit.io.gene_sets import read_gene_sets

SETS = {
    "bumps": [f"gene{n}" for n in range(2 * EACH, 3 * EACH)] + ["P100", "not measured"],
    "others": [f"P{n}" for n in range(50, 80)],
    "tiny": ["P1", "P2"],
}


@pytest.fixture(scope="module")
def found():
    return screened()[1]


def test_each_planted_shape_is_one_pattern(found):
    labels = found.patterns("arm").labels
    assert list(labels.index) == list(found.findings("arm")["target"])
    crossed = pd.crosstab(labels[KINDS.index], KINDS).to_numpy()
    assert crossed.shape == (3, 3) and (crossed.max(1) == EACH).all()
    assert found.patterns("arm", count=2).labels.nunique() == 2
    assert found.patterns("arm", q=1e-300).labels.empty


def test_curves_are_parted_only_as_far_as_their_uncertainty_allows():
    x, rng = np.linspace(-1, 1, POINTS), np.random.default_rng(0)
    curves = 1 + np.outer(np.tile([-0.6, 0.6], 10) + rng.normal(0, 0.02, 20), x)
    rows = pd.DataFrame({"target": range(20), "start": 0, "end": 1, "curve": list(curves)})
    for sd, count in [(0.01, 2), (0.6, 1)]:
        spread = [(sd**2 * np.eye(OUTLINE.shape[1])).ravel()] * 20
        assert find_patterns(rows.assign(spread=spread)).labels.nunique() == count


@settings(max_examples=8, derandomize=True)
@given(st.floats(0.05, 5), st.integers(1, 48))
def test_the_band_holds_95_percent_of_whole_curves(lengthscale, points):
    x = np.linspace(0, 1, points)
    covariance = np.exp(-0.5 * ((x[:, None] - x) / lengthscale) ** 2) * np.outer(1 + x, 1 + x)
    drawn = np.random.default_rng(0).multivariate_normal(0 * x, covariance, 8000, method="eigh")
    band = half_widths(covariance.diagonal(), covariance.diagonal(1))
    assert 0.942 <= (np.abs(drawn) <= band).all(1).mean() <= 0.97


def test_clear_stretches_are_runs_of_one_sign():
    runs = clear_stretches(np.arange(6), np.array([2, 2, -2, 0.5, 0, 3]), np.ones(6))
    assert runs == [(0, 1, 1), (2, 2, -1), (5, 5, 1)]


def test_when_gives_the_visits_at_which_the_planted_effects_are_there(found):
    when = found.when("arm").set_index("target").loc[KINDS.index].assign(kind=KINDS)
    usual = when.groupby(["kind", "direction"])[["start", "end"]].median()
    assert usual.loc["level", "up"].tolist() == [0, 24]
    assert usual.loc["late fall", "down"].tolist() == [16, 24]
    assert usual.loc["bump", "up"].tolist() == [4, 12]


def test_a_set_of_findings_stands_out_in_all_and_in_its_pattern(found, tmp_path):
    lines = ["\t".join([name, "", *members]) for name, members in SETS.items()]
    (tmp_path / "sets.gmt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    found.save(tmp_path / "screen.nc")
    table = lk.load(tmp_path / "screen.nc").enrich("arm", tmp_path / "sets.gmt")
    pd.testing.assert_frame_equal(table, found.enrich("arm", SETS))
    own = str(found.patterns("arm").labels["P20"])
    passed = table[table["q"] <= 0.05]
    assert passed[["set", "pattern"]].to_numpy().tolist() == [["bumps", "all"], ["bumps", own]]
    best, count = table.iloc[0], len(found.findings("arm"))
    assert (best["measured"], best["found"]) == (EACH + 1, EACH) and "tiny" not in set(table["set"])
    fisher = fisher_exact([[EACH, 1], [count - EACH, TARGETS - count - 1]], "greater").pvalue
    assert best["p"] >= fisher * (1 - 1e-9)


def test_sets_of_targets_that_move_together_do_not_pass_by_chance():
    rng, measured = np.random.default_rng(0), pd.Index([f"t{n}" for n in range(600)])
    module = np.arange(600) // 20
    members, alarms, naive = csr_array(1.0 * (module == np.arange(30)[:, None])), 0, 0
    for _ in range(40):
        z = rng.normal(size=(3, 600, 11)) + rng.normal(size=(3, 30, 11))[:, module]
        labels = pd.Series(1, measured[np.argsort(-(z[0, :, 0] ** 2))[:50]])
        decoys = np.concatenate([z[:1] ** 2, z])[..., 1:]
        table = enrichment(list(range(30)), members, measured, decoys, labels)
        most = table["found"].max()
        alarms += (table["q"] <= 0.05).any()
        naive += 30 * fisher_exact([[most, 20 - most], [50 - most, 530 + most]]).pvalue <= 0.05
    assert alarms <= 4 and naive >= 20


def test_members_match_ids_gene_names_and_their_parts():
    labels = pd.Series({"sp|P1|A_HUMAN;P2": "", "P3": "Alb;ALB2", "P4": "sp", "P5": "X"})
    names, members = membership({"a": ["p1", "P2", "alb"], "b": ["A_HUMAN", "P4"]}, labels, 2)
    assert names == ["a", "b"] and members.toarray().tolist() == [[1, 1, 0, 0], [1, 0, 1, 0]]


@pytest.mark.parametrize(
    ("text", "message"), [("a,b,c\n", "Line 1 .* tabs"), ("a\t\tx\na\t\ty", "two sets called 'a'")]
)
def test_a_file_that_is_no_gmt_is_refused(tmp_path, text, message):
    (tmp_path / "sets.gmt").write_text(text)
    with pytest.raises(lk.InputError, match=message):
        read_gene_sets(tmp_path / "sets.gmt")


def test_power_is_that_of_a_test_with_the_true_variances(found, monkeypatch):
    monkeypatch.setattr("longpkit.core.screen.power._SAMPLES_SPENT", 0)
    table = found.power("arm", 0.25, subjects=[16, 48], visits=4)
    assert table[["subjects", "visits"]].to_numpy().tolist() == [[16, 4], [48, 4]]
    for subjects, power in zip(table["subjects"], table["power"], strict=True):
        z, ideal = 0.25 / (NOISE * np.sqrt((0.25 + 1 / 4) * 4 / subjects)), 1.0
        for _ in range(50):  # The cut of Benjamini and Hochberg depends on what it finds.
            ideal = norm.sf(norm.isf(0.05 * 0.1 * ideal / (1 - 0.05 * 0.9) / 2) - z)
        assert ideal - 0.2 <= power <= ideal + 0.05


def test_power_needs_neither_subjects_nor_a_clock(monkeypatch):
    monkeypatch.setattr("longpkit.core.screen.power._SAMPLES_SPENT", 0)
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 60))).add_prefix("p")
    pilot = lk.screen(lk.Study(pd.DataFrame({"arm": ["drug", "placebo"] * 15}), values))
    # A z of 3.87 against a cut near 2.85.
    assert pilot.power("arm", 1, subjects=60)["power"].item() == pytest.approx(0.84, abs=0.15)


def test_anndata_has_the_values_that_fits_see_and_can_be_saved(found, tmp_path):
    study, _, hidden = screened()
    found.to_anndata(study).write_h5ad(tmp_path / "study.h5ad")
    read = anndata.read_h5ad(tmp_path / "study.h5ad")
    np.testing.assert_array_equal(read.layers["measured"], study.targets)
    removed = (study.targets.to_numpy() - read.X)[:, :-1]
    assert np.corrcoef(removed.ravel(), hidden[:, :-1].ravel())[0, 1] > 0.95
    fit = lk.fit(study, "P199", "categorical(id)", method="ccd", screen=found)
    np.testing.assert_allclose(read.X[3:, -1], fit.data.values)
    assert read.var.loc["P0", "arm_size"] == pytest.approx(1, abs=0.25)
    curve = np.interp([8, 24], read.uns["longpkit"]["axes"]["arm"], read.varm["arm_effect"][20])
    assert curve == pytest.approx(SHAPES["bump"][[2, 6]], abs=0.4)
    assert read.obs["arm"].tolist() == study.samples["arm"].tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.patterns("Arm"), "Did you mean 'arm'"),
        (lambda x: x.patterns("arm", count=0), "count must be"),
        (lambda x: x.when("arm", q=5), "q must be"),
        (lambda x: x.enrich("arm", {"mouse": ["Alb"] * 9}), "such as 'Alb'.*has 'P"),
        (lambda x: x.enrich("arm", "absent.gmt"), "does not exist"),
        (lambda x: x.power("arm", 0), "size must be"),
        (lambda x: x.power("arm", 1, subjects=[2]), "from 4 up"),
        (lambda x: x.power("arm", 1, subjects=10**6), "fewer subjects"),
        (lambda x: x.to_anndata(lk.demo_study()), "other samples"),
        (lambda x: x.only("P1").enrich("arm", SETS), "whole screen"),
    ],
)
def test_bad_requests_name_the_cause(found, call, message):
    with pytest.raises(lk.InputError, match=message):
        call(found)
