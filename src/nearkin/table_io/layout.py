"""Find the table in a grid: its header, and the titles and notes that are no part of it.

A header is told from data by its misfits: words above columns of numbers, dates or flags.
Every line that is skipped gets a remark.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from nearkin.table_io.grid import Grid, trimmed
from nearkin.table_io.labels import NUMBER_GAPS, unguarded
from nearkin.table_io.messages import counted, listing, option, remark
from nearkin.table_io.names import free_name, name_key
from nearkin.table_io.options import WHITESPACE

Row = Sequence[str | None]

_TOP_ROWS = 100
_BOTTOM_ROWS = 30
_SHAPES = {
    "date": re.compile(r"\d{1,4}[-/.](\d{1,2}|[a-z]{3})[-/.]\d{1,4}([ t].*)?|\d+:\d\d.*", re.I),
    "number": re.compile(r"[-+\u2212($€£¥₹\s]*[.,]?\d[\d.,'\s]*(e[-+]?\d+)?[-%)$€£¥₹\s]*", re.I),
    "flag": re.compile(r"true|false|yes|no", re.I),
}
_PROSE = re.compile(r"^[#*`(\[©]|:|\S+\s+\S+\s+\S+\s+\S")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.I)


@dataclass
class Body:
    """A table's data rows under their final names, with each row's line in the file."""

    cells: pl.DataFrame
    lines: pl.Series | None = None  # None where the format has no lines to point at
    numeric: Collection[str] = ()  # columns with fractions that the file stores as numbers

    def place(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"


def _shape(cell: str | None) -> str | None:
    if cell is None or cell.lower() in NUMBER_GAPS:
        return None
    return next((name for name, shape in _SHAPES.items() if shape.fullmatch(cell)), "word")


def _filled(row: Row) -> list[str]:
    return [cell for cell in row if cell is not None]


class _Top:
    """The first rows of a grid, and what they say that a data row looks like."""

    def __init__(self, rows: Sequence[Row], lines: Sequence[int]) -> None:
        self.rows, self.lines = rows, lines
        self.width = max(len(_filled(row)) for row in rows)
        self.wide = [i for i, row in enumerate(rows) if self.is_wide(row)]
        self.shapes: dict[int, str] = {}  # only the columns that hold values, not words
        below = [rows[i] for i in self.wide[1:] or range(self.wide[0] + 1, len(rows))]
        for column, cells in enumerate(zip(*(below or rows[-1:]), strict=True)):
            counts = Counter(shape for shape in map(_shape, cells) if shape)
            shape = max(_SHAPES, key=counts.__getitem__)
            if counts[shape] and 2 * counts[shape] >= counts.total():
                self.shapes[column] = shape

    def is_wide(self, row: Row) -> bool:
        # A header may leave its first cell empty; a title never does.
        return 2 * len(_filled(row)) + (row[0] is None) > self.width

    def fit(self, row: Row) -> tuple[int, int]:
        """Count the cells in value columns that look like their column, and that do not."""
        found = [(_shape(row[column]), shape) for column, shape in self.shapes.items()]
        fits = sum(seen == shape for seen, shape in found)
        return fits, sum(seen is not None for seen, _ in found) - fits

    def follows_blank(self, i: int) -> bool:
        return i > 0 and self.lines[i] > self.lines[i - 1] + 1

    def header(self) -> int | None:
        """Return the row that names the columns, if one does."""
        ranked, data_above = [], False
        for i in self.wide:
            fits, misfits = self.fit(self.rows[i])
            # "Exported,2024-01-31" passes for data in a narrow table, so look past a blank line.
            if misfits and (not data_above or (self.follows_blank(i) and not fits)):
                names = len(set(_filled(self.rows[i]))) - fits
                ranked.append((names, self.follows_blank(i) and not data_above, -i))
            data_above = data_above or (fits > 0 and not misfits)
        first = self.wide[0]
        if ranked:
            best = -max(ranked)[2]
            # Years as names, above a first data row that has a stray word.
            return first if best > first and self._has_counting_names(first) else best
        if self.shapes:
            return first if self._has_counting_names(first) else None
        # Words throughout: the fullest row, unless its cells come again below it.
        first = next(i for i in self.wide if len(_filled(self.rows[i])) >= self.width - 1)
        repeats = sum(
            cell is not None and any(row[column] == cell for row in self.rows[first + 1 :])
            for column, cell in enumerate(self.rows[first])
        )
        return None if 2 * repeats > self.width else first

    def _has_counting_names(self, i: int) -> bool:
        """Tell whether row `i`, unlike those below it, holds years or 0, 1, 2, ..."""

        def counts(row: Row) -> bool:
            cells = _filled([row[column] for column in self.shapes])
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
        hits = [len(keys & {name_key(cell) for cell in _filled(row)}) for row in self.rows]
        return hits.index(max(hits)) if max(hits) else None

    def is_units(self, row: Row) -> bool:
        fits, misfits = self.fit(row)
        return not fits and misfits > 1

    def is_note(self, row: Row, *, set_apart: bool) -> bool:
        """Tell whether a row at the bottom is a note or a total."""
        cells = _filled(row)
        fits, misfits = self.fit(row)
        if _TOTAL.fullmatch(cells[0]):
            return fits > 0 and all(_shape(cell) != "word" for cell in cells[1:])
        if fits or self.width < 2 or (len(cells) > 1 and self.is_wide(row) and not set_apart):
            return False
        prose = _PROSE.search(cells[0]) is not None
        return prose or (
            not self.is_wide(row) and row[0] is not None and (set_apart or misfits > 0)
        )


def find_table(grid: Grid, header: int | str | None, known: Collection[str] = ()) -> Body:
    """Return the data rows. `known` holds column names to look for, from another file."""
    cells, lines = trimmed(grid.cells), grid.lines
    if cells.width:
        used = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        cells, lines = cells.filter(used), lines.filter(used)
    if cells.is_empty():
        raise ValueError("The file is empty. Export or save it again.")
    cells = _with_values(cells)
    top = _Top(cells.head(_TOP_ROWS).rows(), lines.head(_TOP_ROWS).to_list())

    at = _header_row(top, lines, header, known)
    first = at if at is not None else 0 if header == "none" else _first_data_row(top)
    if first and header is None:
        remark(
            f"Skipped {counted(first, 'line')} above the table, which starts at line "
            f"{lines[first]}. {option('header')} gives the header's line."
        )
    start = first + (at is not None)
    if at is not None and start + 1 < cells.height and top.is_units(cells.row(start)):
        remark(f"Skipped line {lines[start]}, which holds units or names in place of values.")
        start += 1
    stop = _end_of_data(top, cells, lines, start)
    if start == stop:
        raise ValueError(
            f"The table has a header but no rows. Add rows, or use {option('header', 'none')} "
            f"if line {lines[first]} is data."
        )

    titles = dict(zip(cells.columns, cells.row(at), strict=True)) if at is not None else {}
    data, data_lines = cells[start:stop], lines[start:stop]
    _check_widths(grid, data, data_lines, lines[first], has_header=at is not None)
    data = _with_values(data, named={column for column, title in titles.items() if title})
    names = dict(
        zip(data.columns, column_names([titles.get(c) for c in data.columns]), strict=True)
    )
    numeric = {name for column, name in names.items() if column in grid.numeric}
    return Body(data.rename(names), data_lines, numeric)


def _with_values(cells: pl.DataFrame, named: Collection[str] = ()) -> pl.DataFrame:
    return pl.DataFrame([c for c in cells if c.name in named or c.null_count() < len(c)])


def _header_row(
    top: _Top, lines: pl.Series, header: int | str | None, known: Collection[str]
) -> int | None:
    if known and (at := top.header_naming(known)) is not None:
        return at
    if header == "none":
        return None
    if header is not None:
        if (at := lines.index_of(header)) is None:
            raise ValueError(
                f"{option('header', header)} points at an empty line, or past the last one "
                f"({lines[-1]}). Count lines from 1, empty ones too."
            )
        return at
    at = top.header()
    if at is None:
        line = top.lines[_first_data_row(top)]
        remark(
            f"Line {line} looks like data, so the columns are named column_1, column_2 and so "
            f"on. If it is the header, use {option('header', line)}."
        )
    elif top.shapes and not top.fit(top.rows[at])[1]:
        remark(
            f"Took the numbers on line {top.lines[at]} as column names. "
            f"If they are data, use {option('header', 'none')}."
        )
    return at


def _first_data_row(top: _Top) -> int:
    return next(i for i, row in enumerate(top.rows) if top.is_wide(row) or top.fit(row)[0])


def _end_of_data(top: _Top, cells: pl.DataFrame, lines: pl.Series, start: int) -> int:
    floor = max(start + 1, cells.height - _BOTTOM_ROWS)
    blanks = [i for i in range(floor, cells.height) if lines[i] > lines[i - 1] + 1]
    stop = cells.height
    while stop > floor and top.is_note(
        cells.row(stop - 1), set_apart=any(blank < stop for blank in blanks)
    ):
        stop -= 1
    if stop < cells.height:
        remark(
            f"Skipped {counted(cells.height - stop, 'line')} of notes or totals below the table, "
            f"from line {lines[stop]} ({_filled(cells.row(stop))[0][:40]!r})."
        )
    return stop


def _check_widths(
    grid: Grid, data: pl.DataFrame, lines: pl.Series, first_line: int, *, has_header: bool
) -> None:
    """Refuse rows whose cells cannot be matched with the columns."""
    width = grid.widths.get(first_line)
    if width is None:
        return
    if grid.separator == WHITESPACE:  # an empty cell leaves no trace, so later ones would shift
        odd = [line for line in lines if grid.widths[line] != width]
        remedy = "Put quotes around cells that hold spaces, and write NA in empty ones."
    else:
        beyond = [column for column in data.columns if int(column) >= width]
        if not beyond:
            return
        odd = lines.filter(
            data.select(pl.any_horizontal(pl.col(beyond).is_not_null())).to_series()
        ).to_list()
        remedy = (
            f"Put quotes around cells that hold {grid.separator!r}, "
            f"{'name every column, ' if has_header else ''}or use {option('separator')}."
        )
    if odd:
        raise ValueError(
            f"Line {odd[0]} does not have the {counted(width, 'cell')} of line {first_line}. "
            f"{remedy}"
        )


def column_names(titles: Sequence[str | None]) -> list[str]:
    """Return tidy, distinct names; an untitled column is named for its position."""
    plain = unguarded(pl.Series(titles, dtype=pl.String))
    wanted = [
        " ".join(unicodedata.normalize("NFC", title or "").split()) or f"column_{position}"
        for position, title in enumerate(plain, 1)
    ]
    names: list[str] = []
    taken, seen = set(wanted), set()
    for name in wanted:
        names.append(free_name(name, taken) if name in seen else name)
        taken.add(names[-1])
        seen.add(name)
    if renamed := [new for old, new in zip(wanted, names, strict=True) if old != new]:
        remark(f"Some column names are repeated; the later ones are now {listing(renamed)}.")
    return names
