"""Build the dense searcher's data: grow a tree, send the rows to its cells, and code them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.search.arrays import Matrix
from nearkin.search.inputs import as_storable, kernel_rows, refuse_faults
from nearkin.search.kernels.bounds.projection import Projection
from nearkin.search.kernels.bounds.protocol import BoundFilter
from nearkin.search.kernels.rows import MetricSpace, Rows
from nearkin.search.kernels.simd.spans import aligned
from nearkin.search.kernels.tree import cells, kdtree
from nearkin.search.metrics import Metric
from nearkin.search.runtime.threads import Threads, run_over

_SAMPLED_PER_CELL = 16


class Screen(NamedTuple):
    """The rows again, projected: a tree with the same cells, and blocks with the same lanes."""

    projection: Projection
    tree: kdtree.Tree


class PackedRows(NamedTuple):
    stored: np.ndarray  # The rows, cell by cell.
    tree: kdtree.Tree
    bound_filter: BoundFilter  # The filter that they are coded for.
    space: MetricSpace
    distinct: int  # How many of the rows differ.
    centres: np.ndarray | None = None  # Of the cells, if k-means made them.
    screen: Screen | None = None


def packing_cost(shape: tuple[int, int]) -> float:
    """Rough nanoseconds."""
    return shape[0] * (60 + 2 * shape[1])


def pack_unscreened(
    matrix: Matrix, metric: Metric, threads: Threads, first_row: int = 0
) -> PackedRows:
    """Copy and code the rows. An error counts them from `first_row`."""
    points = as_storable(matrix)
    given = kernel_rows(points)
    bound_filter = metric.filter_for(points)
    space, nodes, cell_table = grow(points, metric, bound_filter.SMALLEST_CELL)
    home_cells = locate(points, given, metric, space, nodes, ("points", first_row), threads)
    return fill_cells(points, bound_filter, space, nodes, cell_table, home_cells, threads)


def fill_cells(
    points: np.ndarray,
    bound_filter: BoundFilter,
    space: MetricSpace,
    nodes: np.ndarray,
    cell_table: np.ndarray,
    home_cells: np.ndarray,
    threads: Threads,
    arrange: Callable[[np.ndarray], None] | None = None,
) -> PackedRows:
    """Copy each row to its cell, code it there, and measure the nodes' boxes.

    `arrange` may reorder the row numbers of one cell, if it keeps identical rows in their order.
    """
    given = kernel_rows(points)
    rows = np.zeros(len(points) + 1, np.int32)  # The last one ends any run of copies.
    cell_starts = by_cell(home_cells, len(cell_table), rows[:-1])
    n_blocks, largest = kdtree.lay_out(cell_table, cell_starts)
    stored = np.empty(points.shape, points.dtype)
    grown = empty_tree(bound_filter, space, nodes, cell_table, n_blocks, rows)

    def work(first: int, last: int) -> int:
        scratch = cells.make_scratch(largest, space.stride)
        if arrange:
            for cell in range(first, last):
                arrange(rows[cell_starts[cell] : cell_starts[cell + 1]])
        return cells.pack(
            bound_filter, given, kernel_rows(stored), space, grown, first, last, scratch
        )

    distinct = sum(run_over(work, len(cell_table), packing_cost(points.shape), threads))
    cells.join_boxes(grown, space.stride)
    return PackedRows(stored, grown, bound_filter, space, distinct)


def empty_tree(
    bound_filter: BoundFilter,
    space: MetricSpace,
    nodes: np.ndarray,
    cell_table: np.ndarray,
    n_blocks: int,
    rows: np.ndarray,
) -> kdtree.Tree:
    """A tree with room for its boxes, origins and blocks."""
    words = bound_filter.block_words(space.width)
    return kdtree.Tree(
        nodes,
        aligned(len(nodes) * 2 * space.stride),
        cell_table,
        aligned(len(cell_table) * space.stride, make=np.zeros),
        aligned(n_blocks * words, np.int32, np.zeros),
        words,
        rows,
    )


def locate(
    array: np.ndarray,
    rows: Rows,
    metric: Metric,
    space: MetricSpace,
    nodes: np.ndarray,
    known_as: tuple[str, int],
    threads: Threads,
) -> np.ndarray:
    """The cell of each row. NaN and infinity are refused, by the rows' name and first number."""
    name, first_row = known_as
    home_cells = np.empty(len(array), np.int32)

    def work(first: int, last: int) -> int:
        buffers = aligned((kdtree.TOGETHER + 1) * space.stride)
        return kdtree.locate(rows, space, nodes, first, last, home_cells, buffers)

    for faults in run_over(work, len(array), len(array) * (20 + rows.width / 2), threads):
        refuse_faults(faults, array, name, metric.allows_nan, first_row)
    if metric.check:
        metric.check(array, name)
    return home_cells


def by_cell(home_cells: np.ndarray, n_cells: int, order: np.ndarray) -> np.ndarray:
    """Fill `order` with row numbers sorted by cell, and return where each cell's start."""
    starts = np.zeros(n_cells + 2, np.int64)
    kdtree.group(home_cells, starts, order)
    return starts


def draw_sample(points: np.ndarray, metric: Metric, count: int) -> tuple[MetricSpace, np.ndarray]:
    """The metric with a unit that suits the rows, and `count` of them embedded without it."""
    space = metric.space(points.shape[1])
    sample = np.zeros((count + 1, space.stride))  # The last row is working memory.
    unit = kdtree.draw_sample(kernel_rows(points), len(points), space, sample)
    return metric.space(points.shape[1], unit), sample


def _without_copies(sample: np.ndarray, cell_size: int) -> tuple[np.ndarray, int]:
    """A sample and its leaf size, such that cells count distinct rows: only those take time."""
    # A hash of each row: its product with irrational numbers.
    hashes = np.einsum("ij,j->i", sample[:-1], np.sqrt(np.arange(sample.shape[1]) + np.pi))
    ordered = np.sort(hashes)
    if 4 * np.count_nonzero(ordered[1:] == ordered[:-1]) < len(hashes):
        return sample, _SAMPLED_PER_CELL
    _, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    # A row that was drawn once stands for many that were not drawn; one drawn again, for itself.
    stands_for = np.where(counts == 1, cell_size / _SAMPLED_PER_CELL, 1).mean()
    return sample[np.append(firsts, -1)], int(cell_size / stands_for)


def grow(
    points: np.ndarray, metric: Metric, smallest_cell: int
) -> tuple[MetricSpace, np.ndarray, np.ndarray]:
    # The sample is float64 and is read by one thread, so wide rows get a thinner one.
    n_rows, width = points.shape
    cell_size = 2 * smallest_cell if width > 48 else smallest_cell
    n_sampled = min(n_rows, max(n_rows * _SAMPLED_PER_CELL // cell_size, _SAMPLED_PER_CELL))
    space, sample = draw_sample(points, metric, n_sampled)
    leaf_size = _SAMPLED_PER_CELL
    if n_sampled > 32 * leaf_size:
        sample, leaf_size = _without_copies(sample, cell_size)
    nodes = np.zeros(2 * n_sampled, kdtree.NODE)
    cell_table = np.zeros(n_sampled, kdtree.CELL)
    work = np.empty(2 * n_sampled + 1, np.int32)
    n_cells = kdtree.grow(sample, space, leaf_size, nodes, cell_table, work)
    nodes.resize(2 * n_cells - 1, refcheck=False)
    cell_table.resize(n_cells, refcheck=False)
    return space, nodes, cell_table
