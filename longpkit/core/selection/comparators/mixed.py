"""One linear mixed model. The likelihood and its gradient come from statsmodels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.sparse import csr_array

from longpkit.core.gp.model.kernels import Kernel, Periodic, Smooth, SquaredExponential
from longpkit.core.gp.observations import Observations
from longpkit.core.selection.candidates import Candidates

# Added to the random effects' variances, as a share of the noise: statsmodels inverts them.
FLOOR = 1e-4


def linear_columns(kernel: Kernel, column: pd.Series) -> np.ndarray:
    """A covariate as regression columns, 0 where it is missing: standardised, or indicators."""
    if not isinstance(kernel, Smooth):
        return kernel.features(column, column)
    unwarped = kernel if isinstance(kernel, Periodic) else SquaredExponential(kernel.covariate)
    return np.nan_to_num(unwarped.positions(column, column))


class Design:
    """Builds the mixed model for any set of covariates, by the product rules of `select`."""

    def __init__(self, candidates: Candidates, data: Observations, squares: bool) -> None:
        self.candidates, self.data, self.squares = candidates, data, squares
        self._columns: dict[Kernel, np.ndarray] = {}

    def model(self, names: Iterable[str], offsets: Iterable[str] = ()) -> MixedModel:
        one = np.ones((len(self.data.y), 1))
        terms: list[tuple[str, list[str], np.ndarray]] = [("1", [], one)]
        random = {"1": one}
        for kernels in self.candidates.products(names):
            used = [kernel.covariate for kernel in kernels]
            first = kernels[0]
            if used[-1] == self.data.subject:
                if len(used) == 2:
                    random[used[0]] = self._of(SquaredExponential(used[0]))
            elif len(used) == 2:
                pairs = self._of(first)[:, :, None] * self._of(kernels[1])[:, None, :]
                terms.append(("*".join(used), used, pairs.reshape(len(one), -1)))
            else:
                terms.append((used[0], used, self._of(first)))
                if self.squares and first.continuous and not isinstance(first, Periodic):
                    terms.append((f"{used[0]}^2", used, self._of(first) ** 2))
        for name in offsets:
            terms.append((f"has {name}", [], self.data.samples[[name]].notna().to_numpy(float)))
        fixed = np.hstack([columns for *_, columns in terms])
        keep = _independent(fixed)
        uses = [used for _, used, columns in terms for _ in columns.T]
        formula = " + ".join(name for name, *_ in terms)
        return MixedModel(
            self.data.y,
            fixed[:, keep],
            np.hstack(list(random.values())),
            self.data.subjects,
            [uses[column] for column in keep],
            f"{formula} + ({' + '.join(random)} | {self.data.subject})",
        )

    def _of(self, kernel: Kernel) -> np.ndarray:
        if kernel not in self._columns:
            self._columns[kernel] = linear_columns(kernel, self.data.samples[kernel.covariate])
        return self._columns[kernel]


def _independent(columns: np.ndarray) -> list[int]:
    """The columns that are not combinations of earlier ones."""
    keep, basis = [], np.zeros((len(columns), 0))
    for number, column in enumerate(columns.T):
        rest = column - basis @ (basis.T @ column)
        if np.linalg.norm(rest) > 1e-6 * max(float(np.linalg.norm(column)), 1):
            keep.append(number)
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return keep


class Variances(NamedTuple):
    """A fitted covariance of the random effects, over the noise variance."""

    root: np.ndarray  # lower triangular
    log_likelihood: float
    inverse_hessian: np.ndarray | None

    @property
    def covariance(self) -> np.ndarray:
        return self.root @ self.root.T + FLOOR * np.eye(len(self.root))


class Effects(NamedTuple):
    """The coefficients that follow from given variances."""

    fixed: np.ndarray
    random: np.ndarray  # a row per subject
    precision: np.ndarray  # of `fixed`, times the noise variance
    residual_squares: float


@dataclass(frozen=True, eq=False)
class MixedModel:
    """y = fixed · β + random · b[subject] + noise. `uses` names each fixed column's covariates."""

    y: np.ndarray
    fixed: np.ndarray
    random: np.ndarray
    subjects: np.ndarray
    uses: list[list[str]]
    formula: str

    @property
    def saturated(self) -> bool:
        """Whether too few rows are left, beside the fixed effects, to estimate the variances."""
        return len(self.y) < self.fixed.shape[1] + 3

    def variances(
        self, rows: Any = slice(None), start: Variances | None = None, reml: bool = False
    ) -> Variances:
        """Maximise the likelihood of some rows.

        `MixedLM.fit` stalls or raises when a variance nears zero, as it does in most of the
        subsets tried, and cannot reuse a neighbouring fit's curvature. So SciPy drives the search.
        """
        # Imported here, because it takes a second and only the mixed models need it.
        from statsmodels.regression import mixed_linear_model as library

        model = library.MixedLM(
            self.y[rows], self.fixed[rows], self.subjects[rows], self.random[rows]
        )
        model.reml, model.cov_pen = reml, None
        size = self.random.shape[1]
        lower = np.tril_indices(size)

        def unpack(packed: np.ndarray) -> np.ndarray:
            matrix = np.zeros((size, size))
            matrix[lower] = packed
            return matrix

        def cost(packed: np.ndarray) -> tuple[float, np.ndarray]:
            point = Variances(unpack(packed), np.nan, None)
            parameters = library.MixedLMParams.from_components(
                self.effects(point, rows).fixed, point.covariance
            )
            slope = unpack(model.score_full(parameters, calc_fe=False)[1])
            gradient = ((slope + slope.T) @ point.root)[lower]
            return -model.loglike(parameters, profile_fe=False), -gradient

        root = np.diag([1.0] + [0.4] * (size - 1)) if start is None else start.root.copy()
        # The gradient vanishes at zero whether or not that is the optimum.
        np.fill_diagonal(root, np.where(abs(root.diagonal()) < 0.05, 0.05, root.diagonal()))
        curvature = None if start is None else start.inverse_hessian
        if curvature is None:
            curvature = np.eye(len(lower[0])) / (4 * model.n_groups)
        options = {"gtol": 0.1, "hess_inv0": curvature, "maxiter": 100}
        found = minimize(cost, root[lower], jac=True, method="BFGS", options=options)
        curvature = (found.hess_inv + found.hess_inv.T) / 2
        usable = np.isfinite(curvature).all() and np.linalg.eigvalsh(curvature)[0] > 1e-9
        return Variances(unpack(found.x), -found.fun, curvature if usable else None)

    def effects(self, variances: Variances, rows: Any = slice(None)) -> Effects:
        """Solve Henderson's equations on some rows. A subject without rows has no effect."""
        table = np.column_stack([self.fixed[rows], self.y[rows]])
        random, who = self.random[rows], self.subjects[rows]
        size, count = random.shape[1], len(who)
        members = csr_array(
            (np.ones(count), (who, np.arange(count))), shape=(self.subjects.max() + 1, count)
        )
        products = random[:, :, None] * np.hstack([random, table])[:, None, :]
        sums = (members @ products.reshape(count, -1)).reshape(-1, *products.shape[1:])
        own, cross = sums[:, :, :size], sums[:, :, size:]
        shrunk = np.linalg.solve(own + np.linalg.inv(variances.covariance), cross)
        gram = table.T @ table - np.tensordot(cross, shrunk, axes=([0, 1], [0, 1]))
        fixed = np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1], rcond=1e-12)[0]
        contrast = np.append(-fixed, 1)
        return Effects(fixed, shrunk @ contrast, gram[:-1, :-1], contrast @ gram @ contrast)

    def predict(self, effects: Effects, rows: np.ndarray) -> np.ndarray:
        """Predictions that include each subject's random effects."""
        own = (self.random[rows] * effects.random[self.subjects[rows]]).sum(axis=1)
        return self.fixed[rows] @ effects.fixed + own
