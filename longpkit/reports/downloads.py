"""results.csv and effects.csv, for programs, and results.xlsx, for people."""

import pandas as pd

from longpkit.core.storage import to_json
from longpkit.reports.finished_run import Run
from longpkit.reports.methods import methods_paragraph, screen_of
from longpkit.reports.spreadsheets import csv_bytes, workbook
from longpkit.reports.supplement import MEANINGS, supplement_sheets


def results_csv(run: Run) -> bytes:
    """`target`, `status`, `model`, and each covariate's `selected_` and `q_`."""
    pairs = [f"{kind}_{name}" for name in run.covariates for kind in ("selected", "q")]
    return csv_bytes(run.table[["status", "model", *pairs]].reset_index())


def effects_csv(run: Run) -> bytes:
    """A row per target and covariate."""
    return csv_bytes(run.effects)


def results_workbook(run: Run) -> bytes:
    """The results, the variance by term, and what they mean."""
    shares = pd.DataFrame(run.dataset["variance_explained"].to_pandas())
    effects = run.effects.copy()
    effects.insert(1, "label", run.table["label"].reindex(effects["target"]).to_numpy())
    about = [
        *(("Result", line) for line in run.headline),
        ("Methods", methods_paragraph(run)),
        *MEANINGS.items(),
        (
            "selected",
            "In the chosen model. Without a small q this is only a suggestion.",
        ),
        ("share", "Share of the variance. A product counts for its subject or discrete factor."),
        *(("Caution", caution) for caution in run.about["cautions"]),
        *((name, to_json(value)) for name, value in run.options.items()),
        ("longpkit", run.about["version"]),
    ]
    sheets = {
        "Results": run.table.reset_index(),
        "Effects": effects,
        **supplement_sheets(screen_of(run), run.gene_sets),
        "Variance by term": shares.reset_index(allow_duplicates=True),
        "About": pd.DataFrame(about, columns=["item", "value"]),
    }
    return workbook(sheets)
