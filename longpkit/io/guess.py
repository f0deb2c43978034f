"""A first analysis, worked out from the data alone."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from longpkit.errors import InputError
from longpkit.files import write_whole
from longpkit.io.analysis import Analysis
from longpkit.io.cells.workbooks import unpacking_once
from longpkit.io.roles import settle_roles
from longpkit.io.shapes import arrays
from longpkit.io.shapes.parts import first_rows, sort_tables
from longpkit.io.sources import Source
from longpkit.notes import DataWarning
from longpkit.study.covariates import infer_covariates
from longpkit.study.preparation import Preparation
from longpkit.study.study import Study
from longpkit.study.tidying.layout import Layout


@unpacking_once()
def guess_analysis(
    paths: Iterable[str | Path | Source],
    subject: str | None = None,
    time: str | None = None,
    preparation: Any = None,
    layout: Any = None,
    samples: Source | None = None,
    targets: Source | None = None,
) -> tuple[Analysis, Study]:
    """Work out the tables' parts, the columns' roles and the kernels, and read the study.

    `paths` are one table, one workbook, or a sample sheet, a matrix and perhaps gene names.
    The subject or the time is "none" if the study has no such column. `samples` and `targets`
    say which of the tables those are, where that cannot be told.
    """
    subject, time = ("" if name == "none" else name for name in (subject, time))
    sources = [p if isinstance(p, Source) else Source(file=Path(p).absolute()) for p in paths]
    is_array = len(sources) == 1 and sources[0].file.suffix.lower() in arrays.ARRAY_FILES
    samples, targets, labels = (
        (sources[0], None, None)
        if is_array
        else sort_tables(sources, subject, time, samples, targets)
    )
    if not (subject and time):
        table = arrays.sample_table(samples.file) if is_array else first_rows(samples)
        subject, time = settle_roles(table, subject, time, str(samples))
    analysis = Analysis(
        subject=subject,
        time=time,
        samples=samples,
        targets=targets,
        labels=labels,
        preparation=Preparation.of(preparation),
        layout=Layout.of(layout),
    )
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        study = analysis.read_study()
    return analysis.replace(covariates=infer_covariates(study)), study


def start_analysis(
    paths: Iterable[Path], output: Path, subject: str | None, time: str | None, settings: list[str]
) -> tuple[Study, Path]:
    """Write a new analysis.toml. `settings` are preparation and layout settings as `key=value`."""
    output = output if output.suffix and not output.is_dir() else output / "analysis.toml"
    if output.exists():
        raise InputError(f"{output} already exists. Move it away, or name another file with -o.")
    given: dict[str, Any] = {}
    for setting in settings:
        key, _, value = (part.strip() for part in setting.partition("="))
        if key.startswith("events."):
            given.setdefault("events", {})[key.removeprefix("events.")] = value
        else:
            given[key] = value
    layout = {key: given.pop(key) for key in Layout.model_fields if key in given}
    analysis, study = guess_analysis(paths, subject, time, given, layout)
    # With the level that is on written out, a contrast is turned round by changing one word.
    covariates = {
        name: table | ({"on": study.design[name].levels[-1]} if table["kernel"] == "binary" else {})
        for name, table in (analysis.covariates or {}).items()
    }
    text = analysis.replace(covariates=covariates).to_toml(output.parent, notes=study.notes)
    write_whole(output, text.encode())
    return study, output
