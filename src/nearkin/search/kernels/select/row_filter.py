"""Which rows a query may have: those that a mask allows, outside the query's own group.

Identical rows are offered as one, by the position of the first. Each can be eligible or not.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import inline
from nearkin.search.kernels.simd.spans import Span

MASK, GROUPS = 1, 2
STOP, BUDGET = 0, 8  # In `signals`, a cache line apart.


class RowFilter(NamedTuple):
    kinds: int  # Which of MASK and GROUPS apply.
    allowed: Span  # By row number.
    groups: Span  # By row number.
    query_groups: Span
    signals: Span  # Each row that is turned down costs one BUDGET. Without any, STOP is set.

    def for_queries(self, part: slice | np.ndarray) -> "RowFilter":
        """The filter for just these of its queries."""
        return self._replace(query_groups=self.query_groups[part]) if self.kinds & GROUPS else self


def make_signals(budget: float = np.inf) -> np.ndarray:
    signals = np.zeros(BUDGET + 1, np.int64)
    signals[BUDGET] = min(budget, 2**62)
    return signals


NO_ROW_FILTER = RowFilter(0, np.empty(0, np.uint8), *np.empty((3, 0), np.int64))


@inline
def is_eligible(row_filter: RowFilter, group: int, row: int) -> bool:
    if row_filter.kinds & MASK and not row_filter.allowed[row]:
        return False
    return not row_filter.kinds & GROUPS or row_filter.groups[row] != group


@inline
def charge(row_filter: RowFilter, turned_down: int) -> None:
    if turned_down:
        row_filter.signals[BUDGET] -= turned_down
        if row_filter.signals[BUDGET] < 0:
            row_filter.signals[STOP] = 1


@inline
def next_copy(row_filter: RowFilter, group: int, rows: Span, position: int) -> int:
    """The position of the next eligible copy of the row at `position`, or -1."""
    position += 1
    while rows[position] < 0:
        if is_eligible(row_filter, group, ~rows[position]):
            return position
        position += 1
    return -1


@inline
def row_at(rows: Span, position: int) -> int:
    row = rows[position] + 0  # As int64.
    return row ^ (row >> 63)
