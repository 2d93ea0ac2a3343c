"""Predict a class or a number for the rows of a table."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin.estimators.weights import (
    WEIGHT_NAMES,
    Weights,
    class_shares,
    neighbour_weights,
    weighted_means,
    winning_classes,
)
from nearkin.table_io.messages import check_choice, option, remark
from nearkin.tables.frames import as_frame, as_target
from nearkin.tables.roles import ColumnNames, assign_roles
from nearkin.tables.space import TableSpace, check_k
from nearkin.tables.targets import choose_task, labelled_rows

# Takes the neighbours' rows, their weights and where each query's start; gives one row a query.
Combine = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

# Shares of a tied place are fractions, so equal votes can differ in the last digits.
_VOTE_TOLERANCE = 1e-9


class _TablePredictor(BaseEstimator):
    def __init__(
        self,
        k: int | None = None,
        *,
        metric: str | None = None,
        weights: Weights = None,
        scale: str | None = None,
        missing: str = "mean",
        columns: ColumnNames = None,
        ignore: ColumnNames = None,
        id: str | None = None,
        device: str = "cpu",
    ) -> None:
        self.k, self.metric, self.weights, self.scale = k, metric, weights, scale
        self.missing, self.device = missing, device
        self.columns, self.ignore, self.id = columns, ignore, id

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the encoding and index the rows. Rows without a target are skipped."""
        if not callable(self.weights):
            check_choice("weights", self.weights, WEIGHT_NAMES)
        frame = as_frame(X)
        target = as_target(y, frame.height)
        labelled = labelled_rows(target)
        frame = frame.filter(labelled)
        self._learn_target(target.filter(labelled))
        self.roles_ = assign_roles(frame, self.columns, self.ignore, self.id)
        self.space_ = TableSpace(
            frame,
            self.roles_,
            metric=self.metric,
            scale=self.scale,
            missing=self.missing,
            device=self.device,
        )
        self.k_ = check_k(self.k, len(self.space_.rows))
        self.feature_names_in_ = np.array(frame.columns, dtype=object)
        self.n_features_in_ = frame.width
        choose = f" {option('k')} sets another." if self.k is None else ""
        remark(f"Used the textbook kNN, with nothing tuned and k = {self.k_}.{choose}")
        return self

    def _learn_target(self, target: pl.Series) -> None:
        raise NotImplementedError

    def _combine(self, X: Any, combine: Combine, *, width: int | None = None) -> np.ndarray:
        """Find each row's neighbours, weigh them, and let `combine` make one answer of them."""
        frame = as_frame(X, list(self.feature_names_in_))
        encoded = self.space_.encoder.encode(frame)
        # Equal rows have the largest ties, and need only one search between them.
        distinct, copies = np.unique(encoded, axis=0, return_inverse=True)
        answers = np.empty((len(distinct),) if width is None else (len(distinct), width))
        for found in self.space_.neighbourhoods(distinct, self.k_) if len(distinct) else ():
            weights = neighbour_weights(found.distances, self.weights, found.starts)
            weights = found.shares if weights is None else weights * found.shares
            answers[found.queries] = combine(found.rows, weights, found.starts)
        return answers[copies.ravel()]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


class TableClassifier(ClassifierMixin, _TablePredictor):
    """Predict a class by the vote of the nearest rows of a table, with no pipeline.

    Parameters
    ----------
    k : neighbours that vote; by default 5, or all rows if they are fewer
    metric : "euclidean" (the default), "manhattan", "cosine" and others
    weights : as for `KNeighborsClassifier`; uniform by default
    scale : "z" (the default) for z-scores, or "none"
    missing : "mean" puts a gap at the mean; "drop" also leaves out training rows with gaps
    columns, ignore : the only columns to measure, or those to leave out
    id : a column that never enters the distance
    device : "cpu" or "cuda"

    Examples
    --------
    >>> fruit = {"grams": [150, 170, 8, 6], "colour": ["red", "green", "red", "red"]}
    >>> model = TableClassifier(k=1).fit(fruit, ["apple", "apple", "cherry", "cherry"])
    >>> model.predict({"colour": ["red"], "grams": [10]}).tolist()
    ['cherry']
    """

    def _learn_target(self, target: pl.Series) -> None:
        if target.dtype in (pl.Categorical, pl.Enum):
            target = target.cast(pl.String)
        self.classes_ = target.unique().sort().to_numpy()
        self.codes_ = target.rank("dense").to_numpy().astype(np.int64) - 1

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's share of the vote, in the order of `classes_`."""
        check_is_fitted(self, "k_")
        return self._combine(X, self._shares, width=len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the most votes; a tied vote goes to the first in `classes_`."""
        check_is_fitted(self, "k_")
        return self.classes_[self._combine(X, self._winners).astype(np.int64)]

    def _shares(self, rows: np.ndarray, weights: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return class_shares(self.codes_[rows], weights, len(self.classes_), starts)

    def _winners(self, rows: np.ndarray, weights: np.ndarray, starts: np.ndarray) -> np.ndarray:
        # A sparse tally, as a target may have thousands of classes.
        shape = (len(starts) - 1, len(self.classes_))
        votes = sparse.csr_array((weights, self.codes_[rows], starts), shape=shape, copy=True)
        votes.sum_duplicates()
        most = np.repeat(np.maximum.reduceat(votes.data, votes.indptr[:-1]), np.diff(votes.indptr))
        leads = votes.data >= most * (1 - _VOTE_TOLERANCE)
        return winning_classes(votes.indices, leads.astype(float), shape[1], votes.indptr)


class TableRegressor(RegressorMixin, _TablePredictor):
    """Predict a number as the mean of the nearest rows of a table, with no pipeline.

    The parameters are those of `TableClassifier`.

    Examples
    --------
    >>> flats = {"rooms": [1, 2, 2, 5], "lift": [False, True, True, True]}
    >>> model = TableRegressor(k=2).fit(flats, [400, 700, 800, 1900])
    >>> model.predict({"rooms": [3], "lift": [True]})
    array([750.])
    """

    def _learn_target(self, target: pl.Series) -> None:
        if not (target.dtype.is_numeric() or target.dtype == pl.Boolean):
            raise ValueError(
                f"The target holds values such as {target[0]!r}, which have no mean. "
                "Predict it as classes, or make it a number."
            )
        self.targets_ = target.cast(pl.Float64).to_numpy().copy()
        if not np.isfinite(self.targets_).all():
            raise ValueError("The target holds infinity. Correct it, or make it a gap.")

    def predict(self, X: Any) -> np.ndarray:
        """Return the weighted mean target of each row's neighbours."""
        check_is_fitted(self, "k_")
        return self._combine(
            X, lambda rows, weights, starts: weighted_means(self.targets_[rows], weights, starts)
        )


def predictor_for(
    target: pl.Series, task: str | None, **settings: Any
) -> TableClassifier | TableRegressor:
    """Return the unfitted model that suits `target`, unless `task` says which."""
    classify = choose_task(target, task) == "classify"
    return TableClassifier(**settings) if classify else TableRegressor(**settings)
