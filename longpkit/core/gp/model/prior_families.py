"""Priors on lengthscales and variances, on the standardised scale.

A family is defined by its quantile function alone. Inference works on the normal score z of each
parameter's prior probability, where every prior is a standard normal.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import lru_cache
from math import isfinite
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import gammainccinv, gammaincinv, ndtr, stdtrit

from longpkit.errors import InputError, listing, unknown

SCORES = np.linspace(-30, 30, 1201)
# Outside this range a parameter is as good as zero or infinite, and arithmetic would suffer.
LOG_RANGE = (-21.0, 14.0)


@dataclass(frozen=True)
class Prior:
    """A distribution over a positive parameter."""

    family: ClassVar[str]

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            number = isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)
            if not number or (name != "mu" and value <= 0):
                wanted = "a number" if name == "mu" else "a positive number"
                raise InputError(
                    f"{name} of a {self.family} prior must be {wanted}, not {value!r}."
                )

    def at_score(self, z: np.ndarray) -> np.ndarray:
        """The quantile at probability Φ(z)."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.at_score(rng.standard_normal(count))

    def density_of_log(self) -> tuple[np.ndarray, np.ndarray]:
        """Values across the prior's bulk, and the density of the parameter's logarithm at them."""
        z = np.linspace(-3.3, 3.3, 300)
        logs = log_quantiles(self)(z)
        slope = np.maximum(np.gradient(logs, z), 1e-12)
        return np.exp(logs), np.exp(-z * z / 2) / np.sqrt(2 * np.pi) / slope

    def as_table(self) -> dict[str, Any]:
        return {"family": self.family, **asdict(self)}

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{k}={v:.5g}' for k, v in asdict(self).items())})"


@dataclass(frozen=True)
class LogNormal(Prior):
    """log x ~ Normal(mu, SD sigma)."""

    mu: float = 0.0
    sigma: float = 1.0
    family = "log_normal"

    def at_score(self, z: np.ndarray) -> np.ndarray:
        return np.exp(self.mu + self.sigma * z)


@dataclass(frozen=True)
class HalfT(Prior):
    """x ~ |Student-t(df)| × scale."""

    df: float = 4.0
    scale: float = 1.0
    family = "half_t"

    def at_score(self, z: np.ndarray) -> np.ndarray:
        # Near zero the density is flat, and 1 - p has no digits left.
        tiny = 1e-5
        near_zero = ndtr(z) / tiny * stdtrit(self.df, (1 + tiny) / 2)
        tail = np.maximum(ndtr(-z) / 2, 1e-100)
        return self.scale * np.where(ndtr(z) < tiny, near_zero, np.abs(stdtrit(self.df, tail)))


@dataclass(frozen=True)
class SqrtHalfT(HalfT):
    """√x ~ |Student-t(df)| × scale."""

    family = "sqrt_half_t"

    def at_score(self, z: np.ndarray) -> np.ndarray:
        return super().at_score(z) ** 2


@dataclass(frozen=True)
class Gamma(Prior):
    """Density ∝ x^(shape - 1) exp(-rate x)."""

    shape: float = 2.0
    rate: float = 2.0
    family = "gamma"

    def at_score(self, z: np.ndarray) -> np.ndarray:
        lower, upper = gammaincinv(self.shape, ndtr(z)), gammainccinv(self.shape, ndtr(-z))
        return np.where(z < 0, lower, upper) / self.rate


@dataclass(frozen=True)
class InverseGamma(Prior):
    """Density ∝ x^(-shape - 1) exp(-scale / x)."""

    shape: float = 2.0
    scale: float = 1.0
    family = "inverse_gamma"

    def at_score(self, z: np.ndarray) -> np.ndarray:
        return 1 / Gamma(self.shape, self.scale).at_score(-z)


@dataclass(frozen=True)
class ScaledInverseChi2(Prior):
    """x ~ df × scale / χ²(df). `scale` is s², a variance."""

    df: float = 1.0
    scale: float = 0.01
    family = "scaled_inv_chi2"

    def at_score(self, z: np.ndarray) -> np.ndarray:
        return InverseGamma(self.df / 2, self.df * self.scale / 2).at_score(z)


@dataclass(frozen=True)
class Fixed(Prior):
    """x = value."""

    value: float = 1.0
    family = "fixed"

    def at_score(self, z: np.ndarray) -> np.ndarray:
        return np.full(np.shape(z), float(self.value))


FAMILIES: dict[str, type[Prior]] = {
    kind.family: kind
    for kind in (LogNormal, HalfT, SqrtHalfT, ScaledInverseChi2, Gamma, InverseGamma, Fixed)
}

# By role. These are the priors that the original LonGP applies.
LONGP_PRIORS: dict[str, Prior] = {
    "lengthscale": LogNormal(0.0, 1.3255**0.5),
    "variance": SqrtHalfT(20.0, 1.0),
    "discrete_variance": HalfT(4.0, 1.0),
    "noise_variance": ScaledInverseChi2(1.0, 0.01),
}
# LonGP's noise prior favours tiny values, and its lengthscales may be shorter than the gaps between
# visits. Together they let a subject's own curve take the place of the noise.
DEFAULT_PRIORS = LONGP_PRIORS | {"noise_variance": SqrtHalfT(4.0, 1.0)}
SUBJECT_CURVE_PRIORS: dict[str, Prior] = {
    "lengthscale": LogNormal(0.5, 0.45),
    "variance": SqrtHalfT(3.0, 0.3),
}
# For judging whether a covariate matters: its curve is neither flat nor a trace of single values.
EFFECT_LENGTHSCALE = LogNormal(-0.2, 0.5)


def make_priors(given: Mapping[str, Any] | None) -> dict[str, Prior]:
    """Priors from tables such as {"family": "gamma", "shape": 2, "rate": 1}, keyed as given."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"priors must map a role, such as 'lengthscale', to a prior: {given!r}.")
    priors = {}
    for key, table in (given or {}).items():
        try:
            priors[key] = make_prior(table)
        except InputError as error:
            raise InputError(f"The prior for {key!r} is invalid. {error}") from None
    return priors


def make_prior(table: Any) -> Prior:
    """One prior from its table."""
    if isinstance(table, Prior):
        return table
    if not isinstance(table, Mapping) or "family" not in table:
        raise InputError(
            f"Give a family and its parameters, such as {Gamma().as_table()}, not {table!r}. "
            f"The families are {listing(FAMILIES)}."
        )
    arguments = dict(table)
    family = str(arguments.pop("family")).lower()
    if family not in FAMILIES:
        raise unknown("prior family", family, FAMILIES)
    names = [field.name for field in fields(FAMILIES[family])]
    if arguments.keys() != set(names):
        raise InputError(f"{family} takes {listing(names)}; got {listing(arguments) or 'none'}.")
    return FAMILIES[family](**arguments)


@lru_cache(maxsize=256)
def log_quantiles(prior: Prior) -> PchipInterpolator:
    """The logarithm of the parameter as a piecewise cubic in its normal score."""
    with np.errstate(divide="ignore", over="ignore"):
        logs = np.clip(np.log(prior.at_score(SCORES)), *LOG_RANGE)
    return PchipInterpolator(SCORES, np.maximum.accumulate(logs))
