"""What a covariate does to a target. Every effect is a linear contrast of one posterior."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.fft import dct
from scipy.sparse import block_diag, csr_array, eye_array, kron
from scipy.special import gammaincinv

from longpkit.core.gp.model.kernels import Binary, Constant, levels, spelling
from longpkit.core.gp.model.terms import Model, Term
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.simultaneous import Stretch, clear_stretches, half_widths
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.variation import RESPONDER
from longpkit.errors import InputError, listing, unknown
from longpkit.study.levels import reference_first

POINTS = 48
# A curve's outline is its first few cosine terms, whose squares add up to about its mean square.
OUTLINE = dct(np.eye(POINTS), norm="ortho")[:, :6] / np.sqrt(POINTS)
# The columns that hold an array each, and its length: the curve, the half-width of its
# simultaneous band, and the covariance of its outline.
ARRAYS = {"curve": POINTS, "band": POINTS, "spread": OUTLINE.shape[1] ** 2}
# An effect is a finding at or below this q-value.
HIT = 0.05
# It is in the model up to this one, so that near misses have their figures too.
KEPT = 0.1
COLUMNS = ["target", "covariate", "contrast", "size", "lower", "upper", "unit", "peak", "peak_at"]
COLUMNS += ["direction", "at_least", "p", "q", "p_shape", "q_shape"]
# So many SDs make one point of a curve clear, allowing for the look along all of it.
CLEAR = 2.5
BEYOND = 0.9
OTHERS, IN_RESPONDERS = "the other levels", ", in responders"


class Contrast(NamedTuple):
    """`mix` times the sum of `terms` at `rows` is a curve along `axis`, the values of `over`."""

    covariate: str
    sides: tuple[str, str]  # what is compared with what
    terms: list[Term]
    one_sided: list[Term]  # terms that only one of two groups has
    rows: pd.DataFrame
    mix: csr_array
    over: str
    axis: Array
    density: Array  # the share of the samples at each point of the axis
    summary: Array  # the weights that make the curve into the effect's size
    members: Array  # (side, sample): whether the sample tells of that side
    origin: float = -np.inf  # before it, even a curve that only rises is below 0
    among: str = ""  # says so if it holds only for those who respond


def contrasts(model: Model, data: Observations, covariate: str) -> list[Contrast]:
    """A continuous covariate's curve, or each level's difference from the reference."""
    if any(k.continuous for k in model.kernels if k.covariate == covariate):
        return [_along(model, data, covariate)]
    axis, density = _observed(data.samples[data.time])
    return [
        between_levels(model, data, covariate, pair, axis)._replace(
            density=density, summary=density
        )
        for pair in level_pairs(model, data, covariate)
    ]


def level_pairs(model: Model, data: Observations, covariate: str) -> list[tuple[Any, Any]]:
    """Each level with the reference; or the level that a binary kernel sets apart, with another."""
    column = data.samples[covariate]
    present = set(column.dropna())
    found = [x for x in data.design[covariate].levels or reference_first(column) if x in present]
    if (on := _on_level(model, column)) is not None:
        return [(on, other) for other in found if other != on][:1]
    return [(level, found[0]) for level in found[1:]]


def between_levels(
    model: Model, data: Observations, covariate: str, pair: Any, times: Array, events: bool = True
) -> Contrast:
    """Set every subject to one level and then to the other, at each time, and average."""
    samples = data.samples
    if covariate not in samples:
        raise unknown("column", covariate, samples.columns)
    pair, names = _checked_pair(model, data, covariate, pair)
    members = [samples[samples[covariate] == level] for level in pair]
    of_one = [
        name
        for name in model.covariates
        if data.gap_is_zero(model, name)
        and members[0][name].isna().all() != members[1][name].isna().all()
    ]
    shared = [t for t in _shared(model, data) if Constant(covariate) not in t.kernels]
    one_sided = [term for term in shared if {*of_one} & {*term.covariates}]
    terms = [t for t in shared if (events if t in one_sided else covariate in t.covariates)]
    if not terms:
        raise InputError(
            f"No term of the model tells the levels of {covariate!r} apart. Fit a model with it."
        )
    sides, no_event = [], dict.fromkeys(of_one, np.nan)
    for level, own, sign in zip(pair, members, (1, -1), strict=True):
        everyone = samples.drop_duplicates(data.subject)
        sides.append((everyone.assign(**{covariate: level}, **no_event), sign))
        if events and of_one:
            # What the event adds, averaged over those who have it, each at their own onset.
            own = own.drop_duplicates(data.subject)
            sides += [(own, sign), (own.assign(**no_event), -sign)]
    clocks = [name for name in of_one if data.design[name].is_event]
    rows, mix = _averaged(data, terms, sides, data.time, times, clocks)
    even = np.full(len(times), 1 / len(times))
    belong = np.array([samples[covariate].isin([level]) for level in pair])
    found = Contrast(
        covariate, names, terms, one_sided, rows, mix, data.time, times, even, even, belong
    )
    return _in_responders(found, model, data)


def side_by_side(
    model: Model, data: Observations, wanted: Sequence[Contrast]
) -> tuple[pd.DataFrame, list[csr_array]]:
    """The rows of several contrasts as one table, and each one's `mix` over all of them."""
    rows = pd.concat([each.rows for each in wanted], ignore_index=True)
    mix = csr_array(block_diag([each.mix for each in wanted]))
    ends = np.cumsum([0, *(len(each.axis) for each in wanted)])
    columns = list(dict.fromkeys([data.subject, *model.covariates]))
    return rows.reindex(columns=columns), [mix[a:b] for a, b in pairwise(ends)]


def summarise(
    contrast: Contrast,
    basis: Array,
    mean: Array,
    covariance: Array,
    present: Array | float = 1.0,
    side: Array | None = None,
) -> pd.DataFrame:
    """A row for each of several targets whose curves are `basis` times normal coefficients, with
    `mean` by (target, coefficient). `present` is the probability that there is an effect at all.
    `side` marks the censored cells by (target, sample)."""
    curve, to_size = mean @ basis.T, contrast.summary @ basis
    sd = np.sqrt(((basis @ covariance) * basis).sum(2).clip(0))
    size, margin = mean @ to_size, 1.96 * np.sqrt((covariance @ to_size @ to_size).clip(0))
    band = half_widths(sd**2, ((basis[1:] @ covariance) * basis[:-1]).sum(2))
    evenly = _resampling(contrast.axis)
    outline = OUTLINE.T @ evenly.T @ basis
    top = np.abs(curve).argmax(1)
    peak = curve[np.arange(len(top)), top]
    clear = np.abs(curve) > np.maximum(CLEAR * sd, np.abs(peak)[:, None] / 4)
    clear &= contrast.axis >= contrast.origin
    mixed = (clear & (curve > 0)).any(1) & (clear & (curve < 0)).any(1)
    rising = np.where(np.abs(size) > margin, size, peak) > 0

    # The mean square is a quadratic form. A gamma distribution with its moments gives the quantile.
    form = basis.T @ (contrast.density[:, None] * basis)
    pulled, spread = mean @ form, covariance @ form
    square = (pulled * mean).sum(1) + np.trace(spread, axis1=1, axis2=2) + 1e-300
    variance = 2 * np.einsum("gij,gji->g", spread, spread)
    variance += 4 * np.einsum("gi,gij,gj->g", pulled, covariance, pulled)
    shape = np.clip(square**2 / (variance + 1e-300), 0.1, 1e9)
    least = gammaincinv(shape, 1 - 0.95 / np.maximum(present, 0.95)) * square / shape
    # Where one side is all but wholly beyond a limit, data cannot say how far the difference goes.
    beyond = (
        np.zeros((2, 1))
        if side is None
        else np.array([side[:, m].mean(1) for m in contrast.members])
    )
    unbounded = np.subtract(*np.sign(beyond) * (abs(beyond) >= BEYOND))
    columns = {
        "covariate": contrast.covariate,
        "contrast": " − ".join(contrast.sides) + contrast.among,
        "size": size,
        "lower": np.where(unbounded < 0, -np.inf, size - margin),
        "upper": np.where(unbounded > 0, np.inf, size + margin),
        "peak": peak,
        "peak_at": contrast.axis[top],
        "direction": np.where(mixed, "mixed", np.where(rising, "up", "down")),
        "at_least": np.sqrt(least),
        "probability": present,
        "strength": curve**2 @ contrast.density,
        "curve": list((curve @ evenly).astype(np.float32)),
        "band": list((band @ evenly).astype(np.float32)),
        "spread": list((outline @ covariance @ outline.T).reshape(len(mean), -1).astype("f4")),
        "over": contrast.over,
        "start": contrast.axis[0],
        "end": contrast.axis[-1],
        "in_responders": bool(contrast.among),
        "first": contrast.sides[0],
        "second": contrast.sides[1],
    }
    return pd.DataFrame(columns)


def furthest(summaries: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """For each target, the contrast whose level is furthest from the reference."""
    stacked = pd.concat(summaries).sort_values("strength", ascending=False, kind="stable")
    return stacked[~stacked.index.duplicated()].sort_index().drop(columns="strength")


def shown(level: Any) -> str:
    """A level as people write it: 1, not 1.0."""
    return str(level) if isinstance(level, str | bool) else spelling(level)


def observed_points(column: pd.Series) -> Array:
    """Where a curve along this column is judged: its values, or quantiles if it has many."""
    return _observed(column.dropna())[0]


def clear_times(effect: Mapping[str, Any], points: Array) -> list[Stretch]:
    """The runs of `points` at which a summarised effect's simultaneous band excludes zero."""
    even = np.linspace(effect["start"], effect["end"], POINTS)
    points = np.unique(points.clip(even[0], even[-1]))
    return clear_stretches(points, *(np.interp(points, even, effect[k]) for k in ("curve", "band")))


def compared(covariate: str, first: str, second: str) -> str:
    """Two levels in words. A code such as 1 means nothing without its column's name."""
    if any(len(side) < 2 or not any(map(str.isalpha, side)) for side in (first, second)):
        return f"the mean at {covariate} = {first} minus that at {covariate} = {second}"
    first, second = (x if x == OTHERS else f"{covariate} {x}" for x in (first, second))
    return f"{first} minus {second}"


def _resampling(axis: Array) -> Array:
    """Takes a curve on this axis to `POINTS` even steps between its ends."""
    even = np.linspace(axis[0], axis[-1], POINTS)
    return np.array([np.interp(even, axis, unit) for unit in np.eye(len(axis))])


def _shared(model: Model, data: Observations) -> list[Term]:
    return [term for term in model.terms if data.subject not in term.covariates]


def _along(model: Model, data: Observations, name: str) -> Contrast:
    """The curve about its start: the time before an event, or else the 10th percentile."""
    column = data.samples[name].dropna().astype(float)
    axis, density = _observed(column)
    known = data.samples[name].to_numpy(float, na_value=np.nan)
    after = axis > next(
        getattr(k, "center", None) or 0 for k in model.kernels if k.covariate == name
    )
    if data.design[name].is_event and after.any() and not after.all():
        sides, low = ("after", "before"), -np.inf
        members = np.array([known > axis[~after].max(), known <= axis[~after].max()])
        start, end = (density * side / density[side].sum() for side in (~after, after))
    else:
        low, high = ends if np.ptp(ends := column.quantile([0.1, 0.9])) else axis[[0, -1]]
        sides = f"at {high:.3g}", f"at {low:.3g}"
        members = np.array([known >= high, known <= low])
        wider = np.union1d(axis, [low, high])
        axis, density = wider, np.bincount(np.searchsorted(wider, axis), density, len(wider))
        start, end = 1.0 * (axis == low), 1.0 * (axis == high)
    terms = [term for term in _shared(model, data) if name in term.covariates]
    everyone = data.samples.dropna(subset=name).drop_duplicates(data.subject)
    rows, mix = _averaged(data, terms, [(everyone, 1)], name, axis, [])
    mix = csr_array(np.eye(len(axis)) - start) @ mix
    found = Contrast(name, sides, terms, [], rows, mix, name, axis, density, end, members, low)
    return _in_responders(found, model, data)


def _in_responders(contrast: Contrast, model: Model, data: Observations) -> Contrast:
    """An effect that only some have, or each at another time, is that of one who has it on time."""
    own = [k for k in model.kernels if k.covariate == contrast.covariate and k.is_personal]
    if not own:
        return contrast
    among = IN_RESPONDERS * any(k.has_responders for k in own)
    return contrast._replace(rows=contrast.rows.assign(**{data.subject: RESPONDER}), among=among)


def _observed(column: pd.Series) -> tuple[Array, Array]:
    """A column's values, or evenly spaced quantiles if it has many, and their shares."""
    values = column.to_numpy(float)
    if column.nunique() > POINTS:
        values = np.quantile(values, (np.arange(POINTS) + 0.5) / POINTS)
    axis, counts = np.unique(values, return_counts=True)
    return axis, counts / len(values)


def _averaged(
    data: Observations,
    terms: list[Term],
    sides: list[tuple[pd.DataFrame, int]],
    over: str,
    axis: Array,
    clocks: list[str],
) -> tuple[pd.DataFrame, csr_array]:
    """Distinct rows, and the signed sum of the sides' averages at each point of the axis.
    `clocks` are the columns that move along with `over`."""
    used = list(dict.fromkeys([over, *(name for term in terms for name in term.covariates)]))
    profiles = pd.concat([side[used] for side, _ in sides], ignore_index=True)
    shares = np.concatenate([np.full(len(side), sign / len(side)) for side, sign in sides])
    moving = [name for name in used if name in (over, *clocks)]
    profiles[moving] = profiles[moving].astype(float).sub(profiles[over], axis=0)
    alike = profiles.groupby(used, dropna=False, sort=False, observed=True).ngroup().to_numpy()
    firsts = np.unique(alike, return_index=True)[1]
    rows = profiles.iloc[np.tile(firsts, len(axis))].reset_index(drop=True)
    rows[moving] = rows[moving].add(np.repeat(axis, len(firsts)), axis=0)
    return rows, csr_array(kron(eye_array(len(axis)), np.bincount(alike, shares)[None]))


def _on_level(model: Model, column: pd.Series) -> Any:
    """The level that the model sets apart, if it knows the column only through a binary kernel."""
    kernels = {k for k in model.kernels if k.covariate == column.name and type(k) is not Constant}
    if len(kernels) != 1 or not isinstance(kernel := kernels.pop(), Binary):
        return None
    return next((x for x in levels(column) if spelling(x) == spelling(kernel.on_value)), None)


def _checked_pair(
    model: Model, data: Observations, covariate: str, pair: Any
) -> tuple[tuple[Any, Any], tuple[str, str]]:
    """Two levels, and what to call them."""
    found = levels(data.samples[covariate])
    if pair is None:
        if len(pairs := level_pairs(model, data, covariate)) != 1:
            raise InputError(f"{covariate!r} has {listing(found)}. Name two with levels=(a, b).")
        pair = pairs[0]
    if np.shape(pair) != (2,) or pair[0] == pair[1]:
        raise InputError(f"levels must be two different values among {listing(found)}.")
    for level in set(pair) - set(found):
        raise unknown(f"level of {covariate!r} called", level, found)
    lone = _on_level(model, data.samples[covariate]) if len(found) > 2 else None
    if lone is not None and lone not in pair:
        raise InputError(
            f"The binary kernel of {covariate!r} only tells {lone!r} from the other levels. Use "
            f"the categorical kernel to compare {listing(pair)}."
        )
    first, second = (shown(level) if lone in (None, level) else OTHERS for level in pair)
    return (pair[0], pair[1]), (first, second)
