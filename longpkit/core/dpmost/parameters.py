"""The parameters of DP-MoSt, their priors and the curves that they describe.

All of it is on the standard scale: every biomarker rises and has an SD near 1, and the disease
runs from about 0 to 1. docs/mathematics.md has the mathematics.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

# A biomarker's row starts with these. Then come a shape (midpoint, log rate and log height) for
# each sub-population, and the effects of each covariate on the baseline and the shape.
BASELINE, SKEW, LOG_NOISE, OWN_LOG_OFFSET, FIRST_SHAPE = range(5)
# The shared values start with these, and end with a log weight for each sub-population.
LOG_OFFSET, LOG_LAG_SD, LOG_PACE_SD, END, LOG_EDGE, SPAN_WEIGHT, FIRST_SHARE = range(7)

# Means and SDs of normal priors, in the order above.
ROW_PRIOR = np.array([(-1.0, 1.0), (0.0, 0.4), (np.log(0.4), 1.5), (0.0, 0.5)])
SHAPE_PRIOR = np.array([(0.5, 0.3), (np.log(12), 0.6), (np.log(2.3), 0.6)])
SHARED_PRIOR = np.array(
    [
        (np.log(0.1), 1.5),
        (np.log(0.015), 0.8),
        (np.log(0.15), 1.0),
        (1.0, 0.4),
        (np.log(0.03), 0.6),
        (0.7, 0.5),
    ]
)
SHARE_SD = 0.7
# The SDs of the difference between two curves' shapes, and of a covariate's effects.
GAP_SD = np.array([0.3, 0.35, 0.35])
EFFECT_SD = np.array([1.0, 0.2, 0.3, 0.3])


class Form(NamedTuple):
    """The curve that each sub-population follows in a biomarker, and whether that is skewed."""

    curves: tuple[int, ...]
    skewed: bool = False

    def following(self, curves: Iterable[int]) -> Form:
        """The form with these curves, numbered from 0 in order of appearance."""
        numbers: dict[int, int] = {}
        return Form(tuple(numbers.setdefault(x, len(numbers)) for x in curves), self.skewed)

    @property
    def split(self) -> bool:
        """Whether there is more than one curve."""
        return any(self.curves)


@dataclass(frozen=True)
class Parameters:
    """A point in a model: a row and a form per biomarker, and the shared values.

    If `paced`, each subject has its own pace; if `lagged`, its own small lag in each biomarker.
    """

    markers: np.ndarray
    shared: np.ndarray
    forms: tuple[Form, ...]
    paced: bool
    lagged: bool

    @classmethod
    def typical(
        cls, skewed: Iterable[bool], covariates: int, paced: bool, lagged: bool
    ) -> Parameters:
        """The centre of the prior, with one population."""
        forms = tuple(Form((0,), bool(x)) for x in skewed)
        markers = np.tile(row_mean(1, covariates), (len(forms), 1))
        return cls(markers, np.append(SHARED_PRIOR[:, 0], 0), forms, paced, lagged)

    @property
    def groups(self) -> int:
        """The number of sub-populations."""
        return len(self.shared) - FIRST_SHARE

    @property
    def split(self) -> np.ndarray:
        """Which biomarkers have more than one curve."""
        return np.array([form.split for form in self.forms])

    @property
    def vector(self) -> np.ndarray:
        """All values in one row, biomarker by biomarker and then the shared ones."""
        return np.concatenate([self.markers.ravel(), self.shared])

    @property
    def shapes(self) -> np.ndarray:
        """A view by (biomarker, sub-population, midpoint or log rate or log height)."""
        columns = self.markers[:, FIRST_SHAPE : FIRST_SHAPE + 3 * self.groups]
        return columns.reshape(len(columns), self.groups, 3)

    @property
    def effects(self) -> np.ndarray:
        """A view by (biomarker, covariate, baseline or term of the shape)."""
        columns = self.markers[:, FIRST_SHAPE + 3 * self.groups :]
        return columns.reshape(len(columns), columns.shape[1] // 4, 4)

    @property
    def skew(self) -> np.ndarray:
        """Each biomarker's skew."""
        return self.markers[:, SKEW]

    @property
    def noise_variance(self) -> np.ndarray:
        """Each biomarker's variance from visit to visit."""
        return np.exp(2 * self.markers[:, LOG_NOISE])

    @property
    def offset_ratio(self) -> np.ndarray:
        """The variance of subjects' lasting offsets in each biomarker, over that of its noise."""
        return np.exp(2 * (self.shared[LOG_OFFSET] + self.markers[:, OWN_LOG_OFFSET]))

    @property
    def pace_sd(self) -> float:
        """The SD of subjects' log pace."""
        return float(np.exp(self.shared[LOG_PACE_SD])) if self.paced else 0.0

    @property
    def lag_ratio(self) -> np.ndarray:
        """The variance of subjects' lags, over that of each biomarker's noise."""
        return self.lagged * np.exp(2 * self.shared[LOG_LAG_SD]) / self.noise_variance

    @property
    def shares(self) -> np.ndarray:
        """The prior probabilities of the sub-populations."""
        weights = np.exp(self.shared[FIRST_SHARE:])
        return weights / weights.sum()

    @cached_property
    def prior(self) -> Prior:
        """The prior of this model."""
        return _prior(self.forms, self.effects.shape[1])

    def at(self, vector: np.ndarray) -> Parameters:
        """The same model with other values."""
        size = self.markers.size
        markers = vector[:size].reshape(self.markers.shape)
        return Parameters(markers, vector[size:], self.forms, self.paced, self.lagged)

    def with_forms(self, forms: Iterable[Form], rows: np.ndarray | None = None) -> Parameters:
        """Another model, at the nearest point to these `rows` or to the present ones."""
        other = replace(self, forms=tuple(forms), shared=self.shared.copy())
        prior = other.prior
        distance = (self.markers if rows is None else rows) - prior.mean
        allowed = np.matvec(prior.covariance, np.matvec(prior.precision, distance))
        return replace(other, markers=prior.mean + allowed)

    def regrouped(self, sources: Sequence[int]) -> Parameters:
        """The model whose sub-populations are copies of these, which share out their subjects."""
        sources = list(sources)
        parts = self.markers[:, :FIRST_SHAPE], self.shapes[:, sources], self.effects
        markers = np.hstack([part.reshape(len(part), part[0].size) for part in parts])
        weights = self.shared[FIRST_SHARE:][sources] - np.log(np.bincount(sources)[sources])
        shared = np.append(self.shared[:FIRST_SHARE], weights - weights.mean())
        forms = tuple(form.following(form.curves[k] for k in sources) for form in self.forms)
        return Parameters(markers, shared, forms, self.paced, self.lagged)


class Prior(NamedTuple):
    """Normal priors of the rows and of the shared values.

    A form ties curves together, or holds the skew at 0, by leaving its row's covariance singular.
    So one optimiser and one formula for the evidence serve all models.
    """

    mean: np.ndarray
    covariance: np.ndarray
    precision: np.ndarray
    shared_mean: np.ndarray
    shared_variance: np.ndarray


def log_prior(parameters: Parameters) -> tuple[float, np.ndarray]:
    """The log prior density, without its constants, and its gradient."""
    prior = parameters.prior
    rows, shared = parameters.markers - prior.mean, parameters.shared - prior.shared_mean
    by_rows, by_shared = np.matvec(prior.precision, rows), shared / prior.shared_variance
    value = -(np.vdot(rows, by_rows) + shared @ by_shared) / 2
    return value, -np.concatenate([by_rows.ravel(), by_shared])


def row_mean(groups: int, covariates: int) -> np.ndarray:
    """The prior mean of a biomarker's row."""
    return np.concatenate(
        [ROW_PRIOR[:, 0], *[SHAPE_PRIOR[:, 0]] * groups, np.zeros(4 * covariates)]
    )


@cache
def row_covariance(form: Form, covariates: int) -> np.ndarray:
    """The prior covariance of a biomarker's row."""
    groups = len(form.curves)
    own = np.concatenate([ROW_PRIOR[:, 1], np.zeros(3 * groups), np.tile(EFFECT_SD, covariates)])
    own[SKEW] *= form.skewed
    matrix, shapes = np.diag(own**2), slice(FIRST_SHAPE, FIRST_SHAPE + 3 * groups)
    apart = np.not_equal.outer(form.curves, form.curves)
    matrix[shapes, shapes] = np.kron(np.ones(apart.shape), np.diag(SHAPE_PRIOR[:, 1] ** 2))
    matrix[shapes, shapes] -= np.kron(apart, np.diag(GAP_SD**2 / 2))
    return matrix


@cache
def _row_precision(form: Form, covariates: int) -> np.ndarray:
    return np.linalg.pinv(row_covariance(form, covariates), 1e-10, hermitian=True)


@lru_cache(16)
def _prior(forms: tuple[Form, ...], covariates: int) -> Prior:
    groups = len(forms[0].curves)
    mean, sd = np.vstack([SHARED_PRIOR, *[(0, SHARE_SD)] * groups]).T
    covariance = np.array([row_covariance(form, covariates) for form in forms])
    precision = np.array([_row_precision(form, covariates) for form in forms])
    return Prior(row_mean(groups, covariates), covariance, precision, mean, sd**2)


def design(covariates: np.ndarray, groups: int) -> np.ndarray:
    """What takes a biomarker's row to a subject's curve, by (subject, group, term, entry)."""
    subjects, columns = covariates.shape
    first_effect = FIRST_SHAPE + 3 * groups
    matrix = np.zeros((subjects, groups, 4, first_effect + 4 * columns))
    matrix[:, :, 0, BASELINE] = 1
    matrix[:, :, 1:, FIRST_SHAPE:first_effect] = np.eye(3 * groups).reshape(groups, 3, -1)
    matrix[..., first_effect:] = np.kron(covariates[:, None, None, :], np.eye(4))
    return matrix


def sigmoid(terms: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Curves whose last axis has baseline, midpoint, log rate and log height, at `times`."""
    baseline, midpoint, log_rate, log_height = np.moveaxis(terms, -1, 0)
    return baseline + np.exp(log_height) * expit(np.exp(log_rate) * (times - midpoint))


def sigmoid_slopes(terms: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The derivatives of `sigmoid` by its four terms, along a last axis."""
    _, midpoint, log_rate, log_height = np.moveaxis(terms, -1, 0)
    rate = np.exp(log_rate)
    position = rate * (times - midpoint)
    progress = expit(position)
    rise = np.exp(log_height) * progress
    bend = rise * (1 - progress)
    return np.stack([np.ones(rise.shape), -rate * bend, position * bend, rise], axis=-1)
