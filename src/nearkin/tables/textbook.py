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
from nearkin.schema.matrix import MatrixColumns
from nearkin.schema.units import binary_unit
from nearkin.search import Index
from nearkin.tables.settings import Settings
from nearkin.voting.ties import Points

_MIXED_POWERS = {"euclidean": 2, "manhattan": 1}
_FEW_INDICATORS = 32
# Dense rows search faster than sparse ones, until most of what they hold is zeros.
_DENSE_INDICATORS = 256
_DENSE_VALUES = 100_000_000
_LARGEST_SCORE = 1e300  # A wild new value must stay finite.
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
    def fit(cls, matrix: np.ndarray, columns: MatrixColumns, settings: Settings) -> Self:
        units = binary_unit(matrix[:, : columns.n_numbers])
        values = matrix[:, : columns.n_numbers] / units
        n_known = np.sum(~np.isnan(values), axis=0)
        means = np.nansum(values, axis=0) / n_known.clip(1)
        spreads = None
        if settings.scale != "none":
            squares = np.nansum((values - means) ** 2, axis=0)
            spreads = np.sqrt(squares / np.maximum(n_known - 1, 1))
            spreads = np.where(spreads > 0, spreads, 1.0)
        layout = _layout(settings.metric or "euclidean", columns, len(matrix))
        return cls(units, means, spreads, indicator_starts(columns), layout)

    def index(self, matrix: np.ndarray, settings: Settings) -> Index:
        points, _ = self.transform(matrix)
        metric = settings.metric or "euclidean"
        if self.layout != "mixed":
            return Index(points, metric, device=settings.device)
        levels = np.append(np.zeros(len(self.units)), np.diff(self.starts))
        power = _MIXED_POWERS[metric]
        return Index(points, "mixed", device=settings.device, levels=levels, p=power)

    def numbers(self, matrix: np.ndarray) -> np.ndarray:
        numbers = matrix[:, : len(self.units)]
        if self.spreads is None:
            return np.where(np.isnan(numbers), self.means * self.units, numbers)
        with np.errstate(over="ignore"):
            numbers = (numbers / self.units - self.means) / self.spreads
        numbers[np.isnan(numbers)] = 0
        return numbers.clip(-_LARGEST_SCORE, _LARGEST_SCORE, out=numbers)

    def transform(self, matrix: np.ndarray) -> tuple[Points, None]:
        """Return the points that are searched. This encoding has no base model to go with them."""
        numbers = self.numbers(matrix)
        n_rows, width = matrix.shape
        n_numbers = len(self.units)
        if n_numbers == width:
            return np.ascontiguousarray(numbers), None
        values = np.ones(matrix.shape)
        values[:, :n_numbers] = numbers
        if self.layout == "mixed":
            values[:, n_numbers:] = matrix[:, n_numbers:]
            return values, None
        places = np.empty(matrix.shape, np.int64)
        places[:, :n_numbers] = np.arange(n_numbers)
        places[:, n_numbers:] = matrix[:, n_numbers:] + self.starts[:-1]
        parts = values.ravel(), places.ravel(), np.arange(n_rows + 1) * width
        points = sparse.csr_array(parts, shape=(n_rows, self.starts[-1]))
        return (points if self.layout == "sparse" else points.toarray()), None


def indicator_starts(columns: MatrixColumns) -> np.ndarray:
    return np.cumsum([columns.n_numbers, *(count + 1 for count in columns.n_labels)])


def _layout(metric: str, columns: MatrixColumns, n_rows: int) -> str:
    indicators = sum(columns.n_labels) + len(columns.n_labels)
    too_large = indicators * n_rows > _DENSE_VALUES
    if metric in _MIXED_POWERS and (too_large or indicators > _FEW_INDICATORS):
        return "mixed"
    if metric == "cosine" and (too_large or indicators > _DENSE_INDICATORS):
        return "sparse"
    if too_large:
        widest = columns.names[columns.n_numbers + int(np.argmax(columns.n_labels))]
        raise ValueError(
            f"{option('metric', metric)} needs too much memory for {indicators:,} categories. "
            f"Use one of {listing([*_MIXED_POWERS, 'cosine'])}, or {option('ignore', widest)}."
        )
    return "dense"
