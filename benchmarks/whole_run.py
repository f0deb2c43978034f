"""CPU time of `longpkit run` on the real study, beside another checkout.

    git worktree add ../before 206dca5
    python benchmarks/whole_run.py ../before ../shared/data/liu/analysis.toml

Each checkout runs a few and then many evenly spaced targets, on one worker. The line through those
two times gives the whole study's, so that starting up and the screen count once.
"""

import argparse
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import longpkit as lk

HERE, FEW = Path(__file__).absolute().parents[1], 4


def cpu_of_command(checkout: Path, arguments: list[object], folder: Path) -> float:
    """Workers and their kernels are killed at the end, so their times are read as they go."""
    spent, environment = {}, {"PYTHONPATH": str(checkout), "OPENBLAS_NUM_THREADS": "1"}
    with (log := folder / "log.txt").open("wb") as file:
        command = [sys.executable, "-m", "longpkit", *map(str, arguments)]
        process = psutil.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=file, stderr=file
        )
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                spent[member.pid] = sum(member.cpu_times()[:2])
        time.sleep(0.1)
    if process.returncode:
        raise SystemExit(log.read_text(encoding="utf-8"))
    return sum(spent.values())


def cpu_of_run(checkout: Path, analysis: Path, targets: Iterable[str]) -> float:
    arguments = ["run", analysis, "-o", "out", "--jobs", 1, "--targets", ",".join(targets)]
    with TemporaryDirectory() as folder:
        spent = cpu_of_command(checkout, arguments, Path(folder))
        reports = len(list(Path(folder).glob("out/reports/*.html")))
    print(f"  {checkout.name}: {reports} reports in {spent:.1f} s")
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=Path)
    parser.add_argument("analysis", type=Path)
    parser.add_argument("--targets", type=int, default=100, help="how many are many")
    given = parser.parse_args()
    study = lk.read_study(analysis := given.analysis.absolute())
    every, whole = study.targets.columns, []
    many = every[np.linspace(0, len(every) - 1, given.targets).astype(int)]
    for checkout in (given.before.absolute(), HERE):
        cpu_of_run(checkout, analysis, many[:1])  # compiles the engine, if need be
        few, more = (cpu_of_run(checkout, analysis, names) for names in (many[:FEW], many))
        each = (more - few) / (len(many) - FEW)
        whole.append(few + each * (len(every) - FEW))
        print(f"{checkout.name}: {each:.2f} s a target, and {whole[-1]:.0f} s for all")
    rows = lk.screen(study).findings()
    first = rows["target"][rows["covariate"] != study.time].unique()
    times = {"every report": whole[1], "findings but time's": cpu_of_run(HERE, analysis, first)}
    times["all findings"] = few + each * (rows["target"].nunique() - FEW)
    for name, seconds in times.items():
        print(f"To {name}: {seconds:.0f} s, {seconds / whole[0]:.2f} of the other's whole run")


if __name__ == "__main__":
    main()
