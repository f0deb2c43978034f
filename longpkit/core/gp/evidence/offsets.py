"""Who gets a constant difference between cases and controls: the group, or the cases' event."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from longpkit.core.gp.evidence.bases import Bases
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.algebra import Array

# At this p-value an event has a shape of its own.
EVIDENT = 0.005


def events_behind(
    model: Model, data: Observations, name: str, masked_too: bool = False
) -> list[str]:
    """The events that mostly just one of this covariate's levels has. A masked event is zero
    before it happens, and so has no offset to give."""
    if data.design[name].kind != "levels":
        return []
    found, masked = [], {k.covariate for k in model.kernels if k.is_masked and not masked_too}
    for event in (name for name in model.effect_covariates if name not in masked):
        if data.design[event].is_event:
            has = data.samples[event].notna().to_numpy(float)
            level = pd.factorize(data.samples[name], use_na_sentinel=False)[0]
            if (np.bincount(level, has) / np.bincount(level))[level].var() > has.var() / 2 > 0:
                found.append(event)
    return found


def p_beside_events(bases: Bases, name: str, tests: Mapping[str, Array]) -> Array:
    """A covariate's p-values, from every covariate's p and p_shape by target.

    A bare offset is the group's. Beside an evident event it is part of that event's curve, as it
    is in selection, and the group must show a course of its own.
    """
    p, p_shape = tests[name]
    for event in events_behind(bases.model, bases.data, name):
        if event in tests:
            p = np.where(tests[event][0] <= EVIDENT, np.nan_to_num(p_shape, nan=1.0), p)
    return p
