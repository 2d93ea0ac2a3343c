"""Tell headers, data rows and notes apart by the shapes of their cells.

A header shows itself by its misfits: words above columns of numbers, dates or flags.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from itertools import pairwise

from nearkin.schema.names import name_key
from nearkin.schema.parsing.labels import NUMBER_GAPS
from nearkin.schema.parsing.numbers import KNOWN_UNITS

Row = Sequence[str | None]

_SHAPES = {
    "date": re.compile(r"\d{1,4}[-/.](\d{1,2}|[a-z]{3})[-/.]\d{1,4}([ t].*)?|\d+:\d\d.*", re.I),
    "number": re.compile(r"[-+\u2212($€£¥₹\s]*[.,]?\d[\d.,'\s]*(e[-+]?\d+)?[-%)$€£¥₹\s]*", re.I),
    "flag": re.compile(r"true|false|yes|no", re.I),
}
# Such a cell stands in for a value, so it does not make its row a header.
_PLACEHOLDERS = NUMBER_GAPS | {"unknown", "missing", "tbd", "inf", "-inf"}
_NOTE_START = re.compile(r"[#*`©]|(sources?|notes?|exported|generated|copyright)\b.*[: ]", re.I)
_UNIT = re.compile(rf"[$€£¥₹%]|\(.+\)|\[.+\]|USD|EUR|GBP|years|days|{KNOWN_UNITS}")
_SENTENCE_WORDS = 6


def filled(row: Row) -> list[str]:
    return [cell for cell in row if cell is not None]


class Sample:
    """The first rows of a grid, and what they say that a data row looks like."""

    def __init__(self, rows: Sequence[Row], lines: Sequence[int], gaps: Collection[str]) -> None:
        self.rows, self.lines = rows, lines
        self.gaps = _PLACEHOLDERS | {gap.lower() for gap in gaps}
        self._shape = cache(self._find_shape)  # Each cell is asked about several times.
        self.width = max(len(filled(row)) for row in rows)
        self.wide = [i for i, row in enumerate(rows) if self.is_wide(row)]
        self.shapes: dict[int, str] = {}  # only the columns that hold values, not words
        below = [rows[i] for i in self.wide[1:] or range(self.wide[0] + 1, len(rows))]
        for column, cells in enumerate(zip(*(below or rows[-1:]), strict=True)):
            counts = Counter(shape for shape in map(self._shape, cells) if shape)
            shape = max(_SHAPES, key=counts.__getitem__)
            if counts[shape] and 2 * counts[shape] >= counts.total():
                self.shapes[column] = shape

    def _find_shape(self, cell: str | None) -> str | None:
        if cell is None or cell.lower() in self.gaps:
            return None
        return next((name for name, shape in _SHAPES.items() if shape.fullmatch(cell)), "word")

    def is_wide(self, row: Row) -> bool:
        # A header may leave its first cell empty; a title never does.
        return 2 * len(filled(row)) + (row[0] is None) > self.width

    def fit(self, row: Row) -> tuple[int, int]:
        """Count the cells in value columns that look like their column, and that do not."""
        found = [(self._shape(row[column]), shape) for column, shape in self.shapes.items()]
        fits = sum(seen == shape for seen, shape in found)
        return fits, sum(seen is not None for seen, _ in found) - fits

    def header(self) -> int | None:
        """Return the row that names the columns, if one does."""
        ranked, widest_data = [], 0
        for i in self.wide:
            cells, (fits, misfits) = filled(self.rows[i]), self.fit(self.rows[i])
            after_blank = i > 0 and self.lines[i] > self.lines[i - 1] + 1
            # "Exported,2024-01-31" passes for data in a narrow table, so look past such rows.
            starts_anew = not fits and (after_blank or len(cells) > widest_data)
            if misfits and (not widest_data or starts_anew):
                ranked.append((len(set(cells)) - fits, after_blank and not widest_data, -i))
            if fits and not misfits:
                widest_data = max(widest_data, len(cells))
        first = self.wide[0]
        if ranked:
            best = -max(ranked)[2]
            # Years as names, above a data row that has a stray word.
            return first if best > first and self._has_counting_names(first) else best
        if self.shapes:
            return first if self._has_counting_names(first) else None
        # Words throughout: the fullest row, unless its cells come again below it.
        first = next(i for i in self.wide if len(filled(self.rows[i])) >= self.width - 1)
        return None if 2 * self._repeats(first) > self.width else first

    def _repeats(self, i: int) -> int:
        """Count the cells of row `i` that come again lower in their column."""
        return sum(
            cell is not None and any(row[column] == cell for row in self.rows[i + 1 :])
            for column, cell in enumerate(self.rows[i])
        )

    def _has_counting_names(self, i: int) -> bool:
        """Tell whether row `i`, unlike those below it, holds years or 0, 1, 2, ..."""

        def counts(row: Row) -> bool:
            cells = filled([row[column] for column in self.shapes])
            if not cells or not all(cell.isdecimal() and len(cell) < 5 for cell in cells):
                return False
            values = [int(cell) for cell in cells]
            if len(values) > 2 and values == list(range(len(values))):
                return True
            steps = {(a < b) - (a > b) for a, b in pairwise(values)}
            return all(1900 <= value <= 2100 for value in values) and steps in ({1}, {-1}, set())

        below = self.rows[i + 1 :]
        return counts(self.rows[i]) and 2 * sum(map(counts, below)) < len(below)

    def header_naming(self, known: Collection[str]) -> int | None:
        """Return the first row that holds the most of the `known` names, if any holds one."""
        keys = {name_key(name) for name in known}
        hits = [len(keys & {name_key(cell) for cell in filled(row)}) for row in self.rows]
        return hits.index(max(hits)) if max(hits) else None

    def first_data_row(self) -> int:
        return next(i for i, row in enumerate(self.rows) if self.is_wide(row) or self.fit(row)[0])

    def is_units(self, i: int) -> bool:
        """Tell whether row `i`, just below the header, holds units and no data."""
        if i + 1 >= len(self.rows):
            return False
        fits, misfits = self.fit(self.rows[i])
        # One word among gaps may be a stray, unless every cell of the row looks like a unit.
        words = [cell for cell in filled(self.rows[i]) if self._shape(cell)]
        unmistakable = misfits and all(map(_UNIT.fullmatch, words))
        return not fits and bool(misfits > 1 or unmistakable) and not self._repeats(i)

    def is_note(self, row: Row, *, set_apart: bool) -> bool:
        """Tell whether a row at the bottom is a note. Below a blank line, less proof will do."""
        cells = filled(row)
        if (row[0] is None and not set_apart) or len(cells) >= self.width:
            return False
        fits, misfits = self.fit(row)
        if fits:
            return set_apart and _NOTE_START.match(cells[0]) is not None
        if self.is_wide(row) and not set_apart:
            return False
        prose = _NOTE_START.match(cells[0]) or len(" ".join(cells).split()) >= _SENTENCE_WORDS
        return bool(prose) or (not self.is_wide(row) and (set_apart or misfits > 0))
