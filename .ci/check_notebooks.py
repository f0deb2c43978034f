"""Execute the workshop's notebooks, solutions included, each in a new kernel and an empty folder.

Arguments narrow it down: `check_notebooks.py 1 4` executes the first and the fourth.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat

from longpkit.files import bundled
from longpkit.reports.kernel import Kernel


def check(path):
    started = time.monotonic()
    with TemporaryDirectory(prefix="leçon ") as folder, Kernel() as kernel:
        executed = kernel.execute(nbformat.read(path, 4), {}, Path(folder))
    outputs = [output for cell in executed.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs), "it has no picture"
    for cell in executed.cells:
        if "solution" in cell.metadata.get("tags", []):
            assert cell.outputs, f"this solution shows nothing:\n{cell.source}"
    print(f"{path.name}: {time.monotonic() - started:.0f} s", flush=True)
    return executed


if __name__ == "__main__":
    starts = tuple(sys.argv[1:]) or ""
    paths = sorted(p for p in bundled("notebooks").glob("*.ipynb") if p.name.startswith(starts))
    assert paths, "there are no such notebooks"
    for path in paths:
        check(path)
