"""What kind of numbers the targets are. It is decided once, for the whole study."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from longpkit.errors import InputError, unknown
from longpkit.notes import Notes
from longpkit.study.amounts import MANY, are_shares, are_whole, size_factors, why_not_counts
from longpkit.study.compositions import are_multiples, centres, smallest
from longpkit.study.dropout import Dropout, learn_dropout
from longpkit.study.preparation import Scale, often_observed, prepare_targets
from longpkit.study.sample_sheet import SampleSheet

_CONTINUOUS = "the targets are continuous, and a few values may be wild"


@dataclass(frozen=True, eq=False)
class Measurement:
    """The `likelihood` that "auto" stands for, the `reason`, and what each likelihood needs.

    Attributes:
        size_factors: By sample, what a count's mean is multiplied by.
        trials: By sample, how many trials a number of successes is out of.
        dropout: How values go missing when they are low, if they do.
        log: The log that was taken of the targets, if any.
        measured: By sample, False if it has no value at all among several targets.
        divisors: For proportions, by sample: the smallest share, or the centre.
    """

    likelihood: str = "student"
    reason: str = _CONTINUOUS
    size_factors: np.ndarray | None = field(default=None, repr=False)
    trials: np.ndarray | None = field(default=None, repr=False)
    dropout: Dropout | None = field(default=None, repr=False)
    log: str = ""
    measured: np.ndarray | bool = field(default=True, repr=False)
    divisors: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Measurement:
        """From its fields as JSON holds them."""

        def with_arrays(fields: dict[str, Any]) -> dict[str, Any]:
            return {k: np.array(v) if isinstance(v, list) else v for k, v in fields.items()}

        dropout = table["dropout"] and Dropout(**with_arrays(table["dropout"]))
        return replace(cls(**with_arrays(table)), dropout=dropout)

    @property
    def sentence(self) -> str:
        return f"The likelihood is {self.likelihood}, because {self.reason}."

    def modelled(self, values: np.ndarray) -> np.ndarray:
        """Values by (target, sample), with proportions as counts or as centred log ratios."""
        if self.divisors is None:
            return values
        if self.size_factors is not None:
            return (values / self.divisors).round()
        return np.log2(np.where(values > 0, values / self.divisors, np.nan))


def measure(
    targets: pd.DataFrame, sheet: SampleSheet, scale: Scale, limited: bool, notes: Notes
) -> tuple[pd.DataFrame, Measurement]:
    """The targets after any log, and what they are. `limited` says that some cells were
    marked as beyond the assay's range."""
    settings, values = sheet.preparation, targets.to_numpy()
    free = settings.log in ("auto", "none") and not settings.pseudocount
    found = Measurement(trials=_by_sample(sheet, "trials"))
    exposure = _by_sample(sheet, "exposure")
    asked = exposure is not None or found.trials is not None
    if asked and not free:
        raise InputError("`exposure` and `trials` are for counts. Remove `log` and `pseudocount`.")
    if settings.log == "clr" or (free and not asked and _are_proportions(values, sheet)):
        found = _as_ratios(values)
    elif asked or (
        free and not limited and scale != "log" and (scale == "count" or are_whole(values))
    ):
        found = _as_whole_numbers(values, sheet, scale, found, exposure)
    if found.likelihood == "student" and found.divisors is None:
        prepared, log = prepare_targets(targets, settings, scale, notes)
        found = replace(found, log=log)
        targets, found = prepared, _with_gaps(prepared, values, sheet, found, limited)
    if targets.shape[1] >= MANY:
        found = replace(found, measured=targets.notna().to_numpy().any(1))
    if found.reason != _CONTINUOUS:
        notes.say(found.sentence)
    return often_observed(targets, settings.min_observed, notes), found


def _are_proportions(values: np.ndarray, sheet: SampleSheet) -> bool:
    return sheet.preparation.log == "auto" and are_shares(values) and np.nanmax(values) > 0


def _as_ratios(values: np.ndarray) -> Measurement:
    if (values < 0).any() or values.shape[1] < 2:
        raise InputError('`log = "clr"` needs two or more targets, and no negative values.')
    least = smallest(values)
    if values.shape[1] >= MANY and are_multiples(values):
        reason = (
            "the targets are proportions of counts. The counts are recovered from each sample's "
            "smallest share, and compared with the targets that do not change"
        )
        depth = size_factors((values / least[:, None]).round())
        return Measurement("negative_binomial", reason, depth, divisors=least)
    centre = centres(values)
    found = Measurement(reason="the targets are proportions, modelled as centred log2 ratios")
    if (values == 0).any():
        reason = f"{found.reason}. A zero counts as below its sample's smallest share"
        found = Measurement("censored", reason, dropout=Dropout(np.log2(least / centre)))
    return replace(found, divisors=centre)


def _as_whole_numbers(
    values: np.ndarray,
    sheet: SampleSheet,
    scale: Scale,
    found: Measurement,
    exposure: np.ndarray | None,
) -> Measurement:
    if found.trials is not None:
        name = "beta_binomial" if found.trials.max() > 1 else "bernoulli"
        return replace(found, likelihood=name, reason="the targets are successes out of `trials`")
    if exposure is not None:
        reason = "the targets are counts over an `exposure`"
        return Measurement("negative_binomial", reason, exposure)
    if np.fmax.reduce(values, axis=None) == 1:
        return Measurement("bernoulli", "every value is 0 or 1")
    subjects = pd.factorize(sheet.samples[sheet.subject])[0]
    order = np.lexsort((sheet.samples[sheet.time], subjects))
    depth = size_factors(values) if (values > 0).any(0).sum() >= MANY else None
    if scale != "count" and (objection := why_not_counts(values[order], subjects[order])):
        return Measurement(
            reason=f"the targets are whole numbers that {objection}", size_factors=depth
        )
    reason = "the targets are counts"
    if depth is None:
        reason += ". They are too few to give size factors; name an `exposure` if samples differ"
    else:
        reason += f", with size factors from {depth.min():.2g} to {depth.max():.2g}"
    return Measurement("negative_binomial", reason, depth)


def _with_gaps(
    targets: pd.DataFrame, given: np.ndarray, sheet: SampleSheet, found: Measurement, limited: bool
) -> Measurement:
    values = targets.to_numpy()
    if limited:
        return replace(found, likelihood="censored", reason="some values are beyond a limit")
    if not (gaps := np.isnan(values)).any():
        return found
    zeros = bool((given[gaps] == 0).mean() > 0.5)
    subjects, times = (sheet.samples[name].to_numpy() for name in (sheet.subject, sheet.time))
    if (dropout := learn_dropout(values, subjects, times, zeros)) is None:
        return found
    reason = "values go missing when they are low: "
    if dropout.limits is None:
        reason += "below each target's smallest value"
    else:
        reason += f"half of those at {np.nanmedian(dropout.limits):.3g}"
    return replace(found, likelihood="censored", reason=reason, dropout=dropout)


def _by_sample(sheet: SampleSheet, setting: str) -> np.ndarray | None:
    """A setting that is a positive number, or names a column of them."""
    if (given := getattr(sheet.preparation, setting)) is None:
        return None
    if not isinstance(given, str):
        return np.full(len(sheet.samples), float(given))
    if given not in sheet.samples:
        raise unknown(f"column (for `{setting}`)", given, sheet.samples.columns)
    numbers = pd.to_numeric(sheet.samples[given], errors="coerce").to_numpy(float, na_value=np.nan)
    for row in np.flatnonzero(~(np.isfinite(numbers) & (numbers > 0))).tolist():
        raise InputError(
            f"`{setting}` must be a positive number, but {given!r} has "
            f"{sheet.samples[given].iloc[row]} for {sheet.name_sample(row)}."
        )
    return numbers
