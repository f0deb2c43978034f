"""What a likelihood must provide. The solver sees only its sites."""

from typing import ClassVar, NamedTuple

import numpy as np

from longpkit.core.gp.solver.algebra import Array
from longpkit.errors import InputError
from longpkit.study.study import Study

# The share of the way that a site moves in one step. All move at once, so a whole step overshoots.
DAMPING = 0.6


class Cells(NamedTuple):
    """Measurements by row, or by (target, row)."""

    value: Array  # the limit where censored; NaN where nothing is known
    base: Array  # a size factor, or a number of trials
    side: Array  # -1 below the limit, 1 above it, 0 measured
    softness: Array  # of the limit
    at_random: Array  # the chance of a gap that says nothing

    @classmethod
    def of(cls, value: Array, *others: Array | float) -> Cells:
        """What is left out has no effect."""
        filled = [*others, *(1.0, 0, 0.0, 0.0)[len(others) :]]
        return cls(value, *(np.broadcast_to(part, value.shape) for part in filled))

    @property
    def exact(self) -> Array:
        """The values, with NaN where they are censored."""
        return np.where(self.side == 0, self.value, np.nan)

    def at(self, *index: Array | slice | int) -> Cells:
        return Cells(*(part[index] for part in self))


class Sites(NamedTuple):
    """Normal stand-ins for the cells, in the target's units: row i tells the model as much as a
    value z[i] would, with a variance of `noise`[i] times the noise variance, plus `floor`[i]."""

    z: Array
    noise: Array
    floor: Array
    scale: float  # the noise variance for which they were made
    shape: float  # the likelihood's own parameter: a dispersion, or the share of wild values

    @property
    def variance(self) -> Array:
        return self.noise * self.scale + self.floor


class Cavity(NamedTuple):
    """What the other rows say of each row: its latent value's normal, and its noise variance."""

    mean: Array
    variance: Array
    noise: Array


class Likelihood:
    """Latent values are in the target's units: as measured, log2 for counts, or log odds."""

    name: ClassVar[str]
    summary: ClassVar[str]
    unit: ClassVar[str] = ""
    # Otherwise the mean and `Sites.shape` settle the variance, and no noise variance is sampled.
    has_noise: ClassVar[bool] = True
    # Whether wild values are set aside.
    robust: ClassVar[bool] = False
    # Priors are relative to the target's SD, or to this if it is larger.
    least_sd: ClassVar[float] = 0.0

    def cells(self, study: Study, columns: Array | slice) -> Cells:
        """The targets at these positions, by (target, row)."""
        values = study.targets.iloc[:, columns].to_numpy(float).T
        return Cells.of(study.measurement.modelled(values))

    def unit_in(self, study: Study) -> str:
        """The unit of the latent values, or "" if it is that of the measurements."""
        return self.unit or ("log2" if study.measurement.divisors is not None else study.unit)

    def shown(self, cells: Cells) -> Array:
        """Each cell in the latent value's units, for figures and for standardising."""
        return cells.value

    def first_sites(self, cells: Cells) -> Sites | None:
        """A start that needs no model. None if the cells are their own sites."""
        return None

    def sites(self, cells: Cells, cavity: Cavity, old: Sites) -> Sites:
        """A step of expectation propagation."""
        raise NotImplementedError

    def log_predictive(self, cells: Cells, cavity: Cavity, sites: Sites) -> Array:
        """Each cell's log probability, or its density in the target's units."""
        raise NotImplementedError

    def score(self, cells: Cells, f: Array, noise: Array) -> tuple[Array, Array]:
        """The log likelihood's slope at f, and its information. The screen needs no more."""
        raise NotImplementedError

    def expected(self, mean: Array, sd: Array) -> Array:
        """The mean measurement, per unit of `Cells.base`, if the latent value has this normal."""
        return mean

    def refuse(self, study: Study, columns: Array | slice, bad: Array, wanted: str) -> None:
        """Raise for the first of the `bad` cells."""
        for target, row in np.argwhere(bad)[:1]:
            name = study.targets.columns[columns][target]
            log = study.measurement.log
            raise InputError(
                f"The {self.name} likelihood needs {wanted}, but {name!r} is "
                f"{study.targets[name].iloc[row]:g} for {study.name_sample(row)}. "
                + (
                    f'A {log} was taken: set `log = "none"` in the preparation.'
                    if log
                    else "Correct it, or choose another likelihood."
                )
            )


def matched(slope: Array, bend: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
    """The normal observation, as a value and a variance, that moves N(mean, variance) as a cell
    does whose log predictive probability has this slope and this negative curvature."""
    # No normal observation widens a distribution, so such a cell gets a weak one of equal pull.
    least = np.maximum(np.minimum(slope**2 / 2, 0.05 / variance), 1e-4 / variance)
    bend = np.clip(bend, least, (1 - 1e-9) / variance)
    return mean + slope / bend, 1 / bend - variance


def damped(new: tuple[Array, Array], old: tuple[Array, Array]) -> tuple[Array, Array]:
    """A normal observation part of the way from the old to the new."""
    weight, rest = DAMPING / new[1], (1 - DAMPING) / old[1]
    return (weight * new[0] + rest * old[0]) / (weight + rest), 1 / (weight + rest)


def log_normal(error: Array, variance: Array) -> Array:
    """The log density of a normal error."""
    return -(np.log(2 * np.pi * variance) + error**2 / variance) / 2
