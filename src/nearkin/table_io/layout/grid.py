"""A file's cells as text, before any of them is given a meaning.

A grid is a frame with the cells in columns named "0", "1", ..., then each row's `line` in the
file and, where it was counted, the `width` of that line in cells.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest

import polars as pl

from nearkin.table_io.limits import check_cell_lengths, check_padding
from nearkin.table_io.shelf import Shelf

CELLS = pl.col(pl.String)


def grid_of(
    rows: Sequence[Sequence[object]], lines: Iterable[int], dtype: type[pl.DataType] = pl.String
) -> pl.DataFrame:
    """Build a grid from rows of any lengths."""
    kept = [(row, line) for row, line in zip(rows, lines, strict=True) if row]
    widths = [len(row) for row, _ in kept]
    check_padding(len(widths), max(widths, default=0), sum(widths))
    columns = zip_longest(*(row for row, _ in kept))
    cells = [pl.Series(str(i), column, dtype) for i, column in enumerate(columns)]
    places = pl.Series("line", [line for _, line in kept], pl.Int64)
    return pl.DataFrame([*cells, places, pl.Series("width", widths, pl.Int64)])


def with_only(grid: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Return the grid with just these columns of cells. Those that it lacks are empty."""
    absent = set(columns).difference(grid.columns)
    grid = grid.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
    return grid[[*columns, "line", "width"]]


def filled_counts(grid: pl.DataFrame) -> Counter[str]:
    """Count the cells that hold something, by column."""
    nulls = grid.null_count().row(0, named=True)
    return +Counter({name: grid.height - n for name, n in nulls.items() if name.isdecimal()})


class Pages:
    """A file's trimmed grids, less their empty rows. All but the first may wait on a `shelf`."""

    def __init__(self, grids: Iterable[pl.DataFrame], shelf: Shelf | None = None) -> None:
        self._pages: list[tuple[range, Callable[[], pl.DataFrame]]] = []
        self._shelf = shelf
        self.height = 0
        self.counts: Counter[str] = Counter()
        for grid in grids:
            self._add(grid)
        if not self.height:
            raise ValueError("The file is empty. Export or save it again.")
        self.columns = sorted(self.counts, key=int)  # those that hold something

    def _add(self, grid: pl.DataFrame) -> None:
        if not (counts := filled_counts(grid)):
            return
        check_cell_lengths(grid)
        if max(counts.values()) < grid.height:
            grid = grid.filter(pl.any_horizontal(CELLS.is_not_null()))
        load = self._shelf.put(grid) if self._shelf and self._pages else lambda: grid
        self._pages.append((range(self.height, self.height + grid.height), load))
        self.height += grid.height
        self.counts += counts

    def parts(self, start: int = 0, stop: int | None = None) -> Iterator[pl.DataFrame]:
        """Yield these rows a page at a time, each with the same columns."""
        stop = self.height if stop is None else stop
        for rows, load in self._pages:
            if rows.start < stop and start < rows.stop:
                grid = load()[max(start - rows.start, 0) : stop - rows.start]
                yield with_only(grid, self.columns)

    def rows(self, start: int, stop: int) -> pl.DataFrame:
        return pl.concat(self.parts(start, stop))

    def mapped(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> "Pages":
        return Pages(map(change, self.parts()), self._shelf)

    def row_at(self, line: int) -> int | None:
        """Return the row that starts on a line of the file, if one does."""
        for rows, load in self._pages:
            if (found := load()["line"].index_of(line)) is not None:
                return rows[found]
        return None
