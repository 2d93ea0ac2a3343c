"""Predict a class or a number for the rows of a table.

These classes need no scikit-learn, which takes longer to import than most commands take to run.
`predictors.py` makes estimators of them.
"""

import inspect
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl

from nearkin.archive.container import FilePath, damaged
from nearkin.messages import check_choice, check_seed
from nearkin.schema.names import free_name
from nearkin.tables.cells import CellReader, binary_unit
from nearkin.tables.conformal import vote_strangeness
from nearkin.tables.frames import as_frame, as_masses, as_target
from nearkin.tables.learned.lesson import Lesson
from nearkin.tables.model import Model
from nearkin.tables.panel import Ballots, mean_and_disagreement
from nearkin.tables.reasons import list_neighbours
from nearkin.tables.roles import ColumnNames, Roles, assign_roles
from nearkin.tables.saving import restore_model, save_model
from nearkin.tables.seating import STAGES, Recipe, seat_panel
from nearkin.tables.space import eligible_rows
from nearkin.tables.targets import check_classes, check_finite, labelled_rows
from nearkin.voting.weights import WEIGHT_NAMES, Weights

_LIGHTEST = 1e-30  # A smaller share of the largest sample weight counts as 0.


Kind = TypeVar("Kind", bound="Predictor")


class Predictor:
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
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self.k, self.metric, self.weights, self.scale = k, metric, weights, scale
        self.missing, self.seed, self.device = missing, seed, device
        self.columns, self.ignore, self.id = columns, ignore, id

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        progress: Callable[[int, int], object] | None = None,
    ) -> Self:
        """Learn the encoding and index the rows. Rows without a target are skipped.

        `sample_weight` multiplies a row's say, and 0 leaves the row out. In the textbook kNN a
        weight of 3 acts as three copies. `progress` is called with (stages done, all stages).
        """
        if not callable(self.weights):
            check_choice("weights", self.weights, WEIGHT_NAMES)
        check_choice("device", self.device, ("cpu", "cuda"))
        check_seed(self.seed)
        frame = as_frame(X)
        target, masses = as_target(y, frame.height), as_masses(sample_weight, frame.height)
        counting = masses > masses.max(initial=0) * _LIGHTEST
        rows = np.flatnonzero(labelled_rows(target).to_numpy() & counting)
        if not len(rows):
            raise ValueError("Every row with a target has a sample_weight of zero. Raise some.")
        kept = frame if len(rows) == frame.height else frame[rows]
        roles = assign_roles(kept, self.columns, self.ignore, self.id, target.gather(rows))
        kept, eligible = eligible_rows(kept[roles.used], self.missing)
        rows = rows[eligible]
        values, classes, unit = self._read_target(target.gather(rows))
        lesson = Lesson(values, 0 if classes is None else len(classes), masses[rows])

        stages = count(1)
        recipe = Recipe(self.k, self.metric, self.weights, self.scale, self.seed, self.device)
        reader = CellReader.learn(kept, roles)
        panel = seat_panel(
            reader.read(kept),
            reader,
            lesson,
            recipe,
            advance=lambda: progress(next(stages), STAGES) if progress else None,
        )
        names = _row_names(frame, roles, rows)
        self.model_ = Model(frame.columns, reader, panel, rows, names, classes, unit)
        if progress:
            progress(STAGES, STAGES)
        return self

    def explain(self, X: Any) -> pl.DataFrame:
        """Return a line for each neighbour of each row, nearest first.

        `query` and `row` count from 0 in `X` and in the training table, whose identifier follows
        if it has one. Then come `distance`, `weight`, `target` and `adjustment`. A prediction is
        the sum of weight * (target + adjustment), or the class with the most weight.
        """
        cells, model = self._cells(X), self.model_
        lines = list_neighbours(model.panel, cells)
        found = lines["row"].to_numpy()
        targets = model.panel.targets[found]
        lines = lines.with_columns(
            row=model.rows[found],
            target=targets * model.unit if model.classes is None else model.classes.gather(targets),
            adjustment=pl.col("adjustment") * model.unit,
        )["query", "row", "distance", "weight", "target", "adjustment"]
        if model.names is None:
            return lines
        name = free_name(model.names.name, lines.columns)
        return lines.insert_column(2, model.names.gather(found).rename(name))

    def save(self, path: FilePath) -> None:
        """Write one file for `nearkin.load`. It holds the training rows, so share it with care."""
        settings = {name: getattr(self, name) for name in inspect.signature(Predictor).parameters}
        save_model(path, settings, self._fitted())

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the influence, in the order of `feature_names_in_`."""
        model = self._fitted()
        shares = dict(zip(self.roles_.used, model.importances, strict=True))
        return np.array([shares.get(name, 0.0) for name in model.columns])

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self._fitted().columns, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted().columns)

    @property
    def roles_(self) -> Roles:
        return self._fitted().reader.roles

    @property
    def k_(self) -> int:
        return self._fitted().panel.k

    def _fitted(self) -> Model:
        return self.model_

    def _cells(self, X: Any) -> np.ndarray:
        model = self._fitted()
        return model.reader.read(as_frame(X, model.columns))

    def _read_target(self, target: pl.Series) -> tuple[np.ndarray, pl.Series | None, float]:
        """Return the panel's targets, with the classes that they number or the unit they are in."""
        raise NotImplementedError


def _row_names(frame: pl.DataFrame, roles: Roles, rows: np.ndarray) -> pl.Series | None:
    if not roles.identifiers:
        return None
    names = frame[roles.identifiers[0]].gather(rows)
    return names.cast(pl.String) if names.dtype in (pl.Categorical, pl.Enum) else names


class Classifier(Predictor):
    """Predicts by the vote of the nearest rows."""

    def _read_target(self, target: pl.Series) -> tuple[np.ndarray, pl.Series | None, float]:
        if target.dtype in (pl.Categorical, pl.Enum):
            target = target.cast(pl.String)
        check_classes(target)
        return target.rank("dense").to_numpy().astype(np.int64) - 1, target.unique().sort(), 1.0

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self._fitted().classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's share of the vote, in the order of `classes_`."""
        cells, panel = self._cells(X), self.model_.panel
        shares = partial(Ballots.shares, n_classes=panel.n_classes)
        return panel.answer(cells, shares, panel.n_classes)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the most votes; a tied vote goes to the first in `classes_`."""
        cells, panel = self._cells(X), self.model_.panel
        winners = panel.answer(cells, partial(Ballots.winners, n_classes=panel.n_classes))
        return self.classes_[winners.astype(np.int64)]

    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Mark the classes, in the order of `classes_`, that hold the truth for `coverage` of rows.

        Where the model is right more often than `coverage`, its least sure rows get no class:
        those with a split vote, and then those whose neighbours are furthest.
        """
        cells, panel = self._cells(X), self.model_.panel
        calibration = panel.calibrated()
        limit = calibration.limit(coverage)

        def members(ballots: Ballots) -> np.ndarray:
            shares, reaches = ballots.shares(panel.n_classes), ballots.reaches()[:, None]
            return vote_strangeness(shares, reaches, calibration.floor) <= limit

        return panel.answer(cells, members, panel.n_classes).astype(bool)


class Regressor(Predictor):
    """Predicts the mean of the nearest rows."""

    def _read_target(self, target: pl.Series) -> tuple[np.ndarray, pl.Series | None, float]:
        if not (target.dtype.is_numeric() or target.dtype == pl.Boolean):
            raise ValueError(
                f"The target holds values such as {target[0]!r}, which have no mean. "
                "Predict it as classes, or make it a number."
            )
        check_finite(target := target.cast(pl.Float64))
        values = target.to_numpy()
        unit = float(binary_unit(values))
        return values / unit, None, unit

    def predict(self, X: Any) -> np.ndarray:
        """Return the weighted mean of each row's neighbours' adjusted targets."""
        cells = self._cells(X)
        return self._in_own_unit(self.model_.panel.answer(cells, Ballots.means))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return (low, high) for each row, such that `coverage` of unseen rows fall within.

        An interval is wider where the neighbours disagree.
        """
        cells, panel = self._cells(X), self.model_.panel
        calibration = panel.calibrated()
        limit = calibration.limit(coverage)
        means, disagreements = panel.answer(cells, mean_and_disagreement, 2).T
        reach = limit * (disagreements + calibration.floor)
        return self._in_own_unit(np.column_stack([means - reach, means + reach]))

    def _in_own_unit(self, values: np.ndarray) -> np.ndarray:
        model = self.model_
        with np.errstate(over="ignore"):  # An interval may reach past the largest float.
            return (values.clip(0) if model.panel.never_negative else values) * model.unit


def restore_predictor(
    path: FilePath, kind: str, document: Any, device: str, kinds: tuple[type[Kind], type[Kind]]
) -> Kind:
    """Return an archive's model as the first of `kinds` if it classifies, or else the second."""
    if kind not in ("TableClassifier", "TableRegressor"):
        raise ValueError(f"This release cannot load the {kind!r} in {path}. Upgrade nearkin.")
    model = restore_model(path, kind, document, device)
    try:
        predictor = kinds[model.classes is None](**document["settings"], device=device)
    except (KeyError, TypeError) as error:
        raise damaged(path, f"its settings are wrong: {error}") from None
    predictor.model_ = model
    return predictor
