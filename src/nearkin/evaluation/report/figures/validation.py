"""Figures of the cross-validation."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, PercentFormatter

from nearkin.evaluation.report import wording
from nearkin.evaluation.report.figures.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    legend,
    nothing,
    number_ticks,
)
from nearkin.evaluation.study import Study
from nearkin.evaluation.validation.comparison import params_label

_MOST_FOLD_POINTS = 30
_MOST_K_TICKS = 12


def plot_k(study: Study, ax: Axes) -> Axes:
    """The cross-validated score against k: each fold, and the mean with error bars."""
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
    best = "most accurate" if study.compared.by_ranking else "best"
    ax.set_xlabel(f"k, the number of neighbours ({best}: {sweep.best_k})")
    _score_axis(study, ax, ax.yaxis)
    legend(ax)
    return ax


def plot_comparison(study: Study, ax: Axes) -> Axes:
    """Each model's cross-validated score with its spread, and its test score."""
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
        label.set_fontweight("bold" if candidate is study.compared.used else "normal")
    ax.set_ylim(len(candidates) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    _score_axis(study, ax, ax.xaxis, ticks=4)
    legend(ax)
    return ax


def plot_learning_curve(study: Study, ax: Axes) -> Axes:
    """Scores against the number of training rows, with bands of one standard deviation."""
    curve = study.curve
    if curve is None:
        return nothing(ax, "Too few rows for a learning curve")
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
    legend(ax)
    return ax


def _labelled_ks(ks: list[int], best: int) -> list[int]:
    """Choose the ks to label, so that labels do not run into each other."""
    gap = np.log(ks[-1] / ks[0]) / (1.7 * _MOST_K_TICKS)
    kept = [best]
    for k in [ks[-1], *ks]:
        if all(abs(np.log(k / other)) > gap * max(2, len(str(k))) / 2 for other in kept):
            kept.append(k)
    return sorted(kept)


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
        number_ticks(axis, ticks)
        axis.set_label_text("RMSE (lower is better)")
    (ax.set_xlim if axis is ax.xaxis else ax.set_ylim)(limits)
    axis.grid(color=GREY, alpha=0.2, lw=0.6)
