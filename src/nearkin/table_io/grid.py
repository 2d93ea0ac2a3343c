"""A file's cells as text, before any of them is given a meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import polars as pl

# Unicode spaces, and the invisible characters that exports and web pages leave around a value.
PADDING = " \t\n\r\x00\x1a\xa0\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"


@dataclass
class Grid:
    """Text cells in columns named "0", "1", ..., with the file's line number for each row."""

    cells: pl.DataFrame
    lines: pl.Series
    separator: str | None = None  # None for a sheet
    widths: dict[int, int] = field(default_factory=dict)  # cells on a line, where they were counted
    numeric: set[str] = field(default_factory=set)  # columns with fractions stored as numbers


def text_cells(rows: Sequence[Sequence[str]]) -> pl.DataFrame:
    """Build a grid's cells from rows of any lengths."""
    columns = zip_longest(*rows)
    return pl.DataFrame([pl.Series(str(i), cells, pl.String) for i, cells in enumerate(columns)])


def trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    """Strip the padding of text cells, and make the empty ones gaps."""
    text = pl.col(pl.String).str.strip_chars(PADDING)
    return cells.with_columns(pl.when(text != "").then(text))
