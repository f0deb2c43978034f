"""The parameters of DP-MoSt, their priors and the curves that they describe.

All of it is on the standard scale: every biomarker rises and has an SD near 1, and the disease
runs from about 0 to 1. docs/progression.md has the mathematics.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import expit

# Columns of `Parameters.markers`. A sub-population's shape is the centre -/+ half the gap.
BASELINE, MIDPOINT, LOG_RATE, LOG_HEIGHT, MIDPOINT_GAP = range(5)
SHAPE, GAP, CURVE = slice(1, 4), slice(4, 7), slice(0, 7)
LOG_NOISE, OWN_LOG_OFFSET = 7, 8
# Entries of `Parameters.shared`. The last four describe the window in which visits fall.
LOG_OFFSET, LOGIT_SHARE, END, LOG_EARLY_EDGE, LOG_LATE_EDGE, SPAN_WEIGHT = range(6)
WINDOW = slice(2, 6)

SIDES = np.array([-0.5, 0.5])

# Mean and SD of independent normal priors, in the order above.
MARKER_PRIOR = np.array(
    [
        (-1.0, 1.0),
        (0.5, 0.3),
        (np.log(12), 0.6),
        (np.log(2.3), 0.6),
        (0.0, 0.25),
        (0.0, 0.5),
        (0.0, 0.5),
        (np.log(0.6), np.inf),
        (0.0, 0.5),
    ]
)
SHARED_PRIOR = np.array(
    [
        (np.log(0.1), 1.5),
        (0.0, 1.0),
        (1.0, 0.4),
        (np.log(0.03), 0.7),
        (np.log(0.03), 0.7),
        (0.7, 0.5),
    ]
)
# The noise variance has an inverse gamma prior, worth one residual of this squared size.
NOISE_PRIOR_SQUARE = 0.05


@dataclass(frozen=True)
class Parameters:
    """A point in the model: a row per biomarker, the shared values, and which biomarkers split."""

    markers: np.ndarray
    shared: np.ndarray
    split: np.ndarray

    @classmethod
    def typical(cls, biomarkers: int) -> Parameters:
        """The centre of the prior, with no split."""
        markers = np.tile(MARKER_PRIOR[:, 0], (biomarkers, 1))
        return cls(markers, SHARED_PRIOR[:, 0].copy(), np.zeros(biomarkers, bool))

    @property
    def vector(self) -> np.ndarray:
        """All values in one row, biomarker by biomarker and then the shared ones."""
        return np.concatenate([self.markers.ravel(), self.shared])

    @property
    def free(self) -> np.ndarray:
        """Which entries of `vector` may move: all but the gaps of whole biomarkers."""
        markers = np.ones(self.markers.shape, bool)
        markers[~self.split, GAP] = False
        return np.concatenate([markers.ravel(), np.ones(len(self.shared), bool)])

    @property
    def shapes(self) -> np.ndarray:
        """Midpoint, log rate and log height, by (biomarker, quantity, sub-population)."""
        return self.markers[:, SHAPE, None] + self.markers[:, GAP, None] * SIDES

    @property
    def noise_variance(self) -> np.ndarray:
        """Each biomarker's variance from visit to visit."""
        return np.exp(2 * self.markers[:, LOG_NOISE])

    @property
    def offset_ratio(self) -> np.ndarray:
        """The variance of subjects' lasting offsets in each biomarker, over that of its noise."""
        return np.exp(2 * (self.shared[LOG_OFFSET] + self.markers[:, OWN_LOG_OFFSET]))

    @property
    def shares(self) -> np.ndarray:
        """The prior probabilities of the two sub-populations."""
        return expit(2 * SIDES * self.shared[LOGIT_SHARE])

    def at(self, vector: np.ndarray) -> Parameters:
        """The same model with other values."""
        size = self.markers.size
        return Parameters(vector[:size].reshape(self.markers.shape), vector[size:], self.split)

    def splitting(self, split: np.ndarray, gaps: np.ndarray | None = None) -> Parameters:
        """The model in which just these biomarkers split, by new `gaps` if they are given."""
        markers = self.markers.copy()
        markers[:, GAP] = split[:, None] * (markers[:, GAP] if gaps is None else gaps)
        shared = self.shared.copy()
        shared[LOGIT_SHARE] *= split.any()
        return Parameters(markers, shared, split)

    def relabelled(self) -> Parameters:
        """The same model with its two sub-populations exchanged."""
        shared = self.shared.copy()
        shared[LOGIT_SHARE] *= -1
        return replace(self.splitting(self.split, -self.markers[:, GAP]), shared=shared)

    def curves(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values by (biomarker, time, sub-population), and their derivatives by `CURVE`.

        `times` is one row for both sub-populations, or has a column for each.
        """
        midpoint, log_rate, log_height = self.shapes.transpose(1, 0, 2)[:, :, None, :]
        rate = np.exp(log_rate)
        position = rate * (times.reshape(len(times), -1) - midpoint)
        progress = expit(position)
        rise = np.exp(log_height) * progress
        bend = rise * (1 - progress)
        slopes = np.empty((CURVE.stop, *rise.shape))
        slopes[BASELINE] = 1
        slopes[SHAPE] = -rate * bend, position * bend, rise
        slopes[GAP] = slopes[SHAPE] * SIDES
        return self.markers[:, BASELINE, None, None] + rise, slopes


@cache
def prior(biomarkers: int) -> tuple[np.ndarray, np.ndarray]:
    """The prior mean and precision of each entry of `Parameters.vector`."""
    mean, sd = np.vstack([np.tile(MARKER_PRIOR, (biomarkers, 1)), SHARED_PRIOR]).T
    return mean, sd**-2


def log_prior(parameters: Parameters) -> tuple[float, np.ndarray]:
    """The log prior density, without its constants, and its gradient."""
    mean, precision = prior(len(parameters.markers))
    distance = parameters.vector - mean
    gradient = -precision * distance
    value = gradient @ distance / 2
    pull = NOISE_PRIOR_SQUARE / parameters.noise_variance
    parameters.at(gradient).markers[:, LOG_NOISE] += pull - 1
    return value - np.sum(parameters.markers[:, LOG_NOISE] + pull / 2), gradient


def window_prior(
    parameters: Parameters, shifts: np.ndarray, spans: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The prior of the first visit's time by (subject, shift), and its log's slopes by `WINDOW`.

    The density is flat between two logistic edges, and a longer follow-up must start earlier.
    The slopes leave out the normalising constant.
    """
    end, log_early, log_late, span_weight = parameters.shared[WINDOW]
    late_edge = np.exp(log_late)
    early = -shifts / np.exp(log_early)
    late = (shifts + span_weight * spans[:, None] - end) / late_edge
    before, after = (np.exp(edge.clip(-200, 200)) for edge in (early, late))
    density = 1 / ((1 + before) * (1 + after))
    density /= density.sum(axis=1, keepdims=True)
    beyond = after / (1 + after)
    slopes = np.empty((4, *late.shape))
    slopes[0] = beyond / late_edge
    slopes[1] = before / (1 + before) * early
    slopes[2] = beyond * late
    slopes[3] = -slopes[0] * spans[:, None]
    return density, slopes
