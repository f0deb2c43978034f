"""Tables as files for spreadsheets, in which users' text stays text."""

import re
from collections.abc import Mapping
from io import BytesIO

import numpy as np
import pandas as pd
import xlsxwriter

# How a formula starts. Spreadsheets skip tabs and line breaks before it.
_RUNS = re.compile(r"[\t\r\n]*[=+\-@]")


def workbook(sheets: Mapping[str, pd.DataFrame]) -> bytes:
    """Every name is a text cell, so that 007 and =1+1 stay as they are."""
    buffer = BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        bold = book.add_format({"bold": True})
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            for column, (heading, values) in enumerate(table.items()):
                sheet.write_string(0, column, str(heading), bold)
                sheet.set_column(column, column, max(14, len(str(heading)) + 4))
                for row, value in enumerate(values.tolist(), 1):
                    if isinstance(value, float) and np.isinf(value):  # an interval's open end
                        value = str(value)
                    if value != "" and not pd.isna(value):
                        write = sheet.write_string if isinstance(value, str) else sheet.write
                        write(row, column, value)
            sheet.freeze_panes(1, 1)
            sheet.autofilter(0, 0, len(table), table.shape[1] - 1)
    return buffer.getvalue()


def csv_bytes(table: pd.DataFrame) -> bytes:
    """Text that starts as a formula does gets a leading apostrophe. Numbers never do."""
    safe = table.rename(columns=_defused)
    for place in np.flatnonzero([kind.kind == "O" for kind in table.dtypes]):
        safe.isetitem(place, table.iloc[:, place].astype(object).map(_defused))
    return safe.to_csv(index=False, lineterminator="\r\n").encode()


def _defused(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _RUNS.match(value) else value
