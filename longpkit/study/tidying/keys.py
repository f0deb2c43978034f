"""The labels that a table gives its samples, and which of them two tables share."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype

from longpkit.study.tidying import names
from longpkit.study.tidying.columns import is_text
from longpkit.study.tidying.dates import holds_dates
from longpkit.study.tidying.layout import Layout
from longpkit.study.tidying.numbers import is_mostly_numbers

Keys = dict[str, list[str]]  # Ways to label the samples: a description, and a label for each.
INDEX, VISIT = "the index", "subject and time"


_ENDINGS = (
    r"(\.(raw|d|mzml|mzxml|wiff2?|dia|htrms))+$"
    r"|([._-]?(aligned|sorted(bycoord)?|sort|out|dedup|markdups?|trimmed))*\.(bam|sam|cram)$"
)


class Possible(str):
    """A key of whole numbers that may be anything. It counts only if nearly all of it matches."""


def _run_name(label: str) -> str:
    if "." not in label:
        return label.casefold()
    name = PureWindowsPath(label).name if re.search(r"[\\/].*\.\w+$", label) else label
    return re.sub(_ENDINGS, "", name.casefold())


def bare(label: str) -> str:
    """As R and spreadsheets leave a label: X before a digit, dots for dashes, no leading zeros."""
    label = re.sub(r"^x(?=\d)", "", _run_name(label))
    return " ".join(part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", label))


_SPELLINGS: tuple[Callable[[str], str], ...] = (str, _run_name, bare)


@dataclass
class Match:
    """The labels of both sides under one pair of keys, in a spelling that they share."""

    sheet_key: str
    matrix_key: str
    sheet: list[str]
    matrix: list[str]
    shared: set[str]


def best_match(sheet: Keys, matrix: Keys) -> Match | None:
    """The keys that share most labels, if that is at least half of the shorter list."""
    best = None
    for spell in _SPELLINGS:
        lefts, rights = _respelled(sheet, spell), _respelled(matrix, spell)
        for left, right in ((left, right) for left in lefts for right in rights):
            shared = (set(lefts[left]) & set(rights[right])) - {""}
            fewer = min(len(set(lefts[left]) - {""}), len(set(rights[right]) - {""}))
            doubts = [key for key in (left, right) if isinstance(key, Possible)]
            least = 1 if INDEX in doubts else 0.8 if doubts else 0.5
            if len(shared) >= max(least * fewer, 1 + len(best.shared) if best else 1):
                best = Match(left, right, lefts[left], rights[right], shared)
        if best and len(best.shared) == min(len(best.sheet), len(best.matrix)):
            break
    return best


def _respelled(keys: Keys, spell: Callable[[str], str]) -> Keys:
    """Only the keys whose labels are still as distinct as they were."""
    respelled = {key: list(map(spell, labels)) for key, labels in keys.items()}
    return {key: new for key, new in respelled.items() if len(set(new)) == len(set(keys[key]))}


def is_counter(labels: Iterable[object]) -> bool:
    """Whether labels only count, as 0, 1, 2 or V1, V2, V3 do."""
    words = (re.sub(r"^(V|Var|Column ?|Unnamed: )", "", names.tidy(label)) for label in labels)
    first = next(words, "0")
    return first in ("0", "1", "2") and all(
        w == str(i) for i, w in enumerate(words, int(first) + 1)
    )


def sample_keys(frame: pd.DataFrame, subject: str, time: str, sample: str | None = None) -> Keys:
    """Every way in which a table with a sample in each row may label them."""
    keys: Keys = {}
    if frame.index.nlevels == 1 and (frame.index.name or not is_integer_dtype(frame.index)):
        keys[INDEX] = list(map(names.tidy, frame.index))
    named = set(names.named_like(frame.columns[:200], names.IDENTIFIER))
    for at, (name, kind) in enumerate(frame.dtypes.items()):
        if name in (subject, time) or (kind.kind == "f" and at > 16):
            continue
        stated = name == sample or (at < 200 and names.is_unnamed(name))
        if kind.kind in "iuf" and not (stated or name in named):
            continue
        values = frame.iloc[:, at]
        if name == sample or _labels_samples(values):
            keys[repr(name)] = list(map(names.tidy, values.tolist()))
    # Among measurements that are not counts, a first column of whole numbers stands out.
    kinds = "".join(kind.kind for kind in frame.dtypes.iloc[:2])
    if kinds == "if" and frame.columns[0] not in (subject, time):
        keys = keys | whole_numbers({repr(frame.columns[0]): frame.iloc[:, 0]}, keys)
    columns = list(frame.columns)
    if {subject, time} <= set(columns) - set(names.STAND_INS):
        who, when = (frame.iloc[:, columns.index(name)].tolist() for name in (subject, time))
        when = [float(f"{x:.9g}") if isinstance(x, float) else x for x in when]
        keys[VISIT] = [
            f"{names.tidy(a)} at {names.tidy(b)}" for a, b in zip(who, when, strict=True)
        ]
    return keys


def sample_names(samples: pd.DataFrame, subject: str, time: str) -> np.ndarray:
    """What to call each sample in a message."""
    numbers = [f"row {at + 1}" for at in range(len(samples))]
    return np.array(next(iter(sample_keys(samples, subject, time).values()), numbers), object)


def whole_numbers(candidates: dict[str, pd.Series | pd.Index], known: Keys) -> Keys:
    """The candidates that could number the samples, and are not known keys already."""
    return {
        Possible(key): list(map(str, values))
        for key, values in candidates.items()
        if key not in known
        and values.dtype.kind in "iu"
        and values.is_unique
        and not (key == INDEX and values.min() == 0)
        and not (names.is_unnamed(values.name) and key != INDEX)
    }


def _labels_samples(values: pd.Series) -> bool:
    if names.is_unnamed(values.name) and is_counter(values.tolist()):
        return False
    named = names.named_like([str(values.name)], names.IDENTIFIER)
    if (holds_dates(values) and not named) or values.nunique() < max(
        0.7 * values.count(), len(values) / 2
    ):
        return False
    if is_text(values):
        return bool(named) or names.is_unnamed(values.name) or not is_mostly_numbers(values)
    return values.dtype.kind in "iuf" and bool((values.dropna() % 1 == 0).all())


def sheet_keys(samples: pd.DataFrame, subject: str, time: str, layout: Layout) -> Keys:
    """The sample sheet's keys; only the stated one if the layout states one."""
    if layout.sample:
        name = names.find(layout.sample, samples.columns)
        return {repr(name): list(map(names.tidy, samples[name].tolist()))}
    keys = sample_keys(samples, subject, time)
    if VISIT in keys:
        keys["subject_time"] = [label.replace(" at ", "_") for label in keys[VISIT]]
    others = {repr(name): values for name, values in samples.items() if name not in (subject, time)}
    return keys | whole_numbers({**others, INDEX: samples.index}, keys)
