"""The panel, driven through its controls without a browser."""

import asyncio
import gc
import re
import threading
import weakref
from html import unescape

import ipywidgets as w
import numpy as np
import pytest
from ipywidgets.widgets.widget import _instances as live_widgets

import longpkit as lk
from longpkit.core.gp.model.prior_families import FAMILIES
from longpkit.widgets.explorer.export import analysis_for
from longpkit.widgets.explorer.tabs import TABS


def test_every_tab_shows_a_figure_or_says_what_would_give_one(small, screened):
    explorer = lk.explore(small)
    bench, pictures = explorer.workbench, {}
    assert "Quick preview (CCD)" in bench.title.value
    bench.tabs.bar.value = "Selection"
    assert "Select covariates" in bench.tabs.figure.caption.value
    bench.select.click()
    assert explorer.result.selected == ["age", "group", "id"]
    for tab, kinds in TABS.items():
        bench.tabs.bar.value = tab
        for kind in kinds:
            bench.tabs.kind.value = kind
            assert not explorer.message.value
            pictures[kind] = bytes(bench.tabs.figure.image.value)
    assert {kind for kind, png in pictures.items() if not png} == {
        "event",
        "responders",
        "onsets",
        "",
    }
    assert len(set(pictures.values())) == len(pictures) - 3


def test_switches_and_menus_reach_the_figure(small):
    tabs = lk.explore(small).workbench.tabs
    tabs.bar.value = "Build up"
    pictures = [tabs.figure.image.value]
    for control, value in [
        (tabs.terms.children[1], False),
        (tabs.menus["color"], 1),
        (tabs.menus["highlight"], 3),
    ]:
        control.value = value
        pictures.append(tabs.figure.image.value)
    assert len(set(map(bytes, pictures))) == 4
    assert tabs.view.switched_off == {"group"}


def test_the_effects_tab_offers_only_what_it_can_draw():
    bench = lk.explore().workbench
    tabs, menu = bench.tabs, bench.tabs.menus["covariate"]
    tabs.bar.value = "Effects"
    assert dict(menu.options).keys() == {"group", "sex"}
    menu.value = "sex"
    assert tabs.view.drawing(bench.state)().axes[0].get_title().startswith("sex ")
    bench.covariates.rows["sex"].use.value = "out"
    assert list(dict(menu.options)) == ["group"] and tabs.figure.image.value
    tabs.kind.value = "event"
    assert list(dict(menu.options)) == ["sinceOnset"] and tabs.figure.image.value


def test_the_effect_is_stated_above_the_figure(small, no_pictures):
    explorer = lk.explore(small)
    bench = explorer.workbench
    parts = bench.box.children[1].children
    assert parts.index(bench.finding) < parts.index(bench.tabs.box)
    for _ in range(2):
        means = small.target(explorer.target).groupby(small.samples["group"]).mean()
        size = re.search(r"case minus group control is (\S+) ", bench.finding.value)[1]
        assert float(size.replace("−", "-")) == pytest.approx(means.diff().iloc[1] * -1, rel=0.25)
        bench.finder.next.click()


def test_every_control_has_a_label(small, no_pictures):
    def controls(box):
        for part in getattr(box, "children", ()):
            yield from controls(part)
        if isinstance(box, w.Dropdown | w.Select | w.Text | w.Checkbox | w.Button | w.ToggleButton):
            yield box

    explorer = lk.explore(small)
    for tab in TABS:
        explorer.workbench.tabs.bar.value = tab
    explorer.pages.value, explorer.pages.value = "Data", "Export"
    assert len(found := list(controls(explorer))) > 60
    assert [control for control in found if not control.description] == []


def test_the_prior_on_view_is_the_one_being_edited(small, no_pictures):
    bench = lk.explore(small).workbench
    bench.tabs.bar.value = "Priors"
    priors = bench.tabs.priors
    for key, value in [("age_lengthscale", "0.77"), ("lengthscale", "0.33")]:
        priors.key.value, priors.family.value = key, "fixed"
        priors.parameters["value"].value = value
        texts = bench.tabs.view.drawing(bench.state)().findobj(lambda x: hasattr(x, "get_text"))
        assert [x for x in texts if "Prior for" in x.get_text() and value in x.get_text()]


def test_settings_survive_another_kernel_and_a_bad_seed(small, no_pictures):
    explorer = lk.explore(small)
    bench = explorer.workbench
    age = bench.covariates.rows["age"]
    age.kernel.value = "warped"
    age.settings["steepness"].value = "0.25"
    age.kernel.value = "se"
    age.kernel.value = "warped"
    assert "steepness=0.25" in str((fit := explorer.fit).model)
    bench.tabs.bar.value = "Selection"
    (seed := bench.tabs.selection.settings["seed"]).value = "1.5"
    assert "whole number" in explorer.message.value
    assert (seed.value, explorer.fit) == ("0", fit)


def test_priors_reach_the_fit(small, no_pictures):
    explorer = lk.explore(small)
    explorer.workbench.tabs.bar.value = "Priors"
    priors = explorer.workbench.tabs.priors
    assert priors.family.options == tuple(FAMILIES)
    priors.key.value = "age_lengthscale"
    priors.family.value = "fixed"
    priors.parameters["value"].value = "0.7"
    np.testing.assert_allclose(explorer.fit.posterior["age_lengthscale"], 0.7)
    priors.reset.click()
    assert explorer.fit.posterior["age_lengthscale"].std() > 0


@pytest.mark.parametrize("words", ["-3", "soon", "nan"])
def test_a_bad_setting_is_refused_in_words_and_put_back(small, no_pictures, words):
    explorer = lk.explore(small)
    age = explorer.workbench.covariates.rows["age"]
    age.kernel.value = "periodic"
    fit, period = explorer.fit, age.settings["period"].value
    age.settings["period"].value = words
    assert "period" in explorer.message.value
    assert (explorer.fit, age.settings["period"].value) == (fit, period)
    age.settings["period"].value = "12"
    assert not explorer.message.value
    assert "periodic(age, period=12)" in str(explorer.fit.model)


@pytest.mark.filterwarnings("ignore::longpkit.DataWarning")
def test_a_target_that_cannot_be_fitted_leaves_no_picture_and_markup_stays_text(small):
    targets = small.targets.set_axis(["<i>x</i>", "<img src=a>", "c"], axis=1)
    targets["<img src=a>"] = 1.0
    samples = small.samples.rename(columns={"group": "<u>g"})
    explorer = lk.explore(lk.Study(samples, targets, subject="id", time="age"))
    bench = explorer.workbench
    assert "&lt;i&gt;x" in bench.title.value
    assert "&lt;u&gt;g" in bench.formula.value
    bench.finder.matches.value = "<img src=a>"
    assert "&lt;img src=a&gt;" in explorer.message.value
    assert "constant" in explorer.message.value
    assert not bench.tabs.figure.image.value
    bench.finder.matches.value = "c"
    assert (explorer.fit.target, explorer.message.value) == ("c", "")


def test_a_slow_result_never_appears_under_the_next_target(small, no_pictures, monkeypatch):
    started, release, returned, select = *(threading.Event() for _ in range(3)), lk.select

    def slow(*arguments, progress, **options):
        result = select(*arguments, **options)
        started.set()
        release.wait(20)
        returned.set()
        return result

    async def until(condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.005)

    async def scenario():
        explorer = lk.explore(small)
        await until(lambda: explorer.workbench)
        bench = explorer.workbench
        bench.select.click()
        await until(started.is_set)
        bench.finder.next.click()
        await until(lambda: bench.state.result)
        release.set()
        await until(returned.is_set)
        await asyncio.sleep(0.2)
        assert (explorer.fit.target, explorer.fit.method) == (small.targets.columns[1], "ccd")

    monkeypatch.setattr(lk, "select", slow, raising=False)
    asyncio.run(scenario())


def test_a_selection_survives_a_look_at_another_target_but_not_a_change(small, no_pictures):
    explorer = lk.explore(small)
    bench = explorer.workbench
    bench.tabs.bar.value = "Selection"
    bench.tabs.selection.method.value = "inclusion"
    bench.tabs.selection.settings["prior_inclusion"].value = "0.1"
    bench.select.click()
    selection = explorer.result
    assert (selection.method, selection.settings["prior_inclusion"]) == ("inclusion", 0.1)
    bench.finder.next.click()
    bench.finder.previous.click()
    assert explorer.result is selection
    bench.covariates.rows["group"].use.value = "force"
    assert explorer.result.method == "ccd"


def test_a_pinned_model_is_compared_on_the_target_in_view(small, no_pictures):
    explorer = lk.explore(small)
    bench = explorer.workbench
    full = explorer.fit.model
    bench.pin.click()
    bench.covariates.rows["group"].use.value = "out"
    bench.finder.next.click()
    pinned = lk.fit(small, explorer.target, full, method="ccd")
    table = bench.tabs.comparison.table.value
    gains = (explorer.fit.scv - pinned.scv).to_series().groupby(small.samples["id"]).sum()
    assert f"{gains.sum():+.1f} ± {gains.sem() * len(gains):.1f}" in table
    assert "The pinned model predicts better" in table
    marked = re.findall("<mark>(.*?)</mark>", unescape(table))
    assert marked == ["binary(group, on='case')", "se(age)*binary(group, on='case')"]


def test_neither_the_method_nor_a_covariate_of_noise_wins_a_comparison(small, no_pictures):
    samples = small.samples.assign(noise=np.random.default_rng(0).normal(size=len(small.samples)))
    bench = lk.explore(lk.Study(samples, small.targets, subject="id", time="age")).workbench
    table = bench.tabs.comparison.table
    bench.pin.click()
    bench.sample.click()
    assert "No clear difference" in table.value and "+0.0 ± 0.0" in table.value
    bench.covariates.rows["noise"].use.value = "out"
    for _ in small.targets:
        assert "No clear difference" in table.value and "(LOO)" in table.value
        bench.finder.next.click()


def test_changes_leave_no_widgets_or_fits_behind(small):
    explorer = lk.explore(small)
    bench = explorer.workbench
    bench.tabs.bar.value = "Build up"
    fits, counts = [], []
    for _ in range(2):
        for kernel in ("warped", "se"):
            bench.covariates.rows["age"].kernel.value = kernel
            bench.finder.next.click()
            fits.append(weakref.ref(explorer.fit))
        counts.append(len(live_widgets))
    gc.collect()
    assert counts[0] == counts[1]
    assert [fit() for fit in fits if fit()] == [explorer.fit]


def test_responders_and_an_onset_are_set_drawn_and_exported(tmp_path):
    study = lk.simulate_study(
        1, effect_share=1, kinds=("step",), effect_size=5, subjects=12, visits=5
    )
    explorer = lk.explore(study)
    event = explorer.workbench.covariates.rows["sinceOnset"]
    event.settings["heterogeneous"].value = "yes"
    event.settings["onset"].value = "Around 6"
    assert len(explorer.fit.responders) == len(explorer.fit.onsets) == 6
    assert event.settings["mask"].disabled
    assert "not tested in this model" in explorer.workbench.finding.value
    for slip in ("after 3", "6 months", "-3"):
        event.settings["onset"].value = slip
        assert "before 15" in explorer.message.value
    assert event.settings["onset"].value == "around 6"
    (tabs := explorer.workbench.tabs).bar.value = "Effects"
    for kind in ("responders", "onsets"):
        tabs.kind.value = kind
        assert bytes(tabs.figure.image.value).startswith(b"\x89PNG")
    files = lk.Analysis(subject="id", time="age", samples="data.csv")
    written = analysis_for(files, explorer.workbench.state.choices).to_toml()
    (tmp_path / "analysis.toml").write_text(written, encoding="utf-8")
    table = lk.read_analysis(tmp_path / "analysis.toml").covariates["sinceOnset"]
    assert (table["heterogeneous"], table["onset"]) == (True, {"around": 6})
