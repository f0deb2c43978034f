"""The likelihood with every subject's sub-population, stage, pace and offsets integrated out."""

from dataclasses import dataclass

import numpy as np

from longpkit.core.dpmost.cohort import Cohort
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
    Parameters,
    design,
    log_prior,
    sigmoid,
    sigmoid_slopes,
)
from longpkit.core.dpmost.quadrature import (
    CENTRE,
    LOG_PACE,
    PACE_SPREAD,
    PIVOT,
    SPREAD,
    Data,
    Model,
    Slopes,
    integrate,
    rule,
)
from longpkit.core.dpmost.skew import straighten


@dataclass(frozen=True)
class Evaluation:
    """The log posterior at a point, its gradient, and what the point implies for each subject.

    By (subject, sub-population), `joint` is the log density up to a constant, `membership` the
    probability, and `boxes` and `nodes` describe the stage and pace as in `quadrature`.
    """

    parameters: Parameters
    value: float
    gradient: np.ndarray
    joint: np.ndarray
    membership: np.ndarray
    boxes: np.ndarray
    nodes: np.ndarray


class Likelihood:
    """A cohort, ready to be evaluated. If `fine`, it uses many more nodes and keeps them all."""

    def __init__(self, cohort: Cohort, fine: bool = False) -> None:
        self.cohort, self._fine = cohort, fine
        self._values = np.ascontiguousarray(np.nan_to_num(cohort.values).T)
        bounds = np.append(cohort.first_rows, len(cohort.time))
        seen = np.ascontiguousarray(cohort.seen.T)
        self._data = Data(bounds, cohort.time.copy(), self._values, seen, cohort.importance.copy())
        self._designs: dict[int, np.ndarray] = {}

    def __call__(self, parameters: Parameters, boxes: np.ndarray | None = None) -> Evaluation:
        """Evaluate the log posterior. The `boxes` of a point nearby save time."""
        cohort, shared, groups = self.cohort, parameters.shared, parameters.groups
        variance, ratio = parameters.noise_variance, parameters.offset_ratio
        value, gradient = log_prior(parameters)
        by = parameters.at(gradient)
        straight, log_slope, moved, tilted = straighten(self._values, parameters.skew[:, None])
        data = self._data._replace(values=straight)
        value += cohort.importance @ log_slope.sum(axis=1)

        curves, shares = self.curves(parameters), parameters.shares
        window = shared[END], np.exp(shared[LOG_EDGE]), shared[SPAN_WEIGHT]
        model = Model(
            curves,
            variance,
            ratio,
            parameters.lag_ratio,
            np.log(shares),
            parameters.pace_sd,
            *window,
        )
        points = self._rule(parameters)
        boxes = self._first_boxes(parameters) if boxes is None else boxes.copy()
        nodes = np.empty((cohort.subjects if self._fine else 1, groups, *points.shape))
        slopes = Slopes(*map(np.zeros_like, [curves, straight, ratio, ratio, ratio, np.zeros(4)]))
        joint = integrate(data, model, points, boxes, nodes, slopes)
        marginal = np.logaddexp.reduce(joint, axis=1, keepdims=True)
        membership = np.exp(joint - marginal)

        # The rest of the density is the same at every node.
        lasting, counts = cohort.counts * ratio, cohort.importance * cohort.counts.sum(axis=0)
        value += marginal.sum() - counts @ (np.log(variance) + cohort.blur / variance) / 2
        value -= np.log1p(lasting).sum(axis=0) @ cohort.importance / 2
        offsets = slopes.log_offset - cohort.importance * (lasting / (1 + lasting)).sum(axis=0)
        matrix = self.design(groups)
        by_curves = slopes.curves.transpose(2, 0, 1, 3).reshape(len(ratio), -1)
        by.markers[:] += by_curves @ matrix.reshape(-1, matrix.shape[-1])
        by.markers[:, SKEW] += np.vecdot(slopes.values, moved) + cohort.importance * tilted.sum(1)
        by.markers[:, LOG_NOISE] += slopes.log_noise + counts * (cohort.blur / variance - 1)
        by.markers[:, OWN_LOG_OFFSET] += offsets
        by.shared[LOG_OFFSET] += offsets.sum()
        by.shared[LOG_LAG_SD] += slopes.log_lag.sum()
        by.shared[LOG_PACE_SD:FIRST_SHARE] += slopes.shared
        by.shared[FIRST_SHARE:] += membership.sum(axis=0) - cohort.subjects * shares
        return Evaluation(parameters, value, gradient, joint, membership, boxes, nodes)

    def design(self, groups: int) -> np.ndarray:
        """`parameters.design` for this cohort."""
        if groups not in self._designs:
            self._designs[groups] = design(self.cohort.covariates, groups)
        return self._designs[groups]

    def curves(self, parameters: Parameters) -> np.ndarray:
        """The four terms of each curve, by (subject, sub-population, biomarker)."""
        matrix = self.design(parameters.groups)
        terms = matrix.reshape(-1, matrix.shape[-1]) @ parameters.markers.T
        return np.ascontiguousarray(terms.reshape(*matrix.shape[:3], -1).mT)

    def disease_times(self, point: Evaluation) -> np.ndarray:
        """Where each visit most likely lies, by (visit, sub-population)."""
        time, boxes = self.cohort.time[:, None], point.boxes[self.cohort.subject]
        if not self.cohort.shifts:
            return time.repeat(point.parameters.groups, axis=1)
        pace = np.exp(boxes[..., LOG_PACE] * point.parameters.paced)
        return boxes[..., CENTRE] + pace * (time - boxes[..., PIVOT])

    def expected(self, point: Evaluation) -> np.ndarray:
        """The curves at `disease_times`, by (visit, sub-population, biomarker)."""
        terms = self.curves(point.parameters)[self.cohort.subject]
        return sigmoid(terms, self.disease_times(point)[..., None])

    def rates(self, point: Evaluation) -> np.ndarray:
        """How fast the curves rise there."""
        terms = self.curves(point.parameters)[self.cohort.subject]
        return -sigmoid_slopes(terms, self.disease_times(point)[..., None])[..., 1]

    def _rule(self, parameters: Parameters) -> np.ndarray:
        if not self.cohort.shifts:
            return rule(1, 1)
        if self._fine:
            return rule(64, 9) if parameters.paced else rule(128, 1)
        return rule(16, 5) if parameters.paced else rule(32, 1)

    def _first_boxes(self, parameters: Parameters) -> np.ndarray:
        """Boxes that hold all of the prior."""
        shared, spans = parameters.shared, self.cohort.spans[:, None]
        room = shared[END] - shared[SPAN_WEIGHT] * spans
        boxes = np.zeros((len(spans), parameters.groups, 5))
        boxes[..., CENTRE], boxes[..., PIVOT] = (room + spans) / 2, spans / 2
        boxes[..., SPREAD] = np.abs(room) / 6 + 2 * np.exp(shared[LOG_EDGE])
        boxes[..., PACE_SPREAD] = np.exp(shared[LOG_PACE_SD])
        return boxes
