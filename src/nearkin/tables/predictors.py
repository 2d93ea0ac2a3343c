"""The table models as scikit-learn estimators."""

from typing import Any

import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin.tables.model import Model
from nearkin.tables.predicting import Classifier, Predictor, Regressor
from nearkin.tables.targets import choose_task


class _Estimator(Predictor, BaseEstimator):
    def _fitted(self) -> Model:
        check_is_fitted(self, "model_")
        return self.model_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


class TableClassifier(ClassifierMixin, _Estimator, Classifier):
    """Predict a class by the vote of the nearest rows of a table, with no pipeline.

    With none of `k`, `metric`, `weights` and `scale`, it learns the encoding, column weights, k
    and kernel. With any of them it is the textbook kNN, and the others take these defaults.

    Parameters
    ----------
    k : neighbours that vote; 5, or all rows if they are fewer
    metric : "euclidean", or "manhattan", "cosine" and others
    weights : as for `KNeighborsClassifier`; "uniform"
    scale : "z" for z-scores, or "none"
    missing : "mean" keeps training rows with gaps; "drop" leaves them out
    columns, ignore : the only columns to measure, or those to leave out
    id : a column that names the rows in `explain` and never enters the distance
    seed : the same seed gives the same model
    device : "cpu" or "cuda"

    Examples
    --------
    >>> fruit = {"grams": [150, 170, 8, 6], "colour": ["red", "green", "red", "red"]}
    >>> model = TableClassifier(k=1).fit(fruit, ["apple", "apple", "cherry", "cherry"])
    >>> model.predict({"colour": ["red"], "grams": [10]}).tolist()
    ['cherry']
    """


class TableRegressor(RegressorMixin, _Estimator, Regressor):
    """Predict a number as the mean of the nearest rows of a table, with no pipeline.

    The parameters are those of `TableClassifier`. The automatic model first moves each
    neighbour's target by the trend between it and the query; `explain` shows by how much.

    Examples
    --------
    >>> flats = {"rooms": [1, 2, 2, 5], "lift": [False, True, True, True]}
    >>> model = TableRegressor(k=2).fit(flats, [400, 700, 800, 1900])
    >>> model.predict({"rooms": [3], "lift": [True]})
    array([750.])
    """


def predictor_for(
    target: pl.Series, task: str | None, **settings: Any
) -> TableClassifier | TableRegressor:
    """Return the unfitted model that suits `target`, unless `task` says which."""
    classify = choose_task(target, task) == "classify"
    return TableClassifier(**settings) if classify else TableRegressor(**settings)
