"""Which of several files or sheets is the sample sheet, the matrix and the list of gene names."""

from contextlib import nullcontext, suppress

import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.io.cells.tables import load_table
from longpkit.io.cells.workbooks import sheet_names
from longpkit.io.roles import guess_roles
from longpkit.io.sources import Source
from longpkit.notes import Notes
from longpkit.study.tidying import names
from longpkit.study.tidying.targets import value_columns


def tables_in(source: Source) -> list[Source]:
    """Each sheet of a workbook that has several, or else the source itself."""
    sheets = sheet_names(source.file) if source.sheet is None else []
    return [source.replace(sheet=sheet) for sheet in sheets] if len(sheets) > 1 else [source]


def first_rows(source: Source) -> pd.DataFrame:
    """Enough of a table to tell what it is."""
    return load_table(source, Notes(), most_cells=300_000)


def sort_tables(
    sources: list[Source],
    subject: str | None,
    time: str | None,
    samples: Source | None = None,
    targets: Source | None = None,
) -> tuple[Source, Source | None, Source | None]:
    """The samples, the targets and the labels among these files and all their sheets.

    `samples` and `targets` are worked out unless they are given.
    """
    tables = {}
    for source in sources:
        for part in tables_in(source):
            # Workbooks have empty sheets and sheets of remarks.
            with nullcontext() if part in (source, samples, targets) else suppress(InputError):
                tables[part] = first_rows(part)
    if not tables:
        raise InputError(
            f"There is no table in {listing(sources)}. Check that it is the right file."
        )
    # A matrix may repeat the subject and the time, so of two equal candidates the narrower wins.
    ranks = {
        key: (_has_roles(table, subject, time), -table.shape[1]) for key, table in tables.items()
    }
    if samples is None:
        rest = [key for key in tables if key != targets] or list(tables)
        samples = max(rest, key=ranks.__getitem__)
        samples = samples if ranks[samples][0] else rest[0]
    others = {key: table for key, table in tables.items() if key != samples}
    numeric = [key for key, table in others.items() if _holds_measurements(table)]
    twins = [key for key in numeric if list(others[key].columns) == list(tables[samples].columns)]
    if targets is None and (len(numeric) > 1 or twins):
        raise InputError(
            f"Any of {listing([samples] * bool(twins) + numeric)} could hold the measurements. "
            'Name the one to use, as in targets = { file = "data.xlsx", sheet = "proteins" }.'
        )
    named = (
        key
        for key, table in others.items()
        if key not in numeric
        and table.shape[1] > 1
        and names.named_like(table.columns[1:], names.LABEL)
    )
    parts = samples, targets or next(iter(numeric), None), next(named, None)
    used = {key.file for key in (*parts, *numeric) if key}
    if unused := [source for source in sources if source.file not in used]:
        raise InputError(
            f"{listing(unused)} holds neither measurements nor gene names to go with {samples}. "
            "Check that it is the right file, or leave it out."
        )
    return parts


def _has_roles(table: pd.DataFrame, subject: str | None, time: str | None) -> int:
    headings = list(table.columns[:200])
    present = set(map(names.squeezed, table.columns))
    found = [
        names.squeezed(name) in present if name else bool(names.named_like(headings, forms))
        for name, forms in ((subject, names.SUBJECT), (time, names.TIME))
    ]
    if found[0] and not subject:
        found[0] = guess_roles(table).subject in names.named_like(headings, names.SUBJECT)
    return sum(found)


def _holds_measurements(table: pd.DataFrame) -> bool:
    numbers = table.iloc[:, value_columns(table)]
    return numbers.notna().to_numpy().sum() > max(1, len(table) / 2)
