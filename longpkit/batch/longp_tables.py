"""The tables that users of the original LonGP read, from finished selections."""

import io
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from longpkit.core.selection.chosen import Selection
from longpkit.io.analysis import Analysis
from longpkit.notes import DataWarning
from longpkit.reports.ownership import check_ours, write_ours
from longpkit.reports.spreadsheets import workbook

WORKBOOK, SHARES = "finalResult.xlsx", "varExplained.txt"
PER_TARGET = ("summary.txt", "rawData.pred.txt", "rawData.pred.std.txt")
_FLAGS = {"converged": 2, "doubtful": 1}


def check_longp_folder(folder: str | Path, analysis: Analysis) -> None:
    """Refuse a folder in which the tables would replace files that longpkit did not write."""
    _our_files(Path(folder), len(_target_ids(analysis)))


def write_longp_tables(
    folder: str | Path, analysis: Analysis, selections: Iterable[tuple[str, Selection]]
) -> None:
    """Write finalResult.xlsx, varExplained.txt and Results/<targetID>/ for (id, result) pairs.

    `targetID` is a target's position in the whole data, from 1. As in the original, a target
    without a result has the model `none` and an empty line of shares.
    """
    folder, targets = Path(folder), _target_ids(analysis)
    before = _our_files(folder, len(targets))
    covariates = list(dict.fromkeys([*(analysis.covariates or ()), str(analysis.subject)]))
    rows = {t: [i, t, "none", 0, *[0] * len(covariates)] for i, t in enumerate(targets, 1)}
    shares = dict.fromkeys(targets, "")
    files: dict[str, bytes] = {}
    for target, result in selections:
        fit, number = result.fit, rows[target][0]
        model = "model 0 ~ " + "+".join(term.name for term in fit.model.terms)
        chosen = [int(name in result.selected) for name in covariates]
        rows[target] = [number, target, model, _FLAGS.get(fit.convergence, 0), *chosen]
        shares[target] = "\t".join(f"{share:.1%}" for share in fit.variance_explained)
        parts = fit.components
        contents = (
            f"final variables: {','.join(result.selected)}\nfinal model: {model}\n".encode(),
            _columns(np.vstack([parts["mean"], parts["residual"]])),
            _columns(parts["sd"].to_numpy()),
        )
        files |= zip((f"Results/{number}/{name}" for name in PER_TARGET), contents, strict=True)
    header = ["targetID", "targetName", "modelName", "convergeFlag", *covariates]
    files[WORKBOOK] = workbook({"Sheet": pd.DataFrame(list(rows.values()), columns=header)})
    files[SHARES] = "".join(f"{line}\n" for line in shares.values()).encode()
    write_ours(folder, files)
    for name in before - files.keys():
        (folder / name).unlink()


def _target_ids(analysis: Analysis) -> list[str]:
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return list(analysis.read_study().targets.columns)


def _columns(terms: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.savetxt(buffer, terms.T, fmt="%.6g", delimiter="\t")
    return buffer.getvalue()


def _our_files(folder: Path, targets: int) -> list[str]:
    names = [f"Results/{i + 1}/{name}" for i in range(targets) for name in PER_TARGET]
    return check_ours(folder, [WORKBOOK, SHARES, *names])
