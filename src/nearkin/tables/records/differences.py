"""Compare pairs of rows field by field, to tell a misspelling from a different thing.

Unit 12 is nearer to Unit 13 than to Unti 12, and a brother nearer than a misspelled twin entry. So
nearness only finds the pairs, and what differs in them decides.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin.forks import cached_property
from nearkin.tables.globe import EARTH_KM, unit_positions
from nearkin.tables.records import alignment
from nearkin.tables.records.alignment import CONFLICT, GAP, OTHER_NUMBER, SAME, SLIP, VARIANT, Words
from nearkin.tables.records.cells import Records
from nearkin.tables.records.fields import Field
from nearkin.tables.records.space import RecordSpace
from nearkin.tables.records.words import FILLERS, TITLES
from nearkin.text.terms import tokens_of

_MOST_WORDS = 100  # of a cell. Pairing takes time in the square of their number.
_ROMAN = r"^x{0,3}(?:ix|iv|v?i{0,3})$"
_CLOSE_SHARE = 0.05  # of an amount
_CLOSE_DAYS = 7
_LARGEST_COUNT = 1000
_SAME_PLACE_KM, _NEAR_PLACE_KM = 0.1, 1.0
_YEARS = 1500, 2100
_LARGEST_CODE = 1e15


@dataclass(frozen=True)
class Differences:
    """How pairs of rows differ. `outcomes` is (pairs, fields), of the values in `alignment`."""

    fields: Sequence[Field]
    outcomes: np.ndarray
    presumes_dates: bool = False  # A date that is lacking is taken to agree.

    def of_kind(self, *kinds: str) -> np.ndarray:
        return np.array([field.kind in kinds for field in self.fields])

    @cached_property
    def names(self) -> np.ndarray:
        return np.array([field.is_name for field in self.fields])

    @cached_property
    def agree(self) -> np.ndarray:
        """Marks the cells that speak for a pair."""
        return (self.outcomes != GAP) & (self.outcomes < CONFLICT)

    @cached_property
    def n_conflicts(self) -> np.ndarray:
        return np.count_nonzero(self.outcomes >= CONFLICT, axis=1)

    @cached_property
    def dates(self) -> np.ndarray:
        return np.array([field.is_date for field in self.fields])

    @cached_property
    def differ_in_identity(self) -> np.ndarray:
        """Mark the pairs with another name or number, like relatives and neighbours."""
        is_other = (self.outcomes == OTHER_NUMBER) | ((self.outcomes >= CONFLICT) & self.names)
        return is_other.any(axis=1)

    @cached_property
    def are_contrary(self) -> np.ndarray:
        """Relatives and neighbours seldom share a date, so with one they may be a mistake."""
        confirms = self.outcomes < CONFLICT if self.presumes_dates else self.agree
        return self.differ_in_identity & ~confirms[:, self.dates].any(axis=1)

    @cached_property
    def are_plausible(self) -> np.ndarray:
        """Mark the pairs that may be the same thing: they agree on far more than they dispute."""
        are_telling = [field.is_telling for field in self.fields]
        n_agreeing = np.count_nonzero(self.agree[:, are_telling], axis=1)
        is_named = self.agree[:, self.names].any(axis=1) | (n_agreeing >= 3)
        return is_named & (n_agreeing > 2 * self.n_conflicts) & ~self.are_contrary

    def without(self, fields: np.ndarray) -> "Differences":
        """Take the conflicts in the marked fields for gaps."""
        is_ignored = fields & (self.outcomes > VARIANT)
        return replace(self, outcomes=np.where(is_ignored, GAP, self.outcomes))


def compare(
    space: RecordSpace, records: Records, first: np.ndarray, second: np.ndarray
) -> Differences:
    """Compare these pairs of `records`, which need not be the space's own."""
    is_used = np.zeros(len(records), bool)
    is_used[first] = is_used[second] = True
    records = records.take(np.flatnonzero(is_used))
    places = is_used.cumsum() - 1
    first, second = places[first], places[second]
    outcomes = alignment.compare_words(_words(space, records), first, second)
    for at, field in enumerate(space.fields):
        if field.kind == "place":
            outcomes[:, at] = _of_places(records.values(field), first, second)
        elif field.kind == "number":
            values = records.values(field)[:, 0]
            are_years = space.records.numbers[field.name].drop_nans().is_between(*_YEARS).all()
            a, b = values[first], values[second]
            outcomes[:, at] = _of_numbers(field, a, b, outcomes[:, at], are_years)
        elif field.kind in ("label", "code"):  # These have no numbers that count something.
            np.minimum(outcomes[:, at], CONFLICT, out=outcomes[:, at])
    return Differences(space.fields, outcomes)


def _of_places(degrees: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    positions = EARTH_KM * unit_positions(degrees)
    km = np.linalg.norm(positions[first] - positions[second], axis=1)
    cases = [np.isnan(km), km <= _SAME_PLACE_KM, km <= _NEAR_PLACE_KM]
    return np.select(cases, [GAP, SAME, SLIP], CONFLICT)


def _of_numbers(
    field: Field, a: np.ndarray, b: np.ndarray, by_digits: np.ndarray, are_years: bool
) -> np.ndarray:
    """Small whole numbers and years count things, as flats, sizes and editions are counted."""
    larger = np.maximum(abs(a), abs(b))
    are_whole = (a == np.floor(a)) & (b == np.floor(b))
    are_counts = are_whole & ((larger < _LARGEST_COUNT) | are_years) & (not field.is_date)
    apart = abs(a / 2 - b / 2) * 2
    if field.is_date:
        are_close = apart <= _CLOSE_DAYS
        if field.counts_days:
            are_close |= _with_day_for_month(a) == b
    else:  # A whole number may be a postcode or the like, which is no amount.
        are_close = apart <= np.where(are_whole, _CLOSE_SHARE / 10, _CLOSE_SHARE) * larger
    cases = [np.isnan(larger), a == b, are_counts, are_close | (by_digits == SLIP)]
    return np.select(cases, [GAP, SAME, OTHER_NUMBER, SLIP], CONFLICT)


def _with_day_for_month(days: np.ndarray) -> np.ndarray:
    """Turn 4 March into 3 April. A date that cannot be turned gives NaN."""
    date = pl.lit(pl.Series(days, nan_to_null=True)).cast(pl.Int32, strict=False).cast(pl.Date)
    month = pl.when(date.dt.day() <= 12).then(date.dt.day())
    turned = pl.date(date.dt.year(), month, date.dt.month())
    return pl.select(turned.cast(pl.Int32).cast(pl.Float64)).to_series().to_numpy()


def _words(space: RecordSpace, records: Records) -> Words:
    cells = pl.concat([_cells(records, field).rename("") for field in space.fields])
    by_row = np.arange(len(cells)).reshape(len(space.fields), -1).T.ravel()
    split = cells.gather(by_row).fill_null("").str.split(" ").list.head(_MOST_WORDS)
    distinct, ids, cell_starts = tokens_of(split)
    n_fields = len(space.fields)
    field_of_cell = np.tile(np.arange(n_fields, dtype=np.int32), len(records))
    letters = np.frombuffer(distinct.str.join("").item().encode("utf-32-le"), np.uint32)
    is_text = [field.kind == "text" for field in space.fields]
    return Words(
        starts=cell_starts[::n_fields].copy(),
        ids=ids,
        columns=field_of_cell.repeat(np.diff(cell_starts)),
        fates=np.empty(len(ids), np.int8),
        letter_starts=np.append(0, distinct.str.len_chars().to_numpy().cumsum(dtype=np.int64)),
        letters=letters.copy(),
        kinds=_kinds(distinct),
        counts=space.word_counts(distinct).astype(np.int64),
        roles=np.array([_role(field) for field in space.fields], np.int64),
        pools=np.where(is_text, -1, np.arange(len(is_text))).astype(np.int64),
    )


def _cells(records: Records, field: Field) -> pl.Series:
    """Whole numbers and dates are spelled out, since their digits can be mistyped."""
    if field.kind == "text":  # A Han character says as much as a word.
        return records.folded(field).str.replace_all(r"\p{Han}", " $0 ")
    if field.kind in ("label", "code"):
        return records.folded(field)
    values = records.numbers[field.name]
    is_code = (values == values.floor()) & (values.abs() < _LARGEST_CODE)
    whole = values.set(~is_code, None).cast(pl.Int64)
    if field.counts_days:
        return whole.cast(pl.Date).dt.strftime("%Y%m%d")
    return whole.cast(pl.String)


def _kinds(words: pl.Series) -> np.ndarray:
    kinds = {
        alignment.DIGITS: words.str.contains(r"^\d+$"),
        alignment.NUMERAL: words.str.contains(rf"\d|{_ROMAN}") & (words.str.len_chars() > 1),
        alignment.FILLER: words.is_in(FILLERS),
        alignment.TITLE: words.is_in(TITLES),
    }
    cases = [marks.to_numpy() for marks in kinds.values()]
    return np.select(cases, list(kinds), alignment.PLAIN).astype(np.int8)


def _role(field: Field) -> int:
    if field.kind == "text":
        return alignment.NAME if field.is_name else alignment.TEXT
    return alignment.CODE if field.kind in ("code", "number") else alignment.EXACT
