"""Pack rows with a screen where that pays: cells are cut along the main axes, and coded twice."""

import numpy as np

from nearkin.search.arrays import Matrix
from nearkin.search.engines import packing
from nearkin.search.engines.packing import PackedRows, Screen
from nearkin.search.engines.projected.axes import choose_projection
from nearkin.search.inputs import as_storable, kernel_rows
from nearkin.search.kernels.bounds.projection import Projection, make_projecting, project
from nearkin.search.kernels.rows import COORDINATE_LIMIT, MetricSpace
from nearkin.search.kernels.tree import arranging, cells, kdtree
from nearkin.search.kernels.tree.screening import SPARE_COLUMNS
from nearkin.search.metrics import Metric, find_metric
from nearkin.search.runtime.threads import Threads, run_over

PROJECTED = find_metric("euclidean", 1, {}, sparse=False)  # Takes projected rows as they are.


def screen_space(projection: Projection) -> MetricSpace:
    return PROJECTED.space(projection.width)._replace(stride=projection.width + SPARE_COLUMNS)


def pack(matrix: Matrix, metric: Metric, threads: Threads, first_row: int = 0) -> PackedRows:
    """Copy and code the rows. An error counts them from `first_row`."""
    points = as_storable(matrix)
    chosen = choose_projection(points, metric, threads)
    if chosen is None:
        return packing.pack_unscreened(points, metric, threads, first_row)
    known_as = "points", first_row
    projected = projected_rows(points, metric, *chosen, known_as, threads)
    tree_space, nodes, cell_table = packing.grow(projected, PROJECTED, metric.filter.SMALLEST_CELL)
    given = kernel_rows(projected)
    home_cells = packing.locate(projected, given, PROJECTED, tree_space, nodes, known_as, threads)
    nodes["split"] /= tree_space.unit
    return fill_with_screen(
        points, metric, chosen, projected, nodes, cell_table, home_cells, threads
    )


def fill_with_screen(
    points: np.ndarray,
    metric: Metric,
    chosen: tuple[MetricSpace, Projection],
    projected: np.ndarray,
    nodes: np.ndarray,
    cell_table: np.ndarray,
    home_cells: np.ndarray,
    threads: Threads,
) -> PackedRows:
    """As `packing.fill_cells`, for a tree over the projected rows."""
    space, projection = chosen
    if metric.signed:
        projection = _for_products(projection, projected)

    def arrange(members: np.ndarray) -> None:
        arranging.arrange(projected, members, arranging.make_work(len(members)))

    uncut = _without_cuts(nodes)
    packed = packing.fill_cells(
        points, metric.filter, space, uncut, cell_table, home_cells, threads, arrange
    )
    tree = _pack_screen(projected, screen_space(projection), nodes, packed, threads)
    return packed._replace(screen=Screen(projection, tree))


def projected_rows(
    rows: np.ndarray,
    metric: Metric,
    space: MetricSpace,
    projection: Projection,
    known_as: tuple[str, int],
    threads: Threads,
) -> np.ndarray:
    """The rows' projections. NaN and infinity are refused, by the rows' name and first number."""
    given = kernel_rows(rows)
    projected = np.empty((len(rows), projection.width), np.float32)

    def work(first: int, last: int) -> bool:
        memory = make_projecting(space.stride, projection.width)
        return project(given, space, projection, first, last, memory, projected)

    cost = len(rows) * (rows.shape[1] / 2 + len(projection.axes) / 64)
    if not all(run_over(work, len(rows), cost, threads)):
        metric.checked(rows, *known_as)
    return projected


def _for_products(projection: Projection, projected: np.ndarray) -> Projection:
    """A product's error is in proportion to both lengths, and not to the reach."""
    longest = np.einsum("ij,ij->i", projected, projected, dtype=np.float64).max() ** 0.5 + 2.0**-40
    drift = projection.drift * longest if longest < COORDINATE_LIMIT / 2 else 2.0**200
    return projection._replace(stretch=1.0, drift=float(drift))


def _without_cuts(nodes: np.ndarray) -> np.ndarray:
    """The same nodes for the rows in full, none of whose columns tells the children apart."""
    uncut = nodes.copy()
    uncut["column"] = 0
    uncut["split"][nodes["left"] != np.arange(len(nodes))] = kdtree.NO_SPLIT
    return uncut


def _pack_screen(
    projected: np.ndarray,
    space: MetricSpace,
    nodes: np.ndarray,
    packed: PackedRows,
    threads: Threads,
) -> kdtree.Tree:
    full, bound_filter = packed.tree, packed.bound_filter
    n_blocks = len(full.blocks) // full.block_words
    tree = packing.empty_tree(bound_filter, space, nodes, full.cells.copy(), n_blocks, full.rows)
    largest = int(full.cells["size"].max())

    def work(first: int, last: int) -> None:
        scratch = cells.make_scratch(largest, space.stride)
        cells.pack_screen(bound_filter, kernel_rows(projected), space, tree, first, last, scratch)

    run_over(work, len(full.cells), packing.packing_cost(projected.shape), threads)
    cells.join_boxes(tree, space.stride)
    return tree
