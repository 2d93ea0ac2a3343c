"""The report's figures. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from nearkin.evaluation.report import wording
from nearkin.evaluation.study import Study
from nearkin.evaluation.validation.comparison import params_label
from nearkin.messages import clipped, number_text

# The page's style sheet finds these colours by value, to change them in dark mode.
BLUE = "#2563c9"
ORANGE = "#d9730d"
GREEN = "#178a6a"
GREY = "#7b8494"
_NEAR_TO_FAR = LinearSegmentedColormap.from_list(
    "near", ["#ffe9a8", "#3fa7a0", "#23408e", "#0e1533"]
)
WIDTH = 4.8  # inches; narrow enough to read when a phone scales it down
MOST_CLASSES = 30
MOST_WEIGHTS = 12
MOST_POINTS = 3000
_LONGEST_LABEL = 200
_MOST_FOLD_POINTS = 30
_MOST_K_TICKS = 12
_MOST_CLASS_TICKS = 10


def plot_k(study: Study, ax: Axes | None = None) -> Axes:
    """The cross-validated score against k: each fold, and the mean with error bars."""
    ax = _axes(study, "k", ax)
    sweep = study.compared.sweep
    ks = np.array(sweep.ks, float)
    for (name, scores), colour in zip(
        sweep.by_weights.items(), (BLUE, ORANGE, GREEN), strict=False
    ):
        means = [score.mean for score in scores]
        if name != sweep.weights:
            ax.plot(ks, means, "--", color=colour, lw=1.3, label=f"{name}, mean")
            continue
        spreads = np.nan_to_num([score.spread for score in scores], posinf=0)
        ax.errorbar(ks, means, spreads, color=colour, lw=1, capsize=2.5, fmt="none")
        ax.plot(ks, means, "o-", color=colour, ms=4, lw=1.8, zorder=3, label=f"{name}, mean")
        if not study.leave_one_out:
            folds = sweep.scores[:, :_MOST_FOLD_POINTS]
            beside = np.repeat(ks * 1.045, folds.shape[1])
            ax.plot(beside, folds.ravel(), ".", color=GREY, ms=4.5, alpha=0.6, label="one fold")
    ax.plot(sweep.best_k, sweep.best.mean, "o", ms=11, mfc="none", mec=BLUE, mew=1.3)
    ax.set_xscale("log")
    ticks = _labelled_ks(sweep.ks, sweep.best_k)
    ax.set_xticks(ticks, list(map(str, ticks)))
    ax.minorticks_off()
    ax.set_xlabel(f"k, the number of neighbours (best: {sweep.best_k})")
    _score_axis(study, ax, ax.yaxis)
    _legend(ax)
    return ax


def plot_comparison(study: Study, ax: Axes | None = None) -> Axes:
    """Each model's cross-validated score with its spread, and its test score."""
    ax = _axes(study, "comparison", ax)
    candidates = list(study.compared.candidates.values())
    places = np.arange(len(candidates))
    means, spreads, tests = np.transpose(
        [(c.validation.mean, c.validation.spread, c.test) for c in candidates]
    )
    spreads = np.nan_to_num(spreads, posinf=0)
    ax.errorbar(means, places - 0.12, xerr=spreads, color=BLUE, lw=1.3, capsize=2.5, fmt="none")
    ax.plot(means, places - 0.12, "o", color=BLUE, ms=5, label=wording.folds_name(study))
    ax.plot(tests, places + 0.2, "D", color=ORANGE, ms=4.5, label="test rows")
    ax.set_yticks(places, [c.label for c in candidates])
    for label, candidate in zip(ax.get_yticklabels(), candidates, strict=True):
        label.set_fontweight("bold" if candidate is study.compared.chosen else "normal")
    ax.set_ylim(len(candidates) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    _score_axis(study, ax, ax.xaxis, ticks=4)
    _legend(ax)
    return ax


def plot_learning_curve(study: Study, ax: Axes | None = None) -> Axes:
    """Scores against the number of training rows, with bands of one standard deviation."""
    ax = _axes(study, "learning_curve", ax)
    curve = study.curve
    if curve is None:
        return _nothing(ax, "Too few rows for a learning curve")
    for scores, colour, style, label in (
        (curve.validation, BLUE, "o-", "validation"),
        (curve.train_left_out, GREEN, "--", "train, left out"),
        (curve.train, ORANGE, "s-", "train"),
    ):
        unit = study.target.unit
        means = scores.mean(axis=1)
        spreads = (scores / unit).std(axis=1, ddof=1) * unit
        ax.fill_between(
            curve.sizes, means - spreads, means + spreads, color=colour, alpha=0.13, lw=0
        )
        ax.plot(curve.sizes, means, style, color=colour, ms=4, lw=1.6, label=label)
    ax.set_xticks(curve.sizes, [f"{size:,}" for size in curve.sizes])
    ax.set_xlabel(f"Training rows ({params_label(study.compared.params)})")
    _score_axis(study, ax, ax.yaxis)
    _legend(ax)
    return ax


def plot_distances(study: Study, ax: Axes | None = None) -> Axes:
    """The distances from test rows to training rows, both ordered by target."""
    ax = _axes(study, "distances", ax)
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
            _slant_if_crowded(ax, labels)
    name = _labels([study.target.name], 24)[0]
    ax.set(xlabel=f"Training rows, by {name}", ylabel="Test rows")
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(picture, ax=ax, label="Distance", aspect=28, pad=0.03)
    bar.ax.yaxis.set_major_formatter(_tick_formatter())
    bar.ax.tick_params(color=GREY, labelsize="small")
    bar.ax.spines[:].set_visible(False)
    return ax


def plot_predictions(study: Study, ax: Axes | None = None) -> Axes:
    """The confusion matrix for classes; predicted against actual for numbers."""
    ax = _axes(study, "predictions", ax)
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
    ax.set(xlabel=f"Actual {_labels([study.target.name], 30)[0]}", ylabel="Predicted")
    for axis in (ax.xaxis, ax.yaxis):
        _number_ticks(axis, 5)
    ax.grid(color=GREY, alpha=0.2, lw=0.6)
    _legend(ax)
    return ax


def plot_weights(study: Study, ax: Axes | None = None) -> Axes:
    """The columns with the largest shares of the influence on predictions."""
    ax = _axes(study, "weights", ax)
    names, weights = map(list, wording.by_weight(study)["name", "weight"])
    if not (shown := _weights_shown(study)):
        return _nothing(ax, "No column changes the predictions")
    names = _labels(names[:shown], 24)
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


class Plot(NamedTuple):
    draw: Callable[[Study, Axes | None], Axes]
    title: str


PLOTS = {
    "predictions": Plot(plot_predictions, "Predicted against actual"),
    "k": Plot(plot_k, "Score against k"),
    "comparison": Plot(plot_comparison, "Models compared"),
    "learning_curve": Plot(plot_learning_curve, "Learning curve"),
    "distances": Plot(plot_distances, "Distances from test rows to training rows"),
    "weights": Plot(plot_weights, "Column weights"),
}


def drawn(study: Study, name: str) -> Figure:
    """Draw a figure that pyplot never hears of, so that no window opens and none is kept."""
    figure = Figure(figsize=size_of(study, name), layout="constrained")
    PLOTS[name].draw(study, figure.add_subplot())
    return figure


def size_of(study: Study, name: str) -> tuple[float, float]:
    if name == "comparison":
        return WIDTH, 0.9 + 0.32 * len(study.compared.candidates)
    if name == "weights":
        return WIDTH, min(1 + 0.34 * _weights_shown(study), 3.4)
    if name == "predictions" and study.confusion is not None:
        classes = len({*study.confusion["actual"], *study.confusion["predicted"]})
        width = float(np.clip(1.2 + 0.29 * classes, WIDTH, 9.6))
        return width, min(1.9 + 0.3 * classes, 0.75 * width)
    return WIDTH, 3.4


def _weights_shown(study: Study) -> int:
    """Count the columns that get a bar. The rest share one, if they are several."""
    weights = wording.by_weight(study)["weight"]
    shown = min(int((weights >= 0.0005).sum()), MOST_WEIGHTS)
    return shown + (len(weights) == shown + 1 > 1)


def _axes(study: Study, name: str, ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # It picks a backend, which only a figure on screen needs.

        ax = pyplot.figure(figsize=size_of(study, name), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(color=GREY, labelsize="small")
    return ax


def _class_ticks(targets: pl.Series) -> tuple[np.ndarray, list[str]]:
    """Put a tick in the middle of each run of one class, but at most one in a stretch."""
    runs = targets.rle().struct.unnest()
    sizes = runs["len"].to_numpy().astype(float)
    middles = sizes.cumsum() - sizes / 2 - 0.5
    stretches = middles // (len(targets) / _MOST_CLASS_TICKS)
    shown = np.flatnonzero(np.diff(stretches, prepend=-1))
    return middles[shown], _labels(runs["value"].gather(shown), 14)


def _value_ticks(targets: pl.Series) -> tuple[np.ndarray, list[str]]:
    places = np.unique(np.linspace(0, len(targets) - 1, 5).round().astype(int))
    return places, [number_text(value, short=True) for value in targets.gather(places)]


def _confusion_counts(pairs: pl.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Return the matrix (actual, predicted) and its labels. Rare classes share the last line."""
    both = pl.concat(pairs.select(label=side, rows="rows") for side in ("actual", "predicted"))
    totals = both.group_by("label").sum().sort("rows", "label", descending=[True, False])
    classes = totals["label"][:MOST_CLASSES].sort().to_list()
    labels = _labels(classes, 20) + ["(others)"] * (totals.height > MOST_CLASSES)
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
    _slant_if_crowded(ax, labels)
    ax.set(xlabel="Predicted", ylabel="Actual", ylim=edges[[-1, 0]])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def _labels(values: Iterable[object], most: int) -> list[str]:
    """Matplotlib would read a user's dollar signs as the marks of a formula."""
    texts = (clipped(value, _LONGEST_LABEL) for value in values)
    # Names that differ often differ at the end, so it is the middle that goes.
    short = (t if len(t) <= most else f"{t[: most - 7]}…{t[-6:]}" for t in texts)
    return [text.replace("$", r"\$") for text in short]


def _slant_if_crowded(ax: Axes, labels: Sequence[str]) -> None:
    if (longest := max(map(len, labels))) > 3 and longest * len(labels) > 40:
        for label in ax.get_xticklabels():
            label.set(rotation=40, rotation_mode="anchor", horizontalalignment="right")


def _labelled_ks(ks: list[int], best: int) -> list[int]:
    """Choose the ks to label, so that labels do not run into each other."""
    gap = np.log(ks[-1] / ks[0]) / (1.7 * _MOST_K_TICKS)
    kept = [best]
    for k in [ks[-1], *ks]:
        if all(abs(np.log(k / other)) > gap * max(2, len(str(k))) / 2 for other in kept):
            kept.append(k)
    return sorted(kept)


def _tick_formatter() -> FuncFormatter:
    return FuncFormatter(lambda value, _position: number_text(value, short=True))


def _number_ticks(axis: Axis, most: int) -> None:
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10]))
    low, high = sorted(axis.get_view_interval())
    if high - low > 0.01 * max(abs(low), abs(high)):  # or four digits would not tell ticks apart
        axis.set_major_formatter(_tick_formatter())


def _score_axis(study: Study, ax: Axes, axis: Axis, ticks: int = 6) -> None:
    low, high = axis.get_view_interval()
    if study.target.n_classes:
        margin = max(0.03 * (high - low), 0.001)
        limits = max(low, -margin), min(high, 1 + margin)
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(PercentFormatter(1, decimals=0 if high - low > 0.06 else None))
        axis.set_label_text("Accuracy")
    else:
        limits = max(low, -0.03 * high), high
        _number_ticks(axis, ticks)
        axis.set_label_text("RMSE (lower is better)")
    (ax.set_xlim if axis is ax.xaxis else ax.set_ylim)(limits)
    axis.grid(color=GREY, alpha=0.2, lw=0.6)


def _legend(ax: Axes) -> None:
    ax.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=3 if len(ax.get_legend_handles_labels()[1]) < 4 else 2,
        frameon=False,
        fontsize="small",
        borderaxespad=0,
        columnspacing=1.1,
        handlelength=1.6,
        handletextpad=0.5,
    )


def _nothing(ax: Axes, reason: str) -> Axes:
    ax.text(0.5, 0.5, reason, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set_axis_off()
    return ax
