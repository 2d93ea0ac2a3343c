"""From `where`, `same` and `different` to the rows that each query may have as neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin.forks import cached_property
from nearkin.messages import OptionError, listing, option, quietly
from nearkin.schema.columns import COMPOSITE_KINDS, Column, kind_of
from nearkin.schema.frames import matching_names
from nearkin.schema.matrix import read_columns
from nearkin.schema.roles import ColumnNames, Roles, named_columns
from nearkin.schema.table import Table
from nearkin.tables.filters.condition import condition_columns, passing_rows, typed
from nearkin.voting.ties import distinct_rows

_LARGEST_EXACT = 2**53  # among whole numbers, as a float


@dataclass(frozen=True)
class Filter:
    """The user's choice of neighbours, in any spelling."""

    where: str | None = None
    same: ColumnNames = None
    different: ColumnNames = None

    def __bool__(self) -> bool:
        return any(choice is not None for choice in vars(self).values())

    def __str__(self) -> str:
        return " and ".join(option(name) for name, value in vars(self).items() if value is not None)

    def columns(self, known: list[str]) -> list[str]:
        """Return the table's columns that it reads."""
        names = [] if self.where is None else condition_columns(self.where, known)
        names += named_columns(self.same, known, "same")
        return list(dict.fromkeys(names + named_columns(self.different, known, "different")))


class KeyColumns:
    """Reads the columns of `same` and then `different` as numbers, equal where the cells are.

    A gap is a value of its own, as among labels in the distance.
    """

    def __init__(self, table: Table, chosen: Filter) -> None:
        self.same = named_columns(chosen.same, table.frame.columns, "same")
        self.different = named_columns(chosen.different, table.frame.columns, "different")
        if both := [name for name in self.same if name in self.different]:
            raise OptionError(f"No row is both the same and different in {both[0]!r}. Choose one.")
        self.names = self.same + self.different
        table = typed(table, self.names)
        self._frame = table.frame
        codes = []
        for name in self.names:
            cells = table.frame[name]
            if kind_of(cells.dtype) == "other" or not cells.count():
                raise ValueError(f"Column {name!r} has no values to compare. Choose another.")
            if cells.dtype.is_integer() and (cells.cast(pl.Float64).abs() >= _LARGEST_EXACT).any():
                codes.append(Column(name, "category"))
            elif table.schema[name].kind in COMPOSITE_KINDS:  # Whole cells are compared.
                codes.append(replace(table.schema[name], kind="labels"))
        self._schema = table.schema.with_columns(codes).with_labels(table.frame, self.names)

    def of_table(self) -> np.ndarray:
        return self.read(self._frame)

    def read(self, frame: pl.DataFrame) -> np.ndarray:
        """Return the keys of any rows, as (rows, columns)."""
        if not self.names:
            return np.empty((frame.height, 0))
        found = matching_names(self.names, frame.columns)
        if lacking := [name for name in self.names if name not in found]:
            asked_by = option("same" if lacking[0] in self.same else "different")
            raise ValueError(
                f"The rows to start from lack {listing(lacking)}, which {asked_by} compares. "
                "Add it to them."
            )
        with quietly():
            keys = read_columns(frame, self._schema, Roles(self.names))
        return np.where(np.isnan(keys), np.inf, keys)


@dataclass(frozen=True)
class Eligibility:
    """What a filter needs to know of the rows that are searched."""

    passes: np.ndarray | None  # marks those that pass `where`, unless all do
    keys: np.ndarray  # (rows, columns)
    n_same: int  # The other keys must differ.

    @classmethod
    def of(cls, table: Table, chosen: Filter, columns: KeyColumns) -> "Eligibility":
        passes = None if chosen.where is None else passing_rows(table, chosen.where)
        return cls(passes, columns.of_table(), len(columns.same))

    def take(self, rows: np.ndarray) -> "Eligibility":
        passes = None if self.passes is None else self.passes[rows]
        return replace(self, passes=passes, keys=self.keys[rows])

    @property
    def n_different(self) -> int:
        return self.keys.shape[1] - self.n_same

    def allowed(self, query_keys: np.ndarray) -> np.ndarray | None:
        """Mark the rows that are the same as any of these queries, and different from all."""
        marks = self.passes
        for position, (keys, wanted) in enumerate(zip(self.keys.T, query_keys.T, strict=True)):
            fits = np.isin(keys, wanted, invert=position >= self.n_same)
            marks = fits if marks is None else marks & fits
        return marks

    def strata(self, query_keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each set of queries with equal keys, and the rows that they may have, rising."""
        for queries in equal_sets(query_keys):
            wanted = query_keys[queries[0]]
            rows = self._rows_by_key.get(tuple(wanted[: self.n_same]), np.empty(0, np.int64))
            differs = self.keys[rows, self.n_same :] != wanted[self.n_same :]
            yield queries, rows[differs.all(axis=1)]

    @cached_property
    def _rows_by_key(self) -> dict[tuple[float, ...], np.ndarray]:
        rows = np.arange(len(self.keys)) if self.passes is None else np.flatnonzero(self.passes)
        same = self.keys[rows, : self.n_same]
        return {tuple(same[members[0]]): rows[members] for members in equal_sets(same)}


def equal_sets(keys: np.ndarray) -> list[np.ndarray]:
    """Return the row numbers of each set of equal rows."""
    if not keys.size:
        return [np.arange(len(keys))] if len(keys) else []
    _, set_of_row = distinct_rows(keys)
    return np.split(np.argsort(set_of_row, kind="stable"), np.bincount(set_of_row).cumsum()[:-1])
