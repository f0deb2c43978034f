"""CPU seconds and kilobytes of every figure, from a result to its compact PNG.

Each figure is the median of three runs, each on a freshly loaded result so that no curves are
cached. "switch" redraws the cumulative effect with other terms, as the explorer does.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import longpkit as lk
from longpkit.plots.catalogue import kinds_for
from longpkit.plots.priors import plot_prior
from longpkit.plots.progression import PLOTS
from longpkit.plots.raster import pixels
from longpkit.plots.sheet import Sheet
from longpkit.plots.style import Plot, compact_png
from longpkit.plots.trajectories import plot_trajectories

USUAL = "se(age) + warped(sinceOnset) + binary(group) + categorical(id) + se(age)*categorical(id)"
WIDE = (
    f"{USUAL} + binary(sex) + se(age)*binary(sex) + se(age)*binary(group)"
    " + periodic(age, period=12) + binary(sex)*binary(group)"
)
REPORT = ["components", "event", "difference", "variance", "residuals", "diagnostics"]
# Subjects, visits, formula and method.
CASES = {
    "190 rows": (21, 9, USUAL, "mcmc"),
    "10 terms": (21, 9, WIDE, "ccd"),
    "5,000 rows": (500, 10, USUAL, "ccd"),
}


def cost(draw: Callable[[], Plot]) -> tuple[float, float]:
    start = time.process_time()
    size = len(compact_png(draw()))
    return time.process_time() - start, size / 1000


def one_run(study: lk.Study, path: Path) -> dict[str, tuple[float, float]]:
    result = lk.load(path)
    fit = getattr(result, "fit", result)
    found = {
        kind: cost(partial(lk.load(path).plot, kind)) for kind in [*kinds_for(result), "terms"]
    }
    fit.plot("cumulative")
    found["switch"] = cost(partial(fit.plot, "cumulative", terms=["age", "id"]))
    found["trajectories"] = cost(partial(plot_trajectories, study, fit.target))
    found["prior"] = cost(partial(plot_prior, study, fit.model, "lengthscale"))
    return found


def measure(study: lk.Study, result: lk.Fit | lk.Selection) -> pd.Series:
    with tempfile.TemporaryDirectory() as folder:
        result.save(path := Path(folder) / "result.nc")
        runs = [one_run(study, path) for _ in range(3)]
    medians = {kind: np.median([run[kind] for run in runs], axis=0) for kind in runs[0]}
    medians["report"] = sum(medians[kind] for kind in REPORT if kind in medians)
    return pd.Series({kind: f"{s:.2f} s, {kb:.0f} KB" for kind, (s, kb) in medians.items()})


def measure_progression(subjects: int, biomarkers: int) -> pd.Series:
    visits = lk.simulate_progression(subjects, biomarkers).visits
    course = lk.fit_progression(visits, subject="subject", time="time")
    runs = {kind: [cost(partial(course.plot, kind)) for _ in range(3)] for kind in PLOTS}
    return pd.Series({k: "{:.2f} s, {:.0f} KB".format(*np.median(r, 0)) for k, r in runs.items()})


def measure_layouts() -> pd.Series:
    """Eight labelled panels, from nothing to pixels, by matplotlib's layouts and by ours."""
    x = np.linspace(0, 60, 50)

    def library(subfigures: bool) -> None:
        figure = Figure((9, 6), 100, layout="constrained")
        parts = figure.subfigures(2) if subfigures else []
        rows = [part.subplots(1, 4, sharey=True) for part in parts]
        for axes in np.ravel(rows or figure.subplots(2, 4, sharey="row")):
            axes.plot(x, np.sin(x))
            axes.set(title="age", xlabel="age")
        FigureCanvasAgg(figure).draw()

    def ours(cached_type: bool) -> None:
        sheet = Sheet("")
        for place, axes in enumerate(sheet.panels(8, 4, 230)):
            axes.plot(x, np.sin(x))
            sheet.title(axes, "age")
            sheet.scale(axes, "x", (0, 60), "age")
            sheet.scale(axes, "y", (-1, 1), None if place % 4 else "")
        pixels(sheet.finish(), 100) if cached_type else FigureCanvasAgg(sheet.finish()).draw()

    ways = {"constrained": partial(library, False), "subfigures": partial(library, True)}
    ways |= {"sheet": partial(ours, False), "sheet and raster": partial(ours, True)}
    timed = {k: repeat(way, timer=time.process_time, number=1, repeat=9) for k, way in ways.items()}
    return pd.Series({name: f"{np.median(times):.3f} s" for name, times in timed.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "analysis", nargs="?", help="an analysis.toml, to use in place of simulations"
    )
    parser.add_argument("--targets", default="", help="its targets, separated by commas")
    parser.add_argument("--progression", action="store_true", help="DP-MoSt's figures instead")
    parser.add_argument("--layout", action="store_true", help="ours against matplotlib's instead")
    options, table = parser.parse_args(), {}
    if options.layout:
        table = {"8 panels": measure_layouts()}
    elif options.progression:
        table = {f"{n} × {k}": measure_progression(n, k) for n, k in [(50, 5), (1000, 20)]}
    elif options.analysis:
        analysis = lk.read_analysis(options.analysis)
        study = analysis.read_study()
        for target in options.targets.split(",") if options.targets else study.targets.columns[:3]:
            table[target] = measure(study, lk.select(study, target, **analysis.select_options()))
    else:
        for name, (subjects, visits, formula, method) in CASES.items():
            study = lk.simulate_study(
                1, effect_share=1, subjects=subjects, visits=visits, missing=0
            )
            fit = lk.fit(study, study.targets.columns[0], formula, method=method)
            table[name] = measure(study, fit)
    print(pd.DataFrame(table).to_string(na_rep=""))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
