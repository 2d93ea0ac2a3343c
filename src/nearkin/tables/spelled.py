"""Find the dates and amounts that a frame holds as text, as `read_csv` of pandas leaves them.

Only what can mean nothing else counts: dates that start with the year, and decimals that seldom
repeat. A categorical column is always labels.
"""

from collections.abc import Collection

import polars as pl

from nearkin.schema.parsing.dates import parse_dates

_YEAR_FIRST = r"^[0-9]{4}(?:[-/][0-9]{1,2}[-/][0-9]|[0-9]{4}T[0-9])"
_DECIMAL = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?$"
_GLIMPSE, _FEWEST_AMOUNTS = 20, 20


def spelled_values(column: pl.Series) -> pl.Series:
    """Return the dates or numbers that all of a text column spells, or else the column itself."""
    if column.dtype != pl.String:
        return column
    first = next(filter(None, (cell and cell.strip() for cell in column.head(_GLIMPSE))), "0")
    if not first.removeprefix("-")[:1].isdecimal():
        return column
    text = without_blanks(column)
    if text.str.contains(_YEAR_FIRST).all():
        dates = spelled_dates(text)
        return dates if dates.null_count() == text.null_count() < len(text) else column
    varied = text.n_unique() > max(text.count() / 2, _FEWEST_AMOUNTS)
    if varied and text.str.contains(_DECIMAL).all() and text.str.contains(".", literal=True).any():
        return text.cast(pl.Float64)
    return column


def spelled_dates(text: pl.Series) -> pl.Series:
    """Read the dates that start with the year. Any other cell becomes null."""
    distinct = text.filter(text.str.contains(_YEAR_FIRST)).unique()
    if distinct.is_empty():
        return text.clear(len(text)).cast(pl.Date)
    dates = parse_dates(distinct, "dmy")
    return text.replace_strict(distinct, dates, default=None, return_dtype=dates.dtype)


def without_blanks(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().replace("", None)


def as_labels(frame: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    """Make these columns categorical if they are text, so that they never pass for values."""
    text = (c for c in frame if c.dtype == pl.String and c.name in names)
    return frame.with_columns(column.cast(pl.Categorical) for column in text)
