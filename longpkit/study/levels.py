"""Which level of a column is the reference, and which has the effect."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from longpkit.errors import InputError
from longpkit.study.tidying import names

_ON = re.compile(
    r"1|true|t|yes|y|on|cases?|pos|positive|\+|treated|treatment|active|drug|exposed|patients?"
    r"|diseased?|affected|sick|present|ko|mutant|post|after|high|male|m|-/-"
)
_OFF = re.compile(
    r"0|false|no|n|off|neg|negative|-|\+/\+|none|absent|pre|before|never|(non|not|no|without) .*"
    r"|non.{2,}|un(treated|exposed|affected|infected|vaccinated|stimulated|stim)"
)
# Any one of these words makes a level the control.
_CONTROL = re.compile(
    r"(.* )?(controls?|ctrls?|ctl|ctr|cont?|healthy|hc|hv|cn|nc|nl|cu|placebo|pbo|vehicle|veh|sham"
    r"|mock|dmso|pbs|saline|naive|normal|wt|wild ?type|baseline|reference|ref|untreated|chow"
    r"|scrambled?|unimpaired)( .*|\d+)?"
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

    meant = dict(zip(levels, meanings(levels), strict=True))

    def rank(level: Any) -> tuple[int, int, list[str | int], str]:
        word = str(level).strip().casefold()
        return meant[level], order.index(level) if order else 0, names.natural(word), str(level)

    return sorted(levels, key=rank)


def meanings(levels: Sequence[Any]) -> list[int]:
    """For each level: negative if its words make it a control, 1 if a case, and otherwise 0."""
    if len(levels) > 200:  # Ids, not groups.
        return [0] * len(levels)
    words = [names.plain(level).split() for level in levels]
    # Words that all levels share, as in "good control" and "poor control", say nothing.
    shared = set(words[0]).intersection(*words[1:]) if len(words) > 1 else set()

    def meaning(level: Any, own: list[str]) -> int:
        forms = [str(level).strip().casefold(), " ".join(x for x in own if x not in shared)]
        if not own or forms[0][0] in "+-":
            forms = forms[:1]
        if _CONTROL.fullmatch(forms[-1]) and not re.match(r"(non|not) ", forms[-1]):
            return -3
        if any(map(_OFF.fullmatch, forms)):
            return -2
        return 1 if any(map(_ON.fullmatch, forms)) else -(forms[-1] == "low")

    return list(map(meaning, levels, words, strict=True))
