"""Neighbours with no target: as arrays, or as graphs for other estimators to consume."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearkin.estimators.base import (
    KNeighborsMixin,
    Metric,
    NeighborsBase,
    RadiusNeighborsMixin,
    check_mode,
)
from nearkin.estimators.descriptions import with_parameters
from nearkin.estimators.parameters import COUNT, ParameterError, check_parameter

if TYPE_CHECKING:
    from nearkin.estimators.base import Graph


class _Unsupervised(NeighborsBase):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X; y is ignored."""
        self._build(self._training_rows(X))
        return self


@with_parameters()
class NearestNeighbors(_Unsupervised, KNeighborsMixin, RadiusNeighborsMixin):
    """Find the training rows nearest to a query, exactly.

    >>> NearestNeighbors(n_neighbors=2).fit([[0], [4], [5]]).kneighbors([[3]])
    (array([[1., 2.]]), array([[1, 2]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        recall: float | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs, device)
        self.recall = recall
        self.n_neighbors = n_neighbors
        self.radius = radius


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


@with_parameters()
class KNeighborsTransformer(_Transformer, KNeighborsMixin):
    """Turn rows into a CSR graph of their nearest training rows.

    With `mode="distance"` each row has `n_neighbors + 1` entries, since a training row is its own
    first neighbour; with "connectivity" it has `n_neighbors` ones.
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        recall: float | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs, device)
        self.recall = recall
        self.mode = mode
        self.n_neighbors = n_neighbors

    def transform(self, X: Any) -> "Graph":
        """Return the graph from the rows of X to the training rows."""
        return self.kneighbors_graph(X, self._entries_per_row(), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> "Graph":
        """Fit, and return the training rows' graph, in which each row comes first in its own."""
        return self.fit(X)._graph_with_self(self._entries_per_row(), self.mode)

    def _entries_per_row(self) -> int:
        check_parameter("n_neighbors", self.n_neighbors, COUNT)
        return self.n_neighbors + (self.mode == "distance")


@with_parameters()
class RadiusNeighborsTransformer(_Transformer, RadiusNeighborsMixin):
    """Turn rows into a CSR graph of the training rows within `radius`, nearest first."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs, device)
        self.mode = mode
        self.radius = radius

    def transform(self, X: Any) -> "Graph":
        """Return the graph from the rows of X to the training rows."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)


@with_parameters()
def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Metric = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    device: str = "cpu",
    recall: float | None = None,
) -> "Graph":
    """Return the CSR graph that links each row of X to its `n_neighbors` nearest rows.

    >>> kneighbors_graph([[0], [4], [5]], 1, mode="distance").toarray()
    array([[0., 4., 0.],
           [0., 0., 1.],
           [0., 1., 0.]])
    """
    with_self = _includes_self(include_self, mode)
    model = _fitted(X, n_jobs, device, recall, metric=metric, p=p, metric_params=metric_params)
    if with_self:
        return model._graph_with_self(n_neighbors, mode)
    return model.kneighbors_graph(None, n_neighbors, mode)


@with_parameters()
def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Metric = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    device: str = "cpu",
) -> "Graph":
    """Return the CSR graph that links each row of X to the rows within `radius` of it."""
    with_self = _includes_self(include_self, mode)
    model = _fitted(X, n_jobs, device, None, metric=metric, p=p, metric_params=metric_params)
    model._queries(None)
    queries = model._index.points if with_self else None
    return model._radius_graph(queries, radius, mode, sort_results=False)


def _includes_self(include_self: bool | str, mode: str) -> bool:
    check_mode(mode)
    if include_self not in (True, False, "auto"):
        raise ParameterError(f"include_self cannot be {include_self!r}. Use True, False or 'auto'.")
    return mode == "connectivity" if include_self == "auto" else bool(include_self)


def _fitted(
    X: Any, n_jobs: int | None, device: str, recall: float | None, **metric: Any
) -> NearestNeighbors:
    """Index X, which if it is an estimator must have the metric that was asked for."""
    if isinstance(X, BaseEstimator):
        for name, asked in metric.items():
            if not _same(own := getattr(X, name, asked), asked):
                raise ValueError(
                    f"{name}={asked!r} differs from the estimator's {name}={own!r}. "
                    "Pass the same value, or pass the rows themselves."
                )
        if isinstance(X, NearestNeighbors):
            return X
    return NearestNeighbors(n_jobs=n_jobs, device=device, recall=recall, **metric).fit(X)


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    return np.array_equal(a, b)
