"""The table models as scikit-learn estimators."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin.archive.container import FilePath
from nearkin.schema.frames import as_frame
from nearkin.schema.places import PlaceChoice
from nearkin.schema.roles import ColumnNames, Roles
from nearkin.schema.table import Table, Types
from nearkin.schema.target import labelled_rows, target_values
from nearkin.search.runtime.context import Progress
from nearkin.tables.descriptions import with_prediction_parameters, with_settings
from nearkin.tables.explain.lines import explain
from nearkin.tables.filters.eligibility import Filter
from nearkin.tables.filters.model import filtered
from nearkin.tables.formats.files import save_model
from nearkin.tables.model import TableModel
from nearkin.tables.rows.selection import as_sample_weight
from nearkin.tables.settings import Settings
from nearkin.tables.threshold import Threshold
from nearkin.tables.training import find_target, fit_model
from nearkin.voting.weights import Weights


class _TableEstimator(BaseEstimator):
    _classifies: ClassVar[bool]
    _model: TableModel
    k_: int
    roles_: Roles
    feature_names_in_: np.ndarray
    n_features_in_: int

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
        types: Types = None,
        place: PlaceChoice = None,
        group: str | None = None,
        time: str | None = None,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self.k = k
        self.metric = metric
        self.weights = weights
        self.scale = scale
        self.missing = missing
        self.columns = columns
        self.ignore = ignore
        self.id = id
        self.types = types
        self.place = place
        self.group = group
        self.time = time
        self.seed = seed
        self.device = device

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, progress: Progress | None = None
    ) -> Self:
        """Learn the encoding and index the rows. Rows without a target are skipped.

        `y` holds the targets, or names the column of `X` that does. `sample_weight` multiplies a
        row's vote, so only the weights' ratios matter, and 0 leaves the row out.
        `progress` is called with (stages done, all stages).
        """
        model = fit_model(
            X,
            y,
            Settings(**self.get_params(deep=False)),
            classify=self._classifies,
            sample_weight=sample_weight,
            progress=progress,
        )
        return self._adopt(model)

    @with_prediction_parameters()
    def predict(
        self,
        X: Any,
        *,
        where: str | None = None,
        same: ColumnNames = None,
        different: ColumnNames = None,
    ) -> np.ndarray:
        """Return the class with the most votes, or the mean of the neighbours' adjusted targets.

        A tied vote goes to the first in `classes_`. A `threshold` comes before the vote.
        """
        model = filtered(self._fitted(), Filter(where, same, different))
        encoded = model.decide(model.read(X))
        return self.classes_[encoded] if self._classifies else encoded * model.target.unit

    @with_prediction_parameters()
    def explain(
        self,
        X: Any,
        *,
        where: str | None = None,
        same: ColumnNames = None,
        different: ColumnNames = None,
    ) -> pl.DataFrame:
        """Return a line for each neighbour of each row, nearest first.

        `query` and `row` count from 0 in `X` and in the training table, whose identifier follows
        if it has one. Then come `distance`, `weight`, `target` and `adjustment`. A prediction is
        the sum of weight * (target + adjustment), or the class with the most weight. Most of a
        large tie is summed up in lines that have no `row`, and `count` says of how many rows.

        `drivers` names the columns that move the answer most. The last columns have the query's and
        the neighbour's values in those that matter most overall. For one of words or tags,
        `shared_` and its name has what the two cells have in common.
        """
        model = filtered(self._fitted(), Filter(where, same, different))
        frame = as_frame(X, model.feature_names)
        return explain(model, frame, model.read(frame)).joined()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, or for numbers R². `X`, `y` and `sample_weight` are as for `fit`."""
        model = self._fitted()
        frame = as_frame(X, model.feature_names)
        named = find_target(y, frame) if isinstance(y, str) else y
        values = target_values(
            Table(frame, model.schema, frame), named, self._classifies, model.target_name
        )
        known = labelled_rows(values)
        weights = as_sample_weight(sample_weight, len(values))[known]
        truth = model.target.encode(values)[known]
        predictions = model.decide(model.read(frame)[known])
        if self._classifies:
            return float(np.average(predictions == truth, weights=weights))
        return float(r2_score(truth, predictions, sample_weight=weights))

    def save(self, path: FilePath) -> None:
        """Write `path` for `nearkin.load`. It holds the training rows, so share it with care."""
        save_model(path, self._fitted())

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the influence, in the order of `feature_names_in_`."""
        model = self._fitted()
        return np.array([model.importances.get(name, 0.0) for name in model.feature_names])

    def _adopt(self, model: TableModel) -> Self:
        self._model = model
        self.k_ = model.knn.k
        self.roles_ = model.roles
        self.feature_names_in_ = np.array(model.feature_names, dtype=object)
        self.n_features_in_ = len(model.feature_names)
        if model.target.classes is not None:
            self.classes_ = np.array(model.target.classes)
        return self

    def _fitted(self) -> TableModel:
        check_is_fitted(self, "_model")
        return self._model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.categorical = True
        return tags


@with_settings()
class TableClassifier(ClassifierMixin, _TableEstimator):
    """Predict a class by the vote of the nearest rows of a table, with no pipeline.

    With none of `k`, `metric`, `weights` and `scale`, it learns the encoding, column weights, k
    and kernel. With any of them it is the textbook kNN.

    >>> fruit = {"grams": [150, 170, 8, 6], "colour": ["red", "green", "red", "red"]}
    >>> model = TableClassifier(k=1).fit(fruit, ["apple", "apple", "cherry", "cherry"])
    >>> model.predict({"colour": ["Red"], "grams": [10]}).tolist()
    ['cherry']
    """

    _classifies = True
    score = _TableEstimator.score  # The mixin's takes no gaps, and no other spellings.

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
        types: Types = None,
        place: PlaceChoice = None,
        group: str | None = None,
        time: str | None = None,
        threshold: Threshold = None,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            k,
            metric=metric,
            weights=weights,
            scale=scale,
            missing=missing,
            columns=columns,
            ignore=ignore,
            id=id,
            types=types,
            place=place,
            group=group,
            time=time,
            seed=seed,
            device=device,
        )
        self.threshold = threshold

    @with_prediction_parameters()
    def predict_proba(
        self,
        X: Any,
        *,
        where: str | None = None,
        same: ColumnNames = None,
        different: ColumnNames = None,
    ) -> np.ndarray:
        """Return each class's probability, in the order of `classes_`.

        It is the class's share of the vote, which the automatic model smooths so that none is 0.
        """
        model = filtered(self._fitted(), Filter(where, same, different))
        return model.knn.probabilities(model.read(X))

    @with_prediction_parameters()
    def predict_set(
        self,
        X: Any,
        coverage: float = 0.9,
        *,
        where: str | None = None,
        same: ColumnNames = None,
        different: ColumnNames = None,
    ) -> np.ndarray:
        """Mark the classes, in the order of `classes_`, that hold the truth for `coverage` of rows.

        That holds for each class, however rare. No set is empty.
        """
        model = filtered(self._fitted(), Filter(where, same, different))
        frame = as_frame(X, model.feature_names)
        return model.sets(model.read(frame), model.horizons(frame), coverage)

    def _fitted(self) -> TableModel:
        model = super()._fitted()
        if model.settings.threshold != self.threshold:
            model.settings = replace(model.settings, threshold=self.threshold)
        return model


@with_settings()
class TableRegressor(RegressorMixin, _TableEstimator):
    """Predict a number as the mean of the nearest rows of a table, with no pipeline.

    With none of `k`, `metric`, `weights` and `scale`, it learns the encoding, column weights, k and
    kernel, and moves each neighbour's target by the trend between it and the query; `explain` shows
    by how much. With any of them it is the textbook kNN.

    >>> flats = {"rooms": [1, 2, 2, 5], "rent": [400, 700, 800, 1900]}
    >>> TableRegressor(k=2).fit(flats, "rent").predict({"rooms": [3]})
    array([750.])
    """

    _classifies = False
    score = _TableEstimator.score  # The mixin's takes no gaps, and no text.

    @with_prediction_parameters()
    def predict_interval(
        self,
        X: Any,
        coverage: float = 0.9,
        *,
        where: str | None = None,
        same: ColumnNames = None,
        different: ColumnNames = None,
    ) -> np.ndarray:
        """Return (low, high) for each row, such that `coverage` of unseen rows fall within.

        An interval is wider where the neighbours disagree, outside the training rows' range, and
        the longer after their last date.
        """
        model = filtered(self._fitted(), Filter(where, same, different))
        frame = as_frame(X, model.feature_names)
        return model.intervals(model.read(frame), model.horizons(frame), coverage)


def as_estimator(model: TableModel) -> TableClassifier | TableRegressor:
    settings = dict(vars(model.settings))
    if model.target.n_classes:
        return TableClassifier(**settings)._adopt(model)
    del settings["threshold"]
    return TableRegressor(**settings)._adopt(model)
