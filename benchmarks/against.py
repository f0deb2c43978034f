"""CPU time beside another checkout, for the same work through the public interface.

git worktree add ../before 206dca5
python benchmarks/against.py ../before
"""

import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

HERE = Path(__file__).absolute().parents[1]
ANALYSIS = HERE.parent / "shared" / "data" / "liu" / "analysis.toml"
FULL = "se(age) + warped(seroAge) + binary(group) + categorical(id) + se(age)*categorical(id)"
ROUNDS = 1


def measure(scratch: Path) -> dict[str, float]:
    import longpkit as lk
    from longpkit.plots.style import compact_png

    warnings.simplefilter("ignore")
    study, times = lk.read_study(ANALYSIS), {}
    targets = study.targets.columns[7::96]

    def timed(name: str, work: Callable[[str], object]) -> None:
        work(targets[0])
        start = time.process_time()
        for target in targets:
            work(target)
        times[name] = (time.process_time() - start) / len(targets)

    def preview(target: str) -> None:
        compact_png(lk.fit(study, target, FULL, method="ccd").plot("terms"))

    def report(target: str) -> None:
        shown = lk.Report(scratch, target, {"file": target})
        shown.finding()
        for kind in ("components", "variance", "trail", "residuals", "diagnostics"):
            compact_png(shown.result.plot(kind))

    (scratch / "fits").mkdir()
    timed("select, stepwise", lambda t: lk.select(study, t, method="stepwise"))
    timed("select, inclusion", lambda t: lk.select(study, t, method="inclusion"))
    timed(
        "select and save, by default",
        lambda t: lk.select(study, t).save(scratch / "fits" / f"{t}.nc"),
    )
    timed("fit by MCMC", lambda t: lk.fit(study, t, FULL))
    timed("a panel's preview", preview)
    timed("a report's words and figures", report)
    timed("p_values", lambda t: lk.p_values(study, t))
    if hasattr(study, "measurement"):  # Their budgets are over the other checkout's default.
        values, event = study.targets[targets], study.covariates["seroAge"]
        z = (values - values.mean()) / values.std()
        tables = {
            "Gaussian noise": values,
            "counts": (5 * 2**z).round(),
            "censored values": z.round(3).astype(object).mask(z < -0.84, "<-0.84"),
        }
        likelihoods = ("gaussian", "negative_binomial", "censored")
        for (name, table), likelihood in zip(tables.items(), likelihoods, strict=True):
            roles = {"subject": "id", "time": "age", "covariates": study.covariates}
            other = lk.Study(study.samples, table, **roles, preparation={"log": "none"})
            timed(f"select, {name}", partial(lk.select, other, likelihood=likelihood))
        targets = targets[::3]
        for name, value in {"heterogeneous": True, "onset": {"before": 12}}.items():
            own = study.covariates | {"seroAge": event | {name: value, "force": True}}
            timed(f"select, {name}", partial(lk.select, study, covariates=own))
    targets = targets[:3]
    timed("reading the workbook", lambda _: lk.read_study(ANALYSIS))
    return times


def in_checkout(folder: Path) -> dict[str, float]:
    environment = os.environ | {"PYTHONPATH": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, __file__], env=environment, text=True)
    return json.loads(printed.splitlines()[-1])


if __name__ == "__main__":
    if sys.argv[1:]:
        folders = {"before": Path(sys.argv[1]).absolute(), "now": HERE}
        rounds = [
            pd.DataFrame({k: in_checkout(v) for k, v in folders.items()}) for _ in range(ROUNDS)
        ]
        least = pd.concat(rounds).groupby(level=0, sort=False).min()
        print(
            least.assign(
                ratio=least["now"] / least["before"].fillna(least.at["select, stepwise", "before"])
            ).round(3)
        )
    else:
        with TemporaryDirectory() as folder:
            print(json.dumps(measure(Path(folder))))
