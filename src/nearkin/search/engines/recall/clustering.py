"""Cells that follow the rows: k-means finds their centres, and a tree of boxes joins them."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from nearkin.search.engines.packing import PackedRows, draw_sample, fill_cells
from nearkin.search.engines.projected.axes import choose_projection
from nearkin.search.engines.projected.packing import PROJECTED, fill_with_screen, projected_rows
from nearkin.search.engines.recall.ranking import as_centres, nearest_centres
from nearkin.search.inputs import kernel_rows
from nearkin.search.kernels.rows import MetricSpace
from nearkin.search.kernels.simd.spans import aligned
from nearkin.search.kernels.tree import kdtree
from nearkin.search.kernels.tree.centres import add_means
from nearkin.search.metrics import Metric
from nearkin.search.runtime.threads import Threads

_CELL_ROWS = 192  # Coding a query for a cell takes about as long as scanning so many rows.
_SAMPLED_PER_CELL = 32
_ROUNDS = 4
_SAMPLED_FOR_UNIT = 64
_WIDEST_SCREEN = 0.35  # Of the columns. A wider one rules out too little in the nearest cells.

_Placing = Callable[[np.ndarray], np.ndarray]  # Gives the centres of cells with these means.


def pack_in_clusters(points: np.ndarray, metric: Metric, threads: Threads) -> PackedRows:
    """Copy and code checked rows, each in the cell of its nearest centre."""
    chosen = choose_projection(points, metric, threads)
    if chosen and chosen[1].width <= _WIDEST_SCREEN * points.shape[1]:
        projected = projected_rows(points, metric, *chosen, ("points", 0), threads)
        space = PROJECTED.space(projected.shape[1])
        centres, nodes, cell_table, homes = _cluster(projected, space, _on_the_axes, threads)
        packed = fill_with_screen(
            points, metric, chosen, projected, nodes, cell_table, homes, threads
        )
    else:
        space, _ = draw_sample(points, metric, _SAMPLED_FOR_UNIT)
        place = partial(_on_sphere, space.unit) if metric.prepare else np.asarray
        centres, nodes, cell_table, homes = _cluster(points, space, place, threads)
        packed = fill_cells(points, metric.filter, space, nodes, cell_table, homes, threads)
    return packed._replace(centres=centres)


def _on_the_axes(means: np.ndarray) -> np.ndarray:
    """The length of what the axes leave out bounds distances, but says little about nearness."""
    return means * (np.arange(means.shape[1]) < means.shape[1] - 1)


def _on_sphere(radius: float, means: np.ndarray) -> np.ndarray:
    """For cosine. A loose cell has a short mean, which would be too near to every query."""
    lengths = np.linalg.norm(means, axis=1, keepdims=True)
    return means * (radius / np.where(lengths > 0, lengths, 1))


def _cluster(
    rows: np.ndarray, space: MetricSpace, place: _Placing, threads: Threads
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's centre, the tree's nodes and cells, and each row's cell."""
    centres = _k_means(rows, space, place, threads)
    homes = _nearest(rows, space, centres, threads)
    used = np.flatnonzero(np.bincount(homes))
    nodes, cell_table, order = _join(centres[used])
    cell_of_centre = np.zeros(len(centres), np.int32)
    cell_of_centre[used[order]] = np.arange(len(used))
    return centres[used[order]], nodes, cell_table, cell_of_centre[homes]


def _nearest(
    rows: np.ndarray, space: MetricSpace, centres: np.ndarray, threads: Threads
) -> np.ndarray:
    # Under dot too: the greatest product would send nearly all rows to the few longest centres.
    known = as_centres(centres, space, None, by_product=False)
    return nearest_centres(rows, space, known, 1, threads).cells[:, 0]


def _means(rows: np.ndarray, space: MetricSpace, homes: np.ndarray) -> np.ndarray:
    """The mean of the rows in each cell that has any, in the filter's coordinates."""
    _, homes, sizes = np.unique(homes, return_inverse=True, return_counts=True)
    means = np.zeros((len(sizes), space.stride))
    add_means(kernel_rows(rows), space, homes, 1 / sizes, means, aligned(2 * space.stride))
    return means[:, : space.width]


def _k_means(rows: np.ndarray, space: MetricSpace, place: _Placing, threads: Threads) -> np.ndarray:
    n_rows = len(rows)
    # Larger cells for many rows keep down the cost of ranking the centres.
    n_cells = int(min(n_rows / _CELL_ROWS, 2 * n_rows**0.5))
    sample = rows[np.random.default_rng(0).choice(n_rows, n_cells * _SAMPLED_PER_CELL, False)]
    centres = place(_means(sample[:n_cells], space, np.arange(n_cells)))
    for _ in range(_ROUNDS):
        centres = place(_means(sample, space, _nearest(sample, space, centres, threads)))
    return centres


def _join(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A tree's nodes and cells, and the centre of each cell. Near centres stay side by side."""
    nodes = np.zeros(2 * len(centres) - 1, kdtree.NODE)
    cell_table = np.zeros(len(centres), kdtree.CELL)
    order = np.arange(len(centres))
    waiting = deque([(-1, 0, len(centres))])  # Of (parent, first, end), by node number.
    for number in range(len(nodes)):
        parent, first, end = waiting.popleft()
        if end - first == 1:
            nodes[number] = np.inf, 0, number, parent, first, end
            cell_table["node"][first] = number
            continue
        own = centres[order[first:end]]
        widest = (own.max(axis=0) / 2 - own.min(axis=0) / 2).argmax()
        order[first:end] = order[first:end][own[:, widest].argsort(kind="stable")]
        nodes[number] = kdtree.NO_SPLIT, 0, number + len(waiting) + 1, parent, first, end
        middle = (first + end) // 2
        waiting += [(number, first, middle), (number, middle, end)]
    return nodes, cell_table, order
