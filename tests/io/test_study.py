"""The Study itself: its preparation, its checks, its covariates and its limits."""

import gzip
import pickle
from contextlib import nullcontext

import numpy as np
import openpyxl
import pandas as pd
import pytest
from clean_study import PROTEINS, SAMPLES, TARGETS, WIDE, assert_clean, read, says

import longpkit as lk
from longpkit.io.roles import guess_roles
from longpkit.study.covariates import infer_covariates, offered_covariates
from longpkit.study.levels import on_level
from longpkit.study.limits import LIMITS

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")

WHO = np.repeat(np.arange(6), 4)
RAW = 2 ** (2 * TARGETS + 20)


def study_of(samples=SAMPLES, targets=TARGETS, **options):
    return lk.Study(samples, targets, subject="id", time="age", **options)


def test_the_callers_order_labels_and_frames_are_kept():
    samples, targets = SAMPLES.sample(frac=1, random_state=1), TARGETS.copy()
    study = study_of(samples, targets)
    assert study.samples.index.equals(samples.index)
    assert_clean(study, samples, TARGETS.loc[samples.index])
    study = study_of(SAMPLES, targets)
    targets.iloc[0, 0] = 99
    assert_clean(pickle.loads(pickle.dumps(study)))
    assert not study.notes


def test_sorted_and_filtered_frames_align_on_their_row_numbers():
    samples, targets = WIDE[list(SAMPLES)], WIDE[PROTEINS]
    for part in (samples.sort_values("age"), samples[4:]):
        assert_clean(study_of(part, targets), part, targets.loc[part.index])
    assert_clean(
        study_of(samples[4:], targets[4:].reset_index(drop=True)), samples[4:], targets[4:]
    )


def test_nullable_and_text_columns_become_plain():
    samples = SAMPLES.convert_dtypes().assign(age=SAMPLES["age"].astype(str))
    assert_clean(study_of(samples, TARGETS.convert_dtypes()))
    assert_clean(study_of(SAMPLES, TARGETS.astype(str)))


def test_a_target_is_never_its_own_covariate():
    assert list(infer_covariates(study_of(WIDE, WIDE[PROTEINS]))) == ["age", "group", "site"]


def test_rows_without_a_time_are_left_out_and_named():
    study = study_of(SAMPLES.assign(age=SAMPLES["age"].mask(np.arange(24) == 0)))
    assert_clean(study, SAMPLES[1:], TARGETS[1:])
    assert says(study.warnings, "without 'age'", "row 1")


def test_targets_by_id_gene_or_group_member():
    targets = TARGETS.set_axis(["P01;Q9", "P02", "P03"], axis=1)
    study = study_of(targets=targets, labels=["ALB", "CRP", "CRP"])
    assert study.target("Q9").name == study.target("alb").name == "P01;Q9"
    assert study.with_targets(["P03", "ALB"]).labels.to_dict() == {"P03": "CRP", "P01;Q9": "ALB"}
    with pytest.raises(lk.InputError, match="several targets"):
        study.target("CRP")
    with pytest.raises(lk.InputError, match="Did you mean 'P02'"):
        study.target("P022")


def test_with_covariates_by_subject_remembers_their_targets():
    study = study_of(covariates=["age"])
    shifts = pd.DataFrame({"shift": np.arange(6.0)}, pd.Index(SAMPLES["id"].unique(), name="id"))
    wider = study.with_covariates(shifts[::-1], derived_from=["P02"])
    assert wider.samples["shift"].tolist() == WHO.tolist()
    assert wider.derived_from == {"shift": ("P02",)}
    assert set(offered_covariates(wider)) == {"age", "shift"}
    assert "shift" not in study.samples and not study.derived_from
    with pytest.raises(lk.InputError, match="do not match"):
        study.with_covariates(shifts.reset_index(drop=True))


def test_the_summary_shows_what_was_understood_and_escapes_it():
    study = study_of(SAMPLES.rename(columns={"site": "<b>site"}).assign(**{"<i>": 1}))
    for shown in (repr(study), study._repr_html_()):
        for words in ("24 samples", "6 subjects", "3 targets", "binary", "on: ", "categorical"):
            assert words in shown
    assert "<b>site" not in study._repr_html_() and "<i>" not in study._repr_html_()
    assert "on: 'control'" in repr(study_of(covariates={"group": {"on": "control"}}))


def test_inferred_kernels():
    samples = SAMPLES.reset_index().assign(
        since=(SAMPLES["age"].to_numpy() - 6 - WHO % 3) * np.where(WHO % 2, 30, np.nan),
        true_age=SAMPLES["age"].to_numpy() + 40 + WHO**2,
        batch=np.arange(24) % 3,
        smoker=WHO < 3,
        bmi=TARGETS["P02"].to_numpy(),
        country="FI",
        days=SAMPLES["age"].to_numpy() * 30,
        sample_id=range(24),
    )
    kernels = {name: t["kernel"] for name, t in infer_covariates(study_of(samples)).items()}
    assert kernels == {
        **dict.fromkeys(["age", "true_age", "bmi"], "se"),
        **dict.fromkeys(["group", "smoker"], "binary"),
        **dict.fromkeys(["site", "batch"], "categorical"),
        "since": "warped",
    }


@pytest.mark.parametrize(
    ("off", "on"),
    [
        (0, 1),
        (False, True),
        ("control", "Case"),
        ("no", "yes"),
        ("untreated", "treated"),
        ("healthy", "T1D"),
        ("placebo", "aspirin"),
        ("non-responder", "responder"),
        ("F", "M"),
        ("A", "B"),
    ],
)
def test_on_level_in_either_row_order(off, on):
    assert on_level(pd.Series([off, on, on])) == on_level(pd.Series([on, None, off])) == on


def test_roles_by_name_and_by_contents():
    assert guess_roles(SAMPLES.reset_index(names="sample id")) == ("id", "age")
    named = WIDE.rename(columns={"id": "Subject Number", "age": "Visit date"})
    assert guess_roles(named) == ("Subject Number", "Visit date")
    assert guess_roles(WIDE.rename(columns={"id": "lapsi", "age": "ikä"})) == ("lapsi", "ikä")
    assert guess_roles(TARGETS) == (None, None)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"x": 1}, "'x' is constant"),
        ({"x": WHO % 2}, "same information as 'group'"),
        ({"x": [f"family {i}" for i in WHO]}, "unique to each subject"),
        ({"x": WHO == 0}, "only one subject has 'True'"),
        ({"x": [np.inf, *range(23)]}, "1 infinite value"),
        ({"x": [-999, *range(23)]}, "-999"),
        ({"x": ["high", *map(str, range(23))]}, "'high'"),
        ({"x": np.where(np.arange(24) % 4, np.nan, WHO)}, "one row of each subject"),
        ({"age": [0, 0, 1, 2] * 6}, "6 repeated visits"),
    ],
)
def test_checks_speak_up(columns, words):
    with pytest.warns(lk.DataWarning, match=words):
        assert says(study_of(SAMPLES.assign(**columns)).warnings, words)


def test_infinite_targets_become_missing():
    study = study_of(targets=TARGETS.fillna(-np.inf))
    assert_clean(study)
    assert says(study.warnings, "4 infinite values", "P01", "P03")


def test_raw_intensities_are_logged_and_logs_are_left_alone():
    study = study_of(targets=RAW.fillna(0))
    assert_clean(study, targets=2 * TARGETS + 20)
    assert says(study.warnings, "raw intensities") and says(study.notes, "4 zeros became missing")
    assert_clean(study_of(targets=RAW, preparation={"log": "none"}), targets=RAW)
    for logs in (TARGETS, TARGETS + 20, np.log1p(np.round(np.exp(TARGETS)))):
        assert_clean(study_of(targets=logs), targets=logs)


def test_one_skewed_target_among_others_speaks_up():
    assert says(study_of(targets=TARGETS.assign(P02=RAW["P02"])).warnings, "skewed", "'P02'")


@pytest.mark.parametrize(
    ("settings", "first", "expected"),
    [
        ({"log": "log10", "nonpositive": "missing"}, -1, [np.nan, 0, 1, 2]),
        ({"log": "log10", "nonpositive": "half_minimum"}, 0, [np.log10(0.5), 0, 1, 2]),
        ({"log": "ln", "pseudocount": 1}, 0, np.log([1, 2, 11, 101])),
        ({"log": "log2"}, 0, None),
        ({"log": "log2"}, -1, None),
    ],
)
def test_zeros_and_negatives_under_a_log(settings, first, expected):
    targets = pd.DataFrame({"y": [first, 1, 10, 100] * 6}, SAMPLES.index)
    refusal = pytest.raises(lk.InputError, match=r"'y'.*nonpositive")
    with refusal if expected is None else nullcontext():
        np.testing.assert_allclose(
            study_of(targets=targets, preparation=settings).target("y")[:4], expected
        )


def test_minimum_observed_share():
    assert list(study_of(preparation={"min_observed": 22 / 24}).targets) == PROTEINS
    assert list(study_of(preparation={"min_observed": 0.95}).targets) == ["P02"]
    with pytest.raises(lk.InputError, match="min_observed"):
        study_of(preparation={"min_observed": 70})


def test_time_since_an_event_from_ages_and_from_dates():
    onset = np.where(WHO % 2, 6.0 + WHO, np.nan)
    events = {"events": {"since": "onset"}}
    once = np.where(np.arange(24) % 4 == 1, onset, np.nan)
    study = study_of(SAMPLES.assign(onset=once), preparation=events)
    np.testing.assert_allclose(study.samples["since"], SAMPLES["age"] - onset)
    assert infer_covariates(study)["since"] == {"kernel": "warped"}
    assert "onset" not in infer_covariates(study)

    def dated(days):
        return pd.Timestamp("2024-02-20") + pd.to_timedelta(days, unit="D")

    samples = SAMPLES.assign(age=dated(SAMPLES["age"]), onset=dated(onset), born=dated(-WHO))
    study = study_of(samples, preparation={**events, "time_origin": "born"})
    np.testing.assert_allclose(study.samples["since"], SAMPLES["age"] - onset)
    np.testing.assert_allclose(study.samples["age"], SAMPLES["age"] + WHO)
    study = study_of(samples, preparation={"time_origin": "subject"})
    np.testing.assert_allclose(study.samples["age"], SAMPLES["age"] - WHO)
    with pytest.raises(lk.InputError, match="only one holds dates"):
        study_of(samples.assign(onset=onset), preparation=events)
    with pytest.raises(lk.InputError, match="more than one value"):
        study_of(SAMPLES.assign(onset=range(24)), preparation=events)


@pytest.mark.parametrize(
    ("what", "limit"),
    [
        ("samples", 23),
        ("targets", 2),
        ("visits of one subject", 3),
        ("covariates", 1),
        ("rows", 20),
        ("columns", 5),
        ("values", 70),
        ("bytes", 900),
    ],
)
def test_each_limit_is_enforced(what, limit, save, monkeypatch):
    monkeypatch.setitem(LIMITS, what, (limit, ""))
    with pytest.raises(lk.InputError, match=f"too many {what}"):
        read(save(WIDE), covariates=["group", "site"])


def test_small_files_that_unpack_to_too_much_are_refused(save, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "id", "stray"
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(lk.InputError, match="too many cells in a sheet"):
        read(tmp_path / "far.xlsx")
    monkeypatch.setitem(LIMITS, "bytes", (10_000, ""))
    with pytest.raises(lk.InputError, match="Unpacked"):
        read(save(gzip.compress(b"1,2\n" * 100_000), "a.csv.gz"))
