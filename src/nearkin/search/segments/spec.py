"""Build the segments of an index, and estimate what building and searching them costs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.search.arrays import Matrix
from nearkin.search.engines import dense
from nearkin.search.engines.cpu import CpuEngine
from nearkin.search.engines.cuda import CudaEngine
from nearkin.search.engines.packing import packing_cost
from nearkin.search.metrics import Metric
from nearkin.search.runtime.threads import Threads
from nearkin.search.segments.segment import Segment, compact_numbers

# Rough nanoseconds: to build any segment, and for each of its rows if they are sparse.
_BUILD_COST = 1e5
_SPARSE_ROW_COST = 2000


class IndexSpec(NamedTuple):
    """What all segments of an index have in common."""

    metric: Metric
    width: int
    sparse: bool
    device: str

    def build(self, matrix: Matrix, numbers: range | np.ndarray, threads: Threads) -> Segment:
        if self.device == "cpu":
            return Segment(CpuEngine(matrix, self.metric, threads), numbers, len(numbers))
        return Segment(CudaEngine(matrix, self.metric, threads, self.device), numbers, len(numbers))

    def rebuilt(self, segments: Sequence[Segment], threads: Threads) -> Segment:
        """One segment of the eligible rows of several."""
        rows = compact_numbers(np.concatenate([segment.rows() for segment in segments]))
        return self.build(self.stacked([segment.points() for segment in segments]), rows, threads)

    def checked(self, matrix: Matrix) -> Matrix:
        """New rows, dense or sparse as the index is, unless the metric cannot measure one."""
        if not self.sparse:
            return self.metric.checked(matrix, "points")
        from scipy.sparse import csr_array

        from nearkin.search.engines.sparse import canonical

        starts, columns, values = canonical(matrix, "points")
        return csr_array((values, columns, starts), shape=matrix.shape)

    def stacked(self, matrices: list[Matrix]) -> Matrix:
        if len(matrices) == 1:
            return matrices[0]
        if not self.sparse:
            return np.concatenate(matrices or [np.empty((0, self.width))])
        from scipy import sparse  # SciPy takes a while to import.

        return sparse.vstack(matrices or [sparse.csr_array((0, self.width))], format="csr")

    def search_cost(self, n_rows: int) -> float:
        if not self.sparse:
            return dense.search_cost((n_rows, self.width), self.metric)
        from nearkin.search.engines.sparse import search_cost

        return search_cost(n_rows)

    def build_cost(self, n_rows: int) -> float:
        rows = _SPARSE_ROW_COST * n_rows if self.sparse else packing_cost((n_rows, self.width))
        return _BUILD_COST + rows
