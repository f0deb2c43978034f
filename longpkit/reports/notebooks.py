"""From a parameterised notebook to one HTML file that works offline."""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import nbformat
from nbconvert import HTMLExporter

from longpkit.errors import InputError
from longpkit.files import replacing
from longpkit.reports.html import PAGES
from longpkit.reports.kernel import Kernel
from longpkit.reports.ownership import check_page_is_ours


def read_template(path: str | Path) -> nbformat.NotebookNode:
    """A notebook that papermill can fill in."""
    if not Path(path).is_file():
        raise InputError(f"There is no template {path}.")
    try:
        notebook = nbformat.reads(Path(path).read_text(encoding="utf-8-sig"), as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise InputError(f"The template {path} is not a Jupyter notebook (.ipynb).") from error
    if not any("parameters" in cell.metadata.get("tags", []) for cell in notebook.cells):
        raise InputError(
            f"The template {path} has no cell tagged 'parameters'. Start from a copy of the "
            "built-in one, which `longpkit template` writes."
        )
    return notebook


def notebook_html(
    template: nbformat.NotebookNode,
    parameters: Mapping[str, Any],
    folder: Path,
    title: str,
    kernel: Kernel | None = None,
    stamp: str = "",
) -> str:
    """Execute a template in `folder`, and give the page, with `stamp` in its head. Without a
    `kernel`, one is started and stopped again."""
    with nullcontext(kernel) if kernel else Kernel() as running:
        executed = running.execute(template, parameters, folder)
    return _exporter().from_notebook_node(executed, {"title": title, "stamp": stamp})[0]


def write_notebook_report(
    template: str | Path, parameters: Mapping[str, Any], path: Path, *, folder: Path, title: str
) -> None:
    """Write `notebook_html` to `path`, whole or not at all, and never over someone else's file."""
    check_page_is_ours(path)
    page = notebook_html(read_template(template), parameters, folder, title)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


@cache
def _exporter() -> HTMLExporter:
    return HTMLExporter(
        template_name="basic",
        template_file="notebook.html.j2",
        extra_template_paths=[str(PAGES)],
        default_preprocessors=[],
        exclude_anchor_links=True,
    )
