"""Search made-up rows in every way that needs machine code of its own, so that all is compiled.

Kernels take any stored type, k and row filter alike. What selects other code is the metric's
options, the rows' width and structure, sparseness and a recall. tests/test_compiling.py fails if
a kernel is never reached from here.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nearkin.archive.container import read_archive
from nearkin.search.arrays import Matrix
from nearkin.search.engines.graph import search_pairs_once
from nearkin.search.engines.packing import pack_unscreened
from nearkin.search.index import Index, restore_index
from nearkin.search.metrics import RECALL_METRICS, Metric, find_metric
from nearkin.search.pairwise import distances
from nearkin.search.runtime.context import RunContext

# Few columns, many, rows enough for a recall to pay, and columns enough for a projection too.
_SHAPES = (600, 2), (600, 24), (16384, 32), (16384, 128)
_POWERS: dict[str, list[float]] = {
    "manhattan": [1],
    "euclidean": [2],
    "chebyshev": [np.inf],
    "minkowski": [1, 1.5, 2, 3, np.inf],
    "mixed": [1, 2],
}
_N_CLUSTERS = 64
_TRUE_DIMENSIONS = 10
_N_QUERIES = 8


def warm_up(metric: str) -> None:
    """Compile all that an `Index` or `distances` can need for the metric of this standard name."""
    for n_rows, width in _SHAPES[:1] if metric == "haversine" else _SHAPES:
        rows = _clustered_rows(n_rows, width)
        for name, options in _variants(metric, width):
            found = find_metric(name, width, options, sparse=False)
            for points in _forms(rows, name, found.packed, found.sparse_form is not None):
                _use(Index(points, name, **options), points)
            if found in RECALL_METRICS:
                _use(Index(rows, name, recall=0.5, **options), rows)
            if found.projects and found.filters and (n_rows, width) == _SHAPES[1]:
                _bound_pairs_once(rows, found)


def _bound_pairs_once(rows: np.ndarray, metric: Metric) -> None:
    """An index does so only for many more rows."""
    found = np.empty((len(rows), 1)), np.empty((len(rows), 1), np.int64)
    packed = pack_unscreened(rows, metric, 1)
    search_pairs_once(packed, metric, 8, found, RunContext(1, None))


def _variants(metric: str, width: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """The names and options that the metric can turn into."""
    weights = np.arange(width)  # With a zero, whose column is dropped.
    for p in _POWERS.get(metric, []):
        if metric != "mixed":
            yield "minkowski", {"p": p}
            yield "minkowski", {"p": p, "w": weights}
        if p in (1, 2):  # As a table with labels is measured.
            yield "mixed", {"p": p, "levels": np.zeros(width)}
    if metric == "seuclidean":
        yield metric, {"V": weights + 1}
    elif metric == "mahalanobis":
        yield metric, {"VI": np.eye(width)}
        yield metric, {"VI": np.zeros((width, width))}  # It has no filter.
    elif metric not in _POWERS:
        yield metric, {}
    if metric in ("hamming", "jaccard"):
        yield metric, {"packed": True}


def _clustered_rows(n_rows: int, width: int) -> np.ndarray:
    """Rows near a few dimensions, with values between -1 and 1, which latitudes can have too."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(_N_CLUSTERS, _TRUE_DIMENSIONS))
    hidden = centres[np.arange(n_rows) % _N_CLUSTERS]
    hidden += 0.5 * random.normal(size=hidden.shape)
    rows = hidden @ random.normal(size=(_TRUE_DIMENSIONS, width))
    return (rows / np.abs(rows).max()).astype(np.float32)


def _forms(rows: np.ndarray, metric: str, packed: bool, takes_sparse: bool) -> Iterator[Matrix]:
    if packed or metric == "hamming":
        yield (rows > 0).astype(np.uint8)
    if not packed:
        yield rows
    if takes_sparse:
        from scipy.sparse import csr_array  # SciPy takes a while to import.

        yield csr_array(rows[:2000])[:, ::-1]  # This leaves each row's columns out of order.


def _use(index: Index, points: Matrix) -> None:
    queries = points[:_N_QUERIES]
    distances(queries, queries, index.metric, **index.options)
    for asked in (queries[:1], queries):
        radii = index.search(asked, 3)[0][:, -1]
        index.within(asked, radii)
        index.count(asked, radii)
        index.search(asked, 3, max_distance=radii)
    Index(queries, index.metric, **index.options).pairs(0.0)
    with tempfile.TemporaryDirectory(prefix="nearkin-") as folder:
        path = Path(folder, "index")
        index.save(path)
        restore_index(path, read_archive(path).content, "cpu", mapped=False)
    index.add(queries)
    index.search(queries[:2], 3)  # It merges the answers of two segments.
