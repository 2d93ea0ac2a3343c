"""Put features on one scale, half way between z-scores and ranks.

Ranks alone would forget real gaps between values, and z-scores alone would let outliers rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

_SEGMENTS = 12
_LOG_ODDS_KNOTS = np.linspace(-16, 16, 65)
_LEAST_LOG_SPREAD = 0.05

Features = np.ndarray | Sequence[np.ndarray]  # (features, rows)


@dataclass
class Scaler:
    """A rising piecewise linear map for each feature, flat past its ends."""

    knots: list[np.ndarray]
    values: list[np.ndarray]  # at the knots

    @classmethod
    def fit(cls, features: Features) -> Self:
        knots = [quantile_knots(feature, _SEGMENTS) for feature in features]
        values = [_scaled_knots(x, at) for x, at in zip(features, knots, strict=True)]
        return cls(knots, values)

    @classmethod
    def fit_probabilities(cls, probabilities: np.ndarray) -> Self:
        """Take the log odds of one class, or the logarithms of several on one scale.

        Probabilities near 0 or 1 look alike, but their logarithms still tell rows apart.
        """
        knots = 1 / (1 + np.exp(-_LOG_ODDS_KNOTS))
        logs = _LOG_ODDS_KNOTS if len(probabilities) == 1 else np.log(knots)
        variance = np.interp(probabilities, knots, logs).var(axis=1).mean()
        values = logs / max(np.sqrt(variance), _LEAST_LOG_SPREAD)
        return cls([knots] * len(probabilities), [values] * len(probabilities))

    def __len__(self) -> int:
        return len(self.knots)

    def transform(self, features: Features) -> np.ndarray:
        """Return float32 (features, rows). With no features, that is an empty array."""
        maps = zip(features, self.knots, self.values, strict=True)
        return np.array([np.interp(x, knots, values) for x, knots, values in maps], np.float32)


def stack_features(*blocks: np.ndarray) -> np.ndarray:
    """Join blocks of (features, rows), of which some may be empty."""
    return np.vstack([block for block in blocks if len(block)])


def quantile_knots(feature: np.ndarray, n_segments: int) -> np.ndarray:
    """Return quantiles, with repeats damped so that a common value does not take them all."""
    distinct, counts = np.unique(feature, return_counts=True)
    if len(distinct) <= n_segments + 1:
        return distinct
    cumulative = np.sqrt(counts).cumsum()
    levels = np.linspace(cumulative[0], cumulative[-1], n_segments + 1)
    return distinct[np.unique(np.searchsorted(cumulative, levels))]


def _scaled_knots(feature: np.ndarray, knots: np.ndarray) -> np.ndarray:
    if len(knots) <= 2:  # Two values lie as far apart as a fair coin's z-scores.
        return np.arange(len(knots)) * 2.0
    ordered = np.sort(feature)
    mid_ranks = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / 2
    uniform = mid_ranks * np.sqrt(12) / len(feature)  # which has unit variance
    z_scores = (knots - knots[0]) / feature.std()
    return (z_scores + uniform) / 2
