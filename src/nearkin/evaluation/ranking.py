"""Score how well probabilities put the rows of one class first.

Rows of equal probability are taken together, so that their order in the table changes nothing.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

_TOP_SHARE = 0.1
# Folds share training rows, so their AUC strays further than that of new rows.
_STANDARD_ERRORS = 3
_LEAST_AUC = 0.55
_MOST_BINS = 10
_FEWEST_BINS = 3
_POSITIVES_A_BIN = 8


def is_above_chance(parts: list[tuple[float, np.ndarray]]) -> bool:
    """Judge the ROC AUC of separate sets of rows together. Each comes with its positives marked."""
    aucs = [auc for auc, _ in parts]
    # One over each AUC's variance under chance, after Mann and Whitney.
    precisions = [12 * marks.sum() * (~marks).sum() / len(marks) for _, marks in parts]
    least = 0.5 + _STANDARD_ERRORS / math.sqrt(sum(precisions))
    return bool(np.average(aucs, weights=precisions) > max(least, _LEAST_AUC))


@dataclass(frozen=True)
class Ranking:
    """Rows counted at each distinct probability, from the highest down."""

    levels: np.ndarray
    rows: np.ndarray
    positives: np.ndarray
    level_of_row: np.ndarray
    is_positive: np.ndarray

    @classmethod
    def of(cls, is_positive: np.ndarray, probabilities: np.ndarray) -> Self:
        negated, places, rows = np.unique(-probabilities, return_inverse=True, return_counts=True)
        return cls(-negated, rows, np.bincount(places, is_positive), places, is_positive)

    @property
    def n_positives(self) -> int:
        return int(self.positives.sum())

    @property
    def has_both_kinds(self) -> bool:
        """The scores below need rows of the class, and others."""
        return 0 < self.n_positives < len(self.is_positive)

    def precision_recall(self) -> tuple[np.ndarray, np.ndarray]:
        """Of predicting the class from each level up."""
        found = self.positives.cumsum()
        return found / self.rows.cumsum(), found / self.n_positives

    def average_precision(self) -> float:
        precision, _ = self.precision_recall()
        return float(np.average(precision, weights=self.positives))

    def lift(self) -> float:
        """How many times as common the class is in the top tenth as in all rows."""
        taken = np.append(0, self.rows.cumsum())
        found = np.append(0, self.positives.cumsum())
        in_top = np.interp(_TOP_SHARE * taken[-1], taken, found)
        return float(in_top / self.n_positives / _TOP_SHARE)

    def auc_terms(self) -> np.ndarray:
        """Return a value for each row. Their mean is the ROC AUC, and has DeLong's variance."""
        negatives = self.rows - self.positives
        # For each level: the share of the other kind's rows that it is in the right order with.
        negatives_below = 1 - (negatives.cumsum() - negatives / 2) / negatives.sum()
        positives_above = (self.positives.cumsum() - self.positives / 2) / self.n_positives
        auc = np.average(negatives_below, weights=self.positives)
        places = self.level_of_row
        placements = np.where(self.is_positive, negatives_below[places], positives_above[places])
        share = self.is_positive.mean()
        return auc + (placements - auc) / np.where(self.is_positive, share, 1 - share)

    def beats_chance(self) -> bool:
        if not self.has_both_kinds:
            return False
        return is_above_chance([(self.auc_terms().mean(), self.is_positive)])

    def calibration(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each bin's mean probability, its share of the class, and its rows; lowest first.

        Bins of equal rows would all lie near 0, so half of a row's weight is its probability.
        """
        n_bins = np.clip(self.n_positives // _POSITIVES_A_BIN, _FEWEST_BINS, _MOST_BINS)
        expected = self.levels * self.rows
        weights = self.rows / self.rows.sum() + expected / (expected.sum() or 1)
        middles = (weights.cumsum() - weights / 2) / weights.sum()
        bins = np.unique(-np.floor(middles * n_bins), return_inverse=True)[1]
        rows = np.bincount(bins, self.rows)
        return np.bincount(bins, expected) / rows, np.bincount(bins, self.positives) / rows, rows
