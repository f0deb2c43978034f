"""A disease course as files: its report, its tables and the saved model."""

import csv
import warnings
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from longpkit.core.dpmost.course import Progression
from longpkit.core.dpmost.estimation import fit_progression
from longpkit.errors import InputError, listing
from longpkit.files import bundled, replacing, saved_bytes
from longpkit.io.cells.tables import read_table
from longpkit.notes import DataWarning
from longpkit.reports.notebooks import notebook_html, read_template
from longpkit.reports.ownership import check_ours, check_page_is_ours, write_ours
from longpkit.reports.spreadsheets import csv_bytes

REPORT, MODEL = "report.html", "progression.nc"
TABLES = ("biomarkers.csv", "curves.csv", "subjects.csv", "staged-visits.csv", "evidence.csv")


def run_progression(
    data: Path,
    sheet: str | None,
    folder: Path,
    template: Path | None,
    lists: Mapping[str, str],
    **settings: Any,
) -> str:
    """Do what `longpkit progression` does, and return what it prints.

    `lists` has the comma-separated `biomarkers`, `labels`, `covariates`, `rising` and `falling`.
    """
    check_folder(folder)
    if template:
        read_template(template)
    named = {
        key: next(csv.reader([text], skipinitialspace=True), []) for key, text in lists.items()
    }
    if both := set(named["rising"]) & set(named["falling"]):
        raise InputError(f"{listing(both)} cannot both rise and fall. Name it once.")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        course = fit_progression(
            read_table(data, sheet),
            biomarkers=named["biomarkers"] or None,
            labels=named["labels"],
            covariates=named["covariates"],
            directions={name: way for way in ("rising", "falling") for name in named[way]},
            **settings,
        )
    notes = dict.fromkeys([*(str(warning.message) for warning in caught), *course.notes])
    report = write_results(course, folder, template)
    return "\n".join([course.conclusion, *notes, f"The report is {report}"])


def table_files(course: Progression) -> dict[str, bytes]:
    """The results as CSV files, by name."""
    curves = course.curves.to_dataframe()
    tables = [course.biomarker_table(), curves, course.subject_table()]
    flat = [
        *(table.reset_index() for table in tables),
        course.visit_table(),
        course.evidence.reset_index(),
    ]
    return {name: csv_bytes(table) for name, table in zip(TABLES, flat, strict=True)}


def model_file(course: Progression) -> bytes:
    """What `course.save` writes."""
    return saved_bytes(course.save)


def report_file(course: Progression, template: Path | None = None) -> bytes:
    """The report, as one HTML file that works offline."""
    notebook = read_template(template or bundled("templates") / "progression.ipynb")
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        course.save(Path(folder) / MODEL)
        return notebook_html(notebook, {"result": MODEL}, Path(folder), "Disease course").encode()


def write_course_report(
    course: Progression, path: str | Path, template: Path | None = None
) -> None:
    """Write the report to `path`, but never over a file that longpkit did not write."""
    check_page_is_ours(Path(path))
    page = report_file(course, template)
    with replacing(path) as scratch:
        scratch.write_bytes(page)


def write_results(course: Progression, folder: Path, template: Path | None = None) -> Path:
    """Write the model, the tables and the report into `folder`. Returns the report's path."""
    check_folder(folder)
    # The fit is kept even if the report fails, but not beside a report of an earlier one.
    (folder / REPORT).unlink(missing_ok=True)
    write_ours(folder, {MODEL: model_file(course), **table_files(course)})
    write_ours(folder, {REPORT: report_file(course, template)})
    return folder / REPORT


def check_folder(folder: Path) -> None:
    """Refuse a folder in which results would replace something that longpkit did not write."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the results.")
    check_ours(folder, [REPORT, MODEL, *TABLES])
