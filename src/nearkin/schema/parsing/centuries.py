"""Choose the century of years that are written with two digits.

The choice is a pivot: years from it up are 19xx, and those below it 20xx.
"""

import re
from datetime import date

import polars as pl

USUAL_PIVOT = 69  # as in POSIX
_FIRST_DOUBTFUL = 30  # A lower year is seldom 19xx.
_BIRTH = re.compile(r"birth|(?<![a-z])(?:born|dob)(?![a-z])", re.I)


def pivot_for(years: list[int], column: str) -> int:
    """Keep a column's sorted two-digit years close together, and births in the past."""
    if _BIRTH.search(column):
        return _next_year()
    doubtful = [year for year in years if _FIRST_DOUBTFUL <= year < USUAL_PIVOT]
    if not doubtful:
        return USUAL_PIVOT
    if years[0] >= _FIRST_DOUBTFUL and years[-1] >= 40:  # more often past than far ahead
        return years[0]

    def span(pivot: int) -> int:
        full = [year + (1900 if year >= pivot else 2000) for year in years]
        return max(full) - min(full)

    lowest = 0 if doubtful[0] < 40 else _FIRST_DOUBTFUL
    return min([USUAL_PIVOT, *(y for y in years if lowest <= y < USUAL_PIVOT)], key=span)


def is_in_doubt(year: int, pivot: int) -> bool:
    return min(pivot, _FIRST_DOUBTFUL, _next_year()) <= year < USUAL_PIVOT


def _next_year() -> int:
    return date.today().year % 100 + 1


def pivot_around(dates: pl.Series) -> int | None:
    """Return the pivot that puts the two-digit years of new rows near these dates."""
    years = dates.dt.year().drop_nulls().to_numpy()
    if not len(years):
        return None
    first, last = int(years.min()), int(years.max())
    start = max((first + last) // 2 - 50, min(first, 1900 + _FIRST_DOUBTFUL))
    return min(max(min(start, first) - 1900, 0), USUAL_PIVOT)
