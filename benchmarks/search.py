"""Time `Index` beside its peers: python -m benchmarks.search [regular expression]."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from os import environ
from typing import Any

import naive
import numpy as np
from scipy import sparse

from benchmarks import results, timing
from benchmarks.peers import Peer, peers
from benchmarks.workloads import Workload, workloads
from nearkin import Index

REAL_SIZE = 0.05  # Seconds that the fastest peer takes for a workload to count in the mean.
CHECKED_QUERIES = 8


def _whole_job(peer: Peer, points: Any, queries: Any, built: bool) -> Callable[[], Any]:
    points, queries = peer.convert(points), None if queries is None else peer.convert(queries)
    index = peer.build(points) if built else None
    return lambda: peer.search(index if built else peer.build(points), queries)


def _estimate(peer: Peer, points: Any, queries: Any, built: bool, to_beat: float) -> float:
    """A peer's time, from more and more of the queries, so that a hopeless one is soon dropped."""
    points, queries, start = peer.convert(points), peer.convert(queries), time.perf_counter()
    index, count = peer.build(points), queries.shape[0]
    building = 0 if built else time.perf_counter() - start
    size = 32
    while True:
        some = queries[:: max(1, count // size)].copy()
        seconds = timing.time_once(lambda some=some: peer.search(index, some))
        estimate = building + seconds * count / some.shape[0]
        if some.shape[0] == count or (seconds > 0.03 and (size > 128 or estimate > 10 * to_beat)):
            return estimate
        size *= 4


def _check(job: Workload, points: Any, queries: Any, found: Any, radius: float | None) -> None:
    """Hold some of the answers to the naive reference. Its last bits differ, so ties may too."""
    own, rng = queries is None, np.random.default_rng(0)
    options = dict(job.options)
    if options.pop("packed", False):
        points, queries = np.unpackbits(points, axis=1), np.unpackbits(queries, axis=1)
    for number in rng.integers(0, (points if own else queries).shape[0], CHECKED_QUERIES):
        query, others = (points if own else queries)[[number]], points
        if sparse.issparse(points):  # The columns that the query lacks can be summed into one.
            rest = np.ones(points.shape[1], bool)
            rest[query.indices] = False
            power = 1 if job.metric == "manhattan" else 2
            sizes = abs(points[:, rest]).power(power).sum(1) ** (1 / power)
            others, query = np.c_[points[:, query.indices].toarray(), sizes], [[*query.data, 0]]
        (row,) = naive.distances(query, others, job.metric, **options)
        row[number if own else []] = np.inf
        if radius is None:
            distances, rows, expected = found[0][number], found[1][number], np.sort(row)[: job.k]
        else:
            distances, rows, expected = (
                found[[number]].data,
                found[[number]].indices,
                np.sort(row[row <= radius]),
            )
        assert len(set(rows)) == len(rows)
        np.testing.assert_allclose(
            [distances, row[rows]], [expected, expected], rtol=1e-11, atol=1e-15
        )


def measure(job: Workload) -> tuple[dict[str, float], list[float]]:
    """The contenders' times, and the peak memory of nearkin and of the fastest peer."""
    points, queries = job.make()
    asked, radius = points if queries is None else queries, None
    if job.by_radius:
        radius = float(np.median(Index(points).search(asked[:200], job.k)[0][:, -1]))
    ours = Peer(
        "nearkin",
        lambda rows: Index(rows, job.metric, **job.options),
        lambda index, q: index.search(q, job.k) if radius is None else index.within(q, radius),
    )
    calls = {"nearkin": _whole_job(ours, points, queries, job.built)}
    _check(job, points, queries, calls["nearkin"](), radius)
    times, estimates = {"nearkin": timing.best_time(calls["nearkin"])}, []
    for peer in peers(job, points, job.k + (queries is None), radius):
        to_beat = min((seconds for seconds, _ in estimates), default=np.inf)
        estimates.append((_estimate(peer, points, asked, job.built, to_beat), peer))
    estimates.sort(key=lambda pair: pair[0])
    for estimate, peer in estimates:
        if estimate < max(1.6 * estimates[0][0], REAL_SIZE):
            call = _whole_job(peer, points, asked, job.built)
            if (seconds := timing.best_time(call)) < times.get(peer.name, np.inf):
                times[peer.name], calls[peer.name] = seconds, call
    contenders = "nearkin", timing.fastest_peer(times)
    return times, [timing.peak_megabytes(calls[name]) for name in contenders]


def start_up() -> str:
    def process(imports: str, search: str, **variables: str) -> Callable[[], Any]:
        code = f"import numpy; X = numpy.random.rand(1000, 8); {imports}; {search}"
        return lambda: subprocess.run(
            [sys.executable, "-c", code], check=True, env=environ | variables
        )

    with tempfile.TemporaryDirectory() as cache:
        fresh = {"NUMBA_CACHE_DIR": cache, "NEARKIN_EAGER_COMPILE": ""}
        ours = process("from nearkin import Index", "Index(X).search(X, 5)", **fresh)
        first, later = timing.time_once(ours), timing.best_time(ours)
    theirs = process(
        "from sklearn.neighbors import NearestNeighbors as N", "N().fit(X).kneighbors(X)"
    )
    return (
        f"A fresh process that searches 1,000 rows takes {first:.1f} s the first time and "
        f"{later:.2f} s after that; with scikit-learn, {timing.best_time(theirs):.2f} s."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time only the workloads it matches")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # The peers' remarks on their own settings.
    print(timing.table_head("Build plus search", "Peak MB, ours / its"))
    timings, more = {}, {}
    for job in workloads():
        if re.search(arguments.pattern, job.name):
            timings[job.name], (ours, theirs) = measure(job)
            more[job.name] = {
                "nearkin_mb": round(ours),
                "peer_mb": round(theirs),
                "local_table": job.is_local,
            }
            print(
                timing.table_row(job.name, timings[job.name], f"{ours:.0f} / {theirs:.0f}"),
                flush=True,
            )

    large = {name: t for name, t in timings.items() if t[timing.fastest_peer(t)] >= REAL_SIZE}
    for title, is_local in ("From a clone alone", False), ("On local tables", True):
        if some := {name: t for name, t in large.items() if more[name]["local_table"] == is_local}:
            print(f"\n{title}, where the peer takes {timing.duration(REAL_SIZE)} or more:")
            print(timing.summary(some))
    if not arguments.pattern:
        results.save_timings("search", timings, more)
        results.plot_speed("search", large)
    if re.search(arguments.pattern, "start-up"):
        print(start_up())


if __name__ == "__main__":
    main()
