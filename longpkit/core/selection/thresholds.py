"""The settings of covariate selection, with their defaults."""

from dataclasses import dataclass
from numbers import Real

from longpkit.errors import InputError, unknown

METHODS = ("stepwise", "inclusion")


@dataclass(frozen=True)
class Settings:
    """See `longpkit.select`."""

    method: str = "stepwise"
    seed: int = 0
    loo_threshold: float = 0.8
    scv_threshold: float = 0.95
    prune_below: float = 0.01
    bootstrap_draws: int = 4000
    prior_inclusion: float = 0.35

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise unknown("selection method", self.method, METHODS)
        ranges = {
            "loo_threshold": (0, 1),
            "scv_threshold": (0, 1),
            "prune_below": (0, 1),
            "bootstrap_draws": (100, 1_000_000),
            "prior_inclusion": (0.0001, 0.9999),
        }
        for name, (low, high) in ranges.items():
            value = getattr(self, name)
            if not isinstance(value, Real) or not low <= float(value) <= high:
                raise InputError(f"{name} must be a number from {low} to {high:,}, not {value!r}.")
