"""Write numbers for reading."""

import math
from collections.abc import Callable, Collection

NumberFormat = Callable[[float], str]

_MOST_PLACES = 8


def cell_text(value: object) -> str:
    """Write a cell for reading. A gap is empty, and a float keeps about six digits.

    >>> cell_text(["Crime", "War"]), cell_text([0.123456, -1.0, 0.5, 2.25])
    ('Crime, War', '[0.123, -1, ... 4 numbers]')
    """
    if hasattr(value, "to_list"):  # how Polars gives a cell of a list column
        value = value.to_list()
    if isinstance(value, list):
        return _list_text(value)
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    return "" if value is None else str(value)


def _list_text(items: list[object]) -> str:
    if len(items) > 3 and all(isinstance(item, float) for item in items):
        return f"[{items[0]:.3g}, {items[1]:.3g}, ... {len(items):,} numbers]"
    return ", ".join(map(cell_text, items))


def short_texts(values: Collection[float]) -> list[str]:
    """Write values to three digits, or as many as tell them apart. Short ones stay as they are.

    >>> short_texts([0.46905537, 61.25]), short_texts([2 / 3, 0.66671234])
    (['0.469', '61.25'], ['0.66667', '0.66671'])
    """

    def text(value: float, digits: int) -> str:
        if not math.isfinite(value) or float(cell_text(value)) == value:
            return cell_text(value)
        if not 1e-4 <= abs(value) < 1e15:
            return f"{value:.{digits}g}"
        return f"{value:.{_places(abs(value), digits)}f}"

    attempts = ([text(value, digits) for value in values] for digits in range(3, 18))
    return next(
        (texts for texts in attempts if len({*texts}) == len({*values})), [*map(repr, values)]
    )


def number_text(value: float, *, short: bool = False) -> str:
    """Write a result to about four digits. `short` suits the ticks of an axis.

    >>> number_text(25391.4), number_text(2.38791), number_text(0.5), number_text(3e-9)
    ('25,391', '2.388', '0.5000', '3e-09')
    >>> number_text(0.5, short=True), number_text(2_500_000, short=True)
    ('0.5', '2.5M')
    """
    if short and 1e6 <= abs(value) < 1e9:
        return f"{value / 1e6:.4g}M"
    if short and not 1e3 <= abs(value) < 1e6:
        return f"{value:.4g}"
    return common_format([value])(value)


def common_format(values: Collection[float]) -> NumberFormat:
    """Return one format for results, which shows the largest to four digits, their range to three.

    There is no exponent at everyday sizes.
    """
    largest = max(map(abs, values))
    if not 1e-4 <= largest < 1e13:
        return "{:.4g}".format
    span = max(values) - min(values)
    places = max(_places(largest, digits=4), _places(span, digits=3))
    return f"{{:z,.{min(places, _MOST_PLACES)}f}}".format


def may_be_years(values: Collection[float]) -> bool:
    """Such numbers read better without a separator of thousands, whatever they are."""
    return all(1500 <= value <= 2100 for value in values)


def column_format(values: Collection[float]) -> NumberFormat:
    """Return one format for a column of data: four to seven digits, and no needless zeros."""
    finite = [value for value in values if math.isfinite(value)]
    largest = max(map(abs, finite), default=0)
    most = max(_places(largest, digits=4), min(_places(largest, digits=7), 4))
    exact = (n for n in range(most) if all(round(value, n) == value for value in finite))
    places = next(exact, most)
    if places > 10 or largest >= 1e15:
        return "{:.5g}".format
    return f"{{:.{places}f}}".format


def _places(size: float, digits: int) -> int:
    """Count the decimal places that show `size` to so many significant digits."""
    if not size:
        return 0
    return max(digits - 1 - math.floor(math.log10(size)), 0)
