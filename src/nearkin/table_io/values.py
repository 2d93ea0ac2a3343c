"""The values of formats in which each cell has its own type: sheets and JSON."""

import json
import math
import re
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal, InvalidOperation

import polars as pl

# Number formats that change the value that a person sees: percentages, and codes padded with zeros.
_LITERALS = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|[_*].')
_ZERO_PADDED = re.compile("00+")

_encode = json.JSONEncoder(default=str).encode  # Its ASCII escapes cannot style a terminal.


@dataclass(frozen=True, slots=True)
class Formatted:
    """A sheet's number that is shown as another: 0.35 as 35%, or 1067 as 01067."""

    number: float
    number_format: str

    @property
    def is_percentage(self) -> bool:
        return "%" in self.number_format

    def showing(self, shown: object) -> object:
        """Return the cell of the same format that shows this number."""
        try:
            number = Decimal(str(shown).removesuffix("%"))
        except InvalidOperation:
            return shown
        return replace(self, number=float(number.scaleb(-2 if self.is_percentage else 0)))

    def __str__(self) -> str:
        if self.is_percentage:  # In floating point, 0.07 * 100 is not 7.
            return f"{Decimal(repr(self.number)).scaleb(2).normalize():f}%"
        return as_text(self.number).zfill(len(self.number_format))


def changes_value(number_format: str) -> bool:
    return "%" in _LITERALS.sub("", number_format) or bool(_ZERO_PADDED.fullmatch(number_format))


def as_text(value: object) -> str:
    """Spell a value as a clean CSV would, losing no digit."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 2**63 else repr(value)
    if isinstance(value, str):
        return value
    if isinstance(value, timedelta):
        return as_text(value.total_seconds())
    return as_json(value) if isinstance(value, list | dict) else str(value)


def objects_as_text(column: pl.Series) -> pl.Series:
    if column.dtype != pl.Object:
        return column
    return pl.Series(column.name, [None if v is None else as_text(v) for v in column], pl.String)


def as_json(value: object) -> str:
    """Spell a value as JSON, which has no NaN or infinity, losing no digit."""
    if isinstance(value, str):
        return _encode(value)
    if isinstance(value, dict):
        members = (f"{_encode(str(key))}: {as_json(item)}" for key, item in value.items())
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_json, value)) + "]"
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return "null"
    return _encode(value)
