"""Write users' names and cells as text of bounded length, in which different ones stay apart."""

from collections.abc import Collection
from typing import Literal, TypedDict

import polars as pl

from nearkin.messages import cell_text, column_format, counted, shortened
from nearkin.schema.columns import check_calendar

LONGEST_CELL = 240
LONGEST_PHRASE = 300  # of the reasons for a row
_PROSE = 45  # characters on average, beyond which cells are sentences and not labels

# A page aligns and wraps each in its way.
HeadingKind = Literal["number", "label", "prose", "vector"]


class Heading(TypedDict):
    name: str
    kind: HeadingKind


def cell_texts(cells: pl.Series, most: int = LONGEST_CELL) -> list[str]:
    """Write a column's cells, with one number of places for all. A gap is empty."""
    check_calendar(cells)
    if cells.dtype.is_float():
        numbers = cells.fill_nan(None).to_list()
        write = column_format([number for number in numbers if number is not None])
        return ["" if number is None else write(number) for number in numbers]
    if isinstance(cells.dtype, pl.List | pl.Array):
        return shortened(map(_list_text, cells.to_list()), most)
    if cells.dtype == pl.Datetime and (cells.dt.truncate("1d") == cells).all():
        cells = cells.dt.date()
    return shortened(cells, most)


def texts_of_both(ones: pl.Series, others: pl.Series) -> tuple[list[str], list[str]]:
    """Write two tables' cells of one column, so that equal cells and only those look the same."""
    if ones.dtype.is_numeric() and others.dtype.is_numeric() and ones.dtype != others.dtype:
        ones, others = ones.cast(pl.Float64), others.cast(pl.Float64)
    if {ones.dtype, others.dtype} == {pl.Boolean(), pl.String()}:
        ones, others = ones.cast(pl.String), others.cast(pl.String)
    if ones.dtype != others.dtype:
        return cell_texts(ones), cell_texts(others)
    texts = cell_texts(pl.concat([ones, others.rename(ones.name)]))
    return texts[: len(ones)], texts[len(ones) :]


def _list_text(items: list[object] | None) -> str | None:
    if items and isinstance(items[0], float):
        return counted(len(items), "number")
    return None if items is None else ", ".join(map(cell_text, items))


def headings(columns: Collection[pl.Series]) -> list[Heading]:
    names = shortened(column.name for column in columns)
    return [
        Heading(name=name, kind=_kind(cells)) for name, cells in zip(names, columns, strict=True)
    ]


def _kind(cells: pl.Series) -> HeadingKind:
    if cells.dtype.is_numeric() or cells.dtype.is_temporal():
        return "number"
    if isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_float():
        return "vector"
    return "prose" if is_prose(cells, _PROSE) else "label"


def is_prose(cells: pl.Series, length: int) -> bool:
    """Tell whether the cells are texts of over `length` characters on average."""
    if cells.dtype != pl.String:
        return False
    return cells.str.len_chars().cast(pl.Int64).sum() > length * cells.count()
