"""Lay a table out as plain text, in which no cell can act as an escape sequence."""

import math
import textwrap
import unicodedata
from collections.abc import Collection, Mapping

import polars as pl
from rich.cells import cell_len, set_cell_size

_GUTTER = "  "
_WIDEST_CELL, _NARROWEST_CUT = 28, 10
_DIRECTION_CONTROLS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def printable(text: str) -> str:
    """Spell out the characters that would move the cursor or restyle the terminal."""
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1]
        if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") or c in _DIRECTION_CONTROLS
        else c
        for c in text
    )


def _decimals(values: list[float]) -> int:
    """Return the places, the same for a whole column, that show four to seven digits."""
    largest = max((abs(value) for value in values), default=0)
    digits = math.floor(math.log10(largest)) + 1 if largest else 1
    most = max(4 - digits, min(4, 7 - digits), 0)
    return next((n for n in range(most) if all(round(v, n) == v for v in values)), most)


def _cells(column: pl.Series) -> list[str]:
    values = column.to_list()
    if not column.dtype.is_float():
        return ["" if value is None else printable(str(value)) for value in values]
    finite = [value for value in values if value is not None and math.isfinite(value)]
    places = _decimals(finite)
    style = ".5g" if places > 10 or any(abs(value) >= 1e15 for value in finite) else f".{places}f"
    return ["" if value is None else format(value, style) for value in values]


class _Column:
    def __init__(self, column: pl.Series, widest: float) -> None:
        self.title, self.cells = printable(column.name), _cells(column)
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
