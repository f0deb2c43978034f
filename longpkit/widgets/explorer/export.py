"""Taking the work away: Python code, analysis.toml with its data, and a report."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import longpkit as lk
from longpkit.files import new_folder, zipped
from longpkit.io.analysis import SOURCES, Analysis
from longpkit.options import Selecting
from longpkit.reports.scripts import fit_call, python_call, select_call
from longpkit.widgets.explorer.choices import Choices
from longpkit.widgets.explorer.origin import Origin
from longpkit.widgets.explorer.state import Result, Shown, fit_of, is_selection

SETTINGS_FILE = "analysis.toml"


def file_stem(*parts: str) -> str:
    """A name that every file system takes."""
    return re.sub(r"[^\w-]+", "_", "-".join(parts))[:100]


def runnable(origin: Origin, choices: Choices) -> Origin:
    """The origin, with files that give the same targets under these choices."""
    # In a lone table, a numeric column that is no longer a covariate would turn into a target.
    numeric = origin.study.samples[list(choices.left_out)].select_dtypes("number")
    if origin.analysis is not None and origin.analysis.targets is None and numeric.size:
        return origin.as_tables()
    return origin.with_files()


def analysis_for(files: Analysis, choices: Choices) -> Analysis:
    """The analysis that reads these files and selects with these choices."""
    options = choices.options()
    return files.replace(
        covariates=options["covariates"],
        priors=options.get("priors", {}),
        seed=options["seed"],
        preset=options.get("preset"),
        selection={k: v for k, v in options.items() if k in Selecting.model_fields},
    )


def copy_data(analysis: Analysis, folder: Path) -> Analysis:
    """Copy the data files into an empty folder, and return the analysis that reads the copies."""
    sources = {key: source for key in SOURCES if (source := getattr(analysis, key))}
    copies: dict[Path, Path] = {}
    for key, source in sources.items():
        if source.file not in copies:
            name = source.file.name
            copies[source.file] = folder / (f"{key}-{name}" if (folder / name).exists() else name)
            shutil.copyfile(source.file, copies[source.file])
    return analysis.replace(**{k: s.replace(file=copies[s.file]) for k, s in sources.items()})


def write_bundle(origin: Origin, choices: Choices, folder: Path) -> Path:
    """Write analysis.toml and its data into an empty folder, which can then be moved anywhere."""
    origin = runnable(origin, choices)
    assert origin.analysis is not None
    analysis = analysis_for(copy_data(origin.analysis, folder), choices)
    (folder / SETTINGS_FILE).write_text(analysis.to_toml(folder), encoding="utf-8")
    return folder / SETTINGS_FILE


def zipped_bundle(origin: Origin, choices: Choices) -> bytes:
    """`write_bundle` as a zip archive."""
    with TemporaryDirectory() as folder:
        write_bundle(origin, choices, Path(folder))
        return zipped({file.name: file.read_bytes() for file in sorted(Path(folder).iterdir())})


class Keeper:
    """Gives exports lasting files to point at. Data that has none is copied out, once."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._copy: Analysis | None = None
        self.folder: Path | None = None

    @property
    def needs_copy(self) -> bool:
        origin = self._origin
        return not self._has_copy and (not origin.in_files or bool(origin.scratch))

    def files(self, choices: Choices | None = None) -> Analysis:
        """An analysis that reads the study, and still does with the covariates of `choices`."""
        origin = self._origin
        if self._copy and self._has_copy:
            origin = origin.in_copy(self._copy)
        origin = origin.with_files() if choices is None else runnable(origin, choices)
        assert origin.analysis is not None
        if origin.scratch is None:
            return origin.analysis
        self.folder = new_folder(Path.cwd(), "longpkit-data")
        self._copy = copy_data(origin.analysis, self.folder)
        return self._copy

    @property
    def _has_copy(self) -> bool:
        return self._copy is not None and self._copy.samples.file.exists()

    def toml(self, choices: Choices) -> str:
        """analysis.toml with full paths, so that it runs from wherever the browser saves it."""
        return analysis_for(self.files(choices), choices).to_toml(None)

    def code(self, result: Result, choices: Choices, screening: Mapping[str, Any]) -> str:
        """A script that reads the data and gives this very result. `screening` has the arguments
        of the screen, unless that is a run's."""
        reading = f"study = {self._origin.code}" if self._origin.code else _reading(self.files())
        fit = fit_of(result)
        if screened := fit.screened is not None:
            stored = f"screen = {self._origin.code.removesuffix('.study')}.screen"
            reading += "\n" + (
                python_call("screen = lk.screen", "study", **screening) if screening else stored
            )
        fitting = (
            select_call(fit.target, choices.options(), screened)
            if is_selection(result)
            else fit_call(fit)
        )
        return f"import longpkit as lk\n\n{reading}\n{fitting}\nprint(result)\n"


def report(shown: Shown) -> bytes:
    """The target's HTML report, as `longpkit run` writes it."""
    with TemporaryDirectory() as folder:
        lk.write_report(shown.result, path := Path(folder) / "report.html", context=shown.context)
        return path.read_bytes()


def _reading(analysis: Analysis) -> str:
    fields = {"subject", "time", "layout", "preparation", "derived_from", *SOURCES}
    options = analysis.model_dump(include=fields, mode="json", exclude_defaults=True)
    for key in options.keys() & set(SOURCES):
        options[key]["file"] = str(getattr(analysis, key).file.absolute())
        options[key] = options[key] if len(options[key]) > 1 else options[key]["file"]
    if analysis.targets is None and analysis.covariates:
        options["covariates"] = list(analysis.covariates)
    return python_call("study = lk.read_study", None, **options)
