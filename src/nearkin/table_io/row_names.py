"""Mark the columns that a file says are the names of its rows, so that they count as identifiers.

A frame has nowhere to keep such a mark, so it goes into the column's name: the empty one, under
which pandas and R write their row numbers, or one that ends in _id.
"""

from collections.abc import Collection
from dataclasses import replace

import polars as pl

from nearkin.messages import option, remark
from nearkin.schema.columns import Column, label_text
from nearkin.schema.identifiers import is_identifier
from nearkin.schema.names import free_name
from nearkin.schema.table import Table
from nearkin.table_io.layout.found import Layout

_ROW_NUMBERS = ""
_UNNAMED_INDEX = "__index_level_"  # how pandas names it in Parquet


def with_row_names_marked(table: Table, layout: Layout, stated: Collection[str]) -> Table:
    """Mark row numbers and pandas' index, except in columns whose type the user `stated`."""
    if _is_untitled(layout):
        first = table.frame.to_series()
        are_numbers = first.dtype.is_integer() and len(first) > 1 and _are_distinct(first)
        return table.renamed(first.name, _ROW_NUMBERS) if are_numbers else table
    levels = [name for name in layout.index if name not in stated]
    if table.frame.width == len(layout.index):
        return table
    for name in reversed(levels):
        cells = table.frame[name]
        if not name.startswith(_UNNAMED_INDEX):
            table = _with_named_level(table, cells)
        elif len(layout.index) == 1 and _are_distinct(cells):
            table = _as_identifier(table, cells)
        elif name == table.frame.columns[-1]:  # Patching finds the others by their position.
            remark(f"Left out the index that pandas stored. {_remedy(cells)}")
            table = table.select(table.frame.columns[:-1])
    return table


def marked_as_in_training(names: list[str], layout: Layout, known: set[str]) -> dict[str, str]:
    """Return the names that columns of new rows need, to match the training table's marks."""
    marks = {name: _marked(name) for name in layout.index}
    if _is_untitled(layout):
        marks[names[0]] = _ROW_NUMBERS
    first_with = {mark: name for name, mark in reversed(marks.items())}
    return {name: mark for mark, name in first_with.items() if mark in known and mark not in names}


def _are_distinct(cells: pl.Series) -> bool:
    return not cells.dtype.is_nested() and cells.drop_nulls().n_unique() == len(cells)


def _with_named_level(table: Table, cells: pl.Series) -> Table:
    """A level that repeats describes its rows, as a shop or a year does, and stays as it is."""
    names_rows = not cells.dtype.is_nested() and 2 * cells.drop_nulls().n_unique() > len(cells)
    if not names_rows or is_identifier(cells):
        return table
    remark(f"{cells.name!r} is pandas' index, so its name gains '_id'. {_remedy(cells)}")
    return _as_identifier(table, cells)


def _as_identifier(table: Table, cells: pl.Series) -> Table:
    if not cells.dtype.is_integer():  # Only whole numbers and text can be identifiers.
        text = label_text(cells).str.replace(r"( 00:00:00)?\.0+$", "")
        schema = table.schema.with_columns([Column.of(text)])
        table = replace(table, frame=table.frame.with_columns(text), schema=schema)
    return table.renamed(cells.name, free_name(_marked(cells.name), table.frame.columns))


def _marked(name: str) -> str:
    return _ROW_NUMBERS if name.startswith(_UNNAMED_INDEX) else f"{name}_id"


def _remedy(cells: pl.Series) -> str:
    kind = "number" if cells.dtype.is_numeric() else "category"
    kind = "date" if cells.dtype.is_temporal() else kind
    return f"To measure it, use {option('types', kind, column=cells.name)}."


def _is_untitled(layout: Layout) -> bool:
    """Tell whether the file has a header that leaves the first column without a name."""
    return layout.titles is not None and not any(layout.titles[:1])
