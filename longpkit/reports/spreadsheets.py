"""Tables as files for spreadsheets, in which users' text stays text."""

from collections.abc import Mapping
from io import BytesIO

import pandas as pd
import xlsxwriter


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
                    if value != "" and not pd.isna(value):
                        write = sheet.write_string if isinstance(value, str) else sheet.write
                        write(row, column, value)
            sheet.freeze_panes(1, 1)
            sheet.autofilter(0, 0, len(table), table.shape[1] - 1)
    return buffer.getvalue()
