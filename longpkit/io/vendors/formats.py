"""Each program's export, as one entry. Patterns match headings as `names.plain` writes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from longpkit.study.preparation import Scale


@dataclass(frozen=True)
class Format:
    """An export.

    Attributes:
        signs: Headings that it always has.
        quantities: With a target in each row, the headings as written of each quantity's columns,
            the best quantity first. The group in the pattern is the sample's label.
        ids: With a sample in each row, the headings as written of the targets.
        target, value: The columns that name the target and, in a long table, hold its value.
        unwanted: For a heading, the cells that mark a row to leave out, or the largest number.
        flags: Columns of quality warnings.
        technical: Columns that are neither measurements nor covariates.
    """

    name: str
    scale: Scale
    signs: tuple[str, ...] = ()
    quantities: Mapping[str, str] = field(default_factory=dict)
    ids: str = ""
    target: tuple[str, ...] = ()
    value: tuple[str, ...] = ()
    unwanted: Mapping[str, str | float] = field(default_factory=dict)
    flags: str = ""
    technical: str = ""


_YES = r"(?i:\+|true|1(\.0)?)"
# Search engines mark decoys and contaminants in a column, or before each id of a group.
_NOT_REAL = {
    r"reverse|(eg )?(is ?)?decoy|(potential |is )?contaminant|only identified by site": _YES,
    r"(pg )?protein( ?(ids|groups?))?": r"(;?(REV__|CON__|rev_|contam_|Cont_|cRAP-)[^;]*)+",
}
# Proteome Discoverer's sample is a file, and with isobaric labels also a channel.
_CHANNEL = r"(F\d+(?:\W+1[1-3]\d\w*)?)\b.*"
_OLINK_CONTROLS = {
    r"(sample|assay) ?type": r"(?i:.*(control|ctrl).*)",
    r"sample ?id": r"(CONTROL_SAMPLE|NEG(ATIVE)?_(CTRL|CONTROL)|PLATE_CONTROL).*",
}
_OLINK_FLAGS = r"(qc|assay) warning|(sample|assay) ?qc"
_OLINK_TECHNICAL = (
    r"index|panel.*|(.* )?lod( .*)?|missing ?freq|normalization|.*warning|.* qc|qc .*|.*block"
    r"|.* ctrl( .*)?|(sample|assay) ?type|well ?id|count|.+ npx|.*version|data analysis ref id"
    r"|(intra|inter) cv|instrument type|software name|product|(pre )?processing run.*"
)

FORMATS = (
    Format(
        "DIA-NN",
        "intensity",
        signs=("run", "protein group", "pg (max ?lfq|normalised|quantity)"),
        target=("protein group",),
        value=("pg max ?lfq", "pg normalised", "pg quantity"),
        unwanted=_NOT_REAL | {"global pg q value": 0.01},
        technical="(?!(run|genes)$).*",
    ),
    Format(
        "DIA-NN",
        "intensity",
        signs=("protein group", "protein names", "genes"),
        unwanted=_NOT_REAL,
    ),
    Format(
        "Spectronaut",
        "intensity",
        signs=("r file ?name", "pg protein ?(groups|accessions)", "pg (ms2 ?)?quantity"),
        target=("pg protein ?groups", "pg protein ?accessions"),
        value=("pg quantity", "pg ms2 ?quantity"),
        unwanted=_NOT_REAL,
        technical="(?!(r file ?name|r condition|pg genes)$).*",
    ),
    Format(
        "Spectronaut",
        "intensity",
        quantities={"PG.Quantity": r"(?:\[\d+\] )?(.+)\.PG\.Quantity"},
        unwanted=_NOT_REAL,
    ),
    Format(
        "MaxQuant",
        "intensity",
        quantities={
            "LFQ intensity": r"LFQ[ .]intensity[ .](.+)",
            "Reporter intensity corrected": r"Reporter[ .]intensity[ .]corrected[ .](.+)",
            "Intensity": r"Intensity[ .](.+)",
            "iBAQ": r"iBAQ[ .](?!peptides)(.+)",
        },
        unwanted=_NOT_REAL,
    ),
    Format(
        "FragPipe",
        "intensity",
        quantities={
            "MaxLFQ Intensity": r"(.+)[ .]Max ?LFQ[ .]Intensity",
            "Intensity": r"(.+)(?<!LFQ)(?<!Unique)(?<!Total)[ .]Intensity",
        },
        target=("peptide sequence", "protein id"),
        unwanted=_NOT_REAL,
    ),
    Format(
        "Proteome Discoverer",
        "intensity",
        quantities={
            "Abundances (Normalized)": rf"Abundances?\W+Normali[sz]ed\W+{_CHANNEL}",
            "Abundance": rf"Abundances?\W+{_CHANNEL}",
        },
        target=("accession",),
        unwanted=_NOT_REAL | {"master": r"(?i:none|.*(candidate|rejected))"},
    ),
    Format(
        "featureCounts",
        "count",
        signs=("gene ?id", "chr", "start", "end", "strand", "length"),
        target=("gene ?id",),
        technical="chr|start|end|strand|length",
    ),
    Format(
        "Olink",
        "log",
        signs=("npx",),
        value=("npx",),
        unwanted=_OLINK_CONTROLS,
        flags=_OLINK_FLAGS,
        technical=_OLINK_TECHNICAL,
    ),
    Format(
        "Olink",
        "log",
        ids=r"OID\d{5}",
        unwanted=_OLINK_CONTROLS,
        flags=_OLINK_FLAGS,
        technical=_OLINK_TECHNICAL,
    ),
    Format(
        "SomaScan",
        "intensity",
        signs=("sample type|row check|plate id",),
        ids=r"\d{4,5}-\d+(_\d+)?|seq\.\d+\.\d+",
        unwanted={"sample ?type": r"(?i:calibrator|buffer|qc|blank)"},
        flags="row check",
        technical=r"plate (run date|position)|(scanner|slide|ssf ext|tube unique) id|subarray|cli"
        r"|sample (type|matrix)|percent dilution|.* notes|.*norm scale.*|anml.*|row check",
    ),
)
# Numeric columns that describe a target.
ANNOTATION = (
    r"n (proteotypic )?sequences|(number of |unique |razor unique )?(peptides|proteins)",
    r"(.* )?(q ?value|score|coverage|length|weight|charge)( .*)?|m z|mz|rt|retention time",
    r"id|entrez( gene)?( id)?|start|end",
)
