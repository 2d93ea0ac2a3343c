"""Regressors: the weighted mean target of a query's neighbours."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.metadata_routing import UNUSED

from nearkin.estimators.bagging import drawn_rows
from nearkin.estimators.base import Metric, NeighborsBase
from nearkin.estimators.descriptions import with_parameters
from nearkin.estimators.inputs import check_sample_weight, check_targets
from nearkin.estimators.supervised import KNeighborsVoteMixin, RadiusVoteMixin, require_votes
from nearkin.voting.weights import Weights


class _Regressor(RegressorMixin, NeighborsBase):
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        check_input: bool | None = None,
    ) -> Self:
        """Index the rows of X and keep their targets, which may have a column for each output.

        A sample weight multiplies the row's vote, and 0 leaves the row out. `check_input` is for
        scikit-learn's bagging alone, whose `sample_weight` counts how often each row was drawn.
        """
        rows = self._training_rows(X)
        y = check_targets(self, y, rows.shape[0])
        try:
            if y.dtype.kind not in "fiubO":
                raise TypeError(f"its dtype is {y.dtype}")
            self._targets = y.astype(np.float32 if y.dtype == np.float32 else np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"y must hold numbers ({error}). Use a classifier for labels."
            ) from None
        if not np.isfinite(self._targets).all():
            raise ValueError("y contains None, NaN or infinity. Drop the rows that have no target.")
        self._sample_weight = check_sample_weight(sample_weight, len(y))
        if (drawn := drawn_rows(sample_weight, check_input, self.metric)) is not None:
            rows = rows[drawn]
            self._targets = self._targets[drawn]
            self._sample_weight = None
        self._build(rows)
        return self


@with_parameters()
class KNeighborsRegressor(_Regressor, KNeighborsVoteMixin):
    """Predict the mean target of the `n_neighbors` nearest training rows.

    >>> model = KNeighborsRegressor(2).fit([[0], [1], [5]], [10, 20, 90])
    >>> model.predict([[0.2]])
    array([15.])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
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
        self.weights = weights

    def predict(self, X: Any) -> np.ndarray:
        """Return a target for each row; `X=None` predicts each training row from the others."""
        neighbours = self._weighted_neighbours(X)
        require_votes(neighbours)
        return neighbours.means(self._targets[neighbours.rows])


@with_parameters()
class RadiusNeighborsRegressor(_Regressor, RadiusVoteMixin):
    """Predict the mean target of the training rows within `radius`, or NaN if there are none.

    >>> model = RadiusNeighborsRegressor(1.5).fit([[0], [1], [5]], [10, 20, 90])
    >>> model.predict([[0.2], [4]])
    array([15., 90.])
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs, device)
        self.radius = radius
        self.weights = weights

    def predict(self, X: Any) -> np.ndarray:
        """Return a target for each row; `X=None` predicts each training row from the others."""
        neighbours = self._weighted_neighbours(X)
        means = neighbours.means(self._targets[neighbours.rows])
        if np.isnan(means).any():
            warnings.warn(
                f"Some queries have no neighbors within radius={self.radius}, or only ones with "
                "zero weights; predicting NaN for them. Use a larger radius.",
                stacklevel=2,
            )
        return means.astype(self._targets.dtype, copy=False)
