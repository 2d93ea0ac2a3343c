"""Choose the columns that enter the distance."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import polars as pl

from nearkin.messages import listing, option, remark
from nearkin.schema.columns import QUANTITY_KINDS, kind_of
from nearkin.schema.identifiers import has_row_number_name, is_identifier
from nearkin.schema.names import find_column
from nearkin.schema.places import Place

ColumnNames = str | Sequence[str] | None

MOST_CATEGORIES = 1_000_000  # in one column


@dataclass
class Roles:
    """What each column of a training table is for."""

    numbers: list[str] = field(default_factory=list)  # dates, times and ordered categories too
    categories: list[str] = field(default_factory=list)
    identifiers: list[str] = field(default_factory=list)  # the user's `id` first
    place: Place | None = field(default=None, repr=False)  # two of the numbers

    @classmethod
    def by_kind(cls, frame: pl.DataFrame, names: Iterable[str]) -> Self:
        roles = cls()
        for name in names:
            is_quantity = kind_of(frame[name].dtype) in QUANTITY_KINDS
            (roles.numbers if is_quantity else roles.categories).append(name)
        return roles

    @property
    def used(self) -> list[str]:
        return self.numbers + self.categories

    @property
    def is_only_place(self) -> bool:
        return self.place is not None and len(self.used) == len(self.place)

    def only(self, names: Collection[str]) -> "Roles":
        """Measure only these columns. Half a place is a plain number."""
        return Roles(
            [name for name in self.numbers if name in names],
            [name for name in self.categories if name in names],
            self.identifiers,
            self.place if all(name in names for name in self.place or ()) else None,
        )


@dataclass(frozen=True)
class Selection:
    """The user's choice of columns, in any spelling."""

    columns: ColumnNames = None
    ignore: ColumnNames = None
    id: str | None = None

    def offered(self, names: Collection[str]) -> list[str]:
        """Return those of a table's columns that may be measured."""
        barred = {
            *named_columns(self.ignore, names, "ignore"),
            *named_columns(self.id, names, "id"),
        }
        chosen = named_columns(self.columns, names, "columns")
        return [name for name in chosen or names if name not in barred]


def named_columns(wanted: ColumnNames, names: Collection[str], asked_by: str) -> list[str]:
    """Resolve one name or several to the table's own spellings."""
    if wanted is None:
        return []
    is_title = isinstance(wanted, tuple) and str(wanted) in names  # of a pandas MultiIndex
    is_one = is_title or isinstance(wanted, str) or not isinstance(wanted, Iterable)
    several = [wanted] if is_one else wanted
    return list(dict.fromkeys(find_column(name, names, asked_by) for name in several))


def assign_roles(
    frame: pl.DataFrame,
    selection: Selection,
    target: pl.Series | None = None,
    barred: Collection[str] = (),
    measures: Collection[str] = (),
) -> Roles:
    """Use every offered column that can tell rows apart, except identifiers. Say what is left out.

    A column that is named in `columns`, or among the `measures`, is never taken for an identifier.
    """
    if frame.is_empty():
        raise ValueError("The table has no rows. Give it at least two.")
    offered = [name for name in selection.offered(frame.columns) if name not in barred]
    are_chosen = bool(named_columns(selection.columns, frame.columns, "columns"))
    if are_chosen and not offered and barred:
        raise ValueError(
            f"{option('columns')} names only the target. Name columns to predict from."
        )
    used = []
    left_out: dict[str, list[str]] = {}
    for name in offered:
        column = frame[name]
        reason = why_useless(column)
        if not reason and not are_chosen and name not in measures:
            is_name = is_identifier(column, alone=len(offered) == 1, target=target)
            reason = "identifier" if is_name else None
        if reason:
            left_out.setdefault(reason, []).append(name)
        else:
            used.append(name)
    roles = Roles.by_kind(frame, used)
    for name in roles.categories:
        _check_categories(frame[name])

    # The first identifier names the rows in results, which have row numbers already.
    found = sorted(left_out.get("identifier", []), key=has_row_number_name)
    roles.identifiers = named_columns(selection.id, frame.columns, "id") + found
    _report(left_out, roles, frame.height)
    return roles


def why_useless(column: pl.Series) -> str | None:
    """Return the reason that a column cannot tell rows apart, if there is one."""
    kind = kind_of(column.dtype)
    if kind == "other":
        return "neither numbers, dates nor labels"
    if column.null_count() == len(column):
        return "empty"
    # A gap is a category of its own, but among numbers it sits at the mean.
    values = column.to_physical()
    varies = values.min() != values.max() if kind in QUANTITY_KINDS else column.n_unique() > 1
    return None if varies else "constant"


def _report(left_out: dict[str, list[str]], roles: Roles, n_rows: int) -> None:
    reasons = "; ".join(f"{listing(names)} ({reason})" for reason, names in left_out.items())
    if not roles.used and n_rows == 1:
        raise ValueError("The table has 1 sample row, so no column varies. Give it at least two.")
    if not roles.used:
        raise ValueError(
            f"No column is left to measure distance on{reasons and ': ' + reasons}. "
            f"Name columns that vary with {option('columns')}, or ignore fewer."
        )
    if reasons:
        remedy = f" {option('columns')} chooses the columns." if "identifier" in left_out else ""
        remark(f"Left out {reasons}.{remedy}")


def _check_categories(column: pl.Series) -> None:
    if len(column) > MOST_CATEGORIES and (count := column.n_unique()) > MOST_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} has {count:,} categories, and the limit is "
            f"{MOST_CATEGORIES:,}. Group them, or use {option('ignore', column.name)}."
        )
