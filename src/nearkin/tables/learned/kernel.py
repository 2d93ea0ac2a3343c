"""What a neighbour counts for: its weight by distance, and its target moved by the trend."""

from dataclasses import dataclass

import numpy as np

TAIL = 12.0
_LARGEST_LOG_GAP = 1.0


@dataclass
class Kernel:
    """Falls like exp(-sharpness * distance) nearby, with a tail that spares far neighbours."""

    sharpness: float
    tail: float = TAIL  # Beyond about this distance, the weight falls as a power.

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        return np.exp(-self.sharpness * self.tail * np.log1p(distances / self.tail))

    def shares(self, distances: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """Weights for (queries, k) neighbours that add up to 1 for each query, for learning.

        float32 is several times as fast here, and relative to the nearest it cannot underflow.
        """
        logs = np.log(distances.astype(np.float32, copy=False) + self.tail)
        weights = (
            np.exp(self.sharpness * self.tail * (logs.min(axis=1, keepdims=True) - logs)) * masses
        )
        return weights / weights.sum(axis=1, keepdims=True)


# A short tail suits rows that are crowded in some places and sparse in others.
KERNELS = [
    *map(Kernel, (0.05, 0.25, 0.5, 0.7, 1.0, 1.4)),
    *(Kernel(s, 2.0) for s in (1.5, 2.5, 4.5)),
]


def trend_shifts(gaps: np.ndarray, targets: np.ndarray, logged: bool) -> np.ndarray:
    """How neighbours' targets would change, given the query's trend less each of theirs."""
    if logged:
        return targets * np.expm1(gaps.clip(-_LARGEST_LOG_GAP, _LARGEST_LOG_GAP))
    return gaps
