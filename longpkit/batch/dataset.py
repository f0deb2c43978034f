"""The screen and all targets' records as one dataset."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longpkit import __version__
from longpkit.batch.folder import Record
from longpkit.batch.plan import Plan, fingerprint
from longpkit.core.gp.effects import COLUMNS, POINTS
from longpkit.core.gp.model.terms import NOISE
from longpkit.core.screen.screened import NOISY, Screen
from longpkit.core.storage import FORMAT_VERSION, to_json
from longpkit.reports.curve_shapes import shape_of
from longpkit.reports.run_files import OK, SCREENED

_FOLDERS = re.compile(r"""(?<![^\s'"(])(?:~|[A-Za-z]:)?[\\/]+(?:[^\s'"\\/]+[\\/]+)+""")
_MEANINGS = {
    "status": "ok; screened, if it was not fitted; or why it failed",
    "file": "the name of the target's files in fits/ and reports/",
    "fingerprint": "a digest of the target's values",
    "rhat": "the largest R-hat",
    "ess": "the smallest bulk effective sample size",
    "samples": "how many samples have a value",
    "sd": "the standard deviation of the target",
    "q": "the false discovery rate at which the covariate is a hit, among these targets",
    "inclusion": "the posterior probability that the covariate matters",
    "share": "share of the variance; a product counts for its subject or discrete factor",
    "effect": "the covariate's curve, or the difference between its levels, in the target's units",
    "axis": "the values of `over` along which `effect` runs",
}


def make_dataset(
    plan: Plan,
    screen: Screen,
    records: Mapping[str, Record],
    failures: Mapping[str, str],
    files: Mapping[str, str],
) -> xr.Dataset:
    """A row for each of the study's targets: its effects, and its fit if it has one."""
    covariates, study = plan.covariates, plan.study
    targets = list(study.targets.columns)
    rows = [records.get(target, {}) for target in targets]
    fitted = np.array([bool(row) for row in rows])
    sources = list(dict.fromkeys([*covariates, study.subject, NOISE]))
    terms = {term for row in rows for term in row.get("variance_explained", ())} - {NOISE}
    terms_in_order = [*sorted(terms, key=lambda term: (term.count("*"), term)), NOISE]

    def grid(key: str, columns: list[str], absent: float = np.nan) -> np.ndarray:
        values = [[row.get(key, {}).get(name, absent) for name in columns] for row in rows]
        return np.where(fitted[:, None], np.array(values, float), np.nan)

    pair = ("target", "covariate")
    selected = [[name in row.get("selected", ()) for name in covariates] for row in rows]
    status = [failures.get(t, OK if t in records else SCREENED) for t in targets]
    variables: dict[str, Any] = {
        "label": ("target", _text(study.labels)),
        "status": ("target", _text([without_paths(s) if failures else s for s in status])),
        "file": ("target", _text([files.get(target, "") for target in targets])),
        "fingerprint": ("target", _text([plan.fingerprints[target] for target in targets])),
        **{k: ("target", _text([r.get(k, "") for r in rows])) for k in ("model", "convergence")},
        **{k: ("target", [r.get(k, np.nan) for r in rows]) for k in ("rhat", "ess")},
        "samples": ("target", study.targets.count().to_numpy(float)),
        "sd": ("target", study.targets.std().to_numpy(float)),
        "selected": (pair, np.array(selected, bool)),
        "inclusion": (pair, grid("inclusion", covariates)),
        "share": (("target", "source"), grid("share", sources, 0.0)),
        "variance_explained": (("target", "term"), grid("variance_explained", terms_in_order, 0.0)),
        **_effects(screen.details, len(targets), covariates),
    }
    names = {"target": targets, "covariate": covariates, "source": sources, "term": terms_in_order}
    dataset = xr.Dataset(variables, {key: _text(values) for key, values in names.items()})
    for name, meaning in _MEANINGS.items():
        dataset[name].attrs["long_name"] = meaning
    about = _about(plan, screen)
    return dataset.assign_attrs(longpkit_kind="run", format_version=FORMAT_VERSION, about=about)


def _effects(details: pd.DataFrame, targets: int, covariates: list[str]) -> dict[str, Any]:
    """The screen's rows by (target, covariate), with each covariate's curves on one axis."""
    shape, pair = (targets, len(covariates)), ("target", "covariate")
    words = {"contrast", "unit", "direction", "first", "second"}
    columns = {
        key: _text(details[key].fillna("")) if key in words else details[key].to_numpy(float)
        for key in [*COLUMNS[2:], "first", "second"]
    }
    columns |= {"level": columns.pop("first"), "others": columns.pop("second")}
    curves, shapes = np.full((len(details), POINTS), np.nan, np.float32), _text([""] * len(details))
    axes, overs = np.zeros((len(covariates), POINTS)), _text(covariates)
    for place, name in enumerate(covariates):
        rows = details[(details["covariate"] == name) & details["size"].notna()]
        if len(rows):
            overs[place] = rows["over"].iloc[0]
            axes[place] = np.linspace(rows["start"].min(), rows["end"].max(), POINTS)
        for at, curve, start, end in rows[["curve", "start", "end"]].itertuples():
            curves[at] = np.interp(axes[place], np.linspace(start, end, POINTS), curve)
            shapes[at] = shape_of(curve, overs[place] != name)
    return {
        **{key: (pair, values.reshape(shape)) for key, values in columns.items()},
        "shape": (pair, shapes.reshape(shape)),
        "effect": ((*pair, "point"), curves.reshape(*shape, POINTS)),
        "over": ("covariate", overs),
        "axis": (("covariate", "point"), axes),
    }


def without_paths(text: str) -> str:
    """Messages end up in pages that are passed on, so they keep file names but lose folders."""
    for folder in (Path.cwd(), Path.home()):  # these may hold spaces
        if folder != folder.parent:
            text = text.replace(repr(str(folder))[1:-1], "~").replace(str(folder), "~")
    return _FOLDERS.sub("", text)


def _text(values: Any) -> np.ndarray:
    return np.array(values, dtype=object)


def _about(plan: Plan, screen: Screen) -> str:
    study, analysis = plan.study, plan.analysis
    sources = (analysis.samples, analysis.targets) if analysis else ()
    notes = [*study.notes, *plan.ignored]
    visits = zip(
        study.samples[study.subject], study.samples[study.time], screen.sample_weights, strict=True
    )
    about = {
        "version": __version__,
        "subject": study.subject,
        "time": study.time,
        "subjects": study.samples[study.subject].nunique(),
        "samples": len(study.samples),
        "options": plan.options,
        "inferred": plan.inferred,
        "data_files": list(dict.fromkeys(Path(source.file).name for source in sources if source)),
        "notes": [without_paths(note) for note in notes if note not in study.warnings],
        "cautions": [without_paths(caution) for caution in study.warnings],
        "derived_from": {name: study.derived_from.get(name, ()) for name in plan.covariates},
        "settings_fingerprint": fingerprint(plan.identity),
        "set_fingerprint": plan.screen_stamp,
        "unit": study.unit,
        "pooled": screen.pooled,
        "factors": screen.factor_table.reset_index().to_dict("records"),
        "noisy_samples": sorted((v for v in visits if v[2] < NOISY), key=lambda visit: visit[2]),
    }
    return to_json(about)
