"""The kernels. Each turns a covariate into numbers, and the rest of the engine sees only those.

A smooth kernel gives each row a position e, and is exp(-|e - e'|² / 2ℓ²). A discrete kernel gives
each row a feature vector d, and is d · d'. A row whose covariate is missing has no features, so
every term that uses the covariate is zero there.
"""

import keyword
from collections.abc import Mapping
from dataclasses import dataclass, fields
from math import isfinite
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.linalg import helmert
from scipy.special import expit

from longpkit.errors import InputError, listing, unknown
from longpkit.study.tidying.names import natural

LEARNED = ("steepness", "learned")


@dataclass(frozen=True)
class Onset:
    """The prior of the lag by which an effect precedes its recorded event: gamma with about this
    mean if it is "before", or normal with this SD if it is "around"."""

    kind: str
    size: float

    @classmethod
    def read(cls, covariate: str, table: Any) -> Onset:
        match list(table.items()) if isinstance(table, Mapping) else None:
            case [("before" | "around" as kind, size)] if _is_number(size) and size > 0:
                return cls(kind, plain_value(size))
        raise InputError(
            f"The onset of {covariate!r} must be {{'before': mean lag}} or {{'around': SD}}, with "
            f"a positive number in the covariate's own unit, not {table!r}."
        )

    @property
    def mean(self) -> float:
        return float(self.size) if self.kind == "before" else 0.0


@dataclass(frozen=True)
class Kernel:
    """One covariate's factor in a term. It prints as its formula."""

    covariate: str

    name: ClassVar[str]
    summary: ClassVar[str]
    continuous: ClassVar[bool] = False
    interacts: ClassVar[bool] = True

    @classmethod
    def setting_names(cls) -> list[str]:
        return [field.name for field in fields(cls)[1:]]

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that were given."""
        values = {name: getattr(self, name) for name in self.setting_names()}
        given = {name: value for name, value in values.items() if value is not None}
        return {k: {v.kind: v.size} if isinstance(v, Onset) else v for k, v in given.items()}

    @property
    def has_responders(self) -> bool:
        """Whether only some of the exposed subjects respond."""
        return bool(self.settings.get("heterogeneous"))

    @property
    def is_masked(self) -> bool:
        """Whether it is zero long before its event."""
        return False

    @property
    def is_personal(self) -> bool:
        """Whether it has unknowns of its own beside θ: responders, onsets or a steepness."""
        return self.has_responders

    def check(self, column: pd.Series) -> None:
        """Raise if the kernel does not suit this column of the study."""

    def features(self, values: pd.Series, fitted: pd.Series) -> np.ndarray:
        """A row of features per value. `fitted` is the covariate in the rows being fitted."""
        return values.notna().to_numpy(float)[:, None]

    def __str__(self) -> str:
        bare = self.covariate.isidentifier() and not keyword.iskeyword(self.covariate)
        parts = [self.covariate if bare else repr(self.covariate)]
        parts += [f"{name}={value!r}" for name, value in self.settings.items()]
        return f"{self.name}({', '.join(parts)})"


@dataclass(frozen=True)
class Smooth(Kernel):
    """A kernel with a lengthscale, on a numeric covariate."""

    continuous = True

    def __post_init__(self) -> None:
        for name, value in self.settings.items():
            if name not in ("period", "steepness", "center") or (name, value) == LEARNED:
                continue
            if not _is_number(value) or (name != "center" and value <= 0):
                wanted = "a number" if name == "center" else "a positive number"
                raise InputError(
                    f"The {name} of {self.covariate!r} must be {wanted}, in the covariate's own "
                    f"unit, not {value!r}."
                )

    def check(self, column: pd.Series) -> None:
        if not pd.api.types.is_numeric_dtype(column):
            raise InputError(
                f"{self} needs numbers, but {self.covariate!r} holds "
                f"{listing(column.dropna().unique(), 3)}. Use the categorical kernel for labels."
            )
        if np.isinf(_numbers(column)).any():
            raise InputError(f"{self.covariate!r} has infinite values. Correct or empty them.")

    def warp(self, x: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        return x

    def positions(self, values: pd.Series, fitted: pd.Series) -> np.ndarray:
        """A position per value, standardised over the fitted rows; NaN where it is missing."""
        seen = _numbers(fitted.dropna())
        reference = self.warp(seen, seen)
        center = reference.mean() if len(seen) else 0.0
        return ((self.warp(_numbers(values), seen) - center) / _spread(reference))[:, None]


@dataclass(frozen=True)
class SquaredExponential(Smooth):
    """k = v exp(-(x - x')² / 2ℓ²)."""

    name = "se"
    summary = "a smooth curve"


@dataclass(frozen=True)
class Periodic(Smooth):
    """k = v exp(-2 sin²(π(x - x') / period) / ℓ²): the squared exponential on a circle."""

    period: float | None = None

    name = "periodic"
    summary = "a curve that repeats"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.period is None:
            raise InputError(
                f"The periodic kernel of {self.covariate!r} needs a period in the covariate's own "
                "unit, such as period=12."
            )

    def positions(self, values: pd.Series, fitted: pd.Series) -> np.ndarray:
        assert self.period is not None
        angle = 2 * np.pi * (_numbers(values) % self.period) / self.period
        return np.column_stack([np.cos(angle), np.sin(angle)])


@dataclass(frozen=True)
class Warped(Smooth):
    """The squared exponential on sigmoid(steepness (x - center)); by default 8 / SD(x) and 0.

    `mask` multiplies it by a sigmoid, so that it is zero long before the event. With
    `heterogeneous` only some subjects respond, and with `onset` each has a lag; both imply the
    mask. The steepness is learned if it is "learned", or if it is left out beside an `onset`.
    """

    steepness: float | str | None = None
    center: float | None = None
    mask: bool | None = None
    heterogeneous: bool | None = None
    onset: Onset | None = None

    name = "warped"
    summary = "change concentrated round an event"
    interacts = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_switches(self)
        if self.mask is False and self.is_masked:
            raise InputError(
                f"heterogeneous and onset need the mask. Remove mask=False from {self.covariate!r}."
            )

    @property
    def is_masked(self) -> bool:
        return bool(self.mask or self.heterogeneous or self.onset)

    @property
    def learns_steepness(self) -> bool:
        return self.steepness == LEARNED[1] or (self.steepness is None and bool(self.onset))

    @property
    def is_personal(self) -> bool:
        return bool(self.heterogeneous or self.onset or self.learns_steepness)

    def rate(self, fitted: np.ndarray) -> float:
        """The steepness, or the middle of its prior."""
        return float(self.steepness) if isinstance(self.steepness, Real) else 8 / _spread(fitted)

    def warp(self, x: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        return expit(self.rate(fitted) * (x - (self.center or 0.0)))


@dataclass(frozen=True)
class Binary(Kernel):
    """k = v if both rows are at the `on` level, else 0. The other level is the baseline."""

    on: Any = None
    heterogeneous: bool | None = None

    name = "binary"
    summary = "one level differs from a baseline"

    def __post_init__(self) -> None:
        _check_switches(self)
        if not isinstance(self.on, str | Real | None):
            raise InputError(f"'on' of {self.covariate!r} must be one level, not {self.on!r}.")

    @property
    def on_value(self) -> Any:
        return 1 if self.on is None else self.on

    def check(self, column: pd.Series) -> None:
        found = levels(column)
        if self.on is None and len(found) > 2:
            raise InputError(
                f"{self} needs two levels, but {self.covariate!r} has {listing(found)}. Use the "
                "categorical kernel, or name one level with on=..."
            )
        if self.on is not None and not self.features(column, column).any():
            raise unknown(f"level of {self.covariate!r} called", self.on, found)

    def features(self, values: pd.Series, fitted: pd.Series) -> np.ndarray:
        on = spelling(self.on_value)
        matching = [level for level in levels(values) if spelling(level) == on]
        return values.isin(matching).to_numpy(float)[:, None]


@dataclass(frozen=True)
class Categorical(Kernel):
    """k = v if the levels are equal, else 0."""

    name = "categorical"
    summary = "each level has its own effect"

    def contrasts(self, count: int) -> np.ndarray:
        return np.eye(count)

    def features(self, values: pd.Series, fitted: pd.Series) -> np.ndarray:
        known = levels(fitted)
        # A level that was not fitted is independent of all the others.
        new = [level for level in levels(values) if level not in set(known)]
        table = self.contrasts(len(known))
        padded = np.zeros((len(known) + len(new) + 1, table.shape[1] + len(new)))
        padded[: len(known), : table.shape[1]] = table
        padded[len(known) : -1, table.shape[1] :] = np.eye(len(new))
        return padded[pd.Index(known + new, dtype=object).get_indexer(values.astype(object))]


@dataclass(frozen=True)
class ZeroSum(Categorical):
    """k = v if the levels are equal, else -v / (levels - 1): deviations that sum to zero."""

    name = "zerosum"
    summary = "levels deviate from a shared effect"

    def contrasts(self, count: int) -> np.ndarray:
        if count < 2:
            return np.zeros((count, 1))
        return helmert(count).T * np.sqrt(count / (count - 1))


@dataclass(frozen=True)
class Constant(Kernel):
    """k = v if both rows have the covariate. Selection uses it to keep offsets out of events."""

    name = "constant"
    summary = "an offset for the rows that have the covariate"


# The kernels that a user can give to a covariate.
KERNELS: dict[str, type[Kernel]] = {
    kind.name: kind for kind in (SquaredExponential, Periodic, Warped, Binary, Categorical, ZeroSum)
}


def make_kernel(name: str, covariate: str, settings: dict[str, Any]) -> Kernel:
    """The kernel of that name, with its settings checked."""
    kind = (KERNELS | {Constant.name: Constant}).get(name.strip().lower())
    if kind is None:
        raise unknown("kernel", name, KERNELS)
    for setting in settings.keys() - kind.setting_names():
        takes = listing(kind.setting_names()) or "none"
        raise InputError(
            f"The {kind.name} kernel of {covariate!r} has no setting {setting!r}. It takes {takes}."
        )
    plain = {key: plain_value(value) for key, value in settings.items()}
    if plain.get("onset") is not None:
        plain["onset"] = Onset.read(covariate, plain["onset"])
    return kind(covariate, **plain)


def levels(column: pd.Series) -> list[Any]:
    """The distinct values, in an order that does not depend on the rows' order."""
    found = column.dropna().drop_duplicates()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(found.sort_values().tolist())
    return sorted(found.tolist(), key=_level_order)


def _level_order(level: Any) -> tuple[Any, ...]:
    return (True, natural(level), level) if isinstance(level, str) else (False, level)


def plain_value(value: Any) -> Any:
    """A NumPy scalar as the Python value that prints plainly."""
    return value.item() if isinstance(value, np.generic) else value


def spelling(level: Any) -> str:
    """One spelling for 1, 1.0, "1" and True, and for "Case" and "case"."""
    text = repr(float(level)).removesuffix(".0") if isinstance(level, Real) else str(level)
    return text.strip().casefold()


def _check_switches(kernel: Kernel) -> None:
    for name in kernel.settings.keys() & {"heterogeneous", "mask"}:
        if not isinstance(kernel.settings[name], bool):
            raise InputError(f"{name} of {kernel.covariate!r} must be true or false.")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)


def _numbers(column: pd.Series) -> np.ndarray:
    return column.to_numpy(float, na_value=np.nan)


def _spread(x: np.ndarray) -> float:
    return float(x.std(ddof=1)) if len(x) > 1 and x.max() > x.min() else 1.0
