"""Hints on how the targets are laid out, for tables where that cannot be told."""

from typing import Literal

from pydantic import Field

from longpkit.settings import Settings


class Layout(Settings):
    """The `[layout]` table of analysis.toml. Whatever is left out is worked out from the data."""

    targets_in: Literal["rows", "columns"] | None = Field(
        default=None, description='whether each target is one of the matrix\'s "rows" or "columns"'
    )
    sample: str | None = Field(
        default=None, description="the sample sheet's column of sample labels"
    )
    target: str | None = Field(default=None, description="the column that names the targets")
    value: str | None = Field(
        default=None,
        description='a long table\'s column of values, a quantity such as "iBAQ", or a layer',
    )
    match: Literal["label", "position"] | None = Field(
        default=None, description='"position" pairs samples in their order, whatever their labels'
    )
