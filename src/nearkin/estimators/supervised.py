"""Decide which training rows have a say in each prediction, and how much."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.estimators.base import KNeighborsMixin, RadiusNeighborsMixin
from nearkin.estimators.metrics import set_threads
from nearkin.voting.layout import first_usable
from nearkin.voting.tally import WeightedNeighbours
from nearkin.voting.weights import Weights, neighbour_weights


class Shortlist(NamedTuple):
    """The neighbours of X for a large k, whose first columns are those for any smaller k."""

    X: Any
    distances: np.ndarray
    rows: np.ndarray


class KVotersMixin(KNeighborsMixin):
    """The k nearest rows vote.

    A sample weight above 1 stands for that many copies of the row, so it takes up as many of the
    k places; this is what scikit-learn's ensembles expect. A weight below 1 takes one place and
    has a smaller vote. A row of weight 0 is passed over.
    """

    weights: Weights
    _sample_weight: np.ndarray | None
    # `sweep_k` sets this to a list, which then keeps the first search for later predictions.
    _shortlists: list[Shortlist] | None = None

    def _build(self, rows: Any) -> None:
        super()._build(rows)
        self.__dict__.pop("_shortlists", None)
        self._kept: Any = None
        self._kept_index: Any = None
        if self._sample_weight is not None and not self._sample_weight.all():
            # `kneighbors` still answers from every row, so the voters get an index of their own.
            self._kept = np.flatnonzero(self._sample_weight)
            self._kept_index = self._index_of(self._against_kept(rows[self._kept]))

    def _candidates(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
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

    def _voters(self, X: Any) -> WeightedNeighbours:
        distances, rows = self._candidates(X)
        if self._sample_weight is None:
            return WeightedNeighbours(rows, neighbour_weights(distances, self.weights))
        masses = self._sample_weight[rows]
        if X is None:
            masses[rows == np.arange(len(rows))[:, None]] = 0
        places = np.where(masses > 0, np.clip(masses, 1, self.n_neighbors), 0)
        free = self.n_neighbors - (np.cumsum(places, axis=1) - places)
        shares = np.clip(free, 0, places) * np.minimum(masses, 1)
        # Rows left without a place must not widen a kernel or count as exact matches.
        farthest = np.fmax.reduce(np.where(shares > 0, distances, 0), axis=1, keepdims=True)
        distances = np.where(shares > 0, distances, farthest)
        return WeightedNeighbours(rows, neighbour_weights(distances, self.weights)).scaled(shares)

    def _search_kept(self, queries: Any, k: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Search the rows that have a weight. If they are too few, a row may find itself last."""
        own = queries is None
        k = self._checked_k(k, queries, own)
        set_threads(self._kept_index, self.n_jobs)
        distances, found = self._kept_index.search(
            self._against_kept(self._index.points if own else queries),
            k=min(k + own, len(self._kept)),
        )
        rows = self._kept[found]
        if not own:
            return distances, rows
        others = first_usable(rows != np.arange(len(rows))[:, None], k)
        return distances[others], rows[others]

    def _against_kept(self, X: Any) -> Any:
        return X[:, self._kept] if self.effective_metric_ == "precomputed" else X


class RadiusVotersMixin(RadiusNeighborsMixin):
    """Every row within the radius votes, in proportion to its sample weight."""

    weights: Weights
    _sample_weight: np.ndarray | None

    def _voters(self, X: Any) -> WeightedNeighbours:
        found = self._within(self._queries(X), None, nearest_first=self.weights == "rank")
        distances, rows, starts = found.data, found.indices, found.indptr
        if self._sample_weight is not None:
            kept = np.flatnonzero(self._sample_weight[rows])
            distances, rows, starts = distances[kept], rows[kept], np.searchsorted(kept, starts)
        weights = neighbour_weights(distances, self.weights, starts, self.radius)
        voters = WeightedNeighbours(rows, weights, starts)
        return voters if self._sample_weight is None else voters.scaled(self._sample_weight[rows])


def _same_rows(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is not type(b) or np.shape(a) != np.shape(b):
        return False
    return not (a != b).nnz if sparse.issparse(a) else np.array_equal(a, b)


def require_votes(voters: WeightedNeighbours) -> None:
    """Refuse to predict for a query whose k neighbours have no weight between them."""
    if voters.weights is None or voters.weights[:, 0].all():
        return
    silent = np.flatnonzero(~voters.weights.any(axis=1))
    if len(silent):
        raise ValueError(
            f"The neighbours of {len(silent)} queries, row {silent[0]} first, all have zero "
            "weights. Raise n_neighbors, change weights or class_weight, or drop queries that "
            "share no observed column with the training rows."
        )
