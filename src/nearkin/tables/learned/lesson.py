"""The rows that the automatic model learns from: their targets, masses and folds."""

from dataclasses import dataclass

import numpy as np

from nearkin.tables.cells import binary_unit

FOLDS = 5
VERSIONS = FOLDS + 1
MOST_CLASS_GOALS = 32
_WILD_RANGES = 5
_PLACES = np.pi * 2**16  # Irrational, so that round values do not sit on an edge.


@dataclass
class Lesson:
    """Rows in random order, so that folds are stretches and any first few are a sample."""

    targets: np.ndarray  # class numbers, or values of about unit size
    n_classes: int  # 0 in regression
    masses: np.ndarray  # sample weights, with mean 1

    def __len__(self) -> int:
        return len(self.targets)

    def sample(self, rows: np.ndarray) -> "Lesson":
        """Take some rows, with wild targets reined in so that one typo cannot decide the model."""
        targets, masses = self.targets[rows], self.masses[rows]
        if not self.n_classes:
            low, high = np.quantile(targets, [0.02, 0.98], method="nearest")
            reach = _WILD_RANGES * (high - low) or np.inf
            targets = targets.clip(low - reach, high + reach)
        return Lesson(targets, self.n_classes, masses / masses.mean())

    def fold(self, version: int) -> slice:
        """The rows that a version is fitted without. For the last, there are none."""
        return slice(len(self) * version // FOLDS, len(self) * (version + 1) // FOLDS)

    def queries(self, version: int) -> np.ndarray:
        return np.arange(*self.fold(version).indices(len(self)))

    def masses_seen(self, version: int) -> np.ndarray:
        masses = self.masses.copy()
        masses[self.fold(version)] = 0
        return masses

    def unseen(self, versions: list[np.ndarray]) -> np.ndarray:
        """Give each row its values from the version that was fitted without it."""
        return np.concatenate([versions[fold][self.fold(fold)] for fold in range(FOLDS)])

    def misses(self, goals: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """What scores fall short by. A class's score beyond 0 or 1 is just a sure one."""
        return goals - (scores.clip(0, 1) if self.n_classes else scores)

    def goals(self) -> np.ndarray:
        """Columns to regress on: the target, or indicators of the commonest classes."""
        if not self.n_classes:
            return self.targets[:, None]
        counts = np.bincount(self.targets)
        present = np.count_nonzero(counts)
        wanted = 1 if present == 2 else min(present, MOST_CLASS_GOALS)
        return (self.targets[:, None] == np.argsort(-counts, kind="stable")[:wanted]).astype(float)


def shuffled_rows(columns: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """Order rows at random, starting from their content so that the file's order cannot matter."""
    marks = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        # A coarse place in the column's range, which a change of unit leaves as it is.
        values = column / binary_unit(column)
        values -= np.fmin.reduce(values)
        places = np.nan_to_num(values / (np.fmax.reduce(values) or 1), nan=2) * _PLACES
        marks = (marks ^ places.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
        marks ^= marks >> np.uint64(32)
    return random.permutation(np.argsort(marks, kind="stable"))
