"""Choose the columns that enter the distance, and say which are left out."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Literal

import polars as pl

from nearkin.messages import listing, option, remark
from nearkin.schema.columns import COMPOSITE_KINDS, QUANTITY_KINDS, CompositeKind, Schema, kind_of
from nearkin.schema.identifiers import has_id_name, has_row_number_name, is_identifier
from nearkin.schema.parsing.lists import is_list, item_type
from nearkin.schema.recognition import composite_kind, has_names, naming_columns
from nearkin.schema.roles import Roles, Selection, named_columns

# What the distance is for. A shared surname is no likeness, but a wine's name predicts its price.
Purpose = Literal["likeness", "prediction"]

MOST_CATEGORIES = 1_000_000  # in one column


def assign_roles(
    frame: pl.DataFrame,
    selection: Selection,
    target: pl.Series | None = None,
    barred: Collection[str] = (),
    measures: Collection[str] = (),
    *,
    schema: Schema,
    purpose: Purpose,
    bar_to_words: str | None = None,
    unhelpful: Collection[str] = (),
) -> Roles:
    """Use every offered column that can tell rows apart, except identifiers. Say what is left out.

    A column that is named in `columns`, or among the `measures`, is never taken for an identifier.
    `schema` has the kinds that the user stated. The `purpose` decides on the rows' names.
    With a `bar_to_words`, which spells an option, words are labels or else are left out.
    The `unhelpful` columns have been found to say nothing of the target.
    """
    if frame.is_empty():
        raise ValueError("The table has no rows. Give it at least two.")
    offered = [name for name in selection.offered(frame.columns) if name not in barred]
    are_chosen = bool(named_columns(selection.columns, frame.columns, "columns"))
    if are_chosen and not offered and barred:
        raise ValueError(
            f"{option('columns')} names only the target. Name columns to predict from."
        )
    columns = _Candidates(frame, schema, offered)
    distinct = columns.seldom_repeating(measures, target, is_alone=len(offered) == 1)
    given = named_columns(selection.id, frame.columns, "id")
    identifiers = [] if are_chosen else columns.identifiers(distinct, given)

    names = []  # that are measured
    if purpose == "prediction":
        names = [name for name in distinct if columns.kinds[name] and name not in unhelpful]
    elif are_chosen or len(identifiers) == len(columns.kinds):
        names = [name for name in distinct if columns.kinds[name] or has_names(frame[name])]
        if not names and not are_chosen:  # Designations such as STS-41 are all that there is.
            text = (name for name in distinct if frame[name].dtype == pl.String)
            names = [name for name in text if not has_id_name(name)]
    columns.kinds |= dict.fromkeys(names, "words")
    columns.leave_out([name for name in identifiers if name not in names], "identifier")
    columns.leave_out(unhelpful, "no help in predicting")
    if bar_to_words:
        columns.do_without_words(bar_to_words, [] if are_chosen else distinct)

    roles = columns.roles()
    for name in roles.categories:
        _check_categories(frame[name])
    # The first identifier names the rows in results, which have row numbers already.
    roles.identifiers = given + sorted(identifiers, key=has_row_number_name)
    _report(columns.left_out, roles, frame)
    _report_composites(roles.only({*roles.composites} - {*columns.stated}), frame)
    return roles


class _Candidates:
    """The columns that may still be measured, and why each of the others is left out."""

    def __init__(self, frame: pl.DataFrame, schema: Schema, offered: list[str]) -> None:
        self.frame = frame
        self.stated = {
            n: kind for n in offered for kind in COMPOSITE_KINDS if schema[n].kind == kind
        }
        self.kinds: dict[str, CompositeKind | None] = {}  # None for numbers and labels
        self.left_out: dict[str, list[str]] = {}
        for name in offered:
            cells = frame[name]
            self.kinds[name] = self.stated.get(name) or composite_kind(cells)
            if reason := why_useless(cells, is_composite=self.kinds[name] is not None):
                self.leave_out([name], reason)

    def leave_out(self, names: Iterable[str], reason: str) -> None:
        for name in names:
            if name in self.kinds:
                del self.kinds[name]
                self.left_out.setdefault(reason, []).append(name)

    def seldom_repeating(
        self, exempt: Collection[str], target: pl.Series | None, is_alone: bool
    ) -> list[str]:
        """Return the columns that could identify rows."""
        return [
            name
            for name, kind in self.kinds.items()
            if kind in (None, "words")
            and name not in self.stated
            and name not in exempt
            and is_identifier(self.frame[name], alone=is_alone, target=target)
        ]

    def identifiers(self, distinct: list[str], given: list[str]) -> list[str]:
        """Of the columns that seldom repeat, all identify rows but the words that describe them."""
        worded = [self.frame[name] for name in distinct if self.kinds[name]]
        is_named = bool(worded) and any(has_names(self.frame[name]) for name in given)
        names = naming_columns(worded, is_named)
        return [name for name in distinct if not self.kinds[name] or name in names]

    def do_without_words(self, bar: str, distinct: list[str]) -> None:
        """Take words for labels, but leave out the `distinct`. `bar` is the option to blame."""
        worded = self._of_kind("words")
        if insisted := [name for name in worded if name in self.stated]:
            raise ValueError(
                f"{bar} cannot measure the words in {insisted[0]!r}. Use the Euclidean, "
                f"Manhattan or cosine metric, or {option('ignore', insisted[0])}."
            )
        self.kinds |= dict.fromkeys(worded)
        self.leave_out([n for n in worded if n in distinct], f"words, which {bar} cannot measure")

    def roles(self) -> Roles:
        return replace(
            Roles.by_kind(self.frame, self._of_kind(None)),
            words=self._of_kind("words"),
            tags=self._of_kind("tags"),
            embeddings=self._of_kind("embedding"),
        )

    def _of_kind(self, kind: CompositeKind | None) -> list[str]:
        return [name for name, own in self.kinds.items() if own == kind]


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


def report_identifiers(names: list[str]) -> None:
    """Remark on those that were found after the roles were chosen, or without them."""
    remark(f"Left out {listing(names)} (identifier). {option('columns')} chooses the columns.")


def _report(left_out: dict[str, list[str]], roles: Roles, frame: pl.DataFrame) -> None:
    in_order = sorted(left_out.items(), key=lambda item: frame.get_column_index(item[1][0]))
    reasons = "; ".join(f"{listing(names)} ({reason})" for reason, names in in_order)
    if not roles.used and frame.height == 1:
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
