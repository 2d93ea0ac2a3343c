"""Decide which training rows vote in each prediction, and with what weight."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.estimators.base import KNeighborsMixin, RadiusNeighborsMixin
from nearkin.estimators.metrics import set_threads
from nearkin.search import without_own
from nearkin.search.arrays import Matrix, Neighbours
from nearkin.voting.tally import WeightedNeighbours
from nearkin.voting.weights import Weights, neighbour_weights


class Shortlist(NamedTuple):
    """The neighbours of X for a large k, whose first columns are those for any smaller k."""

    X: Any
    distances: np.ndarray
    rows: np.ndarray


class KNeighborsVoteMixin(KNeighborsMixin):
    """The k nearest rows vote, each in proportion to its sample weight.

    A row of weight 0 is passed over, so the next row takes its place.
    """

    weights: Weights
    _sample_weight: np.ndarray | None
    # `sweep_k` sets this to a list, which then keeps the first search for later predictions.
    _shortlists: list[Shortlist] | None = None

    def _build(self, rows: Matrix) -> None:
        super()._build(rows)
        self.__dict__.pop("_shortlists", None)
        self._kept: Any = None
        self._kept_index: Any = None
        if self._sample_weight is not None and not self._sample_weight.all():
            # `kneighbors` still answers from every row, so the voting rows get their own index.
            self._kept = np.flatnonzero(self._sample_weight)
            self._kept_index = self._index_of(self._against_kept(rows[self._kept]))

    def _candidates(self, X: Any) -> Neighbours:
        k = self.n_neighbors
        for known in self._shortlists or ():
            if k <= known.rows.shape[1] and _same_rows(known.X, X):
                return known.distances[:, :k].copy(), known.rows[:, :k].copy()
        queries = self._queries(X)
        search = self._search if self._kept is None else self._search_kept
        distances, rows = search(queries, None)
        if self._shortlists == []:
            self._shortlists.append(Shortlist(X, distances, rows))
        return distances, rows

    def _weighted_neighbours(self, X: Any) -> WeightedNeighbours:
        distances, rows = self._candidates(X)
        neighbours = WeightedNeighbours(rows, neighbour_weights(distances, self.weights))
        if self._sample_weight is None:
            return neighbours
        return neighbours.scaled(self._sample_weight[rows])

    def _search_kept(self, queries: Matrix | None, k: int | None) -> Neighbours:
        """Search the rows that have a weight, of which there may be fewer than k."""
        own = queries is None
        wanted = self._checked_k(k, queries, own) + own
        set_threads(self._kept_index, self.n_jobs)
        distances, places = self._kept_index.search(
            self._against_kept(self._index.points if own else queries),
            k=min(wanted, len(self._kept)),
        )
        rows = self._kept[places]
        if not own:
            return distances, rows
        if wanted > len(self._kept):
            # No real neighbour can be spared, so a row of weight 0 fills one more place.
            filler = np.setdiff1d(np.arange(len(rows)), self._kept)[0]
            distances = np.pad(distances, ((0, 0), (0, 1)), constant_values=np.nan)
            rows = np.pad(rows, ((0, 0), (0, 1)), constant_values=filler)
        return without_own((distances, rows), np.arange(len(rows)))

    def _against_kept(self, X: Matrix) -> Matrix:
        return X[:, self._kept] if self.effective_metric_ == "precomputed" else X


class RadiusVoteMixin(RadiusNeighborsMixin):
    """Every row within the radius votes, in proportion to its sample weight."""

    weights: Weights
    _sample_weight: np.ndarray | None

    def _weighted_neighbours(self, X: Any) -> WeightedNeighbours:
        found = self._within(self._queries(X), None, nearest_first=self.weights == "rank")
        distances, rows, starts = found.data, found.indices, found.indptr
        if self._sample_weight is not None:
            kept = np.flatnonzero(self._sample_weight[rows])
            distances, rows = distances[kept], rows[kept]
            starts = np.searchsorted(kept, starts)
        weights = neighbour_weights(distances, self.weights, starts, self.radius)
        neighbours = WeightedNeighbours(rows, weights, starts)
        return (
            neighbours
            if self._sample_weight is None
            else neighbours.scaled(self._sample_weight[rows])
        )


def _same_rows(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is not type(b) or np.shape(a) != np.shape(b):
        return False
    return not (a != b).nnz if sparse.issparse(a) else np.array_equal(a, b)


def require_votes(neighbours: WeightedNeighbours) -> None:
    """Refuse to predict for a query whose k neighbours have no weight between them."""
    if neighbours.weights is None or neighbours.weights[:, 0].all():
        return
    voteless = np.flatnonzero(~neighbours.weights.any(axis=1))
    if len(voteless):
        raise ValueError(
            f"The neighbours of {len(voteless)} queries, row {voteless[0]} first, all have zero "
            "weights. Raise n_neighbors, change weights or class_weight, or drop queries that "
            "share no observed column with the training rows."
        )
