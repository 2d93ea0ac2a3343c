"""The rows that a kNN is fitted to."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.schema.matrix import MatrixColumns


@dataclass(frozen=True)
class TrainingRows:
    matrix: np.ndarray
    columns: MatrixColumns
    targets: np.ndarray  # class numbers, or values of about unit size
    n_classes: int  # 0 in regression
    sample_weight: np.ndarray
    groups: np.ndarray | None = None  # numbers the rows that must not vouch for each other

    def __len__(self) -> int:
        return len(self.matrix)

    def take(self, rows: np.ndarray) -> "TrainingRows":
        return TrainingRows(
            self.matrix[rows],
            self.columns,
            self.targets[rows],
            self.n_classes,
            self.sample_weight[rows],
            None if self.groups is None else self.groups[rows],
        )

    def take_columns(self, positions: np.ndarray) -> "TrainingRows":
        return replace(self, matrix=self.matrix[:, positions], columns=self.columns.take(positions))
