"""How sharply the data pin the parameters down: a Gauss-Newton approximation.

It scales the optimiser's steps, charges a split for its extra parameters and gives the bands.
Biomarkers are linked only through the subjects' stages and paces, so the information is a block
per biomarker less a matrix of low rank.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from longpkit.core.dpmost.likelihood import Evaluation, Likelihood
from longpkit.core.dpmost.parameters import (
    END,
    FIRST_SHARE,
    LOG_EDGE,
    LOG_LAG_SD,
    LOG_NOISE,
    LOG_OFFSET,
    LOG_PACE_SD,
    OWN_LOG_OFFSET,
    SKEW,
    SPAN_WEIGHT,
    sigmoid_slopes,
)
from longpkit.core.dpmost.quadrature import PACE_SPREAD, whitened_products
from longpkit.core.dpmost.skew import straighten


@dataclass(frozen=True)
class Linearised:
    """The model made linear around each subject's mean stage and pace in each sub-population.

    `blocks` is the information in each biomarker's row if those were known. By (subject,
    sub-population), `own` is the information in the first visit's time and the log pace, and
    `coupling` that between these two and the rows. `lags` is that in the log SD of the lags.
    """

    blocks: np.ndarray
    membership: np.ndarray
    own: np.ndarray
    coupling: np.ndarray
    lags: float

    @property
    def shift_slopes(self) -> np.ndarray:
        """How each subject's first visit moves with the entries of the rows."""
        first = np.linalg.inv(self.own)[..., 0, :] * self.membership[..., None]
        return -np.einsum("jki,jkip->jp", first, self.coupling)


def linearise(likelihood: Likelihood, point: Evaluation) -> Linearised:
    """The pieces of the information matrix at a point."""
    cohort, parameters, membership = likelihood.cohort, point.parameters, point.membership
    subject, times = cohort.subject, likelihood.disease_times(point)
    curve = sigmoid_slopes(likelihood.curves(parameters)[subject], times[..., None])
    # By (visit, group, biomarker): the four terms, the skew, the stage and the log pace.
    slopes = np.zeros((*curve.shape[:3], 7))
    slopes[..., :4] = curve
    slopes[..., 4] = -straighten(np.nan_to_num(cohort.values), parameters.skew)[2][:, None]
    if cohort.shifts:
        elapsed = times - times[cohort.first_rows][subject]
        slopes[..., 5] = -curve[..., 1]
        slopes[..., 6] = -curve[..., 1] * elapsed[..., None] * parameters.paced
    slopes *= (cohort.seen * np.sqrt(cohort.importance / parameters.noise_variance))[
        :, None, :, None
    ]
    ratio = parameters.offset_ratio
    products = whitened_products(slopes, cohort.first_rows, ratio / (1 + cohort.counts * ratio))
    # A lag acts as the midpoint does, and takes up its share of whatever resembles that.
    lag = parameters.lag_ratio * parameters.noise_variance / cohort.importance
    growth = 1 + lag * products[..., 1, 1]
    products -= (lag / growth)[..., None, None] * products[..., 1:2] * products[..., 1:2, :]
    lags = 2 * np.vdot(membership, (1 - 1 / growth) ** 2 @ cohort.importance)

    matrix = np.pad(likelihood.design(parameters.groups), [(0, 0), (0, 0), (0, 1), (0, 0)])
    matrix[:, :, 4, SKEW] = 1
    subjects, groups, _, width = matrix.shape
    in_rows = products[..., :5].transpose(0, 1, 3, 2, 4).reshape(subjects, groups, -1, 5) @ matrix
    in_rows = in_rows.reshape(subjects, groups, 7, -1)
    weighted = (matrix * membership[..., None, None]).reshape(-1, width)
    blocks = weighted.T @ in_rows[:, :, :5].reshape(len(weighted), -1)
    blocks = blocks.reshape(width, -1, width).transpose(1, 0, 2).copy()

    shared = parameters.shared
    room = shared[END] - shared[SPAN_WEIGHT] * cohort.spans
    own = products[..., 5:, 5:].sum(axis=2)
    own[..., 0, 0] += 1 / (room[:, None] ** 2 / 12 + 3.3 * np.exp(2 * shared[LOG_EDGE]))
    own[..., 1, 1] += np.exp(-2 * shared[LOG_PACE_SD])
    return Linearised(blocks, membership, own, in_rows[:, :, 5:], float(lags))


class Curvature:
    """The normal approximation to the posterior at a point.

    `narrowing` is the log of how much smaller its volume is than the prior's.
    """

    def __init__(self, likelihood: Likelihood, point: Evaluation) -> None:
        cohort, parameters, prior = likelihood.cohort, point.parameters, point.parameters.prior
        linear = linearise(likelihood, point)
        self.blocks, shared = linear.blocks, np.zeros(len(parameters.shared))
        # Rough values do for the variances and the window, which differ little between models.
        lasting = cohort.counts * parameters.offset_ratio
        offsets = 2 * cohort.importance * np.sum((lasting / (1 + lasting)) ** 2, axis=0)
        self.blocks[:, LOG_NOISE, LOG_NOISE] = 2 * cohort.importance * cohort.counts.sum(axis=0)
        self.blocks[:, OWN_LOG_OFFSET, OWN_LOG_OFFSET] = offsets
        shared[LOG_OFFSET] = np.sum(offsets / (1 + offsets / 16))
        shared[LOG_LAG_SD] = linear.lags
        if cohort.shifts:
            shared[END:FIRST_SHARE] = cohort.subjects * np.array([8, 0.2, 2])
        if parameters.paced:
            known = 1 - (point.boxes[..., PACE_SPREAD] / parameters.pace_sd).clip(max=1) ** 2
            shared[LOG_PACE_SD] = 2 * np.vdot(point.membership, known**2)
        shared[FIRST_SHARE:] = cohort.subjects * parameters.shares * (1 - parameters.shares) / 2
        self._shared = 1 / (shared + 1 / prior.shared_variance)

        likely = point.membership > 0.005
        root = np.linalg.cholesky(linear.own[likely] / point.membership[likely][:, None, None])
        links = (np.linalg.inv(root) @ linear.coupling[likely]).reshape(-1, parameters.markers.size)
        if len(links) > links.shape[1]:
            squares, axes = np.linalg.eigh(links.T @ links)
            links = (axes * np.sqrt(squares.clip(0))).T
        links = links.reshape(len(links), *parameters.markers.shape).transpose(1, 0, 2)

        growth = np.eye(self.blocks.shape[1]) + prior.covariance @ self.blocks
        self._alone = np.linalg.solve(growth, prior.covariance)
        flat, carried = (np.hstack(part) for part in (links, links @ self._alone))
        root = cholesky(np.eye(len(flat)) - carried @ flat.T, lower=True, check_finite=False)
        self._links, self._carried = (
            solve_triangular(root, part, lower=True, check_finite=False) for part in (flat, carried)
        )
        volumes = (
            np.linalg.slogdet(growth)[1].sum() + np.log1p(shared * prior.shared_variance).sum()
        )
        self.narrowing = volumes / 2 + np.log(np.diag(root)).sum()

    def times(self, vector: np.ndarray) -> np.ndarray:
        """The covariance times a vector of all parameters."""
        size = self._carried.shape[1]
        return np.append(self.rows_times(vector[:size]), self._shared * vector[size:])

    def rows_times(self, vectors: np.ndarray) -> np.ndarray:
        """The covariance of the biomarkers' rows, times vectors that lie along the last axis."""
        rows = vectors.reshape(*vectors.shape[:-1], *self._alone.shape[:2])
        alone = np.matvec(self._alone, rows).reshape(vectors.shape)
        return alone + vectors @ self._carried.T @ self._carried

    @cached_property
    def covariances(self) -> np.ndarray:
        """The covariance of each biomarker's row."""
        return self._alone + self._by_biomarker(self._carried)

    @cached_property
    def informations(self) -> np.ndarray:
        """What the data alone say of each row, with all other rows free to adjust."""
        lost = self._by_biomarker(self._links)
        return self.blocks - np.linalg.solve(np.eye(lost.shape[1]) + lost @ self._alone, lost)

    def _by_biomarker(self, factor: np.ndarray) -> np.ndarray:
        parts = factor.reshape(len(factor), *self._alone.shape[:2]).transpose(1, 0, 2)
        return parts.mT @ parts
