"""A file as people save it gives the clean file's result, or a message that names the cause."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from clean_study import SAMPLES, TARGETS, WIDE, assert_clean, read, says
from hypothesis import given
from hypothesis import strategies as st

import longpkit as lk
from longpkit.study.tidying.numbers import as_words, parse_numbers

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")


def csv(frame=WIDE, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n", **options})


def each_line(change, text=None):
    return "\n".join(map(change, (text or csv()).splitlines())) + "\n"


def with_gaps(*words):
    return csv(na_rep="{}").format(*words)


HEADER, *ROWS = csv().splitlines(keepends=True)
FORMS = {
    "plain": csv(),
    "tabs": csv(sep="\t"),
    "pipes": csv(sep="|"),
    "aligned with spaces": WIDE.to_string(index=False),
    "semicolons": csv(sep=";"),
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "tabs and decimal commas": csv(sep="\t", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "separator hint": "sep=;\n" + csv(sep=";"),
    "all quoted": csv(quoting=1),
    "windows line ends": csv(lineterminator="\r\n"),
    "old mac line ends": csv(lineterminator="\r"),
    "byte-order mark": csv().encode("utf-8-sig"),
    "utf-16": csv(sep="\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + csv()).encode("utf-16-be"),
    "windows-1252": csv().encode("cp1252"),
    "title": "Plasma study, 2024 export\n\n" + csv(),
    "padded titles": "Plasma study,,,,,,\nExported,2024-01-31,,,,,\n,,,,,,\n" + csv(),
    "a title as wide as the table": "a, b, c, d, e, f, g\n" + csv(),
    "comments": "# made by a script, v2\n# a, b, c, d\n" + csv(),
    "empty rows": HEADER + "\n,,,,,,\n".join(ROWS) + "\n\n,,,,,,\n",
    "a line of spaces": HEADER + "   \n" + "".join(ROWS),
    "units": HEADER + ",months,,,log2,log2,log2\n" + "".join(ROWS),
    "empty columns": each_line(lambda line: "," + line.replace(",", ",,", 1) + ",,"),
    "trailing separators below the header": HEADER + each_line(lambda x: x + ",", "".join(ROWS)),
    "stray spaces": each_line(lambda line: " " + line.replace(",", " , ") + "\u00a0"),
    "unnamed index": csv(index=True),
    "index saved twice": csv(WIDE.reset_index(names="Unnamed: 0"), index=True),
    "row names from R": csv(index=True, index_label=False, sep="\t"),
    "header repeated": HEADER + "".join(ROWS[:9]) + HEADER + "".join(ROWS[9:]),
    "totals and footnote": csv() + "Total,190,,,1,2,3\n\n* measured twice\n",
    "headings in capitals": "ID,Age,group,site,P01,P02,P03\n" + "".join(ROWS),
    "typographic minus": csv().replace(",-", ",−"),
    "Case beside case": csv().replace("case", "Case", 2).replace("control", "CONTROL", 1),
    "missing as NA, N/A, NaN and #N/A": with_gaps("NA", "N/A", "NaN", "#N/A"),
    "missing as null, None, a dash and a dot": with_gaps("null", "None", "-", "."),
    "missing as n.d., Filtered, n/a and #DIV/0!": with_gaps("n.d.", "Filtered", "n/a", "#DIV/0!"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_result(form, save, monkeypatch):
    study = read(path := save(FORMS[form]))
    assert_clean(study)
    assert list(study.samples) == list(SAMPLES) and not study.warnings
    if form == "a title as wide as the table":
        return  # Only the subject column's name tells this from a header, and read_table has none.
    # Large files are parsed in blocks, and most of their columns are converted together.
    monkeypatch.setattr("longpkit.io.cells.delimited._BLOCK", 200)
    monkeypatch.setattr("longpkit.io.cells.tables._FRONT", 1)
    monkeypatch.setattr("longpkit.io.cells.tables._BLOCK", 1)
    table = lk.read_table(path).rename(columns={"ID": "id", "Age": "age"})
    assert table[list(WIDE)].to_numpy().astype(str).tolist() == WIDE.to_numpy().astype(str).tolist()


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ",", "na_rep": "n.d."}])
def test_a_wide_matrix_read_in_blocks_equals_a_narrow_one(options, save, monkeypatch):
    monkeypatch.setattr("longpkit.io.cells.tables._BLOCK", 200)
    monkeypatch.setattr("longpkit.io.cells.delimited._BLOCK", 1000)
    values = pd.DataFrame(np.random.default_rng(1).normal(size=(24, 40)).round(5)).add_prefix("P")
    values = values.mask(values > 1.5)
    text = csv(SAMPLES.reset_index(drop=True).join(values), **options)
    # A late oddity sends its column down the slow path.
    text = text[:-400] + text[-400:].replace("-", "−")
    assert_clean(read(save(text)), targets=values)


@pytest.mark.parametrize(
    "name", ["a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.zip", "a.xlsx", "a.parquet"]
)
def test_containers(name, tmp_path):
    write = {"xlsx": WIDE.to_excel, "parquet": WIDE.to_parquet}.get(name[2:], WIDE.to_csv)
    write(tmp_path / name, index=False)
    assert_clean(read(tmp_path / name))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:150])
    with pytest.raises(lk.InputError, match="again"):
        read(tmp_path / name)


def test_text_that_calls_itself_a_workbook(save):
    assert_clean(read(save(csv(sep="\t"), "export.xls")))


def test_a_sheet_with_a_title_an_offset_and_merged_ids(tmp_path):
    path = tmp_path / "a.xlsx"
    WIDE.to_excel(path, index=False, startrow=3, startcol=1)
    book = openpyxl.load_workbook(path)
    book.active["A1"] = "Supplementary table 2"
    for top in range(5, 29, 4):
        book.active.merge_cells(f"B{top}:B{top + 3}")
    book.save(path)
    assert_clean(read(path))


def test_a_stated_encoding_is_used(save):
    samples = SAMPLES.assign(site=SAMPLES["site"].replace("Åbo", "Łódź"))
    path = save(samples.join(TARGETS), encoding="cp1250")
    assert_clean(read({"file": path, "encoding": "cp1250"}), samples)


@pytest.mark.parametrize(
    "ids", [["007", "7", "08", "010", "10", "0"], ["1.1", "1.10", "1.2", "1.20", "1e1", "10"]]
)
def test_subject_ids_keep_their_spelling(ids, save):
    samples = SAMPLES.assign(id=np.repeat(ids, 4))
    assert_clean(read(save(samples.join(TARGETS))), samples)


def test_names_with_spaces(save):
    names = {"id": "Subject Number", "P01": "log2 intensity", "age": "Age (months)"}
    study = read(save(WIDE.rename(columns=names)), subject="Subject Number", time="Age (months)")
    assert_clean(study, SAMPLES.rename(columns=names), TARGETS.rename(columns=names))


def test_repeated_protein_ids_stay_separate_targets(save):
    study = read(save(csv().replace("P03", "P01")))
    assert_clean(study, targets=TARGETS.rename(columns={"P03": "P01_2"}))


DAYS = (SAMPLES["age"] * 4).astype(int)
DATES = pd.Timestamp("2023-12-20") + pd.to_timedelta(DAYS, unit="D")


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ"],
)
def test_dates_become_days(form, save):
    path = save(SAMPLES.assign(age=DATES.dt.strftime(form)).join(TARGETS))
    assert_clean(read(path), SAMPLES.assign(age=DAYS))


def test_dates_in_a_workbook(tmp_path):
    SAMPLES.assign(age=DATES).join(TARGETS).to_excel(tmp_path / "a.xlsx")
    assert_clean(read(tmp_path / "a.xlsx"), SAMPLES.assign(age=DAYS))


def test_day_and_month_are_never_guessed(save):
    path = save(WIDE.assign(age=["01/02/2024", "01/03/2024", "01/04/2024", "01/05/2024"] * 6))
    with pytest.raises(lk.InputError, match=r"'01/02/2024'.*day_first"):
        read(path)
    for day_first, days in ((True, [0, 29, 60, 90]), (False, [0, 1, 2, 3])):
        assert read(path, preparation={"day_first": day_first}).samples["age"][:4].tolist() == days


def test_times_with_a_shared_unit(save):
    path = save(WIDE.assign(age=["Week 0", "week 2", "Week 10", "Week 52"] * 6))
    assert_clean(read(path), SAMPLES.assign(age=[0, 2, 10, 52] * 6))
    path = save(WIDE.assign(age=["3 days", "2 weeks", "3 weeks", "4 weeks"] * 6))
    assert_clean(read(path), SAMPLES.assign(age=[3, 14, 21, 28] * 6))
    with pytest.raises(lk.InputError, match="'3 days'"):
        read(save(WIDE.assign(age=["3 days", "2 cycles", "3 weeks", "4 weeks"] * 6)))


def test_a_comma_that_could_mean_thousands_is_not_guessed(save):
    table = WIDE[["id"]].assign(age=[0, 1, 2, 3] * 6, y=[f"{i + 1},250" for i in range(24)])
    path = save(table, sep="\t")
    with pytest.raises(lk.InputError, match=r"'1,250'.*decimal"):
        read(path)
    for mark, first in ((",", 1.25), (".", 1250)):
        study = read({"file": path, "decimal": mark}, preparation={"log": "none"})
        assert study.target("y")[0] == first
    assert read(save(table, sep=";")).target("y")[0] == 1.25
    with pytest.raises(lk.InputError, match=r"'dose' has '1\.500'"):
        read(save(WIDE.assign(dose=["750", "1.500"] * 12), sep=";", decimal=","))


def test_a_stated_on_level_finds_its_other_spelling(save):
    path = save(csv().replace("case", "Case", 9))
    assert_clean(read(path, covariates={"group": {"kernel": "binary", "on": "case"}}))


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8),
    st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ","), ("'", ".")]),
)
def test_numbers_in_any_convention(cents, marks):
    table = str.maketrans({",": marks[0], ".": marks[1]})
    words = pd.Series([f"{x / 100:,.2f}".translate(table) for x in cents])
    values, bad = parse_numbers(as_words(words))
    assert not bad.any()
    assert values.tolist() == [x / 100 for x in cents]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (csv().replace("0.1257", "clotted"), r"'P01' has 'clotted' in data row 1"),
        (csv().replace("Åbo", "Åbo, Finland", 1), "Line 2 .* 8 cells"),
        (csv().replace("Málaga", '"Málaga', 1), "Line 10 .* quotation"),
        (csv().replace("id,", "who,"), "no column 'id'"),
        (csv().replace("site", "age"), "Two different columns"),
        (csv(SAMPLES), "no column of measurements"),
        (csv(WIDE.assign(id=WIDE["id"].mask(WIDE["id"].duplicated()))), "'id' is empty in 18"),
        (HEADER, "no rows"),
        ("\n\n", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not readable text"),
    ],
    ids=lambda value: value if len(value) < 40 and isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_its_cause(content, message, save):
    with pytest.raises(lk.InputError, match=message):
        read(save(content))


def test_a_missing_file_suggests_its_neighbour(save):
    with pytest.raises(lk.InputError, match=r"Did you mean 'data\.csv'"):
        read(save(WIDE).with_name("dta.csv"))


def test_a_cut_off_line_speaks_up(save):
    assert says(read(save(csv()[:-17])).warnings, "too few cells", "line 25")


def test_levels_that_only_look_missing_or_alike_are_kept(save):
    samples = SAMPLES.assign(
        drug=["None", "aspirin"] * 12, hla=["+", "-"] * 12, genotype=["AA", "Aa", "aa"] * 8
    )
    assert_clean(read(save(samples.join(TARGETS))), samples)


def test_read_table_gives_plain_columns(save):
    text = "Title\n;id;seen;ok;y\n0;007;2024-01-31;TRUE;1,5\n1;008;2024-02-01;FALSE;NA\n"
    table = lk.read_table(save(text))
    assert list(table) == ["id", "seen", "ok", "y"]
    assert table.iloc[0].tolist() == ["007", pd.Timestamp("2024-01-31"), True, 1.5]
    assert np.isnan(table["y"][1])
