"""Take new rows into an index: their columns, their type and their ids."""

import numpy as np
from numpy.typing import ArrayLike

from nearkin.search import frames, inputs
from nearkin.search.arrays import Matrix
from nearkin.search.ids import Ids, first_repeat
from nearkin.search.runtime.threads import Threads
from nearkin.search.segments.catalog import Catalog
from nearkin.search.segments.snapshot import Snapshot


def first_catalog(points: object, matrix: Matrix, ids: ArrayLike | None) -> Catalog:
    """The catalog of an index that is built from `matrix`, which the user gave as `points`."""
    known = None
    if ids is not None:
        values = _checked_ids(Ids(), ids, matrix.shape[0])
        known = Ids().with_added(values, 0) if len(values) else Ids()
    return Catalog.new(known, frames.column_names(points), inputs.stored_type_of(matrix))


def with_new_rows(
    snapshot: Snapshot, points: object, ids: ArrayLike | None, threads: Threads
) -> Snapshot:
    spec, catalog = snapshot.spec, snapshot.catalog
    matrix = snapshot.as_queries(points, "points")
    known = _with_new_ids(snapshot, ids, matrix.shape[0])
    if not matrix.shape[0]:
        return snapshot
    matrix = spec.checked(matrix)
    if not spec.sparse:
        untyped = isinstance(points, list | tuple)
        matrix = inputs.narrowed(matrix, catalog.stored_type, rounds=untyped)
    stored_type = inputs.common_type(catalog.stored_type, matrix.dtype)
    columns = catalog.columns
    if not snapshot.issued:  # The first rows may name the columns that an empty array did not.
        columns = columns or frames.column_names(points)
    catalog.issued_before.append(snapshot.issued)
    catalog = Catalog(known, columns, stored_type, catalog.issued_before)
    return snapshot.with_added(matrix, catalog, threads)


def _with_new_ids(snapshot: Snapshot, ids: ArrayLike | None, count: int) -> Ids | None:
    known = snapshot.catalog.ids
    if ids is None:
        if known is not None and count:
            raise ValueError("The index's rows have ids, so new ones need them too. Give ids=.")
        return known
    if known is None and snapshot.issued:
        raise ValueError(
            "The index's rows have no ids, so new ones can have none. Leave ids out, or build "
            "the index with Index(points, ids=...)."
        )
    known = known or Ids()
    values = _checked_ids(known, ids, count)
    rows = known.last_rows(values)
    if rows.max(initial=-1) >= 0 and (taken := snapshot.holds(rows)).any():
        place = taken.argmax()
        raise ValueError(
            f"Row {rows[place]} has the id {values.item(place)!r} already, so none was added. To "
            "replace that row, remove it first."
        )
    return known.with_added(values, snapshot.issued) if count else known


def _checked_ids(known: Ids, ids: ArrayLike, count: int) -> np.ndarray:
    values = np.atleast_1d(known.checked(ids))
    if values.shape != (count,):
        raise ValueError(f"ids has shape {values.shape}. Give one for each of the {count} rows.")
    if (place := first_repeat(values)) is not None:
        raise ValueError(f"ids holds {values.item(place)!r} twice. Give each row an id of its own.")
    return values
