"""The `key=value` lines of LonGP's parameter, kernel and prior files: parsed, never evaluated."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from longpkit.errors import InputError
from longpkit.io.cells.text import read_text

_KEY = re.compile(r"(?<!\S)([A-Za-z][\w.]{0,60}) ?=")


@dataclass
class Line:
    """The settings on one line, and where that line is."""

    place: str
    values: dict[str, str]

    @property
    def kind(self) -> str:
        """The first key, which says what the line is about."""
        return next(iter(self.values))

    def error(self, problem: str) -> InputError:
        """An error that points at this line."""
        return InputError(f"{self.place}: {problem}")

    def text(self, key: str) -> str:
        """A setting that must be there."""
        if not self.values.get(key):
            raise self.error(f"{key} is missing. Add {key}=... to this line.")
        return self.values[key]

    def number(self, key: str, default: float | None = None) -> float:
        """A finite number. NaN is the original's way of leaving a setting open."""
        if self.values.get(key, "NaN") == "NaN" and default is not None:
            return default
        text = self.text(key)
        if not re.fullmatch(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", text) or math.isinf(
            float(text)
        ):
            raise self.error(f"{key}={text} is not a number. Write it as in {key}=0.5.")
        return float(text)

    def whole(self, key: str) -> int:
        """A whole number, such as an index."""
        if not self.number(key).is_integer():
            raise self.error(f"{key} must be a whole number, not {self.values[key]}.")
        return int(self.number(key))

    def flag(self, key: str) -> bool:
        """A 0 or a 1."""
        if self.text(key).lower() in ("true", "false"):
            return self.text(key).lower() == "true"
        if self.number(key) not in (0, 1):
            raise self.error(f"{key} must be 0 or 1, not {self.values[key]}.")
        return self.number(key) == 1


def parse_lines(text: str, name: str) -> list[Line]:
    """Every line that is neither blank nor a comment. A value may hold spaces, as paths do."""
    lines = []
    for number, written in enumerate(text.splitlines(), 1):
        content = written.partition("#")[0].strip()
        if not content or content.startswith("%"):
            continue
        before, *parts = _KEY.split(content)
        keys, values = parts[::2], (_unquoted(value) for value in parts[1::2])
        line = Line(f"Line {number} of {name}", dict(zip(keys, values, strict=True)))
        if before:
            raise line.error(f"{before[:40]!r} is not a setting. Write settings as key=value.")
        if len(line.values) < len(keys):
            raise line.error("a setting is given twice. Keep one.")
        lines.append(line)
    return lines


def _unquoted(value: str) -> str:
    value = value.strip().removesuffix(";")
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] in "'\"" else value


def read_lines(path: Path) -> list[Line]:
    """The settings in one of the three files."""
    return parse_lines(read_text(path, limit="bytes of settings"), path.name)
