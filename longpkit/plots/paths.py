"""Where to evaluate a fit, so that its curves are smooth and claim no more than the data do."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.model.kernels import Constant, Periodic, Smooth
from longpkit.core.gp.model.terms import Term
from longpkit.core.gp.observations import Observations

_DENSE = 600
MAX_POINTS = 300


def numbers(column: pd.Series) -> np.ndarray:
    """A column as floats, with NaN where it is missing."""
    return column.to_numpy(float, na_value=np.nan)


def visits_by_subject(data: Observations, x: np.ndarray) -> dict[int, np.ndarray]:
    """Each subject's samples that have an x, in its order."""
    order = np.lexsort((x, data.subjects))
    order = order[np.isfinite(x[order])]
    subjects, starts = np.unique(data.subjects[order], return_index=True)
    return dict(zip(subjects.tolist(), np.split(order, starts[1:]), strict=False))


def rate(data: Observations, name: str, x: str) -> float | None:
    """How fast a numeric column changes with x within subjects; None if x does not fix it.

    Age fixes the time since onset (rate 1) and the weight at birth (rate 0), but not the weight
    at each visit, which is unknown between visits.
    """
    along, values = numbers(data.samples[x]), numbers(data.samples[name])
    placed = np.isfinite(along)
    known = placed & np.isfinite(values)
    subjects = data.subjects[known]
    if np.isin(data.subjects[placed & ~known], subjects).any():
        return None
    if not known.any():
        return 0.0
    counts = np.bincount(subjects)[subjects]
    dx, dv = (
        v[known] - np.bincount(subjects, v[known])[subjects] / counts for v in (along, values)
    )
    moves = np.abs(dx).max() > 1e-9 * np.ptp(along[known]) > 0
    slope = float(dx @ dv / (dx @ dx)) if moves else 0.0
    # The slack allows for columns that were rounded separately.
    slack = 0.01 * np.ptp(values[known]) + 1e-12 * np.abs(values[known]).max()
    return slope if np.abs(dv - slope * dx).max() <= slack else None


def unwrapped(fit: Fit, x: str) -> Observations:
    """The data, with whole periods added to columns such as the month so that they follow x."""
    data, along = fit.data, numbers(fit.data.samples[x])
    for kernel in fit.model.kernels:
        name = kernel.covariate
        alone = sum(other.covariate == name for other in fit.model.kernels) == 1
        if isinstance(kernel, Periodic) and alone and name != x and rate(data, name, x) is None:
            values = numbers(data.samples[name])
            lag = pd.Series(along - values)
            drift = (lag - lag.groupby(data.subjects).transform("first")).fillna(0).to_numpy()
            values = values + kernel.period * np.round(drift / kernel.period)
            data = replace(data, samples=data.samples.assign(**{name: values}))
    return data


def runs_with_time(data: Observations, x: str) -> bool:
    """Whether a line through a subject's visits, in the order of x, is that subject's course."""
    return x == data.time or bool(rate(data, data.time, x))


def fixed_by(data: Observations, terms: Iterable[Term], x: str) -> bool:
    """Whether the terms have a value at every x between a subject's visits."""
    for kernel in {kernel for term in terms for kernel in term.kernels}:
        column = data.samples[kernel.covariate]
        if kernel.continuous:
            if rate(data, kernel.covariate, x) is None:
                return False
        else:
            # A constant sees only whether its column, which may be text, has a value.
            codes = column.notna() if isinstance(kernel, Constant) else pd.factorize(column)[0]
            if len(set(zip(data.subjects, codes, strict=True))) > data.subjects.max() + 1:
                return False
    return True


def some_subjects(fit: Fit, visits: dict[int, np.ndarray], most: int) -> list[int]:
    """At most so many subjects, spread over the model's groups and over the target's range."""
    if len(visits) <= most:
        return list(visits)
    data, firsts = fit.data, [rows[0] for rows in visits.values()]
    traits = [
        data.samples[k.covariate].isna().to_numpy()
        if k.continuous
        else pd.factorize(data.samples[k.covariate])[0]
        for k in fit.model.kernels
        if k.covariate != data.subject
    ]
    level = [data.y[rows].mean() for rows in visits.values()]
    order = np.lexsort([level, *(trait[firsts] for trait in reversed(traits))])
    return np.array(list(visits))[order[np.linspace(0, len(order) - 1, most).astype(int)]].tolist()


class Spacing:
    """Spaces a curve's points by how fast the kernels change: densely round an event, say."""

    def __init__(self, fit: Fit, x: str, kernels: Collection[Smooth] | None = None) -> None:
        data, weight = unwrapped(fit, x), fit.posterior["weight"].data
        self._samples, self._x = data.samples, x
        self._rates: dict[str, float] = {x: 1.0}
        self._steps: dict[Smooth, float] = {}
        for term in fit.model.terms:
            for kernel, name in zip(term.smooth, term.lengthscales, strict=True):
                if kernels is not None and (kernel not in kernels or kernel.covariate != x):
                    continue
                slope = rate(data, kernel.covariate, x)
                if slope or kernel.covariate == x:
                    lengthscale = np.exp((weight * np.log(fit.posterior[name].data)).sum())
                    step = float(np.clip(lengthscale / 5, 0.06, 0.4))
                    self._steps[kernel] = min(step, self._steps.get(kernel, step))
                    self._rates.setdefault(kernel.covariate, slope or 1.0)

    def along(self, starts: np.ndarray, ranges: np.ndarray, fineness: float) -> list[np.ndarray]:
        """The x values of each curve, given one of its samples and its (lowest, highest) x."""
        dense = np.linspace(ranges[:, 0], ranges[:, 1], _DENSE, axis=1)
        offset = dense - numbers(self._samples[self._x])[starts, None]
        need = np.full((len(starts), _DENSE - 1), 18 / _DENSE)
        for kernel, step in self._steps.items():
            column = self._samples[kernel.covariate]
            values = numbers(column)[starts, None] + self._rates[kernel.covariate] * offset
            places = kernel.positions(pd.Series(values.ravel()), column).reshape(*dense.shape, -1)
            need = np.fmax(need, np.linalg.norm(np.diff(places, axis=1), axis=2) / step)
        found = []
        for x, length in zip(dense, np.pad(need.cumsum(1), ((0, 0), (1, 0))), strict=True):
            count = min(int(fineness * length[-1]) + 2, MAX_POINTS)
            found.append(np.unique(np.interp(np.linspace(0, length[-1], count), length, x)))
        return found
