"""Drop the copies of a header that paged exports and joined files have among their rows."""

import re
from collections.abc import Callable, Iterator, Sequence

import polars as pl

from nearkin.messages import counted, remark
from nearkin.schema.names import name_key
from nearkin.table_io.layout.grid import CELLS, Pages
from nearkin.table_io.layout.shapes import Row, Sample, filled


def without_repeated_header(pages: Pages, top: Sample, header: range) -> Pages:
    """Drop later copies of the header's rows and, if there are any, of the titles above it."""
    if top.width == 1 and not top.value_columns:
        return pages  # A word may well be in its own list.
    last_line = top.lines[header[-1]]
    # Where all cells are words, "A,B" under "a,b" may be data.
    key = name_key if top.value_columns else str

    def lines_like(rows: Sequence[Row]) -> list[int]:
        # A row of numbers alone, such as 0,1,2, may come again as data.
        worded = [row for row in rows if "word" in map(top.shape, row)]
        found = (_copies(grid, row, last_line, key) for grid in pages.parts() for row in worded)
        return [line for lines in found for line in lines]

    lines = lines_like(top.rows[header.start : header.stop])
    if not lines:
        return pages
    titles = top.rows[: header.start]
    lines = sorted({*lines, *lines_like(titles), *_page_titles(pages, top, lines, len(titles))})
    remark(f"Skipped {counted(len(lines), 'line')} of repeated header, from line {lines[0]}.")
    return pages.mapped(lambda grid: grid.filter(~pl.col("line").is_in(lines)))


def _copies(grid: pl.DataFrame, row: Row, below: int, key: Callable[[str], str]) -> pl.Series:
    """Return the lines after line `below` whose cells have the same `key` as those of `row`."""
    position, cell = next((i, cell) for i, cell in enumerate(row) if cell is not None)
    words = "[\\s_]+".join(map(pl.escape_regex, re.split(r"[\s_]+", cell)))
    # A byte order mark in mid-file keeps the quotes after it from being seen as quotes.
    starts_alike = grid.to_series(position).str.contains(f'(?i)^"?{words}"?$')
    candidates = grid.filter(starts_alike & (grid["line"] > below))
    for other, title in enumerate(row):
        if candidates.height:
            cells = candidates.to_series(other)
            alike = [c for c in cells.unique() if key(_unquoted(c)) == key(_unquoted(title))]
            candidates = candidates.filter(cells.is_in(alike, nulls_equal=True))
    return candidates["line"]


def _unquoted(cell: str | None) -> str:
    return (cell or "").strip('"')


def _page_titles(pages: Pages, top: Sample, headers: list[int], n_titles: int) -> Iterator[int]:
    """Yield lines such as "Page 2", which stand above a copy as the titles do above the header."""
    if not n_titles or top.width < 3:
        return
    for grid in pages.parts():
        for header in grid["line"].is_in(headers).arg_true():
            above = grid[max(header - n_titles, 0) : header].reverse()
            for line, row in zip(above["line"], above.select(CELLS).rows(), strict=True):
                if len(filled(row)) > 1 or top.fit(row).fits or line <= top.lines[n_titles]:
                    break
                yield line
