"""CPU seconds of each feature through Python, its panel and the command, small and large.

    python benchmarks/features.py [--sizes small] [--only PART ...]

The engine is loaded, but for the command, which is a new process with one worker. A panel's time
includes its picture, and a command's its tables and reports.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from whole_run import HERE, cpu_of_command

import longpkit as lk
from longpkit.widgets.explorer.export import zipped_bundle
from longpkit.widgets.progression.course_panel import VIEWS

# A study's targets, subjects and visits; and a cohort's subjects and biomarkers.
SIZES = {"small": ((100, 20, 6), (50, 5)), "large": ((1000, 100, 12), (500, 10))}

type Rows = Iterator[tuple[str, float, float, float]]


def cpu(work: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.process_time()
    work(*arguments, **options)
    return time.process_time() - start


def command(*arguments: object) -> float:
    with TemporaryDirectory() as folder:
        return cpu_of_command(HERE, [*arguments, "-o", "out"], Path(folder))


def simulated(size: str) -> lk.Study:
    targets, subjects, visits = SIZES[size][0]
    return lk.simulate_study(targets, subjects=subjects, visits=visits, effect_share=0.2)


def study(size: str, folder: Path) -> Rows:
    data, rng, panels, screens = simulated(size), np.random.default_rng(0), [], []
    members = (rng.choice(data.targets.columns, 30, replace=False) for _ in range(500))
    lines = ("\t".join([f"set{number}", "", *ids]) for number, ids in enumerate(members))
    (sets := folder / "sets.gmt").write_text("\n".join(lines), encoding="utf-8")
    python = cpu(lambda: screens.append(lk.screen(data, jobs=1)))
    panel = cpu(lambda: panels.append(lk.explore(data)))
    (found,), (explorer,) = screens, panels
    run = partial(command, "run", explorer.save_analysis(folder / "study"), "--screen-only")
    yield "Screen", python, panel, run("--jobs", 1)
    explorer.pages.value = "Study"
    page = explorer.study_page
    page.covariate.value = "group"
    show = partial(cpu, setattr, page.view, "value")
    yield "Patterns", cpu(found.patterns, "group"), show("patterns"), np.nan
    show("sets")
    python, panel = cpu(found.enrich, "group", sets), cpu(page.use_gene_sets, [sets])
    yield "500 gene sets", python, panel, run("--jobs", 1, "--gene-sets", sets)
    yield "Power", cpu(found.power, "group", 0.5, [20, 40, 80]), show("power"), np.nan
    python = cpu(lk.write_supplement, found, folder / "supplement.xlsx")
    yield "Supplement", python, cpu(page.files.buttons["Supplementary table"].click), np.nan
    state = explorer.workbench.state
    python = cpu(explorer.save_analysis, folder / "again")
    yield "Data and settings", python, cpu(zipped_bundle, state.origin, state.choices), np.nan


def models(size: str, folder: Path) -> Rows:
    data = simulated(size)
    values = data.targets[data.truth.index[data.truth["kind"] == "event"][:1]]
    z, event = (values - values.mean()) / values.std(), {"kernel": "warped", "force": True}
    variants = {
        "default": (values, {}),
        "counts": ((5 * 2**z).round(), {}),
        "0 or 1": (1.0 * (z > 0), {}),
        "censored": (z.round(3).astype(object).mask(z < -0.84, "<-0.84"), {}),
        "responders": (values, {"sinceOnset": event | {"heterogeneous": True}}),
        "onsets": (values, {"sinceOnset": event | {"onset": {"before": 6}}}),
    }
    for name, (table, own) in variants.items():
        roles = {"subject": "id", "time": "age", "covariates": data.covariates | own}
        explorer = lk.explore(one := lk.Study(data.samples, table, **roles))
        yield (
            f"`select`, {name}",
            cpu(lk.select, one, table.columns[0]),
            cpu(explorer.workbench.select.click),
            command("run", explorer.save_analysis(folder / name), "--jobs", 1),
        )


def progression(size: str, folder: Path) -> Rows:
    visits = lk.simulate_progression(*SIZES[size][1], pace_sd=0.3).visits
    visits.to_csv(file := folder / "visits.csv", index=False)
    panel = lk.explore_progression(file)
    yield (
        "Pace and sub-populations",
        cpu(lk.fit_progression, visits, subject="subject", time="time"),
        cpu(panel.fit),
        command("progression", file, "--subject", "subject", "--time", "time"),
    )
    python = cpu(panel.course.forecast, None, visits[["subject", "time"]])
    show = cpu(setattr, panel.tabs, "selected_index", list(VIEWS).index("Forecast"))
    yield "Forecast: all visits; one subject", python, show, np.nan


def main() -> None:
    parts = {part.__name__: part for part in (study, models, progression)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    given = parser.parse_args()
    warnings.simplefilter("ignore", lk.DataWarning)
    lk.explore(lk.simulate_study(1))
    for size, part in product(given.sizes, given.only):
        print(f"\n{size:36}  Python   panel command")
        with TemporaryDirectory() as folder:
            for name, *times in parts[part](size, Path(folder)):
                print(f"{name:36}", *(f"{seconds:7.2f}" for seconds in times), flush=True)


if __name__ == "__main__":
    main()
