"""analysis.toml: one description of an analysis for Python, the explorer and the command line."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import Field, field_validator, model_validator

from longpkit.errors import InputError
from longpkit.io.assembly import assemble_study
from longpkit.io.cells.text import read_text
from longpkit.io.longp.project import project_settings
from longpkit.io.sources import Source
from longpkit.io.toml_writer import write_analysis
from longpkit.options import Preset, Seed, Selecting
from longpkit.settings import Settings
from longpkit.study.covariates import as_tables
from longpkit.study.preparation import Preparation
from longpkit.study.study import Study
from longpkit.study.tidying.layout import Layout

SOURCES = ("samples", "targets", "labels")


_TABLES: dict[str, type[Settings]] = {
    "layout": Layout,
    "preparation": Preparation,
    "selection": Selecting,
}


class Analysis(Settings):
    """The data, its preparation and the models to consider. `replace` makes a changed copy."""

    subject: str | None = None
    time: str | None = None
    samples: Source
    targets: Source | None = None
    labels: Source | None = None
    seed: Seed | None = None
    preset: Preset = None
    covariates: dict[str, dict[str, Any]] | None = None
    priors: dict[str, dict[str, Any]] = Field(default={})
    derived_from: dict[str, list[str]] = Field(default={})
    layout: Layout = Field(default_factory=Layout)
    preparation: Preparation = Field(default_factory=Preparation)
    selection: Selecting = Field(default_factory=Selecting)
    # Only an analysis read from a LonGP project has these two.
    from_longp: bool = Field(default=False, exclude=True)
    ignored: list[str] = Field(default=[], exclude=True)

    @field_validator("covariates", mode="before")
    @classmethod
    def _as_tables(cls, covariates: Any) -> Any:
        return as_tables(covariates or None) if isinstance(covariates, dict) else covariates

    @model_validator(mode="before")
    @classmethod
    def _in_their_tables(cls, values: Any) -> Any:
        """A line added at the end of a TOML file lands in whichever table comes last."""
        if isinstance(table := values.get("selection"), dict) and "preset" in table:
            rest = {key: value for key, value in table.items() if key != "preset"}
            values = values | {"preset": table["preset"], "selection": rest}
        for home, kind in _TABLES.items():
            others = [values, *(values.get(name) for name in _TABLES if name != home)]
            for table in (table for table in others if isinstance(table, dict)):
                for key in table.keys() & kind.model_fields.keys():
                    raise InputError(f"Move `{key}` to just below the line [{home}].")
        return values

    def read_study(self) -> Study:
        """Read and prepare the data."""
        return assemble_study(
            self.samples,
            self.targets,
            subject=self.subject,
            time=self.time,
            labels=self.labels,
            covariates=self.covariates,
            layout=self.layout,
            preparation=self.preparation,
            derived_from=self.derived_from,
        )

    def select_options(self) -> dict[str, Any]:
        """What was set, as keyword arguments for `select(study, target, **options)`."""
        options = self.model_dump(include={"covariates", "priors", "seed", "preset"})
        options |= self.selection.model_dump(exclude_unset=True)
        return {key: value for key, value in options.items() if value not in (None, {})}

    def to_toml(self, folder: str | Path | None = ".", notes: Iterable[str] = ()) -> str:
        """The text of a commented analysis.toml that is to be saved in `folder`.

        With None for a folder, its paths are absolute. `notes` become comments at the top.
        """
        return write_analysis(self, None if folder is None else Path(folder), notes)


def read_analysis(path: str | Path) -> Analysis:
    """Read an analysis.toml, or the parameter file of a LonGP project."""
    path = Path(path).expanduser().absolute()
    text = read_text(path, limit="bytes of settings")
    if path.suffix.lower() != ".toml" and re.search(r"^\s*(inputX|varIndex) ?=", text, re.M):
        settings = project_settings(path)
    else:
        settings = _toml(text, path.name)
    try:
        analysis = Analysis(**settings)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    if analysis.from_longp:
        return analysis
    sources = {key: source for key in SOURCES if (source := getattr(analysis, key))}
    return analysis.replace(**{key: _beside(path, source) for key, source in sources.items()})


def _toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = "Text needs straight quotation marks, and paths need forward slashes."
        raise InputError(f"{name} is not an analysis.toml: {error}. {hint}") from None


def _beside(path: Path, source: Source) -> Source:
    file = Path(PureWindowsPath(source.file).as_posix())  # This reads either kind of slash.
    return source.replace(file=path.parent / file.expanduser())
