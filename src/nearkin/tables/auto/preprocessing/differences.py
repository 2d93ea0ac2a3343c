"""Extra features: the differences between numbers that move together.

What sets a row apart may be that one number is high for the other, as a price is for an area.
Neither feature shows that alone. Nothing here looks at the target.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from nearkin.tables.auto.preprocessing.scaling import Scaler

_MOST_PAIRS = 10
_LEAST_CORRELATION = 0.6
_FEWEST_KNOTS = 7  # A number with fewer values is closer to a category.
_FEWEST_ROWS = 100  # With fewer, the extra features cost more than they bring.
_MOST_FEATURES = 100  # Among more, they are lost.
# Unless rounded off, the noise between a number and its copy would be scaled up to a signal.
_DECIMALS = 4


@dataclass
class Differences:
    pairs: np.ndarray  # (2, differences): positions among the numbers
    factors: np.ndarray  # likewise: what each is multiplied by before they are added
    decimals: int
    scaler: Scaler

    @classmethod
    def fit(cls, scaled: np.ndarray, number_scaler: Scaler) -> Self:
        """Pair up the (features, rows) that `number_scaler` has scaled."""
        candidates = np.flatnonzero([len(at) >= _FEWEST_KNOTS for at in number_scaler.knots])
        if not 2 <= len(candidates) <= _MOST_FEATURES or scaled.shape[1] < _FEWEST_ROWS:
            return cls(np.empty((2, 0), np.int64), np.empty((2, 0)), _DECIMALS, Scaler([], []))

        correlations = np.corrcoef(scaled[candidates])
        # Along a spanning tree, no difference follows from the others.
        tree = scipy.sparse.csgraph.minimum_spanning_tree(2 - np.abs(correlations))
        first, second = tree.nonzero()
        along_tree = correlations[first, second]
        kept = np.argsort(-np.abs(along_tree), kind="stable")[:_MOST_PAIRS]
        kept = kept[np.abs(along_tree[kept]) > _LEAST_CORRELATION]

        pairs = candidates[np.array([first[kept], second[kept]])]
        signs = np.array([np.ones(len(kept)), -np.sign(along_tree[kept])])
        factors = signs / scaled[pairs].std(axis=2)
        scaler = Scaler.fit(_combine(scaled, pairs, factors, _DECIMALS))
        return cls(pairs, factors, _DECIMALS, scaler)

    def __len__(self) -> int:
        return self.pairs.shape[1]

    def transform(self, scaled: np.ndarray) -> np.ndarray:
        """Return the scaled (differences, rows), or an empty array."""
        if not len(self):
            return np.empty(0)
        return self.scaler.transform(_combine(scaled, self.pairs, self.factors, self.decimals))


def _combine(
    scaled: np.ndarray, pairs: np.ndarray, factors: np.ndarray, decimals: int
) -> np.ndarray:
    terms = scaled[pairs] * factors[:, :, None]  # (2, differences, rows)
    return terms.sum(axis=0).round(decimals)
