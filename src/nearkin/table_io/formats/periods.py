"""Turn pandas' periods, which a file stores as counts since 1970, into moments."""

import re

import polars as pl

_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_DAY = 86_400_000_000
_MICROSECONDS_IN = {"D": _DAY, "h": _DAY // 24, "min": 60_000_000, "s": 1_000_000, "ms": 1000}
_OLD_NAMES = {"H": "h", "T": "min", "S": "s", "L": "ms"}


def period_starts(counts: pl.Series, frequency: str) -> pl.Series:
    """Return the moment at which each period starts. Periods of a rare kind stay counts."""
    unit, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    unit = _OLD_NAMES.get(unit, unit)
    if unit in _MONTHS_IN:
        months_early = 11 - _MONTHS.index(end or "DEC")  # for a financial year
        months = counts * _MONTHS_IN[unit] - months_early
        starts = pl.select(pl.datetime(1970 + months // 12, months % 12 + 1, 1)).to_series()
        return starts.alias(counts.name)
    if unit == "W":
        days = 7 * counts - 10 + _WEEKDAYS.index(end or "SUN")  # Week 0 starts on 22 December.
        return (days * _DAY).cast(pl.Datetime("us"))
    if unit in _MICROSECONDS_IN:
        return (counts * _MICROSECONDS_IN[unit]).cast(pl.Datetime("us"))
    return counts
