"""The matrix of targets, tidied: unique names, finite floats and gene names."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.notes import Notes, count
from longpkit.study.kinds import looks_like_covariate
from longpkit.study.tidying import names
from longpkit.study.tidying.columns import is_text, typed_column
from longpkit.study.tidying.dates import is_date
from longpkit.study.tidying.numbers import (
    BEYOND,
    as_words,
    has_numbers,
    is_mostly_numbers,
    require_numbers,
)

type Marks = dict[tuple[int, int], str]  # Words such as <LOD, by row and column.


def measured_columns(
    targets: pd.DataFrame, samples: pd.DataFrame, skip: list[str], roles: list[str], notes: Notes
) -> list[int]:
    """The positions of the targets among columns that may also label or describe the samples."""
    headings = list(targets.columns)
    who, when = (samples[name] for name in roles)
    repeated = [name for name in samples.columns.intersection(headings) if name not in roles]
    described = [name for name in repeated if looks_like_covariate(samples[name], who, when)]
    if len(described) == len(set(headings)):
        described = []
    others = {*skip, *roles, *described}
    columns = [
        at
        for at in value_columns(targets)
        if headings[at] not in others and not names.is_unnamed(headings[at])
    ]
    if not columns:
        raise InputError(
            f"The targets have no column of measurements, only {listing(headings) or 'nothing'}. "
            "Check that this is the right table."
        )
    unused = [headings[at] for at in sorted(set(range(len(headings))) - set(columns))]
    if unused := [name for name in unused if name not in (*skip, *roles, *described)]:
        notes.say(f"These columns beside the targets are no measurements: {listing(unused)}.")
    return columns


def finite_values(
    targets: pd.DataFrame, rows: np.ndarray, columns: list[int], notes: Notes
) -> tuple[np.ndarray, Marks]:
    """These rows and columns as floats, with infinite and marked values missing."""
    values, marks = float_block(targets, columns)
    # Changes to a small frame must not reach the study; a large one is not worth a second copy.
    if values.size < 5_000_000 or not np.array_equal(rows, np.arange(len(values))):
        values = values[rows]
    if (infinite := np.isinf(values)).any():
        where = targets.columns[columns][infinite.any(axis=0)]
        notes.warn(
            f"{count(int(infinite.sum()), 'infinite value')} became missing, in {listing(where)}."
        )
        values = np.where(infinite, np.nan, values)
    return values, marks_in(marks, rows)


def marks_in(marks: Marks, rows: np.ndarray) -> Marks:
    """The marks of these rows, numbered anew."""
    place = {row: at for at, row in enumerate(rows.tolist())}
    return {(place[row], at): word for (row, at), word in marks.items() if row in place}


def censored_cells(marks: Marks, ids: list[str], notes: Notes) -> pd.DataFrame:
    """A row for each marked cell: its `row` and `target`, its `side`, and its `limit` or NaN."""
    meanings = {}
    for word in dict.fromkeys(marks.values()):
        parts = match.groupdict() if (match := BEYOND.fullmatch(word)) else {}
        below = parts["below"] or parts["sign"] in ("<", "≤")
        meanings[word] = "below" if below else "above", float(parts["limit"] or "nan")
    cells = [(row, ids[at], *meanings[word]) for (row, at), word in sorted(marks.items())]
    table = pd.DataFrame(cells, columns=["row", "target", "side", "limit"])
    if cells:
        notes.say(
            f"{count(len(cells), 'value')} beyond the assay's range ({listing(meanings, 4)}) count "
            f"as bounds, in {listing(table['target'].unique())}. `study.censored` lists them."
        )
    return table.astype({"row": int, "limit": float})


def failed_samples(values: np.ndarray) -> np.ndarray:
    """Which samples have only zeros, among amounts that are too seldom zero for that to happen."""
    failed = (np.fmax.reduce(values, axis=1) == 0) & (values.shape[1] >= 5)
    if not failed.any() or failed.mean() > 0.5 or (values < 0).any():
        return np.zeros(len(values), dtype=bool)
    return failed & ((~(values[~failed] > 0)).mean(axis=0).prod() * len(values) < 0.05)


def unique_ids(ids: list[str], notes: Notes) -> list[str]:
    """Every row of a repeated id is a target of its own."""
    unique = names.unique_names(ids)
    if renamed := [new for new, old in zip(unique, ids, strict=True) if new != old]:
        notes.say(
            f"Repeated ids are separate targets, numbered from the second: {listing(renamed)}."
        )
    if dated := [name for name in ids if _became_date(name)]:
        notes.warn(f"A spreadsheet seems to have turned these ids into dates: {listing(dated)}.")
    return unique


def _became_date(name: str) -> bool:
    return name[:1].isdigit() and (is_date(name) or is_date(f"{name}-2000"))


def gene_names(labels: Any, ids: list[str], notes: Notes) -> list[str]:
    """A label for each id, from a list in their order, a mapping, or a table of ids and names."""
    if labels is None:
        return [""] * len(ids)
    if isinstance(labels, pd.DataFrame):
        labels = _label_column(labels, ids)
    if isinstance(labels, Mapping | pd.Series):
        pairs = [(names.tidy(key), names.tidy(label)) for key, label in labels.items()]
        first = dict(reversed([pair for pair in pairs if pair[1]]))
        in_order = [key for key, _ in pairs] == ids
        labels = [label for _, label in pairs] if in_order else [first.get(x, "") for x in ids]
    found = list(map(names.tidy, labels))
    if len(found) != len(ids):
        raise InputError(
            f"There are {len(found)} labels for {len(ids)} targets. Give one for each."
        )
    if dated := {at for at, label in enumerate(found) if _became_date(label)}:
        spoiled = listing(ids[at] for at in sorted(dated))
        notes.say(
            f"A spreadsheet turned the names of {spoiled} into dates, so they are left blank."
        )
    return ["" if at in dated else label for at, label in enumerate(found)]


def _label_column(table: pd.DataFrame, ids: list[str]) -> pd.Series:
    known = set(ids)
    table = table.loc[:, ~table.columns.duplicated()]
    overlap = {name: values.map(names.tidy).isin(known).sum() for name, values in table.items()}
    key = max(overlap, key=overlap.__getitem__)
    texts = [name for name, values in table.items() if name != key and is_text(values)]
    if not overlap[key] or not texts:
        raise InputError(
            f"The labels need a column of target ids such as {ids[0]!r} and one of names, but "
            f"have {listing(table.columns)}. Correct the table, or leave `labels` out."
        )
    column = (names.named_like(texts, names.LABEL) or texts)[0]
    labels = pd.Series(table[column].to_numpy(), table[key].to_numpy())
    # A table without a header has its first pair where the headings would be.
    return pd.concat([pd.Series({key: column}), labels]) if key in known else labels


def float_block(frame: pd.DataFrame, positions: list[int]) -> tuple[np.ndarray, Marks]:
    """Some columns as one array of floats, without a second copy, and the cells that are marked."""
    span = frame.iloc[:, positions[0] : positions[-1] + 1] if positions else frame
    if span.shape[1] == len(positions) and set(span.dtypes) == {np.dtype(float)}:
        return span.to_numpy(), {}
    block = np.empty((len(positions), len(frame))).T
    marks: Marks = {}
    for first in range(0, len(positions), step := max(1, 1_000_000 // max(1, len(frame)))):
        part = frame.iloc[:, positions[first : first + step]]
        if all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in set(part.dtypes)):
            block[:, first : first + step] = part.to_numpy(float)
            continue
        for at, (name, values) in enumerate(part.items(), first):
            block[:, at], words = _unmarked(values, frame.attrs.get("decimal"), name)
            marks |= {(row, at): word for row, word in words.items()}
    return block, marks


def _unmarked(values: pd.Series, mark: str | None, name: Any) -> tuple[np.ndarray, dict[int, str]]:
    what, found = f"The column {name!r}", _beyond(values)
    if not found:
        return require_numbers(values, what, mark), {}
    # A limit is read with its column, which shows the decimal mark.
    cells = values.to_numpy(object, copy=True)
    rows = np.flatnonzero(values.isin(list(found))).tolist()
    matches = [found[cell] for cell in cells[rows]]
    cells[rows] = [match["limit"] for match in matches]
    numbers = require_numbers(pd.Series(cells), what, mark).copy()
    words = {
        row: match["sign"] + names.tidy(float(numbers[row])) if match["limit"] else match[0]
        for row, match in zip(rows, matches, strict=True)
    }
    numbers[rows] = np.nan
    return numbers, words


def _beyond(values: pd.Series) -> dict[str, re.Match[str]]:
    words = [x for x in values.unique().tolist() if isinstance(x, str)] if is_text(values) else []
    return {word: match for word in words if (match := BEYOND.fullmatch(word.strip()))}


def marked_frame(block: np.ndarray, marks: Marks, index: Any, columns: Any) -> pd.DataFrame:
    """The block as a frame, with the marks back in their cells."""
    if not marks:
        return pd.DataFrame(block, index, columns, copy=False)
    cells = list(block.T)
    for at in {at for _, at in marks}:
        cells[at] = cells[at].astype(object)
    for (row, at), word in marks.items():
        cells[at][row] = word
    return pd.DataFrame(dict(enumerate(cells)), index).set_axis(columns, axis=1)


def value_columns(frame: pd.DataFrame) -> list[int]:
    """The positions of the columns that hold numbers, or are meant to."""
    return [
        at
        for at, kind in enumerate(frame.dtypes)
        if kind.kind in "fiub"
        or (kind.kind not in "mM" and _spoiled_numbers(frame.iloc[:, at], at))
    ]


def _spoiled_numbers(values: pd.Series, at: int) -> bool:
    if at < 16 and names.named_like([str(values.name)], names.IDENTIFIER):
        return False
    marks = _beyond(values := values.head(2000))
    values = values[~values.isin(list(marks))]
    if not has_numbers(values):  # <40 and >40 alone are the labels of groups.
        return values.isna().all() and any(not match["limit"] for match in marks.values())
    return is_mostly_numbers(values) or not is_text(
        typed_column(as_words(values.head(200)), name=values.name)
    )
