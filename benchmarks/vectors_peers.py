"""The approximate peers, each with its settings from the cheapest to the most thorough.

All take float32 rows and use Euclidean distance; for cosine they are given unit rows, untimed.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import faiss
import numpy as np
import rabitqlib
from rinnd import RINND

from nearkin.search.runtime.threads import usable_threads

_THREADS = usable_threads(None)
_STEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
# For NN-descent: how many neighbours beyond those wanted, and how many rounds if not its default.
GRAPH_EFFORTS = (
    (0, 1),
    (0, 2),
    (0, 4),
    (0, None),
    *((extra, None) for extra in (6, 14, 24, 40, 64)),
)


class IndexPeer(NamedTuple):
    """Builds once, and then searches with more or less effort."""

    name: str
    build: Callable[[np.ndarray], Any]
    search: Callable[[Any, np.ndarray, int, Any], np.ndarray]  # (index, queries, k, effort) -> rows
    efforts: Sequence[int]


class GraphPeer(NamedTuple):
    """Makes the graph of all rows, at one of `GRAPH_EFFORTS`."""

    name: str
    graph: Callable[[np.ndarray, int, int | None], np.ndarray]  # (rows, neighbours, rounds) -> rows


def _n_lists(rows: np.ndarray) -> int:
    return int(len(rows) ** 0.5)


def _fast_scan(rows: np.ndarray) -> Any:
    width = rows.shape[1]
    codes = width // 2 if width > 64 else width
    index = faiss.index_factory(width, f"IVF{_n_lists(rows)},PQ{codes}x4fs,RFlat")
    # By default it would train on nearly all the rows, for many times as long as it searches.
    index.train(rows[: 40 * _n_lists(rows)])
    index.add(rows)
    return index


def _search_fast_scan(index: Any, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
    faiss.extract_index_ivf(index).nprobe = effort
    index.k_factor = 2 + effort.bit_length() // 2
    return index.search(queries, k)[1]


def _hnsw(rows: np.ndarray) -> Any:
    index = faiss.IndexHNSWFlat(rows.shape[1], 24)
    index.add(rows)
    return index


def _search_hnsw(index: Any, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
    index.hnsw.efSearch = effort
    return index.search(queries, k)[1]


def _padded(rows: np.ndarray) -> np.ndarray:
    """rabitqlib takes no fewer than 64 columns."""
    return rows if rows.shape[1] >= 64 else np.pad(rows, ((0, 0), (0, 64 - rows.shape[1])))


def _rabitq(rows: np.ndarray) -> Any:
    rows = _padded(rows)
    index = rabitqlib.IvfIndex(rows.shape[1], _n_lists(rows), seed=0)
    index.add(rows, num_threads=_THREADS, fast_quantization=True)
    return index


def _search_rabitq(index: Any, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
    return index.search(_padded(queries), k, effort, num_threads=min(_THREADS, len(queries)))[0]


def _symphony(rows: np.ndarray) -> Any:
    rows = _padded(rows)
    index = rabitqlib.SymqgIndex(rows.shape[1], seed=0)
    index.add(rows, num_threads=_THREADS)
    return index


def _rinnd_graph(rows: np.ndarray, neighbours: int, rounds: int | None) -> np.ndarray:
    return RINND(
        rows, n_neighbors=neighbours, n_iters=rounds, random_state=0, graph_only=True
    ).neighbor_graph[0]


def _pynndescent_graph(rows: np.ndarray, neighbours: int, rounds: int | None) -> np.ndarray:
    from pynndescent import NNDescent  # It compiles as it is imported.

    return NNDescent(rows, n_neighbors=neighbours, n_iters=rounds, random_state=0).neighbor_graph[0]


INDEX_PEERS = (
    IndexPeer("faiss FastScan", _fast_scan, _search_fast_scan, _STEPS),
    IndexPeer("faiss HNSW", _hnsw, _search_hnsw, _STEPS[5:]),
    IndexPeer("rabitqlib IVF", _rabitq, _search_rabitq, _STEPS),
    IndexPeer("rabitqlib SymphonyQG", _symphony, _search_rabitq, _STEPS[7:]),
)
GRAPH_PEERS = (GraphPeer("rinnd", _rinnd_graph), GraphPeer("PyNNDescent", _pynndescent_graph))
