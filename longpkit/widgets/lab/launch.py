"""`longpkit lab`: JupyterLab, opened on a notebook that shows the explorer."""

import json
import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat

from longpkit.errors import InputError

_EXTENSION = "longpkit-start"


def open_lab(data: Sequence[Path] = (), jupyter_options: Sequence[str] = ()) -> None:
    """Run JupyterLab in the working folder until it is stopped."""
    source = cell_source(data)
    notebook = notebook_for(source, Path.cwd())
    # The kernel and the extension are found through JUPYTER_PATH, so nothing is installed.
    with TemporaryDirectory(prefix="longpkit-") as folder:
        _write_kernel(Path(folder))
        _write_extension(Path(folder), notebook.name, source)
        paths = [folder, os.environ.get("JUPYTER_PATH", "")]
        os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, paths))
        from jupyterlab.labapp import LabApp

        LabApp.launch_instance(
            [f"--LabApp.default_url=/lab/tree/{notebook.name}", *jupyter_options]
        )


def cell_source(data: Sequence[Path]) -> str:
    """The code that opens the explorer on these files."""
    for path in data:
        if not path.exists():
            raise InputError(f"There is no file or folder {path}. Check the path.")
    paths = [path.as_posix() for path in data]
    argument = "" if not paths else repr(paths[0] if len(paths) == 1 else paths)
    return f"import longpkit as lk\n\n(explorer := lk.explore({argument}))"


def notebook_for(source: str, folder: Path) -> Path:
    """A notebook that starts with this cell: one that is there already, or else a new one."""
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cell = nbformat.v4.new_code_cell(source, metadata={"jupyter": {"source_hidden": True}})
    notebook = nbformat.v4.new_notebook(cells=[cell], metadata={"kernelspec": kernel})
    for number in count(1):
        path = folder / ("explorer.ipynb" if number == 1 else f"explorer-{number}.ipynb")
        try:
            with path.open("x", encoding="utf-8") as file:
                nbformat.write(notebook, file)
        except FileExistsError:
            if _first_cell(path) != source:
                continue
        except OSError as error:
            raise InputError(
                f"A notebook cannot be saved in {folder} ({error.strerror}). Start longpkit lab "
                "from a folder of your own."
            ) from None
        break
    return path


def _first_cell(path: Path) -> str | None:
    try:
        return "".join(json.loads(path.read_text(encoding="utf-8"))["cells"][0]["source"])
    except OSError, ValueError, LookupError, TypeError:
        return None


def _write_kernel(folder: Path) -> None:
    """This very Python, whatever kernels the user has or lacks."""
    from ipykernel.kernelspec import write_kernel_spec

    (folder / "kernels").mkdir()
    write_kernel_spec(folder / "kernels" / "python3")


def _write_extension(folder: Path, notebook: str, source: str) -> None:
    """A JupyterLab extension that runs the explorer's cell, so that it shows without a click."""
    home = folder / "labextensions" / _EXTENSION
    (home / "static").mkdir(parents=True)
    # Browsers cache an extension's script for good, so each launch gives it a new name.
    script = f"static/{folder.name}.js"
    build = {"load": script, "extension": "./extension"}
    package = {"name": _EXTENSION, "version": "1.0.0", "jupyterlab": {"_build": build}}
    (home / "package.json").write_text(json.dumps(package), encoding="utf-8")
    code = Path(__file__).with_name("lab.js").read_text(encoding="utf-8")
    settings = json.dumps({"name": _EXTENSION, "notebook": notebook, "source": source})
    (home / script).write_text(f"{code}\nregisterLongpkit({settings});\n", encoding="utf-8")
