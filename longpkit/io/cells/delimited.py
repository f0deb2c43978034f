"""Delimited text as rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longpkit.errors import InputError
from longpkit.study.limits import check_limit

Row = tuple[int, list[str]]  # A line number, and the cells on that line.
_PIECE = 500_000  # Characters that are split at one time.


@dataclass
class Block:
    """Many lines of equal width, as one array of cells. Large files are read fast this way."""

    line: int
    width: int
    cells: pa.Array

    def column(self, at: int) -> pa.Array:
        """One cell of each line."""
        return self.cells.take(np.arange(at, len(self.cells), self.width))


def only_rows(items: Iterable[Row | Block]) -> Iterator[Row]:
    """Take blocks apart, and drop blank rows."""
    for item in items:
        rows = [item] if isinstance(item, tuple) else _rows_of(item)
        # A lone "" is how a missing value is saved in a table of one column.
        kept = (row for row in rows if row[1] == [""] or any(map(str.strip, row[1])))
        yield from (row for row in kept if not row[1][0].startswith("```"))


def _rows_of(block: Block) -> list[Row]:
    cells, width = block.cells.to_pylist(), block.width
    return list(enumerate((cells[i : i + width] for i in range(0, len(cells), width)), block.line))


def split_rows(text: str, name: str) -> tuple[Iterator[Row | Block], int, str]:
    """The contents of delimited text, a bound on the number of its rows, and its separator."""
    most = 1 + text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)
    check_limit("rows", most, name)
    first = text[: _line_end(text, 0)]
    check_limit("columns", max(map(first.count, "\t;,")), name)
    start = list(islice(chain.from_iterable(map(_lines, _pieces(text))), 60))
    delimiter = _delimiter(start)
    return _split(text, delimiter, name), most, delimiter


def _line_end(text: str, start: int) -> int:
    found = re.compile(r"\r\n?|\n").search(text, start)
    return found.end() if found else len(text)


def _lines(piece: str) -> Iterator[str]:
    return io.StringIO(piece, newline="")


def _pieces(text: str) -> Iterator[str]:
    """Whole lines, and not cut inside a quoted cell of several lines."""
    start = 0
    while start < len(text):
        end = _line_end(text, start + _PIECE)
        for _ in range(20):
            if text.count('"', start, end) % 2 == 0:
                break
            end = _line_end(text, end)
        yield text[start:end]
        start = end


def _delimiter(lines: list[str]) -> str:
    """The separator that gives most lines the same number of cells."""
    lines = [line for line in lines if line.strip()]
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


def _split(text: str, delimiter: str, name: str) -> Iterator[Row | Block]:
    line, width = 1, 2
    for piece in _pieces(text):
        if line > 1 and delimiter != " " and (block := _block(piece, delimiter, line)):
            yield block
            line += len(block.cells) // block.width
            continue
        reader = csv.reader(_lines(piece), delimiter=delimiter, skipinitialspace=True)
        first = line
        try:
            for row in reader:
                # A cell may span lines, but one that holds whole rows comes from a stray quote.
                if first + reader.line_num > line + 1 and any(
                    "\n" in cell and cell.count(delimiter) >= width - 1 for cell in row
                ):
                    raise csv.Error
                yield line, row
                line, width = first + reader.line_num, max(width, len(row))
        except csv.Error:
            raise InputError(
                f"Line {line} of {name} has a cell that never ends. "
                "Close or remove its quotation mark."
            ) from None


def _block(piece: str, delimiter: str, line: int) -> Block | None:
    """The piece as a block, unless its lines differ in width or its quoting needs a parser."""
    if "\r" in piece:
        piece = piece.replace("\r\n", "\n").replace("\r", "\n")
    rows = pc.split_pattern(pa.array(piece.removesuffix("\n").split("\n"), pa.string()), delimiter)
    widths = pc.unique(pc.list_value_length(rows)).to_pylist()
    if len(widths) > 1 or widths[0] < 2:
        return None
    cells = rows.flatten()
    if '"' in piece:
        quoted = pc.and_(pc.starts_with(cells, '"'), pc.ends_with(cells, '"'))
        quoted = pc.and_(quoted, pc.greater(pc.binary_length(cells), 1))
        if 2 * pc.sum(quoted).as_py() != piece.count('"'):
            return None
        cells = pc.ascii_trim(cells, '"')
    return Block(line, widths[0], cells)
