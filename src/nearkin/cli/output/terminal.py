"""Lay a table out as plain text, in which no cell can act as an escape sequence."""

import math
import textwrap
from collections.abc import Callable, Collection, Mapping
from datetime import time

import polars as pl
from rich.cells import cell_len, set_cell_size

from nearkin.messages import cell_text, column_format, common_format, printable

_GUTTER = "  "
_WIDEST_CELL = 28
_NARROWEST_CUT = 10
_CUT_FOR = 6  # Cells are cut to make room for so many columns, and for no more.
_TYPED_DIGITS = 9


def _cells(column: pl.Series) -> list[str]:
    if column.dtype.is_float():
        write = _float_format(column.drop_nulls().to_list())
        return ["" if value is None else write(value) for value in column.to_list()]
    if column.dtype in (pl.List, pl.Array):
        return [printable(cell_text(value)) for value in column.to_list()]
    if column.dtype == pl.Datetime and (column.dt.time() == time()).all():
        column = column.dt.date()
    return ["" if value is None else printable(str(value)) for value in column.to_list()]


def _float_format(values: list[float]) -> Callable[[float], str]:
    """Values that were typed keep their digits. Those that were computed get about four."""
    finite = [value for value in values if math.isfinite(value)]
    if all(float(f"{value:.{_TYPED_DIGITS}g}") == value for value in finite):
        return column_format(finite)
    write = common_format([max(map(abs, finite))])
    return lambda value: write(value).replace(",", "")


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
    limit = width or math.inf
    shown: dict[str, _Column] = {}
    for name in dict.fromkeys(first):
        column = _Column(frame[name], widest)
        old_widths = [other.width for other in shown.values()]
        least = _NARROWEST_CUT if len(shown) < _CUT_FOR else math.inf
        if not _narrow_to_fit([*shown.values(), column], limit, least) and shown:
            for other, old_width in zip(shown.values(), old_widths, strict=True):
                other.width = old_width
            break
        shown[name] = column
    for name in frame.columns:
        if name not in shown:
            column = _Column(frame[name], widest)
            if shown and _line_width([*shown.values(), column]) > limit:
                break
            shown[name] = column
    rows = zip(*(shown[name].lines() for name in frame.columns if name in shown), strict=True)
    text = "".join(_GUTTER.join(row).rstrip() + "\n" for row in rows)
    return text, frame.width - len(shown)


def _line_width(columns: list[_Column]) -> int:
    return sum(column.width for column in columns) + len(_GUTTER) * (len(columns) - 1)


def _narrow_to_fit(columns: list[_Column], limit: float, least: float) -> bool:
    """Cut the widest columns, as far as they allow. Return whether that was enough."""
    while _line_width(columns) > limit:
        cuttable = [c for c in columns if c.width > max(c.least, least)]
        if not cuttable:
            return False
        max(cuttable, key=lambda column: column.width).width -= 1
    return True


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
