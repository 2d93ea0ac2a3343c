"""Which rows a query may have: those that a mask allows, outside the query's own group.

Identical rows are offered as one, by the position of the first. Each can be eligible or not.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import inline
from nearkin.search.kernels.spans import Span

MASK, GROUPS = 1, 2
STOP, CREDIT = 0, 8  # In `signals`, a cache line apart.


class Sieve(NamedTuple):
    kinds: int  # Which of MASK and GROUPS apply.
    allowed: Span  # By row number.
    groups: Span  # By row number.
    query_groups: Span
    signals: Span  # Each row that is turned down costs one CREDIT. Without any, STOP is set.


def make_signals(credit: float = np.inf) -> np.ndarray:
    signals = np.zeros(CREDIT + 1, np.int64)
    signals[CREDIT] = min(credit, 2**62)
    return signals


NO_SIEVE = Sieve(0, np.empty(0, np.uint8), *np.empty((3, 0), np.int64))


@inline
def is_eligible(sieve: Sieve, group: int, row: int) -> bool:
    if sieve.kinds & MASK and not sieve.allowed[row]:
        return False
    return not sieve.kinds & GROUPS or sieve.groups[row] != group


@inline
def next_copy(sieve: Sieve, group: int, rows: Span, position: int) -> int:
    """The position of the next eligible copy of the row at `position`, or -1."""
    position += 1
    while rows[position] < 0:
        if is_eligible(sieve, group, ~rows[position]):
            return position
        position += 1
    return -1


@inline
def row_at(rows: Span, position: int) -> int:
    row = rows[position] + 0  # As int64.
    return row ^ (row >> 63)
