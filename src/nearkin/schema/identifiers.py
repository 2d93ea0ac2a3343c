"""Tell the columns that name rows from those that describe them."""

import re

import polars as pl

_ID_WORDS = {"id", "uid", "uuid", "guid", "pid", "idno", "idnum"}
_SERIAL_ENDINGS = {"no", "nr", "number", "key", "code"}
_ROW_NUMBER_NAMES = {"", "index", "idx", "row", "rowid", "rownames", "row names", "unnamed 0"}
_TIME_WORDS = {"t", "time", "age", "period", "hour", "day", "week", "month", "quarter", "year"}
_BIRTH_WORDS = {"birth", "birthdate", "birthday", "dateofbirth", "born", "dob", "bday"}
_SHORTEST_RUN = 30


def is_identifier(
    column: pl.Series, *, alone: bool = False, target: pl.Series | None = None
) -> bool:
    """Tell whether a column names rows. One that is `alone` needs a name that says so."""
    if column.dtype.is_float() and (column[0] or 0) % 1:
        return False  # Most columns end here, which spares a wide table the steps below.
    words = name_words(column.name)
    known = column.drop_nulls()
    if column.dtype == pl.String:
        is_named_so = has_id_name(column.name) or words[-1:] == ["name"]
        return known.n_unique() > len(column) * (0.5 if is_named_so else 0.9)
    if not column.dtype.is_numeric():
        return False
    values = known.cast(pl.Float64)
    if not (values == values.floor()).all():
        return False
    distinct = known.n_unique()
    if has_id_name(column.name):
        return distinct > len(known) / 2
    counts_time = any(word.removesuffix("s") in _TIME_WORDS for word in words[:1] + words[-1:])
    if distinct < len(column) or counts_time:
        return False
    return has_row_number_name(column.name) or (not alone and _is_serial(values, target))


def has_id_name(name: str) -> bool:
    return bool(_ID_WORDS.intersection(name_words(name)))


def has_birth_name(name: str) -> bool:
    return bool(_BIRTH_WORDS.intersection(name_words(name)))


def has_row_number_name(name: str) -> bool:
    return " ".join(name_words(name)) in _ROW_NUMBER_NAMES


def _is_serial(values: pl.Series, target: pl.Series | None) -> bool:
    """Tell whether distinct whole numbers were handed out in sequence."""
    low, high = values.sort().gather([0, -1])
    # An unnamed first column is what pandas and R write their row numbers to.
    if values.name == "column_1" and low <= 1 and high - low == len(values) - 1:
        return True
    are_years = 1500 <= low <= high <= 2100
    # Numbers this close together are row numbers, even after a split.
    are_packed = high - low < 2.5 * len(values) and not are_years
    are_many = len(values) >= _SHORTEST_RUN
    if _SERIAL_ENDINGS.intersection(name_words(values.name)[-1:]):
        return are_packed or are_many
    return are_many and (are_packed or (not are_years and _follows_file(values, target)))


def name_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _follows_file(values: pl.Series, target: pl.Series | None) -> bool:
    """Tell whether numbers rise down a file that is sorted by its target, and so give it away."""
    if target is None or not values.is_sorted():
        return False
    if target.dtype.is_numeric() and (target.is_sorted() or target.is_sorted(descending=True)):
        return True
    return len(target.rle()) == target.n_unique() <= len(target) / 2
