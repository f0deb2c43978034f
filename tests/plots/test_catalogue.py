from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import matplotlib.style
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.formatters import DisplayFormatter
from PIL import Image
from plots.conftest import LONG
from plots.drawn import assert_legible, words

import longpkit as lk
from longpkit.errors import InputError
from longpkit.plots.catalogue import KINDS, kinds_for
from longpkit.plots.fonts import shorten, text_width
from longpkit.plots.priors import plot_prior
from longpkit.plots.sheet import numerals
from longpkit.plots.style import compact_png, render
from longpkit.plots.trajectories import plot_trajectories


def picture(png):
    return np.asarray(Image.open(BytesIO(png)).convert("RGB"), int)


def test_every_figure_of_an_awkward_model_is_legible(study, crowded):
    for kind in kinds_for(crowded):
        assert_legible(crowded.plot(kind))
    assert_legible(crowded.plot("cumulative", x=LONG, color=LONG, highlight="S00"))
    assert_legible(plot_trajectories(study, "P$1$_x", color="site"))
    for name in ("month_lengthscale", f"{LONG}_variance", "site_variance", "noise_variance"):
        assert_legible(plot_prior(study, str(crowded.model), name))


def test_levels_too_long_for_their_axis_are_spelled_out_below(crowded):
    figure = crowded.plot(terms=["age", "arm", "site", "bmi", "id"])
    assert [label.get_text() for label in figure.axes[2].get_xticklabels()] == list("ABC")
    assert "site: A = Helsinki University Hospital; B = Oulu; C = Turku." in words(figure)


def test_every_figure_of_a_selection_is_legible(selection):
    for kind in kinds_for(selection):
        assert_legible(selection.plot(kind))


def test_a_model_of_subjects_alone(study):
    result = lk.select(study, "y", {"id": "categorical"})
    assert not {"event", "difference"} & set(kinds_for(result))
    assert "nothing to decide" in words(result.plot("trail"))
    assert_legible(result.plot())


def test_only_kinds_that_apply_are_offered(fixed, selection):
    kinds = set(KINDS) - {"terms", "trajectories", "prior", "responders", "onsets"}
    assert set(kinds_for(fixed)) == kinds - {"trail", "diagnostics"}
    assert set(kinds_for(selection)) == kinds - {"event"}


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("residual", {}, "Did you mean 'residuals'"),
        ("trail", {}, "longpkit.select"),
        ("diagnostics", {}, "method='mcmc'"),
        ("components", {"colour": "sex"}, "It takes .*'color'"),
        ("components", {"terms": []}, "at least one term"),
        ("cumulative", {"terms": ["agee"]}, "Did you mean 'age'"),
        ("cumulative", {"x": "site"}, "needs numbers"),
        ("cumulative", {"color": "Sex"}, "Did you mean 'sex'"),
        ("cumulative", {"highlight": "nobody"}, "no subject"),
        ("event", {"covariate": "age"}, "'since'"),
        ("posterior", {"parameters": "noise_var"}, "noise_variance"),
    ],
)
def test_bad_options_name_the_way_out(fixed, kind, options, message):
    with pytest.raises(InputError, match=message):
        fixed.plot(kind, **options)


def test_a_notebook_shows_a_figure_once(fixed):
    figure = fixed.plot("variance")
    shown, _ = DisplayFormatter().format(figure)
    assert set(shown) == {"text/plain", "image/png"}
    assert figure.canvas.manager is None  # Pyplot would show a figure that it manages again.


@pytest.mark.parametrize("dpi", [100, 150])
def test_the_compact_png_is_the_same_picture_but_smaller(fixed, dpi):
    figure = fixed.plot("cumulative", color="bmi")
    compact, full = compact_png(figure, dpi), render(figure, dpi=dpi)
    assert len(compact) < len(full) / 2
    small, large = picture(compact), picture(full)
    assert small.shape == large.shape
    assert (small[0, 0] == 255).all()
    # Cached text snaps to whole pixels, so compare the ink in patches.
    patches = [Image.fromarray(x.astype(np.uint8)).reduce(dpi // 6) for x in (small, large)]
    assert np.abs(np.subtract(*patches, dtype=int)).max() < 25


def test_threads_and_dark_styles_do_not_change_the_picture(fixed):
    def draw(_):
        return compact_png(fixed.plot("cumulative"))

    expected = draw(0)
    with matplotlib.style.context("dark_background"), ThreadPoolExecutor(3) as pool:
        assert set(pool.map(draw, range(3))) == {expected}


def test_vector_formats(crowded):
    figure = crowded.plot("difference")
    assert b"<svg" in render(figure, "svg")
    assert render(figure, "pdf").startswith(b"%PDF")


@given(st.integers(-9, 9), st.integers(-3000, 3000), st.sampled_from([1, 2, 2.5, 5]))
def test_tick_labels_read_as_their_values(power, first, step):
    places = (first + np.arange(5)) * step * 10.0**power
    read = [float(text.replace("−", "-")) for text in numerals(places)]
    assert read == pytest.approx(places, rel=1e-9, abs=0)


@given(st.text("ab W$_<>\n", max_size=90), st.integers(15, 300))
def test_shortened_text_fits(text, room):
    assert text_width(shorten(text, room, 9), 9) <= room


def test_every_figure_draws_a_baseline_on_a_column_of_text():
    formula = "binary(group) + categorical(id) + constant(group)"
    fit = lk.fit(lk.demo_study(), "SIM0004", formula, method="ccd")
    assert "difference" in kinds_for(fit)
    for kind in [*kinds_for(fit), "cumulative"]:
        assert fit.plot(kind).axes
