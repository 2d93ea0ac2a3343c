"""The textbook encoding: z-scores for numbers, one indicator for each category.

Two different categories differ in two indicators, so they add 2 to the squared distance. A gap is
a category of its own, and each column has a spare indicator for categories that training lacked.
Where indicators would be many, the `mixed` metric measures the same from each category's number.
A latitude and a longitude are one position on the globe. A point has the numbers first, then any
embeddings, the categories, and the terms of words and tags, which `textbook_composites.py` encodes.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from nearkin.messages import listing, option, remark
from nearkin.schema.matrix import MatrixColumns
from nearkin.schema.roles import Roles
from nearkin.schema.units import binary_unit
from nearkin.search import Index
from nearkin.tables.globe import Globe, arcs
from nearkin.tables.settings import Settings
from nearkin.voting.ties import Points

if TYPE_CHECKING:
    from nearkin.tables.textbook_composites import CompositeEncoder, TermEncoder

_MIXED_POWERS = {"euclidean": 2, "manhattan": 1}
SPARSE_METRICS = (*_MIXED_POWERS, "cosine")  # Only these can measure words.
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
    globe: Globe | None = None
    weights: np.ndarray | None = None  # for each column of the matrix, unless all are 1
    composites: list["CompositeEncoder"] = field(default_factory=list)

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
        composites = _fit_composites(matrix, columns, settings) if columns.composites else []
        layout = _layout(settings.metric or "euclidean", columns, composites, len(matrix))
        globe = None
        if columns.place:
            in_km = settings.scale == "none" or matrix.shape[1] == len(columns.place)
            globe = Globe.fit(matrix, columns.place, in_km)
        return cls(
            units, means, spreads, indicator_starts(columns), layout, globe, None, composites
        )

    @property
    def categories(self) -> slice:
        """Their columns in the matrix."""
        return slice(len(self.units), len(self.units) + len(self.starts) - 1)

    @property
    def term_encoders(self) -> list["TermEncoder"]:
        encoders = [each for each in self.composites if each.composite.kind != "embedding"]
        return cast("list[TermEncoder]", encoders)

    def with_indicators(self, n_rows: int) -> Self:
        """Return an encoder whose points can be averaged, and its categories weighted."""
        if self.layout != "mixed":
            return self
        indicators = self.starts[-1] - self.starts[0]
        is_small = indicators <= _DENSE_INDICATORS and indicators * n_rows <= _DENSE_VALUES
        return replace(self, layout="dense" if is_small else "sparse")

    def weighted(self, weights: np.ndarray, n_rows: int) -> Self:
        """Multiply each column's differences. A place goes by its latitude's weight."""
        needs_indicators = (weights[self.categories] != 1).any()
        return replace(self.with_indicators(n_rows) if needs_indicators else self, weights=weights)

    def index(self, matrix: np.ndarray, settings: Settings) -> Index:
        points, _ = self.transform(matrix)
        metric = settings.metric or "euclidean"
        if self.layout != "mixed":
            return Index(points, metric, device=settings.device)
        n_levels = np.diff(self.starts)
        levels = np.append(np.zeros(points.shape[1] - len(n_levels)), n_levels)
        power = _MIXED_POWERS[metric]
        return Index(points, "mixed", device=settings.device, levels=levels, p=power)

    def numbers(self, matrix: np.ndarray) -> np.ndarray:
        """A place's two columns get north and east, and up comes after the last number."""
        numbers = matrix[:, : len(self.units)]
        if self.spreads is None:
            numbers = np.where(np.isnan(numbers), self.means * self.units, numbers)
        else:
            with np.errstate(over="ignore"):
                numbers = (numbers / self.units - self.means) / self.spreads
            numbers[np.isnan(numbers)] = 0
            numbers.clip(-_LARGEST_SCORE, _LARGEST_SCORE, out=numbers)
        if self.weights is not None:
            numbers *= self.weights[: len(self.units)]
        if self.globe is None:
            return numbers
        positions = self.globe.positions(matrix) * self._place_weight(self.globe)
        numbers[:, self.globe.columns] = positions[:, :2]
        return np.column_stack([numbers, positions[:, 2]])

    def transform(self, matrix: np.ndarray) -> tuple[Points, None]:
        """Return the points that are searched. This encoding has no base model to go with them."""
        parts = [self.composite_points(matrix, each) for each in self.composites]
        embeddings = [part for part in parts if isinstance(part, np.ndarray)]
        terms = [part for part in parts if not isinstance(part, np.ndarray)]
        numbers = self.numbers(matrix)
        numbers = np.hstack([numbers, *embeddings]) if embeddings else numbers
        points = self._with_categories(numbers, matrix[:, self.categories])
        if not terms:
            return points, None
        if self.layout == "dense":
            return np.hstack([points, *(part.toarray() for part in terms)]), None

        from scipy import sparse

        return sparse.hstack([sparse.csr_array(points), *terms], format="csr"), None

    def composite_points(self, matrix: np.ndarray, encoder: "CompositeEncoder") -> Points:
        """Return one column's part of the points: dense for an embedding, else sparse."""
        points = encoder.transform(matrix)
        return points if self.weights is None else points * self.weights[encoder.position]

    def _with_categories(self, numbers: np.ndarray, codes: np.ndarray) -> Points:
        if not codes.shape[1]:
            return np.ascontiguousarray(numbers)
        if self.layout == "mixed":
            return np.ascontiguousarray(np.hstack([numbers, codes]))
        n_rows, n_numbers = numbers.shape
        starts = self.starts - self.starts[0] + n_numbers
        heights = 1.0 if self.weights is None else self.weights[self.categories]
        indicators = codes.astype(np.int64) + starts[:-1]  # (rows, categories)
        if self.layout == "dense":
            points = np.zeros((n_rows, starts[-1]))
            points[:, :n_numbers] = numbers
            np.put_along_axis(points, indicators, heights, axis=1)
            return points

        from scipy import sparse  # slow to import, and seldom needed

        values = np.hstack([numbers, np.broadcast_to(heights, codes.shape)])
        places = np.hstack([np.broadcast_to(np.arange(n_numbers), numbers.shape), indicators])
        parts = values.ravel(), places.ravel(), np.arange(n_rows + 1) * values.shape[1]
        return sparse.csr_array(parts, shape=(n_rows, starts[-1]))

    def reported(self, distances: np.ndarray, metric: str) -> np.ndarray:
        """Where a place is all that is measured, go over the globe and not through it."""
        if self.globe is None or self.composites or metric != "euclidean":
            return distances
        if self.starts[-1] > len(self.globe.columns):
            return distances
        return arcs(distances, self.globe.radius * self._place_weight(self.globe))

    def _place_weight(self, globe: Globe) -> float:
        return 1.0 if self.weights is None else float(self.weights[globe.columns[0]])


def report_place(roles: Roles) -> None:
    if roles.place:
        unit = ", in kilometres" if roles.is_only_place else ""
        remark(
            f"Measured {roles.place[0]!r} and {roles.place[1]!r} as one place on the globe{unit}. "
            f"{option('place', 'none')} keeps them apart."
        )


def indicator_starts(columns: MatrixColumns) -> np.ndarray:
    return np.cumsum([columns.n_numbers, *(count + 1 for count in columns.n_labels)])


def bar_to_words(settings: Settings) -> str | None:
    """Return the option that keeps words from being measured, if there is one."""
    return None if settings.metric in (None, *SPARSE_METRICS) else option("metric", settings.metric)


def _fit_composites(
    matrix: np.ndarray, columns: MatrixColumns, settings: Settings
) -> list["CompositeEncoder"]:
    # These import SciPy, which is slow.
    from nearkin.tables.textbook_composites import EmbeddingEncoder, TermEncoder

    metric = settings.metric or "euclidean"
    encoders: list[CompositeEncoder] = []
    for position, composite in enumerate(columns.composites, columns.n_plain):
        if composite.kind == "embedding":
            is_scaled = settings.scale != "none"
            encoders.append(EmbeddingEncoder.fit(matrix, composite, position, metric, is_scaled))
        else:
            encoders.append(TermEncoder.fit(matrix, composite, position, metric))
    return encoders


def _layout(
    metric: str, columns: MatrixColumns, composites: list["CompositeEncoder"], n_rows: int
) -> str:
    terms = {e.position: e.width for e in composites if e.composite.kind != "embedding"}
    widths = dict(enumerate((count + 1 for count in columns.n_labels), columns.n_numbers)) | terms
    indicators = sum(widths.values())
    too_large = indicators * n_rows > _DENSE_VALUES
    if metric in _MIXED_POWERS and not terms and (too_large or indicators > _FEW_INDICATORS):
        return "mixed"
    if metric in SPARSE_METRICS and (too_large or indicators > _DENSE_INDICATORS):
        return "sparse"
    if too_large:
        widest = columns.names[max(widths, key=widths.__getitem__)]
        raise ValueError(
            f"{option('metric', metric)} needs too much memory for {indicators:,} categories. "
            f"Use one of {listing(SPARSE_METRICS)}, or {option('ignore', widest)}."
        )
    return "dense"
