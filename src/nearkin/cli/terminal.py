"""Lay a table out as plain text, in which no cell can act as an escape sequence."""

import math
import unicodedata
from collections.abc import Collection

import polars as pl
from rich.cells import cell_len, set_cell_size

_GUTTER = "  "
_WIDEST_CELL = 28
_DIRECTION_CONTROLS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def printable(text: str) -> str:
    """Spell out the characters that would move the cursor or restyle the terminal."""
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) == "Cc" or c in _DIRECTION_CONTROLS else c
        for c in text
    )


def _decimals(values: list[float]) -> int:
    """Return the places, the same for a whole column, that show small values to four digits."""
    largest = max((abs(value) for value in values), default=0)
    most = max(4, 3 - math.floor(math.log10(largest))) if largest else 0
    return next((n for n in range(most) if all(round(v, n) == v for v in values)), most)


def _cells(column: pl.Series) -> list[str]:
    values = column.to_list()
    if not column.dtype.is_float():
        return ["" if value is None else printable(str(value)) for value in values]
    finite = [value for value in values if value is not None and math.isfinite(value)]
    places = _decimals(finite)
    style = ".5g" if places > 10 or any(abs(value) >= 1e15 for value in finite) else f".{places}f"
    return ["" if value is None else format(value, style) for value in values]


def _padded(column: pl.Series, widest: int | None) -> list[str]:
    """Return the name, a rule and the cells, all of one width."""
    cells = [printable(column.name), *_cells(column)]
    width = max(map(cell_len, cells))
    if column.dtype.is_numeric():
        cells = [" " * (width - cell_len(cell)) + cell for cell in cells]
    else:
        width = min(width, widest or width)
        cells = [
            set_cell_size(cell, width - 3) + "..."
            if cell_len(cell) > width
            else set_cell_size(cell, width)
            for cell in cells
        ]
    return [cells[0], "-" * width, *cells[1:]]


def render(frame: pl.DataFrame, width: int | None, first: Collection[str] = ()) -> tuple[str, int]:
    """Return the text and how many columns did not fit. Those in `first` are always shown."""
    widest = None if width is None else max(_WIDEST_CELL, width // 3)
    shown = {name: _padded(frame[name], widest) for name in first}
    room = (width or math.inf) + len(_GUTTER) - sum(len(c[1] + _GUTTER) for c in shown.values())
    for column in frame:
        if column.name not in shown:
            cells = _padded(column, widest)
            room -= len(cells[1] + _GUTTER)
            if room < 0:
                break
            shown[column.name] = cells
    rows = zip(*(shown[name] for name in frame.columns if name in shown), strict=True)
    return "".join(_GUTTER.join(row).rstrip() + "\n" for row in rows), frame.width - len(shown)
