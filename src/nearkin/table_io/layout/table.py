"""Find the table in a grid, step by step."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from nearkin.messages import counted, option, remark
from nearkin.schema.parsing.body import Body
from nearkin.table_io.layout import ragged
from nearkin.table_io.layout.footer import end_of_data
from nearkin.table_io.layout.found import Cells, Layout, Stored
from nearkin.table_io.layout.grid import filled_counts, with_only
from nearkin.table_io.layout.header import guess_header, row_at_line, row_with_names
from nearkin.table_io.layout.headings import Header, whole_header
from nearkin.table_io.layout.names import column_names
from nearkin.table_io.layout.repeats import without_repeated_header
from nearkin.table_io.layout.shapes import Row, Sample
from nearkin.table_io.options import WHITESPACE, ReadOptions


def find_table(cells: Cells, options: ReadOptions, known: Collection[str]) -> Layout:
    """Find the data rows. `known` holds column names to look for, from another file."""
    gaps = [gap for values in options.na.values() for gap in values]
    top = Sample(cells.pages, gaps)
    is_tabbed = cells.dialect is not None and cells.dialect.separator == "\t"
    if is_tabbed and (width := ragged.width_without_doubled_tabs(top)):
        cells = _without_doubled_tabs(cells, width)
        top = Sample(cells.pages, gaps)

    named = row_with_names(top, known)
    if named is None and isinstance(options.header, int):
        top = Sample(cells.pages, gaps, start=row_at_line(cells.pages, options.header))
        named = 0
    elif named is None and options.header is None:
        named = guess_header(top, known)

    if named is not None:
        header = whole_header(top, named)
    else:
        first = 0 if options.header == "none" else top.first_data_row()
        header = Header(range(first, first), [None] * len(cells.pages.columns))
    if header.rows.start and options.header is None:
        remark(
            f"Skipped {counted(header.rows.start, 'line')} above the table, which starts at line "
            f"{top.lines[header.rows.start]}. {option('header')} gives the header's line."
        )
    return _table_under(header, top, cells)


def _without_doubled_tabs(cells: Cells, width: int) -> Cells:
    pages = cells.pages.mapped(lambda grid: ragged.closed_up(grid, width))
    if pages.counts == cells.pages.counts:
        return cells
    remark("Read doubled tabs as one, since the rows that have them have no cell too few.")

    def closed(grid: Callable[[], pl.DataFrame]) -> Callable[[], pl.DataFrame]:
        return lambda: ragged.closed_up(grid(), width)

    verbatim_grid = closed(cells.verbatim_grid) if cells.verbatim_grid else None
    return replace(
        cells, pages=pages, stored_grid=closed(cells.stored_grid), verbatim_grid=verbatim_grid
    )


def _table_under(header: Header, top: Sample, cells: Cells) -> Layout:
    pages = cells.pages
    first_line = top.lines[header.rows.start]
    width = max(top.line_widths[i] or 0 for i in header.rows or [header.rows.start])
    title_of = dict(zip(pages.columns, header.titles, strict=True))
    is_one_short = bool(
        cells.dialect
        and len(header.rows) == 1
        and ragged.lacks_first_title(top, header.rows.start, cells.dialect)
    )
    if is_one_short:
        remark(f"Line {first_line} is one title short, so the first column names the rows.")
        title_of = dict(zip(pages.columns, [None, *header.titles[:-1]], strict=True))
        width += 1
    if header.rows:
        pages = without_repeated_header(pages, top, header.rows)

    start = top.start + header.rows.stop
    stop = end_of_data(top, pages, start)
    if start == stop:
        raise ValueError(
            f"The table has a header but no rows. Add rows, or use {option('header', 'none')} "
            f"if line {first_line} is data."
        )

    outside = [*pages.parts(0, start), *pages.parts(stop)]
    with_values = pages.counts - sum(map(filled_counts, outside), Counter[str]())
    columns = [column for column in pages.columns if column in with_values or title_of[column]]
    titles = [title_of[column] for column in columns]
    names = dict(zip(columns, column_names(titles), strict=True))
    if cells.dialect:
        separator = cells.dialect.separator
        if len(columns) == 1:
            _warn_of_quoted_rows(top.rows[header.rows.start], first_line, separator)
        beyond = [column for column in with_values if int(column) >= width]
        if width and (beyond or separator == WHITESPACE):
            for grid in pages.parts(start, stop):
                ragged.check_widths(grid, beyond, width, first_line, separator)

    def bodies() -> Iterator[Body]:
        numeric = {names[column] for column in cells.numeric if column in names}
        for grid in pages.parts(start, stop):
            yield Body(grid[columns].rename(names), grid["line"], numeric)

    def stored(read_grid: Callable[[], pl.DataFrame]) -> Stored:
        grid = with_only(read_grid(), columns)
        lines = pl.concat(part["line"] for part in pages.parts(start, stop))
        rows = grid[grid["line"].search_sorted(lines)][columns].rename(names)
        if not cells.dialect:
            return Stored(rows, [titles] if header.rows else [])
        is_header = pl.col("line").is_in(top.lines[header.rows.start : header.rows.stop])
        written = grid.filter(is_header)[columns].rows()
        return Stored(rows, [(None, *written[0][:-1])] if is_one_short else written)

    return Layout(
        bodies,
        partial(stored, cells.stored_grid),
        stop - start,
        titles if header.rows else None,
        cells.dialect,
        verbatim=partial(stored, cells.verbatim_grid) if cells.verbatim_grid else None,
        uncopied=cells.uncopied,
    )


def _warn_of_quoted_rows(row: Row, line: int, separator: str) -> None:
    if any(cell and cell.count(separator) > 1 for cell in row):
        remark(
            f"Line {line} is one quoted cell, so the table has one column. If it "
            "should have more, split it (in a spreadsheet, Text to Columns) and save it again."
        )
