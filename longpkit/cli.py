"""The command line. A command imports what it needs when it runs, so `--help` is instant."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from longpkit import __version__
from longpkit.errors import InputError
from longpkit.startup import guard_imports

if TYPE_CHECKING:
    from longpkit.reports.finished_run import Run

# Exit statuses. 2 is also what a mistyped option gives, and 130 is Ctrl-C.
SOME_FAILED, BAD_INPUT, SYSTEM_ERROR = 1, 2, 3

_Jobs = Annotated[int | None, typer.Option(help="Processes to use. Else one per core.", min=1)]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"longpkit {__version__}")
        raise typer.Exit


@app.callback()
def _longpkit(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Additive Gaussian processes and disease progression models for longitudinal omics."""


@app.command()
def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the data and the results.")
    ] = Path("longpkit-demo"),
    size: Annotated[
        int | None, typer.Option(help="How many proteins. Hidden factors need 50 or more.", min=1)
    ] = None,
    jobs: _Jobs = None,
) -> None:
    """Simulate a small study, analyse it and write its reports."""
    from longpkit.batch.demo import run_demo

    with _resumable():
        found = run_demo(output, size, jobs)
    typer.echo(f"The simulated data, its true effects and analysis.toml are in {output / 'data'}.")
    if size is None:
        typer.echo("For a study large enough to learn from: longpkit demo --size 60 -o larger-demo")
    _conclude(found)


@app.command()
def run(
    analysis: Annotated[Path, typer.Argument(help="An analysis.toml, or LonGP's input.para.txt.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")],
    targets: Annotated[
        list[str] | None,
        typer.Option(help="Fit only these ids or gene names: A,B. May be repeated."),
    ] = None,
    jobs: _Jobs = None,
    screen_only: Annotated[
        bool, typer.Option("--screen-only", help="Stop once every q-value and size is known.")
    ] = False,
    preset: Annotated[str | None, typer.Option(help="longp is the published method.")] = None,
    reports: Annotated[bool, typer.Option(help="Write a report for each target.")] = True,
    template: Annotated[Path | None, typer.Option(help="Your own report notebook.")] = None,
    gene_sets: Annotated[Path | None, typer.Option(help="Test the sets of this GMT file.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Work on the Dask scheduler here.", metavar="ADDRESS")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Discard results of other data or settings.")
    ] = False,
) -> None:
    """Analyse every target, and write q-values, tables, reports and an index.

    Run it again to resume. The exit status is 0 if all went well, 1 if some targets failed, 2 for
    bad input, 3 for a failing disk or connection, and 130 after Ctrl-C.
    """
    from longpkit.batch import running

    how: dict[str, Any] = {
        "jobs": jobs,
        "reports": reports,
        "template": template,
        "replace": replace,
        "screen_only": screen_only,
        "gene_sets": gene_sets,
        **({"preset": preset} if preset else {}),
    }
    with _resumable():
        _conclude(running.run(analysis, output, targets=targets, client=scheduler, **how))


@app.command()
def template(
    path: Annotated[Path, typer.Argument(help="The notebook to write.")] = Path("report.ipynb"),
) -> None:
    """Copy out the report notebook, to change it and pass it to `run --template`."""
    from longpkit.reports.report import copy_template

    copy_template(path)
    typer.echo(f"Wrote {path}.")


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt, OSError:
        typer.echo("Stopped. Finished targets are saved; the same command resumes.", err=True)
        raise


def _conclude(found: Run) -> None:
    typer.echo(repr(found))
    for target, reason in islice(found.failures.items(), 10):
        typer.echo(f"Failed: {target}: {reason}", err=True)
    typer.echo(f"Open {found.folder / 'index.html'}")
    raise typer.Exit(SOME_FAILED if found.failures else 0)


@app.command()
def lab(
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Tables, an analysis.toml or a finished run. The demo study if left out.",
            show_default=False,
        ),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
    port: Annotated[int | None, typer.Option(help="JupyterLab's port.", min=0, max=65535)] = None,
    allow_root: Annotated[
        bool, typer.Option("--allow-root", help="Let JupyterLab run as root, as in a container.")
    ] = False,
) -> None:
    """Open JupyterLab on the explorer."""
    from longpkit.widgets.lab.launch import open_lab

    flags = {
        "--no-browser": not browser,
        "--allow-root": allow_root,
        f"--port={port}": port is not None,
    }
    open_lab(data or [], [flag for flag, value in flags.items() if value])


@app.command()
def init(
    data: Annotated[
        list[Path],
        typer.Argument(help="One table or workbook, or a sample sheet, a matrix and gene names."),
    ],
    subject: Annotated[str | None, typer.Option(help="The column of subject ids, or none.")] = None,
    time: Annotated[str | None, typer.Option(help="The column of times or dates, or none.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", help="A preparation or layout setting, such as log=none."),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path(
        "analysis.toml"
    ),
) -> None:
    """Write a commented analysis.toml from the data, and show what was understood."""
    from longpkit.io.guess import start_analysis

    study, written = start_analysis(data, output, subject, time, settings or [])
    typer.echo(f"{study!r}\n\nWrote {written}. Check it, then pass it to `longpkit run`.")


@app.command()
def progression(
    data: Annotated[Path, typer.Argument(help="A table with a row per visit.")],
    subject: Annotated[str, typer.Option(help="The column that says whose visit it is.")],
    time: Annotated[str, typer.Option(help="The column with the visit's time or date.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")],
    biomarkers: Annotated[str, typer.Option(help="Columns to model: A,B. Else all others.")] = "",
    labels: Annotated[str, typer.Option(help="Columns to compare the groups with: A,B.")] = "",
    covariates: Annotated[str, typer.Option(help="Columns that move the curves: site,sex.")] = "",
    subpopulations: Annotated[str | None, typer.Option(help="Their number, or auto.")] = None,
    preset: Annotated[str | None, typer.Option(help="dpmost, for the published model.")] = None,
    rising: Annotated[str, typer.Option(help="Biomarkers known to rise: A,B.")] = "",
    falling: Annotated[str, typer.Option(help="Biomarkers known to fall: A,B.")] = "",
    beta: Annotated[
        str, typer.Option(help="Prior against splits: low, normal, high or a number.")
    ] = "normal",
    shifts: Annotated[bool, typer.Option(help="Off if the time already is disease time.")] = True,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.")] = None,
    template: Annotated[Path | None, typer.Option(help="Your own report notebook.")] = None,
    seed: Annotated[int, typer.Option(help="Seeds the search.", min=0)] = 0,
) -> None:
    """Estimate disease time and sub-populations (DP-MoSt), and write a report."""
    from longpkit.reports.course_files import run_progression

    lists = {"biomarkers": biomarkers, "labels": labels, "rising": rising, "falling": falling}
    settings = {"subject": subject, "time": time, "beta": beta, "shifts": shifts, "seed": seed}
    lists["covariates"] = covariates
    settings |= {"subpopulations": subpopulations, "preset": preset}
    typer.echo(run_progression(data, sheet, output, template, lists, **settings))


@app.command()
def workshop(
    folder: Annotated[Path, typer.Argument(help="The folder for the notebooks.")],
) -> None:
    """Copy out the teaching notebooks. Files that are there already are left as they are."""
    from longpkit.files import copy_notebooks

    for name, copied in copy_notebooks(folder).items():
        typer.echo(f"Wrote {name}" if copied else f"Kept your {name}")
    typer.echo(f"To open them, go to {folder} and run: jupyter lab")


def main() -> None:
    """Run a command. Bad input and a failing system end in a message, not a traceback."""
    guard_imports()
    try:
        app(prog_name="longpkit")
    except (InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else SYSTEM_ERROR)
