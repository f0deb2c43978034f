"""Every shape of the same study gives the same Study."""

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from clean_study import LONG, PROTEINS, SAMPLES, TARGETS, WIDE, assert_clean, read, says

import longpkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")

SHUFFLED = TARGETS.sample(frac=1, random_state=0)
IN_ROWS = SHUFFLED.T.rename_axis(index="protein", columns=None)
GENES = ["ALB", "CRP", "APOE"]
INTENSITIES = (2 ** (IN_ROWS + np.array([[20], [24], [28]]))).reset_index(drop=True)
LOGGED = TARGETS + np.array([20, 24, 28])


@pytest.fixture(params=["frames", "files"])
def given(request, save):
    """Hand a table over as it is, or as a CSV file."""

    def given(frame, name):
        labelled = not isinstance(frame.index, pd.RangeIndex) and frame.index.dtype.kind != "i"
        return frame if request.param == "frames" else save(frame, name, index=labelled)

    return given


PAIRS = {
    "targets in columns": (SAMPLES, SHUFFLED),
    "targets in rows": (SAMPLES, IN_ROWS),
    "labels in a column": (SAMPLES.reset_index(), SHUFFLED.reset_index()),
    "labels under another name": (SAMPLES.reset_index(names="tube"), IN_ROWS.reset_index()),
    "unnamed labels": (SAMPLES.rename_axis(None), IN_ROWS.rename_axis(None)),
    "labels mangled by R": (SAMPLES, IN_ROWS.rename(columns=lambda x: x.replace("-", "."))),
    "numbered samples": (
        SAMPLES.assign(sample_id=range(101, 125)).reset_index(drop=True),
        IN_ROWS.rename(columns=lambda x: 100 + int(x[2:])),
    ),
    "numbers under any name": (
        SAMPLES.assign(tube=range(101, 125)).reset_index(drop=True),
        IN_ROWS.rename(columns=lambda x: 100 + int(x[2:])),
    ),
    "numbers in a first column": (
        SAMPLES.assign(tube=range(101, 125)).reset_index(drop=True),
        SHUFFLED.rename(index=lambda x: 100 + int(x[2:])).reset_index(names="tube"),
    ),
    "subject and time in both": (SAMPLES, WIDE.drop(columns="site")[::-1].reset_index(drop=True)),
    "headings of subject and time": (
        SAMPLES.reset_index(drop=True),
        IN_ROWS.rename(columns=lambda x: f"{SAMPLES['id'][x]}_{SAMPLES['age'][x]:g}"),
    ),
    "long with labels": (SAMPLES, SHUFFLED.reset_index().melt("sample", var_name="protein")),
    "a row for each subject": (
        SAMPLES.drop(columns="age").drop_duplicates()[::-1].reset_index(drop=True),
        WIDE.drop(columns=["group", "site"]),
    ),
}


@pytest.mark.parametrize("shape", PAIRS)
def test_a_sheet_and_a_matrix(shape, given):
    samples, targets = PAIRS[shape]
    study = read(given(samples, "samples.csv"), given(targets, "targets.csv"))
    assert_clean(study)
    assert not study.warnings
    assert not says(study.notes, "by position")


@pytest.mark.parametrize(
    "table",
    [
        WIDE,
        WIDE.set_index(["id", "age"]),
        LONG,
        LONG.dropna().sort_values(["id", "age"], kind="stable"),
        LONG.rename(columns={"protein": "what", "value": "log2 intensity"}),
        LONG.assign(group=["Control", *LONG["group"][1:]]),
        LONG.assign(id=["k1", *LONG["id"][1:]]),
        LONG.assign(peptides=np.arange(72) % 7),
    ],
)
def test_one_table(table, given):
    assert_clean(read(given(table, "data.csv")))


@pytest.mark.parametrize(
    ("matrix", "options", "names"),
    [
        (TARGETS, {}, PROTEINS),
        (TARGETS.reset_index(drop=True), {"index": True}, PROTEINS),
        (TARGETS.T, {"index": True, "header": False}, PROTEINS),
        (TARGETS.T, {"index": True, "header": False, "sep": ";", "decimal": ","}, PROTEINS),
        (TARGETS.reset_index(drop=True).T, {"index": True}, PROTEINS),
        (TARGETS, {"header": False}, ["target_1", "target_2", "target_3"]),
        (TARGETS[["P01"]], {"sep": ";", "decimal": ","}, ["P01"]),
    ],
)
def test_position_is_used_without_labels_and_said(matrix, options, names, save):
    study = read(save(SAMPLES, "samples.csv"), save(matrix, **options))
    assert_clean(study, targets=TARGETS.iloc[:, : len(names)].set_axis(names, axis=1))
    assert says(study.notes, "matched by position")


def test_a_headless_matrix_keeps_a_first_row_that_is_nearly_empty(save):
    targets = TARGETS.assign(P01=[np.nan] * 22 + [1.5, 2.5])
    study = read(SAMPLES, save(targets.T, index=True, header=False))
    assert_clean(study, targets=targets)


def test_a_sample_sheet_with_variables_in_rows(save):
    sheet = save(SAMPLES.T, "samples.csv", index=True, header=False)
    assert_clean(read(sheet, save(TARGETS)))


def test_strays_on_both_sides_are_named(given):
    study = read(given(SAMPLES[1:], "s.csv"), given(IN_ROWS.drop(columns="S-24"), "t.csv"))
    assert_clean(study, SAMPLES[1:-1], TARGETS[1:-1])
    assert says(study.warnings, "no measurements", "S-24")
    assert says(study.warnings, "no row in the sample sheet", "S-01")


@pytest.mark.parametrize(
    ("samples", "targets", "message"),
    [
        (SAMPLES, TARGETS.rename(index=lambda x: f"run{x[2:]}"), "labels do not match.*'run01'"),
        (SAMPLES, IN_ROWS.rename(columns=lambda x: f"run{x[2:]}"), "labels do not match"),
        (WIDE[list(SAMPLES)], IN_ROWS.rename(columns=SAMPLES["id"]), "different orders"),
        (SAMPLES, SHUFFLED.rename(index={"S-02": "S-01"}), "'S-01' labels more than one"),
        (WIDE[list(SAMPLES)], WIDE[PROTEINS][:-1], "24 rows.* 23 rows"),
        (
            WIDE[list(SAMPLES)],
            WIDE[["id", *PROTEINS]][::-1].reset_index(drop=True),
            "different orders",
        ),
        (
            WIDE[list(SAMPLES)],
            pd.DataFrame(np.eye(24)).add_prefix("P").rename(index="a{}".format),
            "targets_in",
        ),
    ],
)
def test_doubtful_pairs_are_refused(samples, targets, message, given):
    with pytest.raises(lk.InputError, match=message):
        read(given(samples, "s.csv"), given(targets, "t.csv"))


def test_position_can_be_asked_for():
    renamed = TARGETS.rename(index=lambda x: f"run{x[2:]}")
    assert_clean(read(SAMPLES, renamed, layout={"match": "position"}))
    with pytest.raises(lk.InputError, match="cannot be matched by label"):
        read(WIDE[list(SAMPLES)], WIDE[PROTEINS], layout={"match": "label"})


def test_a_square_matrix_is_oriented_by_its_labels(save):
    targets = pd.DataFrame(np.random.default_rng(2).normal(size=(24, 24)), SAMPLES.index)
    targets = targets.add_prefix("P")
    for matrix in (targets, targets.T):
        assert_clean(read(SAMPLES, save(matrix, index=True)), targets=targets)


def test_long_tables_in_doubt_are_refused():
    with pytest.raises(lk.InputError, match="'P01' has several values for id K1, age 0"):
        read(pd.concat([LONG, LONG[:1].assign(value=9.0)]))
    with pytest.raises(lk.InputError, match="'group' is 'case', 'control' within one sample"):
        read(LONG.assign(group=["case", *LONG["group"][1:]]))
    two = LONG.rename(columns={"value": "a"}).assign(b=np.arange(72.0))
    with pytest.raises(lk.InputError, match=r"`value`.*'a', 'b'"):
        read(two)
    assert_clean(read(two, layout={"value": "a"}))


def test_replicates_in_a_wide_table_are_not_targets():
    twice = pd.concat([WIDE.assign(replicate="a"), WIDE.assign(replicate="b")], ignore_index=True)
    study = read(twice[["id", "age", "replicate", "P02"]])
    assert list(study.targets) == ["P02"]
    assert says(study.warnings, "24 repeated visits")


def test_numeric_covariates_of_a_wide_table():
    table = WIDE.assign(
        sex=np.repeat([0, 1], 12), since=WIDE["age"] - 5, bmi=TARGETS["P02"].to_numpy() + 22
    )
    assert list(read(table).targets) == [*PROTEINS, "bmi"]
    assert list(read(table, covariates=["sex", "since", "bmi"]).targets) == PROTEINS


def test_maxquant(save):
    about = pd.DataFrame(
        {
            "Protein IDs": PROTEINS,
            "Majority protein IDs": PROTEINS,
            "Protein names": ["Albumin, serum", "C-reactive protein", "5'-thing"],
            "Gene names": GENES,
            "Peptides": [30, 4, 9],
            "Peptides S-01": [3, 1, 2],
            "Q-value": 0.001,
            "Intensity": 1e9,
        }
    )
    values = INTENSITIES.fillna(0)
    table = about.join((values * 2).add_prefix("Intensity ")).join(
        values.add_prefix("LFQ intensity ")
    )
    table = pd.concat([table, table[:2].assign(**{"Protein IDs": ["REV__X", "CON__Y"]})])
    table["Reverse"], table["Potential contaminant"] = [*"   + "], [*"    +"]
    path = save(table.assign(id=range(5)), "proteinGroups.txt", sep="\t")
    study = read(SAMPLES, path)
    assert_clean(study, targets=LOGGED)
    assert study.labels.tolist() == GENES
    assert_clean(read(SAMPLES, path, layout={"value": "Intensity"}), targets=LOGGED + 1)


def test_dia_nn(save):
    about = {
        "Protein.Group": PROTEINS,
        "Protein.Names": "X_HUMAN",
        "Genes": GENES,
        "N.Sequences": [5, 8, 2],
    }
    table = pd.DataFrame(about).join(INTENSITIES.rename(columns="D:\\runs\\{}.mzML".format))
    study = read(SAMPLES, save(table, "report.pg_matrix.tsv", sep="\t"))
    assert_clean(study, targets=LOGGED)
    assert study.labels.tolist() == GENES
    assert not says(study.warnings, "Left out")


@pytest.mark.parametrize(
    ("ids", "heading"),
    [("Protein ID", "{} MaxLFQ Intensity"), ("PG.ProteinGroups", "[1] {}.raw.PG.Quantity")],
)
def test_fragpipe_and_spectronaut(ids, heading, save):
    table = pd.DataFrame({ids: PROTEINS}).join(INTENSITIES.fillna(0).rename(columns=heading.format))
    assert_clean(read(SAMPLES, save(table, sep="\t")), targets=LOGGED)


def test_olink(save):
    long = SHUFFLED.reset_index(names="SampleID").melt(
        "SampleID", var_name="OlinkID", value_name="NPX"
    )
    long = long.assign(
        Index=np.arange(72) % 24,
        UniProt=long["OlinkID"] + "u",
        Assay=long["OlinkID"].map(dict(zip(PROTEINS, GENES, strict=True))),
        Panel="Inflammation",
        PlateID="plate 1",
        QC_Warning="Pass",
        LOD=np.linspace(0, 1, 72),
        Sample_Type="SAMPLE",
    )
    long = pd.concat([long, long[:1].assign(SampleID="NEG", Sample_Type="NEGATIVE_CONTROL")])
    study = read(SAMPLES, save(long, sep=";"))
    assert_clean(study)
    assert study.labels.tolist() == GENES
    assert not study.warnings
    joined = read(
        save(long.join(SAMPLES, on="SampleID", how="inner").sort_values(["OlinkID", "SampleID"]))
    )
    assert_clean(joined)


def test_a_workbook_alone_is_sorted_into_its_parts(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["Plasma study"]}).to_excel(book, sheet_name="readme", index=False)
        IN_ROWS.to_excel(book, sheet_name="values")
        SAMPLES.to_excel(book, sheet_name="design")
        pd.DataFrame({"gene": GENES}, PROTEINS)[::-1].to_excel(book, sheet_name="genes")
    study = read(tmp_path / "a.xlsx")
    assert_clean(study)
    assert study.labels.tolist() == GENES
    with pytest.raises(lk.InputError, match="Did you mean 'design'"):
        read({"file": tmp_path / "a.xlsx", "sheet": "desing"})


def test_xarray(tmp_path):
    coords = {
        name: ("sample", values.to_numpy(object if name != "age" else float))
        for name, values in SAMPLES.items()
    }
    array = xr.DataArray(TARGETS.rename_axis(columns="protein")).assign_coords(coords)
    array = array.assign_coords(gene=("protein", GENES))
    for data in (array, array.T, array.to_dataset(name="x"), xr.Dataset.from_dataframe(WIDE)):
        assert_clean(read(data))
    assert read(array).labels.tolist() == GENES
    assert_clean(read(SAMPLES, xr.DataArray(IN_ROWS)))
    cube = LONG.set_index(["id", "age", "protein"])["value"].to_xarray()
    assert_clean(read(cube), SAMPLES[["id", "age"]])
    cube.to_netcdf(tmp_path / "cube.nc")
    assert_clean(read(tmp_path / "cube.nc"), SAMPLES[["id", "age"]])


def test_anndata():
    var = pd.DataFrame({"gene_symbol": GENES}, PROTEINS)
    data = anndata.AnnData(TARGETS.to_numpy(), obs=SAMPLES.copy(), var=var)
    data.layers["shifted"] = data.X + 1
    data.strings_to_categoricals()
    assert_clean(read(data))
    assert read(data).labels.tolist() == GENES
    assert_clean(read(data, layout={"value": "shifted"}), targets=TARGETS + 1)
    assert_clean(read(SAMPLES, data[::-1]))


def test_the_liu_workbook(shared_data):
    study = lk.read_study(shared_data / "liu" / "analysis.toml")
    assert study.targets.shape == (189, 1538)
    assert study.targets.columns.str.endswith("_2").sum() == 15
    assert study.target("Q7LBX6").iloc[0] == pytest.approx(0.172316, abs=1e-6)
    assert study.target("NRP2").name == "Q7LBX6"
    assert study.labels["Q15019"] == ""
    assert study.samples["seroAge"].isna().sum() == 90
    assert not study.warnings


def test_an_index_of_sample_numbers_is_no_row_number():
    samples = SAMPLES.assign(sample_id=range(1, 25)).reset_index(drop=True)
    targets = SHUFFLED.rename(index=lambda x: int(x[2:])).rename_axis(None)
    assert_clean(read(samples, targets))
    with pytest.raises(lk.InputError, match="or their position"):
        read(samples, targets.drop(24))


def test_numbers_that_may_only_count_are_not_guessed(save):
    samples = SAMPLES.assign(order=range(24, 0, -1)).reset_index(drop=True)
    matrix = save(TARGETS.set_axis(range(1, 25)).T, index=True)
    with pytest.raises(lk.InputError, match="'order' of the sample sheet, or their position"):
        read(samples, matrix)
    assert_clean(read(samples, matrix, layout={"match": "position"}))
    assert_clean(read(samples, matrix, layout={"sample": "order"}), targets=TARGETS[::-1])


@pytest.mark.parametrize("labelled", [True, False])
def test_targets_named_by_their_mass(labelled, save):
    targets = TARGETS.set_axis(["101.52", "348.11", "1401.3"], axis=1)
    assert_clean(read(SAMPLES, save(targets, index=labelled)), targets=targets)


def test_a_title_above_a_single_column(save):
    path = save("My export\n" + TARGETS[["P02"]].to_csv(index=False))
    assert_clean(read(SAMPLES, path), targets=TARGETS[["P02"]])
