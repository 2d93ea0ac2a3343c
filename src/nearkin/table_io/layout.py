"""Find the table in a grid: its header, and the titles and notes that are no part of it.

Every line that is skipped gets a remark.
"""

import math
import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from textwrap import shorten

import polars as pl

from nearkin.messages import counted, listing, option, remark
from nearkin.schema.names import free_name
from nearkin.schema.parsing.body import Body
from nearkin.schema.parsing.labels import unguarded
from nearkin.schema.parsing.numbers import parse_marked, strip_signs
from nearkin.table_io.grid import CELLS, Pages, filled_counts
from nearkin.table_io.options import WHITESPACE, ReadOptions
from nearkin.table_io.shapes import Sample, filled

_TOP_ROWS = 100
_BOTTOM_ROWS = 30
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.I)


@dataclass
class Layout:
    """A table that has been found in a file."""

    bodies: Callable[[], Iterator[Body]]  # a page at a time
    height: int
    titles: Sequence[str | None] | None  # the header as it is written, if there is one
    separator: str | None = None
    has_byte_order_mark: bool = False  # which tells a spreadsheet that the text is UTF-8
    is_typed: bool = False  # the format has types of its own, so its text is never numbers


def find_table(
    pages: Pages,
    options: ReadOptions,
    known: Collection[str] = (),
    *,
    separator: str | None = None,
    numeric: Collection[str] = (),
) -> Layout:
    """Find the data rows. `known` holds column names to look for, from another file."""
    header, gaps = options.header, [gap for gaps in options.na.values() for gap in gaps]
    head = pages.rows(0, _TOP_ROWS)
    top = Sample(head.select(CELLS).rows(), head["line"].to_list(), gaps)

    at = _header_row(top, pages, header, known)
    first = at if at is not None else 0 if header == "none" else top.first_data_row()
    opening = pages.rows(first, first + 1).row(0, named=True)
    if first and header is None:
        remark(
            f"Skipped {counted(first, 'line')} above the table, which starts at line "
            f"{opening['line']}. {option('header')} gives the header's line."
        )
    start = first + (at is not None)
    if at is not None and top.is_units(start):
        remark(f"Skipped line {top.lines[start]}, which holds units or names in place of values.")
        start += 1
    stop = _end_of_data(top, pages, start)
    if start == stop:
        raise ValueError(
            f"The table has a header but no rows. Add rows, or use {option('header', 'none')} "
            f"if line {opening['line']} is data."
        )

    outside = [*pages.parts(0, start), *pages.parts(stop, pages.height)]
    with_values = pages.counts - sum(map(filled_counts, outside), Counter[str]())
    columns = [c for c in pages.columns if c in with_values or (at is not None and opening[c])]
    titles = None if at is None else [opening[column] for column in columns]
    names = dict(zip(columns, column_names(titles or [None] * len(columns)), strict=True))
    if separator and len(columns) == 1 and (opening[columns[0]] or "").count(separator) > 1:
        remark(
            f"Line {opening['line']} is one quoted cell, so the table has one column. If it "
            "should have more, split it (in a spreadsheet, Text to Columns) and save it again."
        )
    if (width := opening["width"]) and separator:
        beyond = [column for column in with_values if int(column) >= width]
        if beyond or separator == WHITESPACE:
            for grid in pages.parts(start, stop):
                _check_widths(grid, beyond, width, opening["line"], separator)

    def bodies() -> Iterator[Body]:
        for grid in pages.parts(start, stop):
            stored = {names[column] for column in numeric if column in names}
            yield Body(grid[columns].rename(names), grid["line"], stored)

    return Layout(bodies, stop - start, titles, separator)


def _header_row(
    top: Sample, pages: Pages, header: int | str | None, known: Collection[str]
) -> int | None:
    if known and (at := top.header_naming(known)) is not None:
        return at
    untitled = known and all(re.fullmatch(r"column_\d+", name) for name in known)
    if header == "none" or (header is None and untitled):
        return None
    if isinstance(header, int):
        last = pages.rows(pages.height - 1, pages.height)["line"][0]
        if header > last or (at := pages.row_at(header)) is None:
            raise ValueError(
                f"{option('header', header)} points at an empty line, or past the last one "
                f"({last}). Count lines from 1, empty ones too."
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


def _end_of_data(top: Sample, pages: Pages, start: int) -> int:
    floor = max(start + 1, pages.height - _BOTTOM_ROWS)
    if floor >= pages.height:
        return pages.height
    bottom = pages.rows(floor - 1, pages.height)
    rows, lines = bottom.select(CELLS).rows(), bottom["line"]
    kept = len(rows)  # of the bottom rows, the first of which is data for certain
    for i in reversed(range(1, len(rows))):
        if not top.is_note(rows[i], set_apart=True):
            break
        if lines[i] > lines[i - 1] + 1:
            kept = i
    while kept > 1 and top.is_note(rows[kept - 1], set_apart=False):
        kept -= 1
    if kept > 1 and _TOTAL.fullmatch(label := filled(rows[kept - 1])[0]):
        if any(_ends_in_sum(pages, start, floor - 1 + kept, column) for column in top.shapes):
            kept -= 1
        else:
            remark(f"Kept line {lines[kept - 1]} ({label!r}), which is not the sum of the others.")
    if kept < len(rows):
        remark(
            f"Skipped {counted(len(rows) - kept, 'line')} of notes or totals below the table, "
            f"from line {lines[kept]} ({shorten(filled(rows[kept])[0], 50)!r})."
        )
    return floor - 1 + kept


def _ends_in_sum(pages: Pages, start: int, stop: int, column: int) -> bool:
    def total(start: int, stop: int, mark: str) -> float:
        parts = (strip_signs(grid.to_series(column)).digits for grid in pages.parts(start, stop))
        return sum(float(parse_marked(part, mark).cast(pl.Float64).sum()) for part in parts)

    lasts = {mark: total(stop - 1, stop, mark) for mark in ".,"}
    return any(
        last and math.isclose(total(start, stop - 1, mark), last, rel_tol=0.01)
        for mark, last in lasts.items()
    )


def _check_widths(
    grid: pl.DataFrame, beyond: list[str], width: int, first_line: int, separator: str
) -> None:
    """Refuse rows whose cells cannot be matched with the columns."""
    if separator == WHITESPACE:  # an empty cell leaves no trace, so later ones would shift
        is_odd = pl.col("width") != width
        remedy = "Put quotes around cells that hold spaces, and write NA in empty ones."
    else:
        is_odd = pl.any_horizontal(pl.col(beyond).is_not_null())
        remedy = (
            f"Put quotes around cells that hold {separator!r}, name every column, "
            f"or use {option('separator')}."
        )
    odd = grid.filter(is_odd)
    if odd.height == grid.height > 1:
        remedy = f"If each row starts with its name, add a title for that column. Else: {remedy}"
    for line in odd["line"]:
        raise ValueError(
            f"Line {line} does not have the {counted(width, 'cell')} of line {first_line}. {remedy}"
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
