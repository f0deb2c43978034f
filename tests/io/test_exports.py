"""Programs' exports, in their makers' layouts, give the values that were put into them."""

import bz2
import json

import anndata
import numpy as np
import pandas as pd
import pytest
from clean_study import LONG, PROTEINS, SAMPLES, TARGETS, WIDE, assert_clean, read, says
from scipy import sparse

import longpkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")

GENES = ["ALB", "CRP", "APOE"]
LOGGED = TARGETS + np.array([8, 9, 10])  # Too small and too even to look raw without the format.
RAW = (2**LOGGED).T.reset_index(drop=True).rename_axis(columns=None)
PLATES = np.tile(["p1", "p1", "p2", "p2", "p2", "p1"], 4)


def with_extra_row(table, **cells):
    return pd.concat([table, table[:1].assign(**cells)], ignore_index=True)


@pytest.mark.parametrize(
    "mark",
    [
        {"Decoy": "+"},
        {"Potential.contaminant": "+"},
        {"Protein IDs": "REV__P9"},
        {"Protein IDs": "CON__P8;CON__P9"},
    ],
)
def test_maxquant_decoys_under_any_mark(mark, save):
    table = pd.DataFrame({"Protein IDs": PROTEINS}).join(RAW.fillna(0).add_prefix("LFQ intensity "))
    study = read(SAMPLES, save(with_extra_row(table, **{"Protein IDs": "X", **mark}), sep="\t"))
    assert_clean(study, targets=LOGGED)
    assert study.unit == "log2"


def test_an_export_that_was_logged_since_is_not_logged_again(save):
    table = pd.DataFrame({"Protein IDs": PROTEINS}).join(np.log2(RAW).add_prefix("LFQ intensity "))
    assert_clean(read(SAMPLES, save(table)), targets=LOGGED)


def test_fragpipe(save):
    about = pd.DataFrame({"Protein": [f"sp|{x}|X_HUMAN" for x in PROTEINS], "Protein ID": PROTEINS})
    table = about.join((3 * RAW).add_suffix(" Intensity")).join(RAW.add_suffix(" MaxLFQ Intensity"))
    table = with_extra_row(table, Protein="contam_sp|P01|X_HUMAN")
    assert_clean(read(SAMPLES, save(table, sep="\t")), targets=LOGGED)


CHANNELS = [f"F{1 + at // 6}: {126 + at % 6}N" for at in range(24)]


@pytest.mark.parametrize(
    ("labels", "heading"),
    [
        ([f"F{at}" for at in range(1, 25)], "Abundances (Normalized): {}: Sample, 130 days"),
        ([f"F{at}" for at in range(1, 25)], "Abundance {} Sample"),
        (CHANNELS, "Abundance: {}, Sample, control"),
    ],
)
def test_proteome_discoverer(labels, heading, save):
    about = pd.DataFrame({"Master": "Master Protein", "Accession": PROTEINS, "Contaminant": False})
    table = about.join(RAW.set_axis(map(heading.format, labels), axis=1))
    table = with_extra_row(table.assign(**{"# Protein Groups": 1}), Contaminant=True)
    table = with_extra_row(table, Master="Master Protein Candidate")
    assert_clean(read(SAMPLES.set_axis(labels), save(table, sep="\t", quoting=1)), targets=LOGGED)


def precursors(run, group, quantity):
    long = (
        (2**LOGGED).reset_index(names=run).melt(run, var_name=group, value_name=quantity).dropna()
    )
    return pd.concat([long.assign(Charge=2), long.assign(Charge=3)], ignore_index=True)


@pytest.mark.parametrize("name", ["report.tsv", "report.parquet"])
def test_dia_nn_report(name, tmp_path):
    table = precursors("Run", "Protein.Group", "PG.MaxLFQ")
    table = table.assign(**{"Global.PG.Q.Value": 0.001, "Precursor.Quantity": table.index * 7.5})
    table = table.assign(Genes=table["Protein.Group"].replace(PROTEINS, GENES), Decoy=0)
    table = with_extra_row(table, **{"PG.MaxLFQ": 0.0})
    table = with_extra_row(table, **{"Protein.Group": "P8", "Decoy": 1})
    table = with_extra_row(table, **{"Protein.Group": "P9", "Global.PG.Q.Value": 0.2})
    table.to_parquet(tmp_path / "report.parquet")
    table.to_csv(tmp_path / "report.tsv", sep="\t", index=False)
    study = read(SAMPLES, tmp_path / name)
    assert_clean(study, targets=LOGGED)
    assert study.labels.tolist() == GENES and not study.warnings


def test_spectronaut_report(save):
    table = precursors("R.FileName", "PG.ProteinGroups", "PG.Quantity")
    table = table.assign(**{"EG.IsDecoy": False, "FG.Quantity": table.index * 7.5})
    table = with_extra_row(table, **{"EG.IsDecoy": True, "PG.Quantity": 5.0})
    assert_clean(read(SAMPLES, save(table, sep=";", decimal=",")), targets=LOGGED)


def test_feature_counts_stay_counts_with_size_factors(save):
    level, depth = 10 * np.arange(61), np.tile([1, 4], 12)
    about = pd.DataFrame({"Geneid": [f"G{x}" for x in level], "Chr": "1", "Start": 5, "End": 90})
    paths = [f"/data/{label}Aligned.sortedByCoord.out.bam" for label in SAMPLES.index]
    counts = pd.DataFrame(np.outer(level, depth), columns=paths)
    table = about.assign(Strand="+", Length=86).join(counts)
    study = read(SAMPLES, save("# Program:featureCounts\n" + table.to_csv(sep="\t", index=False)))
    np.testing.assert_array_equal(study.targets, np.outer(depth, level))
    np.testing.assert_allclose(study.measurement.size_factors, depth / 2, rtol=0.01)
    assert study.measurement.likelihood == "negative_binomial"


IDS = ["OID00001", "OID00002", "OID00003"]
NPX = TARGETS.set_axis(IDS, axis=1)


def test_olink_long_with_warnings_plates_and_repeated_controls(save):
    long = NPX.assign(PlateID=PLATES).reset_index(names="SampleID")
    long = with_extra_row(long, SampleID="pool", PlateID="p1")
    long = with_extra_row(long, SampleID="pool", PlateID="p2", OID00002=9.0)
    long = long.melt(["SampleID", "PlateID"], var_name="OlinkID", value_name="NPX")
    long["Assay_Warning"] = np.where(long["OlinkID"] == IDS[1], "WARN", "PASS")
    for tables in ((SAMPLES, save(long)), (long.join(SAMPLES, on="SampleID"),)):
        study = read(*tables)
        assert_clean(study, SAMPLES.assign(PlateID=PLATES), NPX)
        assert says(study.warnings, "Assay_Warning", IDS[1]) and says(study.warnings, "'pool'")
        assert "PlateID  covariate  binary" in repr(study)


@pytest.mark.parametrize("name", ["npx.xlsx", "npx.csv"])
def test_olink_wide(name, tmp_path):
    rows = [
        ["Project", "NPX Signature 1.0"],
        ["NPX data"],
        ["Panel", *["Olink Target 96"] * 8],
        ["Assay", *GENES, "Inc Ctrl 1", "Plate ID", "Plate ID", "QC Warning", "QC Warning"],
        ["Uniprot ID", *PROTEINS],
        ["OlinkID", *IDS],
        [],
        *(
            [x, *NPX.loc[x], 7.5, p, p, "Pass", "Pass"]
            for x, p in zip(NPX.index, PLATES, strict=True)
        ),
        *[["CONTROL_SAMPLE_AS 1", 1, 2, 3, 7.5, "p1", "p1", "Pass", "Pass"]] * 2,
        [],
        ["LOD", 0.1, 0.2, 0.3],
        ["Missing Data freq.", "0%", "4%", "0%"],
        ["Assay warning", "Pass", "Pass", "Warning"],
        ["Normalization", *["Intensity"] * 3],
    ]
    rows[8][-1] = "Warning"
    rows = [row + [None] * (9 - len(row)) for row in rows]
    write = pd.DataFrame(rows).to_excel if name.endswith("x") else pd.DataFrame(rows).to_csv
    write(tmp_path / name, header=False, index=False)
    study = read(SAMPLES, tmp_path / name)
    assert_clean(study, SAMPLES.assign(**{"Plate ID": PLATES}), NPX)
    assert study.labels.tolist() == GENES
    assert says(study.warnings, "QC Warning", "S-02") and says(study.warnings, "Assay w", IDS[2])
    with pytest.raises(lk.InputError, match="sample sheet first"):
        read(tmp_path / name, SAMPLES)
    for turned in (pd.DataFrame(rows)[::-1], pd.DataFrame(rows).iloc[:, ::-1]):
        turned.to_csv(tmp_path / "turned.csv", header=False, index=False)
        with pytest.raises(lk.InputError, match="in another order"):
            read(SAMPLES, tmp_path / "turned.csv")


def test_somascan_alone_and_with_a_sheet(save):
    ids = ["10000-28", "10001-7", "2182-54"]
    meta = SAMPLES.reset_index(names="SampleId").assign(SampleType="Sample", NormScale_20=1.1)
    meta = meta.assign(Barcode=None, SiteId=np.arange(24) % 5)
    values = (2**LOGGED).reset_index(drop=True)
    table = meta.assign(gap="").join(values).assign(last=50.0)
    table = with_extra_row(table, SampleType="Calibrator")
    stack = {
        "SeqId": [*ids, "2171-12"],
        "EntrezGeneSymbol": [*GENES, ""],
        "Type": ["Protein"] * 3 + ["Hybridization Control Elution"],
        "ColCheck": ["PASS", "FLAG", "PASS", "PASS"],
    }
    lines = ["^HEADER", *(f"!Key{at}\ta, b; c" for at in range(90)), "^TABLE_BEGIN"]
    lines += ["\t" * meta.shape[1] + "\t".join([key, *row]) for key, row in stack.items()]
    lines += ["\t".join(meta), table.to_csv(sep="\t", index=False, header=False)]
    path = save("\n".join(lines), "study.adat")
    for study in (read(path), read(SAMPLES, path)):
        assert_clean(study, targets=LOGGED.set_axis(ids, axis=1))
        assert study.labels.tolist() == GENES and says(study.warnings, "ColCheck", ids[1])


def test_a_row_of_qiime_types_is_no_sample(save):
    head, body = WIDE.to_csv(sep="\t").split("\n", 1)
    types = "#q2:types\tcategorical\tnumeric\tcategorical\tcategorical" + "\tnumeric" * 3
    assert_clean(read(save(f"#SampleID{head}\n{types}\n{body}")))


def test_backed_sparse_anndata(tmp_path):
    values = TARGETS.fillna(0)
    var = pd.DataFrame(index=PROTEINS)
    anndata.AnnData(sparse.csr_matrix(values), SAMPLES.copy(), var).write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert_clean(read(backed), targets=values)
    assert_clean(read(backed[4:]), SAMPLES[4:], values[4:])


@pytest.mark.parametrize("label", ["protein", "", False])
@pytest.mark.parametrize("target", ["P01", "P02"])
def test_a_matrix_of_one_target(label, target, save):
    row = TARGETS[[target]].T.iloc[:, ::-1]
    for matrix in (row, save(row, index=True, index_label=label)):
        assert_clean(read(SAMPLES, matrix), targets=TARGETS[[target]])


def test_one_target_without_a_header(save):
    path = save(TARGETS[["P01"]].T, index=True, header=False)
    assert_clean(read(SAMPLES, path), targets=TARGETS[["P01"]])


def test_bzip2_of_any_level(save):
    assert_clean(read(save(bz2.compress(WIDE.to_csv().encode(), 1), "a.csv.bz2")))


MARKED = WIDE.astype({"P02": object})
MARKED.loc[[1, 5, 6], "P02"] = ["<LOD", "> 2.5", "<0.125"]


@pytest.mark.parametrize("shape", ["wide", "long", "rows", "commas"])
def test_values_beyond_the_range_stay_marked(shape, save):
    long = LONG.assign(value=MARKED.melt(list(SAMPLES))["value"])
    matrix = MARKED[PROTEINS].set_axis(SAMPLES.index)[::-1].T
    tables = {
        "wide": lambda: [save(MARKED)],
        "long": lambda: [save(long)],
        "rows": lambda: [SAMPLES, save(matrix, index=True)],
        "commas": lambda: [save(MARKED.to_csv(sep=";", index=False).replace(".", ","))],
    }
    study = read(*tables[shape]())
    assert_clean(
        study, targets=TARGETS.assign(P02=TARGETS["P02"].mask(np.isin(range(24), [1, 5, 6])))
    )
    assert study.censored.fillna(99).to_numpy().tolist() == [
        [1, "P02", "below", 99],
        [5, "P02", "above", 2.5],
        [6, "P02", "below", 0.125],
    ]
    assert says(study.notes, "<LOD", "P02") and study.with_targets("P01").censored.empty


def test_limits_follow_their_rows_and_the_log():
    table = WIDE[["id", "age"]].assign(y=[3.0, 5.0, ">1024", "BLQ", *range(9, 29)])
    study = read(table.assign(age=table["age"].mask(table.index == 0)), preparation={"log": "log2"})
    assert study.censored.fillna(0).to_numpy().tolist() == [
        [1, "y", "above", 10],
        [2, "y", "below", 0],
    ]


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "csv.xz", "zip", "xlsx", "parquet", "h5ad"])
def test_a_damaged_file_is_read_or_refused_but_never_crashes(ending, tmp_path):
    path, rng = tmp_path / f"a.{ending}", np.random.default_rng(0)
    data = anndata.AnnData(TARGETS.to_numpy(), SAMPLES.copy())
    writers = {"xlsx": WIDE.to_excel, "parquet": WIDE.to_parquet, "h5ad": data.write_h5ad}
    writers.get(ending, WIDE.to_csv)(path)
    whole, refused = path.read_bytes(), 0
    for at in rng.integers(len(whole), size=4):
        for damaged in (whole[:at], whole[:at] + rng.bytes(8) + whole[at + 8 :]):
            path.write_bytes(damaged)
            try:
                read(path)
            except lk.InputError:
                refused += 1
    assert refused


def test_the_shared_inputs_have_their_samples_and_targets(shared_data):
    for folder in sorted((shared_data / "inputs").iterdir()):
        want = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
        if {"roles", "error_names"} & want.keys():
            continue
        study = lk.read_study(*(folder / x for x in want["call"].pop("files")), **want["call"])
        assert study.samples[study.subject].nunique() == want["n_subjects"], folder.name
        assert list(study.targets) == want.get("targets", list(study.targets)), folder.name
