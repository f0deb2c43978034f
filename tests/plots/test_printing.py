"""Sizes, words, the caller's axes and vector files; and the figures of a whole screen."""

import warnings
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from planted_study import screened
from plots.drawn import artists, assert_legible, dots, lines, words

import longpkit as lk
from longpkit.plots.fonts import FONT, families
from longpkit.plots.raster import pixels
from longpkit.plots.style import render


@pytest.mark.parametrize("kind", ["cumulative", "difference", "variance", "components"])
def test_a_figure_has_the_size_and_the_words_asked_for(fixed, kind):
    figure = fixed.plot(kind, figsize=(3.5, 3), title="Mine", xlabel="across", notes=False)
    assert tuple(figure.get_size_inches()) == (3.5, 3)
    assert figure.texts[0].get_text() == "Mine" and figure.axes[-1].get_xlabel() == "across"
    assert "95%" not in words(figure)
    assert_legible(figure)


@pytest.mark.parametrize("size", [(4.5, 4), (14, 5)])
def test_a_figure_survives_resizing(fixed, size):
    figure = fixed.plot("cumulative")
    figure.set_size_inches(size)
    assert_legible(figure)


def test_one_panel_goes_on_the_callers_axes(fixed):
    figure = Figure(layout="constrained")
    left, right = figure.subplots(1, 2)
    assert fixed.plot("cumulative", ax=left, ylabel="up", names={"placebo": "none"}) is figure
    fixed.plot("variance", ax=right)
    assert dots(left) == pytest.approx(dots(fixed.plot("cumulative").axes[0]))
    assert left.get_ylabel() == "up" and "none" in words(left.get_legend())
    assert {"age*id", "noise"} <= {text.get_text() for text in right.texts}
    with pytest.raises(lk.InputError, match="several panels"):
        fixed.plot("components", ax=left)
    with pytest.raises(lk.InputError, match="inches"):
        fixed.plot("variance", figsize=(900, 600))


def test_vector_files_hold_real_text(fixed, tmp_path):
    figure = fixed.plot("cumulative")
    figure.savefig(tmp_path / "figure.svg")
    texts = {node.text for node in ElementTree.parse(tmp_path / "figure.svg").findall(".//{*}text")}
    assert {"_drug $5$", "age", "20"} <= texts
    assert b"/CIDFontType2" in (pdf := render(figure, "pdf")) and b"/Type3" not in pdf


def test_letters_that_the_usual_font_lacks_come_from_another(fixed):
    assert families("IL-1β") == [FONT] and len(families("の")) == 2  # matplotlib's STIX has it
    with warnings.catch_warnings(action="error"):  # as for a missing glyph
        render(fixed.plot("terms", terms="arm", title="の", names={"placebo": "の"}))


def test_quick_ticks_look_like_matplotlibs(fixed):
    figure = fixed.plot("residuals")
    quick = pixels(figure, 100).astype(int)
    assert_legible(figure)  # which asks for the real ticks
    assert (np.abs(pixels(figure, 100) - quick).max(2) > 60).mean() < 0.002


def test_the_volcano_places_each_finding():
    found = screened()[1]
    (axes,), hits = found.plot("volcano", "arm").axes, found.findings("arm")
    x = hits["size"].where(hits["direction"] != "mixed", hits["peak"])
    assert dots(axes, "findings") == pytest.approx(np.c_[x, -np.log10(hits["p"])])
    assert axes.get_xlabel() == "arm: drug − placebo (log2)"


def test_a_grid_draws_each_target_and_marks_its_clear_times():
    study, found, _ = screened()
    figure = found.plot("targets", "arm", study=study, targets=["Gene20", "P100"], measured=True)
    bump, null = figure.axes
    assert dots(bump)[:, 1] == pytest.approx(study.targets["P20"].to_numpy())
    when = found.when("arm").query("target == 'P20'")[["start", "end"]].to_numpy()
    assert np.array(lines(bump, "clear"))[..., 0] == pytest.approx(when)
    assert not len(lines(null, "clear")) and bump.get_ylabel() == "level (log2)"
    assert_legible(figure)


def test_the_difference_is_marked_where_its_simultaneous_band_is_clear(fixed):
    found = fixed.difference("arm")
    assert (found["margin"] >= 1.96 * found["sd"]).all()
    clear = found["time"][abs(found["mean"]) > found["margin"]].data
    (bar,) = lines(fixed.plot("difference").axes[0], "clear")
    assert bar[:, 0] == pytest.approx([clear.min(), clear.max()])


def test_the_other_figures_of_a_screen():
    found = screened()[1]
    heat = found.plot("heatmap", "arm")
    assert len(artists(heat.axes[-1], "effects")[0].get_array()) == len(found.findings("arm"))
    table = pd.DataFrame({"subjects": [40, 20], "visits": 5, "size": 0.5, "power": [0.9, 0.4]})
    power = found.plot("power", "arm", table=table)
    assert artists(power.axes[0], "power")[0].get_xydata().tolist() == [[20, 0.4], [40, 0.9]]
    for figure in (heat, power, found.plot("patterns", "arm"), found.plot("effects", "arm")):
        assert_legible(figure)
    assert "nothing to draw" in words(found.plot("heatmap", "arm", q=1e-300))
    with pytest.raises(lk.InputError, match="study="):
        found.plot("targets", "arm")


def test_copies_of_the_first_workshop_find_their_figures():
    from longpkit.plots.lessons import plot_learning

    assert len(dots(plot_learning(5, 1.0, 0.3).axes[0])) == 5
