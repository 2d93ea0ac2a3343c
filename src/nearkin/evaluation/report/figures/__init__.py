"""The report's figures: which a study has, how large each is, and what it is drawn on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nearkin.evaluation.report.figures import model, rare, validation
from nearkin.evaluation.report.figures.style import GREY
from nearkin.evaluation.study import Study

WIDTH = 4.8  # inches; narrow enough to read when a phone scales it down


class Plot(NamedTuple):
    draw: Callable[[Study, Axes], Axes]
    title: str
    needs_rare_class: bool = False


PLOTS = {
    "predictions": Plot(model.plot_predictions, "Predicted against actual"),
    "k": Plot(validation.plot_k, "Score against k"),
    "comparison": Plot(validation.plot_comparison, "Models compared"),
    "learning_curve": Plot(validation.plot_learning_curve, "Learning curve"),
    "distances": Plot(model.plot_distances, "Distances from test rows to training rows"),
    "weights": Plot(model.plot_weights, "Column weights"),
    "precision_recall": Plot(rare.plot_precision_recall, "Precision against recall", True),
    "calibration": Plot(rare.plot_calibration, "Calibration", True),
}


def names_for(study: Study) -> list[str]:
    return [name for name, plot in PLOTS.items() if study.rare or not plot.needs_rare_class]


def draw(study: Study, name: str, ax: Axes | None) -> Axes:
    """Draw on `ax`, or else on a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot  # It picks a backend, which only a figure on screen needs.

        ax = pyplot.figure(figsize=size_of(study, name), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(color=GREY, labelsize="small")
    return PLOTS[name].draw(study, ax)


def drawn(study: Study, name: str) -> Figure:
    """Draw a figure that pyplot never hears of, so that no window opens and none is kept."""
    figure = Figure(figsize=size_of(study, name), layout="constrained")
    draw(study, name, figure.add_subplot())
    return figure


def size_of(study: Study, name: str) -> tuple[float, float]:
    if name == "comparison":
        return WIDTH, 0.9 + 0.32 * len(study.compared.candidates)
    if name == "weights":
        return WIDTH, min(1 + 0.34 * model.weights_shown(study), 3.4)
    if name == "predictions" and study.confusion is not None:
        classes = len({*study.confusion["actual"], *study.confusion["predicted"]})
        width = float(np.clip(1.2 + 0.29 * classes, WIDTH, 9.6))
        return width, min(1.9 + 0.3 * classes, 0.75 * width)
    return WIDTH, 3.4
