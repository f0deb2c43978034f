"""A matrix of measurements, whichever way round and however annotated, as samples by targets."""

from typing import NamedTuple

import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.io.cells.headers import is_value
from longpkit.io.vendors.exports import quantity_columns
from longpkit.io.vendors.formats import ANNOTATION, Format
from longpkit.notes import Notes, count
from longpkit.study.limits import check_size
from longpkit.study.tidying import names
from longpkit.study.tidying.columns import is_text, typed_column
from longpkit.study.tidying.keys import Keys, Match, best_match, is_counter, sample_keys, sheet_keys
from longpkit.study.tidying.layout import Layout
from longpkit.study.tidying.numbers import as_words
from longpkit.study.tidying.targets import float_block, marked_frame, value_columns


class Matrix(NamedTuple):
    """A sample in each row, and the gene names of the targets where the table had them."""

    values: pd.DataFrame
    labels: list[str] | None = None


def orient(
    frame: pd.DataFrame,
    samples: pd.DataFrame,
    subject: str,
    time: str,
    layout: Layout,
    notes: Notes,
    header: bool | None,
    form: Format | None,
) -> Matrix:
    """Find out from labels, or else from sizes, whether targets are in rows or in columns."""
    keys = sheet_keys(samples, subject, time, layout)
    if form and form.quantities and layout.targets_in != "columns":
        headings = quantity_columns(frame, form, keys, layout.value, notes)
        return _from_rows(frame, headings, layout, notes)
    unheaded = len(frame) == 1 and all(map(names.is_unnamed, frame.columns))
    header, headless = False if unheaded else header, unheaded or header is False
    down = best_match(keys, sample_keys(frame, subject, time, layout.sample))
    settled = down and len(down.shared) == len(samples) and layout.targets_in != "rows"
    across = None if settled else _heading_match(frame, keys)
    if header is None and not (across or _every_row(down)) and _header_is_data(frame, len(samples)):
        headless = True
        notes.say("The targets have no header row.")
        frame = _with_header_as_row(frame)
    matched = [at for at, x in enumerate(across.matrix) if x in across.shared] if across else []
    columns = _sample_columns(frame, layout, len(samples), matched)
    way: str | None = layout.targets_in
    if not way:
        if across or down:
            in_rows = across and (not down or len(across.shared) > len(down.shared))
            way = "rows" if in_rows else "columns"
        elif len(columns) != len(samples) and (_is_renumbered(frame) or _is_renumbered(samples)):
            way = "columns"  # Sorted or filtered DataFrames, which their indexes can match.
        else:
            way = _way_by_size(frame, len(columns), len(samples), headless)
    if way == "rows":
        labelled = bool(across) or not (headless or is_counter(frame.columns[columns]))
        headings = {at: frame.columns[at] if labelled else "" for at in columns}
        return _from_rows(frame, headings, layout, notes)
    notes.say("Each column of the targets is a target.")
    if headless:
        numbered = {at: f"target_{i}" for i, at in enumerate(columns, 1)}
        frame.columns = [numbered.get(at, name) for at, name in enumerate(frame.columns)]
    return Matrix(frame)


def _is_renumbered(frame: pd.DataFrame) -> bool:
    return frame.index.dtype.kind in "iu" and not frame.index.equals(pd.RangeIndex(len(frame)))


def _every_row(match: Match | None) -> bool:
    """Whether the rows below the first have the labels, and no sample is left for the first."""
    return match is not None and (
        len(match.shared) == len(match.sheet)
        or "Unnamed" in match.matrix_key
        or bool(names.named_like([match.matrix_key], names.IDENTIFIER))
    )


def _heading_match(frame: pd.DataFrame, keys: Keys) -> Match | None:
    match = best_match(keys, {"header": list(frame.columns)})
    # A first row of counts can hold a few sample numbers by chance.
    by_chance = (
        match
        and all(map(is_value, frame.columns[1:]))
        and len(match.shared) < 0.8 * (frame.shape[1] - 1)
    )
    return None if by_chance else match


def _header_is_data(frame: pd.DataFrame, samples: int) -> bool:
    positions = value_columns(frame)
    cells = ["NaN" if names.is_unnamed(name) else name for name in frame.columns[positions]]
    if sum(map(is_value, cells)) <= 0.8 * len(cells):
        return False
    if len(frame) == samples and len(positions) not in (samples, samples + 1):
        return False  # Targets named by their mass: one more row would be one too many.
    if not all(cell.isdigit() for cell in cells[1:] or cells) or len(set(cells)) < len(cells):
        return True
    # Distinct whole numbers are labels, unless the values are counts and they look like one more.
    counts = (float_block(frame.head(20), positions[:200])[0] % 1 > 0).sum() == 0
    named = names.named_like(frame.columns[:1], names.IDENTIFIER)
    return bool(counts and not named and not is_counter(cells))


def _with_header_as_row(frame: pd.DataFrame) -> pd.DataFrame:
    cells = pd.Series(["" if names.is_unnamed(name) else name for name in frame.columns])
    numeric = value_columns(frame)
    words = as_words(cells[numeric])
    # The row's neighbours have shown which decimal mark the file uses.
    first = typed_column(words, frame.attrs.get("decimal"))
    top = dict(enumerate(cells)) | dict(zip(numeric, first.tolist(), strict=True))
    frame = frame.set_axis(range(frame.shape[1]), axis=1)
    frame = pd.concat([pd.DataFrame([top]), frame], ignore_index=True)
    return frame.set_axis([f"Unnamed: {at}" for at in frame.columns], axis=1)


def _sample_columns(frame: pd.DataFrame, layout: Layout, n: int, matched: list[int]) -> list[int]:
    """The columns that would be samples if targets were in rows."""
    headings = list(frame.columns)
    about = set(names.named_like(headings[:200], names.TARGET + names.LABEL + ANNOTATION))
    about.add(names.find(layout.target, headings) if layout.target else "")
    columns = sorted({*matched, *(at for at in value_columns(frame) if headings[at] not in about)})
    if columns and columns[0] == 0 and 0 not in matched:
        first = frame.iloc[:, 0]
        ids = first.dtype.kind in "iu" and first.is_unique
        unnamed = names.is_unnamed(headings[0]) and not names.is_unnamed(headings[-1])
        if ids and (unnamed or (len(columns) == n + 1 and len(frame) != n)):
            return columns[1:]
    return columns


def _way_by_size(frame: pd.DataFrame, width: int, samples: int, headless: bool) -> str:
    has_ids = any(is_text(values) for _, values in frame.iloc[:, :4].items())
    has_ids = has_ids or frame.index.dtype.kind == "O"
    if width == samples == len(frame):
        if headless == has_ids:
            return "rows" if has_ids else "columns"
        raise InputError(
            f"The targets have {samples} rows and {samples} columns, and no labels that tell which "
            'are the samples. Set `targets_in` to "rows" or "columns" in the layout.'
        )
    if samples in (width, len(frame)):
        return "rows" if width == samples else "columns"
    raise InputError(
        f"The sample sheet has {count(samples, 'row')}, but the targets have "
        f"{count(len(frame), 'row')} and {count(width, 'column')} of numbers, and neither their "
        f"headings ({listing(frame.columns, 3)}) nor their rows carry the sample sheet's labels. "
        "Give both tables the same sample labels, or the same samples in the same order."
    )


def _from_rows(
    frame: pd.DataFrame, columns: dict[int, str], layout: Layout, notes: Notes
) -> Matrix:
    check_size(len(columns), len(frame))
    rest = frame.iloc[:, [at for at in range(frame.shape[1]) if at not in columns]]
    rest = rest.loc[:, ~rest.columns.duplicated()]
    texts = [name for name, values in rest.items() if is_text(values)]
    id_columns = names.named_like(rest.columns, names.TARGET)
    if layout.target:
        ids = rest[names.find(layout.target, rest.columns)]
    elif frame.index.dtype.kind not in "iu" or frame.index.name:
        ids = frame.index.get_level_values(0).to_series()
    elif found := [name for name in texts[:1] if names.is_unnamed(name)] + id_columns + texts:
        ids = rest[found[0]]
    else:
        ids = rest.iloc[:, 0] if rest.shape[1] else pd.Series([""] * len(frame))
    label = next((name for name in names.named_like(texts, names.LABEL) if name != ids.name), None)
    source = "" if names.is_unnamed(ids.name) else f", named by {ids.name!r}"
    notes.say(f"Each row of the targets is a target{source}.")
    if others := [name for name in rest if name not in (ids.name, label)]:
        notes.say(f"These columns describe targets and were not used: {listing(others)}.")
    headings = list(columns.values())
    index = pd.Index(headings) if any(headings) else pd.RangeIndex(len(headings))
    target_ids = [names.tidy(x) or f"target_{i}" for i, x in enumerate(ids.tolist(), 1)]
    block, marks = float_block(frame, list(columns))
    values = marked_frame(
        block.T, {(j, i): word for (i, j), word in marks.items()}, index, target_ids
    )
    return Matrix(values, list(map(names.tidy, rest[label].tolist())) if label else None)
