"""An Analysis as a commented analysis.toml."""

import os
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from longpkit.io.sources import Source
from longpkit.settings import Settings

_TOP = {
    "subject": "the column that tells whose sample it is",
    "time": "the column of ages, times or dates",
    "samples": "paths are relative to this file",
    "targets": "the measurements",
    "labels": "target ids and their gene names",
    "seed": "the same seed gives the same results",
    "preset": '"longp" is the published method',
}
_TABLES = {
    "covariates": "Kernels: se, periodic, warped, binary, categorical, zerosum. The subject is "
    "always in the model.\nA table adds settings, as in "
    '{ kernel = "binary", on = "case", force = true, interact = false }.',
    "priors": 'By role or parameter, as in lengthscale = { family = "log_normal", mu = 0, '
    "sigma = 1 }.",
    "derived_from": "Covariates that were computed from targets, which are then no discoveries.",
}


def write_analysis(analysis: Settings, folder: Path | None, notes: Iterable[str]) -> str:
    """Settings that were not given appear as comments, so the file lists what can be set."""
    lines = ["# Run this analysis with: longpkit run analysis.toml -o results"]
    for note in notes:
        printable = "".join(filter(str.isprintable, note))
        lines += textwrap.wrap(printable, 100, initial_indent="# - ", subsequent_indent="#   ")
    lines.append("")
    for key, comment in _TOP.items():
        value = getattr(analysis, key)
        if isinstance(value, Source):
            value = _source(value, folder)
        if value is not None:
            lines.append(f"{_pair(key, value)}  # {comment}")
    for key, comment in _TABLES.items():
        if entries := getattr(analysis, key):
            lines += ["", f"[{key}]", *(f"# {line}" for line in comment.splitlines())]
            for name, value in entries.items():
                only_kernel = key == "covariates" and list(value) == ["kernel"]
                lines.append(_pair(name, value["kernel"] if only_kernel else value))
    for key in ("preparation", "selection", "layout"):
        lines += ["", f"[{key}]", *_settings(getattr(analysis, key))]
    return "\n".join(lines) + "\n"


def _settings(settings: Settings) -> list[str]:
    lines = []
    for key, field in type(settings).model_fields.items():
        value = getattr(settings, key)
        line = f"{key} = ..." if value is None else _pair(key, value)
        given = key in settings.model_fields_set and value is not None
        lines.append(f"{'' if given else '# '}{line}  # {field.description}")
    return lines


def _source(source: Source, folder: Path | None) -> str | dict[str, Any]:
    file = source.file.resolve()
    with suppress(ValueError):  # Another Windows drive has no relative path.
        file = file if folder is None else Path(os.path.relpath(file, folder.resolve()))
    hints = source.model_dump(exclude={"file"}, exclude_none=True)
    return {"file": file.as_posix(), **hints} if hints else file.as_posix()


def _pair(key: str, value: Any) -> str:
    return f"{tomlkit.key(key).as_string()} = {_value(value)}"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        pairs = [_pair(key, item) for key, item in value.items() if item is not None]
        return f"{{ {', '.join(pairs)} }}" if pairs else "{}"
    return tomlkit.item(value.item() if hasattr(value, "item") else value).as_string()
