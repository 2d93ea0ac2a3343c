"""A file's cells as text, before any of them is given a meaning.

A grid is a frame with the cells in columns named "0", "1", ..., then each row's `line` in the
file and, where it was counted, the `width` of that line in cells.
"""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

import polars as pl

from nearkin.schema.parsing.body import trimmed
from nearkin.table_io.limits import check_cell_lengths, check_padding

CELLS = pl.col(pl.String)


def grid_of(rows: Sequence[Sequence[str | None]], lines: Iterable[int]) -> pl.DataFrame:
    """Build a grid from rows of any lengths."""
    kept = [(row, line) for row, line in zip(rows, lines, strict=True) if row]
    widths = [len(row) for row, _ in kept]
    check_padding(len(widths), max(widths, default=0), sum(widths))
    columns = zip_longest(*(row for row, _ in kept))
    cells = [pl.Series(str(i), column, pl.String) for i, column in enumerate(columns)]
    places = pl.Series("line", [line for _, line in kept], pl.Int64)
    return trimmed(pl.DataFrame([*cells, places, pl.Series("width", widths, pl.Int64)]))


def filled_counts(grid: pl.DataFrame) -> Counter[str]:
    """Count the cells that hold something, by column."""
    nulls = grid.null_count().row(0, named=True)
    return +Counter({name: grid.height - n for name, n in nulls.items() if name.isdecimal()})


class Pages:
    """A file's grids, without their empty rows. With a `shelf`, all but the first wait there."""

    def __init__(self, grids: Iterable[pl.DataFrame], shelf: Path | None = None) -> None:
        self._pages: list[tuple[range, pl.DataFrame | Path]] = []
        self.height = 0
        self.counts: Counter[str] = Counter()
        for grid in grids:
            if not (counts := filled_counts(grid)):
                continue
            check_cell_lengths(grid)
            if max(counts.values()) < grid.height:
                grid = grid.filter(pl.any_horizontal(CELLS.is_not_null()))
            rows = range(self.height, self.height + grid.height)
            self._pages.append((rows, _shelve(grid, shelf, rows) if shelf and rows.start else grid))
            self.height, self.counts = rows.stop, self.counts + counts
        if not self.height:
            raise ValueError("The file is empty. Export or save it again.")
        self.columns = sorted(self.counts, key=int)  # those that hold something

    def parts(self, start: int, stop: int) -> Iterator[pl.DataFrame]:
        """Yield these rows a page at a time, each with the same columns."""
        for rows, page in self._pages:
            if rows.start < stop and start < rows.stop:
                grid = pl.read_ipc(page.read_bytes()) if isinstance(page, Path) else page
                grid = grid[max(start - rows.start, 0) : stop - rows.start]
                absent = set(self.columns).difference(grid.columns)
                grid = grid.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
                yield grid[[*self.columns, "line", "width"]]

    def rows(self, start: int, stop: int) -> pl.DataFrame:
        return pl.concat(self.parts(start, stop))

    def row_at(self, line: int) -> int | None:
        """Return the row that starts on a line of the file, if one does."""
        for (rows, _), grid in zip(self._pages, self.parts(0, self.height), strict=True):
            if (found := grid["line"].index_of(line)) is not None:
                return rows[found]
        return None


def _shelve(grid: pl.DataFrame, shelf: Path, rows: range) -> Path:
    grid.write_ipc(packed := io.BytesIO(), compression="lz4")
    (path := shelf / str(rows.start)).write_bytes(packed.getbuffer())
    return path
