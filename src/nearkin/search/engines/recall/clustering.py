"""Cells that follow the rows: k-means finds their centres, and a tree of boxes joins them."""

from collections import deque

import numpy as np

from nearkin.search.engines.cpu import CpuEngine
from nearkin.search.engines.packing import PackedRows, draw_sample, fill_cells
from nearkin.search.inputs import kernel_rows
from nearkin.search.kernels.simd.spans import aligned
from nearkin.search.kernels.tree import kdtree
from nearkin.search.kernels.tree.centres import add_means
from nearkin.search.metrics import Metric, find_metric
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.threads import Threads

_CELL_ROWS = 192  # Coding a query for a cell takes about as long as scanning so many rows.
_SAMPLED_PER_CELL = 32
_ROUNDS = 4
_SAMPLED_FOR_UNIT = 64


def pack_in_clusters(points: np.ndarray, metric: Metric, threads: Threads) -> PackedRows:
    """Copy and code checked rows, each in the cell of its nearest centre."""
    # The greatest product would send nearly all rows to the few longest centres.
    grouping = (
        find_metric("euclidean", points.shape[1], {}, sparse=False) if metric.signed else metric
    )
    centres = _k_means(points, grouping, threads)
    homes = _nearest_centres(points, centres, grouping, threads)
    used = np.flatnonzero(np.bincount(homes))
    nodes, cell_table, order = _join(centres[used])
    cell_of_centre = np.zeros(len(centres), np.int32)
    cell_of_centre[used[order]] = np.arange(len(used))
    space, _ = draw_sample(points, metric, _SAMPLED_FOR_UNIT)
    home_cells = cell_of_centre[homes]
    packed = fill_cells(points, metric.filter, space, nodes, cell_table, home_cells, threads)
    return packed._replace(centres=centres[used[order]])


def _nearest_centres(
    rows: np.ndarray, centres: np.ndarray, metric: Metric, threads: Threads
) -> np.ndarray:
    engine = CpuEngine(centres, metric, threads)
    return engine.search(rows, len(rows), 1, RunContext(threads, None))[1][:, 0]


def _k_means(points: np.ndarray, metric: Metric, threads: Threads) -> np.ndarray:
    n_rows, width = points.shape
    # Larger cells for many rows keep down the cost of ranking the centres.
    n_cells = int(min(n_rows / _CELL_ROWS, 3 * n_rows**0.5))
    sample = points[np.random.default_rng(0).choice(n_rows, n_cells * _SAMPLED_PER_CELL, False)]
    centres = sample[:n_cells]
    space = metric.space(width)
    for _ in range(_ROUNDS):
        homes = _nearest_centres(sample, centres, metric, threads)
        _, homes, sizes = np.unique(homes, return_inverse=True, return_counts=True)
        means = np.zeros((len(sizes), space.stride))
        add_means(kernel_rows(sample), space, homes, 1 / sizes, means, aligned(space.stride))
        precision = np.finfo(np.result_type(points.dtype, np.float32))
        centres = means[:, :width].clip(precision.min, precision.max).astype(precision.dtype)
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
