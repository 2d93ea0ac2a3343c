"""Lay a table out as plain text, in which no cell can act as an escape sequence."""

import math
import textwrap
from collections.abc import Collection, Mapping

import polars as pl
from rich.cells import cell_len, set_cell_size

from nearkin.messages import column_format, printable

_GUTTER = "  "
_WIDEST_CELL = 28
_NARROWEST_CUT = 10


def _cells(column: pl.Series) -> list[str]:
    if column.dtype.is_float():
        write = column_format(column.drop_nulls().to_list())
        return ["" if value is None else write(value) for value in column.to_list()]
    return ["" if value is None else printable(str(value)) for value in column.to_list()]


class _Column:
    def __init__(self, column: pl.Series, widest: float) -> None:
        self.title = printable(column.name)
        self.cells = _cells(column)
        self.is_number = column.dtype.is_numeric()
        longest = max(map(cell_len, self.cells), default=0)
        self.least = longest if self.is_number else 0  # A number is never cut.
        self.width = int(max(min(max(longest, cell_len(self.title)), widest), self.least))

    def lines(self) -> list[str]:
        """Return the name, a rule and the cells, all of one width."""
        return [self._fitted(self.title), "-" * self.width, *map(self._fitted, self.cells)]

    def _fitted(self, cell: str) -> str:
        spare = self.width - cell_len(cell)
        if spare < 0:
            return set_cell_size(cell, self.width - 3) + "..."
        return " " * spare + cell if self.is_number else cell + " " * spare


def render(frame: pl.DataFrame, width: int | None, first: Collection[str] = ()) -> tuple[str, int]:
    """Return the text and how many columns did not fit. Those in `first` get their room first."""
    widest = max(_WIDEST_CELL, width // 3) if width else math.inf
    shown: dict[str, _Column] = {}

    def room() -> float:
        taken = (column.width + len(_GUTTER) for column in shown.values())
        return width + len(_GUTTER) - sum(taken) if width else math.inf

    for name in dict.fromkeys(first):
        shown[name], widths = _Column(frame[name], widest), [c.width for c in shown.values()]
        while room() < 0 and (
            roomy := [c for c in shown.values() if c.width > max(c.least, _NARROWEST_CUT)]
        ):
            max(roomy, key=lambda column: column.width).width -= 1
        if room() < 0 and len(shown) > 1:
            del shown[name]
            for column, before in zip(shown.values(), widths, strict=True):
                column.width = before
            break
    for name in frame.columns:
        if name not in shown:
            shown[name] = _Column(frame[name], widest)
            if room() < 0 and len(shown) > 1:
                del shown[name]
                break
    rows = zip(*(shown[name].lines() for name in frame.columns if name in shown), strict=True)
    return "".join(_GUTTER.join(row).rstrip() + "\n" for row in rows), frame.width - len(shown)


def labelled(title: str, phrases: Mapping[str, str], width: int | None) -> str:
    """Return a title, and under it each phrase that is not empty, after its label."""
    lines = _wrapped(title, "", width)
    margin = max(map(len, phrases))
    for label, phrase in phrases.items():
        lines += _wrapped(phrase, f"  {printable(label):<{margin}}  ", width)
    return "".join(line + "\n" for line in lines)


def _wrapped(text: str, start: str, width: int | None) -> list[str]:
    text = printable(text)
    wide_letters = cell_len(text) - len(text)
    room = max((width - len(start) - wide_letters) if width else len(text), 20)
    lines = textwrap.wrap(text, room, break_on_hyphens=False)
    return [(" " * len(start) if i else start) + line for i, line in enumerate(lines)]
