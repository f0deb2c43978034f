"""Data in any shape in, a Study out."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from longpkit.io.analysis import read_analysis
from longpkit.io.assembly import assemble_study
from longpkit.study.preparation import Preparation
from longpkit.study.study import Study
from longpkit.study.tidying.layout import Layout


def read_study(
    samples: Any,
    targets: Any = None,
    *,
    subject: str | None = None,
    time: str | None = None,
    labels: Any = None,
    covariates: Mapping[str, Any] | Iterable[str] | None = None,
    preparation: Preparation | Mapping[str, Any] | None = None,
    layout: Layout | Mapping[str, Any] | None = None,
    derived_from: Mapping[str, Iterable[str]] | None = None,
) -> Study:
    """Read a study from one wide or long table, or from a sample sheet and a matrix.

    Args:
        samples, targets: Each a path, a table such as `{"file": ..., "sheet": ...}`, a DataFrame,
            an xarray object or an AnnData. `samples` alone can also be an analysis.toml or the
            input.para.txt of a LonGP project.
        subject, time: The columns that tell whose sample it is and when it was taken. Leave
            out the subject if each gave one sample, and the time if the design has no clock.
        labels: Gene names: a table of ids and names, or a mapping.
        covariates: Their names, or their names with kernels. In one wide table, the other numeric
            columns are the targets.
        preparation: Logs, a minimum observed share and times since events; see `Preparation`.
        layout: Hints for tables whose layout cannot be told: `targets_in`, `sample`, `target`,
            `value` and `match`.
        derived_from: For each covariate that was computed from targets, those targets.
    """
    given: dict[str, Any] = {"subject": subject, "time": time, "labels": labels}
    given |= {"covariates": covariates, "preparation": preparation, "layout": layout}
    given |= {"derived_from": derived_from, "targets": targets}
    if is_analysis_file(samples):
        changes = {key: value for key, value in given.items() if value is not None}
        return read_analysis(samples).replace(**changes).read_study()
    return assemble_study(samples, **given)


def is_analysis_file(path: Any) -> bool:
    """Whether this is the path of an analysis.toml or of a LonGP parameter file."""
    if not isinstance(path, str | os.PathLike):
        return False
    return Path(path).name.lower().endswith((".toml", "para.txt"))
