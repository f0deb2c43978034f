"""The likelihood with every subject's shift, sub-population and offsets integrated out."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from longpkit.core.dpmost.cohort import Cohort, Grid
from longpkit.core.dpmost.parameters import (
    CURVE,
    LOG_NOISE,
    LOG_OFFSET,
    LOGIT_SHARE,
    OWN_LOG_OFFSET,
    WINDOW,
    Parameters,
    log_prior,
    window_prior,
)

TICKS_PER_STEP = 32


@dataclass(frozen=True)
class Evaluation:
    """The log posterior at a point, its gradient, and what the point implies for each subject.

    `weights` are posterior probabilities by (subject, shift, sub-population), and `shift_prior`
    holds prior probabilities by (subject, shift).
    """

    parameters: Parameters
    value: float
    gradient: np.ndarray
    weights: np.ndarray
    shift_prior: np.ndarray


class Likelihood:
    """A cohort laid out on a grid.

    Visit times are rounded to the grid's step, so that all subjects share one small table of
    curve values and sums over visits are sparse matrix products. Times stay all but exact if
    there are few distinct ones, or if `exact` is set.
    """

    def __init__(self, cohort: Cohort, grid: Grid, exact: bool = False) -> None:
        self.cohort, self.grid = cohort, grid
        ticks = np.rint(cohort.time / grid.step * TICKS_PER_STEP)
        rounded = np.rint(ticks / TICKS_PER_STEP) * TICKS_PER_STEP
        if not exact and len(np.unique(ticks)) > len(np.unique(rounded)):
            ticks = rounded
        lags, lag = np.unique(ticks, return_inverse=True)
        reached = (lags[:, None] + TICKS_PER_STEP * np.arange(grid.size)).ravel()
        nodes, self._node = np.unique(reached, return_inverse=True)
        self._times = grid.start + nodes * grid.step / TICKS_PER_STEP

        markers, subjects = cohort.values.shape[1], cohort.subjects
        cells = np.arange(markers * len(nodes) * 2).reshape(markers, -1, 2)
        self._cell = cells[:, self._node].ravel()
        visit, marker = np.nonzero(cohort.seen)
        subject, column = cohort.subject[visit], marker * len(lags) + lag[visit]
        values, ones = cohort.values[visit, marker], np.ones(len(visit))
        width = markers * len(lags)
        self._values = csr_array((values, (subject, column)), (subjects, width))
        self._visits = csr_array((ones, (subject, column)), (subjects, width))
        self._series = csr_array(
            (ones, (marker * subjects + subject, column)), (markers * subjects, width)
        )
        self._transposed = [part.T.tocsr() for part in (self._values, self._visits, self._series)]
        filled = np.nan_to_num(cohort.values)
        self._sums, self._squares = cohort.by_subject(filled).T, cohort.by_subject(filled**2).T
        self._squares += (cohort.counts * cohort.blur).T

    def __call__(self, parameters: Parameters, weights: np.ndarray | None = None) -> Evaluation:
        """Evaluate the log posterior or, given `weights`, its expectation under them as in EM."""
        counts, subjects = self.cohort.counts.T, self.cohort.subjects
        markers, states = len(counts), 2 * self.grid.size
        variance, ratio = parameters.noise_variance[:, None], parameters.offset_ratio[:, None]
        shrinkage = ratio / (1 + counts * ratio)
        curves, slopes = parameters.curves(self._times)
        table = curves.ravel()[self._cell].reshape(markers, -1)
        scaled = table / variance
        residual_sums = (self._series @ table.reshape(-1, states)).reshape(markers, subjects, -1)
        np.subtract(self._sums[..., None], residual_sums, out=residual_sums)
        residual_squares = residual_sums**2

        joint = self._values @ scaled.reshape(-1, states)
        joint -= self._visits @ (scaled * table).reshape(-1, states) / 2
        joint += np.einsum("bj,bjs->js", shrinkage / variance / 2, residual_squares)
        shift_prior, window_slopes = window_prior(parameters, self.grid.shifts, self.cohort.spans)
        joint += np.log(shift_prior).repeat(2, axis=1)
        joint += np.tile(np.log(parameters.shares), self.grid.size)
        if weights is None:
            peak = joint.max(axis=1, keepdims=True)
            # The floor keeps out subnormal numbers, on which processors are very slow.
            flat = np.exp(np.maximum(joint - peak, -100))
            total = flat.sum(axis=1, keepdims=True)
            flat /= total
            value = np.sum(peak + np.log(total))
        else:
            flat = weights.reshape(subjects, -1)
            value = np.vdot(flat, joint)
        determinants = counts * np.log(variance) + np.log1p(counts * ratio)
        value -= np.sum(determinants + self._squares / variance) / 2

        # The gradient is that of the complete data, averaged over the weights (Fisher's identity).
        prior_value, gradient = log_prior(parameters)
        by = parameters.at(gradient)
        values_t, visits_t, series_t = self._transposed
        observed = (values_t @ flat).reshape(markers, -1)
        pull = observed - (visits_t @ flat).reshape(markers, -1) * table
        squares = self._squares.sum(axis=1) - np.einsum("bc,bc->b", observed + pull, table)
        explained = shrinkage * np.einsum("bjs,js->bj", residual_squares, flat) / variance
        residual_sums *= flat
        residual_sums *= shrinkage[..., None]
        pull -= (series_t @ residual_sums.reshape(-1, states)).reshape(markers, -1)
        pull = np.bincount(self._cell, pull.ravel()).reshape(markers, -1) / variance
        by.markers[:, CURVE] += np.einsum(
            "pbc,bc->bp", slopes.reshape(len(slopes), markers, -1), pull
        )
        by.markers[:, LOG_NOISE] += squares / variance[:, 0] - (explained + counts).sum(1)
        offsets = (explained / (1 + counts * ratio) - counts * shrinkage).sum(axis=1)
        by.markers[:, OWN_LOG_OFFSET] += offsets
        by.shared[LOG_OFFSET] += offsets.sum()

        weights = flat.reshape(subjects, -1, 2)
        by.shared[LOGIT_SHARE] += weights[..., 1].sum() - subjects * parameters.shares[1]
        surplus = weights[..., 0] + weights[..., 1] - shift_prior
        by.shared[WINDOW] += window_slopes.reshape(4, -1) @ surplus.ravel()
        return Evaluation(parameters, value + prior_value, gradient, weights, shift_prior)

    def by_biomarker(self, parameters: Parameters) -> np.ndarray:
        """Log likelihoods by (biomarker, subject, shift, sub-population), without constants."""
        counts, states = self.cohort.counts.T, 2 * self.grid.size
        tables = parameters.curves(self._times)[0].ravel()[self._cell].reshape(-1, states)
        lags, result = len(tables) // len(counts), []
        pairs = zip(parameters.noise_variance, parameters.offset_ratio, strict=True)
        for marker, (variance, ratio) in enumerate(pairs):
            own = slice(marker * lags, (marker + 1) * lags)
            table, visits, count = tables[own], self._visits[:, own], counts[marker, :, None]
            sums = self._sums[marker, :, None] - visits @ table
            squares = visits @ table**2 - 2 * self._values[:, own] @ table
            squares += self._squares[marker, :, None] - ratio / (1 + count * ratio) * sums**2
            result.append(squares / variance + count * np.log(variance) + np.log1p(count * ratio))
        return -np.reshape(result, (*counts.shape, -1, 2)) / 2
