"""The workshop's sliders. Each set redraws one figure."""

from collections.abc import Callable
from math import log
from typing import Any

import ipywidgets as w

from longpkit.core.gp.model.kernels import Periodic, SquaredExponential, Warped
from longpkit.core.gp.model.terms import Model
from longpkit.datasets.proteins import demo_study
from longpkit.plots.priors import plot_prior
from longpkit.plots.style import Plot
from longpkit.plots.teaching import AGES, plot_kernel, plot_learning
from longpkit.widgets.toolkit.pieces import FigureView, Message, field, panel, row, screen_png


def kernel_sliders() -> w.Box:
    """Curves drawn from the `se` kernel, by lengthscale and variance."""
    return _sliders(
        lambda months, variance: plot_kernel(
            SquaredExponential("age"), AGES, months / AGES.std(), variance
        ),
        {"Lengthscale (months)": _slider(12, 1, 60, 1), "Variance": _slider(1, 0.1, 3, 0.1)},
    )


def learning_sliders() -> w.Box:
    """A curve learned from samples, by their number and the assumed lengthscale and noise."""
    return _sliders(
        lambda samples, months, noise: plot_learning(int(samples), months / AGES.std(), noise),
        {
            "Samples": _slider(8, 1, 60, 1),
            "Lengthscale (months)": _slider(12, 1, 60, 1),
            "Assumed noise SD": _slider(0.3, 0.05, 1.5, 0.05),
        },
    )


def warp_sliders() -> w.Box:
    """Curves drawn from the `warped` kernel, by the steepness and centre of its warp."""
    return _sliders(
        lambda steepness, center: plot_kernel(
            Warped("sinceOnset", round(steepness, 2), center), AGES - AGES.mean(), 1
        ),
        {
            "Steepness (per month)": _slider(0.5, 0.05, 2, 0.05),
            "Center (months)": _slider(0, -20, 20, 1),
        },
    )


def period_sliders() -> w.Box:
    """Curves drawn from the `periodic` kernel, by period and lengthscale."""
    return _sliders(
        lambda period, lengthscale: plot_kernel(Periodic("age", period), AGES, lengthscale),
        {"Period (months)": _slider(12, 6, 36, 1), "Lengthscale": _slider(1.5, 0.3, 3, 0.1)},
    )


def prior_sliders() -> w.Box:
    """A log-normal prior for the lengthscale of age, by its median and its width."""
    study = demo_study()

    def draw(months: float, sigma: float) -> Plot:
        mu = round(log(months / study.samples["age"].std()), 2)
        prior = {"family": "log_normal", "mu": mu, "sigma": round(sigma, 2)}
        return plot_prior(study, Model("se(age)", {"lengthscale": prior}), "lengthscale")

    return _sliders(
        draw,
        {"Median (months)": _slider(18, 1, 60, 1), "Width (sigma)": _slider(1.15, 0.1, 2, 0.05)},
    )


def _slider(value: float, least: float, most: float, step: float) -> w.FloatSlider:
    digits = ".0f" if step == 1 else ".2f"
    return w.FloatSlider(
        value, min=least, max=most, step=step, readout_format=digits, continuous_update=False
    )


def _sliders(draw: Callable[..., Plot], sliders: dict[str, w.FloatSlider]) -> w.Box:
    view, message = FigureView(), Message()

    def redraw(*_: Any) -> None:
        view.show(screen_png(draw(*(slider.value for slider in sliders.values()))), "")

    redraw()
    for slider in sliders.values():
        slider.observe(message.guard(redraw), "value")
    return panel(row(*(field(*entry, "lk-wide") for entry in sliders.items())), message, view)
