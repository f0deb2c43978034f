"""The base of every group of settings: strict about names, and plain in its complaints."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.fields import FieldInfo

from longpkit.errors import InputError, unknown


def _sentence(problem: Any, fields: Mapping[str, FieldInfo]) -> str:
    place = ".".join(map(str, problem["loc"]))
    field = fields.get(place, FieldInfo())
    limits = {k: getattr(m, k) for m in field.metadata for k in ("ge", "le") if hasattr(m, k)}
    if "ge" in limits:
        kind = "whole number" if field.annotation is int else "number"
        span = f"{limits['ge']} " + (f"to {limits['le']:,}" if "le" in limits else "up")
        return f"`{place}` must be a {kind} from {span}, not {repr(problem['input'])[:60]}."
    if problem["type"] == "missing":
        return f"The setting `{place}` is missing. Add it."
    if problem["type"] == "value_error":
        return f"{f'In `{place}`: ' if place else ''}{problem['ctx']['error']}"
    wanted = problem["msg"].replace("Input should", "it should", 1)
    return f"The setting `{place}` cannot be {repr(problem['input'])[:60]}: {wanted}."


class Settings(BaseModel):
    """Immutable settings. An unknown or invalid one is an InputError."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(
                " ".join(_sentence(e, type(self).model_fields) for e in error.errors()[:3])
            ) from None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise unknown("setting", key, cls.model_fields)
        return values

    @classmethod
    def of(cls, given: Any) -> Self:
        """From these settings themselves, a mapping of them, or None for the defaults."""
        if not isinstance(given, cls | Mapping | None):
            raise InputError(f"{cls.__name__} takes a table of settings, not {given!r}.")
        return given if isinstance(given, cls) else cls(**dict(given or {}))

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some settings changed."""
        current = {key: getattr(self, key) for key in self.model_fields_set}
        return type(self)(**{**current, **changes})
