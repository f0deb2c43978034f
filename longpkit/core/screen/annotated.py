"""A screen as AnnData, for other tools."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from longpkit.core.gp.effects import COLUMNS
from longpkit.core.gp.likelihoods.base import Likelihood
from longpkit.core.gp.observations import Observations, fittable
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.compiling import one_thread
from longpkit.core.screen.follow_up import FollowUp
from longpkit.core.screen.patterns import effect_curves
from longpkit.errors import InputError
from longpkit.study.study import Study


def matrices(
    study: Study, likelihood: Likelihood, adjust: Callable[[Observations], Observations] | None
) -> tuple[Array, Array]:
    """By (sample, target): the values less the hidden factors, as fits see them, and with them."""
    whole = Observations.of_design(study, (), likelihood)
    measured = likelihood.shown(likelihood.cells(study, np.arange(study.targets.shape[1])))
    adjusted, sheet = measured.copy(), whole.samples[[whole.subject]]
    if adjust is None:
        return adjusted.T, measured.T
    with one_thread():
        for place in np.flatnonzero(fittable(measured, whole.subjects)):
            rows = np.flatnonzero(np.isfinite(measured[place]))
            values = pd.Series(measured[place, rows])
            data = replace(whole, samples=sheet.iloc[rows], values=values, rows=rows)
            adjusted[place, rows] = adjust(data).values
    return adjusted.T, measured.T


def annotated(found: FollowUp, factors: pd.DataFrame, adjusted: Array, measured: Array) -> Any:
    """`Screen.to_anndata` says what is where."""
    try:
        from anndata import AnnData
    except ImportError:
        raise InputError("This needs the anndata package: pip install anndata") from None
    record, axes, curves = found.recorded, {}, {}
    var = record.labels.to_frame("label")
    for name in found.details["covariate"].unique():
        rows = found.rows(name)
        own = rows.set_index("target")[COLUMNS[2:]].assign(pattern=found.patterns(name).labels)
        var = var.join(own.add_prefix(f"{_key(name)}_"))
        if len(rows):
            table = effect_curves(rows).reindex(var.index)
            curves[f"{_key(name)}_effect"] = table.to_numpy()
            axes[_key(name)] = table.columns.to_numpy(float)
    obs = record.schedule.assign(sample_weight=found.sample_weights.to_numpy())
    names = obs.index.to_flat_index().map(str)
    obs.index = names if names.is_unique else pd.RangeIndex(len(obs)).map(str)
    return AnnData(
        adjusted,
        _storable(obs),
        _storable(var),
        {"longpkit": {"unit": record.facts["unit"], "axes": axes}},
        obsm={"factors": factors.to_numpy(float)},
        varm=curves,
        layers={"measured": measured},
    )


def _key(name: object) -> str:
    return str(name).replace("/", "_")  # HDF5 reads a slash as a folder


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """Text as categories, which h5ad files take whatever is missing."""
    words = [name for name, kind in table.dtypes.items() if kind.kind == "O"]
    text = {name: table[name].map(str, "ignore").astype(object) for name in words}
    table = table.assign(**text).astype(dict.fromkeys(words, "category")).rename(columns=_key)
    return table.set_axis(pd.Index(table.index, object).rename(None))
