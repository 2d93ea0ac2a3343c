"""What each column is for, and which columns the user offers. `choosing.py` decides the roles."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from nearkin.schema.columns import QUANTITY_KINDS, CompositeKind, kind_of
from nearkin.schema.names import find_column
from nearkin.schema.places import Place

ColumnNames = str | Sequence[str] | None


@dataclass
class Roles:
    """What each column of a training table is for."""

    numbers: list[str] = field(default_factory=list)  # dates, times and ordered categories too
    categories: list[str] = field(default_factory=list)
    identifiers: list[str] = field(default_factory=list)  # the user's `id` first
    place: Place | None = None  # two of the numbers
    words: list[str] = field(default_factory=list)  # A measured name is an identifier too.
    tags: list[str] = field(default_factory=list)
    embeddings: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        always = ["numbers", "categories", "identifiers"]
        present = [role for role in ("words", "tags", "embeddings") if getattr(self, role)]
        return f"Roles({', '.join(f'{r}={getattr(self, r)!r}' for r in always + present)})"

    @classmethod
    def by_kind(cls, frame: pl.DataFrame, names: Iterable[str]) -> Self:
        roles = cls()
        for name in names:
            is_quantity = kind_of(frame[name].dtype) in QUANTITY_KINDS
            (roles.numbers if is_quantity else roles.categories).append(name)
        return roles

    @property
    def used(self) -> list[str]:
        return self.numbers + self.categories + self.composites

    @property
    def composites(self) -> list[str]:
        return self.words + self.tags + self.embeddings

    @property
    def composite_kinds(self) -> dict[str, CompositeKind]:
        by_kind: dict[CompositeKind, list[str]] = {
            "words": self.words,
            "tags": self.tags,
            "embedding": self.embeddings,
        }
        return {name: kind for kind, names in by_kind.items() for name in names}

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
            [name for name in self.words if name in names],
            [name for name in self.tags if name in names],
            [name for name in self.embeddings if name in names],
        )

    def as_words(self, names: Collection[str]) -> "Roles":
        """Measure these columns by their words, whatever they were."""
        others = self.only([name for name in self.used if name not in names])
        return replace(others, words=[*others.words, *names])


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
