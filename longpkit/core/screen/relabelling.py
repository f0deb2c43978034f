"""Decoy covariates: the real ones, with the sign turned for some subjects.

Turning a subject's sign moves them to the other group, or reverses their course. Without an effect
that changes nothing, and it keeps each subject's schedule, noise and missing values.
"""

import numpy as np

from longpkit.core.gp.solver.algebra import Array

_CANDIDATES = 400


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
