"""Delimited text as a grid of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from longpkit.errors import InputError
from longpkit.io.cells.grid import grid_of
from longpkit.study.limits import check_limit

_BLOCK = 1 << 26  # Bytes that are parsed at one time, and so the longest line.
_OPEN_QUOTE = "has a cell that never ends. Close or remove its quotation mark."


def split_text(data: bytes, name: str, most_cells: int | None = None) -> tuple[pa.Table, str]:
    """The grid of UTF-8 text, or of its first `most_cells` or so, and its separator."""
    height = 1 + data.count(b"\n" if b"\n" in data else b"\r")
    check_limit("rows", height, name)
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    check_limit("columns", max(map(next(lines, "").count, "\t;,")), name)
    lines.seek(0)
    start = list(islice(lines, 60))
    lines.seek(0)
    delimiter = _delimiter(start)
    try:
        widths = Counter(map(len, _rows(start, delimiter)))
        width = max(widths, key=lambda n: (n - 1) * widths[n], default=0) or 1
        check_limit("values", (width - 1) * (height - 1), name)
        # Arrow knows neither a space before a quoted cell, nor a blank line from an empty cell.
        if most_cells or width < 2 or delimiter == " " or f'{delimiter} "' in "".join(start):
            most = most_cells and 60 + most_cells // width
            grid = grid_of(_rows(lines, delimiter, most), name)
        else:
            grid = _parsed(data, delimiter, width, name)
    except csv.Error, pa.ArrowInvalid:
        raise InputError(f"{name} {_OPEN_QUOTE}") from None
    if len(grid) < height - data.endswith((b"\n", b"\r")) and b'"' in data:
        _refuse_open_quote(grid, delimiter, width, name)
    return grid, delimiter


def _rows(lines: Iterable[str], delimiter: str, most: int | None = None) -> list[list[str]]:
    return list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), most))


def _parsed(data: bytes, delimiter: str, width: int, name: str) -> pa.Table:
    """Lines of another width, such as titles, are set aside and then put back in their places."""
    aside: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        aside[row.number - 1] = row.text
        return "skip"

    columns = dict.fromkeys(map(str, range(width)), pa.string())
    grid = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=list(columns), block_size=_BLOCK, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=b'"' in data,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=columns, check_utf8=False),
    )
    if not aside:
        return grid
    odd = grid_of([_rows([text], delimiter)[0] for text in aside.values()], name)
    check_limit("values", (odd.num_columns - 1) * len(grid), name)
    places = np.r_[np.delete(np.arange(len(grid) + len(aside)), list(aside)), list(aside)]
    return pa.concat_tables([grid, odd], promote_options="default").take(np.argsort(places))


def _refuse_open_quote(grid: pa.Table, delimiter: str, width: int, name: str) -> None:
    """A cell may span lines, but one that holds whole rows comes from a stray quote."""
    for column in grid.columns:
        long = pc.greater_equal(pc.count_substring(column, delimiter), max(1, width - 1))
        row = pc.index(pc.and_(long, pc.match_substring_regex(column, "[\r\n]")), True).as_py()
        if row >= 0:
            raise InputError(f"Line {row + 1} of {name} {_OPEN_QUOTE}")


def _delimiter(lines: list[str]) -> str:
    """The separator that gives most lines the same number of cells."""
    lines = [line[:50_000] for line in lines if line.strip()]
    lines = [re.sub(r'"[^"]*"', "x", line) for line in lines if line[0] != "#"] or lines
    if all(re.fullmatch(r"\s*(-?\d+(,\d+)?|[^,;\t\d]*)\s*", line) for line in lines[1:]) and (
        lines and not re.search(r"[,;\t]", lines[0])
    ):
        return "\t"  # One column, perhaps with decimal commas.

    def agreement(counts: list[int]) -> float:
        usual = Counter(filter(None, counts)).most_common(1)
        return (sum(map(bool, counts)) + usual[0][1] / 100) / len(lines) if usual else 0

    # Commas also occur inside numbers and names, so the other separators get a head start.
    starts = {"\t": 0.3, ";": 0.002, ",": 0.001, "|": 0}
    scores = {mark: agreement([line.count(mark) for line in lines]) for mark in starts}
    best = max(starts, key=lambda mark: scores[mark] + starts[mark] * bool(scores[mark]))
    spaced = agreement([len(line.split()) - 1 for line in lines])
    return " " if scores[best] < 0.5 and spaced > 0.9 else best
