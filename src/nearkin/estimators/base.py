"""The search that every neighbours estimator shares: fit an index, then query it."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin.estimators.descriptions import with_query_parameters
from nearkin.estimators.inputs import check_distances, check_rows
from nearkin.estimators.metrics import (
    TREES,
    AnyIndex,
    build_index,
    check_algorithm,
    effective_metric,
    set_threads,
    tree_metric,
)
from nearkin.estimators.parameters import COUNT, check_parameter, check_parameters
from nearkin.search import Index, radius_graph
from nearkin.search.arrays import Matrix, Neighbours, RowNumbers
from nearkin.search.engines.radius import RadiusGraph
from nearkin.search.index import Order
from nearkin.voting.layout import split_by_query

if TYPE_CHECKING:
    from nearkin.search.arrays import CsrArray, CsrMatrix

    Graph: TypeAlias = CsrMatrix | CsrArray  # As scikit-learn's `sparse_interface` is set.

Ragged = NDArray[np.object_]  # One array for each query.
Metric = str | Callable[..., float]


class NeighborsBase(BaseEstimator):
    """Holds the search parameters and the index."""

    n_features_in_: int
    recall: float | None = None  # A parameter of those that search for k rows.

    def __init__(
        self,
        algorithm: str,
        leaf_size: int,
        metric: Metric,
        p: float | None,
        metric_params: dict[str, Any] | None,
        n_jobs: int | None,
        device: str,
    ) -> None:
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        tags.target_tags.multi_output = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_samples_fit_")

    def _training_rows(self, X: Any) -> Matrix:
        """Start a fit: check the parameters, settle the metric and return X as a matrix."""
        metric = self.metric
        params = self.metric_params
        if isinstance(X, BaseEstimator):
            X = _rows_of(X)
        elif hasattr(X, "get_arrays"):  # a KDTree or BallTree
            metric = tree_metric(X)
            params = None
            X = np.asarray(X.data)
        # A refit that fails must not leave the old index beside new settings.
        self.__dict__.pop("n_samples_fit_", None)
        check_parameters(vars(self))
        metric, params = effective_metric(metric, self.p, params)
        check_algorithm(self.algorithm, metric, params)
        self.effective_metric_, self.effective_metric_params_ = metric, params
        return self._check_rows(X, reset=True)

    def _build(self, rows: Matrix) -> None:
        """Finish a fit by indexing the rows."""
        self._sparse_fit = sparse.issparse(rows)
        if self.effective_metric_ == "haversine" and rows.shape[1] != 2 and not self._sparse_fit:
            self._index: Any = None  # scikit-learn lets this fit pass, and refuses the queries
        else:
            self._index = self._index_of(rows)
        if self._sparse_fit and self.algorithm in TREES:
            warnings.warn(
                f"algorithm={self.algorithm!r} is ignored for sparse input. Use algorithm='auto'.",
                stacklevel=3,
            )
        self.n_samples_fit_ = rows.shape[0]

    def _index_of(self, rows: Matrix) -> AnyIndex:
        metric, params = self.effective_metric_, self.effective_metric_params_
        return build_index(rows, metric, params, self.n_jobs, self.device, self.recall)

    def _check_rows(self, X: Any, *, reset: bool) -> Matrix:
        metric = self.effective_metric_
        if metric != "precomputed":
            return check_rows(self, X, reset=reset, allow_nan=metric == "nan_euclidean")
        # Keep the sparse format, since a conversion would hide one that has lost its zeros.
        matrix = check_rows(self, X, reset=reset, allow_nan=False, accept_sparse=True)
        return check_distances(matrix)

    def _queries(self, X: Any) -> Matrix:
        """Start a query: ready the index and return X as a matrix, or None for None."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if self._index is None:
            raise ValueError(
                f"Haversine distance works in 2 dimensions, but X has {self.n_features_in_} "
                "columns. Fit on latitude and longitude alone, in radians."
            )
        set_threads(self._index, self.n_jobs)
        if X is None:
            return None
        queries = self._check_rows(X, reset=False)
        if self.algorithm in TREES and not self._sparse_fit and sparse.issparse(queries):
            raise ValueError(
                f"algorithm={self.algorithm!r} takes no sparse input after a dense fit. "
                "Use algorithm='auto', or pass X.toarray()."
            )
        return queries

    def _is_graph(self, queries: Matrix) -> bool:
        """Tell whether the candidates are just the stored entries of a precomputed graph."""
        is_sparse = self._sparse_fit if queries is None else sparse.issparse(queries)
        return is_sparse and self.effective_metric_ == "precomputed"

    def _graph(
        self, distances: np.ndarray, rows: np.ndarray, starts: np.ndarray, mode: str
    ) -> "Graph":
        """Pack flat results into the kind of CSR that scikit-learn is set to return."""
        as_array = get_config()["sparse_interface"] == "sparray"
        # Much of scikit-learn's compiled code takes only 32-bit indices.
        width = np.int32 if max(len(rows), self.n_samples_fit_) < 2**31 else np.int64
        values = distances if mode == "distance" else np.ones(len(rows))
        return (sparse.csr_array if as_array else sparse.csr_matrix)(
            (values, rows.astype(width, copy=False), starts.astype(width, copy=False)),
            shape=(len(starts) - 1, self.n_samples_fit_),
        )


class KNeighborsMixin(NeighborsBase):
    """Queries for a number of neighbours."""

    n_neighbors: int

    @overload
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: Literal[True] = True
    ) -> Neighbours: ...
    @overload
    def kneighbors(
        self, X: Any, n_neighbors: int | None, return_distance: Literal[False]
    ) -> RowNumbers: ...
    @overload
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, *, return_distance: Literal[False]
    ) -> RowNumbers: ...
    @overload
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Neighbours | RowNumbers: ...
    @with_query_parameters()
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Neighbours | RowNumbers:
        """Return the distances and row numbers of each query's nearest training rows.

        Both have shape (queries, n_neighbors) and are ordered by (distance, row number).
        """
        distances, rows = self._search(self._queries(X), n_neighbors)
        return (distances, rows) if return_distance else rows

    @with_query_parameters()
    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> "Graph":
        """Return `kneighbors` as a CSR graph."""
        check_mode(mode)
        return self._k_graph(*self._search(self._queries(X), n_neighbors), mode)

    def _search(self, queries: Matrix, k: int | None) -> Neighbours:
        return self._index.search(queries, k=self._checked_k(k, queries, queries is None))

    def _checked_k(self, k: int | None, queries: Matrix, skips_self: bool) -> int:
        k = self.n_neighbors if k is None else k
        check_parameter("n_neighbors", k, COUNT)
        n_rows = self.n_samples_fit_
        if k > n_rows - skips_self:
            raise ValueError(
                f"There are too few training rows: n_neighbors = {k}, n_samples_fit = {n_rows}, "
                f"n_samples = {n_rows if queries is None else queries.shape[0]}. "
                f"Use n_neighbors {'<' if skips_self else '<='} n_samples_fit, or fit more rows."
            )
        return int(k)

    def _graph_with_self(self, k: int | None, mode: str) -> "Graph":
        """Link each training row to itself and then to its k - 1 nearest others."""
        check_mode(mode)
        k = self._checked_k(k, self._queries(None), skips_self=False)
        distances = np.zeros((self.n_samples_fit_, 1))
        rows = np.arange(self.n_samples_fit_)[:, None]
        if k > 1:
            further, others = self._search(None, k - 1)
            distances = np.hstack([distances, further])
            rows = np.hstack([rows, others])
        return self._k_graph(distances, rows, mode)

    def _k_graph(self, distances: np.ndarray, rows: np.ndarray, mode: str) -> "Graph":
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return self._graph(distances.ravel(), rows.ravel(), starts, mode)


class RadiusNeighborsMixin(NeighborsBase):
    """Queries for the neighbours within a distance."""

    radius: float

    @overload
    def radius_neighbors(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        return_distance: Literal[True] = True,
        sort_results: bool = False,
    ) -> tuple[Ragged, Ragged]: ...
    @overload
    def radius_neighbors(
        self,
        X: Any,
        radius: ArrayLike | None,
        return_distance: Literal[False],
        sort_results: bool = False,
    ) -> Ragged: ...
    @overload
    def radius_neighbors(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        *,
        return_distance: Literal[False],
        sort_results: bool = False,
    ) -> Ragged: ...
    @overload
    def radius_neighbors(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[Ragged, Ragged] | Ragged: ...
    @with_query_parameters()
    def radius_neighbors(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[Ragged, Ragged] | Ragged:
        """Return the distances and row numbers of the training rows within `radius` of each query.

        Both are object arrays with one array for each query. The boundary is inside.
        """
        queries = self._queries(X)
        if sort_results and not return_distance and not self._is_graph(queries):
            raise ValueError("return_distance must be True with sort_results=True. Set it to True.")
        found = self._within(queries, radius, sort_results)
        rows = split_by_query(found.indices.astype(np.intp, copy=False), found.indptr)
        return (split_by_query(found.data, found.indptr), rows) if return_distance else rows

    @with_query_parameters()
    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> "Graph":
        """Return `radius_neighbors` as a CSR graph."""
        check_mode(mode)
        return self._radius_graph(self._queries(X), radius, mode, sort_results)

    def _radius_graph(
        self, queries: Matrix, radius: ArrayLike | None, mode: str, sort_results: bool
    ) -> "Graph":
        found = self._within(queries, radius, sort_results)
        return self._graph(found.data, found.indices, found.indptr, mode)

    def _within(
        self, queries: Matrix, radius: ArrayLike | None, nearest_first: bool
    ) -> RadiusGraph:
        radius = self.radius if radius is None else radius
        if radius is None:
            raise ValueError("radius is None. Give a distance, to the estimator or to this call.")
        order: Order = "distance" if nearest_first or self._is_graph(queries) else "row"
        if isinstance(self._index, Index):
            return radius_graph(self._index, queries, radius, order)
        return self._index.within(queries, radius, order)


def check_mode(mode: str) -> None:
    """Refuse an unknown kind of graph."""
    if mode not in ("connectivity", "distance"):
        raise ValueError(f"Unsupported mode {mode!r}. Use 'connectivity' or 'distance'.")


def _rows_of(estimator: BaseEstimator) -> Matrix:
    """Return the training rows of a neighbours estimator, ours or scikit-learn's."""
    check_is_fitted(estimator)
    if isinstance(estimator, NeighborsBase):
        estimator._queries(None)
        return estimator._index.points
    if not hasattr(estimator, "_fit_X"):  # scikit-learn has no public way to them
        raise TypeError(
            f"X is a {type(estimator).__name__}, which keeps no training rows. "
            "Pass the rows, or a fitted neighbours estimator."
        )
    return estimator._fit_X
