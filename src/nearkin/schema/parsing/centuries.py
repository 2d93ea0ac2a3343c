"""Choose the century of years that are written with two digits.

The choice is a pivot: years from it up are 19xx, and those below it 20xx.
"""

import re

import polars as pl

USUAL_PIVOT = 69  # as in POSIX
_FIRST_DOUBTFUL = 30  # A lower year is seldom 19xx.


def pivot_for(years: list[int]) -> int:
    """Keep a column's sorted two-digit years as close together as they can be."""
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
    return min(pivot, _FIRST_DOUBTFUL) <= year < USUAL_PIVOT


def century_around(dates: pl.Series) -> str | None:
    """Return the hundred years, as in "1930-2029", in which new rows for these dates will lie."""
    years = dates.dt.year().drop_nulls().to_numpy()
    if not len(years):
        return None
    first, last = int(years.min()), int(years.max())
    start = max((first + last) // 2 - 50, min(first, 1900 + _FIRST_DOUBTFUL))
    start = min(max(min(start, first), 1900), 1900 + USUAL_PIVOT)
    return f"{start}-{start + 99}"


def pivot_of(century: str | None) -> int:
    found = re.match(r"19(\d\d)-", century or "")
    return int(found[1]) if found else USUAL_PIVOT
