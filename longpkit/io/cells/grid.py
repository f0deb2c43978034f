"""A file's cells as an Arrow table of text. A cell is null where its line had already ended."""

from itertools import chain

import pyarrow as pa

from longpkit.study.limits import check_limit


def grid_of(rows: list[list[str]], name: str) -> pa.Table:
    """The grid of these rows."""
    width = max(map(len, rows), default=0)
    check_limit("values", width * len(rows), name)
    padded = (row if len(row) == width else row + [None] * (width - len(row)) for row in rows)
    cells = pa.array(list(chain.from_iterable(padded)), pa.string())
    return pa.table({str(at): cells[at::width] for at in range(width)})


def rows_of(grid: pa.Table) -> list[list[str]]:
    """The rows as they were written."""
    rows = zip(*(column.to_pylist() for column in grid.columns), strict=True)
    return [[cell for cell in row if cell is not None] for row in rows]


def flat(grid: pa.Table) -> pa.Array:
    """All cells, one column after another."""
    return pa.concat_arrays([column.combine_chunks() for column in grid.columns])
