"""Choose the columns that enter the distance."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from nearkin.messages import listing, option, remark
from nearkin.schema.names import find_column
from nearkin.tables.spelled import spelled_values

ColumnNames = str | Sequence[str] | None

_ID_ENDINGS = {"id", "uid", "uuid", "guid", "pid", "idno", "idnum"}
_SERIAL_ENDINGS = {"no", "nr", "number", "key", "code"}
_SERIAL_NAMES = {"", "index", "idx", "row", "rowid", "rownames", "row names", "unnamed 0"}
_TIME_WORDS = {"t", "time", "age", "period", "hour", "day", "week", "month", "quarter", "year"}
_SHORTEST_RUN = 30
MOST_CATEGORIES = 1_000_000  # in one column


@dataclass
class Roles:
    """What each column of a training table is for."""

    numbers: list[str] = field(default_factory=list)  # dates and times too
    categories: list[str] = field(default_factory=list)
    identifiers: list[str] = field(default_factory=list)  # the user's `id` first

    @property
    def used(self) -> list[str]:
        return self.numbers + self.categories


def named_columns(names: ColumnNames, frame: pl.DataFrame, asked_by: str) -> list[str]:
    """Resolve one name or several to the frame's own spellings."""
    wanted = [] if names is None else [names] if isinstance(names, str) else names
    return list(dict.fromkeys(find_column(name, frame.columns, asked_by) for name in wanted))


def assign_roles(
    frame: pl.DataFrame,
    columns: ColumnNames,
    ignore: ColumnNames,
    id: str | None,
    target: pl.Series | None = None,
) -> Roles:
    """Use every column that can tell rows apart, except identifiers, and say what is left out.

    A column that is named in `columns` is never taken for an identifier.
    """
    if frame.is_empty():
        raise ValueError("The table has no rows. Give it at least two.")
    given = named_columns(id, frame, "id")
    roles = Roles(identifiers=given.copy())
    chosen = named_columns(columns, frame, "columns")
    barred = {*named_columns(ignore, frame, "ignore"), *roles.identifiers}
    offered = [spelled_values(frame[n]) for n in chosen or frame.columns if n not in barred]
    left_out: dict[str, list[str]] = {}
    for column in offered:
        if not can_be_measured(column):
            reason = "neither numbers, dates nor labels"
        elif column.null_count() == len(column):
            reason = "empty"
        elif not varies(column):
            reason = "constant"
        elif not chosen and is_identifier(column, alone=len(offered) == 1, target=target):
            roles.identifiers.append(column.name)
            reason = "identifier"
        elif _is_quantity(column):
            roles.numbers.append(column.name)
            continue
        else:
            _check_categories(column)
            roles.categories.append(column.name)
            continue
        left_out.setdefault(reason, []).append(column.name)

    # The first identifier names the rows in results, which have row numbers already.
    roles.identifiers.sort(key=lambda n: n not in given and " ".join(_words(n)) in _SERIAL_NAMES)
    reasons = "; ".join(f"{listing(names)} ({reason})" for reason, names in left_out.items())
    if not roles.used and frame.height == 1:
        raise ValueError("The table has 1 sample row, so no column varies. Give it at least two.")
    if not roles.used:
        raise ValueError(
            f"No column is left to measure distance on{reasons and ': ' + reasons}. "
            f"Name columns that vary with {option('columns')}, or ignore fewer."
        )
    if spelled := [name for name in roles.numbers if frame[name].dtype == pl.String]:
        remark(
            f"Read the text in {listing(spelled)} as dates or numbers. "
            "A column of the type category stays labels."
        )
    if reasons:
        remedy = f" {option('columns')} chooses the columns." if "identifier" in left_out else ""
        remark(f"Left out {reasons}.{remedy}")
    return roles


def _check_categories(column: pl.Series) -> None:
    if len(column) > MOST_CATEGORIES and (count := column.n_unique()) > MOST_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} has {count:,} categories, and the limit is "
            f"{MOST_CATEGORIES:,}. Group them, or use {option('ignore', column.name)}."
        )


def _is_quantity(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal()


def can_be_measured(column: pl.Series) -> bool:
    return not column.dtype.is_nested() and column.dtype not in (pl.Object, pl.Binary)


def varies(column: pl.Series) -> bool:
    # A gap is a category of its own, but among numbers it sits at the mean.
    return column.min() != column.max() if _is_quantity(column) else column.n_unique() > 1


def is_identifier(
    column: pl.Series, *, alone: bool = False, target: pl.Series | None = None
) -> bool:
    """Tell whether a column names rows. One that is `alone` needs a name that says so."""
    if isinstance(first := column[0], float) and not first.is_integer():
        return False  # Most columns end here, which spares a wide table the steps below.
    words = _words(column.name)
    last = words[-1] if words else ""
    known = column.drop_nulls()
    if column.dtype == pl.String:
        telling = last in _ID_ENDINGS or last == "name"
        return known.n_unique() > len(column) * (0.5 if telling else 0.9)
    if not column.dtype.is_numeric():
        return False
    values = known.cast(pl.Float64)
    if not (values == values.floor()).all():
        return False
    distinct = known.n_unique()
    if _ID_ENDINGS & {last, *words[:1]}:
        return distinct > len(known) / 2
    counts_time = any(word.removesuffix("s") in _TIME_WORDS for word in [last, *words[:1]])
    if distinct < len(column) or counts_time:
        return False
    if " ".join(words) in _SERIAL_NAMES:
        return True
    # Distinct whole numbers this close together are row numbers, even after a split.
    low, high = values.sort().gather([0, -1])
    years = 1500 <= low <= high <= 2100
    packed = high - low < 2.5 * distinct and not years
    named = last in _SERIAL_ENDINGS
    # An unnamed first column is what pandas and R write their row numbers to.
    counts_rows = column.name == "column_1" and low <= 1 and high - low == distinct - 1
    long = distinct >= _SHORTEST_RUN
    serial = packed or (long and not years and _follows_file(values, target))
    return not alone and (counts_rows or (named and (packed or long)) or (serial and long))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _follows_file(values: pl.Series, target: pl.Series | None) -> bool:
    """Tell whether numbers rise down a file that is sorted by its target, and so give it away."""
    if target is None or not values.is_sorted():
        return False
    if target.dtype.is_numeric() and (target.is_sorted() or target.is_sorted(descending=True)):
        return True
    return len(target.rle()) == target.n_unique() <= len(target) / 2
