"""Settle the columns that can be read in two ways: 1.250, or 01/02/2024.

Such a column borrows the convention that the other columns show. Where they show none, the user
is asked.
"""

from dataclasses import dataclass, field

import polars as pl

from nearkin.messages import option, remark
from nearkin.schema.parsing.body import Body


@dataclass
class Convention:
    """The evidence for a table's decimal mark or its order of day and month, strongest first."""

    stated: str | None
    inherited: str | None  # from the training table
    shown: set[str] = field(default_factory=set)  # by columns that allow no other reading
    likely: set[str] = field(default_factory=set)

    def chosen(self) -> str | None:
        if self.stated or (self.inherited and not self.shown):
            return self.stated or self.inherited
        candidates = self.shown or self.likely
        return min(candidates) if len(candidates) == 1 else None


@dataclass
class TwoReadings:
    """A column whose values depend on a convention."""

    cells: pl.Series
    by_convention: dict[str, pl.Series]
    likely: str | None = None

    def first_doubt(self, body: Body) -> tuple[int, str]:
        """Return the first row where the readings differ, and a phrase that points at it."""
        one, other = self.by_convention.values()
        row = (one != other).arg_true()[0]
        name = self.cells.name
        return row, f"{self.cells[row]!r} in column {name!r} ({body.place(row, name)})"


def likely_decimal_mark(digits: pl.Series, separator: str | None) -> str | None:
    """Judge cells such as 1.250 by the whole numbers beside them: next to 980, it is 1250."""
    marked = digits.filter(digits.str.contains("[.,]"))
    lengths = digits.str.extract(r"^[-+]?([1-9][0-9]*)$").drop_nulls().str.len_bytes()
    if lengths.is_empty():
        return None
    has_commas = marked.str.contains(",", literal=True).any()
    if has_commas and separator == ",":
        return "."
    # Whoever writes a fraction as 1.250, and not as 1.25, would also write 98.000.
    is_padded = marked.str.ends_with("0").any() and (lengths > 1).any()
    would_be_dwarfed = (lengths > 2).any() and not marked.str.contains("[0-9]{3}[.,]").any()
    if has_commas:
        return "." if is_padded or would_be_dwarfed else None
    return "," if (is_padded or would_be_dwarfed) and (lengths <= 3).all() else None


def settle_numbers(
    column: TwoReadings, decimal: str | None, separator: str | None, body: Body
) -> pl.Series:
    readings = column.by_convention
    row, found = column.first_doubt(body)
    # 1.234 is a plain decimal, unless the file looks Continental.
    is_plain = decimal == "." or (decimal is None and separator != ";")
    if is_plain and "," not in column.cells[row] and column.likely is None:
        return readings["."]
    if decimal is None:
        raise ValueError(
            f"{found} could be {readings['.'][row]} or {readings[','][row]}. "
            f"Convert the column to plain numbers, or use {option('decimal', '.')} for the first "
            f"or {option('decimal', ',')} for the second."
        )
    reason = (
        "which fits the whole numbers beside it"
        if decimal == column.likely
        else f"as other numbers have the decimal mark {decimal!r}"
    )
    other = option("decimal", "," if decimal == "." else ".")
    remark(
        f"Read {found} as {readings[decimal][row]}, {reason}. "
        f"If that is wrong, convert the column, or use {other}."
    )
    return readings[decimal]


def settle_dates(
    column: TwoReadings, order: str | None, body: Body, *, may_stay_text: bool
) -> pl.Series:
    row, found = column.first_doubt(body)
    if order:
        dates = column.by_convention[order]
        other = option("dates", "mdy" if order == "dmy" else "dmy")
        remark(
            f"Read {found} as {dates[row]}, like the other dates. "
            f"If that is wrong, write the year first, or use {other}."
        )
        return dates
    doubt = f"Day and month cannot be told apart in {found}"
    remedy = f"Write the year first, or use {option('dates', 'dmy')} or {option('dates', 'mdy')}."
    if not may_stay_text:
        raise ValueError(f"{doubt}. {remedy}")
    remark(f"{doubt}, so it stays text. {remedy}")
    return column.cells
