"""A file's cells as an Arrow table of text. A cell is null where its line had already ended."""

from itertools import zip_longest

import pyarrow as pa

from longpkit.study.limits import check_limit


def grid_of(rows: list[list[str]], name: str) -> pa.Table:
    """The grid of these rows."""
    check_limit("values", max(map(len, rows), default=0) * len(rows), name)
    columns = enumerate(zip_longest(*rows))
    return pa.table({str(at): pa.array(column, pa.string()) for at, column in columns})


def rows_of(grid: pa.Table) -> list[list[str]]:
    """The rows as they were written."""
    rows = zip(*(column.to_pylist() for column in grid.columns), strict=True)
    return [[cell for cell in row if cell is not None] for row in rows]


def flat(grid: pa.Table) -> pa.Array:
    """All cells, one column after another."""
    return pa.concat_arrays([column.combine_chunks() for column in grid.columns])
