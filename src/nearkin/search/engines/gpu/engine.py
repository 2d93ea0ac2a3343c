"""The engine for device="cuda": hold or stream the rows, and send it batches of queries."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from nearkin.search import inputs
from nearkin.search.arrays import Matrix
from nearkin.search.engines.gpu.codes import CoordinateFrame, code_width
from nearkin.search.engines.gpu.formulas import MANHATTAN
from nearkin.search.engines.gpu.shard import Shard, TopK
from nearkin.search.engines.packing import draw_sample
from nearkin.search.kernels.rows import COORDINATE_LIMIT
from nearkin.search.metrics import GPU_METRICS, Metric
from nearkin.search.runtime.threads import split_range

_WORKING_BYTES = 6 * 2**30  # What a batch of queries may need beside the rows.
_VALUES_AT_ONCE = 2**27
_MOST_SHARD_ROWS = 2**27  # Keeps the scan's offsets within an int32.
_SAMPLED = 255
_STORED_TYPES = {
    torch.float64,
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.uint8,
    torch.int8,
}


def _free_bytes(device: torch.device) -> int:
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + cached)


def _on_device(matrix: Matrix, device: torch.device, copy: bool = False) -> torch.Tensor:
    if not inputs.is_tensor(matrix):
        return torch.tensor(inputs.as_storable(matrix), device=device)
    dtype = matrix.dtype if matrix.dtype in _STORED_TYPES else torch.float64
    return matrix.to(device, dtype, copy=copy, memory_format=torch.contiguous_format).contiguous()


def _check(values: torch.Tensor, name: str, first_row: int) -> None:
    if not torch.stack(values.aminmax()).isfinite().all():
        inputs.refuse_faults(inputs.find_faults(values), values, name, False, first_row)


class GpuSearcher:
    def __init__(self, matrix: Matrix, metric: Metric, device: torch.device) -> None:
        self.shape, self._metric, self.device = tuple(matrix.shape), metric, device
        (n_rows, width), kind = self.shape, GPU_METRICS.index(metric)
        sampled = inputs.as_storable(matrix[:: -(-n_rows // _SAMPLED)])
        self._space, sample = draw_sample(sampled, metric, len(sampled))
        origin = np.median(sample[:-1, :width] * self._space.unit, axis=0)
        frame = (
            np.nan_to_num(origin).clip(-COORDINATE_LIMIT, COORDINATE_LIMIT),
            np.array([self._space.unit]),
        )
        origin, unit = (torch.tensor(part, device=device) for part in frame)
        self._frame = CoordinateFrame(origin, unit, kind)
        size = matrix.element_size() if inputs.is_tensor(matrix) else sampled.itemsize
        row_bytes = width * size + (8 * width if kind == MANHATTAN else code_width(width)) + 128
        free = _free_bytes(device)
        fitting = max(free - _WORKING_BYTES, free // 4) // row_bytes
        self._shard_rows = min(max(1024, fitting), _MOST_SHARD_ROWS)
        self._resident = None
        with torch.cuda.device(device):
            if n_rows <= self._shard_rows:
                self._values = _on_device(matrix, device, copy=True)
                _check(self._values, "points", 0)
                self._resident = Shard(self._values, 0, self._frame, metric, self._space)
                return
            host = inputs.as_storable(matrix)
            self._values = host.copy() if host is matrix else host
            self._shard_rows //= 2  # The next shard arrives before the last is freed.
            for first, values in self._parts(
                self._values, max(1, min(self._shard_rows, _VALUES_AT_ONCE // width))
            ):
                _check(values, "points", first)

    def _parts(self, matrix: Matrix, step: int) -> Iterator[tuple[int, torch.Tensor]]:
        for first in range(0, matrix.shape[0], step):
            yield first, _on_device(matrix[first : first + step], self.device)

    def _shards(self) -> Iterator[Shard]:
        if self._resident:
            yield self._resident
            return
        for first, values in self._parts(self._values, self._shard_rows):
            yield Shard(values, first, self._frame, self._metric, self._space)

    def points(self) -> np.ndarray:
        return np.array(inputs.as_storable(self._values), copy=None if self._resident else True)

    def search(
        self, queries: Matrix, distances: Any, rows: Any, advance: Callable[[int], None] | None
    ) -> None:
        """Fill the two (queries, k) arrays or tensors. Without queries, rows skip themselves."""
        own = queries is None
        queries, k = self._values if own else queries, rows.shape[1] + own
        # Streamed rows pass through once for each part, so parts are as large as is safe.
        for first, values in self._parts(queries, _VALUES_AT_ONCE // (self.shape[1] + 4 * k) + 1):
            with torch.cuda.device(self.device):
                _check(values, "queries", first)
                best = self._search_part(values, k)
            found = _without_own(best, first) if own else best
            for out, part in zip((distances, rows), found, strict=True):
                torch.as_tensor(out[first : first + len(values)]).copy_(part)
            if advance:
                advance(len(values))

    def _search_part(self, values: torch.Tensor, k: int) -> TopK:
        best = TopK.empty(len(values), k, self.device)
        for shard in self._shards():
            for first, last in split_range(len(values), -(-len(values) // shard.batch_size(k))):
                batch = slice(first, last)
                best.put(batch, shard.search(values[batch], best.take(batch)))
        return best


def _without_own(best: TopK, first_row: int) -> TopK:
    """Drop each query's own row or, where copies crowded it out, its last neighbour."""
    count, k = best.rows.shape
    own = best.rows == torch.arange(first_row, first_row + count, device=best.rows.device)[:, None]
    columns = torch.arange(k - 1, device=own.device) + own.cumsum(1)[:, :-1]
    return TopK(best.distances.gather(1, columns), best.rows.gather(1, columns))
