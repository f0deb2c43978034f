"""The largest inputs that longpkit takes."""

from longpkit.errors import InputError

# What is counted: (the limit, the way out).
LIMITS = {
    "samples": (200_000, "Analyse a part of the subjects."),
    "visits of one subject": (
        1_000,
        "Check that the subject column is the right one, or average neighbouring visits.",
    ),
    "covariates": (100, "List the ones to consider under `covariates`."),
    "targets": (1_000_000, "Split the targets over several files."),
    "rows": (20_000_000, "Split the file by target."),
    "columns": (1_001_000, "Split the targets over several files."),
    "values": (250_000_000, "Split the targets over several files."),
    "cells in a sheet": (
        30_000_000,
        "Delete empty rows and columns beyond the table, or save it as CSV.",
    ),
    "bytes": (2_000_000_000, "Split the file by target, or save it as Parquet."),
    "bytes of settings": (1_000_000, "Check that this is the settings file and not the data."),
}


def check_limit(what: str, number: int, owner: str = "The study") -> None:
    """Refuse `number` of `what`, a key of `LIMITS`, if that is too many."""
    limit, way_out = LIMITS[what]
    if number > limit:
        raise InputError(
            f"{owner} has too many {what}: {number:,}, where the limit is {limit:,}. {way_out}"
        )


def check_size(samples: int, targets: int) -> None:
    """Refuse a matrix of this shape if it is too large."""
    check_limit("samples", samples)
    check_limit("targets", targets)
    check_limit("values", samples * targets)
