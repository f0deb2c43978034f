"""One column of text as what it stands for: numbers, dates, yes and no, or labels."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_numeric_dtype

from longpkit.errors import InputError, listing
from longpkit.notes import Notes
from longpkit.study.tidying import names
from longpkit.study.tidying.dates import holds_dates, parse_dates
from longpkit.study.tidying.numbers import MISSING, parse_numbers, refuse_doubtful

_CODE, _INITIALS = re.compile("[A-Z]{2,5}"), re.compile("[A-Z]{2}")
_PLACES = (r"(.* )?(region|continent|country|nation\w*|location|area|geo\w*|origin|market)( .*)?",)


def typed_column(
    words: pa.Array,
    mark: str | None = None,
    stated: bool = False,
    identifies: bool = False,
    name: object = "",
) -> pd.Series:
    """Numbers where all words are numbers, dates where all are dates, and labels otherwise.

    In a column that `identifies` something, 007, 1.10 and 1e5 are names and stay as they are.
    """
    encoded = pc.dictionary_encode(words)
    distinct, codes = encoded.dictionary, encoded.indices.to_numpy()
    numbers, bad = parse_numbers(distinct, mark, stated)
    if not bad.any() and not _are_codes(distinct, numbers, identifies):
        return pd.Series(whole_if_possible(numbers[codes]))
    if not identifies:
        refuse_doubtful(distinct.filter(bad), f"The column {name!r}")
    labels = pd.Series(_labels(distinct.to_pylist(), str(name)), dtype=object)
    spelled = labels.dropna().str.casefold()
    if len(spelled) and spelled.isin(["true", "false"]).all():
        truth = (spelled == "true").reindex(labels.index)
        labels = truth.astype(float if truth.isna().any() else bool)
    elif not identifies and holds_dates(labels):
        # Dates in doubt stay text: they matter only if they are used, and are refused then.
        with suppress(InputError):
            labels = parse_dates(labels)
    return labels.take(codes).reset_index(drop=True)


def whole_if_possible(numbers: np.ndarray) -> np.ndarray:
    """Integers if every value is one, so that subject 7 is not shown as 7.0."""
    whole = (numbers == np.round(numbers)).all() and (np.abs(numbers) < 2**53).all()
    return numbers.astype(np.int64) if whole else numbers


def _are_codes(words: pa.Array, numbers: np.ndarray, identifies: bool) -> bool:
    kept = pc.utf8_trim_whitespace(words.filter(~np.isnan(numbers)))
    # A gene can be called RAT or PID, but no id has that many decimals.
    if (
        identifies
        and not pc.any(pc.match_substring_regex(kept, r"[.,]\d*[1-9]\d\d|[.,]\d\d+[1-9]")).as_py()
    ):
        plain = pc.match_substring_regex(kept, r"^-?(0|[1-9]\d{0,14})([.,]0+)?$")
        return not pc.all(plain, min_count=0).as_py()
    padded = pc.any(pc.match_substring_regex(kept, r"^0\d+$")).as_py()
    return bool(padded and pc.all(pc.utf8_is_digit(kept)).as_py())


def _labels(words: list[str], name: str) -> list[object]:
    words = [names.tidy(word) for word in words]
    missing = MISSING if "+" in words else MISSING | {"-", "--", "–", "—"}
    real = {"Na"}  # Sodium.
    others = [word for word in words if word.casefold() not in missing]
    # Among the codes of places, or among initials, NA is one more.
    if (names.named_like([name], _PLACES) and any(map(_CODE.fullmatch, others))) or (
        names.named_like([name], names.SUBJECT) and others and all(map(_INITIALS.fullmatch, others))
    ):
        real.add("NA")
    return [np.nan if word.casefold() in missing and word not in real else word for word in words]


def is_text(values: pd.Series) -> bool:
    """Whether a column holds labels rather than numbers, dates or durations."""
    return not is_numeric_dtype(values) and values.dtype.kind not in "mM"


def _essence(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().removesuffix(".")


def merge_spellings(values: pd.Series, notes: Notes) -> pd.Series:
    """Make `Case` and `case` one level, in its most frequent spelling."""
    counts = {k: n for k, n in values.value_counts().items() if n and isinstance(k, str)}
    usual: dict[str, str] = {}
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        usual.setdefault(_essence(word), word)
    changes = {word: usual[_essence(word)] for word in counts if usual[_essence(word)] != word}
    # In genotypes such as AA, Aa and aa, the case is the meaning.
    if not changes or all(re.fullmatch(r"((\w)/?\2)+", word.casefold()) for word in counts):
        return values
    if len(usual) == 1 and len(next(iter(usual))) == 1:
        return values
    notes.say(f"In {values.name!r}, {listing(changes)} was read as {listing(changes.values())}.")
    return values.astype(object).map(lambda value: changes.get(value, value))
