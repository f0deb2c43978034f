"""Decoy covariates: the real ones, with the sign turned for some subjects.

Turning a subject's sign moves them to the other group, or reverses their course. Without an effect
that changes nothing, and it keeps each subject's schedule, noise and missing values.
"""

import numpy as np
from scipy.sparse import csr_array

from longpkit.core.gp.evidence.bases import span
from longpkit.core.gp.evidence.panel import Panel
from longpkit.core.gp.evidence.residuals import Residuals
from longpkit.core.gp.solver.algebra import Array

_CANDIDATES, _CHUNK = 400, 2000
SHAPES = 3


def quick_scores(
    damped: Array, seen: Array, residuals: Residuals, beside: Array, tested: Array, panel: Panel
) -> Array:
    """How far each target follows the `tested` columns `beside` some others, against the scatter
    between its subjects, at the cost of a regression. Of the scores by (target, kind), the first
    ranks targets much as the test does, and the others are signed, for one shape of effect each.
    `damped` holds the targets by (target, row), and `panel` gives the samples' noise."""
    root = np.sqrt(np.reshape(panel.sample_noise, (-1, 1)))
    fixed, tested = span(residuals.damped(beside.T).T / root), residuals.damped(tested.T).T / root
    tested -= fixed @ (fixed.T @ tested)
    tested = np.hstack([tested[:, np.arange(SHAPES) % tested.shape[1]], span(tested)])
    subjects, width = residuals.subjects, tested.shape[1]
    places = np.arange(tested.size) // width, (subjects[:, None] * width + np.arange(width)).ravel()
    by_subject = csr_array((tested.ravel(), places), (len(subjects), (subjects.max() + 1) * width))
    scores = []
    for first in range(0, len(damped), _CHUNK):
        left = damped[first : first + _CHUNK] / root.T
        left = (left - left @ fixed @ fixed.T) * seen[first : first + _CHUNK]
        parts = (left @ by_subject).reshape(len(left), subjects.max() + 1, width)
        z = parts.sum(1) / np.sqrt((parts**2).sum(1) + 1e-30)
        scores.append(np.column_stack([(z[:, SHAPES:] ** 2).sum(1), z[:, :SHAPES]]))
    return np.concatenate(scores)


def sign_patterns(
    subjects: Array, tested: list[Array], course: Array, count: int, rng: np.random.Generator
) -> Array:
    """Signs by (decoy, row). Of many random ones, those are kept whose decoys are least like the
    real covariates or the course that all share. Few subjects allow fewer than `count`."""
    signs = rng.choice([-1.0, 1.0], (_CANDIDATES, subjects.max() + 1))
    signs = rng.permutation(np.unique(signs * signs[:, :1], axis=0))
    likeness = np.zeros(len(signs))
    for columns in tested:
        for other in (columns / np.linalg.norm(columns), course / np.sqrt(course.shape[1])):
            by_subject = np.zeros((signs.shape[1], columns.shape[1] * other.shape[1]))
            np.add.at(
                by_subject,
                subjects,
                (columns[:, :, None] * other[:, None]).reshape(len(columns), -1),
            )
            overlap = ((signs @ by_subject) ** 2).sum(1)
            likeness += overlap / max(np.linalg.norm(by_subject, axis=1).sum() ** 2, 1e-12)
    best = np.argsort(likeness.round(9), kind="stable")[:count]
    return signs[best[likeness[best] <= 2 * likeness.min() + 0.1]][:, subjects]
