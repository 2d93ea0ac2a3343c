"""The reading options, checked once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from nearkin.messages import OptionError, check_choice, option
from nearkin.schema.columns import STATED_KINDS

WHITESPACE = " "
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "whitespace": WHITESPACE}


@dataclass
class ReadOptions:
    """What the user says about a file; None leaves it to the reader. See `read_table`."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    header: int | Literal["none"] | None = None
    na: Mapping[str | None, list[str]] = field(default_factory=dict)  # key None: every column
    types: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, (".", ","))
        check_choice("dates", self.dates, ("dmy", "mdy"))
        for kind in self.types.values():
            check_choice("types", kind, STATED_KINDS)
        if self.header not in (None, "none") and (type(self.header) is not int or self.header < 1):
            raise OptionError(
                f"{option('header', self.header)} is not a line number. "
                f"Count lines from 1, or use {option('header', 'none')}."
            )
        if self.separator is not None:
            self.separator = _SEPARATOR_WORDS.get(self.separator, self.separator)
            if len(self.separator) != 1 or self.separator in '"\r\n':
                raise OptionError(
                    f"{option('separator', self.separator)} cannot separate cells. "
                    "Give one character, 'tab' or 'space'."
                )
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, UnicodeError):
                raise OptionError(
                    f"{option('encoding', self.encoding)} is not known. "
                    "Use a name such as utf-8, cp1250 or shift_jis."
                ) from None


def gap_values(na: Any) -> dict[str | None, list[str]]:
    """Turn a value, several values, or a mapping from column to either, into one shape."""
    if na is None:
        return {}
    by_column = na if isinstance(na, Mapping) else {None: na}
    return {column: _texts(values) for column, values in by_column.items()}


def _texts(values: Any) -> list[str]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return [str(value).strip() for value in (values if several else [values])]
