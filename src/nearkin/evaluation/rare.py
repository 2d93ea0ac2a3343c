"""Find a table's rare classes, score each, and choose a threshold for the first of them."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from nearkin.evaluation.fitted import MOST_AUC_CLASSES, Predicted
from nearkin.evaluation.ranking import Ranking
from nearkin.evaluation.scores import Truth, are_rare

_FEWEST_TRAIN_ROWS = 30
_ROWS_TO_LEAD = 40  # in training, which leaves about ten to test on
_MOST_LISTED = 8
_FEWEST_FOR_THRESHOLD = 10
_LEAST_F1_GAIN = 0.01
# Round numbers: finer steps would only follow the noise of the folds.
_THRESHOLDS = np.array([1, 2, 3, 5, 7, 10, 15, 20, 30, 40, 50, 70, 100, 120, *range(150, 951, 50)])
_THRESHOLDS = _THRESHOLDS / 1000
_SCORES = dict.fromkeys(["precision", "recall", "average_precision", "lift"], pl.Float64)


@dataclass(frozen=True)
class Decisions:
    """How well some predictions pick out one class. A share of no rows is None."""

    precision: float | None
    recall: float | None
    accuracy: float

    @classmethod
    def of(cls, truth: np.ndarray, predicted: np.ndarray, number: int) -> Self:
        right = truth == predicted
        parts = (right[predicted == number], right[truth == number])
        precision, recall = (float(part.mean()) if len(part) else None for part in parts)
        return cls(precision, recall, float(right.mean()))


@dataclass(frozen=True)
class SuggestedThreshold:
    """A threshold that was chosen on the training rows, and its scores on the test rows."""

    label: Any
    value: float
    precision: float | None
    recall: float | None
    accuracy: float


@dataclass(frozen=True)
class RareClasses:
    """The first class is the one that the figures and the threshold are for."""

    scores: pl.DataFrame  # a line for each listed class
    n_unlisted: int
    all_are_rare: bool  # A class with a threshold is listed though it is common.
    ranking: Ranking  # of the test rows
    threshold: SuggestedThreshold | None

    @property
    def first(self) -> dict[str, Any]:
        return self.scores.row(0, named=True)


def rare_classes(target: Truth, train: np.ndarray, thresholds: np.ndarray | None) -> list[int]:
    """Return the classes that have a threshold, and then the rare ones.

    The rarest comes first, but those with too few rows to say much about come last.
    """
    if not 2 <= target.n_classes <= MOST_AUC_CLASSES:
        return []
    counts = np.bincount(target.values[train], minlength=target.n_classes)
    rare = np.flatnonzero(are_rare(counts)).tolist() if len(train) >= _FEWEST_TRAIN_ROWS else []
    rare.sort(key=lambda number: (max(_ROWS_TO_LEAD - counts[number], 0), counts[number]))
    named = [] if thresholds is None else np.flatnonzero(~np.isnan(thresholds)).tolist()
    return list(dict.fromkeys([*named, *rare]))


def choose_threshold(
    is_positive: np.ndarray, probabilities: np.ndarray, is_predicted: np.ndarray
) -> float | None:
    """Return a threshold of about the best F1, if it improves on the rows predicted now."""

    def f1(chosen: np.ndarray) -> float:
        return float(2 * (chosen & is_positive).sum() / (chosen.sum() + is_positive.sum()))

    ranking = Ranking.of(is_positive, probabilities)
    if ranking.n_positives < _FEWEST_FOR_THRESHOLD or not ranking.beats_chance():
        return None
    scores = np.array([f1(probabilities >= threshold) for threshold in _THRESHOLDS])
    best = scores.max()
    # With few rows of the class the peak is luck, and the middle of those near it is safer.
    standard_error = math.sqrt(best * (1 - best) / ranking.n_positives)
    near = np.flatnonzero(scores >= best - standard_error / 2)
    middle = near[(len(near) - 1) // 2]
    gain = scores[middle] - f1(is_predicted)
    return float(_THRESHOLDS[middle]) if gain >= _LEAST_F1_GAIN else None


def score_rare_classes(
    target: Truth,
    numbers: list[int],
    train: np.ndarray,
    test: np.ndarray,
    predicted: Predicted,
    threshold: float | None,
    given: np.ndarray | None,
) -> RareClasses:
    """`predicted` is for the test rows, and `threshold` for the first of the class `numbers`.

    `given` has the thresholds that the model has already.
    """
    assert predicted.shares is not None
    truth = target.values[test]
    listed = numbers[:_MOST_LISTED]
    labels = target.decode(np.array(listed)).rename("class")
    rankings = [Ranking.of(truth == number, predicted.shares[:, number]) for number in listed]
    lines = []
    for number, ranking in zip(listed, rankings, strict=True):
        decisions = Decisions.of(truth, predicted.values, number)
        lines.append(
            {
                "share": float(np.mean(target.values[train] == number)),
                "rows": ranking.n_positives,
                "precision": decisions.precision,
                "recall": decisions.recall,
                "average_precision": ranking.average_precision() if ranking.n_positives else None,
                "lift": ranking.lift() if ranking.n_positives else None,
            }
        )
    suggested = None
    if threshold is not None:
        thresholds = np.full(target.n_classes, np.nan) if given is None else given.copy()
        thresholds[listed[0]] = threshold
        outcome = Decisions.of(truth, predicted.decided(thresholds), listed[0])
        suggested = SuggestedThreshold(labels[0], threshold, **vars(outcome))
    scores = pl.DataFrame(lines, schema_overrides=_SCORES).insert_column(0, labels)
    counts = np.bincount(target.values[train], minlength=target.n_classes)
    all_are_rare = bool(are_rare(counts)[listed].all())
    return RareClasses(scores, len(numbers) - len(listed), all_are_rare, rankings[0], suggested)
