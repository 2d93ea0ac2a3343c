"""Figures of the first rare class, on the test rows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from nearkin.evaluation.report.figures.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    legend,
    nothing,
    plain_labels,
)
from nearkin.evaluation.scores import wilson_interval
from nearkin.evaluation.study import Study

_MOST_STEPS = 500


def plot_precision_recall(study: Study, ax: Axes) -> Axes:
    """Precision against recall at every threshold, with the model's own point."""
    rare = study.rare
    if rare is None or not rare.ranking.n_positives:
        return _no_rows(study, ax)
    precision, recall = rare.ranking.precision_recall()
    ends = np.flatnonzero(rare.ranking.positives)  # Between these, recall does not change.
    ends = ends[np.unique(np.linspace(0, len(ends) - 1, _MOST_STEPS).round().astype(int))]
    steps = np.append(0, recall[ends]), np.append(precision[ends[0]], precision[ends])
    ax.plot(*steps, drawstyle="steps-pre", color=BLUE, lw=1.6, label="every threshold")
    ax.axhline(rare.ranking.is_positive.mean(), color=GREY, lw=1, ls="--", label="chance")
    if (own := rare.first)["precision"] is not None:
        ax.plot(own["recall"], own["precision"], "o", color=GREEN, ms=7, label="this model")
    if (suggested := rare.threshold) and suggested.precision is not None:
        label = f"threshold {suggested.value:g}"
        ax.plot(suggested.recall or 0, suggested.precision, "D", color=ORANGE, ms=6, label=label)
    ax.set(xlabel=f"Recall of {_name(rare.first)}", ylabel="Precision")
    return _shares_up_to(1, ax)


def plot_calibration(study: Study, ax: Axes) -> Axes:
    """How often the class occurs among rows of like probability, with 95% intervals."""
    rare = study.rare
    if rare is None or not rare.ranking.n_positives:
        return _no_rows(study, ax)
    predicted, actual, rows = rare.ranking.calibration()
    bounds = [wilson_interval(share, 0, n) for share, n in zip(actual, rows, strict=True)]
    low, high = np.transpose(bounds)
    top = min(1.05 * max(predicted.max(), high.max()), 1)
    ax.plot([0, top], [0, top], color=GREY, lw=1, ls="--", label="perfect")
    ax.vlines(predicted, low, high, color=BLUE, lw=1)
    ax.plot(predicted, actual, "o-", color=BLUE, ms=4, lw=1.4, label="test rows")
    ax.set(xlabel=f"Predicted probability of {_name(rare.first)}", ylabel="Actual share")
    return _shares_up_to(top, ax)


def _name(line: dict[str, object]) -> str:
    return f"'{plain_labels([line['class']], 24)[0]}'"


def _no_rows(study: Study, ax: Axes) -> Axes:
    if study.rare is None:
        return nothing(ax, "No class is rare")
    return nothing(ax, f"No test row is {_name(study.rare.first)}")


def _shares_up_to(top: float, ax: Axes) -> Axes:
    limits = (-0.02 * top, 1.02 * top)
    ax.set(xlim=limits, ylim=limits)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(PercentFormatter(1, decimals=0 if top > 0.06 else None))
    ax.grid(color=GREY, alpha=0.2, lw=0.6)
    legend(ax)
    return ax
