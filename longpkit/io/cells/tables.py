"""One clean table from a file of any kind."""

from collections.abc import Collection
from itertools import batched, compress, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from longpkit.errors import InputError
from longpkit.io.cells.delimited import split_text
from longpkit.io.cells.grid import flat, grid_of, rows_of
from longpkit.io.cells.headers import body_of, filled, find_header, is_value
from longpkit.io.cells.text import first_bytes, read_utf8
from longpkit.io.cells.workbooks import sheet_grid, sheet_names, unpacking_once
from longpkit.io.sources import Source
from longpkit.io.vendors.stacked import unstacked
from longpkit.notes import Notes
from longpkit.study.limits import check_limit
from longpkit.study.tidying import names
from longpkit.study.tidying.columns import is_text, merge_spellings, typed_column, whole_if_possible
from longpkit.study.tidying.numbers import decimal_mark, is_mostly_numbers, plain_numbers

_BLOCK = 500_000  # Cells that are converted at one time.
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
    labels: dict[str, str] | None = None,
) -> pd.DataFrame:
    """A table whose headings are as in the file, repeats included. `ids` name columns of ids.

    Gene names that stand above the headings are added to `labels`.
    """
    if first_bytes(source.file).startswith(b"PAR1"):
        return _parquet(source)
    name = str(source)
    grid, delimiter = _grid(source, notes, most_cells)
    if transposed:
        rows = zip_longest(*filter(filled, rows_of(grid)), fillvalue="")
        grid = grid_of(list(map(list, rows)), name)
    if stacked := unstacked(grid, {} if labels is None else labels, notes):
        grid, header, first = stacked
    else:
        header, first = find_header(grid, name, source.header, ids, notes)
    if first == len(grid) and len(header) > 2 and all(map(is_value, filled(header)[1:])):
        header, first = [""] * len(header), first - 1  # One target, and no header.
    grid = body_of(grid, first, header, name, notes)
    if not len(grid):
        raise InputError(f"{name} has a header but no rows. Check that it is the right file.")
    top = flat(grid.select(range(min(500, grid.num_columns))).slice(0, 200))
    mark = source.decimal or decimal_mark(top, commas_likely=delimiter == ";")
    if mark == ",":
        notes.say(f"{name} has decimal commas.")
    frame = _frame(grid, list(map(names.tidy, header)), ids, mark, bool(source.decimal))
    frame.attrs["decimal"] = mark
    del grid, top, stacked
    pa.default_memory_pool().release_unused()
    return frame


def _grid(source: Source, notes: Notes, most_cells: int | None) -> tuple[pa.Table, str]:
    if not (sheets := sheet_names(source.file)):
        if source.sheet is not None:
            raise InputError(f"{source.file.name} is not a workbook. Leave `sheet` out.")
        data = read_utf8(source.file, source.encoding)
        return split_text(data, str(source), most_cells)
    sheet = source.sheet
    if sheet is None:
        sheet = next((x for x in sheets if len(sheet_grid(source.file, x)) > 1), sheets[0])
        if len(sheets) > 1:
            notes.warn(f"{source} has several sheets; {sheet!r} was read. `sheet` picks one.")
    return sheet_grid(source.file, sheet), ""


def _frame(
    grid: pa.Table, headings: list[str], ids: Collection[str], mark: str | None, stated: bool
) -> pd.DataFrame:
    """Plain numbers are converted many columns at a time, and the other columns one by one."""
    wanted = set(map(names.squeezed, [*ids, *names.named_like(headings[:200], names.IDENTIFIER)]))
    identifying = {at for at, name in enumerate(headings) if names.squeezed(name) in wanted}
    width, step = len(headings), max(1, _BLOCK // len(grid))
    numbers, spelled = np.empty((width, len(grid))), {*range(min(width, _FRONT)), *identifying}
    for some in map(list, batched(sorted({*range(width)} - spelled), step, strict=False)):
        values, odd = plain_numbers(flat(grid.select(some)), mark)
        numbers[some] = values.reshape(len(some), -1)
        spelled.update(() if odd is None else compress(some, odd.reshape(len(some), -1).any(1)))
    others = {}
    for at in sorted({*spelled, *range(min(width, 200))}):
        if at in spelled:
            words = grid.column(at).fill_null("").combine_chunks()
            column = typed_column(words, mark, stated, at in identifying, headings[at] or at + 1)
        else:
            column = whole_if_possible(numbers[at])
        if column.dtype == float:  # Kept in one block, the matrix needs no copy later.
            numbers[at] = column
        else:
            others[at] = column
    frame = pd.DataFrame(numbers.T, copy=False)
    for at, column in others.items():
        frame.isetitem(at, column)
    empty = [at for at, name in enumerate(headings) if not name and frame[at].isna().all()]
    frame = frame.drop(columns=empty) if empty and (len(frame) > 1 or any(headings)) else frame
    frame.columns = [headings[at] or f"Unnamed: {at}" for at in frame.columns]
    return frame


def _parquet(source: Source) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        shape = parquet.read_metadata(source.file)
        check_limit("rows", shape.num_rows, str(source))
        check_limit("values", shape.num_rows * shape.num_columns, str(source))
        return flat_frame(pd.read_parquet(source.file))
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{source} is damaged ({error}). Copy or save it again.") from None


def flat_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame as a file would hold it: labels of the rows in columns, and text headings."""
    if not isinstance(frame.index, pd.RangeIndex):
        levels = frame.index.to_frame(index=False)
        levels.columns = [name or "Unnamed: 0" for name in frame.index.names]
        levels = levels.loc[:, ~levels.columns.isin(frame.columns)]
        frame = pd.concat([levels, frame.reset_index(drop=True)], axis=1)
    return names.with_tidy_columns(frame)
