"""What a run costs: python benchmarks/batch.py [analysis.toml] [--targets 40] [--only PART ...]

scaling   two workers against one, without reports (needs two idle cores)
reports   CPU time and size of a report, and a worker's memory from first to last
overhead  what a target costs beyond `select` and `p_values`
index     writing and using the tables and the index of 20,000 targets (needs chromium)
demo      `longpkit demo`, from start to end
whole     every target on two workers, only if asked for (needs two idle cores)
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

import longpkit as lk
from longpkit.batch.dataset import make_dataset
from longpkit.batch.fit_job import record_of
from longpkit.batch.plan import Plan, make_plan
from longpkit.core.storage import netcdf_bytes
from longpkit.reports.downloads import results_csv, results_workbook
from longpkit.reports.index import index_page


def watch(work: Callable[[], Any], folder: Path, pattern: str) -> pd.DataFrame:
    """By the number of files written so far: the time, the CPU seconds of this process and all
    below it, and the MB of the largest worker together with its kernel."""
    me, rows, cpu, ended = psutil.Process(), [], {}, threading.Event()

    def sample() -> None:
        while not ended.wait(0.1):
            with suppress(psutil.NoSuchProcess):
                files = len(list(folder.glob(pattern)))
                if files and (not rows or files > rows[-1][0]):
                    cpu.update({p.pid: sum(p.cpu_times()[:2]) for p in [me, *me.children(True)]})
                    families = [[worker, *worker.children()] for worker in me.children()]
                    memory = max(sum(p.memory_info().rss for p in each) for each in families)
                    rows.append((files, time.perf_counter(), sum(cpu.values()), memory / 1e6))

    threading.Thread(target=sample, daemon=True).start()
    work()
    ended.set()
    return pd.DataFrame(rows, columns=["files", "time", "cpu", "memory"])


def per_file(samples: pd.DataFrame, column: str) -> float:
    """The slope after the first file, which pays for starting up."""
    first, last = samples.iloc[0], samples.iloc[-1]
    return (last[column] - first[column]) / (last["files"] - first["files"])


def memory(samples: pd.DataFrame) -> str:
    first, middle, last = samples["memory"].iloc[[0, len(samples) // 2, -2]]
    return f"{first:.0f} MB at first, {middle:.0f} halfway, {last:.0f} at the end"


def start(plan: Plan, folder: Path, **how: Any) -> Callable[[], Any]:
    return lambda: lk.run(
        plan.study, folder, targets=plan.targets, quiet=True, **how, **plan.options
    )


def scaling(plan: Plan, scratch: Path) -> None:
    whole, steady = {}, {}
    for jobs in (1, 2):
        folder, began = scratch / f"jobs{jobs}", time.perf_counter()
        samples = watch(start(plan, folder, jobs=jobs, reports=False), folder, "fits/*.json")
        whole[jobs], steady[jobs] = time.perf_counter() - began, per_file(samples, "time")
        print(f"{jobs} worker(s): {whole[jobs]:.1f} s; {steady[jobs]:.2f} s a target once started")
        print(f"  a worker: {memory(samples)}")
    print(f"two against one: {whole[1] / whole[2]:.2f}; {steady[1] / steady[2]:.2f} once started")


def reports(plan: Plan, scratch: Path) -> None:
    folder = scratch / "jobs1"
    samples = watch(start(plan, folder, jobs=1), folder, "reports/*.html")
    sizes = [path.stat().st_size / 1e3 for path in folder.glob("reports/*.html")]
    print(f"a report: {per_file(samples, 'cpu'):.2f} CPU s over all processes, on average")
    print(f"  {statistics.median(sizes):.0f} KB at the median, {max(sizes):.0f} KB at most")
    print(f"  a worker with its kernel: {memory(samples)}")


def timed(times: dict[str, list[float]], name: str, call: Callable[..., Any], *args: Any) -> Any:
    began = time.process_time()
    result = call(*args)
    times.setdefault(name, []).append(time.process_time() - began)
    return result


def show(title: str, times: dict[str, list[float]]) -> None:
    print(title, ", ".join(f"{k} {statistics.median(v):.3f}" for k, v in times.items()))


def overhead(plan: Plan, scratch: Path) -> None:
    times: dict[str, list[float]] = {}
    for target in plan.targets[:5]:
        result = timed(times, "select", lambda t: lk.select(plan.study, t, **plan.options), target)
        timed(times, "summary", record_of, result)
        timed(times, "save", result.save, scratch / "fit.nc")
        timed(times, "load", lk.load, scratch / "fit.nc")
    show("median CPU s a target:", times)


def index(plan: Plan, scratch: Path, rows: int = 20_000) -> None:
    """Real records and effects, repeated under new names."""
    from playwright.sync_api import sync_playwright

    few = lk.run(
        plan.study,
        scratch / "few",
        targets=plan.targets[:2],
        reports=False,
        quiet=True,
        **plan.options,
    )
    real = [json.loads(path.read_bytes()) for path in sorted(few.folder.glob("fits/*.json"))]
    names, rng = [f"T{number:05d}" for number in range(rows)], np.random.default_rng(0)
    values = pd.DataFrame(
        rng.normal(size=(len(plan.study.samples), rows)), plan.study.samples.index, names
    )
    study = lk.Study(plan.study.samples, values, subject=plan.study.subject, time=plan.study.time)
    records = {name: real[i % len(real)] for i, name in enumerate(names)}
    details = pd.concat([few.screen.details] * (rows // len(few.table) + 1), ignore_index=True)
    details = details[: rows * len(plan.covariates)].assign(
        target=np.repeat(names, len(plan.covariates))
    )
    record = replace(few.screen.recorded, labels=study.labels)
    screen = replace(few.screen, details=details, record=record)
    (scratch / "reports").mkdir()
    for name in names:
        (scratch / "reports" / f"{name}.html").touch()
    times: dict[str, list[float]] = {}
    large, files = make_plan(study, None, plan.options), dict(zip(names, names, strict=True))
    run = lk.Run(scratch, timed(times, "dataset", make_dataset, large, screen, records, {}, files))
    run.screen = screen
    timed(times, "contexts", lambda: [run.context(name) for name in names])
    timed(times, "NetCDF", netcdf_bytes, run.dataset)
    timed(times, "CSV", results_csv, run)
    timed(times, "workbook", results_workbook, run)
    html = timed(times, "page", index_page, run)
    (scratch / "index.html").write_text(html, encoding="utf-8")
    show(f"{rows:,} targets, CPU s:", times)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        actions = {
            "open": lambda: page.goto((scratch / "index.html").as_uri()),
            "sort": lambda: page.evaluate("document.querySelector('[data-first]').click()"),
            "filter": lambda: page.locator(".effects select").first.select_option(""),
            "search": lambda: page.locator(".effects input").first.fill("T1"),
            "sort names": lambda: page.evaluate("document.querySelector('[data-key]').click()"),
            "sort every target": lambda: page.evaluate(
                "targets.querySelector('[data-first]').click()"
            ),
            "search every target": lambda: page.fill("#search", "T199"),
        }
        spent, times = 0.0, {}
        page.set_viewport_size({"width": 390, "height": 800})
        for name, action in actions.items():
            action()
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            metrics = session.send("Performance.getMetrics")["metrics"]
            total = next(each["value"] for each in metrics if each["name"] == "TaskDuration")
            times[name], spent = [total - spent], total
    show(f"  the page of {len(html) / 1e6:.1f} MB in Chromium, CPU s:", times)


def demo(_: Plan, scratch: Path) -> None:
    began = time.perf_counter()
    command = [sys.executable, "-m", "longpkit", "demo", "-o", scratch / "demo"]
    subprocess.run(command, check=True, capture_output=True)
    print(f"the demo: {time.perf_counter() - began:.1f} s")


def whole(plan: Plan, scratch: Path) -> None:
    began = time.time()
    run = lk.run(plan.whole, scratch / "whole", jobs=2, quiet=True, **plan.options)
    took, rows = time.time() - began, run.screen.findings()
    first = min(path.stat().st_mtime for path in run.folder.glob("fits/*.json"))
    print(f"{run}\nthe first fit, after the index with every q-value: {first - began:.0f} s")
    others = rows[rows["covariate"] != plan.study.time]
    for name, targets in {"but those of time": others["target"], "all": rows["target"]}.items():
        last = max(run.report_path(target).stat().st_mtime for target in targets)
        print(f"reports of the findings, {name} ({targets.nunique()}): {last - began:.0f} s")
    print(f"every report: {took:.0f} s")


def main() -> None:
    parts = {part.__name__: part for part in (scaling, reports, overhead, index, demo, whole)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("analysis", nargs="?", help="a simulated study if left out")
    parser.add_argument("--targets", type=int, default=40, help="how many, evenly spread")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts)[:-1])
    parser.add_argument("--keep", type=Path, help="a new folder to leave the files in")
    given = parser.parse_args()
    simulated = lk.simulate_study(given.targets)
    source, options = (
        (given.analysis, {})
        if given.analysis
        else (simulated, {"covariates": simulated.covariates})
    )
    every = make_plan(source, None, options).targets
    plan = make_plan(
        source, every[:: max(len(every) // given.targets, 1)][: given.targets], options
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).absolute()
        folder.mkdir(exist_ok=True)
        for name in given.only:
            parts[name](plan, folder)


if __name__ == "__main__":
    main()
