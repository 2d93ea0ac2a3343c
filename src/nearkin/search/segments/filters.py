"""Check the arguments that choose among an index's rows: row numbers, masks and groups."""

from collections.abc import Set
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Groups(NamedTuple):
    """Labels as int64. A query gets no row that has its own."""

    of_rows: np.ndarray  # By row number.
    of_queries: np.ndarray

    def for_queries(self, part: slice | np.ndarray) -> "Groups":
        return Groups(self.of_rows, self.of_queries[part])


def as_row_numbers(rows: ArrayLike | Set[int]) -> np.ndarray:
    """The distinct numbers, rising."""
    numbers = np.asarray(sorted(rows) if isinstance(rows, Set) else rows).ravel()
    if len(numbers) and numbers.dtype.kind not in "iu":
        raise ValueError(
            f"rows holds values of type {numbers.dtype}. Give whole row numbers; for a mask, "
            "give numpy.flatnonzero(mask)."
        )
    return np.unique(numbers.astype(np.int64))


def as_mask(allowed: ArrayLike, needed: int, issued: int) -> np.ndarray:
    mask = np.asarray(allowed)
    if mask.dtype != bool:
        raise ValueError(
            f"allowed holds values of type {mask.dtype}. Give True or False for each row number; "
            f"for a list of rows, give numpy.isin(numpy.arange({issued}), rows)."
        )
    return _by_row_number(mask, "allowed", needed, issued)


def as_groups(
    groups: ArrayLike | None, query_groups: ArrayLike | None, count: int, needed: int, issued: int
) -> Groups:
    """`needed` and `issued` are the least and the most row numbers that `groups` may cover."""
    if groups is None or query_groups is None:
        raise ValueError(
            "groups and query_groups go together. Give the group of each row in groups, and of "
            "each query in query_groups."
        )
    of_rows = as_labels(groups, needed, issued)
    of_queries = np.atleast_1d(query_groups)
    if of_queries.shape != (count,):
        raise ValueError(
            f"query_groups has shape {of_queries.shape}. Give one label for each of the "
            f"{count} queries."
        )
    if not count or all(np.can_cast(x.dtype, np.int64) for x in (of_rows, of_queries)):
        return Groups(_as_int64(of_rows if count else np.zeros(issued)), _as_int64(of_queries))
    return _numbered(of_rows, of_queries)


def as_labels(groups: ArrayLike | None, needed: int, issued: int) -> np.ndarray:
    return _by_row_number(np.asarray(groups), "groups", needed, issued)


def _as_int64(labels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(labels, np.int64)


def _numbered(of_rows: np.ndarray, of_queries: np.ndarray) -> Groups:
    """Number labels of any kind. Rows in a group that no query has all get -1."""
    try:
        asked, numbers = np.unique(of_queries, return_inverse=True)
        if (asked != asked).any() or asked[0] is None:
            raise TypeError("a label is missing")
        # NumPy would turn 1 into "1" unasked, where Python refuses to compare them.
        sorted([asked[:1].tolist(), of_rows[:1].tolist()])
        places = np.minimum(np.searchsorted(asked, of_rows), len(asked) - 1)
        return Groups(np.where(asked[places] == of_rows, places, -1), _as_int64(numbers))
    except TypeError as error:
        raise ValueError(
            f"groups and query_groups cannot be compared: {error}. Give every row and query a "
            "label, all numbers or all text."
        ) from None


def _by_row_number(values: np.ndarray, name: str, needed: int, issued: int) -> np.ndarray:
    if values.ndim != 1 or not needed <= len(values) <= issued:
        raise ValueError(
            f"{name} has shape {values.shape}. Give one value for each row number from 0 to "
            f"{issued - 1}, those of removed rows included."
        )
    return values if len(values) == issued else np.resize(values, issued)
