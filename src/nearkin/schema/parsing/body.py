"""A table's cells before they are typed, and where each came from."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl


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
