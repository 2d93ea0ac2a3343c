"""The textbook kNN on many subsets of one table, at many k from one search.

It answers as `TableClassifier(k=...)` or `TableRegressor(k=...)` would if fitted on the subset:
means and scales come from the subset alone, and rows tied for the k-th place share it.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.evaluation.scores import Answers, Truth
from nearkin.schema.matrix import MatrixColumns
from nearkin.tables.settings import Settings
from nearkin.tables.textbook import TextbookEncoder
from nearkin.tables.vote import Vote
from nearkin.voting.ties import (
    PAIRS_AT_ONCE,
    Neighbourhoods,
    Points,
    distinct_rows,
    nearest_others,
    neighbourhoods,
)
from nearkin.voting.weights import Weights

# Votes are counted for this many neighbours at once, even if each fold has a single query.
_FEWEST_PAIRS = 200_000
_SHARE_PLACES = 9  # Equal votes must tie in a ranking, however their sums were rounded.


@dataclass(frozen=True)
class EncodedRows:
    """The rows of a study. Subsets of them are positions in these arrays."""

    matrix: np.ndarray
    complete: np.ndarray  # marks the rows with no gap
    columns: MatrixColumns
    target: Truth

    def eligible(self, train: np.ndarray, missing: str) -> np.ndarray:
        return train[self.complete[train]] if missing == "drop" else train

    def varying(self, rows: np.ndarray) -> np.ndarray:
        """Mark the columns that can tell these rows apart."""
        matrix = self.matrix[rows]
        highest = np.fmax.reduce(matrix, axis=0, initial=-np.inf)
        return highest > np.fmin.reduce(matrix, axis=0, initial=np.inf)


class FoldIndex:
    """Some training rows, indexed. With no column to tell them apart, it finds no neighbours."""

    def __init__(self, encoded: EncodedRows, train: np.ndarray, settings: Settings) -> None:
        self.encoded = encoded
        self.baseline = encoded.target.baseline(train)
        self.rows = encoded.eligible(train, settings.missing)
        self.varying = encoded.varying(self.rows)
        if self.varying.any():
            matrix = self._matrix(self.rows)
            self.encoder = TextbookEncoder.fit(matrix, encoded.columns, settings)
            self.index = self.encoder.index(matrix, settings)

    def nearest(self, queries: np.ndarray, k: int, left_out: bool) -> Iterator[Neighbourhoods]:
        k = min(k, len(self.rows) - left_out)
        step = max(PAIRS_AT_ONCE // max(k, self.encoded.matrix.shape[1]), 1)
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

    def neighbour_distances(self, rows: np.ndarray, k: int) -> np.ndarray:
        """Return the distances from some of the training rows to their k nearest others."""
        own = np.searchsorted(self.rows, rows)
        return nearest_others(self.index, self._points(rows), min(k, len(self.rows) - 1), own)[0]

    def _matrix(self, rows: np.ndarray) -> np.ndarray:
        return np.where(self.varying, self.encoded.matrix[rows], 0)

    def _points(self, rows: np.ndarray) -> Points:
        return self.encoder.transform(self._matrix(rows))[0]


class KnnParams(NamedTuple):
    k: int | None  # None lets every neighbour found vote
    weights: Weights


class Predictions(NamedTuple):
    answers: list[Answers]  # for each setting of the parameters
    no_neighbours: np.ndarray  # marks the queries that got the baseline's prediction


FoldQueries = tuple[FoldIndex, np.ndarray]  # and the rows that it is asked about
Search = Callable[[FoldIndex, np.ndarray], Iterator[Neighbourhoods]]


def predict_nearest(
    target: Truth,
    indexed_folds: Iterable[FoldQueries],
    grid: list[KnnParams],
    *,
    left_out: bool = False,
) -> list[Answers]:
    """Return the answers of each setting. `left_out` queries are training rows."""
    most = max(params.k or 1 for params in grid)
    find = partial(FoldIndex.nearest, k=most, left_out=left_out)
    return _predict(target, indexed_folds, find, grid, left_out).answers


def predict_within(
    target: Truth, indexed_folds: Iterable[FoldQueries], radius: float
) -> Predictions:
    find = partial(FoldIndex.within, radius=radius)
    return _predict(target, indexed_folds, find, [KnnParams(None, "uniform")], False)


def _predict(
    target: Truth,
    indexed_folds: Iterable[FoldQueries],
    find: Search,
    grid: list[KnnParams],
    left_out: bool,
) -> Predictions:
    copies: list[np.ndarray] = []
    baselines: list[float] = []

    def searched() -> Iterator[Neighbourhoods]:
        for fold_index, queries in indexed_folds:
            # Equal rows have the largest ties, and need only one search between them.
            own_votes = target.values[queries] * left_out  # and a row left out takes its vote along
            firsts, same = distinct_rows(
                np.column_stack([fold_index.encoded.matrix[queries], own_votes])
            )
            before = len(baselines)
            copies.append(same + before)
            baselines.extend([fold_index.baseline] * len(firsts))
            for found in find(fold_index, queries[firsts]) if fold_index.varying.any() else ():
                found.queries, found.rows = found.queries + before, fold_index.rows[found.rows]
                yield found

    voted = [(found.queries, _votes(target, found, grid)) for found in _joined(searched())]
    blind = np.vstack([baselines, np.array(baselines) == target.commonest])
    table = np.tile(blind, (len(grid), 1, 1))  # (settings, 2, queries)
    no_neighbours = np.ones(len(baselines), bool)
    for queries, votes in voted:
        table[..., queries] = votes
        no_neighbours[queries] = False
    order = np.concatenate(copies)
    return Predictions([Answers(*pair) for pair in table[..., order]], no_neighbours[order])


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


def _votes(target: Truth, found: Neighbourhoods, grid: list[KnnParams]) -> np.ndarray:
    """Return the two parts of `Answers`, as (settings, 2, queries)."""
    votes = np.zeros((len(grid), 2, len(found.queries)))
    narrowed_to = None
    for at, (k, weighting) in sorted(enumerate(grid), key=lambda item: -(item[1].k or 0)):
        if k is not None and k != narrowed_to:
            found, narrowed_to = found.cut(k), k
        vote = Vote.cast(found, weighting, target.values, target.n_classes)
        votes[at, 0] = vote.predictions()
        if target.commonest is not None:
            shares = found.total(vote.weights * (vote.targets == target.commonest))
            votes[at, 1] = shares.round(_SHARE_PLACES)
    return votes
