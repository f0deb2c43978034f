"""Where a table is, and hints for reading it."""

import codecs
import os
from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator, model_validator

from longpkit.settings import Settings


class Source(Settings):
    """A file, with whatever cannot be told from its contents. A bare path will do for one."""

    file: Path
    sheet: str | int | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str | os.PathLike) else value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f'{name!r} is no encoding. Use a name such as "cp1250".') from None

    def __str__(self) -> str:
        return self.file.name + ("" if self.sheet is None else f" (sheet {self.sheet})")
