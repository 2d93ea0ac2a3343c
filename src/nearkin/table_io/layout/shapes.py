"""Learn from a file's first rows what a row of data looks like.

A cell's shape is "number", "date", "flag" or "word". A column of one of the first three is a value
column, and a header or a note shows itself by its misfits: words in value columns.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from nearkin.schema.parsing.labels import NUMBER_GAPS
from nearkin.schema.parsing.numbers import FLAGGED_GAP, FOOTNOTE
from nearkin.table_io.layout.grid import CELLS, Pages

Row = Sequence[str | None]

_SAMPLE_ROWS = 100
_DATE = r"\d{1,4}[-/.](\d{1,2}|[a-z]{3})[-/.]\d{1,4}([ t].*)?|\d+:\d\d.*|\d{4}-(0\d|1[0-2])"
_DIGITS = r"[.,]?\d[\d.,'\s]*(e[-+]?\d+)?"
_NUMBER = rf"[-+\u2212($€£¥₹\s]*{_DIGITS}[-%)$€£¥₹\s]*(?-i:{FOOTNOTE})?|[$€£¥₹]{_DIGITS}[kmb]"
_SHAPES = {
    "date": re.compile(_DATE, re.I),
    "number": re.compile(_NUMBER, re.I),
    "flag": re.compile(r"true|false|yes|no", re.I),
}
# Such a cell stands in for a value, so it does not make its row a header.
_PLACEHOLDERS = NUMBER_GAPS | {"unknown", "missing", "tbd", "inf", "-inf"}


class Fit(NamedTuple):
    """How many of a row's cells in value columns look like their column, and how many do not."""

    fits: int
    misfits: int


def filled(row: Row) -> list[str]:
    return [cell for cell in row if cell is not None]


class Sample:
    """The rows of a grid from row `start` on, as far as is needed to judge its layout."""

    def __init__(self, pages: Pages, gaps: Collection[str], start: int = 0) -> None:
        grid = pages.rows(start, start + _SAMPLE_ROWS)
        self.start = start
        self.rows: Sequence[Row] = grid.select(CELLS).rows()
        self.lines: list[int] = grid["line"].to_list()
        self.line_widths: list[int | None] = grid["width"].to_list()
        self._gaps = _PLACEHOLDERS | {gap.lower() for gap in gaps}
        self.shape = cache(self._find_shape)  # Each cell is asked about several times.
        self.width = max(len(filled(row)) for row in self.rows)
        self.wide = [i for i, row in enumerate(self.rows) if self.is_wide(row)]
        self.value_columns = self._find_value_columns()

    def _find_shape(self, cell: str | None) -> str | None:
        if cell is None or cell.lower() in self._gaps or re.match(FLAGGED_GAP, cell):
            return None
        return next((name for name, shape in _SHAPES.items() if shape.fullmatch(cell)), "word")

    def _find_value_columns(self) -> dict[int, str]:
        """Return the shape of each value column, by its position."""
        below_header = self.wide[1:] or range(self.wide[0] + 1, len(self.rows))
        rows = [self.rows[i] for i in below_header] or self.rows[-1:]
        shapes = {}
        for column, cells in enumerate(zip(*rows, strict=True)):
            counts = Counter(shape for shape in map(self.shape, cells) if shape)
            shape = max(_SHAPES, key=counts.__getitem__)
            if counts[shape] and 2 * counts[shape] >= counts.total():
                shapes[column] = shape
        return shapes

    def is_wide(self, row: Row) -> bool:
        # A header may leave its first cell empty; a title never does.
        return 2 * len(filled(row)) + (row[0] is None) > self.width

    def fit(self, row: Row) -> Fit:
        found = [(self.shape(row[column]), shape) for column, shape in self.value_columns.items()]
        fits = sum(seen == shape for seen, shape in found)
        return Fit(fits, misfits=sum(seen is not None for seen, _ in found) - fits)

    def follows_blank_line(self, i: int) -> bool:
        if i == 0:
            return False
        breaks_in_cells = "".join(filled(self.rows[i - 1])).count("\n")
        return self.lines[i] > self.lines[i - 1] + breaks_in_cells + 1

    def first_data_row(self) -> int:
        rows = enumerate(self.rows)
        return next(i for i, row in rows if self.is_wide(row) or self.fit(row).fits)

    def recurring_cells(self, i: int) -> list[str]:
        """Return the cells of row `i` that come again lower in their column."""
        below = self.rows[i + 1 :]
        others = [row for row in below if row != self.rows[i]]
        # Copies of the whole row, among rows that are otherwise distinct, are a repeated header.
        if self.width > 1 and len(set(others)) > max(len(below) / 2, 3):
            below = others
        return [
            cell
            for column, cell in enumerate(self.rows[i])
            if cell is not None and any(row[column] == cell for row in below)
        ]
