"""Each peer library, set up to answer a workload as fast as it can.

A peer is (convert, build, search). Converting the input to its favourite form is not timed.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import faiss
import flannrust
import napf
import numpy as np
from pykdtree.kdtree import KDTree
from scipy import sparse
from scipy.spatial import cKDTree
from sklearn import neighbors
from sparse_dot_topn import sp_matmul_topn

from benchmarks.workloads import Workload
from nearkin.search.runtime.threads import usable_threads

_ESTIMATORS = {"scikit-learn": neighbors.NearestNeighbors}
with suppress(ImportError):  # It exists for x86 only.
    from sklearnex.neighbors import NearestNeighbors

    _ESTIMATORS["intelex"] = NearestNeighbors
    logging.getLogger("sklearnex").setLevel(logging.ERROR)

_THREADS = usable_threads(None)
_POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}
_FAISS_METRICS = {
    "euclidean": faiss.METRIC_L2,
    "manhattan": faiss.METRIC_L1,
    "chebyshev": faiss.METRIC_Linf,
    "canberra": faiss.METRIC_Canberra,
    "dot": faiss.METRIC_INNER_PRODUCT,
    "cosine": faiss.METRIC_INNER_PRODUCT,
}


class Peer(NamedTuple):
    name: str
    build: Callable[[Any], Any]
    search: Callable[[Any, Any], Any]  # (what was built, queries)
    convert: Callable[[Any], Any] = lambda rows: rows


def _trees(job: Workload, k: int, radius: float | None) -> Iterator[Peer]:
    p = job.options.get("p") if set(job.options) == {"p"} else _POWERS.get(job.metric)
    if p is None:
        return

    def search(tree: cKDTree, queries: np.ndarray) -> Any:
        workers = -1 if len(queries) > 100 else 1
        if radius is None:
            return tree.query(queries, k, p=p, workers=workers)
        return tree.query_ball_point(queries, radius, p=p, workers=workers, return_sorted=False)

    def quick_build(rows: np.ndarray) -> cKDTree:
        return cKDTree(rows, 32, balanced_tree=False, compact_nodes=False)

    def pairs(tree: cKDTree, queries: np.ndarray) -> Any:
        return quick_build(queries).sparse_distance_matrix(tree, radius, p, output_type="ndarray")

    yield Peer("cKDTree", quick_build, search)
    yield Peer("cKDTree", lambda rows: cKDTree(rows, balanced_tree=False), search)
    if radius is not None:
        yield Peer("cKDTree", quick_build, pairs)
    elif p == 2:
        for leaf in (16, 48):
            yield Peer(
                "pykdtree", lambda rows, n=leaf: KDTree(rows, n), lambda tree, q: tree.query(q, k)
            )


def nanoflanns(k: int) -> Iterator[Peer]:
    def threads(rows: np.ndarray) -> int:
        return _THREADS if len(rows) > 1000 else 1

    for leaf in (10, 24):
        yield Peer(
            "flannrust",
            lambda rows, n=leaf: flannrust.KDTree(rows, n, threads=threads(rows)),
            lambda tree, queries: tree.query(queries, k, workers=threads(queries)),
        )
        yield Peer(
            "napf",
            lambda rows, n=leaf: napf.KDT(rows, leaf_size=n, nthread=threads(rows)),
            lambda tree, queries: tree.knn_search(queries, k, threads(queries)),
        )


def _sparse_products(k: int) -> Iterator[Peer]:
    """For cosine on rows that have length 1 already."""
    yield Peer(
        "sparse_dot_topn",
        lambda rows: rows.T.tocsr(),
        lambda columns, queries: sp_matmul_topn(queries, columns, k, sort=True, n_threads=_THREADS),
        lambda rows: sparse.csr_matrix(rows, dtype=np.float32),
    )


def _faiss(job: Workload, points: np.ndarray, k: int, radius: float | None) -> Iterator[Peer]:
    def filled(index: Any, rows: np.ndarray) -> Any:
        index.add(rows)
        return index

    def normalised(rows: np.ndarray) -> np.ndarray:
        if job.metric == "cosine":
            faiss.normalize_L2(rows := rows.copy())
        return rows

    def single(rows: np.ndarray) -> np.ndarray:
        return np.asarray(rows, np.float32)

    if job.options.get("packed"):
        yield Peer(
            "faiss",
            lambda rows: filled(faiss.IndexBinaryFlat(8 * points.shape[1]), rows),
            lambda index, queries: index.search(queries, k),
        )
    elif job.metric == "hamming" and points.max() == 1:
        yield Peer(
            "faiss",
            lambda rows: filled(faiss.IndexBinaryFlat(points.shape[1]), rows),
            lambda index, queries: index.search(queries, k),
            lambda rows: np.packbits(rows, axis=1),
        )
    elif (metric := _FAISS_METRICS.get(job.metric)) is not None and radius is None:
        yield Peer(
            "faiss", normalised, lambda rows, q: faiss.knn(normalised(q), rows, k, metric), single
        )
    elif job.metric == "euclidean":
        yield Peer(
            "faiss",
            lambda rows: filled(faiss.IndexFlatL2(points.shape[1]), rows),
            lambda index, queries: index.range_search(queries, radius**2),
            single,
        )


def _estimators(job: Workload, points: Any, k: int, radius: float | None) -> Iterator[Peer]:
    options = dict(job.options)
    settings = {"metric": job.metric, "p": options.pop("p", 2), "metric_params": options or None}

    def search(model: Any, queries: Any) -> Any:
        return (
            model.kneighbors(queries, k)
            if radius is None
            else model.radius_neighbors(queries, radius)
        )

    tree = (
        "kd_tree"
        if job.metric in neighbors.VALID_METRICS["kd_tree"] and not options
        else "ball_tree"
    )
    for name, estimator in _ESTIMATORS.items():
        for algorithm in ("brute", tree):
            # scikit-learn's own trees take longer to build than any other peer takes in all.
            hopeless = name == "scikit-learn" and job.metric in _POWERS
            if algorithm == tree and (hopeless or sparse.issparse(points) or points.shape[1] > 32):
                continue
            if job.metric in neighbors.VALID_METRICS[algorithm]:
                model = estimator(algorithm=algorithm, n_jobs=-1, **settings)
                yield Peer(name, model.fit, search)


def peers(job: Workload, points: Any, k: int, radius: float | None) -> Iterator[Peer]:
    if not sparse.issparse(points):
        yield from _faiss(job, points, k, radius)
        if points.shape[1] < 128:
            yield from _trees(job, k, radius)
        if points.shape[1] <= 8 and job.metric == "euclidean" and radius is None:
            yield from nanoflanns(k)
    elif job.metric == "cosine" and radius is None:
        yield from _sparse_products(k)
    if not job.options.get("packed"):
        yield from _estimators(job, points, k, radius)
