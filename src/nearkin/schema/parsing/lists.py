"""Read cells that hold several values: tags, or the numbers of an embedding."""

from contextlib import suppress

import numpy as np
import polars as pl

SEPARATORS = ("|", ";", ",", "\uff1b", "\uff0c", "\u3001", "\u060c", "/", "\n")
BRACKETS = "[]"  # stands for a separator where lists are written as Python or JSON writes them
WRITTEN_LIST = r"(?s)^(?:\[.*\]|\{[^:]*\})$"
WRITTEN_VECTOR = r"^\[(?:[-+0-9.eE,\s]|nan|NaN|null)*\]$"

_LIST_ITEM = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,\[\]{}][^,\[\]{}]*"""


def is_list(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List | pl.Array)


def item_type(dtype: pl.DataType) -> pl.DataType:
    assert isinstance(dtype, pl.List | pl.Array)
    return pl.Series(dtype=dtype.inner).dtype


def split_tags(cells: pl.Series, separator: str | None) -> pl.Series:
    """Return each cell's distinct tags, trimmed and sorted. Without a separator, any will do.

    >>> split_tags(pl.Series(["War| Drama", "['Noir', 'Crime']", "|"]), "|").to_list()
    [['Drama', 'War'], ['Crime', 'Noir'], []]
    """
    if is_list(cells.dtype):
        lists = cells.cast(pl.List(item_type(cells.dtype))).cast(pl.List(pl.String))
    else:
        lists = _split(cells.cast(pl.String), separator)
    tag = pl.element().str.strip_chars()
    # Polars' own sort of lists takes thirty times as long as this one.
    return lists.list.eval(tag.filter(tag != "").unique().sort())


def _split(text: pl.Series, separator: str | None) -> pl.Series:
    if separator is None or separator == BRACKETS:
        separator = "|"
        lists = text.str.replace_all("[;,]", separator).str.split(separator)
    else:
        lists = text.str.split(separator)
    is_written = text.str.contains(WRITTEN_LIST).fill_null(False)
    if not is_written.any():
        return lists
    item = pl.element()
    unescaped = pl.when(item.str.starts_with('"')).then(item.str.json_path_match("$"))
    unquoted = item.str.replace(r"""(?s)^"(.*)"$|^'(.*)'$""", "$1$2")
    items = text.str.extract_all(_LIST_ITEM).list.eval(unescaped.fill_null(unquoted))
    return items.zip_with(is_written, lists)


def number_lists(cells: pl.Series) -> pl.Series | None:
    """Return lists of floats, if each cell is a list of numbers or the text of one."""
    if is_list(cells.dtype):
        inner = item_type(cells.dtype)
        if not inner.is_numeric() and inner != pl.Boolean:
            return None
        return cells.cast(pl.List(pl.Float32 if inner == pl.Float32 else pl.Float64))
    if cells.dtype != pl.String or not cells.str.contains(WRITTEN_VECTOR).all():
        return None
    if cells.str.contains(",", literal=True).all():  # which is much quicker to split
        items = cells.str.strip_chars("[]").str.replace_all(" ", "", literal=True).str.split(",")
        with suppress(pl.exceptions.InvalidOperationError):
            return items.cast(pl.List(pl.Float64))
    return cells.str.extract_all(r"[^\s,\[\]]+").cast(pl.List(pl.Float64), strict=False)


def list_lengths(lists: pl.Series) -> np.ndarray:
    """A gap has none."""
    return lists.list.len().fill_null(0).to_numpy()
