"""Drop the copies of a header that paged exports and joined files have among their rows."""

from collections.abc import Sequence

import polars as pl

from nearkin.messages import counted, remark
from nearkin.table_io.layout.grid import Pages
from nearkin.table_io.layout.shapes import Row, Sample


def without_repeated_header(pages: Pages, top: Sample, header: range) -> Pages:
    """Drop later copies of the header's rows and, if there are any, of the titles above it."""
    if top.width == 1 and not top.value_columns:
        return pages  # A word may well be in its own list.
    last_line = top.lines[header[-1]]

    def lines_like(rows: Sequence[Row]) -> list[int]:
        # A row of numbers alone, such as 0,1,2, may come again as data.
        worded = [row for row in rows if "word" in map(top.shape, row)]
        found = (_copies(grid, row, last_line) for grid in pages.parts() for row in worded)
        return [line for lines in found for line in lines]

    lines = lines_like(top.rows[header.start : header.stop])
    if not lines:
        return pages
    lines += lines_like(top.rows[: header.start])
    remark(f"Skipped {counted(len(lines), 'line')} of repeated header, from line {min(lines)}.")
    return pages.mapped(lambda grid: grid.filter(~pl.col("line").is_in(lines)))


def _copies(grid: pl.DataFrame, row: Row, below: int) -> pl.Series:
    """Return the lines after line `below` that are the same as `row`."""
    position, cell = next((i, cell) for i, cell in enumerate(row) if cell is not None)
    cells = grid.to_series(position)
    # A byte order mark in mid-file keeps the quotes after it from being seen as quotes.
    candidates = ((cells == cell) | (cells == f'"{cell}"')) & (grid["line"] > below)
    if not candidates.any():
        return grid["line"].clear()
    rest = [
        pl.nth(i).eq_missing(pl.lit(row[i], pl.String)) for i in range(len(row)) if i != position
    ]
    return grid.filter(candidates, *rest)["line"]
