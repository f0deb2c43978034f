"""Known covariates, such as site or sex, as the numbers by which they move a subject's curves."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.study.tidying import names
from longpkit.study.tidying.numbers import require_numbers

MOST_CONTRASTS = 60
MOST_CODES = 8


class Contrast(NamedTuple):
    """One level of a column, or the column itself if it is a number, about its mean."""

    column: str
    level: str | None
    centre: float
    scale: float

    @property
    def name(self) -> str:
        """What to call it in a table."""
        return self.column if self.level is None else f"{self.column}: {self.level}"


def by_subject(table: pd.DataFrame, subject: str, column: str) -> pd.Series:
    """The column with each subject's one value at all its visits."""
    values = table[column].replace([np.inf, -np.inf], np.nan)
    grouped = values.groupby(table[subject], observed=True)
    if (changing := grouped.nunique() > 1).any():
        raise InputError(
            f"The covariate {column!r} changes within subject {str(changing.idxmax())!r}. A "
            "covariate has one value per subject: use its value at the first visit, say."
        )
    if (lacking := grouped.count() == 0).any():
        raise InputError(
            f"The covariate {column!r} is missing for subject {listing(lacking.index[lacking])}. "
            "Fill it in, or leave those subjects or the covariate out."
        )
    return grouped.transform("first")


def contrasts(subjects: pd.DataFrame) -> list[Contrast]:
    """The contrasts of a table that has a row per subject and a column per covariate."""
    found = []
    for name in subjects:
        values = subjects[name]
        if values.nunique() < 2:
            raise InputError(f"The covariate {name!r} is the same for everyone. Leave it out.")
        if pd.api.types.is_numeric_dtype(values) and not _are_codes(values):
            found.append(Contrast(name, None, float(values.mean()), 2 * float(values.std())))
        else:
            shares = _words(values).value_counts(normalize=True).sort_index()
            found += [Contrast(name, level, share, 2**0.5) for level, share in shares.items()]
    if len(found) > MOST_CONTRASTS:
        raise InputError(
            f"The covariates {listing(subjects)} have {len(found):,} levels in all, and the limit "
            f"is {MOST_CONTRASTS}. Merge rare levels, or leave a covariate out."
        )
    return found


def encode(subjects: pd.DataFrame, wanted: list[Contrast]) -> np.ndarray:
    """A row per subject and a column per contrast."""
    matrix = np.zeros((len(subjects), len(wanted)))
    for at, (column, level, centre, scale) in enumerate(wanted):
        values = subjects[column]
        if level is not None:
            levels = [x.level for x in wanted if x.column == column]
            if strange := sorted(set(_words(values)) - set(levels)):
                raise InputError(
                    f"The covariate {column!r} has {listing(strange)}, and the fit knows only "
                    f"{listing(levels)}. Correct it, or fit a cohort that has it."
                )
            values = _words(values) == level
        matrix[:, at] = (require_numbers(values, f"The covariate {column!r}") - centre) / scale
    return matrix.round(8)


def _are_codes(values: pd.Series) -> bool:
    """Sites are often numbered, and their order then means nothing."""
    return values.nunique() <= MOST_CODES and (values.astype(float) % 1 == 0).all()


def _words(values: pd.Series) -> pd.Series:
    return values.astype(object).map(names.tidy)
