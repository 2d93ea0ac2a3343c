"""The vote: from weighted neighbours to a mean, each class's share, or the winning class."""

from typing import NamedTuple

import numpy as np

from nearkin.voting.layout import (
    FEW_NEIGHBOURS,
    count_neighbours,
    count_queries,
    per_neighbour,
    reduce_by_query,
)

# Above this many (query, class) pairs per neighbour, sorting the votes beats tabulating them.
_PAIRS_PER_VOTE = 16


class WeightedNeighbours(NamedTuple):
    """The training rows behind some predictions, in either layout of `layout.py`.

    The methods take `values` or `codes` (class numbers) with one entry for each of `rows`.

    >>> vote = WeightedNeighbours(np.array([[0, 1]]), np.array([[3.0, 1.0]]))
    >>> vote.means(np.array([[10.0, 20.0]]))
    array([12.5])
    >>> vote.winners(np.array([[2, 0]]), n_classes=3)
    array([2])
    """

    rows: np.ndarray
    weights: np.ndarray | None  # None counts all neighbours alike
    starts: np.ndarray | None = None

    def scaled(self, factors: np.ndarray) -> "WeightedNeighbours":
        """Multiply each neighbour's weight by a factor of its own."""
        weights = factors if self.weights is None else self.weights * factors
        return WeightedNeighbours(self.rows, weights, self.starts)

    def total_weights(self) -> np.ndarray:
        if self.weights is None:
            return count_neighbours(self.rows, self.starts)
        return reduce_by_query(np.add, self.weights, self.starts)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Average the values, which may have a last axis of outputs. No weight gives NaN."""
        weights, starts = self.weights, self.starts
        if weights is None and starts is None:
            return reduce_by_query(np.add, values, None) / values.shape[1]
        total = self.total_weights()
        if values.ndim > self.rows.ndim:
            total = total[:, None]
            weights = None if weights is None else weights[..., None]
        sums = reduce_by_query(np.add, values if weights is None else values * weights, starts)
        return sums / np.where(total == 0, np.nan, total)

    def deviations(self, values: np.ndarray) -> np.ndarray:
        """Return how far each query's values lie from their mean, on average."""
        means = per_neighbour(self.means(values), self.starts)
        return self.means(np.abs(values - means))

    def shares(self, codes: np.ndarray, n_classes: int) -> np.ndarray:
        """Give each class its share of the vote; a query with no votes gets zeros."""
        weights = np.ones(codes.shape) if self.weights is None else self.weights
        shares = self._class_totals(codes, weights, n_classes).astype(np.float64, copy=False)
        total = self.total_weights()
        shares /= np.where(total == 0, 1.0, total)[:, None]
        return shares

    def winners(self, codes: np.ndarray, n_classes: int, tolerance: float = 0.0) -> np.ndarray:
        """Return the class with the most weight for each query; a tie goes to the lowest number.

        A class ties if it falls short of the most by no more than the share `tolerance`.
        """
        n_queries = count_queries(codes, self.starts)
        if n_queries * n_classes <= _PAIRS_PER_VOTE * codes.size + 10_000:
            totals = self._class_totals(codes, self.weights, n_classes)
            if tolerance:
                totals = totals >= totals.max(axis=1, keepdims=True) * (1 - tolerance)
            return totals.argmax(axis=1)
        if self.starts is None and codes.shape[1] <= FEW_NEIGHBOURS and not tolerance:
            return self._winners_of_few(codes)
        pairs, pair_of_vote = np.unique(self._pairs(codes, n_classes), return_inverse=True)
        totals = np.bincount(pair_of_vote, None if self.weights is None else self.weights.ravel())
        queries, classes = np.divmod(pairs, n_classes)
        starts = np.searchsorted(queries, np.arange(n_queries + 1))
        most = per_neighbour(reduce_by_query(np.maximum, totals, starts), starts)
        leading = totals >= most * (1 - tolerance)
        return reduce_by_query(np.minimum, np.where(leading, classes, n_classes), starts)

    def _winners_of_few(self, codes: np.ndarray) -> np.ndarray:
        """Credit each neighbour with the weight of those that agree with it."""
        votes = np.ascontiguousarray(codes.T)  # (k, queries)
        weights = np.ones(len(votes), np.int8) if self.weights is None else self.weights.T
        support = sum((votes == vote) * weight for vote, weight in zip(votes, weights, strict=True))
        return np.where(support == np.max(support, axis=0), votes, votes.max()).min(axis=0)

    def _class_totals(
        self, codes: np.ndarray, weights: np.ndarray | None, n_classes: int
    ) -> np.ndarray:
        n_queries = count_queries(codes, self.starts)
        totals = np.bincount(
            self._pairs(codes, n_classes),
            None if weights is None else weights.ravel(),
            minlength=n_queries * n_classes,
        )
        return totals.reshape(n_queries, n_classes)

    def _pairs(self, codes: np.ndarray, n_classes: int) -> np.ndarray:
        """Number each vote's place in a table of (queries, classes)."""
        firsts = np.arange(0, count_queries(codes, self.starts) * n_classes, n_classes)
        return (codes + per_neighbour(firsts, self.starts)).ravel()
