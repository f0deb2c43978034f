"""The workshop's command, sliders and figures. `.ci/check_notebooks.py` executes the notebooks."""

import ipywidgets as w
import nbformat
import numpy as np
import pytest
from typer.testing import CliRunner

import longpkit as lk
from longpkit.cli import app
from longpkit.core.comparison import bootstrapped, score_gains, winning_share
from longpkit.core.gp.model.kernels import Periodic, Warped
from longpkit.files import bundled
from longpkit.plots.teaching import AGES, plot_kernel, plot_learning
from longpkit.widgets import lessons

NOTEBOOKS = sorted(bundled("notebooks").glob("*.ipynb"))


def test_the_command_copies_what_is_missing_and_keeps_the_rest(tmp_path):
    folder = tmp_path / "mes leçons" / "day 1"
    assert CliRunner().invoke(app, ["workshop", str(folder)]).exit_code == 0
    first, second, *others = sorted(folder.iterdir())
    assert len(others) == 4
    first.write_bytes(b"my answers")
    second.unlink()
    again = CliRunner().invoke(app, ["workshop", str(folder)])
    assert f"Kept your {first.name}" in again.output and f"Wrote {second.name}" in again.output
    assert first.read_bytes() == b"my answers"
    assert second.read_bytes() == NOTEBOOKS[1].read_bytes()
    assert "is a file" in str(CliRunner().invoke(app, ["workshop", str(first)]).exception)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_goals_folded_solutions_and_no_outputs(path):
    cells = nbformat.read(path, 4).cells
    assert "**Goals.**" in cells[0].source
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)
    solutions = [cell for cell in cells if "solution" in cell.metadata.get("tags", [])]
    assert len(solutions) == sum(cell.source.startswith("### Exercise") for cell in cells) > 0
    assert all(cell.metadata.jupyter.source_hidden for cell in solutions)


def within(widget, kind):
    children = getattr(widget, "children", ())
    return [widget] if isinstance(widget, kind) else [x for c in children for x in within(c, kind)]


@pytest.mark.parametrize("name", ["kernel", "learning", "warp", "period", "prior"])
def test_each_slider_redraws_at_both_ends(name):
    panel = getattr(lessons, f"{name}_sliders")()
    (image,), sliders = within(panel, w.Image), within(panel, w.FloatSlider)
    assert sliders
    for slider in sliders:
        for end in (slider.min, slider.max):
            before, slider.value = bytes(image.value), end
            assert bytes(image.value) != before


def drawn(figure, gid):
    (artist,) = figure.findobj(lambda artist: artist.get_gid() == gid)
    return artist


def test_periodic_draws_repeat_and_warped_draws_level_off():
    for curve in drawn(plot_kernel(Periodic("age", 12), AGES, 1), "draws").get_segments():
        np.testing.assert_allclose(curve[36:, 1], curve[:-36, 1], atol=1e-4)  # 3 points a month
    for curve in drawn(plot_kernel(Warped("t", 1, 30), AGES, 1), "draws").get_segments():
        assert np.ptp(curve[:45, 1]) < 0.01 < np.ptp(curve[75:105, 1])


def test_enough_samples_recover_the_curve_unless_it_is_too_stiff():
    def error(lengthscale):
        figure = plot_learning(60, lengthscale, 0.3)
        return np.std(drawn(figure, "mean").get_ydata() - drawn(figure, "truth").get_ydata())

    assert error(0.6) < 0.15 and error(3) > 0.4


def test_gains_add_up_by_subject_and_need_one_target():
    study = lk.demo_study()
    old = lk.fit(study, "SIM0007", "categorical(id)", method="ccd")
    new = lk.fit(study, "SIM0007", "categorical(id) + se(age)", method="ccd")
    by_subject = (new.scv - old.scv).to_series().groupby(study.samples["id"]).sum()
    np.testing.assert_allclose(np.sort(score_gains(old, new, "scv")), np.sort(by_subject))
    assert winning_share(bootstrapped(score_gains(old, new, "loo"))) > 0.99
    with pytest.raises(lk.InputError, match="different data"):
        score_gains(old, lk.fit(study, "SIM0008", "categorical(id)", method="ccd"), "loo")
