"""The model that `predict` would use: its predictions, its distances and its reasons."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.evaluation.scores import Truth
from nearkin.evaluation.splits import sample
from nearkin.messages import quietly
from nearkin.schema.table import Table
from nearkin.search import distances
from nearkin.tables.explain.lines import neighbour_lines
from nearkin.tables.model import TableModel
from nearkin.tables.threshold import class_thresholds, decide
from nearkin.voting.ties import PAIRS_AT_ONCE

MOST_AUC_CLASSES = 1000  # Beyond this, the votes for every class would take too much room.
_MATRIX_TEST_ROWS, _MATRIX_TRAIN_ROWS = 200, 300
_EXAMPLES, _WORST_EXAMPLES = 200, 20


class Predicted(NamedTuple):
    values: np.ndarray  # encoded
    shares: np.ndarray | None  # (rows, classes)

    def decided(self, thresholds: np.ndarray | None) -> np.ndarray:
        if thresholds is None or self.shares is None:
            return self.values
        return decide(self.values, self.shares, thresholds)


def predict_with(
    model: TableModel, matrix: np.ndarray, target: Truth, own: np.ndarray | None = None
) -> Predicted:
    """Answer in the class numbers of `target`, which may have classes that the model lacks."""
    classes = model.target.classes
    if classes is None or target.n_classes > MOST_AUC_CLASSES:
        return Predicted(target.encode(model.predict(matrix, own)), None)
    winners, probabilities = model.classify(matrix, own)
    known = target.encode(classes)
    shares = np.zeros((len(matrix), target.n_classes))
    shares[:, known] = probabilities
    return Predicted(known[winners], shares)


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
    neighbours: pl.DataFrame  # its `neighbour_lines`, with the whole table's row numbers


@dataclass(frozen=True)
class FittedModel:
    """A model that was fitted on the rows `train` of `table`."""

    model: TableModel
    table: Table
    training: Table  # those rows, with their text typed
    target: Truth
    train: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        """The training rows that can be neighbours."""
        return self.train[self.model.rows]

    @property
    def typical_rows(self) -> np.ndarray:
        """Those rows; or a random sample, where the model has pooled the commonest of them."""
        knn = self.model.knn
        if knn.counts is None:
            return self.rows
        return self.rows[np.sort(knn.sample.rows[: knn.sample.n_random])]

    @property
    def thresholds(self) -> np.ndarray | None:
        """For each class of `target`, with NaN where it has none."""
        return class_thresholds(self.model.settings.threshold, self.target.encoding)

    def predict(self, rows: np.ndarray, *, left_out: bool = False) -> Predicted:
        """`left_out` bars a row from its own vote."""
        own = np.searchsorted(self.rows, rows) if left_out else None
        return predict_with(self.model, self.read(rows), self.target, own)

    def distance_matrix(self, test: np.ndarray) -> DistanceMatrix:
        knn, target = self.model.knn, self.target
        parts = (
            self._evenly_by_target(test, _MATRIX_TEST_ROWS),
            self._evenly_by_target(self.typical_rows, _MATRIX_TRAIN_ROWS),
        )
        points = (knn.encoder.transform(self.read(rows))[0] for rows in parts)
        matrix = distances(next(points), next(points), knn.index.metric, **knn.index.options)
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
        matrix = self.read(test[picks])
        examples = []
        step = max(PAIRS_AT_ONCE // len(self.train), 1)  # In a tie, every row is a neighbour.
        for start in range(0, len(picks), step):
            lines = neighbour_lines(self.model, matrix[start : start + step])
            lines = lines.with_columns(row=pl.Series(self.train).gather(lines["row"]))
            for at, why in zip(picks[start:].tolist(), lines.partition_by("query"), strict=False):
                examples.append(
                    Example(
                        row=int(test[at]),
                        actual=actual[at],
                        prediction=predictions[at],
                        loss=float(losses[at]),
                        neighbours=why,
                    )
                )
        return examples

    def read(self, rows: np.ndarray) -> np.ndarray:
        with quietly():  # Held-out rows are bound to have some labels of their own.
            return self.model.read(self.table.frame[self.model.roles.used][rows])

    def _evenly_by_target(self, rows: np.ndarray, most: int) -> np.ndarray:
        """Take rows at even steps through the order of their targets."""
        ordered = rows[np.argsort(self.target.values[rows], kind="stable")]
        return ordered[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]
