"""Keep a full run's results in docs/results, as a data file and a plot."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import timing

FOLDER = Path(__file__).parents[1] / "docs" / "results"
_TICKS = (0.25, 0.5, 0.7, 0.8, 0.9, 1, 1.1, 2, 4, 8, 16, 32, 64, 128, 256)


def save(name: str, rows: Sequence[Mapping[str, object]]) -> None:
    def rounded(value: object) -> object:
        return float(f"{value:.4g}") if isinstance(value, float) else value

    FOLDER.mkdir(exist_ok=True)
    table = [{key: rounded(value) for key, value in row.items()} for row in rows]
    pl.DataFrame(table, infer_schema_length=None).write_csv(FOLDER / f"{name}.csv")


def save_timings(
    name: str, timings: timing.Timings, more: Mapping[str, Mapping[str, object]] | None = None
) -> None:
    """`more` has further columns for each workload."""
    rows = []
    for workload, times in timings.items():
        peer = timing.fastest_peer(times)
        row = {
            "workload": workload,
            "nearkin_seconds": times["nearkin"],
            "fastest_peer": peer,
            "peer_seconds": times[peer],
            "ratio": timing.ratio(times),
        }
        rows.append({**row, **(more[workload] if more else {})})
    save(name, rows)


def plot_speed(name: str, timings: timing.Timings) -> None:
    ratios = {workload: timing.ratio(times) for workload, times in timings.items()}
    slow = {workload for workload, ratio in ratios.items() if ratio < 2}
    plot(name, ratios, slow, "Times as fast as the fastest peer", timing.machine())


def plot(name: str, ratios: Mapping[str, float], marked: set[str], axis: str, title: str) -> None:
    """Draw a bar from 1 to each ratio."""
    from matplotlib.figure import Figure

    names = sorted(ratios, key=ratios.__getitem__)
    values = np.array([ratios[name] for name in names])
    figure = Figure(figsize=(8, 1.2 + 0.15 * len(names)), layout="constrained")
    axes = figure.subplots()
    colours = ["#d1702f" if name in marked else "#33689c" for name in names]
    axes.barh(names, values - 1, left=1, color=colours)
    axes.set(xscale="log", ylim=(-1, len(names)), xlabel=axis, title=title)
    is_wide = values.max() > 2
    ticks = [t for t in _TICKS if 0.9 * min(values.min(), 1) < t < 1.1 * max(values.max(), 1)]
    ticks = [t for t in ticks if not is_wide or np.log2(t).is_integer()]
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.tick_params(axis="y", labelsize=7, length=0)
    axes.grid(axis="x", alpha=0.4)
    figure.savefig(FOLDER / f"{name}.png", dpi=110)
