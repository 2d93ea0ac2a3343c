"""Give each column of text its type, from all of its cells.

A column that can be read in two ways borrows the convention that the other columns show.
Where they show none, the user is asked.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from nearkin.messages import listing, option, remark
from nearkin.schema.columns import GAP_LABEL, Column, Schema, kind_of
from nearkin.schema.parsing import labels, numbers
from nearkin.schema.parsing.body import Body
from nearkin.schema.parsing.dates import parse_dates
from nearkin.schema.parsing.labels import NUMBER_GAPS, TEXT_GAPS, blanked

IsUnused = Callable[[str], bool]  # a fault in such a column leaves it as text

# How a column's text is read, where that is not by the kind of the same name.
_READ_AS = {"time": "date", "ordered": "labels", "empty": None, "other": None}


@dataclass
class _TwoReadings:
    """A column whose values depend on a convention."""

    cells: pl.Series
    by_convention: dict[str, pl.Series]


def _expand(cells: pl.Series, distinct: pl.Series, values: pl.Series) -> pl.Series:
    """Give every cell the value that was read for its spelling."""
    if distinct.is_empty():
        return cells.clear(len(cells)).cast(values.dtype)
    return cells.replace_strict(distinct, values, default=None, return_dtype=values.dtype)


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
        self.decimal = decimal
        self.dates = dates
        self.fallback_decimal = like.decimal if like else fallback_decimal
        self.separator = separator
        self.plain = numbers.plain_columns(body.cells.select(pl.col(pl.String)))
        self.decimals: set[str] = set()
        self.orders: set[str] = set()
        self.flag_words: dict[str, dict[bool, str]] = {}
        self.units: dict[str, str] = {}

    def read(
        self, kinds: Mapping[str, str] = {}, is_unused: IsUnused = lambda name: False
    ) -> tuple[pl.DataFrame, Schema]:
        """Type every column. A fault in an unused one leaves it as text instead of stopping."""

        def attempt(
            cells: pl.Series, step: Callable[[], pl.Series | _TwoReadings]
        ) -> pl.Series | _TwoReadings:
            try:
                return step()
            except ValueError:
                if not is_unused(cells.name):
                    raise
                return self._labels(cells.cast(pl.String))

        first = [attempt(c, partial(self._column, c, kinds.get(c.name))) for c in self.body.cells]
        decimal = self._convention(self.decimal, self.decimals, self.fallback_decimal)
        order = self._convention(self.dates, self.orders, self.like.dates if self.like else None)
        columns = {
            name: attempt(c.cells, partial(self._settle, c, decimal, order, kinds.get(name)))
            if isinstance(c, _TwoReadings)
            else c
            for name, c in zip(self.body.cells.columns, first, strict=True)
        }
        frame = pl.DataFrame(columns)
        described = {c.name: self._described(c, kinds.get(c.name)) for c in frame.iter_columns()}
        return frame, Schema(described, decimal, order)

    def _described(self, cells: pl.Series, stated: str | None) -> Column:
        column, name = Column.of(cells), cells.name
        if stated == "text" and column.kind == "labels":
            return replace(column, kind="text")
        if name in self.flag_words or name in self.units:
            return replace(column, words=self.flag_words.get(name, {}), unit=self.units.get(name))
        return column

    @staticmethod
    def _convention(stated: str | None, shown: set[str], inherited: str | None) -> str | None:
        return stated or (inherited if not shown else min(shown) if len(shown) == 1 else None)

    def _trained(self, name: str) -> Column | None:
        column = self.like.columns.get(name) if self.like else None
        return None if column is None or column.kind == "empty" else column

    def _column(self, cells: pl.Series, kind: str | None) -> pl.Series | _TwoReadings:
        if kind is None and (trained := self._trained(cells.name)) is not None:
            kind = _READ_AS.get(trained.kind, trained.kind)
        if cells.dtype != pl.String:
            own = kind_of(cells.dtype)
            if kind is None or kind == _READ_AS.get(own, own) or own == "other":
                return cells
            self.body.numeric = {*self.body.numeric, cells.name}
            cells = cells.cast(pl.String)
        if kind == "text":
            return labels.unguarded(cells)
        if kind in ("labels", "category"):
            return self._labels(cells).cast(pl.Categorical if kind == "category" else pl.String)
        if kind is None and cells.null_count() == len(cells):
            return cells
        if kind in (None, "number") and (plain := self._plain_numbers(cells, kind)) is not None:
            return plain
        distinct = cells.drop_nulls().unique(maintain_order=True)
        if kind == "flag" or (kind is None and labels.are_flags(distinct)):
            return self._flags(cells, distinct)
        if kind == "number" and labels.are_flags(distinct):
            return self._flags(cells, distinct).cast(pl.Int64)
        distinct = distinct.filter(~distinct.str.to_lowercase().is_in(list(NUMBER_GAPS)))
        if kind is None and not distinct.head(1000).str.contains(r"\d").any():
            return self._labels(cells)
        for reader, name in ((self._numbers, "number"), (self._dates, "date")):
            if kind in (None, name) and (values := reader(cells, distinct, kind)) is not None:
                return values
        return self._labels(cells)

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
            self.decimals.add(".")
        return values

    def _numbers(
        self, cells: pl.Series, distinct: pl.Series, kind: str | None
    ) -> pl.Series | _TwoReadings | None:
        name = cells.name
        if kind is None and not distinct.head(1000).str.contains(r"^\W*[A-Z]{0,2}\W*\d").any():
            return None
        spelled = numbers.strip_signs(distinct)
        stated = "." if name in self.body.numeric else self.decimal
        readings = {mark: numbers.parse_marked(spelled.digits, mark) for mark in stated or ".,"}
        fewest = min(values.null_count() for values in readings.values())
        readings = {mark: v for mark, v in readings.items() if v.null_count() == fewest}
        mark, values = next(iter(readings.items()))
        if fewest:
            self._report_strays(cells, distinct, values, "number", kind)
            return None
        if kind is None and spelled.digits.str.contains("^0[0-9 ]+$").any():  # telephone numbers
            return None
        if len(spelled.currencies) > 1:
            raise ValueError(
                f"Column {name!r} mixes the currencies {listing(spelled.currencies)}. Convert "
                f"them to one, or use {option('types', 'text', column=name)}."
            )
        self._note_unit(name, spelled.unit or next(iter(spelled.currencies), None))
        if spelled.unit:
            remark(
                f"Read {name!r} as numbers without their {spelled.unit!r}. "
                f"{option('types', 'category', column=name)} keeps them as labels."
            )
        if spelled.some_percent:
            remark(f"Only some cells of {name!r} have a percent sign; 5% was read as 5.")
        if len(readings) == 1:
            self.decimals.add(mark)
        elif not readings["."].equals(readings[","]) and spelled.currencies not in (["$"], ["£"]):
            return _TwoReadings(
                cells, {m: _expand(cells, distinct, v) for m, v in readings.items()}
            )
        return _expand(cells, distinct, values)

    def _note_unit(self, name: str, unit: str | None) -> None:
        if unit is None:
            return
        self.units[name] = unit
        trained = self._trained(name)
        if trained and trained.unit and trained.unit.rstrip("s") != unit.rstrip("s"):
            raise ValueError(
                f"Column {name!r} was in {trained.unit!r} in training, but the new rows are in "
                f"{unit!r}. Convert them."
            )

    def _dates(
        self, cells: pl.Series, distinct: pl.Series, kind: str | None
    ) -> pl.Series | _TwoReadings | None:
        head = distinct.head(100)
        orders = [self.dates] if self.dates else ["dmy", "mdy"]
        if kind is None and all(parse_dates(head, order).is_null().all() for order in orders):
            return None
        if not distinct.str.contains(r"(?:^| )[0-9]{1,2}[-/.][0-9]{1,2}[-/.]").any():
            orders = orders[:1]
        readings = {order: parse_dates(distinct, order) for order in orders}
        fewest = min(values.null_count() for values in readings.values())
        best = {order: v for order, v in readings.items() if v.null_count() == fewest}
        order, values = next(iter(best.items()))
        if fewest and values.dtype == pl.Time and kind is None:  # minutes and seconds, as in 34:12
            return None
        if fewest:
            self._report_strays(cells, distinct, values, "date", kind)
            return None
        if len(best) < len(readings):
            self.orders.add(order)
        elif len(best) > 1 and not best["dmy"].equals(best["mdy"]):
            return _TwoReadings(cells, {o: _expand(cells, distinct, v) for o, v in best.items()})
        return _expand(cells, distinct, values)

    def _report_strays(
        self, cells: pl.Series, distinct: pl.Series, values: pl.Series, tried: str, kind: str | None
    ) -> None:
        """Stop at a few strays among values; return only if the column is words after all."""
        name, strays = cells.name, distinct.filter(values.is_null())
        is_stray = cells.is_in(strays.implode())
        n_strays = int(is_stray.sum())
        share = n_strays / int(cells.is_in(distinct.implode()).sum())
        as_labels = option("types", "category", column=name)
        if kind is None and share > 0.5:
            return
        # Grades such as 1, 2, 3+ and codes such as ticket numbers are labels.
        graded = len(distinct) <= 10 and n_strays >= 3
        if kind is None and share > 0.05 and (graded or len(strays) > 3):
            remark(
                f"Read {name!r} as text, as it mixes {tried}s with {listing(strays[:3])}. If "
                f"those are gaps, name them, as in {option('na', strays[0], column=name)}."
            )
            return
        more = f" (nor is {strays[1]!r})" if len(strays) > 1 else ""
        remedy = f", or {as_labels} if the column holds labels" if kind is None else ""
        held = f"held {tried}s in training" if self._trained(name) else f"holds {tried}s"
        raise ValueError(
            f"Column {name!r} {held}, but {strays[0]!r} at "
            f"{self.body.place(is_stray.arg_true()[0], name)} is not one{more}. Correct it, or use "
            f"{option('na', strays[0], column=name)} if it is a gap{remedy}."
        )

    def _settle(
        self, column: _TwoReadings, decimal: str | None, order: str | None, kind: str | None
    ) -> pl.Series:
        cells, readings = column.cells, column.by_convention
        one, other = readings.values()
        row = (one != other).arg_true()[0]
        found = f"{cells[row]!r} in column {cells.name!r} ({self.body.place(row, cells.name)})"
        if "dmy" in readings:
            if order:
                remark(
                    f"Read {found} as {readings[order][row]}, like the other dates. "
                    f"{option('dates')} overrides."
                )
                return readings[order]
            doubt = f"Day and month cannot be told apart in {found}"
            remedy = f"Use {option('dates', 'dmy')} or {option('dates', 'mdy')}."
            if kind or self._trained(cells.name) is not None:
                raise ValueError(f"{doubt}. {remedy}")
            remark(f"{doubt}, so it stays text. {remedy}")
            return cells
        # 1.234 is a plain decimal, unless the file looks Continental.
        if "," not in cells[row] and decimal != "," and (decimal or self.separator != ";"):
            return readings["."]
        if decimal is None:
            raise ValueError(
                f"{found} could be {one[row]} or {other[row]}. "
                f"Use {option('decimal', '.')} for the first, or {option('decimal', ',')}."
            )
        remark(
            f"Read {found} as {readings[decimal][row]}, as other numbers have the decimal mark "
            f"{decimal!r}. {option('decimal')} overrides."
        )
        return readings[decimal]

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
                f"{option('types', 'category', column=cells.name)} keeps it as a label."
            )
        first_spellings = zip(truth.reverse(), distinct.reverse(), strict=True)
        self.flag_words[cells.name] = {
            flag: word for flag, word in first_spellings if flag is not None
        }
        return _expand(cells, distinct, truth)

    def _labels(self, cells: pl.Series) -> pl.Series:
        name, trained = cells.name, self._trained(cells.name)
        known = trained.labels if trained else None
        known = None if known is None else known.filter(known != GAP_LABEL)
        gaps = labels.text_gaps(cells, known)
        if "NA" not in gaps:
            remark(
                f"Kept 'NA' as a code in {name!r}, like the other two-letter codes. "
                f"If it is a gap, use {option('na', 'NA', column=name)}."
            )
        cells = labels.unguarded(blanked(cells, cells.is_in(list(gaps)))).str.normalize("NFC")
        if self.like is None:
            changes = labels.commonest_spellings(cells)
        else:  # each by itself, so that a row reads the same whatever rows come with it
            changes = {} if known is None else labels.known_spellings(cells, known)
        if changes:
            old, new = next(iter(changes.items()))
            remark(
                f"Merged spellings in {name!r}, such as {old!r} into {new!r}. "
                f"{option('types', 'text', column=name)} keeps them apart."
            )
            cells = cells.replace(changes)
        return cells
