"""A model's covariance over a target's rows, arranged for the compiled algebra."""

from copy import copy
from typing import NamedTuple

import numpy as np
import pandas as pd

from longpkit.core.gp.model.kernels import Categorical, Constant, Kernel, Smooth
from longpkit.core.gp.model.terms import INTERCEPT, INTERCEPT_VARIANCE, Model, Term
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver import algebra, folds, marginal
from longpkit.core.gp.solver.algebra import Array, Blocks, Pairs, Shared
from longpkit.core.gp.solver.blocks import MOST_LISTED
from longpkit.core.gp.solver.compiling import compile_once
from longpkit.core.gp.solver.variation import Variation, varies
from longpkit.errors import InputError

# Rows × feature columns² of the terms that reach across subjects: about a second per evaluation.
MAX_SHARED_COST = 2e10


class Encoded(NamedTuple):
    """One term over some rows: k = v (features · features') exp(-Σ (Δposition / ℓ)² / 2)."""

    term: Term
    variance: int
    lengthscale: list[int]
    positions: Array  # NaN where a row takes the term's average
    features: Array


class Covariance:
    """K(θ) for the observed rows, and for any `new_rows` after them.

    Rows are held subject by subject: `order` gives the caller's row at each place. `noise`
    multiplies the noise variance of each row, on top of the data's own multipliers.
    """

    def __init__(
        self,
        model: Model,
        data: Observations,
        new_rows: pd.DataFrame | None = None,
        noise: Array | None = None,
    ) -> None:
        compile_once()
        self.model, self._new_rows = model, new_rows
        self._encoded = _encode(model, data, new_rows, Categorical(data.subject))
        self._hold(data, 1.0 if noise is None else noise)

    def with_data(self, data: Observations) -> Covariance:
        """The covariance of the same rows, with other values or variances."""
        changed = copy(self)
        changed._hold(data, 1.0)
        return changed

    def _hold(self, data: Observations, extra_noise: Array | float) -> None:
        encoded, by_subject, count = self._encoded, Categorical(data.subject), len(data.y)
        self.data, self.noise, self.floor = data, data.multipliers * extra_noise, data.floor
        local = [part for part in encoded if by_subject in part.term.kernels]
        traits = [np.c_[self.noise, self.floor]] + [p.positions[:count] for p in local]
        traits += [p.features[:count] for p in local]
        self.order, sizes, repeats = _arrange(data, np.hstack(traits))
        self.y = data.y[self.order]
        rows = np.r_[self.order, count : len(encoded[0].features)]
        encoded = [
            p._replace(positions=p.positions[rows], features=p.features[rows]) for p in encoded
        ]
        self.local = [part for part in encoded if by_subject in part.term.kernels]
        self.across = [part for part in encoded if by_subject not in part.term.kernels]

        first_row = np.r_[0, np.cumsum(sizes)]
        listed = sizes <= MOST_LISTED
        own_pairs = np.where(listed & ~repeats, sizes * (sizes + 1) // 2, 0)
        first_pair = np.cumsum(own_pairs) - sizes * (sizes + 1) // 2
        first_pair[~listed] = algebra.UNLISTED
        below, beside = np.tril_indices(sizes[listed].max(initial=0))
        owner = np.repeat(np.arange(len(sizes)), own_pairs)
        place = np.arange(len(owner)) - first_pair[owner]
        i, j = first_row[owner] + below[place], first_row[owner] + beside[place]
        self.blocks = Blocks(
            first_row, first_pair, repeats, self.noise[self.order], self.floor[self.order]
        )
        self._own = _shared([] if listed.all() else self.local, len(rows), count)
        self.pairs = self.pair_up(i, j)
        self.shared = _shared(self.across, len(rows), count)
        self.variation: Variation | None = None
        if any(varies(kernel) for kernel in self.model.kernels):
            terms = [part.term for part in self.across]
            self.variation = Variation(self.model, terms, self.shared, data, self._new_rows, rows)
            self.shared = self.variation.shared(self.variation.state)

    def pair_up(self, i: Array, j: Array) -> Pairs:
        """The subject terms between rows i and j, which belong to the same subjects."""
        weight = [(p.features[i] * p.features[j]).sum(1) for p in self.local]
        distance = [(axis[i] - axis[j]) ** 2 for p in self.local for axis in p.positions.T]
        variance, first_axis, lengthscale = _parameter_positions(self.local)
        weights, distances = _stack(weight, len(i)), _stack(distance, len(i))
        return Pairs(variance, weights, first_axis, lengthscale, distances, self._own)

    def log_likelihoods(self, thetas: Array, tolerance: float = algebra.TOLERANCE) -> Array:
        """The log marginal likelihood at each row of hyperparameters."""
        return marginal.log_likelihoods(
            self.pairs, self.blocks, self.shared, self.y, thetas, tolerance
        )

    def left_out(self, thetas: Array) -> tuple[Array, Array, Array]:
        """LOO and SCV densities by (draw, row), and each subject's joint one by (draw, subject)."""
        *rowwise, joint = folds.left_out(self.pairs, self.blocks, self.shared, self.y, thetas)
        loo, scv = (-(np.log(v) + error**2 / v + algebra.LOG_2PI) / 2 for error, v in rowwise)
        rows, subjects = np.argsort(self.order), np.argsort(self.block_subjects)
        return loo[:, rows], scv[:, rows], joint[:, subjects]

    def predictions(self, theta: Array) -> Array:
        """By (row or subject left out, error or variance, row)."""
        found = folds.left_out(self.pairs, self.blocks, self.shared, self.y, theta[None])
        return np.array(found[:2])[:, :, 0, np.argsort(self.order)]

    @property
    def block_subjects(self) -> Array:
        return self.data.subjects[self.order[self.blocks.first_row[:-1]]]


def _encode(
    model: Model, data: Observations, new_rows: pd.DataFrame | None, by_subject: Kernel
) -> list[Encoded]:
    count = len(data.y) + (0 if new_rows is None else len(new_rows))
    features, positions = {by_subject: np.ones((count, 1))}, {}
    for kernel in set(model.kernels) - {by_subject}:
        values = fitted = data.samples[kernel.covariate]
        if new_rows is not None:
            values = pd.Series([*fitted.tolist(), *new_rows[kernel.covariate].tolist()])
        if not kernel.continuous:
            _refuse_if_slow(
                kernel, count, values.nunique() if isinstance(kernel, Categorical) else 1
            )
        features[kernel] = kernel.features(values, fitted)
        gaps = values.isna().to_numpy()
        averaged = not (isinstance(kernel, Constant) or data.gap_is_zero(model, kernel.covariate))
        if averaged and gaps.any() and fitted.notna().any():
            features[kernel][gaps] = features[kernel][: len(fitted)][fitted.notna()].mean(0)
        if isinstance(kernel, Smooth):
            positions[kernel] = kernel.positions(values, fitted)
    encoded, index = [], model.parameters.index
    for term in model.terms:
        product = np.ones((count, 1))
        for kernel in term.kernels:
            rank = 10 if term.smooth else 1
            _refuse_if_slow(term, count, product.shape[1] * features[kernel].shape[1] * rank)
            product = (product[:, :, None] * features[kernel][:, None, :]).reshape(count, -1)
            product = product[:, product.any(0)]
        axes = [positions[kernel] for kernel in term.smooth]
        lengthscale = [index(n) for n, p in zip(term.lengthscales, axes, strict=True) for _ in p.T]
        stacked = np.hstack([np.empty((count, 0)), *axes])
        if by_subject in term.kernels:  # A subject's own curve has no average to fall back on.
            product, stacked = (
                product * np.isfinite(stacked).all(1)[:, None],
                np.nan_to_num(stacked),
            )
        encoded.append(Encoded(term, index(term.variance), lengthscale, stacked, product))
    if INTERCEPT in model.parts:
        level = np.full((count, 1), np.sqrt(INTERCEPT_VARIANCE))
        encoded.append(Encoded(INTERCEPT, algebra.FIXED, [], np.empty((count, 0)), level))
    return encoded


def _refuse_if_slow(term: Term | Kernel, rows: int, columns: int) -> None:
    if rows * columns * min(rows, columns) > MAX_SHARED_COST:
        raise InputError(
            f"{term} has too many levels to fit on {rows:,} rows. Merge levels or leave it out; "
            "for the subject column use the categorical kernel, which has no such limit."
        )


def _arrange(data: Observations, traits: Array) -> tuple[Array, Array, Array]:
    """A row order that puts equal blocks side by side; block sizes; which repeat the one before."""
    time = data.samples[data.time].to_numpy(float, na_value=np.nan)
    by_subject = np.lexsort((data.y, time, data.subjects))
    blocks = np.split(by_subject, np.cumsum(np.bincount(data.subjects))[:-1])
    alike: dict[bytes, list[Array]] = {}
    for rows in blocks:
        alike.setdefault(traits[rows].round(12).tobytes(), []).append(rows)
    blocks = [rows for group in alike.values() for rows in group]
    repeats = [place > 0 for group in alike.values() for place in range(len(group))]
    return np.concatenate(blocks), np.array([len(rows) for rows in blocks]), np.array(repeats)


def _shared(parts: list[Encoded], rows: int, observed: int) -> Shared:
    share = np.zeros((len(parts), rows))
    point, counts, axes = np.zeros((len(parts), rows), np.int64), [], []
    for t, part in enumerate(parts):
        active = part.features.any(1) & np.isfinite(part.positions).all(1)
        positions = part.positions[active]
        # Rounding merges points that only arithmetic tells apart, whatever the covariate's unit.
        key = positions.round(11) if positions.shape[1] else np.zeros((len(positions), 1))
        flat, axis = (key[:, 0], None) if key.shape[1] == 1 else (key, 0)
        _, firsts, point[t, active] = np.unique(flat, True, True, axis=axis)
        counts.append(len(firsts))
        point[t, ~active] = len(firsts)
        recorded = point[t, :observed][active[:observed]]
        share[t] = np.bincount(recorded, minlength=rows) / max(len(recorded), 1)
        axes += [np.pad(x[firsts], (0, rows - len(firsts))) for x in positions.T]
    variance, first_axis, lengthscale = _parameter_positions(parts)
    return Shared(
        variance,
        first_axis,
        lengthscale,
        _stack(axes, rows),
        np.array(counts, np.int64),
        point,
        share,
        np.cumsum([0, *(part.features.shape[1] for part in parts)]),
        _stack([column for part in parts for column in part.features.T], rows),
    )


def _parameter_positions(parts: list[Encoded]) -> tuple[Array, Array, Array]:
    return (
        np.array([part.variance for part in parts], np.int64),
        np.cumsum([0, *(len(part.lengthscale) for part in parts)]),
        np.array([index for part in parts for index in part.lengthscale], np.int64),
    )


def _stack(rows: list[Array], length: int) -> Array:
    return np.array(rows, float).reshape(len(rows), length)
