"""Times as people label them, such as `Week 4`, `m06`, `Baseline` and `2Y6M`."""

import re

import pandas as pd

from longpkit.study.tidying import names
from longpkit.study.tidying.numbers import NOT_A_NUMBER

# Each unit's spellings, and its length in days.
_UNITS = {
    "seconds": ("s|secs?|seconds?", 1 / 86_400),
    "minutes": ("mins?|minutes?", 1 / 1440),
    "hours": ("h|hrs?|hours?|hpi|hpf", 1 / 24),
    "days": ("d|days?|dpi|dpf", 1),
    "weeks": ("w|wks?|weeks?|wpi", 7),
    "months": ("m|mos?|mths?|mon|months?", 365.25 / 12),
    "years": ("y|yrs?|years?", 365.25),
}
_START = re.compile(r"(base ?line|base|bl|bsl|birth|pre( ?(dose|treatment))?|0+)( visit)?")
_FILLER = (
    r"\barm \d+$|\b(follow ?up|fu|post|after|old|and|visit(?! ?\d))\b|^p(?=\d+[ymwd])"
    r"|^v(isit)? ?\d+ ?(?=\()|[()+]"
)
_NUMBER = r"(-?\d+(?:[.,]\d+)?)"


def unit_in_name(name: str) -> str:
    """The unit of time in a heading such as `age_months` or `Time (h)`, or ""."""
    words = names.plain(name).split()
    if not names.named_like([name], names.TIME):
        words = [word for word in words if len(word) > 3 and "per" not in words]
    return next(filter(None, map(_unit, words)), "")


def _unit(word: str) -> str:
    return next((unit for unit, (form, _) in _UNITS.items() if re.fullmatch(form, word)), "")


def read_durations(values: pd.Series) -> tuple[pd.Series, str] | None:
    """The labels as numbers on one scale, and its unit if they name one. None if any is unclear."""
    written = values.astype(object).map(names.tidy)
    labels = {x: _spaced(x) for x in written.unique() if x.casefold() not in NOT_A_NUMBER}
    starts = dict.fromkeys((x for x in labels if _START.fullmatch(labels[x])), 0.0)
    labels = {x: label for x, label in labels.items() if x not in starts}
    # In Week-0 and Week-4 the dash only joins, but Day-7 comes before Day 7.
    if all(re.search(r"[a-z]-\d", label) for label in labels.values()):
        labels = {x: label.replace("-", " ") for x, label in labels.items()}
    if not (found := _with_units(labels) or _numbered(labels)):
        return None
    if len(starts) and 0 in found[0].values():  # Baseline beside Day 0 is some time before it.
        return None
    return written.map(found[0] | starts).astype(float), found[1]


def _spaced(label: str) -> str:
    label = re.sub(r"(?<=\d)(st|nd|rd|th)\b", " th", label.replace("−", "-").replace("–", "-"))
    label = re.sub(r"_|(?<!\d)[.,]|[.,](?!\d)|-(?!\d)|(?<=\d)-(?=\D)", " ", label.casefold())
    return " ".join(re.sub(_FILLER, " ", label).split()) or label


def _with_units(labels: dict[str, str]) -> tuple[dict[str, float], str] | None:
    """Sums such as 2Y6M or Week 2 Day 3: in years if any has years, or else the smallest unit."""
    parts = {}
    for written, label in labels.items():
        numbers, units = re.findall(_NUMBER, label), list(map(_unit, re.findall("[a-z]+", label)))
        paired = len(numbers) == len(units) == len(set(units)) > 0
        if not (paired and all(units)) or re.search(r"[^a-z\d .,-]", label):
            return None
        parts[written] = dict(zip(units, map(_float, numbers), strict=True))
    used = [unit for unit in _UNITS if any(unit in part for part in parts.values())]
    if not used or ("months" in used and used[0] in ("seconds", "minutes", "hours")):
        return None  # Beside hours, 30m would be minutes.
    unit = "years" if "years" in used else used[0]
    scale = {other: days / _UNITS[unit][1] for other, (_, days) in _UNITS.items()}
    return {x: sum(n * scale[u] for u, n in part.items()) for x, part in parts.items()}, unit


def _numbered(labels: dict[str, str]) -> tuple[dict[str, float], str] | None:
    """The same words round one number, as in T1 and T2."""
    pieces = {x: re.split(_NUMBER, label.replace(" ", "")) for x, label in labels.items()}
    frames = {tuple(word.removesuffix("s") for word in piece[::2]) for piece in pieces.values()}
    if len(frames) != 1 or len(frame := frames.pop()) != 2 or not any(map(str.isalpha, frame)):
        return None
    return {x: _float(piece[1]) for x, piece in pieces.items()}, ""


def _float(number: str) -> float:
    return float(number.replace(",", "."))
