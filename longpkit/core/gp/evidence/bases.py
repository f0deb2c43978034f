"""A model's terms as columns at a few fixed lengthscales, which all targets can share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from longpkit.core.gp.effects import contrasts, side_by_side
from longpkit.core.gp.model.kernels import Categorical, Constant, Kernel, SquaredExponential
from longpkit.core.gp.model.terms import Model, Term
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver import algebra
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.covariance import Covariance

# Lengthscales, in SDs of the covariate: of a curve, and of a difference between curves.
# The longest leaves a straight line.
CURVE, DIFFERENCE, NUISANCE = (0.4, 1.2, 40.0), (0.6, 1.5), 1.0
# Up to this many distinct times each get their own mean, so that no shared course is missed.
MOST_TIMES = 12
MOST_CURVE_LEVELS = 8
_WITHIN = "time within subject"


@dataclass(frozen=True)
class Slope(Kernel):
    """A straight line that is 0 at `origin`."""

    origin: float = 0.0

    name = "slope"

    def features(self, values: pd.Series, fitted: pd.Series) -> np.ndarray:
        return values.to_numpy(float)[:, None] - self.origin


class Family(NamedTuple):
    """One term at one lengthscale, at the samples and at the rows of the contrasts."""

    term: Term
    observed: Array
    elsewhere: Array


class Bases:
    """Rows are in the solver's `order` throughout."""

    def __init__(self, model: Model, data: Observations, with_contrasts: bool = True) -> None:
        self.data, self.count = (data := replace(data, state=None)), len(data.y)
        self.subjects_part = _subjects_part(model, data)
        self.order = self.subjects_part.order
        self.subjects = data.subjects[self.order]
        # The subject's term keeps a model that has no other from being empty.
        products = [term.kernels for term in model.terms if _is_testable(term, data)]
        # Groups often start alike and then part, which few draws of a smooth curve would do.
        ramp = Slope(data.time, float(data.samples[data.time].min()))
        course = SquaredExponential(data.time)
        pairs = [p for p in products if len(p) == 2 and course in p]
        products += [(ramp, k) for pair in pairs for k in pair if not k.continuous]
        self.model = Model([*products, (Categorical(data.subject),)], subject=data.subject)
        self.terms = self.model.terms[:-1]
        names = self.model.effect_covariates if with_contrasts else []
        self.contrasts = {name: contrasts(self.model, data, name) for name in names}
        self.mixes: dict[str, list[csr_array]] = {}
        self._rows = data.samples.iloc[:0]
        if every := [each for found in self.contrasts.values() for each in found]:
            self._rows, mixes = side_by_side(self.model, data, every)
            mixed = iter(mixes)
            self.mixes = {n: [next(mixed) for _ in found] for n, found in self.contrasts.items()}
        self._covariance = Covariance(self.model, data, self._rows if every else None)
        self._columns: dict[float, dict[Term, Array]] = {}

    def family(self, term: Term, lengthscale: float) -> Family:
        """The term's columns. An event's are 0 long before it, which leaves offsets to groups."""
        if lengthscale not in self._columns:
            self._columns[lengthscale] = self._evaluate(lengthscale)
        columns = self._columns[lengthscale][term]
        observed, elsewhere = columns[: self.count], columns[self.count :]
        for name in filter(self._is_event, term.covariates if len(term.kernels) == 1 else ()):
            since = self.data.samples[name].to_numpy(float)[self.order]
            start = observed[since <= np.nanquantile(since, 0.1)].mean(0)
            observed = observed - np.isfinite(since)[:, None] * start
            elsewhere = elsewhere - self._rows[name].notna().to_numpy()[:, None] * start
        return Family(term, observed, elsewhere)

    def has_event(self, name: str) -> Array:
        """A column that marks the rows with this event, or none if the covariate is no event."""
        recorded = self.data.samples[name].notna().to_numpy(float)[self.order, None]
        return recorded[:, : self._is_event(name)]

    @cached_property
    def course(self) -> Array:
        """Orthonormal columns for the level and, if time is in the model, any course over it."""
        time, level = self.data.time, np.ones((self.count, 1))
        own = [term for term in self.terms if term.covariates == [time]]
        times = self.data.samples[time].to_numpy(float)[self.order]
        if not own:
            return span(level)
        if len(distinct := np.unique(times)) <= min(MOST_TIMES, self.count / 2):
            return span(1.0 * (times[:, None] == distinct))
        smooth = np.hstack([self.family(term, 0.7).observed for term in own])
        curves = span(smooth - smooth.mean(0), 3e-3)[:, : max(self.count // 5, 1)]
        return np.hstack([span(level), curves])

    def _is_event(self, name: str) -> bool:
        return self.data.design[name].is_event and self.data.samples[name].dtype.kind in "fiu"

    def _evaluate(self, lengthscale: float) -> dict[Term, Array]:
        covariance = self._covariance
        theta = np.where([r == "lengthscale" for r in self.model.roles.values()], lengthscale, 1.0)
        columns, first = algebra.shared_columns(covariance.shared, theta, 1e-5)
        columns[: self.count] = columns[np.argsort(covariance.order)[self.order]]
        spans = zip(covariance.across, first, first[1:], strict=False)
        return {part.term: columns[:, start:end] for part, start, end in spans}


def span(columns: Array, least: float = 1e-12) -> Array:
    """Orthonormal directions, longest first, down to this share of the longest's square."""
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes**2 > least * sizes.max(initial=1e-6) ** 2]


def _is_testable(term: Term, data: Observations) -> bool:
    """Shared by subjects and able to vary. A curve for each of many levels would be too slow."""
    for kernel in term.kernels:
        count = data.samples[kernel.covariate].nunique()
        if kernel.covariate == data.subject or isinstance(kernel, Constant) or count < 2:
            return False
        if term.smooth and not kernel.continuous and count > MOST_CURVE_LEVELS:
            return False
    return True


def _subjects_part(model: Model, data: Observations) -> Covariance:
    """Each subject's level, slope and curve over time, whatever the model says, so that only what
    subjects share counts as an effect; and the model's other curves of each subject's own."""
    time, who = data.samples[data.time].astype(float), Categorical(data.subject)
    within = time - time.groupby(data.subjects).transform("mean")
    within = within / within.std() if within.std() > 1e-9 * time.abs().max() else 0 * within
    own = [t.kernels for t in model.terms if who in t.kernels and t.smooth]
    own = [kernels for kernels in own if data.time not in [k.covariate for k in kernels]]
    products = [(who,), (Slope(_WITHIN), who), (SquaredExponential(_WITHIN), who), *own]
    design = data.design | {_WITHIN: data.design[data.time]}
    # The values settle the order of rows at one time. Subjects' rows must line up by condition.
    codes = [pd.factorize(data.samples[name], sort=True)[0] for name in model.effect_covariates]
    ranks = pd.Series(np.lexsort([data.y, *codes]).argsort().astype(float), data.samples.index)
    data = replace(
        data,
        values=ranks,
        samples=data.samples.assign(**{_WITHIN: within}),
        design=design,
        noise=None,
        state=None,
        sites=None,
    )
    # Unequal noise keeps subjects from sharing blocks, which a missing value would set apart.
    return Covariance(Model(products, preset="longp"), data, noise=1.0 + data.subjects)
