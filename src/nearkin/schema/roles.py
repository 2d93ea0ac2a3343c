"""Choose the columns that enter the distance."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import polars as pl

from nearkin.messages import listing, option, remark
from nearkin.schema.columns import COMPOSITE_KINDS, QUANTITY_KINDS, CompositeKind, Schema, kind_of
from nearkin.schema.identifiers import has_row_number_name, is_identifier
from nearkin.schema.names import find_column
from nearkin.schema.parsing.lists import is_list, item_type
from nearkin.schema.places import Place
from nearkin.schema.recognition import composite_kind, has_names, naming_columns

ColumnNames = str | Sequence[str] | None
# What the distance is for, which decides whether names are measured.
Purpose = Literal["likeness", "prediction", "matching"]
Kinds = dict[str, CompositeKind | None]

MOST_CATEGORIES = 1_000_000  # in one column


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


def assign_roles(
    frame: pl.DataFrame,
    selection: Selection,
    target: pl.Series | None = None,
    barred: Collection[str] = (),
    measures: Collection[str] = (),
    *,
    schema: Schema | None = None,
    purpose: Purpose | None = None,
    bar_to_words: str | None = None,
    unhelpful: Collection[str] = (),
) -> Roles:
    """Use every offered column that can tell rows apart, except identifiers. Say what is left out.

    A column that is named in `columns`, or among the `measures`, is never taken for an identifier.
    `schema` has the kinds that the user stated. Without a `purpose`, no cell is taken apart.
    With a `bar_to_words`, which spells an option, words are labels or else are left out.
    The `unhelpful` columns of words have been found to say nothing of the target.
    """
    if frame.is_empty():
        raise ValueError("The table has no rows. Give it at least two.")
    offered = [name for name in selection.offered(frame.columns) if name not in barred]
    are_chosen = bool(named_columns(selection.columns, frame.columns, "columns"))
    if are_chosen and not offered and barred:
        raise ValueError(
            f"{option('columns')} names only the target. Name columns to predict from."
        )
    stated = _stated_kinds(schema, offered) if schema and purpose else {}
    kinds: Kinds = {}  # of the columns that vary
    distinct = []
    left_out: dict[str, list[str]] = {}
    for name in offered:
        column = frame[name]
        kind = (stated.get(name) or composite_kind(column)) if purpose else None
        if reason := why_useless(column, is_composite=kind is not None):
            left_out.setdefault(reason, []).append(name)
            continue
        kinds[name] = kind
        may_name_rows = kind in (None, "words") and name not in stated and name not in measures
        if may_name_rows and is_identifier(column, alone=len(offered) == 1, target=target):
            distinct.append(name)

    given = named_columns(selection.id, frame.columns, "id")
    identifiers = [] if are_chosen else _identifiers(frame, distinct, kinds, given)
    is_alone = len(identifiers) == len(kinds)
    spelled = _measured_names(frame, kinds, distinct, purpose, are_chosen or is_alone)
    spelled = [name for name in spelled if name not in unhelpful]
    kinds |= dict.fromkeys(spelled, "words")
    if unmeasured := [name for name in identifiers if name not in spelled]:
        left_out = {"identifier": unmeasured} | left_out
    if notes := [name for name in unhelpful if name not in identifiers]:
        left_out["words that predict nothing"] = notes
    used = [name for name in kinds if name not in unmeasured + notes]
    if bar_to_words:
        worded = [name for name in used if kinds[name] == "words"]
        if insisted := [name for name in worded if name in stated]:
            raise ValueError(
                f"{bar_to_words} cannot measure the words in {insisted[0]!r}. Use the Euclidean, "
                f"Manhattan or cosine metric, or {option('ignore', insisted[0])}."
            )
        kinds |= dict.fromkeys(worded)
        if lost := [name for name in worded if name in distinct and not are_chosen]:
            left_out[f"words, which {bar_to_words} cannot measure"] = lost
            used = [name for name in used if name not in lost]

    roles = Roles.by_kind(frame, [name for name in used if kinds[name] is None])
    roles.words = [name for name in used if kinds[name] == "words"]
    roles.tags = [name for name in used if kinds[name] == "tags"]
    roles.embeddings = [name for name in used if kinds[name] == "embedding"]
    for name in roles.categories:
        _check_categories(frame[name])
    # The first identifier names the rows in results, which have row numbers already.
    roles.identifiers = given + sorted(identifiers, key=has_row_number_name)
    _report(left_out, roles, frame.height)
    _report_composites(roles.only([name for name in used if name not in stated]), frame)
    return roles


def _stated_kinds(schema: Schema, names: list[str]) -> dict[str, CompositeKind]:
    return {name: kind for name in names for kind in COMPOSITE_KINDS if schema[name].kind == kind}


def _identifiers(
    frame: pl.DataFrame, distinct: list[str], kinds: Kinds, given: list[str]
) -> list[str]:
    """Of the columns that seldom repeat, all identify rows but the words that describe them."""
    worded = [frame[name] for name in distinct if kinds[name]]
    is_named = bool(worded) and any(has_names(frame[name]) for name in given)
    names = naming_columns(worded, is_named)
    return [name for name in distinct if not kinds[name] or name in names]


def _measured_names(
    frame: pl.DataFrame, kinds: Kinds, distinct: list[str], purpose: Purpose | None, is_wanted: bool
) -> list[str]:
    """Return the names that are measured by their words. `is_wanted` asks for any name."""
    if purpose == "matching":
        plain = (frame[name] for name, kind in kinds.items() if not kind and name not in distinct)
        text = (cells.drop_nulls() for cells in plain if cells.dtype == pl.String)
        distinct = distinct + [cells.name for cells in text if 2 * cells.n_unique() > len(cells)]
    if purpose == "matching" or (purpose == "likeness" and is_wanted):
        return [name for name in distinct if kinds[name] or has_names(frame[name])]
    return [name for name in distinct if kinds[name]] if purpose == "prediction" else []


def why_useless(column: pl.Series, is_composite: bool = False) -> str | None:
    """Return the reason that a column cannot tell rows apart, if there is one."""
    kind = kind_of(column.dtype)
    if kind == "other" and not (is_composite and is_list(column.dtype)):
        if is_list(column.dtype) and item_type(column.dtype).is_float():
            return "lists of numbers, but no embeddings of one length"
        return "neither numbers, dates nor labels"
    if column.null_count() == len(column):
        return "empty"
    if is_list(column.dtype):  # Counting distinct embeddings would take long.
        return "constant" if column.eq_missing(column.head(1)).all() else None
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


def _report_composites(roles: Roles, frame: pl.DataFrame) -> None:
    ways = {"as words": roles.words, "as tags": roles.tags, "as embeddings": roles.embeddings}
    if said := [f"{listing(names)} {way}" for way, names in ways.items() if names]:
        text = [name for name in roles.words + roles.tags if frame[name].dtype == pl.String]
        remedy = option("types", "category", column=text[0]) if text else option("ignore")
        effect = "compares whole cells" if text else "leaves a column out"
        remark(f"Measured {'; '.join(said)}. {remedy} {effect}.")


def _check_categories(column: pl.Series) -> None:
    if len(column) > MOST_CATEGORIES and (count := column.n_unique()) > MOST_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} has {count:,} categories, and the limit is "
            f"{MOST_CATEGORIES:,}. Group them, or use {option('ignore', column.name)}."
        )
