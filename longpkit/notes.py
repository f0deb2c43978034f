"""What was understood and what deserves a second look, gathered while a study is read."""

import re
import warnings
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Context
from html import escape


class DataWarning(UserWarning):
    """Something in the data that can change a result and deserves a look before fitting."""


@dataclass
class Notes:
    """Plain sentences in the order they came up. `warnings` is the urgent part of `all`."""

    all: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def say(self, sentence: str) -> None:
        """Record how the data was understood."""
        if sentence not in self.all:
            self.all.append(sentence)

    def warn(self, sentence: str) -> None:
        """Record something that the user should check."""
        self.say(sentence)
        if sentence not in self.warnings:
            self.warnings.append(sentence)

    def speak_up(self) -> None:
        """Raise each warning as a DataWarning."""
        for sentence in self.warnings:
            warnings.warn(sentence, DataWarning, stacklevel=3)


def message_html(sentence: str) -> str:
    """A note or an error, escaped, with the settings that it puts in backticks shown as code."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(sentence))


def show_q(value: float | None) -> str:
    """Two digits, rounded up, so that a value never looks better than it is."""
    if value is None or value != value:
        return ""
    return f"{float(Context(2, ROUND_CEILING).create_decimal(f'{value:.12g}')):.2g}"


def count(number: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
