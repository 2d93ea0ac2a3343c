"""Time `Index`, exact and with a recall, beside approximate peers on real vectors.

python -m benchmarks.vectors [sets] [--rows N] [--contenders PATTERN] [--record FILE] [--plot FILE]
"""

import argparse
import json
import re
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from benchmarks import results, timing
from benchmarks.vectors_peers import GRAPH_EFFORTS, GRAPH_PEERS, INDEX_PEERS, GraphPeer, IndexPeer
from benchmarks.vectors_sets import SETS, load
from nearkin import Index

Result = TypeVar("Result")
Effort = TypeVar("Effort")

RECALLS = (0.9, 0.95, 0.99)
GRAPH, BATCH, SINGLE = "graph", "10,000 queries", "one query"
OURS, EXACT = "nearkin", "nearkin, exact"
_GRAPH_K, _QUERY_K = 15, 10
_QUERIES, _CHECKED, _SINGLES = 10_000, 1000, 300
_WARM_UP_ROWS = 12_000


class Point(NamedTuple):
    """One contender's time for one job, at its cheapest setting for the recall asked."""

    set: str
    job: str
    contender: str
    asked: float
    reached: float
    seconds: float


class Task:
    """Rows, queries, and the true answers to the first of those queries."""

    def __init__(self, points: np.ndarray, queries: np.ndarray | None, metric: str) -> None:
        self.points = points
        self.queries = queries
        self.metric = metric
        self.k = _GRAPH_K if queries is None else _QUERY_K
        self.asked = points if queries is None else queries
        self.peer_k = self.k + (queries is None)  # A peer lists each row among its own neighbours.
        self._kth = Index(points).search(self.asked[:_CHECKED], self.peer_k)[0][:, -1:]

    def recall(self, rows: np.ndarray) -> float:
        """Of the first queries' answers. A row that ties with the k-th counts."""
        rows = rows[:_CHECKED, : self.peer_k].astype(np.int64)
        count = len(rows)
        gaps = self.points.take(rows, axis=0, mode="clip") - self.asked[:count, None].astype(float)
        true = (np.linalg.norm(gaps, axis=2) <= self._kth[:count] * (1 + 1e-6)) & (rows >= 0)
        if self.queries is None:
            true &= rows != np.arange(count)[:, None]
        return float(np.minimum(true.sum(axis=1), self.k).mean() / self.k)


Measured = Iterator[tuple[str, float, float, float]]  # (job, asked, reached, seconds)


def _timed(call: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def _queries(task: Task, search: Callable[[np.ndarray], np.ndarray], asked: float) -> Measured:
    """A built index: all the queries at once, and then some of them one at a time."""
    rows, seconds = _timed(partial(search, task.asked))
    if seconds < 0.1:
        seconds = min(seconds, timing.time_once(partial(search, task.asked)))
    yield BATCH, asked, task.recall(rows), seconds
    search(task.asked[-1:])
    singles, seconds = _timed(lambda: [search(query[None]) for query in task.asked[:_SINGLES]])
    yield SINGLE, asked, task.recall(np.concatenate(singles)), seconds / _SINGLES


def _ours(graph: Task, batch: Task, recalls: tuple[float, ...]) -> Measured:
    build = partial(Index, metric=graph.metric)
    for recall in (0.5, None):  # The kernels may have to be compiled.
        index = build(graph.points[:_WARM_UP_ROWS], recall=recall)
        for queries in (graph.points[:9], None):
            index.search(queries)
    for recall in recalls:
        index, building = _timed(partial(build, graph.points, recall=recall))
        (_, rows), seconds = _timed(partial(index.search, k=graph.k))
        yield GRAPH, recall, graph.recall(rows), building + seconds
        yield from _queries(batch, lambda q, index=index: index.search(q, batch.k)[1], recall)


def _cheapest(
    efforts: Sequence[Effort], recall_at: Callable[[Effort], float], recalls: tuple[float, ...]
) -> Iterator[tuple[float, Effort]]:
    """Each recall that some effort reaches, with the least such effort."""
    waiting = sorted(recalls)
    for effort in efforts:
        if not waiting:
            return
        reached = recall_at(effort)
        while waiting and reached >= waiting[0]:
            yield waiting.pop(0), effort


def _index_peer(peer: IndexPeer, graph: Task, batch: Task, recalls: tuple[float, ...]) -> Measured:
    index, building = _timed(partial(peer.build, graph.points))

    def search(task: Task, effort: int, queries: np.ndarray) -> np.ndarray:
        return peer.search(index, queries, task.peer_k, effort)

    def recall_at(task: Task, effort: int) -> float:
        return task.recall(search(task, effort, task.asked[:_CHECKED]))

    for asked, effort in _cheapest(peer.efforts, partial(recall_at, graph), recalls):
        rows, seconds = _timed(partial(search, graph, effort, graph.points))
        yield GRAPH, asked, graph.recall(rows), building + seconds
    for asked, effort in _cheapest(peer.efforts, partial(recall_at, batch), recalls):
        yield from _queries(batch, partial(search, batch, effort), asked)


def _graph_peer(peer: GraphPeer, graph: Task, recalls: tuple[float, ...]) -> Measured:
    peer.graph(graph.points[:5000], graph.peer_k, None)  # It may have to compile.
    runs = {}

    def recall_at(effort: tuple[int, int | None]) -> float:
        extra, rounds = effort
        rows, seconds = _timed(partial(peer.graph, graph.points, graph.peer_k + extra, rounds))
        runs[effort] = graph.recall(rows), seconds
        return runs[effort][0]

    for asked, effort in _cheapest(GRAPH_EFFORTS, recall_at, recalls):
        yield GRAPH, asked, *runs[effort]


def measure(
    name: str, most_rows: int | None, pattern: str, recalls: tuple[float, ...]
) -> Iterator[Point]:
    rows = load(name, most_rows)
    metric = SETS[name].metric
    if metric == "cosine":
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    graph = Task(rows[_QUERIES:], None, metric)
    batch = Task(rows[_QUERIES:], rows[:_QUERIES], metric)
    contenders = {
        OURS: _ours(graph, batch, recalls),
        EXACT: _ours(graph, batch, (1,)),
        **{peer.name: _index_peer(peer, graph, batch, recalls) for peer in INDEX_PEERS},
        **{peer.name: _graph_peer(peer, graph, recalls) for peer in GRAPH_PEERS},
    }
    title = f"{name}, {len(graph.points):,} x {rows.shape[1]}"
    for contender, measured in contenders.items():
        if re.search(pattern, contender):
            yield from (Point(title, job, contender, *figures) for job, *figures in measured)


def report(points: list[Point]) -> None:
    for job in (GRAPH, BATCH, SINGLE):
        timings: timing.Timings = {}
        exact = {one.set: one.seconds for one in points if (one.job, one.contender) == (job, EXACT)}
        notes = {}
        for one in points:
            if one.job == job and one.contender != EXACT:
                name = f"{one.set}, recall {one.asked}"
                timings.setdefault(name, {})[one.contender] = one.seconds
                if one.contender == OURS:
                    exactly = timing.duration(exact[one.set]) if one.set in exact else ""
                    notes[name] = f"{one.reached:.3f}", exactly
        print(timing.table_head(f"\n{job.capitalize()}", "Our recall", "nearkin, exact"))
        for name, times in sorted(timings.items()):
            if OURS in times and len(times) > 1:
                print(timing.table_row(name, times, *notes[name]))


def plot(points: list[Point], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    names = list(dict.fromkeys(one.set for one in points))
    contenders = list(dict.fromkeys([OURS, EXACT, *(one.contender for one in points)]))
    titles = {GRAPH: "Build and graph", BATCH: "10,000 queries, built", SINGLE: "One query, built"}
    figure = Figure(figsize=(12, 1.2 + 2.3 * len(names)), layout="constrained")
    grid = figure.subplots(len(names), len(titles), squeeze=False, sharey=True)
    lines = {}
    for name, row in zip(names, grid, strict=True):
        row[0].set_ylabel(f"{name}\nrecall")
        for (job, title), axes in zip(titles.items(), row, strict=True):
            for number, contender in enumerate(contenders):
                own = [one for one in points if one[:3] == (name, job, contender)]
                if own:
                    seconds, reached = zip(
                        *((one.seconds, one.reached) for one in sorted(own)), strict=True
                    )
                    style = (
                        {"color": "black", "linewidth": 2.5}
                        if number < 2
                        else {"color": f"C{number - 2}"}
                    )
                    marker = "*" if contender == EXACT else "o"
                    (lines[contender],) = axes.plot(seconds, reached, marker=marker, **style)
            axes.set(xscale="log", title=title if name == names[0] else "")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter(lambda seconds, _: timing.duration(seconds))
            axes.minorticks_off()
            axes.tick_params(labelsize=7)
            axes.grid(alpha=0.4)
    figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=4)
    figure.suptitle(f"Recall against time; up and left is better. {timing.machine()}")
    figure.savefig(path, dpi=90)


def save(points: list[Point]) -> None:
    results.save("vectors", [point._asdict() for point in points])
    plot(points, results.FOLDER / "vectors.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time only the sets it matches")
    parser.add_argument("--rows", type=int, help="use no more of each set, and at least 20,000")
    parser.add_argument("--contenders", default="", help="time only those that this matches")
    parser.add_argument("--recalls", type=float, nargs="+", default=RECALLS)
    parser.add_argument("--record", type=Path, help="a file of earlier timings, to add these to")
    parser.add_argument("--plot", type=Path, help="where to save the picture of a partial run")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # The peers' remarks on their own settings.
    record = arguments.record
    earlier = record.read_text().splitlines() if record and record.exists() else []
    points = [Point(*json.loads(line)) for line in earlier]
    for name in filter(partial(re.search, arguments.pattern), SETS):
        for point in measure(name, arguments.rows, arguments.contenders, tuple(arguments.recalls)):
            points.append(point)
            if record:
                with record.open("a") as file:
                    print(json.dumps(point), file=file)
    latest = list({point[:4]: point for point in points}.values())
    report(latest)
    if arguments.plot:
        plot(latest, arguments.plot)
    elif not arguments.pattern and not arguments.contenders:
        save(latest)


if __name__ == "__main__":
    main()
