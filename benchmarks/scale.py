"""An index that changes, is filtered, lives in a file or spreads over workers.

Run with `benchmarks/run scale [changes] [filters] [groups] [files] [cluster]`. The files take 11 GB
in the temporary folder. Memory is read from Linux's /proc.
"""

import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import nearkin
from benchmarks.timing import best_time, duration, machine, time_once
from nearkin import Index

K = 10
SHAPES = [(200_000, 3, 50_000), (100_000, 16, 5_000), (100_000, 128, 2_000)]


def normal(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def table(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|{' --- |' * len(names)}")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def changes() -> None:
    table("Rows", "Change", "Each change", "First search", "Later searches")
    for n_rows, width, n_queries in SHAPES:
        points, queries = normal(0, 2 * n_rows, width), normal(1, n_queries, width)
        index, rng = Index(points[:n_rows]), np.random.default_rng(2)
        gone = rng.permutation(2 * n_rows)[: 2 * n_rows // 3]
        for name, change, pieces in (
            ("1,000 adds double it", index.add, np.array_split(points[n_rows:], 1000)),
            ("1,000 removals take a third", index.remove, np.array_split(gone, 1000)),
        ):
            each = sum(time_once(lambda: change(piece)) for piece in pieces) / 1000  # noqa: B023
            ratios = _against_fresh(index, queries)
            row(f"{n_rows:,} x {width}", name, duration(each), *(f"{x:.2f}" for x in ratios))


def _against_fresh(index: Index, queries: np.ndarray) -> tuple[float, float]:
    fresh = Index(index.points)
    base = best_time(lambda: fresh.search(queries, K))
    first = time_once(lambda: index.search(queries, K))
    return first / base, best_time(lambda: index.search(queries, K)) / base


def filters() -> None:
    table("Rows", "Allowed", "10 queries, new mask", "Many, new mask", "Many, mask used before")
    for n_rows, width, n_queries in SHAPES:
        points, queries = normal(0, n_rows, width), normal(1, n_queries, width)
        index, chances = Index(points), np.random.default_rng(2).random(n_rows)
        masks = {f"{share:.0%} at random": chances < share for share in (0.01, 0.1, 0.5, 0.9)}
        for name, mask in (masks | {"Half of space": points[:, 0] > 0}).items():
            ratios = [
                _against_copying(index, points, some, mask, new)
                for some, new in ((queries[:10], True), (queries, True), (queries, False))
            ]
            row(f"{n_rows:,} x {width}", name, *(f"{ratio:.2f}" for ratio in ratios))


def groups() -> None:
    table("Each row's nearest in another group", "Time", "Against an index for each group")
    points = normal(0, 200_000, 3)
    index, chances = Index(points), np.random.default_rng(2).random(len(points))
    for name, labels in {
        "2 halves of space": points[:, 0] > 0,
        "5 groups at random": (5 * chances).astype(int),
        "40 slabs": (8 * points[:, 0].clip(-2.5, 2.49) // 1).astype(int),
    }.items():
        ours = best_time(lambda labels=labels: index.search(k=K, groups=labels))
        theirs = best_time(
            lambda labels=labels: [
                Index(points[labels != label]).search(points[labels == label], K)
                for label in np.unique(labels)
            ]
        )
        row(f"200,000 x 3, {name}", duration(ours), f"{ours / theirs:.2f}")


def _against_copying(
    index: Index, points: np.ndarray, queries: np.ndarray, mask: np.ndarray, new: bool
) -> float:
    def filtered() -> object:
        mask[0] ^= new
        return index.search(queries, K, allowed=mask)

    def copied() -> object:
        return np.flatnonzero(mask)[Index(points[mask]).search(queries, K)[1]]

    times = [(best_time(filtered), best_time(copied)) for _ in range(3)]
    ours, theirs = map(min, zip(*times, strict=True))
    return ours / theirs


def peak_private_megabytes(call: Callable[[], object]) -> float:
    """The most memory that is not file-backed which the whole process has during a call."""
    done, sizes = threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.002):
            status = Path("/proc/self/status").read_text()
            sizes.append(sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status))))

    (watcher := threading.Thread(target=watch)).start()
    try:
        call()
    finally:
        done.set()
        watcher.join()
    return max(sizes) / 1024


def files() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _larger_than_memory(Path(folder))
        table("1 GB of rows", "Build", "Save", "Load", "Map and one query", "Build / that")
        for width in (4, 64, 768):
            _mapping(Path(folder, "index.nearkin"), normal(0, 2**28 // width, width))


def _mapping(path: Path, points: np.ndarray) -> None:
    build, index = best_time(lambda: Index(points)), Index(points)
    save, load = time_once(lambda: index.save(path)), time_once(lambda: nearkin.load(path))
    mapped = best_time(lambda: nearkin.load(path, mmap=True).search(points[0] + 0.1, K))
    times = map(duration, (build, save, load, mapped))
    row(f"{len(points):,} x {points.shape[1]}", *times, f"{build / mapped:.1f}")


def _larger_than_memory(folder: Path) -> None:
    n_rows, width, step = 2**24, 64, 2**18
    points = np.lib.format.open_memmap(folder / "rows.npy", "w+", np.float32, (n_rows, width))
    for first in range(0, n_rows, step):
        points[first : first + step] = normal(first, step, width)
    points.flush()
    table(f"4 GB: {n_rows:,} x {width}", "Time", "Peak memory that is not file-backed")
    path, queries = folder / "index.nearkin", normal(1, 1000, width)
    for name, call in (
        ("Build into the file", lambda: Index(points, path=path)),
        ("Map, and 1,000 queries", lambda: nearkin.load(path, mmap=True).search(queries, K)),
    ):
        start, peak = time.perf_counter(), peak_private_megabytes(call)
        row(name, duration(time.perf_counter() - start), f"{peak:,.0f} MB")
    path.unlink()


def cluster() -> None:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    from nearkin.distributed import DaskIndex

    n_rows, queries = 2_000_000, normal(1, 5_000, 64)
    local = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    table("2,000,000 x 64", "Build", "5,000 queries", "Share of one process", "One query")
    with local, Client(local):
        for parts in (2, 8, 32):
            rng = da.random.default_rng(0)
            points = rng.standard_normal((n_rows, 64), dtype="f4", chunks=(n_rows // parts, 64))
            wait(points := points.persist())
            DaskIndex(points[:9]).search(queries[:9], 2)  # The workers load their kernels.
            start, spread = time.perf_counter(), DaskIndex(points)
            build, whole = time.perf_counter() - start, Index(points.compute(), threads=2)
            ours, theirs = _alternating(spread, whole, queries)
            one = best_time(lambda spread=spread: spread.search(queries[0], K))
            share = f"{theirs / ours:.0%} (which takes {duration(theirs)})"
            row(f"{parts} partitions", duration(build), duration(ours), share, duration(one))


def _alternating(first: object, second: object, queries: np.ndarray) -> tuple[float, float]:
    times = [time_once(lambda one=one: one.search(queries, K)) for one in [first, second] * 3]
    return min(times[::2]), min(times[1::2])


if __name__ == "__main__":
    print(f"On {machine()}")
    Index(normal(0, 9, 3)).search(k=1), Index(normal(0, 9, 9)).search(k=1)
    for part in (files, changes, filters, groups, cluster):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
