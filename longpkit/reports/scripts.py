"""Python code that repeats a result, for reports and exports."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from longpkit.core.gp.fitted import Fit


class _Variable(str):
    """Prints as code, without quotation marks."""

    __repr__ = str.__str__


_SCREEN = _Variable("screen")


def python_call(head: str, variable: str | None, /, *values: Any, **options: Any) -> str:
    """`head(variable, *values, **options)` with an argument on each line, less empty options."""
    parts = [variable] if variable else []
    parts += map(repr, values)
    for key, value in options.items():
        if isinstance(value, dict) and len(repr(value)) > 50:
            lines = "".join(f"        {name!r}: {item!r},\n" for name, item in value.items())
            parts.append(f"{key}={{\n{lines}    }}")
        elif value not in (None, {}, []) or key == "covariates":
            parts.append(f"{key}={value!r}")
    return f"{head}(\n" + "".join(f"    {part},\n" for part in parts) + ")"


def fit_call(fit: Fit) -> str:
    """The call that gives this fit from `study`."""
    priors = {key: prior.as_table() for key, prior in fit.model.given_priors.items()}
    options = {"method": fit.method, "seed": fit.seed, "priors": priors, "preset": fit.model.preset}
    return python_call(
        "result = lk.fit",
        "study",
        fit.target,
        str(fit.model),
        **options,
        likelihood=fit.likelihood,
        screen=None if fit.screened is None else _SCREEN,
    )


def select_call(target: str, options: Mapping[str, Any], screened: bool = False) -> str:
    """The call that selects covariates for a target of `study`."""
    return python_call(
        "result = lk.select", "study", target, **options, screen=_SCREEN if screened else None
    )
