"""What the readers hand over: the cells of a file, and the table that was found in it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from nearkin.schema.parsing.body import Body
from nearkin.table_io.dialect import Dialect
from nearkin.table_io.layout.grid import Pages
from nearkin.table_io.layout.shapes import Row


@dataclass
class Cells:
    """The cells of a format that does not name its columns."""

    pages: Pages
    stored_grid: Callable[[], pl.DataFrame]  # the same cells, as in `Stored`
    dialect: Dialect | None = None
    numeric: Collection[str] = ()  # columns with fractions that are stored as numbers
    verbatim_grid: Callable[[], pl.DataFrame] | None = None  # text, with its quotes still on
    uncopied: str | None = None  # as in `Layout`


@dataclass
class Stored:
    """A table as its file holds it, with the rows and columns that reading gives it.

    Text keeps its padding. A sheet's or JSON's cells, which each have a type, are Objects.
    """

    cells: pl.DataFrame
    header: Sequence[Row]
    keys: Sequence[Collection[str]] | None = None  # of each JSON object, in its own order


@dataclass
class Layout:
    """A table that has been found in a file. Its functions need the file to be open still."""

    bodies: Callable[[], Iterator[Body]]  # a page at a time
    stored: Callable[[], Stored]
    height: int
    titles: Row | None  # the header as it is written, if there is one
    dialect: Dialect | None = None  # of delimited text
    is_typed: bool = False  # the format has types of its own, so its text is never numbers
    index: Sequence[str] = ()  # columns that the file says are names of rows
    verbatim: Callable[[], Stored] | None = None  # text, with its quotes still on
    uncopied: str | None = None  # what the file holds that a filled copy will lack
