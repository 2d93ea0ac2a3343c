"""Line up rows of unequal length with the columns, or refuse them."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import polars as pl

from nearkin.messages import counted, option
from nearkin.schema.parsing.body import PADDING
from nearkin.table_io.dialect import Dialect
from nearkin.table_io.layout.grid import CELLS
from nearkin.table_io.layout.shapes import Sample, filled
from nearkin.table_io.options import WHITESPACE


def width_without_doubled_tabs(top: Sample) -> int | None:
    """Return the number of columns, if a row that has that many cells can spare its empty ones."""
    rows = [top.rows[i] for i in top.wide]
    if len(rows[0]) == top.width:
        return None
    line_widths = Counter(top.line_widths[i] for i in top.wide)
    if line_widths.most_common(1)[0][0] == top.width:
        return top.width
    # Otherwise the tabs may align the columns, if they vary and no row has a gap.
    have_no_gaps = all(len(filled(row)) == top.width for row in rows[1:])
    patterns = {tuple(cell is None for cell in row) for row in rows}
    return top.width if have_no_gaps and len(line_widths) > 1 and len(patterns) > 1 else None


def closed_up(grid: pl.DataFrame, width: int) -> pl.DataFrame:
    """Move the cells of each row that has `width` of them into the first columns."""
    columns = grid.select(CELLS).columns
    holds_something = pl.element().str.strip_chars(PADDING) != ""
    cells = grid.select(pl.concat_list(columns).list.filter(holds_something)).to_series()
    is_complete = cells.list.len() == width
    moved = (
        cells.list.get(position, null_on_oob=True).zip_with(is_complete, grid[name]).alias(name)
        for position, name in enumerate(columns)
    )
    return grid.with_columns(*moved, width=pl.when(is_complete).then(width).otherwise("width"))


def lacks_first_title(top: Sample, header: int, dialect: Dialect) -> bool:
    """Tell whether the header leaves out the column of row names, as R's write.table does."""
    width = top.line_widths[header]
    rows = top.rows[header + 1 :]
    if not rows or not width or len(rows[0]) != width + 1:
        return False
    names = {row[0] for row in rows} - {None}
    if set(top.line_widths[header + 1 :]) - {None} != {width + 1} or len(names) < len(rows):
        return False
    if top.rows[header][-1] is not None or all(row[-1] is None for row in rows):
        return False
    if dialect.starts_with_quote or dialect.separator not in (",", WHITESPACE):
        return True
    # The separator may instead have cut a cell in two: Ann Lee, or 1,50.
    is_cut_name = 0 not in top.value_columns and 1 not in top.value_columns
    columns = [" ".join(filled(cells)) for cells in zip(*rows, strict=True)]
    are_digits = [re.fullmatch(r"[-0-9 ]+", column) is not None for column in columns]
    is_cut_number = dialect.separator == "," and any(map(all, pairwise(are_digits[1:])))
    return not is_cut_name and not is_cut_number


def check_widths(
    grid: pl.DataFrame, beyond: Sequence[str], width: int, first_line: int, separator: str
) -> None:
    """Refuse rows that do not have `width` cells, or that have some in the columns `beyond`."""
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
    if odd.height:
        raise ValueError(
            f"Line {odd['line'][0]} does not have the {counted(width, 'cell')} of line "
            f"{first_line}. {remedy}"
        )
