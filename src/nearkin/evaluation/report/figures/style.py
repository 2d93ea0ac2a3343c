"""The colours, labels, ticks and legends that the figures share."""

from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator

from nearkin.messages import may_be_years, number_text, shortened

# The page's style sheet finds these colours by value, to change them in dark mode.
BLUE = "#2563c9"
ORANGE = "#d9730d"
GREEN = "#178a6a"
GREY = "#7b8494"


def plain_labels(values: Iterable[object], most: int) -> list[str]:
    """Matplotlib would read a user's dollar signs as the marks of a formula."""
    return [text.replace("$", r"\$") for text in shortened(values, most)]


def slant_if_crowded(ax: Axes, labels: Sequence[str]) -> None:
    if (longest := max(map(len, labels))) > 3 and longest * len(labels) > 40:
        for label in ax.get_xticklabels():
            label.set(rotation=40, rotation_mode="anchor", horizontalalignment="right")


def tick_formatter() -> FuncFormatter:
    return FuncFormatter(lambda value, _position: number_text(value, short=True))


def number_ticks(axis: Axis, most: int) -> None:
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10]))
    low, high = sorted(axis.get_view_interval())
    are_apart = high - low > 0.01 * max(abs(low), abs(high))  # as far as four digits tell
    if are_apart and not may_be_years([low, high]):
        axis.set_major_formatter(tick_formatter())


def legend(ax: Axes) -> None:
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


def nothing(ax: Axes, reason: str) -> Axes:
    ax.text(0.5, 0.5, reason, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set_axis_off()
    return ax
