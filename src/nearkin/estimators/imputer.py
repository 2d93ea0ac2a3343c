"""Fill gaps from the nearest training rows that have a value there, the donors.

One search for a few more than k neighbours finds the donors for nearly all of a row's gaps. Each
gap still short of donors then searches only the rows that have its column. Both give the first k
donors by (distance, row number), and neither holds a distance matrix.
"""

from collections.abc import Iterator
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin.estimators.base import Metric
from nearkin.estimators.descriptions import with_parameters
from nearkin.estimators.inputs import check_rows
from nearkin.estimators.metrics import AnyIndex, build_index
from nearkin.estimators.parameters import COUNT, check_parameter, check_parameters
from nearkin.voting.layout import first_usable
from nearkin.voting.tally import WeightedNeighbours
from nearkin.voting.weights import Weights, neighbour_weights

_CANDIDATES_AT_ONCE = 2**21


@with_parameters(
    missing_values="What marks a gap: NaN (None and `pandas.NA` mean the same) or a number.",
    metric='"nan_euclidean", or a function of two rows and the keyword `missing_values`.',
    copy="With False, a writable float array may be filled in place.",
    add_indicator="Append a column that marks the gaps of each column that had some in training.",
    keep_empty_features="Set columns that were empty in training to 0, rather than drop them.",
)
class KNNImputer(TransformerMixin, BaseEstimator):
    """Fill each gap with the mean of the `n_neighbors` nearest rows that have that column.

    A gap with no donor gets the column's training mean.

    >>> KNNImputer(n_neighbors=2).fit_transform([[1, 10], [2, np.nan], [3, 30], [9, 90]])[1]
    array([ 2., 20.])
    """

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: Weights = "uniform",
        metric: Metric = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        device: str = "cpu",
    ) -> None:
        self.missing_values = missing_values
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.copy = copy
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.device = device

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = _means_nan(self.missing_values)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "indicator_")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows of X as donors; y is ignored."""
        self.__dict__.pop("indicator_", None)
        self._check_parameters()
        X, gaps = self._check_rows(X, reset=True)
        self._values = np.where(gaps, X.dtype.type(np.nan), X)
        self._n_donors = len(X) - gaps.sum(axis=0)
        # Dividing first keeps the sum of huge values finite.
        self._means = (self._values / np.maximum(self._n_donors, 1.0)).sum(axis=0, where=~gaps)
        self._index = self._index_of(self._values)
        self.indicator_ = self._fit_indicator(X) if self.add_indicator else None
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return X with its gaps filled."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        X, gaps = self._check_rows(X, reset=False)
        empty = self._n_donors == 0
        rows, columns = np.nonzero(gaps & ~empty)
        fills = self._fills(X, rows, columns)
        if self.copy or not X.flags.writeable:
            X = X.copy()
        X[rows, columns] = fills
        if self.keep_empty_features:
            X[:, empty] = 0
        elif empty.any():
            X = X[:, ~empty]
        return X if self.indicator_ is None else np.hstack([X, gaps[:, self.indicator_.features_]])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns that `transform` makes from `input_features`."""
        check_is_fitted(self)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        kept = names if self.keep_empty_features else names[self._n_donors > 0]
        if self.indicator_ is None:
            return kept
        return np.concatenate([kept, self.indicator_.get_feature_names_out(names)])

    def _check_parameters(self) -> None:
        check_parameters(vars(self))
        check_parameter("n_neighbors", self.n_neighbors, COUNT)
        metrics = (lambda v: callable(v) or v == "nan_euclidean", "'nan_euclidean' or a function")
        check_parameter("metric", self.metric, metrics)
        markers = (lambda v: isinstance(v, Real) or _means_nan(v), "NaN or a number")
        check_parameter("missing_values", self.missing_values, markers)

    def _marker(self) -> float:
        return np.nan if _means_nan(self.missing_values) else self.missing_values

    def _check_rows(self, X: Any, *, reset: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return X as floats, and where its gaps are."""
        by_nan = _means_nan(self.missing_values)
        X = check_rows(self, X, reset=reset, allow_nan=by_nan, accept_sparse=False)
        if X.dtype != np.float32:
            X = X.astype(np.float64, copy=False)
        return X, np.isnan(X) if by_nan else np.equal(X, X.dtype.type(self.missing_values))

    def _fit_indicator(self, X: np.ndarray) -> Any:
        from sklearn.impute import MissingIndicator  # slow to import, and seldom needed

        return MissingIndicator(missing_values=self._marker(), error_on_new=False).fit(X)

    def _index_of(self, values: np.ndarray) -> AnyIndex:
        """Index rows whose gaps are NaN; a metric function sees the caller's own marker."""
        params = {}
        if callable(self.metric):
            params["missing_values"] = self.missing_values
            values = np.where(np.isnan(values), self._marker(), values)
        return build_index(values, self.metric, params, None, self.device)

    def _as_queries(self, X: np.ndarray) -> np.ndarray:
        if callable(self.metric) or _means_nan(self.missing_values):
            return X
        return np.where(np.equal(X, X.dtype.type(self.missing_values)), np.nan, X)

    def _fills(self, X: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return a value for each gap; the gaps are listed in row order."""
        k = self.n_neighbors
        n_rows = len(self._values)
        width = min(2 * k + 6, n_rows)
        fills = np.full(len(rows), np.nan)
        short = np.ones(len(rows), bool)
        # A column too sparse to expect k donors among `width` rows goes straight to its own search.
        well_supplied = np.flatnonzero(self._n_donors[columns] * width >= k * n_rows)
        for gaps in _batches(well_supplied, width):
            asking, asker = np.unique(rows[gaps], return_inverse=True)
            distances, found = self._index.search(self._as_queries(X[asking]), k=width)
            distances = distances[asker]  # (gaps, width)
            values = self._values[found[asker], columns[gaps, None]]
            usable = ~np.isnan(values)
            # Past a NaN distance there are only more of them.
            short[gaps] = (usable.sum(axis=1) < k) & ~np.isnan(distances[:, -1])
            chosen = first_usable(usable, k)
            distances = np.where(usable[chosen], distances[chosen], np.nan)
            done = ~short[gaps]
            if done.any():
                fills[gaps[done]] = self._donated(distances[done], values[chosen][done])
        for column in np.unique(columns[short]):
            donors = self._values[~np.isnan(self._values[:, column])]
            index = self._index_of(donors)
            n_wanted = min(k, len(donors))
            for gaps in _batches(np.flatnonzero(short & (columns == column)), n_wanted):
                distances, found = index.search(self._as_queries(X[rows[gaps]]), k=n_wanted)
                fills[gaps] = self._donated(distances, donors[found, column])
        return np.where(np.isnan(fills), self._means[columns], fills)

    def _donated(self, distances: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Average the donors that are at a known distance, or give NaN if none is."""
        known = ~np.isnan(distances)
        weights = neighbour_weights(distances, self.weights)
        places = np.broadcast_to(np.arange(values.shape[1]), values.shape)
        donors = WeightedNeighbours(places, known * 1.0 if weights is None else weights)
        return donors.means(np.where(known, values, 0))


def _batches(gaps: np.ndarray, width: int) -> Iterator[np.ndarray]:
    step = max(_CANDIDATES_AT_ONCE // width, 1)
    return (gaps[start : start + step] for start in range(0, len(gaps), step))


def _means_nan(marker: Any) -> bool:
    if isinstance(marker, Real):
        return bool(marker != marker)
    return marker is None or type(marker).__name__ == "NAType"
