"""The Bayes factor for one covariate, with the variances integrated out under both models."""

from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from longpkit.core.gp.effects import furthest, summarise
from longpkit.core.gp.evidence.bases import CURVE, DIFFERENCE, NUISANCE, Bases, Family, span
from longpkit.core.gp.evidence.panel import Panel, Reach
from longpkit.core.gp.model.terms import Term
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.many import Grid

# All variances are ratios to the noise. A subject's level, slope and curve:
LEVELS, _CURVES = (0.03, 0.2, 0.6, 1.4, 3.0, 8.0, 30.0), (0, 0.12, 0.3, 0.7, 1.6)
USUAL = [(level, 0, curve) for level, curve in product(LEVELS, _CURVES)]
# These are tried only for a target whose best usual point is at the edge.
EXTREME = [
    *((level, 0, 0) for level in (120, 600, 5e3, 1e5)),
    *((level, slope, 0) for level, slope in product((0.6, 8, 300), (1.5, 6, 25))),
    *((level, slope, 0) for level, slope in product((1, 100), (100, 500, 3e3, 3e4))),
    *((curve, 0, curve) for curve in (5, 20, 100, 1e3, 3e4)),
]
# An effect's mean square over the samples, and its prior probability.
SIZES = np.array([0.01, 0.05, 0.2, 0.8, 3.5, 20, 200, 5e3])
SIZE_PRIOR = np.array([0.14, 0.2, 0.22, 0.18, 0.12, 0.07, 0.04, 0.03])
SHAPE_SIZES = (0.02, 0.15, 1.2, 20, 2e3)
# Directions with less than this share of a term's variance are dropped.
ROUGH = 4e-3
OTHERS, FREE = (0.01, 0.4, 30.0), 1e6


class Statistics(NamedTuple):
    """Log Bayes factors by target: for any effect, and for one that changes over time."""

    effect: Array
    shape: Array


class Question:
    """Does this covariate matter, beside the model's others?

    Attributes:
        free: Orthonormal columns that are allowed for whatever their size.
        others: The other covariates' columns.
        tested: This covariate's columns, less their part in `free`.
        options: Their variances under each size and lengthscale, which have the weights `prior`.
    """

    def __init__(self, bases: Bases, name: str) -> None:
        self.bases, self.name, time = bases, name, bases.data.time
        self.is_time = name == time
        self.kernel = next(k for k in bases.model.kernels if k.covariate == name)
        course = span(np.ones((bases.count, 1))) if self.is_time else bases.course
        self.free = span(np.hstack([course, span(bases.has_event(name))]))
        mine = [term for term in bases.terms if name in term.covariates]
        simple = [
            t for t in mine if len(t.kernels) == 1 or (not self.is_time and _is_plain(t, time))
        ]
        own = simple or mine
        self._others = {
            term: self._nuisance(term)
            for term in bases.terms
            if term not in own
            and (self.is_time or term.covariates != [time])
            and (len(term.kernels) == 1 or time in [k.covariate for k in term.smooth])
        }
        self.others = _joined(bases.count, [family.observed for family in self._others.values()])
        families = [
            _compressed(bases.family(term, lengthscale), self.free)
            for term in own
            for lengthscale in (DIFFERENCE if term.kernels[1:] else CURVE)[
                : None if term.smooth else 1
            ]
        ]
        self._families = [family for family in families if family.observed.size]
        self.tested = _joined(bases.count, [family.observed for family in self._families])
        self._set_options()

    @property
    def testable(self) -> bool:
        """False if time alone settles the covariate, or if the samples leave no room for noise."""
        return bool(self.tested.size) and self.bases.count > self.free.shape[1] + 1

    @cached_property
    def leading(self) -> Array:
        """A few orthonormal columns that hold most of any effect."""
        return span(self.tested, 0.03)

    def grid(
        self, variances: Array, hidden: Array | None = None, tested: Array | None = None
    ) -> Grid:
        """The grid for these variances of the `tested` columns. `hidden` has a study's factors."""
        return self._grid(variances, hidden, self.others, self.tested if tested is None else tested)

    def reach(self, panel: Panel, hidden: Array | None = None, learn: bool = False) -> Reach:
        """The points that matter for each target, with or without the effect, and their prior."""
        wide = np.vstack([0 * self._wide, self._wide])
        return panel.reach(self.grid(wide, hidden), len(USUAL), learn)

    def weigh(
        self, panel: Panel, reach: Reach, hidden: Array | None = None, tested: Array | None = None
    ) -> Array:
        """Log evidence by (target, option): no effect, `options`, and then those for the shape."""
        variances = np.vstack([0 * self._wide, self.options, self._shapes])
        return panel.weigh(self.grid(variances, hidden, tested), reach).by_option()

    def statistics(self, evidence: Array, prior: Array | None = None) -> Statistics:
        """From what `weigh` gives. `prior` replaces the options' own."""
        none, effect, shape = np.split(evidence, [1, 1 + len(self.options)], axis=1)
        weights = np.log(self.prior if prior is None else prior)
        whole = np.logaddexp.reduce(effect + weights, axis=1) - none[:, 0]
        if not shape.size:
            return Statistics(whole, np.full(len(whole), np.nan))
        changing = np.logaddexp.reduce(shape[:, 1:], axis=1) - np.log(len(self._shapes) - 1)
        return Statistics(whole, changing - shape[:, 0])

    def sizes(
        self, panel: Panel, reach: Reach, hidden: Array | None, present: Array | float = 1.0
    ) -> tuple[pd.DataFrame, Array]:
        """Each target's effect if there is one, and the coefficients of the `tested` columns."""
        wanted = self.bases.contrasts[self.name]
        events = {term for each in wanted for term in each.one_sided} & self._others.keys()
        families = self._families + [f for term, f in self._others.items() if term in events]
        others = [family.observed for term, family in self._others.items() if term not in events]
        columns = np.hstack([family.observed for family in families])
        extra = columns.shape[1] - self.tested.shape[1]
        levels = (0.001, 0.3, 20.0) if extra else (0.0,)
        variances = np.array([np.r_[v, np.full(extra, x)] for v in self._sized for x in levels])
        prior = np.outer(self.prior, (0.8, 0.15, 0.05) if extra else 1.0).ravel()
        grid = self._grid(variances, hidden, _joined(self.bases.count, others), columns)
        mean, covariance = panel.coefficients(grid, reach, prior)
        elsewhere = np.hstack([family.elsewhere for family in families])
        summaries = []
        for contrast, mix in zip(wanted, self.bases.mixes[self.name], strict=True):
            counted = [[f.term in contrast.terms] * f.observed.shape[1] for f in families]
            basis = mix @ elsewhere * np.concatenate(counted)
            scaled = mean * panel.sd[:, None], covariance * panel.sd[:, None, None] ** 2
            summaries.append(summarise(contrast, basis, *scaled, present, panel.side))
        return furthest(summaries), mean[:, : self.tested.shape[1]]

    def _nuisance(self, term: Term) -> Family:
        """A group's own course is taken about the shared one, which is time's to explain."""
        of_time = self.bases.data.time in term.covariates and len(term.kernels) > 1
        about = self.bases.course if of_time else self.free
        return _compressed(self.bases.family(term, NUISANCE), about)

    def _grid(self, variances: Array, hidden: Array | None, others: Array, tested: Array) -> Grid:
        count, part = self.bases.count, self.bases.subjects_part
        groups = [
            self.free * np.sqrt(count),
            others,
            _joined(count, [hidden] if hidden is not None else []),
        ]
        axes = (FREE,), OTHERS if self.others.size else (1.0,), (1.0,)
        widths = [group.shape[1] for group in groups]
        ridges = 1 / np.repeat(list(product(*axes)), widths, axis=1)
        points = np.array(USUAL + EXTREME)
        thetas = np.ones((len(points), len(part.model.parameters)))
        for place, local in enumerate(part.local):
            thetas[:, local.variance] = points[:, min(place, 2)]
        columns = np.ascontiguousarray(np.hstack([*groups, tested]))
        return Grid(
            part.pairs, part.blocks, thetas, columns, ridges, np.ascontiguousarray(variances)
        )

    def _set_options(self) -> None:
        families = self._families
        owner = np.repeat(np.arange(len(families)), [f.observed.shape[1] for f in families])
        masks = 1.0 * (owner == np.arange(len(families))[:, None])
        self._wide = masks.sum(0) * SIZES[-1]
        self.options = (masks[:, None] * SIZES[:, None]).reshape(
            len(masks) * len(SIZES), len(owner)
        )
        terms = [family.term for family in families]
        share = np.array([1 / terms.count(term) / len(set(terms)) for term in terms])
        self.prior = np.outer(share, SIZE_PRIOR).ravel()
        over_time = np.array(
            [len(t.kernels) > 1 and self.bases.data.time in t.covariates for t in terms], bool
        )
        offset, curves = masks[~over_time].sum(0), masks[over_time]
        # A size is read as an estimate, so the average difference between levels is not shrunk.
        self._sized = np.maximum(
            self.options,
            SIZES[-1]
            * masks[
                [not t.smooth and not moving for t, moving in zip(terms, over_time, strict=True)]
            ].sum(0),
        )
        shapes = [FREE * offset + size * mask for mask in curves for size in SHAPE_SIZES]
        self._shapes = np.array([FREE * offset, *shapes] if shapes else np.empty((0, len(owner))))


def _is_plain(term: Term, time: str) -> bool:
    """Whether a product says how levels differ: over time, or with other levels."""
    return [kernel.covariate for kernel in term.smooth] in ([], [time])


def _compressed(family: Family, free: Array) -> Family:
    """The few directions that matter beside the `free` ones, with a mean square of 1 in all."""
    left = family.observed - free @ (free.T @ family.observed)
    power, mixing = np.linalg.eigh(left.T @ left)
    kept = power > max(ROUGH * power.max(initial=0), 1e-8 * (family.observed**2).sum())
    mixing = mixing[:, kept][:, ::-1] * np.sqrt(len(left) / max(power[kept].sum(), 1e-300))
    return Family(family.term, left @ mixing, family.elsewhere @ mixing)


def _joined(rows: int, parts: list[Array]) -> Array:
    return np.hstack([np.empty((rows, 0)), *parts])
