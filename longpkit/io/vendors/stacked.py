"""Tables whose targets are described by a stack of rows: SomaScan's ADAT and Olink's wide NPX."""

import re

import pyarrow as pa

from longpkit.errors import InputError, listing
from longpkit.io.cells.grid import rows_of
from longpkit.notes import Notes
from longpkit.study.tidying import names

# The name of the row of ids, and the first id beside it.
_IDS = re.compile(r"seq id\t\d+ \d+( \d+)?|olink ?id\toid\d+")
_REARRANGED = (
    "This is Olink's wide sheet, with its rows or columns in another order. Use it as it was "
    "exported, with the assays' names and ids above the samples and their labels on the left."
)
_FOOT = re.compile(r"(\w+ )?(lod|[lu]loq)|missing data freq\w*|normalization|assay warning")
_LABELS = ("entrez gene symbol", "target", "assay")
_FLAGS = ("col check", "assay warning")
_CONTROLS = re.compile(r"hybridization.*|spuriomer|non (biotin|cleavable)")


def unstacked(
    grid: pa.Table, labels: dict[str, str], notes: Notes
) -> tuple[pa.Table, list[str], int] | None:
    """The grid down to its last sample, one heading for each column, and the first sample's row.

    The gene names are added to `labels`. None if this is no such table.
    """
    corner = rows_of(grid.select(range(min(120, grid.num_columns))).slice(0, 300))
    places = (
        (top, left)
        for top, row in enumerate(corner)
        for left, cell in enumerate(row)
        if cell[-2:] in ("Id", "ID")
        for beside in list(filter(None, row[left + 1 : left + 2] or row[left - 1 :: -1]))[:1]
        if _IDS.fullmatch(f"{names.plain(cell)}\t{names.plain(beside)}")
    )
    if not (place := next(places, None)):
        return None
    top, left = place
    adat = names.plain(corner[top][left]) == "seq id"
    margin = list(map(names.plain, grid.column(0 if adat else left).to_pylist()))
    if not adat and (left + 1 == len(corner[top]) or "assay" in margin[top:]):
        raise InputError(_REARRANGED)
    # In an ADAT the stack stands to the right, above a row that names the samples' columns.
    first = next((at for at in range(top, len(grid)) if margin[at]), top) + 1
    end = next((at for at in range(first, len(grid)) if _FOOT.fullmatch(margin[at])), len(grid))
    rows = rows_of(grid.slice(0, first)) + rows_of(grid.slice(end))
    rows = [row + [""] * (grid.num_columns - len(row)) for row in rows]
    about = {names.plain(row[left]): list(map(names.tidy, row)) for row in rows}
    ids = [""] * (left + 1) + list(map(names.tidy, rows[top][left + 1 :]))
    others = rows[first - 1] if adat else list(about.get("assay", ids))
    others[left] = "" if adat else "SampleID"
    header = [a or b for a, b in zip(ids, others, strict=True)]
    if named := next((about[row] for row in _LABELS if row in about), None):
        labels |= {key: label for key, label in zip(ids, named, strict=True) if key}
    for row in (about[row] for row in _FLAGS if row in about):
        pairs = zip(ids, row, strict=True)
        if flagged := [key for key, cell in pairs if key and re.match("(?i)flag|warn", cell)]:
            notes.warn(f"{row[left]!r} flags {listing(flagged)}. They were kept.")
    kinds = list(map(names.plain, about.get("type", ids)))
    real = [at for at, kind in enumerate(kinds) if not _CONTROLS.fullmatch(kind)]
    if len(real) < len(ids):
        notes.say(f"Left out {len(ids) - len(real)} of the reagents, which are controls.")
    return grid.select(real).slice(0, end), [header[at] for at in real], first
