"""Extra columns: the differences between numbers that move together.

What sets a row apart may be that one number is high for the other, as a price is for an area.
Neither column shows that alone. Nothing here looks at the target.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from nearkin.tables.learned.scales import Scales

_MOST_PAIRS, _LEAST_CORRELATION = 10, 0.6
_FEWEST_KNOTS = 7  # A column with fewer values is closer to a category.
# With fewer rows the extra columns cost more than they bring, and among more columns they are lost.
_FEWEST_ROWS, _MOST_COLUMNS = 100, 100


@dataclass
class Differences:
    pairs: np.ndarray  # (2, differences): the columns
    factors: np.ndarray  # likewise, what each is multiplied by before they are added
    scales: Scales

    @classmethod
    def learn(cls, table: np.ndarray, scales: Scales) -> Self:
        """Pair up the columns of `table`, which `scales` has scaled."""
        columns = np.flatnonzero([len(at) >= _FEWEST_KNOTS for at in scales.knots])
        if not 2 <= len(columns) <= _MOST_COLUMNS or table.shape[1] < _FEWEST_ROWS:
            return cls(np.empty((2, 0), np.int64), np.empty((2, 0)), Scales([], []))
        likeness = np.corrcoef(table[columns])
        # Along a tree, no difference follows from the others.
        first, second = minimum_spanning_tree(2 - np.abs(likeness)).nonzero()
        links = likeness[first, second]
        kept = np.argsort(-np.abs(links), kind="stable")[:_MOST_PAIRS]
        kept = kept[np.abs(links[kept]) > _LEAST_CORRELATION]
        pairs = columns[np.array([first[kept], second[kept]])]
        factors = [np.ones(len(kept)), -np.sign(links[kept])] / table[pairs].std(axis=2)
        return cls(pairs, factors, Scales.learn(_added(table, pairs, factors)))

    def apply(self, table: np.ndarray) -> np.ndarray:
        if not self.pairs.size:
            return np.empty(0)
        return self.scales.apply(_added(table, self.pairs, self.factors))


def _added(table: np.ndarray, pairs: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Rounded, or the rounding between a column and its copy would be scaled up to a signal."""
    return (table[pairs] * factors[:, :, None]).sum(axis=0).round(4)
