"""What a run is to do: the data that it uses, checked settings, and fingerprints of both."""

import json
import warnings
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from longpkit import __version__
from longpkit.core.gp.likelihoods import LIKELIHOODS
from longpkit.core.selection.candidates import Candidates
from longpkit.core.storage import to_json
from longpkit.errors import InputError
from longpkit.io.analysis import Analysis, read_analysis
from longpkit.notes import DataWarning
from longpkit.options import Options
from longpkit.reports.ownership import digest
from longpkit.study.study import Study


@dataclass(frozen=True)
class Plan:
    """All of `whole` is screened, and its `targets` are fitted. `options` are the arguments of
    `select`, with every default spelled out."""

    whole: Study
    targets: list[str]
    options: dict[str, Any]
    inferred: bool
    analysis: Analysis | None

    @cached_property
    def study(self) -> Study:
        """With only the columns in use, since it is sent to workers and saved."""
        used = copy(self.whole)
        used.samples = used.samples[list(dict.fromkeys([used.time, *self.options["covariates"]]))]
        return used

    @property
    def covariates(self) -> list[str]:
        return [name for name in self.options["covariates"] if name != self.study.subject]

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What every fit depends on, apart from its target's own values."""
        study, samples = self.study, self.study.samples
        shared = {
            "longpkit version": __version__,
            "subject": study.subject,
            "time": study.time,
            "samples": fingerprint([list(samples.index), samples.to_dict("list")]),
            # Forward selection breaks ties by this order, which comparing tables would ignore.
            "order of covariates": self.covariates,
        }
        return json.loads(to_json(shared | self.options))

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """By target, a digest of what its own fit depends on."""
        study, found = self.study, {}
        derived = {name: set(study.derived_from.get(name, ())) for name in self.covariates}
        columns = study.targets.to_numpy(float).T
        if self.options["likelihood"] not in ("gaussian", "student"):
            # Size factors and limits are part of the data.
            cells = LIKELIHOODS[self.options["likelihood"]].cells(study, slice(None))
            columns = np.hstack([cells.value, cells.base, cells.side, cells.softness[:, :1]])
        for target, label, values in zip(study.targets, study.labels, columns, strict=True):
            # A missing value has many bit patterns.
            numbers = np.where(np.isnan(values), np.nan, values).astype("<f8").tobytes()
            defines = [name for name, sources in derived.items() if target in sources]
            found[target] = fingerprint([target, label, defines, digest(numbers)])
        return found

    @cached_property
    def screen_stamp(self) -> str:
        """A digest of what the screen depends on."""
        return fingerprint([self.identity, list(self.fingerprints.values())])

    @property
    def ignored(self) -> list[str]:
        """Sentences on the settings of a LonGP project that have no effect here."""
        return self.analysis.ignored if self.analysis else []


def make_plan(
    source: str | Path | Analysis | Study,
    targets: str | Iterable[str] | None,
    options: Mapping[str, Any],
) -> Plan:
    """Read the data and check everything that would fail every target alike."""
    source = read_analysis(source) if isinstance(source, str | Path) else source
    analysis = source if isinstance(source, Analysis) else None
    if analysis:
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # the run shows them
            study, options = analysis.read_study(), analysis.select_options() | dict(options)
    elif isinstance(source, Study):
        study = source
    else:
        raise InputError(
            f"Give an analysis file or a Study, not a {type(source).__name__}. "
            "`longpkit.read_study` makes a Study from tables."
        )
    candidates = Candidates(study, Options(**options))
    wanted = list(study.targets.columns) if targets is None else _ids(study, targets)
    return Plan(study, wanted, candidates.options.spelled_out(), candidates.inferred, analysis)


def fingerprint(value: Any) -> str:
    """A short digest of anything that JSON can hold."""
    return digest(to_json(value).encode())


def _ids(study: Study, names: str | Iterable[str]) -> list[str]:
    """A name with commas is a list, unless a target is called exactly that."""
    wanted, known = [], {*study.targets.columns, *study.labels}
    for name in [names] if isinstance(names, str) else map(str, names):
        wanted += [name] if name in known else [part.strip() for part in name.split(",")]
    ids = [str(study.target(name).name) for name in wanted if name]
    if not ids:
        raise InputError("The list of targets is empty. Name some, or leave it out to run all.")
    return list(dict.fromkeys(ids))
