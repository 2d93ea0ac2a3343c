"""Why a panel answers as it does: the rows behind a prediction, and the columns that matter."""

from functools import partial

import numpy as np
import polars as pl

from nearkin.tables.panel import Ballots, Panel

_MOST_PROBES, _FEWEST_PROBES, _PROBED_CELLS = 500, 32, 20_000


def list_neighbours(panel: Panel, cells: np.ndarray) -> pl.DataFrame:
    """Return a line for each query and neighbour, in the panel's own row numbers and unit."""
    schema = dict.fromkeys(["query", "row"], pl.Int64) | dict.fromkeys(
        ["distance", "weight", "adjustment"], pl.Float64
    )
    parts = [
        pl.DataFrame(
            [
                b.found.spread(b.found.queries),
                b.found.rows,
                b.found.distances,
                b.weights,
                b.adjustments,
            ],
            schema,
            orient="col",
        )
        for b in panel.ballots(cells)
    ]
    return pl.concat([pl.DataFrame(schema=schema), *parts]).sort("query", "distance", "row")


def column_importances(panel: Panel) -> np.ndarray:
    """Share out 1 by how far predictions move, squared, when a column takes another row's value.

    That counts every way in which a column acts: through the distance and through the trend.
    """
    width = panel.probe_cells.shape[1]
    count = int(np.clip(_PROBED_CELLS // width, _FEWEST_PROBES, _MOST_PROBES))
    cells, own = panel.probe_cells[:count], panel.probe_rows[:count]
    if len(cells) == 1:
        return np.zeros(width)
    summary = (
        partial(Ballots.shares, n_classes=panel.n_classes) if panel.n_classes else Ballots.means
    )
    shape = [panel.n_classes] if panel.n_classes else []
    usual = panel.answer(cells, summary, *shape, own=own)
    others, moves = np.roll(cells, 1, axis=0), []  # The probe is in random order.
    step = max(_MOST_PROBES * 4 // len(cells), 1)
    for start in range(0, width, step):
        columns = np.arange(start, min(start + step, width))
        swapped = np.where(columns[:, None, None] == np.arange(width), others, cells)
        answers = panel.answer(
            swapped.reshape(-1, width), summary, *shape, own=np.tile(own, len(columns))
        )
        moves += [((part - usual) ** 2).sum() for part in np.split(answers, len(columns))]
    total = sum(moves)
    return np.array(moves) / total if total > 1e-24 else np.zeros(width)  # Less is rounding.
