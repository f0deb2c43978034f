"""Which level of a column is the reference, and which has the effect."""

import re
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from longpkit.errors import InputError
from longpkit.study.tidying import names

_ON = re.compile(
    r"1|true|t|yes|y|on|cases?|pos|positive|\+|treated|treatment|active|drug|exposed|patients?"
    r"|diseased?|affected|sick|present|ko|mutant|post|after|high|male|m"
)
_OFF = re.compile(
    r"0|false|no|n|off|(healthy )?(controls?|ctrl|ctl)|healthy|hc|neg|negative|-|placebo|vehicle"
    r"|sham|none|normal|absent|wt|wild.?type|baseline|reference|pre|before|never"
    r"|(non|not|no)[ _-].*|non.{4,}|un(treated|exposed|affected|infected|vaccinated)"
)


def on_level(values: pd.Series) -> Any:
    """The level of a two-level column that has the effect; the other is the baseline.

    Words such as `case`, `yes` and `treated` are on, and `control`, `no` and `placebo` are off.
    Otherwise the larger number, or the later level of a categorical or of the alphabet, is on.
    """
    return reference_first(values)[-1]


def baseline_level(values: pd.Series) -> Any:
    """The level that the others are compared with: a control if there is one, or else the first."""
    return reference_first(values)[0]


def reference_first(values: pd.Series) -> list[Any]:
    """A column's levels, from the one that others are compared with to the one that is "on"."""
    levels = values.dropna().drop_duplicates().tolist()
    if not levels:
        raise InputError(f"The column {values.name!r} is empty. Leave it out of the covariates.")
    if is_numeric_dtype(values):
        return sorted(levels)
    order = list(values.cat.categories) if isinstance(values.dtype, pd.CategoricalDtype) else []

    def rank(level: Any) -> tuple[int, int, list[str | int], str]:
        word = str(level).strip().casefold()
        meaning = -2 if _OFF.fullmatch(word) else 1 if _ON.fullmatch(word) else -(word == "low")
        return meaning, order.index(level) if order else 0, names.natural(word), str(level)

    return sorted(levels, key=rank)
