"""Where the explorer's study came from, so that it can be read again and taken away."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

import longpkit as lk
from longpkit.errors import InputError
from longpkit.io.analysis import SOURCES, Analysis, read_analysis
from longpkit.io.reading import is_analysis_file
from longpkit.io.sources import Source
from longpkit.notes import DataWarning
from longpkit.study.covariates import offered_covariates
from longpkit.study.preparation import Preparation
from longpkit.study.study import Study
from longpkit.study.tidying.layout import Layout
from longpkit.widgets.toolkit.upload import uploads

if TYPE_CHECKING:
    from longpkit.reports.finished_run import Run


class Reading(NamedTuple):
    """How to read a study. A role may be "none", and what is None is worked out.

    `hints` are settings of a `Source`, for every file.
    """

    subject: str | None
    time: str | None
    preparation: Preparation
    layout: Layout
    samples: Source | None
    targets: Source | None
    hints: dict[str, Any]


@dataclass
class Origin:
    """A study, and what is known about its source.

    Attributes:
        options: The keyword arguments of `select` to start from.
        analysis: Reads the study again. None while the study exists only in memory.
        guessed_from: The files from which the analysis was worked out, if it was.
        scratch: Holds the files, if they are copies that will vanish with the panel.
        stamp: The size and date that the files had when they were read.
        code: A Python expression that gives the study, if one does without an analysis.
        prepared: Whether the files hold values that have been prepared already.
        read_anew: Whether this is the study before it, with other roles or preparation.
    """

    name: str
    study: Study
    options: dict[str, Any] = field(default_factory=dict)
    analysis: Analysis | None = None
    guessed_from: Sequence[Path] = ()
    scratch: TemporaryDirectory[str] | None = None
    stamp: Sequence[object] = ()
    run: Run | None = None
    code: str = ""
    prepared: bool = False
    read_anew: bool = False
    note: str = ""

    @property
    def in_files(self) -> bool:
        """Whether the analysis, if there is one, would still read this very study."""
        return self.analysis is not None and self.stamp == _stamp(self.analysis)

    def with_files(self) -> Origin:
        """The same study with an analysis that reads it, written to scratch files if need be."""
        return self if self.in_files else self.as_tables()

    def in_copy(self, analysis: Analysis) -> Origin:
        """The same study, which this analysis reads from other files."""
        stamp = _stamp(analysis)
        return replace(self, analysis=analysis, stamp=stamp, guessed_from=(), scratch=None)

    def as_tables(self) -> Origin:
        """The same study, read from plain tables of its prepared values."""
        study, scratch = self.study, TemporaryDirectory(prefix="longpkit-")
        # Parquet keeps every digit and each column's type, so the copy gives the same results.
        sample = "sample"
        while sample in study.samples or sample in study.targets:
            sample += "_"
        index = pd.Index([f"s{number + 1}" for number in range(len(study.samples))], name=sample)
        samples = study.samples.set_axis(index)
        for name in samples.select_dtypes("category"):  # Only text keeps the order of its levels.
            samples[name] = samples[name].cat.rename_categories(str)
        tables = {
            "samples": samples,
            "targets": _with_limits(study, index),
        }
        if study.labels.astype(bool).any():
            tables["labels"] = study.labels.rename_axis("id").rename("gene").to_frame()
        files: dict[str, Any] = {key: Path(scratch.name) / f"{key}.parquet" for key in tables}
        for key, table in tables.items():
            # Without the copy, pandas warns that a wide table is in pieces.
            table.copy().reset_index().to_parquet(files[key], index=False)
        analysis = Analysis(
            subject=study.subject,
            time=study.time,
            **files,
            layout=Layout(targets_in="columns", sample=sample),
            preparation=as_prepared(study),
            derived_from={name: list(ids) for name, ids in study.derived_from.items()},
        )
        return replace(self.in_copy(analysis), scratch=scratch, prepared=True)

    def read_again(self, how: Reading) -> Origin:
        """The same files as they are now, read in another way."""
        if self.guessed_from:
            return replace(open_files(self.guessed_from, how), read_anew=True)
        before = self if self.analysis else self.as_tables()
        old = before.analysis
        assert old is not None
        subject, time = (None if name == "none" else name for name in (how.subject, how.time))
        covariates = old.covariates
        if covariates is not None:
            dropped = {*old.preparation.events, subject}
            covariates = {k: v for k, v in covariates.items() if k not in dropped}
            covariates |= {name: {} for name in (time, *how.preparation.events) if name}
        analysis = old.replace(
            subject=subject, time=time, preparation=how.preparation, covariates=covariates
        )
        if not before.prepared:
            tables = {"samples": how.samples or old.samples, "targets": how.targets}
            tables = {key: table and table.replace(**how.hints) for key, table in tables.items()}
            analysis = analysis.replace(layout=how.layout, **tables)
        return replace(before._reading(analysis), options={}, read_anew=True)

    def with_column_moved(self, name: str) -> Origin:
        """In one wide table: a target read as a covariate instead, or the other way round."""
        assert self.analysis is not None
        listed = self.analysis.covariates or offered_covariates(self.study)
        covariates = {key: table for key, table in listed.items() if key != name}
        covariates |= {name: {}} if name in self.study.targets else {}
        origin = self._reading(self.analysis.replace(covariates=covariates))
        return replace(origin, options={}, guessed_from=(), read_anew=True)

    def with_settings(self, other: Analysis) -> Origin:
        """The same data under the settings of an analysis whose own files are out of reach."""
        before = self.with_files()
        assert before.analysis is not None
        own = {key: getattr(before.analysis, key) for key in (*SOURCES, "layout")}
        if before.prepared:
            own["preparation"] = before.analysis.preparation
        lost = "The data of that analysis did not come with it"
        try:
            origin = before._reading(other.replace(**own))
        except InputError as error:
            raise InputError(
                f"{lost}, and its settings do not suit the open study. {error} Or upload the "
                "analysis together with its data."
            ) from None
        return replace(
            origin, guessed_from=(), note=f"{lost}, so its settings now apply to {self.name}."
        )

    @property
    def covariates_inferred(self) -> bool:
        """Whether nobody has said which covariates to use."""
        listed = self.options.get("covariates") or self.study.covariates
        return bool(self.guessed_from) or not listed

    @property
    def cautions(self) -> list[str]:
        """What the user should know before looking at any fit."""
        first, more = self.study.warnings[:3], self.study.warnings[3:]
        if more or (self.analysis and self.analysis.ignored):
            first.append("There are more notes on this study under Data.")
        return [*filter(None, [self.note]), *first]

    def _reading(self, analysis: Analysis) -> Origin:
        origin = _from_analysis(analysis, self.name)
        return replace(
            origin, guessed_from=self.guessed_from, scratch=self.scratch, prepared=self.prepared
        )


def open_source(source: Any = None) -> Origin:
    """From nothing (the demo), a Study, an Analysis, a Run, or one or several paths."""
    if source is None:
        note = "The files that you uploaded are kept under Data." * bool(uploads())
        return Origin("Demo study (simulated)", lk.demo_study(), code="lk.demo_study()", note=note)
    if isinstance(source, Study):
        return Origin("Your study", source)
    if isinstance(source, Analysis):
        return _from_analysis(source, source.samples.file.name)
    if isinstance(source, str | os.PathLike):
        return open_files([Path(source)])
    if isinstance(source, list | tuple) and all(isinstance(s, str | os.PathLike) for s in source):
        return open_files([Path(path) for path in source]) if source else open_source()
    if isinstance(source, lk.Run):
        folder = source.folder.resolve()
        code, name = f"lk.open_run({str(folder)!r}).study", f"{folder.name} (a finished run)"
        return Origin(name, source.study, dict(source.options), run=source, code=code)
    raise InputError(
        f"The explorer cannot open this {type(source).__name__}. Give it a Study, such as "
        "lk.read_study(table, subject=..., time=...) returns, or the path of a file or of a run."
    )


def open_files(paths: Sequence[Path], how: Reading | None = None) -> Origin:
    """From a run's folder, an analysis.toml, a LonGP project, or up to three tables."""
    from longpkit.io.guess import guess_analysis

    paths = [path.expanduser().absolute() for path in paths]
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or folder {path}. Check the path.")
    if paths[0].is_dir():
        return open_source(lk.open_run(paths[0]))
    if settings := settings_file(paths):
        analysis = read_analysis(settings)
        return _from_analysis(analysis, analysis.samples.file.name)
    given = how._asdict() if how else {}
    hints = given.pop("hints", {})
    named = {k: given[k].replace(**hints) for k in ("samples", "targets") if given.get(k)}
    own = {table.file: table.replace(sheet=None) for table in named.values()}
    sources = [own.get(path, Source(file=path, **hints)) for path in paths]
    with _quiet():
        analysis, study = guess_analysis(sources, **(given | named))
    name = ", ".join(path.name for path in paths)
    return Origin(name, study, analysis.select_options(), analysis, paths, stamp=_stamp(analysis))


def settings_file(paths: Sequence[Path]) -> Path | None:
    """The analysis.toml or the LonGP parameter file among these, if there is one."""
    return next(filter(is_analysis_file, paths), None)


def settings_alone(paths: Sequence[Path]) -> Analysis | None:
    """The analysis among these files, if the data that it names are not to be found."""
    if (file := settings_file(paths)) is None or file.suffix.lower() != ".toml":
        return None
    analysis = read_analysis(file)
    sources = [getattr(analysis, key) for key in SOURCES]
    return None if all(source.file.exists() for source in sources if source) else analysis


def _from_analysis(analysis: Analysis, name: str) -> Origin:
    with _quiet():
        stamp, study = _stamp(analysis), analysis.read_study()
    return Origin(name, study, analysis.select_options(), analysis, stamp=stamp)


def as_prepared(study: Study) -> Preparation:
    """The settings under which a study's own values are read as they are."""
    counted = study.preparation.model_dump(include={"exposure", "trials"}, exclude_none=True)
    return Preparation.model_validate(counted | {"log": "none", "logged": study.unit or None})


def _with_limits(study: Study, index: pd.Index) -> pd.DataFrame:
    """The targets, with the cells beyond a limit written as a table has them."""
    targets = study.targets.set_axis(index).astype(dict.fromkeys(study.censored["target"], str))
    for cell in study.censored.to_dict("records"):
        limit = "LOD" if pd.isna(cell["limit"]) else repr(cell["limit"])
        sign = "<" if cell["side"] == "below" else ">"
        targets.at[index[cell["row"]], cell["target"]] = sign + limit
    return targets


def _stamp(analysis: Analysis) -> list[object]:
    files = [source.file for key in SOURCES if (source := getattr(analysis, key))]
    return [file.exists() and (file.stat().st_size, file.stat().st_mtime_ns) for file in files]


@contextmanager
def _quiet() -> Iterator[None]:
    """The panel shows a study's warnings itself."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        yield
