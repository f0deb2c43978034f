"""A finished run, opened without refitting anything."""

import json
import warnings
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longpkit.core.gp.effects import COLUMNS, HIT
from longpkit.core.screen.screened import Screen
from longpkit.core.selection.chosen import Selection
from longpkit.core.storage import FORMAT_VERSION, load, pack_frame, to_json, unpack_frame
from longpkit.errors import InputError, unknown
from longpkit.notes import DataWarning, count
from longpkit.reports import run_files
from longpkit.reports.findings import describe
from longpkit.reports.html import fill
from longpkit.reports.run_files import OK, SCREENED
from longpkit.study.measurement import Measurement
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
        """With these, `select(run.study, target, screen=run.screen, **options)` repeats a fit."""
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

    @cached_property
    def effects(self) -> pd.DataFrame:
        """A row per target and covariate, as in effects.csv."""
        stored = [name for name in COLUMNS[2:] if name in self.dataset]
        rows = self.dataset[stored].to_dataframe(["target", "covariate"]).reset_index()
        return rows.mask(rows == "").reindex(columns=COLUMNS).infer_objects()

    @cached_property
    def screen(self) -> Screen | None:
        """The screen that the fits learned from. Runs in format 1 have none."""
        return load(self.folder / run_files.SCREEN) if "pooled" in self.about else None

    @cached_property
    def gene_sets(self) -> pd.DataFrame | None:
        """If the run was given gene sets: the test of each that holds a finding."""
        if "gene_sets" not in self.dataset.attrs:
            return None
        return unpack_frame(xr.Dataset(attrs={"table": self.dataset.attrs["gene_sets"]}))

    @property
    def headline(self) -> list[str]:
        """The run in a few lines: its size, and what was found for each covariate."""
        table, fitted = self.table, int((self.table["model"] != "").sum())
        failed = f", {len(self.failures):,} failed" if self.failures else ""
        some = f", {fitted:,} fitted" if (table["status"] == SCREENED).any() else ""
        lines = [f"{count(len(table), 'target')}{some}{failed}."]
        for name in self.covariates:
            found = f"{count(int((table[f'q_{name}'] <= HIT).sum()), 'finding')} at q <= {HIT}"
            if self.options["covariates"][name]["force"]:
                lines.append(f"{name}: always included, so not tested.")
            else:
                found = found if table[f"q_{name}"].count() else "no q-values"
                chosen = f"; selected for {table[f'selected_{name}'].sum():,}" * bool(fitted)
                lines.append(f"{name}: {found}{chosen}.")
        return lines

    @property
    def failures(self) -> dict[str, str]:
        """The reason for each target whose fit or report failed."""
        return self.table["status"][~self.table["status"].isin([OK, SCREENED])].to_dict()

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
        name = self._files[self._row(target)]
        path = run_files.report_path(self.folder, name)
        return path if name and path.is_file() else None

    @cached_property
    def study(self) -> Study:
        """The prepared data of the targets that were fitted, with the columns that the run used."""
        stored = _read(self.folder / run_files.STUDY)
        samples, about = unpack_frame(stored), self.about
        if not stored.sizes["target"]:
            raise InputError("This run has fitted nothing, so it holds no data. Open the study.")
        values = pd.DataFrame(stored["values"].data, samples.index, stored["target"].data)
        roles = {key: about[key] for key in ("subject", "time")}
        labels = stored["label"].data.tolist()
        as_stored = {"log": "none", "ids_within": "none"}
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # the run gave them
            study = Study(samples, values, **roles, labels=labels, preparation=as_stored)
        study.unit = about.get("unit", "")
        if "measurement" in stored.attrs:
            study.measurement = Measurement.from_table(json.loads(stored.attrs["measurement"]))
            marked = pd.DataFrame(json.loads(stored.attrs["censored"]))
            study.censored = marked.astype({"row": int, "limit": float})
        study.notes, study.warnings = [*about["cautions"], *about["notes"]], about["cautions"]
        study.derived_from = {k: tuple(v) for k, v in about["derived_from"].items() if v}
        return study

    def context(self, target: str) -> dict[str, Any]:
        """What a target's report needs to know of the run, as plain values."""
        row, data = self._row(target), self.dataset.variables
        if not data["model"].data[row]:
            why = data["status"].data[row].replace(SCREENED, "Run again with it among the targets.")
            raise InputError(f"{target!r} was not fitted. {why}")
        evidence = {}
        for kind in "pq":
            pairs = zip(self.covariates, data[kind].data[row].tolist(), strict=True)
            evidence[kind] = {name: value for name, value in pairs if not np.isnan(value)}
        shared = ("data_files", "cautions", "settings_fingerprint", "set_fingerprint")
        return {
            "file": self._files[row],
            "fingerprint": str(data["fingerprint"].data[row]),
            "tested": self.tested,
            **evidence,
            **{key: self.about[key] for key in shared},
        }

    def __repr__(self) -> str:
        return "\n".join(self.headline)

    def _repr_html_(self) -> str:
        return fill("run.html.j2", lines=self.headline, index=self.folder / run_files.INDEX)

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


def study_dataset(study: Study, targets: list[str]) -> xr.Dataset:
    """What `Run.study` reads."""
    stored = pack_frame(study.samples).assign(
        values=(("sample", "target"), study.targets[targets].to_numpy(float)),
        label=("target", study.labels[targets].to_numpy(object)),
        target=np.array(targets, object),
    )
    return stored.assign_attrs(
        longpkit_kind="run",
        format_version=FORMAT_VERSION,
        measurement=to_json(asdict(study.measurement)),
        censored=to_json(study.censored[study.censored["target"].isin(targets)].to_dict("list")),
    )


def _read(path: Path) -> xr.Dataset:
    try:
        dataset = xr.load_dataset(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged. Run again to rewrite it.") from error
    if dataset.attrs.get("longpkit_kind") != "run":
        raise InputError(f"{path} was not written by `longpkit run`.")
    run_files.check_format(dataset.attrs["format_version"], path)
    return dataset
