"""A finished run, opened without refitting anything."""

import json
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longpkit.core.selection.chosen import Selection
from longpkit.core.storage import FORMAT_VERSION, load, pack_frame, unpack_frame
from longpkit.errors import InputError, unknown
from longpkit.files import saved_bytes
from longpkit.notes import DataWarning
from longpkit.reports import run_files
from longpkit.reports.findings import HIT, describe, headline
from longpkit.reports.html import fill
from longpkit.reports.run_files import OK
from longpkit.study.study import Study


@dataclass(eq=False, repr=False)
class Run:
    """The results of a whole study.

    Attributes:
        dataset: Everything by target, covariate and term, as saved in results.nc. Its targets are
            the set that the q-values refer to.
    """

    folder: Path
    dataset: xr.Dataset

    @cached_property
    def about(self) -> dict[str, Any]:
        """The design, the settings, notes on the data, and fingerprints."""
        return json.loads(self.dataset.attrs["about"])

    @property
    def options(self) -> dict[str, Any]:
        """The arguments with which `select(run.study, target, **options)` repeats a fit."""
        return self.about["options"]

    @property
    def targets(self) -> list[str]:
        """The ids of the targets, in the order of `table`."""
        return list(self.table.index)

    @cached_property
    def covariates(self) -> list[str]:
        """The names of the covariates that `table` has columns for."""
        return self.dataset["covariate"].data.tolist()

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per target: `label`, `status`, `model`, convergence, and for each covariate
        `selected_<name>`, `q_<name>`, `p_<name>`, `share_<name>` and `shape_<name>`."""
        data = self.dataset
        first = ("label", "status", "model", "convergence", "rhat", "ess", "samples")
        columns = {name: data[name].data for name in first}
        inclusion = ["inclusion"] if self.options["method"] == "inclusion" else []
        for kind in ["selected", "q", "p", *inclusion, "share", "shape"]:
            names = data[data[kind].dims[1]].data
            columns |= {f"{kind}_{n}": v for n, v in zip(names, data[kind].data.T, strict=True)}
        return pd.DataFrame(columns, pd.Index(data["target"].data.tolist(), name="target"))

    @property
    def failures(self) -> dict[str, str]:
        """The reason for each target whose fit or report failed."""
        return self.table["status"][self.table["status"] != OK].to_dict()

    @cached_property
    def tested(self) -> dict[str, int]:
        """By covariate, how many targets its q-values are computed over."""
        return {name: int(self.table[f"p_{name}"].count()) for name in self.covariates}

    def hits(self, covariate: str | None = None, q: float = HIT) -> pd.DataFrame:
        """The rows of `table` with at most this q-value for a covariate, or for any; best first."""
        if covariate is not None and covariate not in self.covariates:
            raise unknown("covariate", covariate, self.covariates)
        names = self.covariates if covariate is None else [covariate]
        best = {k: self.table[[f"{k}_{name}" for name in names]].min(axis=1) for k in "qp"}
        ranked = pd.DataFrame(best).sort_values(["q", "p"])
        return self.table.loc[ranked.index[ranked["q"] <= q]]

    def load(self, target: str) -> Selection:
        """One target's saved selection, with its fit."""
        return load(run_files.fit_path(self.folder, self.context(target)["file"]))

    def finding(self, target: str) -> list[str]:
        """What was found for one target, in plain sentences as firm as its q-values allow."""
        return describe(self.load(target), self.context(target))

    def report_path(self, target: str) -> Path | None:
        """One target's HTML report, if it has one."""
        path = run_files.report_path(self.folder, self._files[self._row(target)])
        return path if path.is_file() else None

    @cached_property
    def study(self) -> Study:
        """The prepared data of this run's targets, with the columns that the run used."""
        stored = _read(self.folder / run_files.STUDY)
        samples, about = unpack_frame(stored), self.about
        values = pd.DataFrame(stored["values"].data, samples.index, stored["target"].data)
        roles = {key: about[key] for key in ("subject", "time")}
        labels = stored["label"].data.tolist()
        as_stored = {"log": "none", "ids_within": "none"}
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # the run gave them
            study = Study(samples, values, **roles, labels=labels, preparation=as_stored)
        study.derived_from = {k: tuple(v) for k, v in about["derived_from"].items() if v}
        return study

    def context(self, target: str) -> dict[str, Any]:
        """What a target's report needs to know of the run, as plain values."""
        row, data = self._row(target), self.dataset.variables
        if not data["model"].data[row]:
            raise InputError(f"{target!r} was not fitted. {data['status'].data[row]}")
        evidence = {}
        for kind in "pq":
            pairs = zip(self.covariates, data[kind].data[row].tolist(), strict=True)
            evidence[kind] = {name: value for name, value in pairs if not np.isnan(value)}
        shared = ("data_files", "cautions", "settings_fingerprint", "set_fingerprint")
        return {
            "file": self._files[row],
            "fingerprint": str(data["fingerprint"].data[row]),
            "tested": self.tested,
            "shapes": dict(zip(self.covariates, data["shape"].data[row].tolist(), strict=True)),
            **evidence,
            **{key: self.about[key] for key in shared},
        }

    def __repr__(self) -> str:
        return "\n".join(headline(self))

    def _repr_html_(self) -> str:
        return fill("run.html.j2", lines=headline(self), index=self.folder / run_files.INDEX)

    @cached_property
    def _files(self) -> list[str]:
        return self.dataset["file"].data.tolist()

    def _row(self, target: str) -> int:
        if target in self.table.index:
            return int(self.table.index.get_loc(target))
        labelled = np.flatnonzero(self.table["label"] == target)
        if len(labelled) != 1 or not target:
            raise unknown("target in this run called", target, self.targets)
        return int(labelled[0])


def open_run(folder: str | Path) -> Run:
    """Open the folder that `longpkit run` or `longpkit.run` wrote."""
    folder = Path(folder).expanduser().absolute()
    if (folder / run_files.MANIFEST).is_file() and not (folder / run_files.DATASET).is_file():
        raise InputError(f"The run in {folder} has not finished. Run it again to resume it.")
    if not (folder / run_files.DATASET).is_file():
        raise InputError(f"{folder} is not the folder of a run: it has no {run_files.DATASET}.")
    return Run(folder, _read(folder / run_files.DATASET))


def study_dataset(study: Study) -> xr.Dataset:
    """What `Run.study` reads."""
    stored = pack_frame(study.samples).assign(
        values=(("sample", "target"), study.targets.to_numpy(float)),
        label=("target", study.labels.to_numpy(object)),
        target=study.targets.columns.to_numpy(object),
    )
    return stored.assign_attrs(longpkit_kind="run", format_version=FORMAT_VERSION)


def netcdf_bytes(dataset: xr.Dataset) -> bytes:
    """The content of a NetCDF file."""
    return saved_bytes(lambda path: dataset.to_netcdf(path, engine="h5netcdf"))


def _read(path: Path) -> xr.Dataset:
    try:
        dataset = xr.load_dataset(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged. Run again to rewrite it.") from error
    if dataset.attrs.get("longpkit_kind") != "run":
        raise InputError(f"{path} was not written by `longpkit run`.")
    run_files.check_format(dataset.attrs["format_version"], path)
    return dataset
