"""One clean table from a file of any kind."""

from collections.abc import Collection, Iterator
from itertools import chain, groupby, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longpkit.errors import InputError
from longpkit.io.cells.delimited import Block, Row, only_rows, split_rows
from longpkit.io.cells.headers import body_rows, filled, header_position, is_units_row, is_value
from longpkit.io.cells.text import first_bytes, read_text
from longpkit.io.cells.workbooks import is_workbook, sheet_names, sheet_rows, unpacking_once
from longpkit.io.sources import Source
from longpkit.notes import Notes, count
from longpkit.study.limits import check_limit
from longpkit.study.tidying import names
from longpkit.study.tidying.columns import is_text, merge_spellings, typed_column, whole_if_possible
from longpkit.study.tidying.numbers import decimal_mark, is_mostly_numbers, plain_numbers

__all__ = ["load_table", "read_table", "sheet_names"]

_BLOCK = 100_000  # Cells that are held as Python strings at one time.
_FRONT = 16  # Leading columns whose spelling is kept: ids and annotation stand there.


@unpacking_once()
def read_table(
    path: str | Path | Source, sheet: str | int | None = None, *, decimal: Any = None
) -> pd.DataFrame:
    """Read a CSV, TSV, compressed text, Excel or Parquet file as one clean table.

    Titles, empty rows and columns, and stray spaces are gone. Missing values are NaN, numbers are
    numbers in either decimal convention, and ids such as 007 stay text. A saved row counter is
    dropped. What deserves a look is raised as a `DataWarning`.
    """
    source = (
        path
        if isinstance(path, Source)
        else Source(file=Path(path).expanduser(), sheet=sheet, decimal=decimal)
    )
    notes = Notes()
    frame = load_table(source, notes)
    frame.columns = names.unique_names(frame.columns)
    if names.is_unnamed(frame.columns[0]) and pd.api.types.is_integer_dtype(frame.iloc[:, 0]):
        frame = frame.drop(columns=frame.columns[0]) if frame.iloc[:, 0].is_unique else frame
    for name in [name for name, values in frame.items() if is_text(values)]:
        if not frame[name].is_unique:
            frame[name] = merge_spellings(frame[name], notes)
        if is_mostly_numbers(frame[name]) and not names.named_like([name], names.IDENTIFIER):
            notes.warn(f"The column {name!r} mixes numbers with other entries and stays text.")
    notes.speak_up()
    frame.attrs.clear()
    return frame


def load_table(
    source: Source,
    notes: Notes,
    ids: Collection[str] = (),
    *,
    transposed: bool = False,
    most_cells: int | None = None,
) -> pd.DataFrame:
    """A table whose headings are as in the file, repeats included. `ids` name columns of ids."""
    if first_bytes(source.file).startswith(b"PAR1"):
        return _parquet(source)
    name, delimiter = str(source), ""
    rows: Iterator[Row | Block]
    if is_workbook(source.file):
        rows, bound = _sheet(source, notes)
    elif source.sheet is not None:
        raise InputError(f"{source.file.name} is not a workbook. Leave `sheet` out.")
    else:
        rows, bound, delimiter = split_rows(read_text(source.file, source.encoding), name)
    rows = only_rows(rows) if transposed or most_cells else rows
    if transposed:
        turned = list(zip_longest(*(row for _, row in only_rows(rows)), fillvalue=""))
        rows, bound = ((at, list(r)) for at, r in enumerate(turned, 1) if any(r)), len(turned)
    header, start = _split_header(_first_rows(rows), name, source.header, ids, notes)
    width = len(header)
    check_limit("values", width * bound - bound - width, name)
    most_rows = most_cells and max(20, most_cells // width)
    body = body_rows(islice(chain(start, rows), most_rows), header, width, name, notes)
    headings = [names.tidy(cell) for cell in header]
    identifying = _identifying(headings, ids)
    first_cells = pa.array([cell for _, row in start for cell in row], pa.string())
    mark = source.decimal or decimal_mark(first_cells, commas_likely=delimiter == ";")
    numbers, words = _cells(body, bound, width, {*range(min(width, _FRONT)), *identifying}, mark)
    if not len(numbers):
        raise InputError(f"{name} has a header but no rows. Check that it is the right file.")
    if mark == ",":
        notes.say(f"{name} has decimal commas.")
    typed = {
        at: typed_column(
            column, mark, bool(source.decimal), at in identifying, headings[at] or at + 1
        )
        for at, column in words.items()
    }
    frame = _frame(headings, numbers, typed)
    frame.attrs["decimal"] = mark
    return frame


def _sheet(source: Source, notes: Notes) -> tuple[Iterator[Row], int]:
    if source.sheet is not None:
        return sheet_rows(source.file, source.sheet)
    sheets = sheet_names(source.file)
    for sheet in sheets:
        rows, bound = sheet_rows(source.file, sheet)
        if bound > 1:
            if len(sheets) > 1:
                notes.warn(f"{source} has several sheets; {sheet!r} was read. `sheet` picks one.")
            return rows, bound
    return iter(()), 0


def _first_rows(items: Iterator[Row | Block]) -> list[Row]:
    start: list[Row] = []
    for item in items:
        start += only_rows([item])
        if len(start) >= 200 or (len(start) >= 12 and len(start) * len(start[-1][1]) > _BLOCK):
            break
    return start


def _split_header(
    start: list[Row], name: str, has_header: bool | None, ids: Collection[str], notes: Notes
) -> tuple[list[str], list[Row]]:
    if not any(filled(row) for _, row in start):
        raise InputError(f"{name} is empty. Check that it is the right file.")
    if has_header is False:
        return [""] * max(len(row) for _, row in start), start
    at = header_position([row for row in start if filled(row[1])][:200])
    at = [i for i, row in enumerate(start) if filled(row[1])][at]
    # Words above the table can look like a header, but they do not name the subject column.
    wanted = set(map(names.squeezed, ids))
    naming = (
        i
        for i, (_, row) in enumerate(start[at : at + 4], at)
        if wanted & set(map(names.squeezed, row[:200])) and not any(map(is_value, row[:200]))
    )
    at = next(naming, at) if not wanted & set(map(names.squeezed, start[at][1][:200])) else at
    if at:
        notes.say(f"Skipped {count(at, 'line')} above the table in {name}.")
    header, start = start[at][1], start[at + 1 :]
    if all(len(row) == len(header) + 1 for _, row in start) and any(r[-1] for _, r in start):
        # R writes no heading over row names, which are all different.
        if len({row[0] for _, row in start}) == len(start) > 1:
            header = ["", *header]
    elif all(map(is_value, filled(header)[1:])):
        # Without a header, the first row may simply end early.
        header = header + [""] * (max(len(row) for _, row in [(0, header), *start]) - len(header))
    if len(start) > 2 and is_units_row(start):
        notes.say(f"Skipped line {start[0][0]} of {name}, which holds units.")
        start = start[1:]
    return header, start


def _identifying(headings: list[str], ids: Collection[str]) -> set[int]:
    wanted = {names.squeezed(name) for name in ids}
    wanted |= set(map(names.squeezed, names.named_like(headings[:200], names.IDENTIFIER)))
    return {at for at, name in enumerate(headings) if names.squeezed(name) in wanted}


def _cells(
    rows: Iterator[list[str] | Block], bound: int, width: int, spelled: set[int], mark: str | None
) -> tuple[np.ndarray, dict[int, pa.Array]]:
    """The plain numbers as one array, and the text of the `spelled` and of all other columns."""
    pieces: dict[int, list[pa.Array]] = {at: [] for at in spelled}
    numbers = np.empty((bound, width if len(spelled) < width else 0))
    done = 0
    for block in _blocks(rows, width):
        cells, height = block.cells, len(block.cells) // width
        if numbers.shape[1]:
            skip = np.zeros((height, width), dtype=bool)
            skip[:, list(pieces)] = True
            values, odd = plain_numbers(pc.if_else(skip.ravel(), None, cells), mark)
            numbers[done : done + height] = values.reshape(-1, width)
            spoiled = np.empty(0) if odd is None else odd.reshape(-1, width).any(axis=0)
            for at in np.flatnonzero(spoiled).tolist():
                earlier = [
                    names.tidy(x).replace(".", mark or ".") for x in numbers[:done, at].tolist()
                ]
                pieces[at] = [pa.array(earlier, pa.string())]
        for at, column in pieces.items():
            column.append(block.column(at))
        done += height
    return numbers[:done], {at: pa.concat_arrays(column) for at, column in pieces.items() if done}


def _blocks(rows: Iterator[Any], width: int) -> Iterator[Block]:
    for kind, run in groupby(rows, type):
        if kind is Block:
            yield from run
            continue
        while some := list(islice(run, max(1, _BLOCK // width))):
            yield Block(0, width, pa.array(list(chain.from_iterable(some)), pa.string()))


def _frame(headings: list[str], numbers: np.ndarray, typed: dict[int, pd.Series]) -> pd.DataFrame:
    columns: dict[int, Any] = {}
    for at, heading in enumerate(headings):
        values = typed[at] if at in typed else numbers[:, at]
        if heading or not pd.isna(values).all():
            columns[at] = values if at in typed or at > 200 else whole_if_possible(values)
    frame = pd.DataFrame(columns)
    frame.columns = [headings[at] or f"Unnamed: {at}" for at in columns]
    return frame


def _parquet(source: Source) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        shape = parquet.read_metadata(source.file)
        check_limit("rows", shape.num_rows, str(source))
        check_limit("values", shape.num_rows * shape.num_columns, str(source))
        return flat_frame(pd.read_parquet(source.file))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is damaged ({error}). Copy or save it again.") from None


def flat_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame as a file would hold it: labels of the rows in columns, and text headings."""
    if not isinstance(frame.index, pd.RangeIndex):
        levels = frame.index.to_frame(index=False)
        levels.columns = [name or "Unnamed: 0" for name in frame.index.names]
        levels = levels.loc[:, ~levels.columns.isin(frame.columns)]
        frame = pd.concat([levels, frame.reset_index(drop=True)], axis=1)
    return names.with_tidy_columns(frame)
