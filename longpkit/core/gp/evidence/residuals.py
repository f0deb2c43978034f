"""What is left of many targets once the design is taken out."""

import numpy as np
from scipy.sparse import csr_array

from longpkit.core.gp.evidence.bases import span
from longpkit.core.gp.evidence.panel import Panel
from longpkit.core.gp.solver.algebra import Array

# The variance of subjects' levels over that of the noise, as far as factors are concerned.
LEVEL_RATIO = 1.3


class Residuals:
    """Takes the shared `course` and the `tested` terms out of targets, and most of each subject's
    level. Targets are by (target, row)."""

    def __init__(self, subjects: Array, course: Array, tested: Array) -> None:
        self.subjects, self.course = subjects, course
        self.tested = span(tested - course @ (course.T @ tested))
        self._members = csr_array((np.ones(len(subjects)), (np.arange(len(subjects)), subjects)))
        visits = np.bincount(subjects).clip(1)
        kept = 1 / np.sqrt(1 + (visits - 1) * LEVEL_RATIO)
        self._removed = (1 - kept) / visits
        self.design = span(self.damped(np.hstack([course, self.tested]).T).T)
        # The share of each row's noise variance that is left in its residual.
        self.spare = (1 - (1 - kept**2) / visits)[subjects] * (1 - (self.design**2).sum(1))

    @classmethod
    def plain(cls, subjects: Array, course: Array) -> Residuals:
        """Without tested terms."""
        return cls(subjects, course, course[:, :0])

    def __call__(self, y: Array) -> Array:
        damped = self.damped(y)
        return damped - damped @ self.design @ self.design.T

    def damped(self, y: Array) -> Array:
        """With each subject's level shrunk to about the size of the noise."""
        return y - (y @ self._members * self._removed)[:, self.subjects]

    def filled(self, panel: Panel) -> Array:
        """With a first guess for what is missing: the course plus the subject's level."""
        y, seen = panel.y, panel.weights == 1
        for _ in range(0 if seen.all() else 3):
            shared = y @ self.course @ self.course.T
            level = np.where(seen, y - shared, 0) @ self._members / (seen @ self._members + 0.5)
            y = np.where(seen, y, shared + level[:, self.subjects])
        return y
