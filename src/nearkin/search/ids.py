"""The user's own names for rows: whole numbers or text.

Ids are only ever appended, and a removed row keeps its id. So a row that a search has just
found can be named, whatever another thread has removed since.
"""

from collections.abc import Iterable
from itertools import pairwise
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearkin.forks import cached_property
from nearkin.search.numbering import Numbers, as_array, compact_numbers, numbers_at, places_among

_TEXT = np.dtype(object)
_HASHED_AT_ONCE = 2**16


class PackedTexts(NamedTuple):
    """Texts as they are in a file, decoded only when they are asked for."""

    utf8: np.ndarray
    starts: np.ndarray  # One more than there are texts.

    @property
    def dtype(self) -> np.dtype:
        return _TEXT

    @staticmethod
    def of(texts: Iterable[str]) -> "PackedTexts":
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        starts = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return PackedTexts(np.frombuffer(b"".join(encoded), np.uint8), starts)

    def take(self, places: np.ndarray) -> np.ndarray:
        spans = zip(self.starts[places].tolist(), self.starts[places + 1].tolist(), strict=True)
        utf8 = self.utf8.data
        texts = [str(utf8[first:last], errors="surrogatepass") for first, last in spans]
        return np.array(texts, _TEXT)


class IdRun:
    """The ids of some rows, which have these rising `numbers`."""

    def __init__(self, numbers: Numbers, values: np.ndarray | PackedTexts) -> None:
        self.numbers = numbers
        self.values = values

    def all_values(self) -> np.ndarray:
        return self.values.take(np.arange(len(self.numbers)))

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The ids' keys, rising, and the place of each."""
        count = len(self.numbers)
        edges = pairwise([*range(0, count, _HASHED_AT_ONCE), count])
        keys = np.concatenate([_keys(self.values.take(np.arange(*edge))) for edge in edges])
        places = keys.argsort(kind="stable")
        return keys[places], places

    def find(self, values: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The last row that has each id, or -1."""
        known_keys, places = self._sorted
        rows = np.full(len(values), -1)
        at = known_keys.searchsorted(keys, "right") - 1
        sought = (known_keys[at] == keys).nonzero()[0]
        while len(sought):  # Again only for different texts that have one key.
            candidates = places[at[sought]]
            equal = self.values.take(candidates) == values[sought]
            rows[sought[equal]] = numbers_at(self.numbers, candidates[equal])
            sought = sought[~equal]
            at[sought] -= 1
            sought = sought[(at[sought] >= 0) & (known_keys[at[sought]] == keys[sought])]
        return rows


class Ids(NamedTuple):
    """Runs with rising row numbers. Each is several times as long as the next, so they are few."""

    runs: tuple[IdRun, ...] = ()

    def checked(self, ids: ArrayLike) -> np.ndarray:
        """The ids in the type of those that are here already."""
        return _as_ids(ids, self.runs[0].values.dtype if self.runs else None)

    def with_added(self, values: np.ndarray, first_row: int) -> "Ids":
        kept = list(self.runs)
        run = IdRun(range(first_row, first_row + len(values)), values)
        while kept and len(kept[-1].numbers) < max(4 * len(run.numbers), 256):
            last = kept.pop()
            numbers = np.concatenate([as_array(last.numbers), as_array(run.numbers)])
            run = IdRun(compact_numbers(numbers), np.concatenate([last.all_values(), run.values]))
        return Ids((*kept, run))

    def of_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The id of each row, and whether it has one. If not, its place holds None or -1."""
        dtype = self.runs[0].values.dtype if self.runs else np.dtype(np.int64)
        values = np.full(len(rows), None if dtype == _TEXT else -1).astype(dtype, copy=False)
        found = np.zeros(len(rows), bool)
        for run in self.runs:
            places = places_among(run.numbers, rows)
            own = places >= 0
            values[own] = run.values.take(places[own])
            found |= own
        return values, found

    def last_rows(self, values: np.ndarray) -> np.ndarray:
        """The last row that was given each of these checked ids, or -1."""
        keys = _keys(values)
        rows = np.full(len(values), -1)
        for run in self.runs:
            np.maximum(rows, run.find(values, keys), out=rows)
        return rows


def first_repeat(values: np.ndarray) -> int | None:
    """The place of the first id that comes again later, if any does."""
    if len(values) < 2:
        return None
    last_places = IdRun(range(len(values)), values).find(values, _keys(values))
    repeated = np.flatnonzero(last_places != np.arange(len(values)))
    return int(repeated[0]) if len(repeated) else None


def _keys(values: np.ndarray) -> np.ndarray:
    """An int64 for each id, to sort them by. Those of text hold in this process alone."""
    if values.dtype == _TEXT:
        return np.fromiter(map(hash, values), np.int64, len(values))
    return values.view(np.int64)


def _as_ids(ids: ArrayLike, dtype: np.dtype | None) -> np.ndarray:
    """A copy as int64, uint64 or Python strings: as `dtype`, if that is given."""
    # Left to itself, NumPy turns a list of mixed kinds into text, and large numbers into floats.
    given = np.asarray(ids) if hasattr(ids, "__array__") else np.array(ids, object)
    if isinstance(ids, np.ma.MaskedArray):  # As `ids_of` gives for empty places.
        given = np.array(ids.tolist(), object)
    if not given.size:
        return given.astype(np.int64 if dtype is None else dtype)
    kinds = set(map(type, given.flat)) if given.dtype.kind in "OT" else {given.dtype.type}
    is_text = all(issubclass(kind, str) for kind in kinds)
    if not is_text and not all(issubclass(kind, Integral) and kind is not bool for kind in kinds):
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(
            f"ids holds values of type {names}. Give whole numbers alone or text alone, with "
            "none missing."
        )
    if dtype is not None and is_text != (dtype == _TEXT):
        kind = "text" if dtype == _TEXT else "whole numbers"
        raise ValueError(f"ids holds {given.item(0)!r}, but the index's are {kind}. Give {kind}.")
    return given.astype(_TEXT) if is_text else _as_whole_numbers(given, dtype)


def _as_whole_numbers(given: np.ndarray, dtype: np.dtype | None) -> np.ndarray:
    least, most = int(given.min()), int(given.max())
    if dtype is None:
        unsigned = given.dtype == np.uint64 or most >= 2**63
        dtype = np.dtype(np.uint64 if unsigned else np.int64)
    limits = np.iinfo(dtype)
    if least < limits.min or most > limits.max:
        raise ValueError(
            f"ids holds {least if least < limits.min else most}, which does not fit {dtype}, the "
            "type of this index's ids. Give them all in one 64-bit type, or as text."
        )
    return given.astype(dtype)
