"""results.csv, for programs, and results.xlsx, for people."""

import re

import pandas as pd

from longpkit.core.storage import to_json
from longpkit.reports.findings import HIT, headline
from longpkit.reports.finished_run import Run
from longpkit.reports.spreadsheets import workbook

# What a spreadsheet would run as a function, a link or a command if it opened the CSV.
_RUNS = re.compile(r"\s*[=+\-@].*[(|!]", re.DOTALL)


def results_csv(run: Run) -> bytes:
    """`target`, `status`, `model`, and each covariate's `selected_` and `q_`."""
    pairs = [f"{kind}_{name}" for name in run.covariates for kind in ("selected", "q")]
    table = run.table[["status", "model", *pairs]].reset_index()
    for name in ("target", "status"):
        table[name] = table[name].map(defused)
    return table.to_csv(index=False, lineterminator="\r\n").encode()


def defused(value: object) -> object:
    """A CSV cell. Programs need names exactly, so only text that could do harm is changed."""
    return f"'{value}" if isinstance(value, str) and _RUNS.match(value) else value


def results_workbook(run: Run) -> bytes:
    """The results, the variance by term, and what they mean."""
    shares = pd.DataFrame(run.dataset["variance_explained"].to_pandas())
    about = [
        *(("Result", line) for line in headline(run)),
        ("q", f"The false discovery rate among these targets. At most {HIT} is a finding."),
        ("selected", "In the chosen model. Without a small q this is only a suggestion."),
        ("share", "Share of the variance. A product counts for its subject or discrete factor."),
        *(("Caution", caution) for caution in run.about["cautions"]),
        *((name, to_json(value)) for name, value in run.options.items()),
        ("longpkit", run.about["version"]),
    ]
    sheets = {
        "Results": run.table.reset_index(),
        "Variance by term": shares.reset_index(allow_duplicates=True),
        "About": pd.DataFrame(about, columns=["item", "value"]),
    }
    return workbook(sheets)
