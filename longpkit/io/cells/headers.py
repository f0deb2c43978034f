"""Telling a table from what surrounds it: titles above, totals and footnotes below."""

import re
from collections.abc import Iterator
from statistics import median

import pyarrow.compute as pc

from longpkit.errors import InputError
from longpkit.io.cells.delimited import Block, Row, only_rows
from longpkit.notes import Notes, count
from longpkit.study.tidying.dates import is_date
from longpkit.study.tidying.numbers import NOT_A_NUMBER

_TOTAL = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)


def is_value(cell: str) -> bool:
    """Whether a cell is a number or a spelled-out missing value, and so no heading."""
    cell = cell.strip()
    return bool(re.fullmatch(r"[-+−]?([\d.,]*\d([eE][-+]?\d+)?|[iI]nf)", cell)) or (
        cell != "" and cell.casefold() in NOT_A_NUMBER
    )


def filled(row: list[str]) -> list[str]:
    """The cells of a row that are not blank."""
    return [cell for cell in row if cell.strip()]


def header_position(start: list[Row]) -> int:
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


def is_units_row(start: list[Row]) -> bool:
    """Whether the first row has no number, but words such as `mg/l` over columns of numbers."""
    first, *below = (row for _, row in start[:6])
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


def body_rows(
    items: Iterator[Row | Block], header: list[str], width: int, name: str, notes: Notes
) -> Iterator[list[str] | Block]:
    """The rows below the header at one width, without repeated headers, totals and footnotes."""
    doubtful: list[Row] = []
    short = []
    for item in _plain_blocks_whole(items, header):
        if isinstance(item, Block):
            yield from _not_comments(doubtful)
            yield item
            continue
        line, row = item
        if row == [""] and width > 1:
            continue
        if row == header and not all(map(is_value, row[-1:])):
            notes.say(f"Skipped a repeat of the header in {name}.")
            continue
        if len(row) != width:
            if len(filled(row)) > 1 and len(row) < len(header) and filled(header[len(row) :]):
                short.append(line)
            if filled(row[width:]) and not _is_remark(row, width):
                raise InputError(
                    f"Line {line} of {name} has {len(row)} cells, but the header has {width}. "
                    "Put quotation marks round any value that contains the separator."
                )
            row = row[:width] + [""] * (width - len(row))
        if _is_remark(row, width):
            doubtful.append((line, row))
            continue
        if doubtful:
            yield from _not_comments(doubtful)
        yield row
    if doubtful:
        line, row = doubtful[0]
        notes.say(f"Skipped the end of {name} from line {line}: {filled(row)[0][:40]!r}.")
    if short:
        notes.warn(
            f"{name} has {count(len(short), 'line')} with too few cells, the first being line "
            f"{short[0]}. The last columns were taken as missing there."
        )


def _not_comments(doubtful: list[Row]) -> list[list[str]]:
    """Rows that looked like the end of the table are data after all if more data follows."""
    rows = [row for _, row in doubtful if not filled(row)[0].startswith("#")]
    doubtful.clear()
    return rows


def _plain_blocks_whole(items: Iterator[Row | Block], header: list[str]) -> Iterator[Row | Block]:
    """Only a block in which no line could be blank, a header or a remark stays in one piece."""
    for item in items:
        if isinstance(item, Block) and item.width == len(header):
            first, last = pc.utf8_trim_whitespace(item.column(0)), item.column(item.width - 1)
            special = f"^(|{_TOTAL.pattern})$|^#"
            odd = pc.match_substring_regex(first, special, ignore_case=True)
            odd = pc.or_(odd, pc.equal(first, header[0].strip()))
            remark = pc.and_(pc.equal(last, ""), pc.match_substring_regex(first, r" |^\*"))
            if not pc.any(odd).as_py() and not remark[-1].as_py():
                yield item
                continue
        yield from only_rows([item])


def _is_remark(row: list[str], width: int) -> bool:
    first = (row[0] or next(filter(None, row), "")).strip()
    if len(first) < 14 and _TOTAL.fullmatch(first):
        return True
    if width < 2 or (row[-1] and len(row) <= width) or not first:
        return False
    return (" " in first or first[0] in "#*") and len(filled(row)) == 1
