"""What the tree asks of a filter. docs/search.md proves each filter's bound."""

from typing import Protocol

from nearkin.search.kernels.bounds.product_filter import Facts
from nearkin.search.kernels.rows import MetricSpace
from nearkin.search.kernels.simd.lanes import Lanes
from nearkin.search.kernels.simd.spans import Record, Span


class BoundFilter(Protocol):
    """Codes rows in blocks and a query as a probe, and bounds their distances from below.

    Each is a `Strategy`. Only `block_words` and the constants can be used from Python.
    """

    HEIGHT: int  # Queries in a tile.
    DEGREE: int  # The power of `unit` in the filter's distances.
    BOUNDS_EACH_COLUMN: int  # Whether no distance is less than the gap in one column.
    SMALLEST_CELL: int  # Rows.

    def block_words(self, width: int) -> int:
        """The int32 words in one block of coded rows."""

    def open_cell(
        self, cell: Record, origin: Span, box: Span, samples: Span, count: int, space: MetricSpace
    ) -> None:
        """Choose the cell's coding from `count` of its rows."""

    def encode(
        self, cell: Record, origin: Span, row: Span, width: int, block: Span, lane: int, work: Span
    ) -> None:
        """Code one row into one lane of a block."""

    def close_cell(self, cell: Record, blocks: Span, block_words: int) -> None:
        """Finish the cell, once all its rows are coded."""

    def reaches(self, query: Span, low: Span, high: Span, width: int, reach: float) -> bool:
        """False only if no point of the box is within reach."""

    def aim(
        self,
        cell: Record,
        origin: Span,
        box: Span,
        query: Span,
        space: MetricSpace,
        reach: float,
        probe: Span,
    ) -> None:
        """Code a query as a probe for one cell."""

    def tighten(self, probe: Span, reach: float) -> None:
        """Give a probe a smaller reach."""

    def sums(self, block: Span, probes: tuple[Span, ...], width: int) -> Lanes:
        """The integer work for a tile of rows and queries."""

    def passes(self, sums: Lanes, block: Span, facts: Facts) -> bool:
        """A quick test: false only if all of the block's rows are beyond reach."""

    def lows(self, sums: Lanes, block: Span, facts: Facts) -> Lanes:
        """Lower bounds on the distances to the block's rows."""
