"""How sharply the data pin the parameters down: a Gauss-Newton approximation.

It scales the optimiser's steps, charges a split for its extra parameters and gives the bands.
"""

from dataclasses import dataclass

import numpy as np

from longpkit.core.dpmost.likelihood import Evaluation, Likelihood
from longpkit.core.dpmost.parameters import (
    CURVE,
    LOG_NOISE,
    LOG_OFFSET,
    LOGIT_SHARE,
    MIDPOINT,
    OWN_LOG_OFFSET,
    WINDOW,
    Parameters,
    prior,
)


@dataclass(frozen=True)
class Linearised:
    """The model made linear around each subject's mean shift in each sub-population.

    `blocks` is the information in each biomarker's curves if shifts were known. By (subject,
    sub-population), `membership` is the posterior probability, `shift_precision` the information
    in the shift, and `coupling` that between the shift and each entry of the parameter vector.
    """

    blocks: np.ndarray
    membership: np.ndarray
    shift_precision: np.ndarray
    coupling: np.ndarray

    @property
    def shift_slopes(self) -> np.ndarray:
        """How each subject's mean shift moves with the parameters."""
        return -np.einsum("jk,jkp->jp", self.membership / self.shift_precision, self.coupling)


def mean_shifts(likelihood: Likelihood, point: Evaluation) -> tuple[np.ndarray, np.ndarray]:
    """The probability of each sub-population and the mean shift within it, by subject."""
    membership = point.weights.sum(axis=1)
    return membership, likelihood.grid.shifts @ point.weights / membership


def linearise(likelihood: Likelihood, point: Evaluation) -> Linearised:
    """The pieces of the information matrix at a point."""
    cohort, parameters, shifts = likelihood.cohort, point.parameters, likelihood.grid.shifts
    membership, shift = mean_shifts(likelihood, point)
    slopes = parameters.curves(cohort.time[:, None] + shift[cohort.subject])[1]
    slopes *= (cohort.seen / np.sqrt(parameters.noise_variance)).T[..., None]
    # Taking away part of each subject's mean whitens the lasting offsets.
    counts = np.maximum(cohort.counts, 1)
    part = (1 - 1 / np.sqrt(1 + counts * parameters.offset_ratio)) / counts
    means = cohort.by_subject(slopes, axis=2) * part.T[..., None]
    slopes -= means[:, :, cohort.subject] * cohort.seen.T[..., None]

    rows = (slopes * np.sqrt(membership[cohort.subject])).reshape(*slopes.shape[:2], -1)
    blocks = rows.transpose(1, 0, 2) @ rows.transpose(1, 2, 0)
    coupling = np.zeros((cohort.subjects, 2, parameters.vector.size))
    if not cohort.shifts:
        return Linearised(blocks, membership, np.full(membership.shape, np.inf), coupling)
    # A later shift has the same effect as an earlier midpoint.
    products = -cohort.by_subject(slopes * slopes[MIDPOINT], axis=2)
    coupling[..., curve_entries(parameters)] = products.transpose(2, 3, 1, 0)
    spread = point.shift_prior @ shifts**2 - (point.shift_prior @ shifts) ** 2
    precision = 1 / (spread[:, None] + likelihood.grid.step**2 / 12)
    precision = precision - products[MIDPOINT].sum(axis=0)
    return Linearised(blocks, membership, precision, coupling)


def curve_entries(parameters: Parameters) -> np.ndarray:
    """Where each biomarker's `CURVE` values stand in the parameter vector."""
    return parameters.at(np.arange(parameters.vector.size)).markers[:, CURVE]


def information(likelihood: Likelihood, point: Evaluation, fixed: bool = False) -> np.ndarray:
    """The posterior precision of the parameter vector; `fixed` takes the shifts as known."""
    parameters, cohort = point.parameters, likelihood.cohort
    linear = linearise(likelihood, point)
    diagonal = prior(len(parameters.markers))[1].copy()
    # Rough values do for the variances and the window: they only scale the optimiser's steps.
    of = parameters.at(diagonal)
    lasting = cohort.counts * parameters.offset_ratio
    offsets = 2 * np.sum((lasting / (1 + lasting)) ** 2, axis=0)
    of.markers[:, LOG_NOISE] += 2 * cohort.counts.sum(axis=0) + 1
    of.markers[:, OWN_LOG_OFFSET] += offsets
    of.shared[LOG_OFFSET] += offsets.sum() / 2
    of.shared[LOGIT_SHARE] += cohort.subjects * parameters.shares.prod() / 2
    of.shared[WINDOW] += cohort.subjects * np.array([8, 0.1, 0.1, 2])

    matrix = np.diag(diagonal)
    entries = curve_entries(parameters)
    matrix[entries[:, :, None], entries[:, None, :]] += linear.blocks
    if not fixed:
        lost = linear.coupling * np.sqrt(linear.membership / linear.shift_precision)[..., None]
        lost = lost.reshape(-1, len(matrix))
        matrix -= lost.T @ lost
    return matrix
