"""Time the explorer in a real browser.

    python benchmarks/explorer.py ../shared/data/liu/analysis.toml [--model onsets]

Each time is taken inside the page, from the user's action until the new picture has been decoded
and painted. Run it on a quiet machine: the kernel, the server and the browser share its cores.
"""

import argparse
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from real_jupyterlab import browse, command, open_notebook, serve, write_notebook

SETTLED = ".lk-figure:not(.lk-stale) img:not(.lk-hidden)"
CLOCK = f"""
window.painted = () => new Promise((go) => requestAnimationFrame(() => setTimeout(go)));
window.until = async (test) => {{ while (!test()) await new Promise((go) => setTimeout(go, 10)); }};
window.picture = () => document.querySelector("{SETTLED}");
window.redrawn = async (act) => {{
  const before = picture()?.src, start = performance.now();
  act();
  await until(() => !picture() || picture().src !== before);
  const answered = performance.now();
  await until(() => picture() && picture().src !== before && picture().complete);
  await painted();
  return [performance.now(), answered].map((time) => (time - start) / 1000);
}};
null
"""
# Code that changes `study` to need another model. These keep every eighth target.
REMADE = """
values, covariates = study.targets.iloc[:, ::8], dict(study.covariates)
z = (values - values.mean()) / values.std()
{}
roles = dict(subject=study.subject, time=study.time, covariates=covariates)
study = lk.Study(study.samples, values, **roles, preparation=dict(log="none"))
"""
MODELS = {
    "responders": "covariates['seroAge'] |= dict(heterogeneous=True)",
    "onsets": "covariates['seroAge'] |= dict(onset=dict(before=12))",
    "counts": "values = (5 * 2**z).round()",
    "censored": "values = z.round(3).astype(object).mask(z < -0.84, '<-0.84')",
}
START = """async () => {
  const start = performance.now(), times = [];
  window.jupyterapp.commands.execute("notebook:run-cell");
  for (const selector of [".lk-panel", ".lk-covariates .lk-chips button", "SETTLED"]) {
    await until(() => document.querySelector(selector));
    await painted();
    times.push((performance.now() - start) / 1000);
  }
  return times;
}""".replace("SETTLED", SETTLED)
CLICK = "(button) => redrawn(() => button.click())"
CHOOSE = """(menu, index) => redrawn(() => {
  menu.selectedIndex = index;
  menu.dispatchEvent(new Event("change", { bubbles: true }));
})"""


def report(what, times, goal):
    drawn, answered = np.transpose(times)
    median, high, worst = np.quantile(drawn, [0.5, 0.9, 1])
    print(
        f"{what:22} median {median:.2f} s, 90% {high:.2f} s, slowest {worst:.2f} s; "
        f"old picture withdrawn at {np.median(answered):.2f} s "
        f"(n={len(times)}, goal {goal} s, load {psutil.getloadavg()[0]:.1f})"
    )


def measure(page, kernel_memory, count, changes):
    frame, controls, picture = page.evaluate(START)
    print(
        f"Panel: frame {frame:.2f} s, controls {controls:.2f} s (goal 2 s), first decomposition "
        f"{picture:.2f} s (load {psutil.getloadavg()[0]:.1f})"
    )
    rng = np.random.default_rng(0)
    targets = page.locator(".lk-finder select[size]")
    listed = targets.locator("option").count()
    picks = 1 + rng.permutation(listed - 1)
    screened, times = page.get_by_text("q-values in the whole study"), []
    while not screened.count() and len(times) < count:
        times.append(targets.evaluate(CHOOSE, int(picks[-1 - len(times)])))
    if times:
        report("While screening", times, 0.3)
    screened.wait_for(timeout=600_000)
    kernel = page.locator(".lk-kernel select").first
    report("New protein", [targets.evaluate(CHOOSE, int(i)) for i in picks[:count]], 0.3)
    times = []
    for number, pick in enumerate(picks[-(count // 2) :]):
        targets.evaluate(CHOOSE, int(pick))
        times.append(kernel.evaluate(CHOOSE, (number + 1) % 3))
    report("New kernel", times, 0.3)
    page.get_by_role("button", name="Build up").evaluate(CLICK)
    chips = page.locator(".lk-main .lk-chips button")
    times = [chips.nth(number % chips.count()).evaluate(CLICK) for number in range(count)]
    report("Switching a component", times, 0.3)
    if changes:
        memory = [kernel_memory()]
        for number in range(1, changes + 1):
            if number % 4:
                chips.nth(number % chips.count()).evaluate(CLICK)
            else:
                targets.evaluate(CHOOSE, int(picks[number // 4 % len(picks)]))
            if number % (changes // 4) == 0:
                memory.append(kernel_memory())
        print(f"Kernel memory over {changes} changes, MB:", *(f"{size:.0f}" for size in memory))
        print("Pictures in the page:", page.locator(".lk-panel img").count())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("analysis", type=Path)
    parser.add_argument("--count", type=int, default=20, help="actions timed of each kind")
    parser.add_argument("--changes", type=int, default=200, help="for the memory check; 0 skips it")
    parser.add_argument("--model", choices=list(MODELS), help="for the real study")
    options = parser.parse_args()
    reading = f"import longpkit as lk\nstudy = lk.read_study({str(options.analysis.resolve())!r})"
    reading += REMADE.format(MODELS[options.model]) if options.model else ""
    with TemporaryDirectory() as folder:
        write_notebook(Path(folder) / "timing.ipynb", reading, "lk.explore(study)")
        with serve(folder) as lab, browse(shutil.which("chromium")) as page:
            open_notebook(page, lab, "timing.ipynb")
            command(page, "notebook:run-cell-and-select-next")
            page.get_by_text("[1]:").first.wait_for()
            time.sleep(2)
            page.evaluate(CLOCK)

            def kernel_memory():
                return max(child.memory_info().rss for child in lab.process.children()) / 1e6

            measure(page, kernel_memory, options.count, options.changes)


if __name__ == "__main__":
    main()
