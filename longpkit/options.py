"""The settings of an analysis, declared once for Python, analysis.toml, commands and panels."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from longpkit.errors import InputError
from longpkit.settings import Settings

type Preset = Literal["longp"] | None
type Method = Literal["inclusion", "stepwise"]
type LikelihoodName = Literal[
    "auto",
    "gaussian",
    "student",
    "censored",
    "negative_binomial",
    "poisson",
    "bernoulli",
    "binomial",
    "beta_binomial",
]
Seed = Annotated[int, Field(ge=0)]
type Names = Annotated[list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]

# The settings that only one method has.
OWN_SETTINGS: dict[Method, tuple[str, ...]] = {
    "inclusion": ("prior_inclusion",),
    "stepwise": ("loo_threshold", "scv_threshold", "bootstrap_draws"),
}


class Selecting(Settings):
    """How covariates are chosen: the `[selection]` table of analysis.toml."""

    method: Method | None = Field(
        default=None, title="Method", description='"inclusion" or "stepwise"'
    )
    likelihood: LikelihoodName = Field(
        default="auto",
        title="Likelihood",
        description='how values scatter; "auto" chooses for the study',
    )
    prior_inclusion: float = Field(
        default=0.35,
        ge=0.0001,
        le=0.9999,
        title="Prior probability",
        description="inclusion: each covariate's probability before seeing the data",
    )
    loo_threshold: float = Field(
        default=0.8,
        ge=0,
        le=1,
        title="Continuous (LOO)",
        description="stepwise: to add a continuous covariate",
    )
    scv_threshold: float = Field(
        default=0.95,
        ge=0,
        le=1,
        title="Discrete (SCV)",
        description="stepwise: to add a discrete covariate",
    )
    bootstrap_draws: int = Field(
        default=4000, ge=100, le=1_000_000, description="stepwise: draws behind each comparison"
    )
    prune_below: float = Field(
        default=0.01,
        ge=0,
        le=1,
        title="Least product share",
        description="drop products with a smaller share",
    )
    barred: Names = Field(default=[], description='products never tried, as "age*group"')
    discrete_products: bool = Field(
        default=False, description="try products of discrete covariates"
    )


class Options(Selecting):
    """The keyword arguments of `select`, `screen` and `run`."""

    covariates: Any = None
    priors: Any = None
    seed: Seed = Field(default=0, title="Seed")
    preset: Preset = None

    def __init__(self, /, **values: Any) -> None:
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in values.items()}
        if not isinstance(named := plain.get("covariates"), Mapping | str | None):
            plain["covariates"] = list(named)
        super().__init__(**plain)

    @property
    def chosen_method(self) -> Method:
        """The method that was named, or else the one that the preset or the settings imply."""
        implied = self.preset or self.model_fields_set & {*OWN_SETTINGS["stepwise"]}
        return self.method or ("stepwise" if implied else "inclusion")

    def spelled_out(self) -> dict[str, Any]:
        """Every setting, as plain values that give the same result whatever the defaults are."""
        return self.model_dump() | {"method": self.chosen_method}


def check_jobs(jobs: object) -> None:
    """How many cores to use is no setting of an analysis, since it never changes a result."""
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"jobs must be a whole number of at least 1, not {jobs!r}.")
