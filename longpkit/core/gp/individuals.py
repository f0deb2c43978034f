"""What a fit says of each subject: whether they respond, and from when."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from longpkit.core.gp.model.kernels import Kernel, Warped, levels
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.variation import exposed, split, varies

_ENDS = ["mean", "lower", "upper"]


def responders(model: Model, data: Observations, states: Array | None) -> pd.DataFrame:
    """See `Fit.responders`."""
    tables = [
        pd.DataFrame({"covariate": kernel.covariate, "probability": gains.mean(0)}, who)
        for kernel, who, _, gains, _ in _by_kernel(model, data, states)
        if kernel.has_responders
    ]
    return _joined(tables, ["covariate", "probability"], data.subject)


def onsets(model: Model, data: Observations, states: Array | None) -> pd.DataFrame:
    """See `Fit.onsets`."""
    tables, samples = [], data.samples
    for kernel, who, _, _, lags in _by_kernel(model, data, states):
        if isinstance(kernel, Warped) and kernel.onset:
            event = (samples[data.time] - samples[kernel.covariate]).astype(float)
            recorded = event.groupby(data.subjects).median().dropna().to_numpy()
            table = _intervals(recorded + (kernel.center or 0) - lags).set_axis(who)
            tables.append(table.assign(covariate=kernel.covariate, recorded=recorded))
    return _joined(tables, ["covariate", "recorded", *_ENDS], data.subject)


def timing(model: Model, data: Observations, states: Array | None) -> pd.DataFrame:
    """See `Fit.timing`."""
    tables = []
    for kernel, _, steepness, gains, lags in _by_kernel(model, data, states):
        if isinstance(kernel, Warped):
            since = data.samples[kernel.covariate].dropna().to_numpy(float)
            rate = kernel.rate(since) * np.exp(steepness[:, 0])
            draws = {"steepness": rate} if kernel.learns_steepness else {}
            if kernel.onset:
                lead = np.average(lags, 1, gains + 1e-9) - (kernel.center or 0)
                draws |= {"lead": lead, "start": lead + np.log(9) / rate}
            if draws:
                table = _intervals(np.column_stack([*draws.values()])).set_axis([*draws])
                tables.append(table.assign(covariate=kernel.covariate))
    return _joined(tables, ["covariate", *_ENDS], "quantity")


def _by_kernel(
    model: Model, data: Observations, states: Array | None
) -> Iterator[tuple[Kernel, pd.Index, Array, Array, Array]]:
    """Each kernel and its subjects, with draws of its steepness, and of their gains and lags."""
    names = pd.Index(levels(data.samples[data.subject]))
    for place, kernel in enumerate(filter(varies, model.kernels)):
        if states is not None and len(members := exposed(kernel, data)):
            steepness, gains, lags = split(states[:, place])
            yield kernel, names[members], steepness, gains[:, members], lags[:, members]


def _intervals(draws: Array) -> pd.DataFrame:
    ends = draws.mean(0), *np.quantile(draws, [0.025, 0.975], axis=0)
    return pd.DataFrame(dict(zip(_ENDS, ends, strict=True)))


def _joined(tables: list[pd.DataFrame], columns: list[str], index: str) -> pd.DataFrame:
    return pd.concat(tables or [pd.DataFrame(columns=columns)])[columns].rename_axis(index)
