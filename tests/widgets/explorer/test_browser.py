"""`longpkit lab` in a real browser, from the first screen to `longpkit run`."""

import json
import sys

import pandas as pd
from playwright.sync_api import expect
from real_jupyterlab import browse, download, serve
from typer.testing import CliRunner

from longpkit.cli import app

PICTURE = ".lk-figure:not(.lk-stale) img:visible"
NOTEBOOK = "window.jupyterapp.shell.currentWidget"
OVERFLOWING = """[...document.querySelectorAll(
  ".lk-panel, .lk-panel :is(button, label:not(.widget-label))")]
  .filter((part) => part.scrollWidth > part.clientWidth + 1).map((part) => part.innerText)"""


def test_a_biologist_explores_a_protein_and_the_run_agrees(browser, small, tmp_path):
    small.samples.join(small.targets).to_csv(tmp_path / "my study.csv", index=False)
    target = small.targets.columns[1]
    # A kernel of the user's that could not run longpkit.
    (broken := tmp_path / ".jupyter-home/data/kernels/python3").mkdir(parents=True)
    spec = {"argv": ["no-such-python"], "display_name": "Other", "language": "python"}
    (broken / "kernel.json").write_text(json.dumps(spec), encoding="utf-8")
    command = [sys.executable, "-m", "longpkit", "lab", "--no-browser", "my study.csv"]

    with serve(tmp_path, command) as lab, browse(browser) as page:
        assert lab.info["hostname"] == "localhost"
        assert page.request.get(f"{lab.info['url']}api/contents").status == 403
        page.goto(f"{lab.info['url']}?token={lab.info['token']}")
        panel = page.locator(".lk-panel")

        def button(name):
            return panel.get_by_role("button", name=name).first

        def sees(selector, words):
            expect(panel.locator(selector)).to_contain_text(words, timeout=90_000)

        panel.locator(PICTURE).wait_for()
        expect(panel.locator(PICTURE)).to_be_in_viewport()
        assert page.evaluate(OVERFLOWING) == []

        panel.get_by_placeholder("gene name").fill(target.lower())
        sees(".lk-target", target)
        panel.get_by_label("Kernel of group").select_option("zerosum")
        sees(".lk-formula", "zerosum(group)")
        button("Priors").click()
        page.keyboard.press("x")  # JupyterLab's key for cutting a cell
        panel.get_by_label("Family").select_option("gamma")
        sees(".lk-main", "rate")
        button("Select covariates").click()
        sees(".lk-target", "Selected")
        formula = panel.locator(".lk-formula").text_content()

        button("Build up").click()
        sees(".lk-figure", "chosen terms")
        before = panel.locator(PICTURE).get_attribute("src")
        panel.locator(".lk-main .lk-chips button").first.click()
        expect(panel.locator(PICTURE)).not_to_have_attribute("src", before, timeout=90_000)
        assert download(page, button("PDF"))[1].startswith(b"%PDF")

        button("Export").click()
        name, settings = download(page, button("analysis.toml"))
        assert panel.locator(".lk-error").count() == 0
        assert panel.locator("img").count() == 1

        button("Data").click()
        panel.get_by_label("Pseudocount").fill("some")
        page.set_viewport_size({"width": 1280, "height": 500})
        button("Apply").click()
        expect(panel.get_by_role("alert")).to_be_in_viewport(timeout=90_000)

        # The saved notebook names a panel that the restarted kernel no longer has.
        page.evaluate(f"{NOTEBOOK}.context.save()")
        kernel = page.evaluate(f"{NOTEBOOK}.sessionContext.session.kernel.id")
        page.goto("about:blank")
        restart = f"{lab.info['url']}api/kernels/{kernel}/restart?token={lab.info['token']}"
        assert page.request.post(restart).ok
        page.goto(f"{lab.info['url']}?token={lab.info['token']}")
        sees(".lk-about", "my study.csv")

    assert b'"gamma"' in settings
    (saved := tmp_path / "Downloads").mkdir()
    (saved / name).write_bytes(settings)
    options = ["-o", "out", "--targets", target, "--jobs", "1", "--no-reports"]
    outcome = CliRunner().invoke(app, ["run", str(saved / name), *options])
    assert outcome.exit_code == 0, outcome.output
    assert pd.read_csv("out/results.csv")["model"].dropna().tolist() == [formula.strip()]
