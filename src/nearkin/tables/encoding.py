"""The textbook encoding: z-scores for numbers, one indicator for each category.

Two different categories differ in two indicators, so they add 2 to the squared distance. A gap is
a category of its own, and each column has a spare indicator for categories that training lacked.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.table_io.messages import listing, option
from nearkin.tables.cells import CellReader, binary_unit

_SPARSE_METRICS = ("euclidean", "manhattan", "cosine")
# Dense rows search faster, until most of what they hold is zeros.
_DENSE_INDICATORS = 256
_DENSE_CELLS = 100_000_000


@dataclass
class TextbookEncoder:
    """Means and scales from the training rows, and from nothing else."""

    units: np.ndarray
    means: np.ndarray
    spreads: np.ndarray | None  # None leaves numbers as they are
    starts: np.ndarray  # where each category's indicators begin, then the width
    is_sparse: bool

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
        indicators = int(starts[-1] - starts[0])
        too_large = indicators * len(cells) > _DENSE_CELLS
        is_sparse = metric in _SPARSE_METRICS and (too_large or indicators > _DENSE_INDICATORS)
        if too_large and not is_sparse:
            widest = roles.categories[int(np.diff(starts).argmax())]
            raise ValueError(
                f"{option('metric', metric)} needs too much memory for {indicators:,} categories. "
                f"Use one of {listing(_SPARSE_METRICS)}, or {option('ignore', widest)}."
            )
        return cls(units, means, spreads, starts, is_sparse)

    def place(self, cells: np.ndarray) -> tuple[np.ndarray | sparse.csr_array, None]:
        """Return the points that are searched. This encoding has no trend to go with them."""
        n_numbers = len(self.units)
        numbers = cells[:, :n_numbers]
        if self.spreads is None:
            numbers = np.where(np.isnan(numbers), self.means * self.units, numbers)
        else:
            numbers = (numbers / self.units - self.means) / self.spreads
            numbers[np.isnan(numbers)] = 0
        if n_numbers == cells.shape[1]:
            return np.ascontiguousarray(numbers), None
        values, columns = np.ones(cells.shape), np.empty(cells.shape, np.int64)
        values[:, :n_numbers] = numbers
        columns[:, :n_numbers] = np.arange(n_numbers)
        columns[:, n_numbers:] = cells[:, n_numbers:] + self.starts[:-1]
        starts = np.arange(len(cells) + 1) * cells.shape[1]
        points = sparse.csr_array(
            (values.ravel(), columns.ravel(), starts), shape=(len(cells), self.starts[-1])
        )
        return (points if self.is_sparse else points.toarray()), None
