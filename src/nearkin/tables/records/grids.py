"""Give numbers and places terms, so that close values share them as similar words share letters.

A value lies in a cell of each of several grids, from coarse to fine, and is spread over that cell's
corners. Equal values share everything, and values that are far apart nothing, however far.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from nearkin.tables.globe import EARTH_KM, unit_positions

_STEP = 6  # from one grid's cells to the next's
_FINEST_KM = 0.15
_MOST_GRIDS = 6
_MOST_ROWS_A_CELL = 1000  # Sharing a fuller cell says little, and slows the search.
_KEY_BITS = 20  # for each coordinate of a corner


@dataclass(frozen=True)
class Grids:
    ranked: np.ndarray | None  # a number's distinct values; None for a place
    sizes: list[float]  # of the cells of each grid
    corners: list[np.ndarray]  # the sorted keys of those that the fitted rows touch

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """`values` is (rows, 1), or (rows, 2) for latitudes and longitudes."""
        values = values[~np.isnan(values).any(axis=1)]
        ranked = np.unique(values) if values.shape[1] == 1 else None
        if not len(values):
            return cls(ranked, [], [])
        points = _coordinates(values, ranked)
        extent = np.ptp(points, axis=0).max()
        # The finest grid has about a value to a cell, unless it could not number its cells.
        size = _FINEST_KM if ranked is None else max(1.0, extent * 2.0 ** (2 - _KEY_BITS))
        sizes: list[float] = []
        corners = []
        while len(sizes) < _MOST_GRIDS:
            keys, heights = _spread(points / size)
            if sizes and _rows_a_cell(keys[:, 0]) > _MOST_ROWS_A_CELL:
                break
            sizes.append(size)
            corners.append(np.unique(keys[heights > 0]))
            if size > extent:
                break
            size *= _STEP
        return cls(ranked, sizes, corners)

    def transform(self, values: np.ndarray) -> tuple[csr_array, np.ndarray]:
        """Return (rows, corners), and the squared length that fell on corners without fitted rows.

        Together they have length 1, or 0 for a gap.
        """
        rows = np.flatnonzero(~np.isnan(values).any(axis=1))
        unseen = np.zeros(len(values), np.float32)
        if not self.sizes:
            return csr_array((len(values), 0), dtype=np.float32), unseen
        points = _coordinates(values[rows], self.ranked)
        columns, weights, start = [], [], 0
        for size, known in zip(self.sizes, self.corners, strict=True):
            keys, heights = _spread(points / size)
            heights /= np.sqrt(len(self.sizes))
            places = known.searchsorted(keys).clip(max=len(known) - 1)
            is_known = known[places] == keys
            unseen[rows] += np.sum(heights**2, axis=1, where=~is_known)
            columns.append((places + start).astype(np.int32))
            weights.append(heights * is_known)
            start += len(known)
        entries = np.hstack(weights)
        starts = np.zeros(len(values) + 1, np.int32)
        starts[rows + 1] = entries.shape[1]
        parts = entries.ravel(), np.hstack(columns).ravel(), starts.cumsum(dtype=np.int32)
        vectors = csr_array(parts, shape=(len(values), start))
        vectors.eliminate_zeros()
        return vectors, unseen


def _coordinates(values: np.ndarray, ranked: np.ndarray | None) -> np.ndarray:
    """A place is a point in kilometres. A number is its rank, which suits any skew."""
    if ranked is None:
        return EARTH_KM * unit_positions(values)
    ranks = np.interp(values, ranked, np.arange(len(ranked)))
    with np.errstate(over="ignore", invalid="ignore"):
        usual_step = np.ptp(ranked) / max(len(ranked) - 1, 1) or 1.0
        beyond = np.nan_to_num((values - values.clip(ranked[0], ranked[-1])) / usual_step)
    return ranks + np.arcsinh(beyond)


def _spread(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys and heights of the corners of each point's unit cell, as (rows, corners)."""
    cells = np.floor(points)
    angles = (points - cells) * (np.pi / 2)
    sides = np.stack([np.cos(angles), np.sin(angles)]).astype(np.float32)  # (2, rows, axes)
    axes = np.arange(points.shape[1])
    strides = 1 << (_KEY_BITS * axes)
    offsets = np.array(list(product((0, 1), repeat=len(axes))))  # (corners, axes)
    keys = (cells.astype(np.int64) @ strides)[:, None] + offsets @ strides
    heights = [sides[offset, :, axes].prod(axis=0) for offset in offsets]
    return keys, np.column_stack(heights)


def _rows_a_cell(cells: np.ndarray) -> float:
    """How many rows the average row finds in its cell."""
    counts = np.unique(cells, return_counts=True)[1]
    return float(counts @ counts / len(cells))
