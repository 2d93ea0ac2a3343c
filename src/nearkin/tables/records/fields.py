"""Choose the columns of a record, and how each is compared."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from nearkin.messages import quietly
from nearkin.schema.choosing import report_identifiers
from nearkin.schema.columns import QUANTITY_KINDS, kind_of, label_text
from nearkin.schema.identifiers import has_birth_name, has_id_name, is_identifier, name_words
from nearkin.schema.places import find_place
from nearkin.schema.recognition import MOST_PLAIN_LABELS, composite_kind, has_names
from nearkin.schema.roles import Roles, named_columns
from nearkin.schema.table import Table
from nearkin.tables.settings import Settings
from nearkin.tables.similar.weights import Weigh, column_weights

FieldKind = Literal["text", "label", "code", "number", "place"]

_SAMPLED_ROWS = 2000
_ROWS_A_LABEL = 5  # on average. What repeats less may be a name, and may be misspelled.
_NAME_HEADINGS = {"name", "surname", "forename", "firstname", "lastname", "fullname", "title"}
_PARTS_OF_NAMES = {"first", "last", "given", "family", "fname", "lname"}
_HASH = r"(?i)^\W?[0-9a-f-]{16,}\W?$"
_EIGHT_DIGIT_DATE = r"^(?:(?:18|19|20)\d{6}|\d{4}(?:18|19|20)\d\d)$"


@dataclass(frozen=True)
class Field:
    """One column, or the two of a place."""

    columns: tuple[str, ...]
    kind: FieldKind
    weight: float = 1.0
    is_name: bool = False  # It says what the row is, and not just where or of what sort.
    is_date: bool = False  # also if it is written as eight digits
    counts_days: bool = False
    is_varied: bool = True  # Few rows share each value, as with streets and not with towns.
    is_telling: bool = True  # It has so many values that rows seldom agree in it by chance.

    @property
    def name(self) -> str:
        return self.columns[0]

    @property
    def is_birth(self) -> bool:
        return has_birth_name(self.name)


def columns_of(fields: Sequence[Field]) -> list[str]:
    return [name for field in fields for name in field.columns]


def record_fields(
    table: Table,
    settings: Settings,
    weigh: Weigh,
    among: Collection[str] | None = None,
    wanted: Collection[str] = (),
) -> list[Field]:
    """Return the fields to compare, or none if no column names the rows.

    They come from `among` the columns that two tables share. Without that, the table is compared
    with itself. Columns that are `wanted`, like those in `columns=`, are never left out.
    """
    frame = table.frame
    offered = settings.selection.offered(frame.columns)
    asked = {*wanted, *named_columns(settings.columns, frame.columns, "columns")}
    usable = [
        frame[name]
        for name in offered
        if (among is None or name in among) and _can_be_compared(frame[name])
    ]
    kinds = {cells.name: _kind(table, cells) for cells in usable}
    if len(usable) == 1 and has_names(usable[0]):  # such as a few suppliers, in many spellings
        kinds[usable[0].name] = "text"
    if not (names := _names(usable, kinds, asked, table)):
        return []
    row_labels = [
        cells.name
        for cells in usable
        if cells.name not in {*asked, *names} and _labels_rows(cells, kinds[cells.name], among)
    ]
    if row_labels:
        report_identifiers(row_labels)
    fields = [
        Field(
            (name,),
            kind,
            is_name=name in names,
            is_date=_has_dates(frame[name], kind),
            counts_days=kind_of(frame[name].dtype) == "date",
            is_varied=frame[name].n_unique() > frame[name].count() / _ROWS_A_LABEL,
            is_telling=name in names or not _has_few_values(frame[name]),
        )
        for name, kind in kinds.items()
        if name in names or (name not in row_labels and not _is_constant(frame[name]))
    ]
    return _weighted(_with_place(fields, frame, settings), weigh, frame.columns, offered)


def _can_be_compared(cells: pl.Series) -> bool:
    is_plain = kind_of(cells.dtype) != "other" or composite_kind(cells) == "tags"
    return is_plain and cells.count() > 0


def _kind(table: Table, cells: pl.Series) -> FieldKind:
    kind = kind_of(cells.dtype)
    if kind == "other" or table.schema[cells.name].kind in ("words", "tags"):
        return "text"
    if kind in ("flag", "ordered"):
        return "label"
    if kind in QUANTITY_KINDS:
        return "number"
    are_few = _has_few_values(cells)
    sample = _sample(cells)
    n_digits = sample.str.count_matches(r"\d")
    is_code = (n_digits >= 5) & ~sample.str.contains(r"\p{L}{5}|\p{L}{4} |@")
    is_code |= (n_digits > 0) & ~sample.str.contains(r"\p{L}{3}")
    if is_code.sum() >= 0.8 * len(sample):
        return "label" if are_few else "code"
    return "label" if are_few and not _is_called_name(cells.name) else "text"


def _has_few_values(cells: pl.Series) -> bool:
    most = min(MOST_PLAIN_LABELS, cells.count() / _ROWS_A_LABEL)
    return cells.dtype == pl.Boolean or cells.drop_nulls().n_unique() <= most


def _is_constant(cells: pl.Series) -> bool:
    return cells.count() >= _ROWS_A_LABEL and cells.drop_nulls().n_unique() == 1


def _sample(cells: pl.Series) -> pl.Series:
    known = cells.drop_nulls()
    return label_text(known.gather_every(len(known) // _SAMPLED_ROWS + 1))


def _is_called_name(heading: str) -> bool:
    return heading.lower() in _PARTS_OF_NAMES or not _NAME_HEADINGS.isdisjoint(name_words(heading))


def _names(
    usable: list[pl.Series], kinds: dict[str, FieldKind], asked: set[str], table: Table
) -> list[str]:
    """Return the columns that are called names, or else the first that could be one.

    Text that repeats, such as job titles beside ages, describes rows and does not name them.
    """
    written = [cells for cells in usable if kind_of(cells.dtype) in ("labels", "category")]
    spelled = [cells for cells in written if kinds[cells.name] == "text" and _is_spelled(cells)]
    varied = [cells.name for cells in spelled if _seldom_repeats(cells)]
    called = [cells.name for cells in spelled if _is_called_name(cells.name)]
    if varied or any("title" not in name_words(name) for name in called):
        return called or varied[:1]
    chosen = [
        cells.name
        for cells in written
        if table.schema[cells.name].kind == "words"
        or (cells.name in asked and is_identifier(cells))
    ]
    return chosen[:1] or _name_for_want_of_numbers(usable, spelled or written, kinds)


def _name_for_want_of_numbers(
    usable: list[pl.Series], written: list[pl.Series], kinds: dict[str, FieldKind]
) -> list[str]:
    """In a table of nothing but text, its spelling is all there is to go by."""
    described = [cells.name for cells in usable if not is_identifier(cells)]
    if any(kinds[name] == "number" for name in described):
        return []
    fitting = ("text",) if described and len(usable) > 1 else ("text", "code")
    return [c.name for c in written if kinds[c.name] in fitting and not has_id_name(c.name)][:1]


def _is_spelled(cells: pl.Series) -> bool:
    """Names, or designations such as Kosmos 954 and Unit 12."""
    sample = _sample(cells)
    return has_names(sample) or 2 * sample.str.contains(r"\p{L}{3}.* \d").sum() >= len(sample)


def _seldom_repeats(cells: pl.Series) -> bool:
    """Two values, as of sex in a table of three rows, are too few to tell."""
    n_distinct = cells.drop_nulls().n_unique()
    return n_distinct > cells.count() / 2 and (n_distinct > 2 or n_distinct == len(cells))


def _labels_rows(cells: pl.Series, kind: FieldKind, among: Collection[str] | None) -> bool:
    """Tell a row's own number from a phone number or the like, which its twin would share."""
    if kind_of(cells.dtype) == "other" or not is_identifier(cells):
        return False
    if kind == "text" and (_is_spelled(cells) or _sample(cells).str.contains("@").any()):
        return False
    if among is None:
        return not cells.drop_nulls().is_duplicated().any()
    if has_id_name(cells.name) or kind == "number" or _sample(cells).str.contains(_HASH).all():
        return True
    serials = cells.str.extract(r"^\D*(\d{1,15})$").cast(pl.Int64, strict=False).sort()
    return not serials.has_nulls() and serials[-1] - serials[0] < 2.5 * len(cells)


def _has_dates(cells: pl.Series, kind: FieldKind) -> bool:
    if kind not in ("number", "code") or kind_of(cells.dtype) == "date":
        return kind == "number"
    digits = _sample(cells).str.replace_all(r"[-/.]", "")
    return digits.str.contains(_EIGHT_DIGIT_DATE).sum() >= 0.8 * len(digits)


def _with_place(fields: list[Field], frame: pl.DataFrame, settings: Settings) -> list[Field]:
    numbers = [field.name for field in fields if field.kind == "number"]
    with quietly():
        place = find_place(frame, frame.columns, settings.place)
    if place is None or not set(place) <= set(numbers):
        return fields
    return [*(field for field in fields if field.name not in place), Field(place, "place")]


def _weighted(
    fields: list[Field], weigh: Weigh, known: list[str], offered: list[str]
) -> list[Field]:
    place = next(((f.name, f.columns[1]) for f in fields if f.kind == "place"), None)
    weights = column_weights(weigh, known, Roles(offered, place=place))
    return [replace(field, weight=weights.get(field.name, 1.0)) for field in fields]
