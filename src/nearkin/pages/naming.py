"""What a page calls the rows of a table."""

from collections.abc import Collection, Iterable, Iterator

import polars as pl

from nearkin.messages import LONGEST_LABEL, shortened
from nearkin.pages.cells import cell_texts, is_prose
from nearkin.schema.identifiers import has_row_number_name, is_identifier
from nearkin.schema.roles import Roles, named_columns
from nearkin.tables.model import TableModel
from nearkin.tables.similar.finder import RowFinder


def names_in(table: pl.DataFrame, roles: Roles, barred: Collection[str]) -> pl.Series | None:
    """Return the column that names the rows, even if `columns=` kept it from being seen as one."""

    def candidates() -> Iterator[pl.Series]:
        yield from (table[name] for name in roles.identifiers if name in table)
        taken = {*barred, *roles.used}
        free = [cells for cells in table if cells.name not in taken]
        yield from filter(is_identifier, sorted(free, key=lambda cells: cells.dtype != pl.String))

    return next(filter(_is_fit, candidates()), None)


def names_for_model(model: TableModel, table: pl.DataFrame) -> pl.Series | None:
    """Name training rows or new ones. What was ignored may be private, so it stays off the page."""
    ignored = named_columns(model.settings.ignore, model.schema.names, "ignore")
    barred = {*ignored, *filter(None, [model.target_name])}
    if model.table is not None and table is not model.table.as_written:
        # In a few new rows, any column may happen not to repeat.
        known = names_in(model.table.as_written, model.roles, barred)
        barred = {name for name in model.schema.names if known is None or name != known.name}
    return names_in(table, model.roles, barred)


def ignored_by(finder: RowFinder) -> list[str]:
    return named_columns(finder.settings.ignore, finder.table.frame.columns, "ignore")


def names_for_finder(finder: RowFinder) -> pl.Series | None:
    """Name the fitted rows by a column that was not ignored, or else by a pandas index."""
    table, ignored = finder.table.as_written, ignored_by(finder)
    if (names := names_in(table, finder.roles, ignored)) is not None:
        return names
    if finder.labels.differ_from_numbers:
        return finder.labels.values
    # Names that sometimes repeat are measured, but rows are still looked up by them.
    looked_up = (table[name] for name in finder.name_columns[:1] if name not in ignored)
    return next((c for c in looked_up if 2 * c.n_unique() > len(c) and _is_fit(c)), None)


def _is_fit(cells: pl.Series) -> bool:
    """Row numbers are shown anyway, and whole paragraphs are no names."""
    is_row_number = cells.dtype.is_numeric() and has_row_number_name(cells.name)
    return not is_row_number and not is_prose(cells, LONGEST_LABEL)


def row_names(names: pl.Series | None, rows: Iterable[int], noun: str = "Row") -> list[str]:
    """Name each of `rows` by its cell in `names`, or else by its number."""
    if names is None:
        return [f"{noun} {row}" for row in rows]
    texts = cell_texts(names, LONGEST_LABEL)
    are_numbers = all(text.isdecimal() for text in texts if text)
    prefix = f"{shortened([names.name], 20)[0]} " if are_numbers else ""
    named = zip(rows, texts, strict=True)
    return [prefix + text if text else f"{noun} {row}" for row, text in named]


def names_of_rows(names: pl.Series | None, rows: list[int]) -> list[str]:
    """Like `row_names`, where `names` is the whole column."""
    return row_names(None if names is None else names.gather(rows), rows)
