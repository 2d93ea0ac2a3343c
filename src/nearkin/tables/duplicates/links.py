"""What the grouping needs to know of a table's rows, with names or without."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

NEIGHBOURS = 6  # that each row is first compared with


@dataclass(frozen=True)
class Links:
    """Pairs of distinct rows that are near each other."""

    first: np.ndarray
    second: np.ndarray
    distances: np.ndarray
    are_clear: np.ndarray  # Nothing in them needs a person's eye.
    are_contrary: np.ndarray  # They must not meet in a group, not even through a third row.

    def take(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(*(values[chosen] for values in vars(self).values()))


class Linker(Protocol):
    """Exact copies count as one distinct row, so a million of them cost no more than two."""

    measured: list[str]
    rows: np.ndarray  # the table's rows that have something to compare
    distinct: np.ndarray  # the number of the distinct row that each is
    links: Links  # of each distinct row with its NEIGHBOURS, each pair once
    cut: float
    copies_are_clear: bool

    def around(self, centres: np.ndarray) -> Links:
        """Return all the links within the cut that start from these rows, in their order."""


def neighbour_pairs(
    distances: np.ndarray, found: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows and the distance of each pair in a search of all rows, once."""
    rows, places = np.nonzero(distances <= radius)
    others = found[rows, places]
    first, second = np.minimum(rows, others), np.maximum(rows, others)
    _, once = np.unique(first * len(distances) + second, return_index=True)
    return first[once], second[once], distances[rows, places][once]


def round_cut(farthest: float, next_beyond: float) -> float:
    """Return a short number that keeps the one and not the other, for the user to type again.

    >>> round_cut(0.2345, 0.5), round_cut(0.2345, 0.2371), round_cut(0, 0.4)
    (0.24, 0.235, 0.0)
    """
    if farthest == 0:
        return 0.0
    magnitude = int(np.floor(np.log10(farthest)))
    for decimals in range(1 - magnitude, 12 - magnitude):
        cut = round(float(np.ceil(farthest * 10.0**decimals)) / 10.0**decimals, decimals)
        if farthest <= cut < next_beyond:
            return cut
    return farthest
