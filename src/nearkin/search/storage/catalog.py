"""An index's catalog as plain data, for its file and its pickle. Removed rows leave no trace."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nearkin.search.ids import IdRun, Ids, PackedTexts
from nearkin.search.inputs import common_type
from nearkin.search.kernels.rows import STORED_TYPES
from nearkin.search.numbering import Numbers
from nearkin.search.segments.catalog import Catalog
from nearkin.search.storage.checks import flat, require


def describe_catalog(catalog: Catalog, rows: Callable[[], np.ndarray]) -> dict[str, Any]:
    """`rows` gives the numbers of the rows that are saved, which only ids need."""
    ids: Any = None
    if catalog.ids is not None:
        ids, _ = catalog.ids.of_rows(rows())
        if ids.dtype == object:
            ids = PackedTexts.of(ids)._asdict()
    columns = catalog.columns and list(catalog.columns)
    return {"ids": ids, "columns": columns, "type": catalog.stored_type.name}


def restore_catalog(
    saved: dict[str, Any], numbers: Sequence[Numbers], row_types: Sequence[np.dtype]
) -> Catalog:
    """The catalog of parts with these row numbers and types. Release 0.1.0 saved it empty."""
    types = [np.dtype(saved["type"]), *row_types] if saved else row_types or STORED_TYPES[:1]
    columns = saved.get("columns")
    require(all(one in STORED_TYPES for one in types), "rows")
    require(columns is None or {type(name) for name in columns} == {str}, "columns")
    ids = None if saved.get("ids") is None else _restore_ids(saved["ids"], numbers)
    return Catalog.new(ids, columns and tuple(columns), common_type(*types))


def _restore_ids(saved: Any, numbers: Sequence[Numbers]) -> Ids:
    """A run for each part, which reads the saved arrays in place."""
    edges = np.cumsum([0, *map(len, numbers)])
    spans = list(zip(numbers, edges[:-1], edges[1:], strict=True))
    if not isinstance(saved, dict):
        values = flat(saved, "u8" if saved.dtype == "u8" else "i8", edges[-1])
        return Ids(tuple(IdRun(own, values[first:last]) for own, first, last in spans))
    utf8 = flat(saved["utf8"], "u1")
    starts = flat(saved["starts"], "i8", edges[-1] + 1)
    require(starts[0] == 0 and starts[-1] == len(utf8), "ids")
    require(starts[1:] >= starts[:-1], "ids")
    runs = (IdRun(own, PackedTexts(utf8, starts[first : last + 1])) for own, first, last in spans)
    return Ids(tuple(runs))
