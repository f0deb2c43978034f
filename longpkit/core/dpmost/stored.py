"""A solution as the groups of a NetCDF file, and back from files of every format."""

import json
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from longpkit.core.dpmost.adjustment import Contrast
from longpkit.core.dpmost.parameters import END, LOG_LAG_SD, SHARED_PRIOR, Form, Parameters
from longpkit.core.dpmost.search import Findings
from longpkit.core.dpmost.solution import Solution
from longpkit.core.dpmost.visits import Scale, Visits
from longpkit.core.storage import Groups, pack_frame, to_json, unpack_frame


def to_groups(solution: Solution, results: xr.Dataset, zero: float) -> Groups:
    """The datasets from which `from_groups` rebuilds these three."""
    findings = replace(solution.findings, outliers=np.argwhere(solution.findings.outliers))
    state = _plain(replace(solution, findings=findings)) | {"zero": zero}
    return {
        "results": results.drop_vars(["subject", "biomarker"]),
        "visits": pack_frame(solution.visits.table),
        "solution": xr.Dataset(attrs={"state": to_json(state)}),
    }


def from_groups(groups: Groups) -> tuple[Solution, xr.Dataset, float]:
    """The solution, the results, and the zero of the disease axis."""
    state, results = json.loads(groups["solution"].attrs["state"]), groups["results"]
    if "zero" not in state:
        state, results = _from_format_1(state, results)
    zero, scale, found = state.pop("zero"), state["scale"], state["findings"]
    covariates = [Contrast(*contrast) for contrast in state["visits"]["covariates"]]
    table = unpack_frame(groups["visits"])
    visits = Visits(**state["visits"] | {"table": table, "covariates": covariates})
    outliers = np.zeros((len(table), len(visits.biomarkers)), bool)
    outliers[*np.array(found["outliers"], int).reshape(-1, 2).T] = True
    found |= {
        name: np.array(found[name])
        for name in ("log_bayes_factor", "numbers", "fillings", "importance")
    }
    found |= {name: _parameters(found[name]) for name in ("divided", "whole")}
    state |= {
        "visits": visits,
        "scale": Scale(**scale | {name: np.array(scale[name]) for name in ("centre", "unit")}),
        "findings": Findings(**found | {"forms": _forms(found["forms"]), "outliers": outliers}),
        "parameters": _parameters(state["parameters"]),
    }
    return Solution(**state), results, zero


def _plain(value: Any) -> Any:
    if not is_dataclass(value):
        return value.tolist() if isinstance(value, np.ndarray) else value
    kept = [field.name for field in fields(value) if field.name not in ("table", "unused")]
    return {name: _plain(getattr(value, name)) for name in kept}


def _parameters(stored: dict[str, Any]) -> Parameters:
    markers, shared = np.array(stored["markers"]), np.array(stored["shared"])
    return Parameters(markers, shared, _forms(stored["forms"]), stored["paced"], stored["lagged"])


def _forms(stored: list[Any]) -> tuple[Form, ...]:
    return tuple(Form(tuple(curves), skewed) for curves, skewed in stored)


def _from_format_1(state: dict[str, Any], results: xr.Dataset) -> tuple[dict, xr.Dataset]:
    """Format 1 held the model of `preset="dpmost"`, with two curves as a centre and a gap."""

    def converted(old: dict[str, Any], sides: list[float]) -> dict[str, Any]:
        baseline, centre, gap, spreads = np.split(np.array(old["markers"]), [1, 4, 7], axis=1)
        offset, logit, end, early, late, span_weight = old["shared"]
        shapes = [centre + side * gap for side in sides]
        shares = [side * logit for side in sides]
        return {
            "markers": np.hstack([baseline, 0 * baseline, spreads, *shapes]),
            "shared": [
                offset,
                *SHARED_PRIOR[LOG_LAG_SD:END, 0],
                end,
                (early + late) / 2,
                span_weight,
                *shares,
            ],
            "forms": [((0, int(split))[: len(sides)], False) for split in old["split"]],
            "paced": False,
            "lagged": False,
        }

    found, scale, markers = state["findings"], state["scale"], results.sizes["biomarker"]
    del found["step"]
    found |= {
        "divided": converted(found["divided"], [-0.5, 0.5]),
        "whole": converted(found["whole"], [0]),
        "forms": [((0, 1), False)] * markers,
        "numbers": [[1, 0, 0, 0], [2, np.nan, np.nan, 0]],
        "fixed_number": True,
        "fillings": [],
        "importance": [1.0] * markers,
    }
    state["visits"]["covariates"] = []
    state["parameters"] = converted(state["parameters"], [-0.5, 0.5])
    midpoint = results["midpoint"].sel(curve="1").to_numpy()[0]
    standard = _parameters(state["parameters"]).shapes[0, 0, 0]
    state["zero"] = standard - (midpoint - scale["origin"]) / scale["duration"]
    return state, results.assign(
        speed=xr.ones_like(results["time_shift"]), skew=xr.zeros_like(results["noise_sd"])
    )
