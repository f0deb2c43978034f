"""Gene sets from a GMT file: on each line a name, a description and the members, between tabs."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path

from longpkit.errors import InputError
from longpkit.io.cells.text import read_text

type GeneSets = str | Path | Mapping[str, Iterable[str]]


def read_gene_sets(source: GeneSets) -> dict[str, list[str]]:
    """Each set's members, from a file or from a mapping of names to members."""
    if isinstance(source, Mapping):
        for name in (name for name, members in source.items() if isinstance(members, str)):
            raise InputError(f"The gene set {name!r} must be a list of names, not one text.")
        return {str(name): list(map(str, members)) for name, members in source.items()}
    if not isinstance(source, str | Path):
        raise InputError(f"Gene sets are a GMT file or a dict, not {type(source).__name__}.")
    path, sets = Path(source).expanduser(), dict[str, list[str]]()
    for number, line in enumerate(read_text(path, "bytes").splitlines(), 1):
        if not line.strip():
            continue
        name, *rest = (cell.strip() for cell in next(csv.reader([line], delimiter="\t")))
        members = list(filter(None, rest[1:]))
        if not name or not rest:
            raise InputError(
                f"Line {number} of {path.name} is no gene set. A GMT file has a name, a "
                "description and the members on each line, with tabs between them."
            )
        if sets.setdefault(name, members) != members:
            raise InputError(f"{path.name} has two sets called {name!r}. Rename line {number}'s.")
    return sets
