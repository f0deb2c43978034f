"""A screen's findings as tables for a paper."""

from pathlib import Path

import numpy as np
import pandas as pd

from longpkit.core.gp.effects import COLUMNS, HIT
from longpkit.core.screen.follow_up import FollowUp
from longpkit.core.screen.screened import Screen
from longpkit.core.storage import pack_frame
from longpkit.errors import InputError
from longpkit.files import write_whole
from longpkit.io.gene_sets import GeneSets, read_gene_sets
from longpkit.reports.curve_shapes import shape_of
from longpkit.reports.findings import BASES, times_in_words
from longpkit.reports.finished_run import Run
from longpkit.reports.methods import methods_paragraph, screen_of
from longpkit.reports.spreadsheets import csv_bytes, workbook

MEANINGS = {
    "q": f"The false discovery rate among these targets. At most {HIT} is a finding.",
    "size": "The contrast, with a 95% interval from lower to upper.",
    "fold_change": "The size as a ratio, with its interval, where the unit is a log.",
    "peak": "The largest contrast, at peak_at. Read it first where the direction is mixed.",
    "at_least": "The root mean square contrast that is exceeded with probability 0.95.",
    "q_shape": "Like q, for a difference between levels that changes over time.",
    "when": "Where a simultaneous 95% band round the effect is clear of zero.",
    "pattern": "A group of the covariate's findings whose effects have a like shape.",
}


def pattern_names(found: FollowUp, covariate: str) -> dict[int, str]:
    """By pattern, its shape in words."""
    curves = found.patterns(covariate).curves
    is_difference = bool((found.rows(covariate)["over"] != covariate).any())
    return {
        number: shape_of(curve.to_numpy(), is_difference) for number, curve in curves.iterrows()
    }


def findings_table(found: FollowUp, covariate: str) -> pd.DataFrame:
    """A covariate's findings, the surest first, with their names, folds, times and patterns."""
    rows = found.rows(covariate, HIT)
    table = rows[COLUMNS].reset_index(drop=True)
    table.insert(1, "label", found.recorded.labels[table["target"]].to_numpy())
    base = BASES.get(found.recorded.facts["unit"])
    ratios = {"fold_change": "size", "fold_lower": "lower", "fold_upper": "upper"}
    for name, column in ratios.items() if base else ():
        with np.errstate(over="ignore"):
            table.insert(table.columns.get_loc("peak"), name, base ** table[column].astype(float))
    points = found.points(rows)
    when = [times_in_words(row, points) for row in rows.to_dict("records")]
    return table.assign(when=when, pattern=found.patterns(covariate).labels.to_numpy())


def gene_set_table(found: FollowUp, gene_sets: GeneSets) -> pd.DataFrame:
    """Every set, for each covariate that has findings."""
    sets, names = read_gene_sets(gene_sets), found.details["covariate"].unique()
    tables = {name: found.enrich(name, sets) for name in names if len(found.rows(name, HIT))}
    if not tables:
        return pd.DataFrame(columns=["covariate", "set", "pattern", "found", "p", "q"])
    return pd.concat(tables, names=["covariate"]).reset_index(0).reset_index(drop=True)


def gene_set_attrs(found: FollowUp, gene_sets: GeneSets | None) -> dict[str, str]:
    """What a run's dataset keeps of its gene sets: those that hold a finding, and their file."""
    if gene_sets is None:
        return {}
    table = pack_frame(gene_set_table(found, gene_sets).query("found > 0")).attrs["table"]
    name = Path(gene_sets).name if isinstance(gene_sets, str | Path) else ""
    return {"gene_sets": table, "gene_set_file": name}


def supplement_sheets(found: FollowUp, sets: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    """The findings, and of `sets`, which `gene_set_table` gives, those that hold any."""
    tables = [findings_table(found, name) for name in found.details["covariate"].unique()]
    sheets = {
        "Findings": pd.concat(tables, ignore_index=True)
        if tables
        else pd.DataFrame(columns=COLUMNS)
    }
    return sheets if sets is None else sheets | {"Gene sets": sets[sets["found"] > 0]}


def supplement_bytes(result: Screen | Run, gene_sets: GeneSets | None = None) -> bytes:
    """The workbook that `write_supplement` writes."""
    found = screen_of(result)
    sets = result.gene_sets if isinstance(result, Run) else None
    sets = sets if gene_sets is None else gene_set_table(found, gene_sets)
    effects = found.effects.copy()
    effects.insert(1, "label", found.recorded.labels[effects["target"]].to_numpy())
    about = [("Methods", methods_paragraph(result, gene_sets)), *MEANINGS.items()]
    more = {"All effects": effects, "About": pd.DataFrame(about, columns=["item", "value"])}
    return workbook(supplement_sheets(found, sets) | more)


def write_supplement(
    result: Screen | Run, path: str | Path, gene_sets: GeneSets | None = None
) -> None:
    """Write the supplementary table of a screen or a run. An .xlsx file gets the findings, any gene
    sets, all effects and the methods; a .csv file gets the findings."""
    path = Path(path).expanduser()
    if path.suffix.lower() == ".xlsx":
        return write_whole(path, supplement_bytes(result, gene_sets))
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path.name} must end in .xlsx or .csv.")
    if gene_sets is not None:
        raise InputError("A CSV file holds one table. For gene sets too, name an .xlsx file.")
    write_whole(path, csv_bytes(supplement_sheets(screen_of(result), None)["Findings"]))
