"""Numbers and missing values as people write them. Everything works on whole arrays of text."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longpkit.errors import InputError
from longpkit.study.tidying import names

# Missing in any column. "None" and "-" can be real levels, so they are missing among numbers only.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "nan", "<na>", "#n/a", "#na", "null", "nat", "missing", "."}
    | {"?", "\\n", "#value!", "#div/0!", "#num!", "#ref!", "#name?", "#null!", "#nv"}
    | {"not available", "not collected", "not provided"}
)
NOT_A_NUMBER = MISSING | {
    *("-", "--", "---", "–", "—", "..", "none", "nil", "-nan", "nd", "n.d.", "n.d", "n/d"),
    *("filtered", "unknown", "not detected", "not measured", "no data"),
}
_GAPS = pa.array(sorted(NOT_A_NUMBER))
_USUAL_GAPS = pa.array(["", "NA", "NaN", "nan", "N/A", "#N/A", "NULL", "Filtered"])

# A value beyond what the assay can measure, in words or with its limit.
BEYOND = re.compile(
    r"(?P<below>(<|≤|below|under) ?=? ?(the )?(l?lo[dq]|m?dl|limit.*|detection.*|range|min)"
    r"|bdl|bql|blo?[dq]|l?lo[dq]|oor ?<)"
    r"|(>|≥|above|over) ?=? ?(the )?(u?lo[dq]|limit.*|range|max)|alo?q|aql|uloq|oor ?>"
    r"|(?P<sign>[<≤>≥]) ?=? ?(?P<limit>-?[\d.,]*\d(e[-+]?\d+)?)",
    re.IGNORECASE,
)

_EXPONENT = r"([eE][+-]?\d+)?"
_GROUPED = r"[1-9]\d{0,2}(G\d\d)*(G\d{3})+"
_NUMBER = rf"^-?((\d+|{_GROUPED})(D\d*)?|D\d+){_EXPONENT}$|^-?(?i:inf|infinity)$"
_FORMS = {
    ".": _NUMBER.replace("G", ",").replace("D", r"\."),
    ",": _NUMBER.replace("G", r"\.").replace("D", ","),
}


def _matches(words: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(words, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _without_gaps(words: pa.Array) -> pa.Array:
    words = pc.utf8_trim_whitespace(words)
    return pc.if_else(pc.is_in(pc.utf8_lower(words), _GAPS), None, words)


def _floats(words: pa.Array) -> np.ndarray:
    return pc.cast(words, pa.float64()).to_numpy(zero_copy_only=False)


def decimal_mark(words: pa.Array, commas_likely: bool = False) -> str | None:
    """The mark that the numbers among these words use, unless none of them can tell."""
    words = pc.utf8_trim_whitespace(words)
    point, comma = _matches(words, _FORMS["."]), _matches(words, _FORMS[","])
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    if points == commas and commas_likely and (comma & _matches(words, ",")).any():
        return ","
    return None if points == commas else "." if points > commas else ","


def plain_numbers(words: pa.Array, mark: str | None) -> tuple[np.ndarray, np.ndarray | None]:
    """The fast way: the values, and which words (None if none) need `parse_numbers`."""

    def pointed(words: pa.Array) -> pa.Array:
        if mark != ",":
            return words
        # One pass over the bytes, where replacing within each word takes as long as all the rest.
        *index, text = words.buffers()
        text = pa.py_buffer(bytes(text or b"").translate(bytes.maketrans(b",.", b".!")))
        return pa.Array.from_buffers(words.type, len(words), [*index, text], offset=words.offset)

    try:
        return _floats(pointed(pc.if_else(pc.is_in(words, _USUAL_GAPS), None, words))), None
    except pa.ArrowInvalid:
        words = pointed(_without_gaps(words))
    fine = _matches(words, rf"^-?\d+(\.\d+)?{_EXPONENT}$|^-?(?i:inf)$")
    odd = ~fine & words.is_valid().to_numpy(zero_copy_only=False)
    return _floats(pc.if_else(fine, words, None)), odd


def parse_numbers(
    words: pa.Array, mark: str | None = None, stated: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """One column's values, and which of its words are no numbers or could be two different ones.

    `mark` is the decimal mark of the rest of the table, or the one that the user `stated`.
    """
    values, odd = plain_numbers(words, mark)
    if odd is None or not odd.any():
        return values, np.zeros(len(words), dtype=bool)
    if (wordy := odd & ~_matches(words, r"^\PL*([eE]\PL*)?$|(?i)^\W*inf(inity)?$")).any():
        return values, wordy
    words = _without_gaps(words)
    present = words.is_valid().to_numpy(zero_copy_only=False)
    if _matches(words, "%$")[present].all():
        words = pc.utf8_rtrim(words, "% \u00a0")
    words = pc.utf8_ltrim(pc.replace_substring_regex(words, "^[−–]", "-"), "+")
    spaced = _matches(words, "^-?\\d{1,3}([ '’\u00a0\u202f]\\d{3})+([.,]\\d+)?$")
    words = pc.if_else(spaced, pc.replace_substring_regex(words, "[ '’\u00a0\u202f]", ""), words)
    point, comma = _matches(words, _FORMS["."]), _matches(words, _FORMS[","])
    if stated:
        point, comma = point & (mark == "."), comma & (mark == ",")
    else:
        either = point & comma & _matches(words, "[.,]")
        point, comma = point & ~either, comma & ~either
        for sign in ".,":
            meant = _meant_mark(sign, words, point & ~comma, comma & ~point, mark)
            if meant:
                (point if meant == "." else comma)[either & _matches(words, f"[{sign}]")] = True
    from_comma = pc.replace_substring(pc.replace_substring(words, ".", ""), ",", ".")
    clean = pc.if_else(point, pc.replace_substring(words, ",", ""), from_comma)
    return _floats(pc.if_else(point | comma, clean, None)), present & ~point & ~comma


def _meant_mark(
    sign: str, words: pa.Array, point: np.ndarray, comma: np.ndarray, table: str | None
) -> str | None:
    """The decimal mark by which to read 1.234 or 1,234, given the words that leave no doubt."""
    same, other = (point, comma) if sign == "." else (comma, point)
    opposite = "," if sign == "." else "."
    if (other & _matches(words, f"[{sign}]")).any():
        return opposite
    if same.any() and not other.any():
        return sign
    if other.any():
        return None
    return table if sign == "," else None if table == "," else "."


def as_words(values: pd.Series) -> pa.Array:
    """Any column as text, with missing values empty."""
    return pa.array([names.tidy(value) for value in values.tolist()], pa.string())


def has_numbers(values: pd.Series) -> bool:
    """A quick look: whether anything near the top of a text column begins like a number."""
    return any(re.match(r"\W*\d", str(value)) for value in values.dropna().head(500).tolist())


def is_mostly_numbers(values: pd.Series) -> bool:
    """Whether a text column is a column of numbers with a few entries that spoil it."""
    if not has_numbers(values):
        return False
    words = _without_gaps(as_words(values.dropna().drop_duplicates().head(500))).drop_null()
    numbers = _matches(words, r"^[<>(]?\s*[-+−]?[\d.,]*\d([eE][-+]?\d+)?[-)*]?$")
    padded = _matches(words, r"^0\d")
    return bool(len(words) > 3 and numbers.mean() > 0.6 and not padded.any())


def refuse_doubtful(unread: pa.Array, what: str) -> None:
    """Raise if the only words that could not be read are numbers such as 1,234."""
    unread = pc.utf8_trim_whitespace(unread)
    if len(unread) and all(_matches(unread, form).all() for form in _FORMS.values()):
        raise InputError(
            f"{what} has {unread[0].as_py()!r}, where the mark could separate decimals or "
            'thousands. Say which is the decimal mark, as in { file = "data.csv", decimal = "," }.'
        )


def require_numbers(values: pd.Series, what: str, mark: str | None = None) -> np.ndarray:
    """A column as floats, or an error that names the first entry in the way."""
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_complex_dtype(values):
        return values.to_numpy(float, na_value=np.nan)
    words = as_words(values)
    numbers, bad = parse_numbers(words, mark)
    if not bad.any():
        return numbers
    at = int(bad.argmax())
    refuse_doubtful(words.filter(bad), what)
    word = words[at].as_py()
    raise InputError(
        f"{what} has {word!r} in data row {at + 1}, which is not a number. "
        "Correct it, or leave the cell empty if it is missing."
    )
