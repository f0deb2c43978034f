"""A fit as the groups of a NetCDF file, and back."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from longpkit.core.gp.likelihoods import LIKELIHOODS
from longpkit.core.gp.likelihoods.base import Cells, Sites
from longpkit.core.gp.model.kernels import Warped
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import AS_GIVEN, Observations
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.storage import Groups, pack_frame, to_json, unpack_frame
from longpkit.errors import unknown
from longpkit.study.design import Variable, describe_columns

if TYPE_CHECKING:
    from longpkit.core.gp.fitted import Fit

_TAUGHT = ("removed", "noise")


class Unpacked(NamedTuple):
    """The `arguments` of `Fit.from_arrays`, and the components' mean and covariance."""

    arguments: tuple[Any, ...]
    moments: tuple[Array, Array]
    screened: pd.DataFrame | None
    states: Array | None


def pack_fit(fit: Fit, columns: str | Iterable[str] = ()) -> Groups:
    """Of the sample sheet, these hold only what the model uses and the named `columns`."""
    data, model = fit.data, fit.model
    wanted = {columns} if isinstance(columns, str) else set(columns)
    for name in wanted - set(data.samples):
        raise unknown("column", name, data.samples.columns)
    wanted |= {data.subject, data.time, *model.covariates}
    kept = [name for name in data.samples if name in wanted]
    settings = {
        "formula": str(model),
        "priors": {key: prior.as_table() for key, prior in model.given_priors.items()},
        "preset": model.preset,
        "data": [data.target, data.subject, data.time, data.label],
        "unit": data.unit,
        "likelihood": [fit.likelihood, *(data.sites or ())[3:]],
        "design": {name: asdict(data.design[name]) for name in kept},
        "inference": [fit.method, fit.seed],
    }
    arrays = {
        "draws": (("parameter", "chain", "draw"), fit.posterior.to_dataarray().data),
        "weight": (("chain", "draw"), fit.posterior["weight"].data),
        "diagnostics": (("statistic", "parameter"), fit.diagnostics.to_dataarray().data),
        "rows": (("column", "sample"), np.array([data.values, fit.loo, fit.scv])),
        "mean": (("term", "sample"), fit.components["mean"].data),
        "covariance": (("term", "other", "sample"), fit.components["covariance"].data),
    }
    taught: dict[str, Any] = {
        k: ("sample", v) for k in _TAUGHT if (v := getattr(data, k)) is not None
    }
    if data.cells and data.sites:
        taught["cells"] = (("field", "sample"), np.array([*data.cells, *data.sites[:3]], float))
    if fit.states is not None:
        taught["states"] = (("point", "kernel", "entry"), fit.states.astype(np.float32))
    stored = xr.Dataset(arrays | taught, attrs={"settings": to_json(settings)})
    tables = {"samples": data.samples[kept], "screened": fit.screened}
    return {"fit": stored} | {k: pack_frame(t) for k, t in tables.items() if t is not None}


def unpack_fit(groups: Groups) -> Unpacked:
    """What `pack_fit` was given, from a file of any format."""
    stored, samples = groups["fit"], unpack_frame(groups["samples"])
    # Format 1 has only LonGP's model, and no design.
    settings = {"preset": "longp", "unit": AS_GIVEN} | json.loads(stored.attrs["settings"])
    target, subject, time, label = settings["data"]
    model = Model(settings["formula"], settings["priors"], settings["preset"], subject)
    warped = [kernel.covariate for kernel in model.kernels if isinstance(kernel, Warped)]
    design = {
        name: Variable(**fields | {"levels": tuple(fields["levels"])})
        for name, fields in settings.get("design", {}).items()
    } or describe_columns(samples, subject, time, warped)
    values, loo, scv = stored["rows"].data
    series = pd.Series(values, samples.index, name=target)
    taught = {key: stored[key].data for key in _TAUGHT if key in stored}
    likelihood, *scalars = settings.get("likelihood", ["gaussian"])
    taught["likelihood"] = LIKELIHOODS[likelihood]
    if "cells" in stored:
        *cells, z, noise, floor = stored["cells"].data
        taught |= {"cells": Cells(*cells), "sites": Sites(z, noise, floor, *scalars)}
    data = Observations(samples, series, subject, time, design, label, settings["unit"], **taught)
    draws = stored["draws"].data, stored["weight"].data, stored["diagnostics"].data
    return Unpacked(
        (model, data, *settings["inference"], *draws, loo, scv),
        (stored["mean"].data, stored["covariance"].data),
        unpack_frame(groups["screened"]) if "screened" in groups else None,
        stored["states"].data.astype(float) if "states" in stored else None,
    )
