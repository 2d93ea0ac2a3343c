"""Check the arguments that choose among an index's rows: row numbers, masks and groups."""

from bisect import bisect_left
from collections.abc import Set
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from nearkin.search.segments.snapshot import Snapshot


class Filters(NamedTuple):
    """The arguments of a search that choose its rows, as the user gave them."""

    allowed: ArrayLike | None = None
    groups: ArrayLike | None = None
    query_groups: ArrayLike | None = None
    same_group: bool = False

    @property
    def by_group(self) -> bool:
        return self.groups is not None or self.query_groups is not None or bool(self.same_group)


class Groups(NamedTuple):
    """Labels as int64."""

    of_rows: np.ndarray  # By row number.
    of_queries: np.ndarray

    def for_queries(self, part: slice | np.ndarray) -> "Groups":
        return Groups(self.of_rows, self.of_queries[part])


def as_row_numbers(rows: ArrayLike | Set[int]) -> np.ndarray:
    """The numbers as int64, in the shape that they have."""
    numbers = np.asarray(sorted(rows) if isinstance(rows, Set) else rows)
    if numbers.size and numbers.dtype.kind not in "iu":
        raise ValueError(
            f"rows holds values of type {numbers.dtype}. Give whole row numbers; for a mask, "
            "give numpy.flatnonzero(mask)."
        )
    return numbers.astype(np.int64, copy=False)


def as_mask(allowed: ArrayLike, snapshot: "Snapshot") -> np.ndarray:
    """The mask may end before the latest rows."""
    mask = np.asarray(allowed)
    if mask.dtype != bool and mask.size:
        raise ValueError(
            f"allowed holds values of type {mask.dtype}. Give True or False for each row number; "
            f"for a list of rows, give numpy.isin(numpy.arange({snapshot.issued}), rows)."
        )
    _check_length(mask, "allowed", snapshot, may_be_earlier=True)
    return mask.astype(bool, copy=False)


def as_groups(filters: Filters, own: np.ndarray | None, count: int, snapshot: "Snapshot") -> Groups:
    """The labels of `count` queries, or of the `own` rows. Those of the rows may end early."""
    by_own_labels = own is not None and filters.query_groups is None
    if filters.groups is None or (filters.query_groups is None and not by_own_labels):
        raise ValueError(
            "groups and query_groups go together, and same_group needs them. Give the group of "
            "each row in groups, and of each query in query_groups."
        )
    of_rows = np.asarray(filters.groups)
    _check_length(of_rows, "groups", snapshot, may_be_earlier=not by_own_labels)
    of_queries = of_rows[own] if by_own_labels else np.atleast_1d(np.asarray(filters.query_groups))
    if of_queries.shape != (count,):
        raise ValueError(
            f"query_groups has shape {of_queries.shape}. Give one label for each of the "
            f"{count} queries."
        )
    if not (count and len(of_rows)):
        return Groups(np.zeros(len(of_rows), np.int64), np.zeros(count, np.int64))
    if all(np.can_cast(x.dtype, np.int64) for x in (of_rows, of_queries)):
        return Groups(_as_int64(of_rows), _as_int64(of_queries))
    return _numbered(of_rows, of_queries)


def by_row_number(values: np.ndarray, issued: int) -> np.ndarray:
    """The values, filled up with False or 0 to one for each row number."""
    return values if len(values) == issued else np.pad(values, (0, issued - len(values)))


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
        if len(asked) == 1:
            return Groups((of_rows == asked[0]).astype(np.int64) - 1, _as_int64(numbers))
        places = np.minimum(np.searchsorted(asked, of_rows), len(asked) - 1)
        return Groups(np.where(asked[places] == of_rows, places, -1), _as_int64(numbers))
    except TypeError as error:
        raise ValueError(
            f"groups and query_groups cannot be compared: {error}. Give every row and query a "
            "label, all numbers or all text."
        ) from None


def _check_length(
    values: np.ndarray, name: str, snapshot: "Snapshot", may_be_earlier: bool
) -> None:
    """Values that `may_be_earlier` than an add have a length that the row numbers once had.

    Any other short length is refused: most likely it counts the rows, and would shift them.
    """
    issued = snapshot.issued
    if values.ndim == 1 and (length := len(values)) <= issued:
        if length == issued or length >= snapshot.rows_spanned():
            return
        earlier = snapshot.catalog.issued_before
        place = bisect_left(earlier, length)
        if may_be_earlier and place < len(earlier) and earlier[place] == length:
            return
    raise ValueError(
        f"{name} has shape {values.shape}. Give one value for each row number from 0 to "
        f"{issued - 1}, those of removed rows included."
    )
