"""The model that `predict` would use: its predictions, its distances and its reasons."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from nearkin.evaluation.scores import Target
from nearkin.evaluation.splits import sample
from nearkin.search import distances
from nearkin.tables.panel import Ballots
from nearkin.tables.predictors import TableClassifier, TableRegressor
from nearkin.tables.spelled import as_labels, spelled_dates, without_blanks
from nearkin.voting.ties import PAIRS_AT_ONCE

MOST_AUC_CLASSES = 1000  # Beyond this, the votes for every class would take too much room.
_MATRIX_TEST_ROWS, _MATRIX_TRAIN_ROWS = 200, 300
_EXAMPLES, _WORST_EXAMPLES, _NEIGHBOURS_SHOWN = 200, 20, 50


@dataclass(frozen=True)
class DistanceMatrix:
    """From some test rows to some training rows, each ordered by target."""

    distances: np.ndarray
    test_targets: pl.Series
    train_targets: pl.Series


@dataclass(frozen=True)
class Example:
    """A test row and the training rows behind its prediction."""

    row: int
    actual: Any
    prediction: Any
    loss: float
    votes: list[tuple[object, float]]  # by all its neighbours, for each class, most first
    neighbours: pl.DataFrame  # the nearest: row, distance, weight, target, adjustment
    n_neighbours: int


@dataclass(frozen=True)
class FittedModel:
    """A model that was fitted on the rows `train` of `features`."""

    model: TableClassifier | TableRegressor
    features: pl.DataFrame
    target: Target
    train: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        """The training rows that can be neighbours."""
        return self.train[self.model.model_.rows]

    @cached_property
    def typed_features(self) -> pl.DataFrame:
        """The used columns, with text read as the model reads it, so that no fold decides anew."""
        roles, reader = self.model.roles_, self.model.model_.reader
        used = set(roles.used)
        frame = as_labels(
            pl.DataFrame([c for c in self.features if c.name in used]), roles.categories
        )
        return frame.with_columns(
            spelled_dates(without_blanks(column))
            if column.name in reader.dates
            else without_blanks(column).cast(pl.Float64, strict=False)
            for column in frame
            if column.dtype == pl.String
        )

    def predict(
        self, rows: np.ndarray, *, left_out: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return encoded predictions and class shares. `left_out` bars a row from its own vote."""
        panel, cells = self.model.model_.panel, self._cells(rows)
        own = np.searchsorted(self.rows, rows) if left_out else None
        if isinstance(self.model, TableRegressor):
            means = panel.answer(cells, Ballots.means, own=own)
            means = means.clip(0) if panel.never_negative else means
            return means * (self.model.model_.unit / self.target.unit), None

        wide = self.target.n_classes > MOST_AUC_CLASSES

        def summary(ballots: Ballots) -> np.ndarray:
            shares = [] if wide else [ballots.shares(panel.n_classes)]
            return np.column_stack([ballots.winners(panel.n_classes), *shares])

        found = panel.answer(cells, summary, 1 if wide else 1 + panel.n_classes, own=own)
        known = self.target.encode(self.model.classes_)
        predicted = known[found[:, 0].astype(np.int64)]
        if wide:
            return predicted, None
        shares = np.zeros((len(rows), self.target.n_classes))
        shares[:, known] = found[:, 1:]
        return predicted, shares

    def distance_matrix(self, test: np.ndarray) -> DistanceMatrix:
        panel, target = self.model.model_.panel, self.target
        parts = (
            self._evenly_by_target(test, _MATRIX_TEST_ROWS),
            self._evenly_by_target(self.rows, _MATRIX_TRAIN_ROWS),
        )
        points = (panel.encoder.place(self._cells(rows))[0] for rows in parts)
        matrix = distances(next(points), next(points), panel.index.metric, **panel.index.options)
        return DistanceMatrix(matrix, *(target.decode(target.values[rows]) for rows in parts))

    def examples(
        self, test: np.ndarray, predicted: np.ndarray, rng: np.random.Generator
    ) -> list[Example]:
        """Explain some test rows, drawn by chance, and the worst misses. The order is random."""
        target, losses = self.target, self.target.losses(test, predicted)
        shuffled = rng.permutation(len(test))
        worst = shuffled[np.argsort(-losses[shuffled], kind="stable")[:_WORST_EXAMPLES]]
        others = sample(np.setdiff1d(shuffled, worst), _EXAMPLES - _WORST_EXAMPLES, rng)
        picks = rng.permutation(np.concatenate([worst, others]))
        actual = target.decode(target.values[test])
        predictions = target.decode(predicted)
        features, examples = self.features[test[picks]], []
        step = max(PAIRS_AT_ONCE // len(self.train), 1)  # In a tie, every row is a neighbour.
        for start in range(0, len(picks), step):
            lines = self.model.explain(features[start : start + step])
            lines = lines.with_columns(row=self.train[lines["row"].to_numpy()])
            for at, why in zip(picks[start:].tolist(), lines.partition_by("query"), strict=False):
                nearest = why.select("row", "distance", "weight", "target", "adjustment")
                examples.append(
                    Example(
                        row=int(test[at]),
                        actual=actual[at],
                        prediction=predictions[at],
                        loss=float(losses[at]),
                        votes=_class_votes(why) if target.n_classes else [],
                        neighbours=nearest[np.arange(min(why.height, _NEIGHBOURS_SHOWN))],
                        n_neighbours=why.height,
                    )
                )
        return examples

    def _cells(self, rows: np.ndarray) -> np.ndarray:
        return self.model.model_.reader.read(self.features[rows])

    def _evenly_by_target(self, rows: np.ndarray, most: int) -> np.ndarray:
        """Take rows at even steps through the order of their targets."""
        ordered = rows[np.argsort(self.target.values[rows], kind="stable")]
        return ordered[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]


def _class_votes(why: pl.DataFrame) -> list[tuple[object, float]]:
    votes = why.group_by("target").agg(pl.col("weight").sum().round(9))
    return votes.sort("weight", "target", descending=[True, False]).rows()
