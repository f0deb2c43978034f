"""Sums of a fit's terms as curves along one covariate.

A sum is drawn in the first way that is true to it: a curve per group, if it depends on nothing
but x and discrete covariates; a curve per subject, if x fixes the rest; else at the samples.
The decomposition on each grid is kept with the fit, so any other sum on it costs nothing.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import xarray as xr

from longpkit.core.gp.fitted import Fit, add_terms
from longpkit.core.gp.model.kernels import Constant, Periodic, Smooth
from longpkit.core.gp.model.terms import Term
from longpkit.plots import paths
from longpkit.plots.colouring import level_codes, spell
from longpkit.plots.paths import numbers
from longpkit.study.covariates import LABEL_KERNELS

MAX_CURVES = 40
MAX_CYCLES = 35
_KEPT_GRIDS = 40


class Curve(NamedTuple):
    """`members` are the samples that it stands for, and `levels` what they have in common."""

    x: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    members: np.ndarray
    levels: dict[str, str]


class Curves(NamedTuple):
    """Smooth curves of "groups" or "subjects", lines through "visits", or unjoined "samples".
    Of the `total` there are, not all may be drawn."""

    kind: str
    curves: list[Curve]
    total: int


class Request(NamedTuple):
    """A sum of terms along x. Alone, a periodic term shows two cycles, and a product of two
    smooth kernels is cut at three values of the second."""

    terms: Sequence[Term]
    x: str
    alone: bool = False


class _Grid(NamedTuple):
    x: str
    by: tuple[str, ...] | None  # None for a path per subject
    extra_subject: int | None = None
    length: float = np.inf
    smooth: tuple[Smooth, ...] | None = None  # the kernels to resolve; None for all


class _Evaluated(NamedTuple):
    x: list[np.ndarray]
    starts: np.ndarray  # a sample of each curve
    components: xr.Dataset


_evaluated: WeakKeyDictionary[Fit, dict[_Grid, _Evaluated]] = WeakKeyDictionary()


def trace(
    fit: Fit, requests: Sequence[Request], highlight: int | None = None, ahead: bool = False
) -> list[Curves]:
    """The curves of each request, about the target's mean, from at most one decomposition.
    `ahead` also prepares the grids that other sums along the same x will need."""
    grids = [_grid_for(fit, request, highlight) for request in requests]
    later = [Request([term], requests[0].x) for term in fit.model.terms if ahead]
    wanted = [*grids, *(_grid_for(fit, request, highlight) for request in later)]
    known = _evaluate(fit, [grid for grid in wanted if grid])
    return [
        _on_grid(fit, request, grid, known[grid]) if grid else _at_samples(fit, request, highlight)
        for request, grid in zip(requests, grids, strict=True)
    ]


def _grid_for(fit: Fit, request: Request, highlight: int | None) -> _Grid | None:
    (terms, x, alone), data = request, fit.data
    kernels = {kernel for term in terms for kernel in term.kernels}
    values = numbers(data.samples[x])
    # A column that is used as labels has no values between its levels.
    labels = {k.covariate for k in fit.model.kernels if k.name in LABEL_KERNELS}
    both = labels & {k.covariate for k in fit.model.kernels if k.continuous}
    used = {kernel.covariate for kernel in kernels}
    if np.isnan(values).all() or x in labels & used or both & {x, *used}:
        return None
    others = {k.covariate for k in kernels if k.continuous} - {x}
    periods = [(k.covariate, k.period or 0) for k in kernels if isinstance(k, Periodic)]
    by = _groupings(terms, x)
    if any(k.has_responders or "onset" in k.settings for k in kernels):
        by = (*by, data.subject)
    length = min([2 * period for name, period in periods if alone and name == x], default=np.inf)
    if data.subject not in by and alone and len(others) <= 1:
        return _Grid(x, (*by, *others), length=length, smooth=tuple(terms[0].smooth))
    for name, period in periods:
        if data.samples[name].max() - data.samples[name].min() > MAX_CYCLES * period:
            return None
    if data.subject not in by and not others:
        # One grid for all the model's groups serves every such sum, if they are few.
        every = tuple(name for name in _groupings(fit.model.terms, x) if name != data.subject)
        return _Grid(x, every if _profiles(fit, every)[0].max() < 12 else by)
    if not paths.fixed_by(paths.unwrapped(fit, x), terms, x):
        return None
    visits = paths.visits_by_subject(data, values)
    usual = highlight not in visits or highlight in paths.some_subjects(fit, visits, MAX_CURVES)
    return _Grid(x, None, None if usual else highlight)


def _groupings(terms: Iterable[Term], x: str) -> tuple[str, ...]:
    names = (k.covariate for term in terms for k in term.kernels if not k.continuous)
    return tuple(name for name in dict.fromkeys(names) if name != x)


def _profiles(fit: Fit, by: Sequence[str]) -> tuple[np.ndarray, dict[str, pd.Series]]:
    """A number for each sample's combination of levels, and the columns that hold those levels.
    A continuous column is moved to the nearest of a low, a middle and a high value."""
    columns, codes = {}, np.zeros(len(fit.data.y), int)
    for name in by:
        column = fit.data.samples[name]
        if all(
            k.continuous or isinstance(k, Constant)
            for k in fit.model.kernels
            if k.covariate == name
        ):
            smooth = any(k.continuous for k in fit.model.kernels if k.covariate == name)
            cuts = column.quantile([0.1, 0.5, 0.9] if smooth else [0.5], "nearest").to_numpy(float)
            nearest = np.abs(numbers(column)[:, None] - cuts).argmin(1)
            column = pd.Series(cuts[nearest], column.index).where(column.notna().to_numpy())
        columns[name] = column
        own = level_codes(column)
        codes = np.unique(codes * (own.max() + 1) + own, return_inverse=True)[1]
    return codes, columns


def _evaluate(fit: Fit, grids: list[_Grid]) -> dict[_Grid, _Evaluated]:
    # Replaced whole and never changed, so that threads need no lock.
    known = dict(_evaluated.get(fit, {}))
    plans = {grid: _plan(fit, grid) for grid in dict.fromkeys(grids) if grid not in known}
    if plans:
        rows = pd.concat([rows for *_, rows in plans.values()], ignore_index=True)
        # Posterior points: the curves' Monte Carlo error stays a small part of their bands.
        work = (len(rows) + len(fit.data.y)) * max(len(fit.model.terms), 4) ** 2
        points = int(np.clip(8e5 / work, 8, 32))
        components, end = fit.decompose(rows, points), 0
        for grid, (x, starts, own) in plans.items():
            known[grid] = _Evaluated(x, starts, components.isel(sample=slice(end, end + len(own))))
            end += len(own)
        _evaluated[fit] = dict(list(known.items())[-_KEPT_GRIDS:])
    return known


def _plan(fit: Fit, grid: _Grid) -> tuple[list[np.ndarray], np.ndarray, pd.DataFrame]:
    """Each curve's x values, a sample of each curve, and the rows to decompose."""
    data, along = paths.unwrapped(fit, grid.x), numbers(fit.data.samples[grid.x])
    samples = data.samples[list(dict.fromkeys([data.subject, *fit.model.covariates]))]
    spacing = paths.Spacing(fit, grid.x, grid.smooth)
    if grid.by is None:
        visits = paths.visits_by_subject(data, along)
        subjects = paths.some_subjects(fit, visits, MAX_CURVES)
        subjects += [] if grid.extra_subject is None else [grid.extra_subject]
        own = [visits[subject] for subject in subjects]
        starts = np.array([rows[0] for rows in own])
        x = spacing.along(starts, np.array([along[rows[[0, -1]]] for rows in own]), 0.85)
        x = [np.union1d(between, along[rows]) for between, rows in zip(x, own, strict=True)]
    else:
        codes, columns = _profiles(fit, grid.by)
        placed = np.flatnonzero(np.isfinite(along))
        _, firsts, counts = np.unique(codes[placed], return_index=True, return_counts=True)
        starts = placed[firsts[np.sort(np.argsort(-counts, kind="stable")[:MAX_CURVES])]]
        low, high = along[placed].min(), along[placed].max()
        ends = np.array([[low, min(high, low + grid.length)]])
        x = spacing.along(starts[:1], ends, 1.5 if grid.smooth or len(starts) > 4 else 2.5) * len(
            starts
        )
        samples = samples.assign(
            **{n: c.array for n, c in columns.items()} | {data.subject: np.nan}
        )
    rows = samples.iloc[np.repeat(starts, [len(values) for values in x])].reset_index(drop=True)
    labels = {k.covariate for k in fit.model.kernels if k.name in LABEL_KERNELS}
    smooth = {k.covariate for k in fit.model.kernels if k.continuous}
    for name in smooth - labels:
        if name == grid.x:
            rows[name] = np.concatenate(x)
        elif grid.by is None:
            values = numbers(samples[name])
            parts = (np.interp(v, along[r], values[r]) for v, r in zip(x, own, strict=True))
            rows[name] = np.concatenate(list(parts))
    rows[data.subject] = rows[data.subject].astype(object)
    return x, starts, rows


def _on_grid(fit: Fit, request: Request, grid: _Grid, found: _Evaluated) -> Curves:
    data, along = fit.data, numbers(fit.data.samples[request.x])
    total = add_terms(found.components, [term.name for term in request.terms], not request.alone)
    cuts = np.cumsum([len(x) for x in found.x])[:-1]
    means, sds = np.split(total["mean"].data, cuts), np.split(total["sd"].data, cuts)
    codes, columns = data.subjects, dict[str, pd.Series]()
    if grid.by is not None:
        used = {name for term in request.terms for name in term.covariates}
        codes, columns = _profiles(fit, [name for name in grid.by if name in used])
    placed, curves = np.isfinite(along), {}
    for kernel in grid.smooth or ():
        placed &= data.samples[kernel.covariate].notna().to_numpy()
    for x, mean, sd, start in zip(found.x, means, sds, found.starts, strict=True):
        members = np.flatnonzero((codes == codes[start]) & placed)
        if not len(members):
            continue
        if grid.by is not None and grid.length == np.inf:
            # A group's curve ends where its samples do.
            low, high = along[members].min(), along[members].max()
            within = np.unique(np.clip(x, low, high))
            x, mean, sd = within, np.interp(within, x, mean), np.interp(within, x, sd)
        named = {name: _level(fit, name, column.iloc[start]) for name, column in columns.items()}
        curves[codes[start]] = Curve(x, mean, sd, members, named)
    kind = "subjects" if grid.by is None else "groups"
    return Curves(kind, [curves[code] for code in sorted(curves)], len(np.unique(codes[placed])))


def _level(fit: Fit, name: str, value: object) -> str:
    kernels = [kernel for kernel in fit.model.kernels if kernel.covariate == name]
    if isinstance(value, float) and not np.isnan(value):
        if any(kernel.continuous for kernel in kernels):
            return spell(float(f"{value:.3g}"))
        if all(isinstance(kernel, Constant) for kernel in kernels):
            return "known"
    return spell(value)


def _at_samples(fit: Fit, request: Request, highlight: int | None) -> Curves:
    along = numbers(fit.data.samples[request.x])
    total = add_terms(fit.components, [term.name for term in request.terms], not request.alone)
    mean, sd = total["mean"].data, total["sd"].data
    if not paths.runs_with_time(fit.data, request.x):
        rows = np.flatnonzero(np.isfinite(along))
        return Curves("samples", [Curve(along[rows], mean[rows], sd[rows], rows, {})], 1)
    visits = paths.visits_by_subject(fit.data, along)
    subjects = {*paths.some_subjects(fit, visits, MAX_CURVES), highlight}
    own = [rows for subject, rows in visits.items() if subject in subjects]
    return Curves("visits", [Curve(along[r], mean[r], sd[r], r, {}) for r in own], len(visits))
