"""Time what services and point-cloud code ask of `Index`: python -m benchmarks.clouds [pattern]."""

import argparse
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from operator import methodcaller
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from benchmarks import local, timing
from benchmarks.peers import nanoflanns
from nearkin import Index

Contenders = list[tuple[str, Callable[[], object]]]  # A name may come again, with other settings.

_REAL_CLOUDS = {
    "bunny": ("large/bunny.csv", ["x", "y", "z"]),
    "cities": ("large/world_cities.csv", ["lat", "lon"]),
    "California": ("tables/california_housing.csv", ["latitude", "longitude"]),
    "King County": ("tables/kc_house.csv", ["lat", "long"]),
}
_ICP_STEPS = 30
_SINGLE_QUERIES = 1000
_ADDED_ROWS = 20_000


class Workload(NamedTuple):
    name: str
    contenders: Callable[[], Contenders]  # It also checks that their answers agree.
    calls: int = 1  # The times are divided by this.


@cache
def cloud(name: str) -> np.ndarray:
    if name not in _REAL_CLOUDS:
        return np.random.default_rng(0).random((100_000, 3))
    path, columns = _REAL_CLOUDS[name]
    return pl.read_csv(local.DATA / path, columns=columns).to_numpy(order="c")


def _radius_for(points: np.ndarray, neighbours: int) -> float:
    """A radius that holds so many rows on average, and that no pair is at."""
    distances, _ = Index(points).search(points[:: len(points) // 100], 20 * neighbours)
    return float(np.sort(distances, axis=None)[len(distances) * neighbours]) * (1 + 1e-6)


def graph(name: str, k: int) -> Contenders:
    points = cloud(name)
    assert_allclose(Index(points).search(k=k)[0], cKDTree(points).query(points, k + 1)[0][:, 1:])
    return [
        ("nearkin", lambda: Index(points).search(k=k)),
        *(
            (peer.name, lambda peer=peer: peer.search(peer.build(points), points))
            for peer in nanoflanns(k + 1)
        ),
    ]


def _beside_kd_tree(
    points: np.ndarray,
    built: bool,
    ours: Callable[[Index], object],
    theirs: Callable[[cKDTree], object],
) -> Contenders:
    if built:
        return [
            ("nearkin", partial(ours, Index(points))),
            ("cKDTree", partial(theirs, cKDTree(points))),
        ]
    quickly_built = partial(cKDTree, points, balanced_tree=False, compact_nodes=False)
    return [
        ("nearkin", lambda: ours(Index(points))),
        ("cKDTree", lambda: theirs(cKDTree(points))),
        ("cKDTree", lambda: theirs(quickly_built())),
    ]


def count(name: str, neighbours: int, built: bool) -> Contenders:
    points = cloud(name)
    queries = points[:: 1 if neighbours < 1000 else 10].copy()
    radius = _radius_for(points, neighbours)
    ours = methodcaller("count", queries, radius)
    theirs = methodcaller("query_ball_point", queries, radius, workers=-1, return_length=True)
    assert_array_equal(ours(Index(points)), theirs(cKDTree(points)))
    return _beside_kd_tree(points, built, ours, theirs)


def pairs(name: str, neighbours: int, built: bool) -> Contenders:
    points = cloud(name)
    radius = _radius_for(points, neighbours)
    ours = methodcaller("pairs", radius)
    theirs = methodcaller("query_pairs", radius, output_type="ndarray")
    assert len(ours(Index(points))[0]) == len(theirs(cKDTree(points)))
    return _beside_kd_tree(points, built, ours, theirs)


def bounded(name: str, k: int, built: bool) -> Contenders:
    """The queries are the rows, moved at random by about the bound."""
    points = cloud(name)
    bound = _radius_for(points, 10)
    queries = points + np.random.default_rng(0).normal(scale=bound, size=points.shape)
    ours = methodcaller("search", queries, k, max_distance=bound)
    theirs = methodcaller("query", queries, k, distance_upper_bound=bound, workers=-1)
    assert_allclose(ours(Index(points))[0].ravel(), theirs(cKDTree(points))[0].ravel())
    return _beside_kd_tree(points, built, ours, theirs)


def _align(
    moving: np.ndarray, target: np.ndarray, nearest: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Iterative closest points: move the cloud rigidly onto its nearest rows, again and again."""
    for _ in range(_ICP_STEPS):
        matched = target.take(nearest(moving).ravel(), axis=0)
        middle, matched_middle = moving.mean(axis=0), matched.mean(axis=0)
        left, _, right = np.linalg.svd((moving - middle).T @ (matched - matched_middle))
        left[:, -1] *= np.sign(np.linalg.det(left @ right))
        moving = (moving - middle) @ (left @ right) + matched_middle
    return moving


def icp(degrees: float) -> Contenders:
    target = cloud("bunny")
    moving = Rotation.from_euler("y", degrees, degrees=True).apply(target) + degrees / 2000

    def ours() -> np.ndarray:
        index = Index(target)
        return _align(moving, target, lambda queries: index.search(queries)[1])

    def theirs() -> np.ndarray:
        tree = cKDTree(target)
        return _align(moving, target, lambda queries: tree.query(queries, workers=-1)[1])

    assert_allclose(ours(), theirs(), atol=1e-6)
    return [("nearkin", ours), ("cKDTree", theirs)]


def one_query(call: str) -> Contenders:
    """Each call is set beside cKDTree's `query`, as the measure of this machine."""
    points = cloud("uniform")
    queries = list(np.random.default_rng(1).random((_SINGLE_QUERIES, 3)))
    index, tree = Index(points), cKDTree(points)
    method = getattr(index, call)
    k, argument = 10, 10 if call == "search" else _radius_for(points, 10)

    def ask(method: Callable[..., object], argument: float) -> None:
        for query in queries:
            method(query, argument)

    return [
        ("nearkin", partial(ask, method, argument)),
        ("cKDTree query", partial(ask, tree.query, k)),
    ]


def alternating(width: int, k: int, scan: str) -> Contenders:
    """A row is added and the next one searched for, as in a service that looks for repeats."""
    points = np.random.default_rng(0).random((_ADDED_ROWS + k, width), np.float32)

    def ours() -> None:
        index = Index(points[: k - 1])
        for row in range(k - 1, len(points) - 1):
            index.add(points[row])
            index.search(points[row + 1], k)

    def least(scores: np.ndarray) -> object:
        return scores.argmin() if k == 1 else scores.argpartition(k - 1)[:k]

    def differences() -> None:
        for size in range(k, len(points)):
            gaps = points[:size] - points[size]
            least(np.einsum("ij,ij->i", gaps, gaps))

    def products() -> None:
        """The quickest scan. It cancels, so it can miss the nearest row."""
        halves = np.einsum("ij,ij->i", points, points) / 2
        for size in range(k, len(points)):
            least(halves[:size] - points[:size] @ points[size])

    scans = {"differences": differences, "products": products}
    return [("nearkin", ours), (f"NumPy scan of {scan}", scans[scan])]


def workloads() -> Iterator[Workload]:
    real = [name for name, (path, _) in _REAL_CLOUDS.items() if local.has(path)]
    for name in real:
        for k in (1, 4, 10):
            yield Workload(f"build and graph, {name}, k={k}", partial(graph, name, k))
    for name, built in product([*real[:2], "uniform"], (False, True)):
        where = f"{name}, built" if built else name
        for n in (10, 1000):
            yield Workload(f"count, {n} a query, {where}", partial(count, name, n, built))
        for n in (2, 30):
            yield Workload(f"pairs, {n} a row, {where}", partial(pairs, name, n, built))
        for k in (1, 10):
            yield Workload(f"max_distance, k={k}, {where}", partial(bounded, name, k, built))
    for degrees in (3, 20) if real else ():
        yield Workload(f"ICP, bunny, from {degrees}°", partial(icp, degrees))
    for call in ("search", "count", "within"):
        yield Workload(f"one query, {call}", partial(one_query, call), _SINGLE_QUERIES)
    scans = [*product((3, 64), [1], ["differences"]), *product((3, 64, 384), (1, 10), ["products"])]
    for width, k, scan in scans:
        name = f"add and search, {width} columns, k={k}, beside {scan}"
        yield Workload(name, partial(alternating, width, k, scan), _ADDED_ROWS)


def measure(job: Workload) -> dict[str, float]:
    times: dict[str, float] = {}
    for name, call in job.contenders():
        times[name] = min(timing.best_time(call) / job.calls, times.get(name, np.inf))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time only the workloads it matches")
    pattern = parser.parse_args().pattern
    print(timing.table_head("Point clouds and single queries"))
    for job in workloads():
        if re.search(pattern, job.name):
            print(timing.table_row(job.name, measure(job)), flush=True)


if __name__ == "__main__":
    main()
