"""What a neighbour counts for: its weight by distance, and its target moved by the trend."""

from dataclasses import dataclass

import numpy as np

TAIL = 12.0
SHARPNESSES = (0.25, 0.5, 0.7, 1.0, 1.4)
_LARGEST_LOG_GAP = 2.0


@dataclass
class Kernel:
    """Falls like exp(-sharpness * distance) nearby, with a tail that spares far neighbours."""

    sharpness: float

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        return np.exp(-self.sharpness * TAIL * np.log1p(distances / TAIL))

    def shares(self, distances: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """Weights for (queries, k) neighbours that add up to 1 for each query, for learning.

        float32 is several times as fast here, and relative to the nearest it cannot underflow.
        """
        logs = np.log(distances.astype(np.float32, copy=False) + TAIL)
        weights = np.exp(self.sharpness * TAIL * (logs.min(axis=1, keepdims=True) - logs)) * masses
        return weights / weights.sum(axis=1, keepdims=True)


def trend_shifts(gaps: np.ndarray, targets: np.ndarray, logged: bool) -> np.ndarray:
    """How neighbours' targets would change, given the query's trend less each of theirs."""
    if logged:
        return targets * np.expm1(gaps.clip(-_LARGEST_LOG_GAP, _LARGEST_LOG_GAP))
    return gaps
