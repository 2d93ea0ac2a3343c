"""What a file may ask of the reader. Each limit is far above real use."""

import polars as pl

from nearkin.schema.frames import check_columns

NO_ROWS = "The table has no rows. Export it again, with its rows."

_LONGEST_CELL = 1_000_000  # characters
LONGEST_LINE = 50_000_000
_FREE_EXPANSION = 250_000_000  # bytes that any compressed file may expand to
_MOST_EXPANSION = 250  # times its own size, beyond that
_MOST_PADDING = 30_000_000  # empty cells that square off rows of unequal length


def check_padding(n_rows: int, width: int, n_cells: int) -> None:
    """Refuse a few long rows that would make every short one as long."""
    check_columns(width)
    if n_rows * width - n_cells > _MOST_PADDING:
        raise ValueError(
            f"The rows span {width:,} columns, but most have far fewer cells, which would add "
            f"more than the limit of {_MOST_PADDING:,} gaps. Give every row the same columns."
        )


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(_FREE_EXPANSION, _MOST_EXPANSION * packed):
        raise ValueError(
            f"The file expands to over {_FREE_EXPANSION // 10**6} MB and over {_MOST_EXPANSION} "
            "times its size, which is the limit. If it is a real table, save it as plain CSV."
        )


def check_cell_lengths(grid: pl.DataFrame) -> None:
    text = pl.col(pl.String)
    if max(size or 0 for size in grid.select(text.str.len_bytes().max()).row(0)) <= _LONGEST_CELL:
        return  # Bytes are quicker to count than characters.
    for line in grid.filter(pl.any_horizontal(text.str.len_chars() > _LONGEST_CELL))["line"]:
        raise ValueError(
            f"Line {line} has a cell of more than {_LONGEST_CELL:,} characters, which is the "
            "limit. Shorten it, or close any quote that was left open."
        )
