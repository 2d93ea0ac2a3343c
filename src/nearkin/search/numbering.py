"""Rising row numbers, held as a range where they have no gaps."""

from typing import TypeAlias

import numpy as np

Numbers: TypeAlias = range | np.ndarray


def compact_numbers(rows: np.ndarray) -> Numbers:
    return range(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows


def as_array(numbers: Numbers) -> np.ndarray:
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers


def numbers_at(numbers: Numbers, places: np.ndarray) -> np.ndarray:
    return places + numbers.start if isinstance(numbers, range) else numbers[places]


def places_among(numbers: Numbers, rows: np.ndarray) -> np.ndarray:
    """Where each of the rows is among the numbers, or -1."""
    if isinstance(numbers, range):
        places = rows - numbers.start
        known = (places >= 0) & (places < len(numbers))
    else:
        places = numbers.searchsorted(rows)
        known = numbers.take(places, mode="clip") == rows
    return np.where(known, places, -1)
