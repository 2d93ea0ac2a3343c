"""Figures of the fitted model."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba

from nearkin.evaluation.report import wording
from nearkin.evaluation.report.figures.style import (
    BLUE,
    GREY,
    ORANGE,
    legend,
    nothing,
    number_ticks,
    plain_labels,
    slant_if_crowded,
    tick_formatter,
)
from nearkin.evaluation.study import Study
from nearkin.messages import may_be_years, number_text, shortened

_NEAR_TO_FAR = LinearSegmentedColormap.from_list(
    "near", ["#ffe9a8", "#3fa7a0", "#23408e", "#0e1533"]
)
MOST_CLASSES = 30
MOST_WEIGHTS = 12
MOST_POINTS = 3000
_MOST_CLASS_TICKS = 10
_LONGEST_CLASS = 20


def plot_distances(study: Study, ax: Axes) -> Axes:
    """The distances from test rows to training rows, both ordered by target."""
    matrix = study.distance_matrix
    # Outliers would wash the picture out.
    nearest, farthest = np.nanquantile(matrix.distances, [0.01, 0.95])
    picture = ax.imshow(
        matrix.distances,
        _NEAR_TO_FAR,
        aspect="auto",
        interpolation="none",
        vmin=nearest,
        vmax=farthest,
    )
    for axis, targets in ((ax.xaxis, matrix.train_targets), (ax.yaxis, matrix.test_targets)):
        places, labels = _class_ticks(targets) if study.target.n_classes else _value_ticks(targets)
        axis.set_ticks(places, labels)
        if axis is ax.xaxis:
            slant_if_crowded(ax, labels)
    name = plain_labels([study.target.name], 24)[0]
    ax.set(xlabel=f"Training rows, by {name}", ylabel="Test rows")
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(picture, ax=ax, label="Distance", aspect=28, pad=0.03)
    bar.ax.yaxis.set_major_formatter(tick_formatter())
    bar.ax.tick_params(color=GREY, labelsize="small")
    bar.ax.spines[:].set_visible(False)
    return ax


def plot_predictions(study: Study, ax: Axes) -> Axes:
    """The confusion matrix for classes; predicted against actual for numbers."""
    if study.confusion is not None:
        return _confusion(study.confusion, ax)
    step = -(-len(study.test_rows) // MOST_POINTS)
    actual = (study.target.values[study.test_rows] * study.target.unit)[::step]
    predicted = study.predictions[::step]
    many = len(actual) > 400
    ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    ax.plot(ends, ends, color=GREY, lw=1, label="a perfect prediction")
    size, alpha = (3, 0.3) if many else (5, 0.6)
    ax.plot(actual, predicted, "o", color=BLUE, ms=size, alpha=alpha, mew=0, label="a test row")
    ax.set(xlabel=f"Actual {plain_labels([study.target.name], 30)[0]}", ylabel="Predicted")
    for axis in (ax.xaxis, ax.yaxis):
        number_ticks(axis, 5)
    ax.grid(color=GREY, alpha=0.2, lw=0.6)
    legend(ax)
    return ax


def plot_weights(study: Study, ax: Axes) -> Axes:
    """The columns with the largest shares of the influence on predictions."""
    names, weights = map(list, wording.by_weight(study)["name", "weight"])
    if not (shown := weights_shown(study)):
        return nothing(ax, "No column changes the predictions")
    names = plain_labels(names[:shown], 24)
    colours = [BLUE] * shown
    if rest := weights[shown:]:
        names = [*names, f"{len(rest):,} more"]
        colours = [*colours, GREY]
        weights = [*weights[:shown], sum(rest)]
    bars = ax.barh(range(len(names)), weights, 0.68, color=colours, tick_label=names)
    ax.bar_label(bars, [f"{weight:.1%}" for weight in weights], padding=4, fontsize="small")
    ax.set(ylim=(len(names) - 0.4, -0.6), xlim=(0, max(weights) * 1.22), xticks=[])
    ax.set_xlabel("Share of the influence", loc="left")
    ax.tick_params(length=0)
    ax.spines["bottom"].set_visible(False)
    return ax


def weights_shown(study: Study) -> int:
    """Count the columns that get a bar. The rest share one, if they are several."""
    weights = wording.by_weight(study)["weight"]
    shown = min(int((weights >= 0.0005).sum()), MOST_WEIGHTS)
    return shown + (len(weights) == shown + 1 > 1)


def _class_ticks(targets: pl.Series) -> tuple[np.ndarray, list[str]]:
    """Put a tick in the middle of each run of one class, but at most one in a stretch."""
    runs = targets.rle().struct.unnest()
    sizes = runs["len"].to_numpy().astype(float)
    middles = sizes.cumsum() - sizes / 2 - 0.5
    stretches = middles // (len(targets) / _MOST_CLASS_TICKS)
    shown = np.flatnonzero(np.diff(stretches, prepend=-1))
    return middles[shown], plain_labels(runs["value"].gather(shown), 14)


def _value_ticks(targets: pl.Series) -> tuple[np.ndarray, list[str]]:
    places = np.unique(np.linspace(0, len(targets) - 1, 5).round().astype(int))
    values = targets.gather(places).to_list()
    if may_be_years(values):
        return places, [f"{value:.0f}" for value in values]
    return places, [number_text(value, short=True) for value in values]


def shortened_classes(study: Study) -> list[tuple[str, str]]:
    """Pair each label that the confusion matrix had to shorten with a fuller one."""
    if study.confusion is None:
        return []
    classes, _ = _named_classes(study.confusion)
    labels = zip(shortened(classes, _LONGEST_CLASS), shortened(classes, 200), strict=True)
    return [(short, whole) for short, whole in labels if short != whole]


def _named_classes(pairs: pl.DataFrame) -> tuple[list[object], bool]:
    """Return the commonest classes, in order, and whether there are others."""
    both = pl.concat(pairs.select(label=side, rows="rows") for side in ("actual", "predicted"))
    totals = both.group_by("label").sum().sort("rows", "label", descending=[True, False])
    return totals["label"][:MOST_CLASSES].sort().to_list(), totals.height > MOST_CLASSES


def _confusion_counts(pairs: pl.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Return the matrix (actual, predicted) and its labels. Rare classes share the last line."""
    classes, has_others = _named_classes(pairs)
    labels = plain_labels(classes, _LONGEST_CLASS) + ["(others)"] * has_others
    places = {label: place for place, label in enumerate(classes)}
    counts = np.zeros((len(labels), len(labels)), int)
    for actual, predicted, rows in pairs.iter_rows():
        counts[places.get(actual, -1), places.get(predicted, -1)] += rows
    return counts, labels


def _confusion(pairs: pl.DataFrame, ax: Axes) -> Axes:
    counts, labels = _confusion_counts(pairs)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    colours = np.where(np.eye(len(labels))[..., None], to_rgba(BLUE), to_rgba(ORANGE))
    if len(labels) > MOST_CLASSES:  # Among the others, right and wrong are not told apart.
        colours[-1, -1] = to_rgba(GREY)
    colours[..., 3] = np.where(counts, 0.1 + 0.5 * shares, 0)
    colours[counts == 0] = to_rgba(GREY, 0.06)
    edges = np.arange(len(labels) + 1) - 0.5
    ax.pcolormesh(edges, edges, colours)
    for actual, predicted in np.argwhere(counts > (0 if len(labels) > 6 else -1)):
        text = f"{counts[actual, predicted]:,}"
        if len(labels) <= 6 and counts[actual].any():
            text += f"\n{shares[actual, predicted]:.0%}"
        size = "medium" if len(labels) <= 4 else "small" if len(labels) <= 8 else "x-small"
        ax.text(predicted, actual, text, ha="center", va="center", size=size, in_layout=False)
    ax.set_xticks(range(len(labels)), labels)
    ax.set_yticks(range(len(labels)), labels)
    slant_if_crowded(ax, labels)
    ax.set(xlabel="Predicted", ylabel="Actual", ylim=edges[[-1, 0]])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax
