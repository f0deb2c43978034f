"""Names of columns and targets: making them unique, and recognising what they stand for."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import pandas as pd

from longpkit.errors import unknown

# The columns that a study makes up when it has no subject, or no time.
NO_SUBJECT, NO_TIME = STAND_INS = ("no_subject", "no_time")
# Whole names as `plain` writes them, the likeliest first.
_ID = r"( ?(id|ids|no|nr|num|number|code|name))?"
SUBJECT = (
    rf"(subject|subj|usubj|patient|pat|participant|individual|person|donor|child){_ID}",
    rf"(animal|mouse|rat|infant|volunteer){_ID}|rid|ptid|pid|eid",
    r"(characteristics|factor value) (individual|subject|patient|donor)|host subject( id)?",
    r"id|(record|study) ?id",
)
TIME = (
    r"time|t|age",
    r"(age|time|days?|weeks?|months?|years?|hours?)( in| at)?"
    r"( (days?|weeks?|months?|years?|hours?|[dhmy]|mo|yrs?|visit|sampling))?",
    r"((visit|sample|sampling|collection|exam) ?)?(date|day|week|month|time|age)",
    r"(characteristics|factor value) (time|age|sampling time|time ?point)",
    r"time ?point|(visit|wave)( (no|nr|number))?|vis ?code2?|redcap event name",
)
PROTEINS = ("T", "t", "AGE")  # As written, these names of times are also those of targets.
SAMPLE = (rf"(sample|specimen|run|aliquot|barcode|(raw |r )?file){_ID}",)
BATCH = (rf"(plate|batch){_ID}",)
TARGET = (
    r"olink ?id",
    r"(pg )?protein ?(groups?|ids?|accessions?)?",
    r"uni ?prot( id)?|accession|majority protein ids",
    rf"(target|feature|analyte|assay|metabolite|compound|peptide|probe|(bio)?marker){_ID}",
    rf"(gene|variable|taxon|otu){_ID}",
)
LABEL = (
    r"(pg )?genes?( ?(names?|symbols?))?|symbol|hgnc( symbol)?",
    r"assay|label",
    r"(protein ?|target ?)?names?|description",
)
VALUE = (
    r"npx",
    r"(.* )?(values?|intensity|abundance|expression|concentration|quantity|lfq|measurement)( .*)?",
    r"y|level|counts?|signal|area|result",
)
IDENTIFIER = (*SAMPLE, *SUBJECT, r".* ids?")


def tidy(name: object) -> str:
    """A name as text, without stray or invisible spaces. 7.0 is 7, as a spreadsheet shows it."""
    if isinstance(name, float):
        return "" if name != name else str(int(name)) if name.is_integer() else str(name)
    if name is None or name is pd.NA or name is pd.NaT:
        return ""
    text = str(name)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(text.split())


@lru_cache(4096, typed=True)
def plain(name: object) -> str:
    """The words of a name in lower case: `subjectID` and `Subject_id` are both `subject id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tidy(name))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def named_like(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """The names that match one of the patterns, in the order of the patterns."""
    words = {name: plain(name) for name in names}
    found = (name for form in patterns for name in words if re.fullmatch(form, words[name]))
    return list(dict.fromkeys(found))


def find(name: object, known: Iterable[str], kind: str = "column") -> str:
    """The known name that is meant, forgiving case and spacing where that leaves no doubt."""
    known = list(known)
    if name in known:
        return str(name)
    same = [other for other in known if squeezed(other) == squeezed(name)]
    if len(same) != 1:
        raise unknown(kind, name, known)
    return same[0]


def squeezed(name: object) -> str:
    """A name without its case and spacing: `Subject ID` and `subject_id` come out the same."""
    return re.sub(r"[ _.]", "", tidy(name).casefold())


def unique_names(names: Iterable[str]) -> list[str]:
    """The first of a repeated name stays as it is; the next become `name_2`, `name_3` and so on."""
    names = list(names)
    taken = set(names)
    last: dict[str, int] = {}
    result = []
    for name in names:
        if name not in last:
            last[name] = 1
            result.append(name)
            continue
        while f"{name}_{last[name] + 1}" in taken:
            last[name] += 1
        last[name] += 1
        result.append(f"{name}_{last[name]}")
    return result


def is_unnamed(name: object) -> bool:
    """Whether this is the heading that a row index gets when a table is saved or read again."""
    return bool(re.fullmatch(r"(Unnamed: \d+|\.\.\.1|index|__index_level_0__)?", tidy(name)))


def with_tidy_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with every heading as tidy text. The data is not copied."""
    headings = [" ".join(map(tidy, x)) if isinstance(x, tuple) else tidy(x) for x in frame.columns]
    return frame if headings == list(frame.columns) else frame.set_axis(headings, axis=1)


def natural(text: str) -> list[str | int]:
    """A sort key under which `Week 2` comes before `Week 16`."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
