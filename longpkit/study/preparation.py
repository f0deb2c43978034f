"""Preparation that users would otherwise do by hand: logs, a filter, and times since events."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from longpkit.errors import InputError, listing
from longpkit.notes import Notes, count
from longpkit.settings import Settings

# What a file's format says of its values, if anything.
type Scale = Literal["", "intensity", "count", "log"]
LOGS = {"log2": np.log2, "log10": np.log10, "ln": np.log}


class Preparation(Settings):
    """How a study's values are prepared; the `[preparation]` table of analysis.toml."""

    log: Literal["auto", "none", "log2", "log10", "ln", "clr"] = Field(
        default="auto",
        description='"log2", "log10", "ln", "clr" or "none"; "auto" takes log2 of raw intensities',
    )
    logged: Literal["log2", "log10", "ln"] | None = Field(
        default=None, description="the log that the values already have, which gives fold changes"
    )
    nonpositive: Literal["auto", "missing", "half_minimum", "error"] = Field(
        default="auto",
        description='zeros and negatives under a log: "missing", "half_minimum" or "error"',
    )
    pseudocount: float = Field(default=0.0, ge=0, description="added before a log is taken")
    exposure: str | None = Field(
        default=None, description="for counts: a column of library sizes, or of times at risk"
    )
    trials: PositiveInt | str | None = Field(
        default=None,
        union_mode="left_to_right",
        description="for successes: how many trials, as a number or a column",
    )
    min_observed: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="leave out targets observed in a smaller share of the samples",
    )
    events: dict[str, str] = Field(
        default={},
        description='name = "column of event ages or dates"; list that name among the covariates',
    )
    time_origin: str = Field(
        default="study",
        description='dates count from: "study", each "subject"\'s first visit, or a column',
    )
    ids_within: str | list[str] | None = Field(
        default=None,
        description='the column within whose groups subject ids start again, or "none"',
    )
    day_first: bool | None = Field(
        default=None, description="true if 01/02/2024 is the 1st of February"
    )

    @property
    def id_groups(self) -> list[str]:
        """The columns that `ids_within` names."""
        within = self.ids_within
        return (
            within if isinstance(within, list) else [within] if within and within != "none" else []
        )

    @property
    def source_columns(self) -> set[str]:
        """The sample columns from which times and rates are computed."""
        bases = {name for name in (self.exposure, self.trials) if isinstance(name, str)}
        return {*self.events.values(), *({self.time_origin} - {"study", "subject"}), *bases}


def prepare_targets(
    targets: pd.DataFrame, settings: Preparation, scale: Scale, notes: Notes
) -> tuple[pd.DataFrame, str]:
    """Continuous targets in a new frame, logged if they need it. Also names the log, if any."""
    log, values = settings.log, targets.to_numpy()
    # No log reaches 100, so this tells an export that was logged, or unlogged, since it was made.
    large = bool(scale) and np.fmax.reduce(values, axis=None) >= 100
    if scale == "intensity" and (zeros := int((values == 0).sum())):
        targets = targets.mask(values == 0)
        notes.say(f"{count(zeros, 'zero')} became missing: this format has 0 for not detected.")
    if log == "auto" and not settings.pseudocount and scale == "log" and not large:
        log = "none"
    elif log == "auto" and scale == "intensity" and large:
        log = "log2"
    elif log == "auto" and (settings.pseudocount or _looks_raw(targets.to_numpy())):
        log = "log2"
        notes.warn(
            "The targets look like raw intensities, so their log2 is modelled. "
            'To model them as they are, set `log = "none"`.'
        )
    if log in LOGS:
        targets = _logged(targets, log, settings, notes)
    elif log == "auto":
        _report_skewed(targets, notes)
    return targets, log if log in LOGS else ""


def _skewness(values: np.ndarray) -> np.ndarray:
    """By column, over the observed values; NaN where that says nothing."""
    seen = ~np.isnan(values)
    n = seen.sum(axis=0)
    with np.errstate(all="ignore"):
        centred = np.where(seen, values - np.nansum(values, axis=0) / n, 0)
        squares = centred * centred
        skew = (squares * centred).sum(axis=0) / n / (squares.sum(axis=0) / n) ** 1.5
    return np.where(n >= 8, skew, np.nan)


def _skewed_by_scale(values: np.ndarray) -> np.ndarray:
    """Which columns have a long right tail that a log would take away."""
    positive = np.where(values > 0, values, np.nan)
    skew = _skewness(positive)
    wide = np.fmax.reduce(positive, axis=0) > 10 * np.fmin.reduce(positive, axis=0)
    helped = np.abs(_skewness(np.log(positive))) < skew / 2
    skewed = (skew > 1) & wide & helped & ((values < 0).mean(axis=0) < 0.05)
    # A few wild values make a tail too, but leave the bulk as it was.
    ranked, seen = np.sort(positive[:, skewed], axis=0), np.isfinite(positive[:, skewed]).sum(0)
    places = (np.array([[0.1], [0.5], [0.9]]) * (seen - 1)).round().astype(int)
    low, middle, high = np.take_along_axis(ranked, places, axis=0)
    skewed[skewed] = (high - middle > 1.3 * (middle - low)) & (high > 2 * low)
    return skewed


def _looks_raw(values: np.ndarray) -> bool:
    values = values[:, :: max(1, values.shape[1] // 500)]
    values = values[:, (values > 0).any(axis=0)]
    if not values.size or (values < 0).mean() > 0.01:
        return False
    if _skewed_by_scale(values).mean() > 0.5:
        return True
    # No log of an intensity is in the hundreds, however little each target varies, and a table of
    # them spans orders of magnitude. The fewer the targets, the more it takes to be sure.
    positive = np.where(values > 0, values, np.nan)
    low, typical, high = np.quantile(np.nanmedian(positive, axis=0), [0.1, 0.5, 0.9])
    least = 1e4 if high < 10 * low else 100 if values.shape[1] >= 20 else 1000
    if values.shape[1] >= 5 and typical > least:
        return True
    skew = _skewness(positive)
    lopsided = (skew > (0 if len(skew) > 2 else 0.5)).mean() > 0.6
    return bool(lopsided and typical > 1e4)


def _report_skewed(targets: pd.DataFrame, notes: Notes) -> None:
    values = targets.to_numpy()
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    suspects = np.flatnonzero((low >= 0) & (high > 10 * low))
    blocks = np.array_split(suspects, 1 + len(suspects) * len(values) // 500_000)
    skewed = [i for block in blocks for i in block[_skewed_by_scale(values[:, block])]]
    if skewed:
        notes.warn(
            f"Heavily skewed, as raw values are, but modelled without a log: "
            f'{listing(targets.columns[skewed])}. Set `log = "log2"`, or `log = "none"` to confirm.'
        )


def _logged(targets: pd.DataFrame, log: str, settings: Preparation, notes: Notes) -> pd.DataFrame:
    values = targets.to_numpy() + settings.pseudocount
    bad = values <= 0
    if bad.any():
        zeros_only = not (values < 0).any()
        values[bad] = np.nan
        smallest = np.fmin.reduce(values, axis=0)
        what = count(int(bad.sum()), "zero" if zeros_only else "zero or negative value")
        # A zero far below every measured value is a search engine's way to write "not detected".
        undetected = zeros_only and (smallest[bad.any(axis=0)] < 10).mean() < 0.1
        if settings.nonpositive == "half_minimum":
            np.copyto(values, smallest / 2, where=bad)
            notes.say(f"Before the log, {what} became half of the target's smallest value.")
        elif settings.nonpositive == "missing" or (settings.nonpositive == "auto" and undetected):
            notes.say(f"Before the log, {what} became missing.")
        else:
            raise InputError(
                f"A log cannot be taken of {what}, in {listing(targets.columns[bad.any(axis=0)])}. "
                'In the preparation, set `nonpositive` to "missing" or "half_minimum", add a '
                '`pseudocount`, or set `log = "none"` if these are logs already.'
            )
    plus = f" + {settings.pseudocount:g}" if settings.pseudocount else ""
    notes.say(f"The targets are {log}(value{plus}).")
    return pd.DataFrame(LOGS[log](values, out=values), targets.index, targets.columns, copy=False)


def often_observed(targets: pd.DataFrame, least: float, notes: Notes) -> pd.DataFrame:
    """The targets that have a value in this share of the samples."""
    share = (~np.isnan(targets.to_numpy())).mean(axis=0)
    keep = share >= least - 1e-12
    if not keep.any():
        raise InputError(
            f"No target is observed in {least:.0%} of the samples; the best has {share.max():.0%}. "
            "Lower `min_observed`."
        )
    if keep.all():
        return targets
    notes.say(
        f"Left out {count(int((~keep).sum()), 'target')} observed in under {least:.0%} of the "
        f"samples: {listing(targets.columns[~keep])}."
    )
    return targets.loc[:, keep]
