"""device="cuda": decide for each request whether the GPU or the CPU answers it sooner."""

import re
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.search import inputs
from nearkin.search.engines.cpu import CpuEngine
from nearkin.search.engines.dense import search_cost
from nearkin.search.engines.packing import packing_cost
from nearkin.search.engines.radius import RadiusGraph
from nearkin.search.metrics import GPU_METRICS, Metric
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.threads import Threads, usable_threads

if TYPE_CHECKING:
    from nearkin.search.engines.gpu.engine import GpuSearcher

_MOST_NEIGHBOURS = 1024
_TREE_COLUMNS = 6  # Up to here the CPU's tree skips so much that no scan can keep up.
_GPU_LATENCY = 3e6  # Nanoseconds that even the smallest search takes there.


def find_gpu(device: Any) -> Any:
    if not re.fullmatch(r"cuda(:\d+)?", str(device)):
        raise ValueError(f"There is no device {device!r}. Use 'cpu' or 'cuda'.")
    try:
        import torch
        import triton  # noqa: F401
    except ImportError as error:
        raise ValueError(
            f"device='cuda' needs {error.name}, which is not installed. "
            "Run: pip install 'nearkin[gpu]', or use device='cpu'."
        ) from None
    count, number = torch.cuda.device_count(), torch.device(device).index
    if not torch.cuda.is_available() or (number or 0) >= count:
        raise ValueError(
            f"device={str(device)!r} needs an NVIDIA GPU, but PyTorch {torch.__version__} finds "
            f"{count}. Check the driver and that PyTorch is a CUDA build, or use device='cpu'."
        )
    return torch.device("cuda", torch.cuda.current_device() if number is None else number)


class CudaEngine:
    """The rows go to the side that suits their size, and to the other when a request needs it."""

    def __init__(self, matrix: Any, metric: Metric, threads: Threads, device: Any) -> None:
        self._device, self._metric, self._threads = find_gpu(device), metric, threads
        self.shape, self._given_tensor = tuple(matrix.shape), inputs.is_tensor(matrix)
        wide = self.shape[1] > _TREE_COLUMNS
        self._suits_gpu = wide and metric in GPU_METRICS and not inputs.is_sparse(matrix)
        self._first: GpuSearcher | CpuEngine
        if self._suits_gpu and (self._given_tensor or packing_cost(self.shape) > _GPU_LATENCY):
            self._first = self._gpu = self._build_gpu(matrix)
        else:
            self._first = self._cpu = CpuEngine(matrix, metric, threads)

    def _build_gpu(self, matrix: Any) -> "GpuSearcher":
        from nearkin.search.engines.gpu.engine import GpuSearcher

        return GpuSearcher(matrix, self._metric, self._device)

    @cached_property
    def _gpu(self) -> "GpuSearcher":
        return self._build_gpu(self.points())

    @cached_property
    def _cpu(self) -> CpuEngine:
        return CpuEngine(self.points(), self._metric, self._threads)

    @property
    def nbytes(self) -> int:
        return 5 * self.shape[0] * self.shape[1]

    def on_cpu(self) -> CpuEngine:
        return self._cpu

    def points(self, chosen: np.ndarray | None = None) -> Any:
        points = self._first.points()
        return points if chosen is None else points[chosen]

    def search(self, queries: Any, count: int, k: int, context: RunContext) -> tuple[Any, Any]:
        import torch

        tensors = self._given_tensor if queries is None else inputs.is_tensor(queries)
        cpu_time = (
            count
            * (search_cost(self.shape, self._metric) + 40 * k)
            / usable_threads(context.threads)
        )
        tiny = self._first is self.__dict__.get("_cpu") and cpu_time < _GPU_LATENCY
        if not self._suits_gpu or k > _MOST_NEIGHBOURS or tiny:
            found = self._cpu.search(queries, count, k, context)
            return tuple(torch.from_numpy(x).to(self._device) for x in found) if tensors else found
        distances, rows = (
            torch.empty((count, k), dtype=dtype, device=self._device if tensors else "cpu")
            for dtype in (torch.float64, torch.int64)
        )
        self._gpu.search(queries, distances, rows, context.advance)
        return (distances, rows) if tensors else (distances.numpy(), rows.numpy())

    def within(
        self, queries: Any, radii: np.ndarray, by_row: bool, context: RunContext
    ) -> RadiusGraph:
        return self._cpu.within(queries, radii, by_row, context)
