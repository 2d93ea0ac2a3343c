"""device="cuda": decide for each request whether the GPU or the CPU answers it sooner."""

import sys
from typing import TYPE_CHECKING

import numpy as np

from nearkin.forks import cached_property
from nearkin.search import inputs
from nearkin.search.arrays import Matrix, Neighbours
from nearkin.search.engines.cpu import CpuEngine
from nearkin.search.engines.dense import search_cost
from nearkin.search.engines.packing import packing_cost
from nearkin.search.metrics import GPU_METRICS, Metric
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.jobs import NEIGHBOUR_COST
from nearkin.search.runtime.threads import Threads, usable_threads

if TYPE_CHECKING:
    import torch

    from nearkin.search.engines.gpu.engine import GpuSearcher

_MOST_NEIGHBOURS = 1024
_TREE_COLUMNS = 6  # Up to here the CPU's tree skips so much that no scan can keep up.
_GPU_LATENCY = 3e6  # Nanoseconds that even the smallest search takes there.
_LEAST_CAPABILITY = (8, 0)  # Triton's own requirement.


def find_gpu(device: str) -> "torch.device":
    if (system := sys.platform) != "linux":
        raise ValueError(
            f"device={str(device)!r} needs Linux, as Triton does, but this system is {system}. "
            "Use device='cpu'."
        )
    try:
        import torch
        import triton  # noqa: F401
    except ImportError as error:
        raise ValueError(
            f"device='cuda' needs {error.name}, which is not installed. "
            "Run: pip install 'nearkin[gpu]', or use device='cpu'."
        ) from None
    count = torch.cuda.device_count()
    number = torch.device(device).index
    if not torch.cuda.is_available() or (number or 0) >= count:
        raise ValueError(
            f"device={str(device)!r} needs an NVIDIA GPU, but PyTorch {torch.__version__} finds "
            f"{count}. Check the driver and that PyTorch is a CUDA build, or use device='cpu'."
        )
    number = torch.cuda.current_device() if number is None else number
    capability = torch.cuda.get_device_capability(number)
    if capability < _LEAST_CAPABILITY:
        raise ValueError(
            f"device={str(device)!r} needs compute capability 8.0 or more, but "
            f"{torch.cuda.get_device_name(number)} has {capability[0]}.{capability[1]}. "
            "Choose a newer GPU, or use device='cpu'."
        )
    return torch.device("cuda", number)


class CudaEngine:
    """The `Engine` for device="cuda".

    The rows go to the side that suits their size, and to the other when a request needs it.
    """

    def __init__(self, matrix: Matrix, metric: Metric, threads: Threads, device: str) -> None:
        self._device = find_gpu(device)
        self._metric = metric
        self._threads = threads
        self.shape = tuple(matrix.shape)
        self._given_tensor = inputs.is_tensor(matrix)
        wide = self.shape[1] > _TREE_COLUMNS
        self._suits_gpu = wide and metric in GPU_METRICS and not inputs.is_sparse(matrix)
        self._first: GpuSearcher | CpuEngine
        if self._suits_gpu and (self._given_tensor or packing_cost(self.shape) > _GPU_LATENCY):
            self._first = self._gpu = self._build_gpu(matrix)
        else:
            self._first = self._cpu = CpuEngine(matrix, metric, threads)

    def _build_gpu(self, matrix: Matrix) -> "GpuSearcher":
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

    @property
    def is_few(self) -> bool:
        return False

    def on_cpu(self) -> CpuEngine:
        return self._cpu

    def points(self, chosen: np.ndarray | None = None) -> Matrix:
        points = self._first.points()
        return points if chosen is None else points[chosen]

    def single(self) -> None:
        return None

    def extended(self, rows: Matrix) -> None:
        return None

    def search(
        self,
        queries: Matrix,
        count: int,
        k: int,
        context: RunContext,
        *,
        bounds: np.ndarray | None = None,
    ) -> Neighbours:
        import torch

        tensors = self._given_tensor if queries is None else inputs.is_tensor(queries)
        query_time = search_cost(self.shape, self._metric) + NEIGHBOUR_COST * k
        cpu_time = count * query_time / usable_threads(context.threads)
        tiny = isinstance(self._first, CpuEngine) and cpu_time < _GPU_LATENCY
        if not self._suits_gpu or k > _MOST_NEIGHBOURS or tiny:
            found = self._cpu.search(queries, count, k, context, bounds=bounds)
            if not tensors:
                return found
            distances, rows = (torch.from_numpy(part).to(self._device) for part in found)
            return distances, rows
        device = self._device if tensors else "cpu"
        distances = torch.empty((count, k), dtype=torch.float64, device=device)
        rows = torch.empty((count, k), dtype=torch.int64, device=device)
        self._gpu.search(queries, distances, rows, context.advance)
        return (distances, rows) if tensors else (distances.numpy(), rows.numpy())
