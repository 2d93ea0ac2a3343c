"""What a neighbour counts for, by its distance."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class DistanceKernel:
    """Falls like exp(-sharpness * distance) nearby, with a tail that spares far neighbours."""

    sharpness: float
    tail: float  # Beyond about this distance, the weight falls as a power.

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        return np.exp(-self.sharpness * self.tail * np.log1p(distances / self.tail))

    def normalised(self, distances: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
        """Weights for (queries, k) neighbours that add up to 1 for each query, for learning.

        float32 is several times as fast here, and relative to the nearest it cannot underflow.
        """
        logs = np.log(distances.astype(np.float32, copy=False) + self.tail)
        below_nearest = logs.min(axis=1, keepdims=True) - logs
        weights = np.exp(self.sharpness * self.tail * below_nearest) * sample_weight
        return weights / weights.sum(axis=1, keepdims=True)


LONG_TAIL = 12.0
SHORT_TAIL = 2.0  # suits rows that are crowded in some places and sparse in others
