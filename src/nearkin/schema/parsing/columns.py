"""Give each column of text its type, from all of its cells."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import cast

import polars as pl

from nearkin.messages import listing, option, remark
from nearkin.schema.columns import (
    COMPOSITE_KINDS,
    GAP_LABEL,
    Column,
    Kind,
    Schema,
    kind_of,
    label_text,
)
from nearkin.schema.parsing import centuries, dates, labels, numbers
from nearkin.schema.parsing.body import Body
from nearkin.schema.parsing.conventions import (
    Convention,
    TwoReadings,
    likely_decimal_mark,
    settle_dates,
    settle_numbers,
)
from nearkin.schema.parsing.labels import NUMBER_GAPS, TEXT_GAPS
from nearkin.schema.parsing.lists import WRITTEN_VECTOR
from nearkin.schema.parsing.strays import Strays, remark_on_unread_values

IsUnused = Callable[[str], bool]  # a fault in such a column leaves it as text

_GLIMPSE = 20  # cells
_LONG_VECTOR = 100  # characters
# How a column's text is read, where that is not by the kind of the same name.
_READ_AS = {
    "time": "date",
    "ordered": "labels",
    "empty": None,
    "other": None,
    "words": "labels",
    "tags": "labels",
    "embedding": "text",
}


def _expand(cells: pl.Series, distinct: pl.Series, values: pl.Series) -> pl.Series:
    """Give every cell the value that was read for its spelling."""
    if distinct.is_empty():
        return cells.clear(len(cells)).cast(values.dtype)
    return cells.replace_strict(distinct, values, default=None, return_dtype=values.dtype)


def _fullest(readings: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """Keep the conventions under which the most cells can be read."""
    fewest = min(values.null_count() for values in readings.values())
    return {way: values for way, values in readings.items() if values.null_count() == fewest}


def _are_mostly_words(cells: pl.Series, distinct: pl.Series) -> bool:
    """Spare a long column of names, of which a few start with a digit, the parsing of each."""
    if len(distinct) < 1000:
        return False
    sample = cells.sample(1000, seed=0)
    has_digit = sample.filter(sample.is_in(distinct.implode())).str.contains(r"\d")
    return len(has_digit) >= 500 and has_digit.sum() < 0.4 * len(has_digit)


def _agree(readings: dict[str, pl.Series]) -> bool:
    first, *others = readings.values()
    return all(map(first.equals, others))


def _are_long_vectors(cells: pl.Series) -> bool:
    first = cells[cells.is_not_null().arg_max() or 0]  # One cell rules most columns out.
    return len(first) > _LONG_VECTOR and cells.head(_GLIMPSE).str.contains(WRITTEN_VECTOR).all()


class ColumnReader:
    """Types the columns of one body."""

    def __init__(
        self,
        body: Body,
        *,
        like: Schema | None = None,
        decimal: str | None = None,
        dates: str | None = None,
        fallback_decimal: str | None = None,
        separator: str | None = None,
    ) -> None:
        """`like` describes the training table, if these are new rows.

        `decimal` and `dates` are what the user states. The conventions of `like`, and
        `fallback_decimal`, count only where the cells show none.
        """
        self.body = body
        self.like = like
        self.decimal = Convention(decimal, like.decimal if like else fallback_decimal)
        self.order = Convention(dates, like.dates if like else None)
        self.separator = separator
        self.plain = numbers.plain_columns(body.cells.select(pl.col(pl.String)))
        self.words: dict[str, dict[bool, str]] = {}  # for true and false
        self.zeros: dict[str, str] = {}  # words for 0
        self.units: dict[str, str] = {}
        self.markers: dict[str, list[str]] = {}  # words that were taken for gaps
        self.mixed: set[str] = set()  # columns of values and words, which had their remark

    def read(
        self, kinds: Mapping[str, str] = {}, is_unused: IsUnused = lambda name: False
    ) -> tuple[pl.DataFrame, Schema]:
        """Type every column. A fault in an unused one leaves it as text instead of stopping."""

        def attempt(
            cells: pl.Series, step: Callable[[], pl.Series | TwoReadings]
        ) -> pl.Series | TwoReadings:
            try:
                return step()
            except ValueError:
                if not is_unused(cells.name):
                    raise
                return self._labels(cells.cast(pl.String))

        first = [attempt(c, partial(self._column, c, kinds.get(c.name))) for c in self.body.cells]
        columns = {
            name: attempt(c.cells, partial(self._settle, c, kinds.get(name)))
            if isinstance(c, TwoReadings)
            else c
            for name, c in zip(self.body.cells.columns, first, strict=True)
        }
        frame = pl.DataFrame(columns)
        described = {c.name: self._described(c, kinds.get(c.name)) for c in frame.iter_columns()}
        return frame, Schema(described, self.decimal.chosen(), self.order.chosen())

    def _described(self, cells: pl.Series, stated: str | None) -> Column:
        name = cells.name
        column = replace(Column.of(cells), gaps=tuple(self.markers.get(name, ())))
        if stated == "text" and column.kind == "labels":
            return replace(column, kind="text")
        if stated in ("words", "tags") and column.kind != "empty":
            return replace(column, kind=cast(Kind, stated))
        if column.kind == "date":
            return replace(column, pivot=centuries.pivot_around(cells))
        if name in self.words:
            return replace(column, words=self.words[name])
        if name in self.zeros or name in self.units:
            return replace(column, zero=self.zeros.get(name), unit=self.units.get(name))
        return column

    def _trained(self, name: str) -> Column | None:
        column = self.like.columns.get(name) if self.like else None
        return None if column is None or column.kind == "empty" else column

    def _column(self, cells: pl.Series, kind: str | None) -> pl.Series | TwoReadings:
        if kind is None and (trained := self._trained(cells.name)) is not None:
            kind = trained.kind
        kind = None if kind is None else _READ_AS.get(kind, kind)
        if cells.dtype != pl.String:
            own = kind_of(cells.dtype)
            if kind is None or kind == _READ_AS.get(own, own) or own == "other":
                return cells
            self.body.numeric = {*self.body.numeric, cells.name}
            cells = label_text(cells) if cells.dtype == pl.Duration else cells.cast(pl.String)
        if kind == "text":
            return labels.unguarded(cells)
        if kind in ("labels", "category"):
            return self._labels(cells).cast(pl.Categorical if kind == "category" else pl.String)
        if kind is None and cells.null_count() == len(cells):
            return cells
        if kind is None and _are_long_vectors(cells):
            return labels.blanked(cells, cells.is_in(list(TEXT_GAPS)))  # No spellings to merge.
        if kind is None and self._names_rows(cells):
            return self._labels(cells)
        if kind in (None, "number") and (plain := self._plain_numbers(cells, kind)) is not None:
            return self._with_zeros(cells, plain)
        distinct = cells.drop_nulls().unique(maintain_order=True)
        if kind == "flag" or (kind is None and labels.are_flags(distinct)):
            return self._flags(cells, distinct)
        if kind == "number" and labels.are_flags(distinct):
            return self._flags(cells, distinct).cast(pl.Int64)
        if kind is None and distinct.str.contains(numbers.FLAGGED_GAP).all():
            return cells.clear(len(cells)).cast(pl.Float64)
        distinct = distinct.filter(~distinct.str.to_lowercase().is_in(list(NUMBER_GAPS)))
        if kind is None and not distinct.head(1000).str.contains(r"\d").any():
            return self._labels(cells)
        for reader, name in ((self._numbers, "number"), (self._dates, "date")):
            if kind in (None, name) and (values := reader(cells, distinct, kind)) is not None:
                return values
        if cells.name not in self.mixed:
            remark_on_unread_values(cells)
        return self._labels(cells)

    def _names_rows(self, cells: pl.Series) -> bool:
        """Tell an identifier that looks like dates or fractions, which models would measure."""
        if cells.name and not cells.name.endswith("_id"):
            return False
        if plain := self.plain.get(cells.name):
            looks_measured = (plain.values != plain.values.floor()).any()
        else:
            looks_measured = dates.has_dates(cells.drop_nulls().head(1), ["dmy", "mdy"])
        return looks_measured and 2 * cells.drop_nulls().n_unique() > len(cells)

    def _plain_numbers(self, cells: pl.Series, kind: str | None) -> pl.Series | None:
        if (plain := self.plain.get(cells.name)) is None:
            return None
        values = plain.values
        if values.null_count() == len(values):
            return values.cast(pl.Float64) if kind else None
        if kind is None and plain.are_codes:
            remark(
                f"Kept {cells.name!r} as text, as its digits look like codes. "
                f"If they are amounts, use {option('types', 'number', column=cells.name)}."
            )
            return self._labels(cells)
        if values.dtype.is_float() and cells.name not in self.body.numeric:
            if plain.may_be_grouped:
                return None
            self.decimal.shown.add(".")
        return values

    def _numbers(
        self, cells: pl.Series, distinct: pl.Series, kind: str | None
    ) -> pl.Series | TwoReadings | None:
        name = cells.name
        if kind is None and not distinct.head(1000).str.contains(r"^\W*[A-Z]{0,2}\W*\d").any():
            return None
        if kind is None and _are_mostly_words(cells, distinct):
            return None
        trained = self._trained(name)
        known_unit = trained.unit if trained else None
        spelled = numbers.strip_signs(distinct, are_numbers=kind is not None, known_unit=known_unit)
        distinct = distinct.filter(spelled.digits.is_not_null())
        digits = spelled.digits.drop_nulls()
        stated = "." if name in self.body.numeric else self.decimal.stated
        readings = _fullest({mark: numbers.parse_marked(digits, mark) for mark in stated or ".,"})
        mark, values = next(iter(readings.items()))
        if values.has_nulls():
            is_worded = bool(spelled.unit or spelled.abbreviated)  # as in "10+ years"
            self._report_strays(cells, distinct, values, "number", kind, may_be_labels=is_worded)
            if words := self.markers.get(name):
                return self._column(labels.blanked(cells, cells.is_in(words)), kind)
            return None
        if kind is None and distinct.str.contains(numbers.TELEPHONE).any():
            return None
        self._report_signs(name, spelled)
        if len(readings) == 1:
            self.decimal.shown.add(mark)
        if _agree(readings) or spelled.currencies in (["$"], ["£"]):
            return self._with_zeros(cells, _expand(cells, distinct, values))
        if likely := likely_decimal_mark(digits, self.separator):
            self.decimal.likely.add(likely)
        return TwoReadings(
            cells, {m: _expand(cells, distinct, v) for m, v in readings.items()}, likely
        )

    def _report_signs(self, name: str, spelled: numbers.Spelled) -> None:
        if len(spelled.currencies) > 1:
            raise ValueError(
                f"Column {name!r} mixes the currencies {listing(spelled.currencies)}. Convert "
                f"them to one, or use {option('types', 'text', column=name)}."
            )
        self._note_unit(name, spelled.unit or next(iter(spelled.currencies), None))
        changes = {
            f"without their {spelled.unit!r}": spelled.unit,
            f"written out, from cells such as {spelled.abbreviated!r}": spelled.abbreviated,
            f"without the marks in cells such as {spelled.footnoted!r}": spelled.footnoted,
        }
        if made := [change for change, example in changes.items() if example]:
            remark(
                f"Read {name!r} as numbers {' and '.join(made)}. "
                f"To keep them as labels, use {option('types', 'category', column=name)}."
            )
        if spelled.some_percent:
            remark(f"Only some cells of {name!r} have a percent sign; 5% was read as 5.")

    def _with_zeros(self, cells: pl.Series, values: pl.Series) -> pl.Series:
        """Read "none" as 0 among counts that have no other zero. Elsewhere it is a gap."""
        if values.null_count() == cells.null_count() or not values.dtype.is_numeric():
            return values
        name = cells.name
        unread = cells.filter(values.is_null()).drop_nulls().unique(maintain_order=True)
        nothings = unread.filter(unread.str.to_lowercase().is_in(["none", "nil"])).to_list()
        if not nothings:
            return values
        is_whole = values.dtype.is_integer()
        are_counts = is_whole and (values > 0).all() and (values < 10).any()
        trained = self._trained(name)
        zeros = [word for word in nothings if word != "None"]  # which is how Python writes a gap
        if zeros and (are_counts or (trained and trained.zero)):
            self.zeros[name] = zeros[0]
            remark(
                f"Read {zeros[0]!r} in {name!r} as 0. To make it a gap, use "
                f"{option('na', zeros[0], column=name)}."
            )
            return values.set(cells.is_in(zeros).fill_null(False), 0)
        if zeros or are_counts:
            remark(f"Read {nothings[0]!r} in {name!r} as a gap. If it means 0, write that.")
        return values

    def _note_unit(self, name: str, unit: str | None) -> None:
        if unit is None:
            return
        self.units[name] = unit
        trained = self._trained(name)
        if trained and trained.unit and numbers.unit_key(trained.unit) != numbers.unit_key(unit):
            raise ValueError(
                f"Column {name!r} was in {trained.unit!r} in training, but the new rows are in "
                f"{unit!r}. Convert them."
            )

    def _dates(
        self, cells: pl.Series, distinct: pl.Series, kind: str | None
    ) -> pl.Series | TwoReadings | None:
        name = cells.name
        orders = [self.order.stated] if self.order.stated else ["dmy", "mdy"]
        if kind is None and (
            not dates.has_dates(distinct.head(100), orders) or dates.are_spans_of_years(distinct)
        ):
            return None
        if not distinct.str.contains(r"(?:^| )[0-9]{1,2}[-/.][0-9]{1,2}[-/.]").any():
            orders = orders[:1]
        years = dates.two_digit_years(distinct)
        trained = self._trained(name)
        if trained is None:
            pivot = centuries.pivot_for(years, name)
        else:
            pivot = centuries.USUAL_PIVOT if trained.pivot is None else trained.pivot
        readings = _fullest({order: dates.parse_dates(distinct, order, pivot) for order in orders})
        order, values = next(iter(readings.items()))
        if values.has_nulls() and values.dtype == pl.Time and kind is None:
            return None  # minutes and seconds, as in 34:12
        if values.has_nulls():
            are_months = values.dtype == pl.Date and (values.dt.day() == 1).all()
            self._report_strays(cells, distinct, values, "date", kind, may_be_labels=are_months)
            return None

        if doubtful := [year for year in years if centuries.is_in_doubt(year, pivot)]:
            full = doubtful[0] + (1900 if doubtful[0] >= pivot else 2000)
            remark(f"Read the year {doubtful[0]:02} in {name!r} as {full}. Four digits settle it.")
        if (
            getattr(values.dtype, "time_zone", None)
            and not (zoned := dates.have_zones(distinct)).all()
        ):
            remark(
                f"Only some times in {name!r} have a time zone. The others, such as "
                f"{distinct.filter(~zoned)[0]!r}, were read as UTC. Give them their zone."
            )
        if len(readings) < len(orders):
            self.order.shown.add(order)
        if _agree(readings):
            return _expand(cells, distinct, values)
        return TwoReadings(cells, {o: _expand(cells, distinct, v) for o, v in readings.items()})

    def _report_strays(
        self,
        cells: pl.Series,
        distinct: pl.Series,
        values: pl.Series,
        tried: str,
        kind: str | None,
        *,
        may_be_labels: bool = False,
    ) -> None:
        """Stop at a few strays among values. Return if they are gaps, or the column is words."""
        is_stray = values.is_null()
        strays = Strays(cells, distinct.filter(is_stray), distinct.filter(~is_stray), tried)
        if kind is None and strays.share() > 0.5:
            return
        if kind is None and (may_be_labels or strays.are_labels()):
            strays.remark_on_labels()
            self.mixed.add(cells.name)
            return
        if kind is None and tried == "number" and strays.are_markers():
            strays.remark_on_markers()
            self.markers[cells.name] = strays.spellings.to_list()
            return
        is_trained = self._trained(cells.name) is not None
        raise strays.error(self.body, is_trained=is_trained, may_be_labels=kind is None)

    def _settle(self, column: TwoReadings, kind: str | None) -> pl.Series:
        if "dmy" in column.by_convention:
            may_stay_text = kind is None and self._trained(column.cells.name) is None
            return settle_dates(column, self.order.chosen(), self.body, may_stay_text=may_stay_text)
        values = settle_numbers(column, self.decimal.chosen(), self.separator, self.body)
        return self._with_zeros(column.cells, values)

    def _flags(self, cells: pl.Series, distinct: pl.Series) -> pl.Series:
        truth, is_gap = labels.parse_flags(distinct)
        if not (truth.is_not_null() | is_gap).all():
            known = ~is_gap
            self._report_strays(
                cells, distinct.filter(known), truth.filter(known), "true/false value", "flag"
            )
        if unusual := [word for word in distinct.filter(is_gap) if word not in TEXT_GAPS]:
            remark(
                f"Read {listing(unusual)} in the true/false column {cells.name!r} as a gap. "
                f"To keep it as a label, use {option('types', 'category', column=cells.name)}."
            )
        first_spellings = zip(truth.reverse(), distinct.reverse(), strict=True)
        self.words[cells.name] = {flag: word for flag, word in first_spellings if flag is not None}
        return _expand(cells, distinct, truth)

    def _labels(self, cells: pl.Series) -> pl.Series:
        name, trained = cells.name, self._trained(cells.name)
        # The matrix finds words and tags among the training cells, which may be many and long.
        known = trained.labels if trained and trained.kind not in COMPOSITE_KINDS else None
        known = None if known is None else known.filter(known != GAP_LABEL)
        distinct = cells.drop_nulls().unique()
        gaps = labels.text_gaps(distinct, known)
        if "NA" not in gaps:
            remark(
                f"Kept 'NA' as a code in {name!r}, like the other codes. "
                f"To make it a gap, use {option('na', 'NA', column=name)}."
            )
        elif known is None and labels.may_have_na_code(distinct) and not self._has_na_in_numbers():
            remark(
                f"Read 'NA' in {name!r} as a gap. If it is a code like the others, use "
                f"{option('types', 'text', column=name)}."
            )
        if not labels.tidied(distinct, gaps).equals(distinct):
            cells = labels.tidied(cells, gaps)
            distinct = cells.drop_nulls().unique()
        if self.like is None:
            changes = labels.commonest_spellings(cells, distinct)
        else:  # each by itself, so that a row reads the same whatever rows come with it
            changes = {} if known is None else labels.known_spellings(cells, known)
        if changes:
            old, new = next(iter(changes.items()))
            remark(
                f"Merged spellings in {name!r}, such as {old!r} into {new!r}. "
                f"To keep them apart, use {option('types', 'text', column=name)}."
            )
            cells = cells.replace(changes)
        return cells

    def _has_na_in_numbers(self) -> bool:
        numeric = (name for name, plain in self.plain.items() if plain.values.count())
        return any((self.body.cells[name] == "NA").any() for name in numeric)
