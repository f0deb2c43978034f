"""Telling a table from what surrounds it: titles above, totals and footnotes below."""

import re
from collections.abc import Collection
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longpkit.errors import InputError
from longpkit.io.cells.grid import rows_of
from longpkit.notes import Notes, count
from longpkit.study.tidying import names
from longpkit.study.tidying.dates import is_date
from longpkit.study.tidying.numbers import NOT_A_NUMBER

type Row = tuple[int, list[str]]  # A line's number, and its cells.
_TOTAL = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)


def is_value(cell: str) -> bool:
    """Whether a cell is a number or a spelled-out missing value, and so no heading."""
    cell = cell.strip()
    return bool(re.fullmatch(r"[-+−]?([\d.,]*\d([eE][-+]?\d+)?|[iI]nf)", cell)) or (
        cell != "" and cell.casefold() in NOT_A_NUMBER
    )


def filled(row: list[str]) -> list[str]:
    """The cells of a row that are not blank."""
    return list(filter(str.strip, row))


def find_header(
    grid: pa.Table, name: str, has_header: bool | None, ids: Collection[str], notes: Notes
) -> tuple[list[str], int]:
    """The headings, and the first row below them. `ids` are headings that are expected."""
    rows = rows_of(grid.slice(0, min(300, max(12, 20_000 // max(1, grid.num_columns)))))
    start = [x for x in enumerate(rows, 1) if filled(x[1]) and not x[1][0].startswith("```")]
    if not start:
        raise InputError(f"{name} is empty. Check that it is the right file.")
    if has_header is False:
        return [""] * grid.num_columns, 0
    at = _header_position(start)
    # Words above the table can look like a header, but they do not name the subject column.
    wanted = set(map(names.squeezed, ids))
    naming = (
        i
        for i, (_, row) in enumerate(start[at : at + 4], at)
        if wanted & set(map(names.squeezed, row[:200]))
        and (i == at or not any(map(is_value, row[:200])))
    )
    if at := next(naming, at):
        notes.say(f"Skipped {count(at, 'line')} above the table in {name}.")
    (first, header), start = start[at], start[at + 1 :]
    if all(len(row) == len(header) + 1 for _, row in start) and any(r[-1] for _, r in start):
        # R writes no heading over row names, which are all different.
        if len({row[0] for _, row in start}) == len(start):
            header = ["", *header]
    elif all(map(is_value, filled(header)[1:])):
        # Without a header, the first row may simply end early.
        header = header + [""] * (max(len(row) for _, row in [(0, header), *start]) - len(header))
    if len(start) > 2 and _is_units_row(start):
        first = start[0][0]
        notes.say(f"Skipped line {first} of {name}, which holds units.")
    return header, first


def _header_position(start: list[Row]) -> int:
    """Which of the first rows begins the table: its header, or its first row if it has none."""
    rows = [filled(row) for _, row in start]
    width = median(len(row) for row in rows[len(rows) // 2 :])
    best = None
    for at, row in enumerate(rows):
        over_index = _over_index(start[at][1], width)
        if (len(row) <= width / 2 and not over_index) or (
            row[0].startswith("#") and len(row) < width
        ):
            continue
        values = sum(is_value(cell) or is_date(cell.strip()) for cell in row[:200])
        if values and (len(row) >= width or values > 1):
            # Numbered samples make a header with numbers, and it is wider than any title.
            wide_enough = best is not None and len(rows[best]) >= min(len(row) - 1, width)
            return best or 0 if wide_enough else _after_titles(rows, at)
        if best is None or len(row) > len(rows[best]) + _over_index(start[best][1], width):
            best = at
        elif len(row) == len(rows[best]) and at == best + 1 <= 3 and len(rows) > at + 1:
            # A title as wide as the table stands apart from it, and the numbers follow the header.
            apart = start[at][0] > start[best][0] + 1 or width == 1
            best = at if apart and any(map(is_value, rows[at + 1])) else best
    return best or 0


def _over_index(row: list[str], width: float) -> bool:
    """Whether this could be a header with nothing over the row labels."""
    return len(filled(row)) == width - 1 and not row[0].strip()


def _after_titles(rows: list[list[str]], first_full: int) -> int:
    """Without a header, sparse rows at the top are data if they hold a value or a bare id."""

    def is_data(row: list[str]) -> bool:
        return not re.search(r"[\s:#=]", row[0].strip()) and all(map(is_value, row[1:]))

    while first_full and is_data(rows[first_full - 1]):
        first_full -= 1
    return first_full


def _is_units_row(start: list[Row]) -> bool:
    """Whether the first row has no number, but words such as `mg/l` over columns of numbers."""
    first, *below = (row[:200] for _, row in start[:6])
    numeric = [
        all(is_value(cell) for cell in filled(list(column))) and any(column)
        for column in zip(*below, strict=False)
    ]
    pairs = [(cell.strip(), number) for cell, number in zip(first, numeric, strict=False)]
    over_numbers = [cell for cell, number in pairs if number and cell]
    if len(below) < 2 or any(re.match(r"[-+−<>]?\s*[\d.]*\d", cell) for cell, _ in pairs):
        return False
    # An id followed by "<LOD" or "n.d." is a target that was never measured.
    unlabelled = numeric[0] or pairs[0][0].casefold() in ("", "-", "unit", "units")
    return (
        unlabelled
        and any(cell == "-" or not is_value(cell) for cell in over_numbers)
        and len(pairs) > 1
    )


def body_of(grid: pa.Table, first: int, header: list[str], name: str, notes: Notes) -> pa.Table:
    """The rows from `first` on, without blank ones, repeated headers, totals and footnotes."""
    body, width = grid.slice(first), len(header)
    keep, remarks, short = np.ones(len(body), dtype=bool), {}, []
    suspects = _suspects(body, header)
    for at, row in zip(suspects, rows_of(body.take(suspects)) if suspects else (), strict=True):
        words = filled(row)
        if not words:
            keep[at] = bool(row) and width == 1  # How one column's missing value is saved.
        elif row == header and not is_value(row[-1]):
            notes.say(f"Skipped a repeat of the header in {name}.")
            keep[at] = False
        elif words[0].startswith(("```", "#q2:")):
            keep[at] = False
        elif _is_remark(row + [""] * (width - len(row)), width):
            keep[at], remarks[at] = not words[0].startswith("#"), words[0][:40]
        elif filled(row[width:]):
            raise InputError(
                f"Line {first + at + 1} of {name} has {len(row)} cells, but the header has "
                f"{width}. Put quotation marks round any value that contains the separator."
            )
        elif len(words) > 1 and filled(header[len(row) :]):
            short.append(first + at + 1)
    # What looks like a remark is data after all if more data follows.
    last = np.setdiff1d(np.flatnonzero(keep), list(remarks), assume_unique=True).max(initial=-1)
    if end := [at for at in remarks if at > last]:
        notes.say(f"Skipped the end of {name} from line {first + end[0] + 1}: {remarks[end[0]]!r}.")
    if short:
        notes.warn(
            f"{name} has {count(len(short), 'line')} with too few cells, the first being line "
            f"{short[0]}. The last columns were taken as missing there."
        )
    body, keep = body.slice(0, last + 1), keep[: last + 1]
    return body if keep.all() else body.filter(keep)


def _suspects(body: pa.Table, header: list[str]) -> list[int]:
    """The few rows that may be anything but data, found without a look at every cell."""

    def like(at: int, pattern: str) -> np.ndarray:
        column = pc.utf8_trim_whitespace(body.column(at).fill_null(""))
        return pc.match_substring_regex(column, pattern, ignore_case=True).to_numpy()

    last = min(len(header), body.num_columns) - 1
    lead = next((at for at in range(last) if header[at].strip() or like(at, ".").any()), last)
    found = like(lead, f"^(|{_TOTAL.pattern})$|^#|^```") | body.column(last).is_null().to_numpy()
    found |= pc.equal(body.column(lead), header[lead]).fill_null(False).to_numpy()
    found |= like(lead, r" |^\*") & like(last, "^$")
    for at in range(last + 1, body.num_columns):
        found |= like(at, ".")
    return np.flatnonzero(found).tolist()


def _is_remark(row: list[str], width: int) -> bool:
    first = (row[0] or next(filter(None, row), "")).strip()
    if len(first) < 14 and _TOTAL.fullmatch(first):
        return True
    if width < 2 or (row[-1] and len(row) <= width) or not first:
        return False
    return (" " in first or first[0] in "#*") and len(filled(row)) == 1
