"""What the fit of one target takes from a screen of the whole study."""

from typing import NamedTuple, Protocol, runtime_checkable

import pandas as pd

from longpkit.core.gp.likelihoods import choose_likelihood
from longpkit.core.gp.model.kernels import Kernel
from longpkit.core.gp.observations import Observations
from longpkit.errors import InputError
from longpkit.options import Options
from longpkit.study.study import Study


class Lesson(NamedTuple):
    """The target as it is to be fitted, its screened effects, and each covariate's rate."""

    data: Observations
    effects: pd.DataFrame | None
    rates: dict[str, float]


@runtime_checkable
class Teacher(Protocol):
    """What `longpkit.screen` returns."""

    def teach(self, study: Study, data: Observations, kernels: list[Kernel]) -> Lesson: ...


def learn(
    screen: Teacher | None,
    study: Study,
    target: str,
    kernels: list[Kernel],
    options: Options | None = None,
) -> Lesson:
    """Without a screen, the target stands alone."""
    data = Observations.of(study, target, kernels, choose_likelihood(study, options or Options()))
    if screen is None:
        return Lesson(data, None, {})
    if not isinstance(screen, Teacher):
        raise InputError(f"screen must be what lk.screen returns, not {type(screen).__name__}.")
    return screen.teach(study, data, kernels)
