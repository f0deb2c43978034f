"""The sheets of Excel and OpenDocument workbooks, as grids of text."""

import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from longpkit.errors import InputError, listing
from longpkit.io.cells.grid import grid_of
from longpkit.io.cells.text import DAMAGE, first_bytes
from longpkit.study.limits import check_limit
from longpkit.study.tidying import names

_unpacked: ContextVar[dict[Any, Any] | None] = ContextVar("unpacked", default=None)


@contextmanager
def unpacking_once() -> Iterator[None]:
    """Within this block each workbook and sheet is unpacked once, which takes most of the time."""
    outer = _unpacked.get()
    token = _unpacked.set({} if outer is None else outer)
    try:
        yield
    finally:
        _unpacked.reset(token)


def _once(work: Callable[..., Any], *arguments: Any) -> Any:
    done = _unpacked.get()
    done = {} if done is None else done
    if (work, arguments) not in done:
        try:
            done[work, arguments] = work(*arguments)
        except (CalamineError, *DAMAGE) as error:
            raise InputError(
                f"{arguments[0].name} cannot be read as a workbook ({error}). "
                "Save it again as .xlsx or CSV, without a password."
            ) from None
    return done[work, arguments]


def _is_workbook(path: Path) -> bool:
    """By contents, since many an `.xls` export is really tab-separated text."""
    start = first_bytes(path)
    zipped = start.startswith(b"PK\x03\x04") and path.suffix.lower() != ".zip"
    return zipped or start.startswith(b"\xd0\xcf\x11\xe0")


def sheet_names(path: str | Path) -> list[str]:
    """The visible sheets of a workbook; none for any other file."""
    if not _is_workbook(Path(path)):
        return []
    sheets = _once(_book, Path(path)).sheets_metadata
    return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]


def sheet_grid(path: Path, sheet: str | int) -> pa.Table:
    """The cells of a sheet."""
    return _once(_cells, path, sheet)


def _text(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if type(cell) is float else str(cell)


def _book(path: Path) -> CalamineWorkbook:
    if zipfile.is_zipfile(path):
        _check_size(path)
    with path.open("rb") as file:
        return CalamineWorkbook.from_filelike(file)


def _cells(path: Path, sheet: str | int) -> pa.Table:
    book = _once(_book, path)
    if isinstance(sheet, int) and str(sheet) not in book.sheet_names:
        if not 0 <= sheet < len(book.sheet_names):
            raise InputError(
                f"{path.name} has no sheet {sheet}. Name one of {listing(book.sheet_names)}."
            )
        sheet = book.sheet_names[sheet]
    name = names.find(str(sheet), book.sheet_names, "sheet")
    page = book.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods")
    cells = page.to_python(skip_empty_area=False)
    # A subject's id merged down over their visits belongs to each of those rows.
    for (top, left), (bottom, _) in page.merged_cell_ranges or ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return grid_of([[x if type(x) is str else _text(x) for x in row] for row in cells], path.name)


def _check_size(path: Path) -> None:
    """A sheet is unpacked as one rectangle, so a stray far cell could take all memory."""
    with zipfile.ZipFile(path) as archive:
        check_limit("bytes", sum(f.file_size for f in archive.infolist()), f"Unpacked, {path.name}")
        for part in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", part):
                with archive.open(part) as file:
                    corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4096))
                if corner:
                    width = sum((x - 64) * 26**i for i, x in enumerate(reversed(corner[1])))
                    check_limit("cells in a sheet", width * int(corner[2]), path.name)
