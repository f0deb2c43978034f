"""What is particular to the files of MaxQuant, FragPipe, Spectronaut, DIA-NN and Olink."""

import re

import pandas as pd

from longpkit.errors import unknown
from longpkit.notes import Notes, count
from longpkit.study.tidying import names
from longpkit.study.tidying.keys import Keys, best_match

# Headings of the columns that hold one quantity for each sample, the preferred quantity first.
_QUANTITIES = {
    "LFQ intensity": r"LFQ[ .]intensity[ .](.+)",
    "Reporter intensity corrected": r"Reporter[ .]intensity[ .]corrected[ .](.+)",
    "MaxLFQ Intensity": r"(.+) MaxLFQ Intensity",
    "PG.Quantity": r"(?:\[\d+\] )?(.+)\.PG\.Quantity",
    "Intensity": r"Intensity[ .](.+)|(.+)(?<!MaxLFQ)(?<!Unique)(?<!Total) Intensity",
    "iBAQ": r"iBAQ[ .](?!peptides)(.+)",
}
_FLAGS = (r"reverse|(potential )?contaminant|only identified by site",)
# Numeric columns that describe a target, as `names.plain` writes them.
ANNOTATION = (
    r"n (proteotypic )?sequences|(number of |unique |razor unique )?(peptides|proteins)",
    r"(.* )?(q ?value|score|coverage|length|weight|charge)( .*)?|m z|mz|rt|retention time",
    r"id|entrez( gene)?( id)?|start|end",
)
_OLINK_TECHNICAL = (
    r"index|panel.*|lod|(max|plate) lod|missing freq|normalization|.*warning|.* qc|qc .*|block"
    r"|(sample|assay) type|well id|count|ext npx|pcnormalized npx|.*version",
)


def quantities(
    frame: pd.DataFrame, keys: Keys, wanted: str | None, notes: Notes
) -> tuple[pd.DataFrame, dict[int, str]] | None:
    """For a search engine's table: its real proteins, and the sample label of each value column."""
    if not names.named_like(frame.columns[:200], names.TARGET) and frame.index.dtype.kind != "O":
        return None
    found = {}
    for quantity, form in _QUANTITIES.items():
        matches = ((at, re.fullmatch(form, name)) for at, name in enumerate(frame.columns))
        columns = {at: match[match.lastindex or 0] for at, match in matches if match}
        if len(columns) > 1:
            found[quantity] = columns
    if not found:
        return None
    if wanted and names.squeezed(wanted) not in map(names.squeezed, found):
        raise unknown("quantity", wanted, found)
    quantity = names.find(wanted, found) if wanted else next(iter(found))
    notes.say(f"The values are the {quantity!r} columns.")
    columns = found[quantity]
    whole = {at: frame.columns[at] for at in columns}
    match = best_match(keys, {"short": list(columns.values()), "whole": list(whole.values())})
    return without_decoys(frame, notes), whole if match and match.matrix_key == "whole" else columns


def without_decoys(frame: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """Drop the rows that MaxQuant marks with a plus as no real finding."""
    flagged = (frame[names.named_like(frame.columns, _FLAGS)].astype(object) == "+").any(axis=1)
    if not flagged.any():
        return frame
    notes.say(
        f"Left out {count(int(flagged.sum()), 'row')} marked as reverse hits, contaminants or "
        "only identified by site."
    )
    return frame[~flagged]


def plain_olink(frame: pd.DataFrame, keep: set[str], notes: Notes) -> pd.DataFrame:
    """Olink's long table without its control samples, control assays and technical columns."""
    for name in names.named_like(frame.columns, (r"(sample|assay) type",)):
        control = frame[name].astype(str).str.contains("control|ctrl", case=False)
        if control.any() and not control.all():
            notes.say(
                f"Left out {count(int(control.sum()), 'row')} that {name!r} marks as controls."
            )
            frame = frame[~control]
    for name in names.named_like(frame.columns, (r"qc warning|sample qc",)):
        if flagged := int(frame[name].astype(str).str.match("warn|fail", case=False).sum()):
            notes.warn(f"{name!r} flags {count(flagged, 'value')}. They were kept.")
    return frame.drop(columns=list(set(names.named_like(frame.columns, _OLINK_TECHNICAL)) - keep))
