"""The `Searcher` for rows with a screen. It walks the screen's tree."""

import numpy as np

from nearkin.search.engines.dense import DenseSearcher, Workspace
from nearkin.search.engines.packing import PackedRows, locate
from nearkin.search.engines.projected.packing import PROJECTED, projected_rows, screen_space
from nearkin.search.inputs import kernel_rows
from nearkin.search.kernels.bounds.projection import make_projecting
from nearkin.search.kernels.rows import Rows
from nearkin.search.kernels.select.selection import make_pool
from nearkin.search.kernels.tree import screening, walk
from nearkin.search.metrics import Metric
from nearkin.search.runtime.threads import Threads

_VALUES_AT_ONCE = 2**22  # Of the projections that find the queries' cells.
_PATIENCE = 48  # Rows wait less than usual, since a tight bound makes the screen rule out more.


class ScreenedSearcher(DenseSearcher):
    _scanner = screening.ScreenedScanner()

    def __init__(self, packed: PackedRows, metric: Metric) -> None:
        super().__init__(packed, metric)
        assert packed.screen is not None
        self._full_tree = packed.tree
        self._projection, self._tree = packed.screen
        self._screen_space = screen_space(self._projection)
        self._bound_filter = (
            screening.ScreenedProduct() if metric.signed else screening.ScreenedEuclidean()
        )
        self._cost *= (self._projection.width + 16) / self._space.width

    @property
    def nbytes(self) -> int:
        full = self._full_tree
        codes = full.blocks.nbytes + full.boxes.nbytes + full.origins.nbytes
        return super().nbytes + codes + self._projection.axes.nbytes

    def _locate(
        self, queries: np.ndarray, rows: Rows, first_row: int, threads: Threads
    ) -> np.ndarray:
        if len(queries) == 1:  # The kernel finds a lone query's cell.
            self._metric.checked(queries, "queries", first_row)
            return np.zeros(1, np.int32)
        home_cells = np.empty(len(queries), np.int32)
        step = _VALUES_AT_ONCE // self._projection.width
        for first in range(0, len(queries), step):
            part, known_as = slice(first, first + step), ("queries", first_row + first)
            projected = projected_rows(
                queries[part], self._metric, self._space, self._projection, known_as, threads
            )
            home_cells[part] = locate(
                projected,
                kernel_rows(projected),
                PROJECTED,
                self._screen_space,
                self._tree.nodes,
                known_as,
                threads,
            )
        return home_cells

    def _workspace(self, k: int, batch: int) -> Workspace:
        space, narrow = self._space, self._screen_space
        source = screening.ScreenedSource(
            narrow,
            self._tree.nodes,
            self._projection,
            make_projecting(space.stride, narrow.width),
            screening.make_screening(batch, self.shape[0]),
            self._source(batch),
            self._full_tree,
            walk.make_walk(batch, space.width, space.stride, 0),
        )
        return Workspace(
            source,
            walk.make_walk(batch, narrow.width, narrow.stride, len(self._tree.nodes)),
            make_pool(batch, k, _PATIENCE, self._tree.rows, self._copies),
        )
