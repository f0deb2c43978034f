"""Where each file is in a run's folder."""

from pathlib import Path

from longpkit.core.storage import FORMAT_VERSION
from longpkit.errors import InputError

MANIFEST, LOCK = "longpkit-run.json", ".longpkit.lock"
FITS, REPORTS = "fits", "reports"
INDEX, CSV, WORKBOOK, DATASET = "index.html", "results.csv", "results.xlsx", "results.nc"
# A dot keeps these apart from the name of any target's fit.
STUDY, SCREEN = f"{FITS}/study.data.nc", f"{FITS}/screen.data.nc"
EFFECTS = "effects.csv"
OUTPUTS = (INDEX, CSV, EFFECTS, WORKBOOK, DATASET, STUDY, SCREEN)

# A target's status, unless it failed.
OK, SCREENED = "ok", "screened"


def fit_path(folder: Path, name: str) -> Path:
    """Where the fit with this file name is saved."""
    return folder / FITS / f"{name}.nc"


def report_path(folder: Path, name: str) -> Path:
    """Where the report with this file name is saved."""
    return folder / REPORTS / f"{name}.html"


def check_format(version: int, folder: Path) -> None:
    """Refuse what a later longpkit wrote."""
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} was written by a newer longpkit. Upgrade to use it.")
