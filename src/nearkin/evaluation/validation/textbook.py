"""The textbook kNN on many subsets of one table, at many k from one search.

It answers as `TableClassifier(k=...)` or `TableRegressor(k=...)` would if fitted on the subset:
means and scales come from the subset alone, and rows tied for the k-th place share it.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.evaluation.scores import Target
from nearkin.tables.cells import CellReader
from nearkin.tables.panel import Ballots
from nearkin.tables.space import textbook_index
from nearkin.voting.ties import (
    PAIRS_AT_ONCE,
    Neighbourhoods,
    distinct_rows,
    nearest_others,
    neighbourhoods,
)
from nearkin.voting.weights import Weights, neighbour_weights

# Votes are counted for this many neighbours at once, even if each fold has a single query.
_FEWEST_PAIRS = 200_000


@dataclass(frozen=True)
class Space:
    metric: str | None
    scale: str | None
    missing: str
    device: str


@dataclass(frozen=True)
class Table:
    """The rows of a study. Subsets of them are positions in these arrays."""

    cells: np.ndarray
    complete: np.ndarray  # marks the rows with no gap
    reader: CellReader
    target: Target

    def eligible(self, train: np.ndarray, missing: str) -> np.ndarray:
        return train[self.complete[train]] if missing == "drop" else train

    def varying(self, rows: np.ndarray) -> np.ndarray:
        """Mark the columns that can tell these rows apart."""
        cells = self.cells[rows]
        highest = np.fmax.reduce(cells, axis=0, initial=-np.inf)
        return highest > np.fmin.reduce(cells, axis=0, initial=np.inf)


class Bench:
    """Some training rows, indexed. With no column to tell them apart, it finds no neighbours."""

    def __init__(self, table: Table, train: np.ndarray, space: Space) -> None:
        self.table, self.blind_guess = table, table.target.blind_guess(train)
        self.rows = table.eligible(train, space.missing)
        self.varying = table.varying(self.rows)
        if self.varying.any():
            self.encoder, self.index = textbook_index(
                self._cells(self.rows), table.reader, space.metric, space.scale, space.device
            )

    def nearest(self, queries: np.ndarray, k: int, left_out: bool) -> Iterator[Neighbourhoods]:
        k = min(k, len(self.rows) - left_out)
        step = max(PAIRS_AT_ONCE // max(k, self.table.cells.shape[1]), 1)
        for start in range(0, len(queries), step):
            batch = queries[start : start + step]
            own = np.searchsorted(self.rows, batch) if left_out else None
            for found in neighbourhoods(self.index, self._points(batch), k, own):
                found.queries = found.queries + start
                yield found

    def within(self, queries: np.ndarray, radius: float) -> Iterator[Neighbourhoods]:
        step = max(PAIRS_AT_ONCE // len(self.rows), 1)
        for start in range(0, len(queries), step):
            points = self._points(queries[start : start + step])
            graph = self.index.within(points, radius=radius, order="row")
            answered = np.flatnonzero(np.diff(graph.indptr))
            starts = np.append(graph.indptr[answered], graph.nnz)
            yield Neighbourhoods(
                answered + start, starts, graph.indices, graph.data, np.ones(graph.nnz)
            )

    def reaches(self, rows: np.ndarray, k: int) -> np.ndarray:
        """Return the distances from some of the training rows to their k nearest others."""
        own = np.searchsorted(self.rows, rows)
        return nearest_others(self.index, self._points(rows), min(k, len(self.rows) - 1), own)[0]

    def _cells(self, rows: np.ndarray) -> np.ndarray:
        return np.where(self.varying, self.table.cells[rows], 0)

    def _points(self, rows: np.ndarray) -> Any:
        return self.encoder.place(self._cells(rows))[0]


class Rule(NamedTuple):
    k: int | None  # None lets every neighbour found vote
    weights: Weights


class Guesses(NamedTuple):
    values: np.ndarray  # (rules, queries)
    blind: np.ndarray  # marks the queries that had no neighbour, and got the blind guess


Sitting = tuple[Bench, np.ndarray]  # and the rows that it is asked about
Finder = Callable[[Bench, np.ndarray], Iterator[Neighbourhoods]]


def guess_nearest(
    target: Target, sittings: Iterable[Sitting], rules: list[Rule], *, left_out: bool = False
) -> np.ndarray:
    """Return each rule's guess for every query. With `left_out`, queries are training rows."""
    most = max(rule.k or 1 for rule in rules)
    find = partial(Bench.nearest, k=most, left_out=left_out)
    return _guess(target, sittings, find, rules, left_out).values


def guess_within(target: Target, sittings: Iterable[Sitting], radius: float) -> Guesses:
    find = partial(Bench.within, radius=radius)
    return _guess(target, sittings, find, [Rule(None, "uniform")], False)


def _guess(
    target: Target, sittings: Iterable[Sitting], find: Finder, rules: list[Rule], left_out: bool
) -> Guesses:
    copies: list[np.ndarray] = []
    blind_guesses: list[float] = []

    def searched() -> Iterator[Neighbourhoods]:
        for bench, queries in sittings:
            # Equal rows have the largest ties, and need only one search between them.
            own_votes = target.values[queries] * left_out  # and a row left out takes its vote along
            firsts, same = distinct_rows(np.column_stack([bench.table.cells[queries], own_votes]))
            before = len(blind_guesses)
            copies.append(same + before)
            blind_guesses.extend([bench.blind_guess] * len(firsts))
            for found in find(bench, queries[firsts]) if bench.varying.any() else ():
                found.queries, found.rows = found.queries + before, bench.rows[found.rows]
                yield found

    answers = [(found.queries, _votes(target, found, rules)) for found in _joined(searched())]
    values, blind = np.tile(blind_guesses, (len(rules), 1)), np.ones(len(blind_guesses), bool)
    for queries, votes in answers:
        values[:, queries], blind[queries] = votes, False
    order = np.concatenate(copies)
    return Guesses(values[:, order], blind[order])


def _joined(batches: Iterable[Neighbourhoods]) -> Iterator[Neighbourhoods]:
    waiting, pairs = [], 0
    for found in batches:
        waiting.append(found)
        if (pairs := pairs + len(found.rows)) >= _FEWEST_PAIRS:
            yield _one(waiting)
            waiting, pairs = [], 0
    if pairs:
        yield _one(waiting)


def _one(batches: list[Neighbourhoods]) -> Neighbourhoods:
    parts = [(b.queries, np.diff(b.starts), b.rows, b.distances, b.shares) for b in batches]
    queries, counts, rows, distances, shares = map(np.concatenate, zip(*parts, strict=True))
    return Neighbourhoods(queries, np.append(0, counts.cumsum()), rows, distances, shares)


def _votes(target: Target, found: Neighbourhoods, rules: list[Rule]) -> np.ndarray:
    votes, narrowed_to = np.empty((len(rules), len(found.queries))), None
    for at, (k, weighting) in sorted(enumerate(rules), key=lambda item: -(item[1].k or 0)):
        if k is not None and k != narrowed_to:
            found, narrowed_to = found.cut(k), k
        nearness = neighbour_weights(found.distances, weighting, found.starts)
        # With fewer rows than k, the last would take all the empty places.
        weights = np.minimum(found.shares, 1) * (1.0 if nearness is None else nearness)
        weights = weights / found.spread(found.total(weights))
        ballots = Ballots(found, weights, target.values[found.rows], np.zeros(len(weights)))
        votes[at] = ballots.winners(target.n_classes) if target.n_classes else ballots.means()
    return votes
