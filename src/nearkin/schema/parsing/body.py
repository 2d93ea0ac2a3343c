"""A table's cells before they are typed, and where each came from."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

# Unicode spaces, and the invisible characters that exports and web pages leave around a value.
PADDING = " \t\n\r\x00\x1a\xa0\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"


@dataclass
class Body:
    """A table's data rows under their final names, with each row's line in the file."""

    cells: pl.DataFrame
    lines: pl.Series | None = None  # None where the format has no lines to point at
    numeric: Collection[str] = ()  # columns with fractions that the file stores as numbers
    first_row: int = 0

    def place(self, row: int, column: str) -> str:
        """Say where a cell is, for a message."""
        return f"row {self.first_row + row}" if self.lines is None else f"line {self.lines[row]}"


def trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    """Strip the padding of text cells, and make the empty ones gaps."""
    text = pl.col(pl.String)
    return cells.with_columns(text.str.strip_chars(PADDING)).with_columns(
        pl.when(text != "").then(text)
    )
