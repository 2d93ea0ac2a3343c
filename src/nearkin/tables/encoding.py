"""The textbook encoding: z-scores for numbers, one indicator for each category.

Two different categories differ in two indicators, so they add 2 to the squared distance. A gap is
a category of its own, and each column has a spare indicator for categories that training lacked.
Where indicators would be many, the `mixed` metric measures the same from each category's number.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.messages import listing, option
from nearkin.search import Index
from nearkin.tables.cells import CellReader, binary_unit
from nearkin.tables.roles import Roles

_MIXED_POWERS = {"euclidean": 2, "manhattan": 1}
_FEW_INDICATORS = 32
# Dense rows search faster than sparse ones, until most of what they hold is zeros.
_DENSE_INDICATORS = 256
_DENSE_CELLS = 100_000_000
LAYOUTS = ("dense", "sparse", "mixed")


@dataclass
class TextbookEncoder:
    """Means and scales from the training rows, and from nothing else."""

    units: np.ndarray
    means: np.ndarray
    spreads: np.ndarray | None  # None leaves numbers as they are
    starts: np.ndarray  # where each category's indicators begin, then the width
    layout: str  # one of LAYOUTS

    @classmethod
    def learn(
        cls,
        cells: np.ndarray,
        reader: CellReader,
        *,
        scale: bool,
        metric: str,
        copies: np.ndarray | None = None,
    ) -> Self:
        roles = reader.roles
        units = binary_unit(cells[:, : len(roles.numbers)])
        values = cells[:, : len(units)] / units
        times = 1.0 if copies is None else copies[:, None]
        counts = np.sum(~np.isnan(values) * times, axis=0)
        means, spreads = np.nansum(values * times, axis=0) / counts.clip(1), None
        if scale:
            squares = np.nansum((values - means) ** 2 * times, axis=0)
            spreads = np.sqrt(squares / np.maximum(counts - 1, 1))
            spreads = np.where(spreads > 0, spreads, 1.0)

        starts = np.cumsum([len(units), *(len(known) + 1 for known in reader.levels)])
        return cls(units, means, spreads, starts, _layout(metric, starts, len(cells), roles))

    def index(self, cells: np.ndarray, metric: str, device: str) -> Index:
        points = self.place(cells)[0]
        if self.layout != "mixed":
            return Index(points, metric, device=device)
        levels = np.append(np.zeros(len(self.units)), np.diff(self.starts))
        return Index(points, "mixed", device=device, levels=levels, p=_MIXED_POWERS[metric])

    def numbers(self, cells: np.ndarray) -> np.ndarray:
        numbers = cells[:, : len(self.units)]
        if self.spreads is None:
            return np.where(np.isnan(numbers), self.means * self.units, numbers)
        numbers = (numbers / self.units - self.means) / self.spreads
        numbers[np.isnan(numbers)] = 0
        return numbers

    def place(self, cells: np.ndarray) -> tuple[np.ndarray | sparse.csr_array, None]:
        """Return the points that are searched. This encoding has no trend to go with them."""
        numbers, n_numbers = self.numbers(cells), len(self.units)
        if n_numbers == cells.shape[1]:
            return np.ascontiguousarray(numbers), None
        if self.layout == "mixed":
            return np.concatenate([numbers, cells[:, n_numbers:]], 1, np.empty(cells.shape)), None
        values, columns = np.ones(cells.shape), np.empty(cells.shape, np.int64)
        values[:, :n_numbers] = numbers
        columns[:, :n_numbers] = np.arange(n_numbers)
        columns[:, n_numbers:] = cells[:, n_numbers:] + self.starts[:-1]
        starts = np.arange(len(cells) + 1) * cells.shape[1]
        points = sparse.csr_array(
            (values.ravel(), columns.ravel(), starts), shape=(len(cells), self.starts[-1])
        )
        return (points if self.layout == "sparse" else points.toarray()), None


def _layout(metric: str, starts: np.ndarray, n_rows: int, roles: Roles) -> str:
    indicators = int(starts[-1] - starts[0])
    too_large = indicators * n_rows > _DENSE_CELLS
    if metric in _MIXED_POWERS and (too_large or indicators > _FEW_INDICATORS):
        return "mixed"
    if metric == "cosine" and (too_large or indicators > _DENSE_INDICATORS):
        return "sparse"
    if too_large:
        widest = roles.categories[int(np.diff(starts).argmax())]
        raise ValueError(
            f"{option('metric', metric)} needs too much memory for {indicators:,} categories. "
            f"Use one of {listing([*_MIXED_POWERS, 'cosine'])}, or {option('ignore', widest)}."
        )
    return "dense"
