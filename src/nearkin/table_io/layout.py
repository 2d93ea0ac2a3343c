"""Find the table in a grid: its header, and the titles and notes that are no part of it.

Every line that is skipped gets a remark.
"""

import math
import operator
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from textwrap import shorten

import polars as pl

from nearkin.table_io.grid import Grid, trimmed
from nearkin.table_io.labels import unguarded
from nearkin.table_io.messages import counted, listing, option, remark
from nearkin.table_io.names import free_name
from nearkin.table_io.numbers import parse_marked, strip_signs
from nearkin.table_io.options import WHITESPACE, ReadOptions
from nearkin.table_io.shapes import Sample, filled

_TOP_ROWS = 100
_BOTTOM_ROWS = 30
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.I)


@dataclass
class Body:
    """A table's data rows under their final names, with each row's line in the file."""

    cells: pl.DataFrame
    lines: pl.Series | None = None  # None where the format has no lines to point at
    numeric: Collection[str] = ()  # columns with fractions that the file stores as numbers

    def place(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"


def find_table(grid: Grid, options: ReadOptions, known: Collection[str] = ()) -> Body:
    """Return the data rows. `known` holds column names to look for, from another file."""
    cells, lines = trimmed(grid.cells), grid.lines
    if cells.width:
        used = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        cells, lines = cells.filter(used), lines.filter(used)
    if cells.is_empty():
        raise ValueError("The file is empty. Export or save it again.")
    cells = _with_values(cells)
    header, gaps = options.header, [gap for gaps in options.na.values() for gap in gaps]
    top = Sample(cells.head(_TOP_ROWS).rows(), lines.head(_TOP_ROWS).to_list(), gaps)

    at = _header_row(top, lines, header, known)
    first = at if at is not None else 0 if header == "none" else top.first_data_row()
    if first and header is None:
        remark(
            f"Skipped {counted(first, 'line')} above the table, which starts at line "
            f"{lines[first]}. {option('header')} gives the header's line."
        )
    start = first + (at is not None)
    if at is not None and top.is_units(start):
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
    top: Sample, lines: pl.Series, header: int | str | None, known: Collection[str]
) -> int | None:
    if known and (at := top.header_naming(known)) is not None:
        return at
    untitled = known and all(re.fullmatch(r"column_\d+", name) for name in known)
    if header == "none" or (header is None and untitled):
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
        line = top.lines[top.first_data_row()]
        remark(
            f"Line {line} looks like data, so the columns are named column_1, column_2 and so "
            f"on. If it is the header, use {option('header', line)}."
        )
    elif operator.gt(*top.fit(top.rows[at])):  # more values than words
        remark(
            f"Took the numbers on line {top.lines[at]} as column names. "
            f"If they are data, use {option('header', 'none')}."
        )
    return at


def _end_of_data(top: Sample, cells: pl.DataFrame, lines: pl.Series, start: int) -> int:
    floor = max(start + 1, cells.height - _BOTTOM_ROWS)
    stop = cells.height
    for i in reversed(range(floor, cells.height)):
        if not top.is_note(cells.row(i), set_apart=True):
            break
        if lines[i] > lines[i - 1] + 1:
            stop = i
    while stop > floor and top.is_note(cells.row(stop - 1), set_apart=False):
        stop -= 1
    if stop > floor and _TOTAL.fullmatch(label := filled(cells.row(stop - 1))[0]):
        if any(_ends_in_sum(cells[start:stop, column]) for column in top.shapes):
            stop -= 1
        else:
            remark(f"Kept line {lines[stop - 1]} ({label!r}), which is not the sum of the others.")
    if stop < cells.height:
        remark(
            f"Skipped {counted(cells.height - stop, 'line')} of notes or totals below the table, "
            f"from line {lines[stop]} ({shorten(filled(cells.row(stop))[0], 50)!r})."
        )
    return stop


def _ends_in_sum(cells: pl.Series) -> bool:
    digits = strip_signs(cells).digits
    readings = (parse_marked(digits, mark).cast(pl.Float64) for mark in ".,")
    return any(v[-1] and math.isclose(v[:-1].sum(), v[-1], rel_tol=0.01) for v in readings)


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
    if patterns := [name for name in wanted if re.fullmatch(r"\^.*\$|\*", name)]:
        remark(
            f"Added '_' to the column names {listing(patterns)}, which Polars takes as patterns."
        )
        wanted = [name + "_" * (name in patterns) for name in wanted]
    names: list[str] = []
    taken, seen = set(wanted), set()
    for name in wanted:
        names.append(free_name(name, taken) if name in seen else name)
        taken.add(names[-1])
        seen.add(name)
    if renamed := [new for old, new in zip(wanted, names, strict=True) if old != new]:
        remark(f"Some column names are repeated; the later ones are now {listing(renamed)}.")
    return names
