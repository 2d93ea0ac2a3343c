"""Build the segments of an index, and estimate what building and searching them costs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.search import inputs
from nearkin.search.arrays import Matrix
from nearkin.search.engines import dense
from nearkin.search.engines.cpu import CpuEngine
from nearkin.search.engines.cuda import CudaEngine
from nearkin.search.engines.packing import PackedRows, packing_cost
from nearkin.search.engines.projected.packing import pack
from nearkin.search.engines.protocol import Engine
from nearkin.search.engines.recall.engine import RecallEngine, build_engine, gains_from_recall
from nearkin.search.metrics import RECALL_METRICS, Metric
from nearkin.search.numbering import compact_numbers
from nearkin.search.pairwise import checked_rows
from nearkin.search.runtime.threads import Threads
from nearkin.search.segments.segment import Segment

# Rough nanoseconds: to build any segment, and for each of its rows if they are sparse.
_BUILD_COST = 1e5
_SPARSE_ROW_COST = 400


class IndexSpec(NamedTuple):
    """What all segments of an index have in common."""

    metric: Metric
    width: int
    sparse: bool
    device: str
    recall: float | None = None

    def approximates(self, n_rows: int) -> bool:
        """Whether a segment of so many rows may use the recall. If not, it is exact."""
        if self.recall in (None, 1) or self.sparse or self.device != "cpu":
            return False
        return self.metric in RECALL_METRICS and gains_from_recall(n_rows, self.width)

    def build(self, matrix: Matrix, numbers: range | np.ndarray, threads: Threads) -> Segment:
        engine: Engine
        if self.device != "cpu":
            engine = CudaEngine(matrix, self.metric, threads, self.device)
        elif self.recall and self.approximates(len(numbers)):
            engine = build_engine(matrix, self.metric, self.recall, threads)
        else:
            engine = CpuEngine(matrix, self.metric, threads)
        return Segment(engine, numbers, len(numbers))

    def build_part(self, matrix: Matrix, numbers: range, threads: Threads) -> Segment:
        """A segment of some of the dense rows that the user gave. Errors count through all."""
        part = matrix[numbers.start : numbers.stop]
        if self.recall and self.approximates(len(numbers)):
            engine = build_engine(part, self.metric, self.recall, threads, numbers.start)
            return Segment(engine, numbers, len(numbers))
        return self.restored(pack(part, self.metric, threads, numbers.start), numbers)

    def restored(self, packed: PackedRows, numbers: range | np.ndarray) -> Segment:
        """A segment of rows that are packed already."""
        if packed.centres is not None and self.recall and self.approximates(len(numbers)):
            return Segment(RecallEngine(packed, self.metric, self.recall), numbers, len(numbers))
        return Segment(CpuEngine(packed, self.metric, 1), numbers, len(numbers))

    def rebuilt(self, segments: Sequence[Segment], threads: Threads) -> Segment:
        """One segment of the eligible rows of several."""
        rows = compact_numbers(np.concatenate([segment.rows() for segment in segments]))
        return self.build(self.stacked([segment.points() for segment in segments]), rows, threads)

    def checked(self, matrix: Matrix) -> Matrix:
        """New rows, dense or sparse as the index is, unless the metric cannot measure one."""
        return checked_rows(matrix, self.metric, "points", self.sparse)

    def check_queries(self, queries: Matrix) -> None:
        """Raise if the metric cannot measure one of them."""
        if inputs.is_sparse(queries):
            inputs.refuse_faults(
                inputs.find_faults(queries.data), queries, "queries", self.metric.allows_nan
            )
        else:
            self.metric.checked(queries, "queries")

    def stacked(self, matrices: list[Matrix], dtype: np.dtype | None = None) -> Matrix:
        """One matrix of the rows. Without any, a dense one has this type."""
        if len(matrices) == 1:
            return matrices[0]
        if not self.sparse:
            return inputs.as_storable(
                np.concatenate(matrices or [np.empty((0, self.width), dtype)])
            )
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
