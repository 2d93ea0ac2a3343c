"""The sample of rows that the model learns from: its targets, sample weights and folds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.forks import cached_property
from nearkin.schema.units import binary_unit
from nearkin.tables.auto.folds import Folds

MOST_OUTPUTS = 32
_ROWS_A_CLASS = 300
_MOST_EXTRA_ROWS = 5000
_OUTLIER_RANGES = 5  # Targets are clipped this many central ranges outside the central range.
_HASH_BINS = np.pi * 2**16  # Irrational, so that round values do not sit on an edge.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Sample:
    """Its rows are in random order, so any first few are a random sample too."""

    targets: np.ndarray  # class numbers, or values of about unit size
    n_classes: int  # 0 in regression
    sample_weight: np.ndarray  # with mean 1
    folds: Folds
    groups: np.ndarray | None = None  # Rows of one group never vouch for each other.

    @classmethod
    def of(
        cls,
        targets: np.ndarray,
        n_classes: int,
        sample_weight: np.ndarray,
        groups: np.ndarray | None = None,
    ) -> Self:
        """Take shuffled rows. Outlying targets are clipped, so one typo cannot decide the model."""
        if not n_classes:
            low, high = np.quantile(targets, [0.02, 0.98], method="nearest")
            margin = _OUTLIER_RANGES * (high - low) or np.inf
            targets = targets.clip(low - margin, high + margin)
        folds = Folds.consecutive(len(targets)) if groups is None else Folds.of_groups(groups)
        return cls(targets, n_classes, sample_weight / sample_weight.mean(), folds, groups)

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def target_matrix(self) -> np.ndarray:
        """(rows, outputs) to regress on: the target, or indicators of the commonest classes."""
        if not self.n_classes:
            return self.targets[:, None]
        return (self.targets[:, None] == self.output_classes).astype(float)

    @cached_property
    def output_classes(self) -> np.ndarray:
        """The class of each column of the target matrix."""
        return self.commonest_classes(MOST_OUTPUTS)

    def commonest_classes(self, most: int) -> np.ndarray:
        """Return up to `most`, the commonest first. Of two classes, one says all."""
        counts = np.bincount(self.targets)
        n_present = np.count_nonzero(counts)
        n_outputs = 1 if n_present == 2 else min(n_present, most)
        return np.argsort(-counts, kind="stable")[:n_outputs]

    def training_weight(self, fit: int) -> np.ndarray:
        """Return the sample weights, with 0 for the rows that a fit holds out."""
        weight = self.sample_weight.copy()
        weight[self.folds.held_out(fit)] = 0
        return weight

    def residuals(self, target_matrix: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """A class's prediction beyond 0 or 1 is no error, just a sure one."""
        return target_matrix - (predictions.clip(0, 1) if self.n_classes else predictions)


def rows_of_rare_classes(classes: np.ndarray, chosen: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return the first rows in `order` that bring each class up to enough among the `chosen`."""
    n_classes = classes.max() + 1
    enough = min(_ROWS_A_CLASS, _MOST_EXTRA_ROWS // n_classes)
    lacking = enough - np.bincount(classes[chosen], minlength=n_classes)
    others = order[(lacking[classes[order]] > 0) & ~np.isin(order, chosen)]
    others = others[np.argsort(classes[others], kind="stable")]
    rank_in_class = np.arange(len(others)) - np.searchsorted(classes[others], classes[others])
    return others[rank_in_class < lacking[classes[others]]]


def shuffled_rows(columns: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """Order rows at random, starting from their content so that the file's order cannot matter."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = (hashes ^ _bins_in_range(column)) * _HASH_MULTIPLIER + np.uint64(1)
        hashes ^= hashes >> np.uint64(32)
    return random.permutation(np.argsort(hashes, kind="stable"))


def _bins_in_range(column: np.ndarray) -> np.ndarray:
    """Return each value's coarse place in the column's range, which no change of unit moves."""
    values = column / binary_unit(column)
    values -= np.fmin.reduce(values)
    values /= np.fmax.reduce(values) or 1
    return (np.nan_to_num(values, nan=2) * _HASH_BINS).astype(np.uint64)
