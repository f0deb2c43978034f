"""Turn data into independent standard normals under one model, keeping subjects apart."""

import numpy as np
from scipy.sparse import block_diag

from longpkit.core.gp.solver import algebra
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.covariance import Covariance


class Whitener:
    """Multiplies by a square root of K⁻¹ whose rows are, as nearly as can be, each subject's own
    principal directions: their level, their trend, and so on down to their noise."""

    def __init__(self, covariance: Covariance, theta: Array) -> None:
        self._order, blocks = covariance.order, covariance.blocks
        packed, _ = algebra.block_factors(covariance.pairs, blocks, theta, 0.0)
        roots = []
        for start, size in zip(blocks.first_pair, np.diff(blocks.first_row), strict=True):
            factor = np.zeros((size, size))
            factor[np.tri(size, dtype=bool)] = packed[start : start + size * (size + 1) // 2]
            variances, directions = np.linalg.eigh(factor @ factor.T)
            roots.append((directions / np.sqrt(variances)).T)
        self._by_subject = block_diag(roots, format="csr")
        columns, _ = algebra.shared_columns(covariance.shared, theta, algebra.TOLERANCE)
        # Centring hid the overall level, so it is left free, as a constant with a huge variance.
        columns[:, -1] = 100.0
        self._shared, sizes, _ = np.linalg.svd(self._by_subject @ columns, full_matrices=False)
        self._shrink = 1 - 1 / np.sqrt(1 + sizes[:, None] ** 2)

    def __call__(self, matrix: Array) -> Array:
        """Whiten columns whose rows are in the caller's order."""
        white = self._by_subject @ matrix[self._order]
        return white - self._shared @ (self._shrink * (self._shared.T @ white))
