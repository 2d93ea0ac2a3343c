"""Go from row numbers to ids and values, and back."""

import numpy as np
from numpy.typing import ArrayLike

from nearkin.search.arrays import EMPTY_PLACE, Matrix, RowNumbers
from nearkin.search.ids import Ids
from nearkin.search.segments.filters import as_row_numbers
from nearkin.search.segments.snapshot import Snapshot


def ids_of(snapshot: Snapshot, rows: ArrayLike) -> np.ndarray:
    numbers = as_row_numbers(rows)
    values, found = _ids(snapshot).of_rows(numbers.ravel())
    values = values.reshape(numbers.shape)
    if found.all():
        return values[()]
    empty = numbers == EMPTY_PLACE
    if len(unknown := numbers.ravel()[~found & ~empty.ravel()]):
        raise ValueError(f"{snapshot.why_absent(unknown[0])}. Give numbers in index.rows.")
    return (values if values.dtype == object else np.ma.masked_array(values, empty))[()]


def rows_of(snapshot: Snapshot, ids: ArrayLike) -> RowNumbers:
    known = _ids(snapshot)
    values = known.checked(ids)
    rows = known.last_rows(values.ravel())
    if not (held := snapshot.holds(rows)).all():
        raise ValueError(
            f"No row in the index has the id {values.item(held.argmin())!r}. Give ids of rows "
            "that were added and not removed."
        )
    return rows.reshape(values.shape)[()]


def points_of(snapshot: Snapshot, rows: ArrayLike) -> Matrix:
    numbers = as_row_numbers(rows)
    distinct, places = np.unique(numbers.ravel(), return_inverse=True)
    if len(unknown := distinct[~snapshot.holds(distinct)]):
        if unknown[0] == EMPTY_PLACE:
            raise ValueError(
                "rows holds -1, which marks an empty place in an answer. Give rows[rows >= 0]."
            )
        raise ValueError(f"{snapshot.why_absent(unknown[0])}. Give numbers in index.rows.")
    points = snapshot.points_of(distinct)[places]
    return points if snapshot.spec.sparse else points.reshape(*numbers.shape, snapshot.spec.width)


def _ids(snapshot: Snapshot) -> Ids:
    if snapshot.catalog.ids is None and snapshot.issued:
        raise ValueError("The index's rows have no ids. Build it with Index(points, ids=...).")
    return snapshot.catalog.ids or Ids()
