"""All targets' records as one dataset, with the q-values over that set of targets."""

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
from longpkit.core.gp.model.kernels import KERNELS
from longpkit.core.gp.model.terms import NOISE
from longpkit.core.selection.significance import q_values
from longpkit.core.storage import FORMAT_VERSION, to_json
from longpkit.reports.run_files import OK
from longpkit.reports.shapes import POINTS, effect_axis

_FOLDERS = re.compile(r"""(?<![^\s'"(])(?:~|[A-Za-z]:)?[\\/]+(?:[^\s'"\\/]+[\\/]+)+""")
_MEANINGS = {
    "status": "ok, or why the target failed",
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
    plan: Plan, records: Mapping[str, Record], failures: Mapping[str, str], files: Mapping[str, str]
) -> xr.Dataset:
    """A row for each of the plan's targets, from its record or the reason that it has none."""
    targets, covariates, study = plan.targets, plan.covariates, plan.study
    rows = [records.get(target, {}) for target in targets]
    fitted = np.array([bool(row) for row in rows])
    sources = list(dict.fromkeys([*covariates, study.subject, NOISE]))
    terms = {term for row in rows for term in row.get("variance_explained", ())} - {NOISE}
    terms_in_order = [*sorted(terms, key=lambda term: (term.count("*"), term)), NOISE]

    def grid(key: str, columns: list[str], absent: float = np.nan) -> np.ndarray:
        values = [[row.get(key, {}).get(name, absent) for name in columns] for row in rows]
        return np.where(fitted[:, None], np.array(values, float), np.nan)

    def effect(key: str, absent: Any) -> list[list[Any]]:
        found = (row.get("effects", {}) for row in rows)
        return [[each.get(name, {}).get(key, absent) for name in covariates] for each in found]

    p, pair = grid("p", covariates), ("target", "covariate")
    tables = plan.options["covariates"]
    over = [n if KERNELS[tables[n]["kernel"]].continuous else study.time for n in covariates]
    selected = [[name in row.get("selected", ()) for name in covariates] for row in rows]
    curves = np.array(effect("curve", [np.nan] * POINTS), np.float32)
    axes = np.array([effect_axis(study.samples, column) for column in over])
    variables: dict[str, Any] = {
        "label": ("target", _text(study.labels)),
        "status": ("target", _text([without_paths(failures.get(t, OK)) for t in targets])),
        "file": ("target", _text([files[target] for target in targets])),
        "fingerprint": ("target", _text([plan.fingerprints[target] for target in targets])),
        **{k: ("target", _text([r.get(k, "") for r in rows])) for k in ("model", "convergence")},
        **{
            k: ("target", [r.get(k, np.nan) for r in rows])
            for k in ("rhat", "ess", "samples", "sd")
        },
        "selected": (pair, np.array(selected, bool)),
        "p": (pair, p),
        "q": (pair, q_values(pd.DataFrame(p, targets, covariates)).to_numpy(float)),
        "inclusion": (pair, grid("inclusion", covariates)),
        "share": (("target", "source"), grid("share", sources, 0.0)),
        "variance_explained": (("target", "term"), grid("variance_explained", terms_in_order, 0.0)),
        **{key: (pair, _text(effect(key, ""))) for key in ("shape", "level", "others")},
        "effect": ((*pair, "point"), curves.reshape(len(rows), len(covariates), POINTS)),
        "over": ("covariate", _text(over)),
        "axis": (("covariate", "point"), axes.reshape(len(covariates), POINTS)),
    }
    names = {"target": targets, "covariate": covariates, "source": sources, "term": terms_in_order}
    dataset = xr.Dataset(variables, {key: _text(values) for key, values in names.items()})
    for name, meaning in _MEANINGS.items():
        dataset[name].attrs["long_name"] = meaning
    about = _about(plan, [target for target in targets if target in records])
    return dataset.assign_attrs(longpkit_kind="run", format_version=FORMAT_VERSION, about=about)


def without_paths(text: str) -> str:
    """Messages end up in pages that are passed on, so they keep file names but lose folders."""
    for folder in (Path.cwd(), Path.home()):  # these may hold spaces
        if folder != folder.parent:
            text = text.replace(repr(str(folder))[1:-1], "~").replace(str(folder), "~")
    return _FOLDERS.sub("", text)


def _text(values: Any) -> np.ndarray:
    return np.array(values, dtype=object)


def _about(plan: Plan, fitted: list[str]) -> str:
    study, analysis = plan.study, plan.analysis
    sources = (analysis.samples, analysis.targets) if analysis else ()
    targets, notes = set(plan.targets), [*study.notes, *plan.ignored]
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
        "derived_from": {
            name: [target for target in study.derived_from.get(name, ()) if target in targets]
            for name in plan.covariates
        },
        "settings_fingerprint": fingerprint(plan.identity),
        "set_fingerprint": fingerprint(sorted(plan.fingerprints[target] for target in fitted)),
    }
    return to_json(about)
