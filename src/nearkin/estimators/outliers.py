"""The local outlier factor: how much sparser a row's surroundings are than its neighbours'."""

import warnings
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from nearkin.estimators.base import KNeighborsMixin, Metric
from nearkin.estimators.descriptions import with_parameters
from nearkin.estimators.parameters import COUNT, check_parameter

# A pile of copies has a reachability of 0. It gets this share of the smallest other one instead,
# which keeps scores finite and free of the data's unit.
_REACH_OF_COPIES = 1e-10
_SUSPECT_SCORE = -1e7


Method = TypeVar("Method", bound=Callable[..., np.ndarray])


def _needs_novelty(wanted: bool) -> Callable[[Method], Method]:
    """Give the estimator a method only while its `novelty` is as wanted."""

    def check(model: "LocalOutlierFactor") -> bool:
        if bool(model.novelty) != wanted:
            use = "score new rows" if wanted else "label the training rows"
            raise AttributeError(
                f"This method is not available when novelty={model.novelty}. "
                f"Set novelty={wanted} to {use}."
            )
        return True

    return available_if(check)


@with_parameters(
    contamination='The share of training rows to call outliers. "auto" takes those with a factor\n'
    "above 1.5.",
    novelty="With False, `fit_predict` labels the training rows. With True, `predict`,\n"
    "`decision_function` and `score_samples` judge new ones.",
)
class LocalOutlierFactor(OutlierMixin, KNeighborsMixin):
    """Find the rows that lie in sparser surroundings than their neighbours do.

    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [3], [20]])
    array([ 1,  1,  1, -1])
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        contamination: float | str = "auto",
        novelty: bool = False,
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
        self.contamination = contamination
        self.novelty = novelty

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the rows of X into `negative_outlier_factor_`; y is ignored."""
        check_parameter("n_neighbors", self.n_neighbors, COUNT)
        points = self._training_rows(X)
        self._build(points)
        if self.n_neighbors > self.n_samples_fit_:
            warnings.warn(
                f"n_neighbors={self.n_neighbors} exceeds the {self.n_samples_fit_} training rows, "
                "so n_neighbors will be set to (n_samples - 1).",
                stacklevel=2,
            )
        self.n_neighbors_ = max(1, min(self.n_neighbors, self.n_samples_fit_ - 1))
        try:
            distances, rows = self.kneighbors(None, self.n_neighbors_)
        except BaseException:
            del self.n_samples_fit_  # or an earlier fit's scores would pass for this one's
            raise
        self._k_distances = distances[:, -1].copy()
        reach = self._mean_reach(distances, rows)
        smallest = reach[reach > 0].min() if (reach > 0).any() else 0.0
        self._least_reach = max(_REACH_OF_COPIES * smallest, np.finfo(float).smallest_subnormal)
        self._reach = np.where(reach == 0, self._least_reach, reach)
        scores = self.negative_outlier_factor_ = self._scores(reach, rows, points.dtype)
        if isinstance(self.contamination, str):
            self.offset_ = -1.5
        else:
            self.offset_ = np.nanpercentile(scores, 100 * self.contamination)
        if not self.novelty and (scores < _SUSPECT_SCORE).any():
            warnings.warn(
                "Duplicate values make the rows beside them look like extreme outliers. "
                "Raise n_neighbors above the number of copies, or drop the copies.",
                stacklevel=2,
            )
        return self

    @_needs_novelty(False)
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return -1 for each outlier among the rows of X and 1 for the rest."""
        return self.fit(X)._labels(None)

    @_needs_novelty(True)
    def predict(self, X: Any = None) -> np.ndarray:
        """Return -1 for each outlier among new rows and 1 for the rest."""
        return self._labels(X)

    @_needs_novelty(True)
    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples` less `offset_`, which is negative for outliers."""
        return self._score_rows(X) - self.offset_

    @_needs_novelty(True)
    def score_samples(self, X: Any) -> np.ndarray:
        """Return minus the outlier factor of new rows: about -1 for an ordinary one."""
        return self._score_rows(X)

    def _labels(self, X: Any) -> np.ndarray:
        return np.where(self._score_rows(X) < self.offset_, -1, 1)

    def _score_rows(self, X: Any) -> np.ndarray:
        queries = self._queries(X)
        if queries is None:
            return self.negative_outlier_factor_.copy()
        distances, rows = self._search(queries, self.n_neighbors_)
        return self._scores(self._mean_reach(distances, rows), rows, queries.dtype)

    def _mean_reach(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return each query's mean reachability, overwriting `distances`."""
        np.maximum(distances, self._k_distances.take(rows), out=distances)
        distances /= self.n_neighbors_  # before the sum, which could overflow
        return distances.sum(axis=1)

    def _scores(self, reach: np.ndarray, rows: np.ndarray, given: np.dtype) -> np.ndarray:
        dtype = np.float32 if given == np.float32 else np.float64
        ratios = self._reach.take(rows)
        with np.errstate(over="ignore"):
            np.divide(np.where(reach == 0, self._least_reach, reach)[:, None], ratios, out=ratios)
            factors = ratios.sum(axis=1) / self.n_neighbors_
        return -np.minimum(factors, np.finfo(dtype).max).astype(dtype)
