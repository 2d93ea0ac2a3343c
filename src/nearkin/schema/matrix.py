"""Read the used columns of any rows into one matrix, by the training table's schema.

Every encoding starts from this matrix. Numbers come first, with NaN for a gap, dates in days and
ordered labels as their positions. Each category follows as its label's position among the training
labels. There a gap is a label, and a label that training lacked comes after the last.
Words, tags and embeddings come last, as `composites.py` describes.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from nearkin.messages import counted, frame_spelling, option, remark
from nearkin.schema.columns import (
    ANY_ZONE,
    COMPOSITE_KINDS,
    GAP_LABEL,
    Column,
    Schema,
    check_calendar,
    kind_of,
    label_text,
)
from nearkin.schema.composites import Composite, composite_codes, stacked, with_cells, with_unseen
from nearkin.schema.frames import frame_of, select_by_name
from nearkin.schema.parsing.body import Body, trimmed
from nearkin.schema.parsing.columns import ColumnReader
from nearkin.schema.parsing.labels import as_known_labels, without_markers
from nearkin.schema.roles import Roles

_MICROSECONDS_A_DAY = 86_400e6
_PLAIN_NUMBERS = (pl.Float64, pl.Float32, pl.Int64, pl.Int32)
_MOST_LISTED = 8  # columns in a remark


@dataclass(frozen=True)
class MatrixColumns:
    """What an encoding needs to know of the matrix's columns."""

    n_numbers: int
    dates: list[int]  # the positions of the numbers that count days since 1970
    n_labels: list[int]  # of each category
    names: list[str] = field(default_factory=list)  # for messages
    place: tuple[int, int] | None = None  # the positions of a latitude and a longitude
    composites: list[Composite] = field(default_factory=list)

    @property
    def n_plain(self) -> int:
        """Count the numbers and the categories, which come before the composites."""
        return self.n_numbers + len(self.n_labels)

    @classmethod
    def of(cls, schema: Schema, roles: Roles) -> Self:
        dates = [at for at, name in enumerate(roles.numbers) if schema[name].kind == "date"]
        n_labels = [len(schema.labels(name)) for name in roles.categories]
        place = None
        if roles.place:
            place = roles.numbers.index(roles.place[0]), roles.numbers.index(roles.place[1])
        composites = [Composite(schema[name]) for name in roles.composites]
        return cls(len(roles.numbers), dates, n_labels, roles.used, place, composites)

    def composite_at(self, position: int) -> Composite:
        return self.composites[position - self.n_plain]

    def stacked(self, matrices: Sequence[np.ndarray]) -> np.ndarray:
        """Join rows that were read apart, and so number their new cells each in their own way."""
        return stacked(matrices, self.composites, self.n_plain)

    def take(self, positions: np.ndarray) -> "MatrixColumns":
        """Describe some of the columns, given in rising order."""
        chosen = positions.tolist()
        place = None
        if self.place and {*self.place} <= {*chosen}:
            place = chosen.index(self.place[0]), chosen.index(self.place[1])
        categories = [at - self.n_numbers for at in chosen if self.n_numbers <= at < self.n_plain]
        return MatrixColumns(
            sum(at < self.n_numbers for at in chosen),
            [new for new, at in enumerate(chosen) if at in self.dates],
            [self.n_labels[at] for at in categories],
            [self.names[at] for at in chosen],
            place,
            [self.composites[at - self.n_plain] for at in chosen if at >= self.n_plain],
        )


@dataclass
class UnseenLabels:
    """Counts the labels that training lacked, over any number of batches."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, labels: pl.Series) -> None:
        if len(labels):
            self.counts[labels.name] += len(labels)
            self.examples.setdefault(labels.name, labels[0])

    def report(self) -> None:
        if not self.counts:
            return
        listed = [
            f"{name!r} in {counted(count, 'row')} (such as {self.examples[name][:40]!r})"
            for name, count in self.counts.most_common(_MOST_LISTED)
        ]
        more = len(self.counts) - len(listed)
        remark(
            f"Some labels are not in the training rows, so they match none: {', '.join(listed)}"
            f"{f' and {more:,} more columns' if more else ''}. Check their spelling."
        )


def fitted_schema(schema: Schema, frame: pl.DataFrame, roles: Roles) -> Schema:
    """Collect the labels and cells that the training rows have in the used columns."""
    return schema.with_labels(frame, roles.categories).with_columns(
        with_cells(schema[name], frame[name], kind) for name, kind in roles.composite_kinds.items()
    )


def to_matrix(
    frame: pl.DataFrame, schema: Schema, roles: Roles, unseen: UnseenLabels | None = None
) -> np.ndarray:
    """Labels that training lacked are counted in `unseen`."""
    return with_gap_codes(read_columns(frame, schema, roles, unseen), schema, roles)


def read_columns(
    frame: pl.DataFrame, schema: Schema, roles: Roles, unseen: UnseenLabels | None = None
) -> np.ndarray:
    """Like `to_matrix`, but a gap among labels is NaN too."""
    frame = select_by_name(frame, roles.used)
    matrix = np.empty(frame.shape, order="F")
    columns = frame.get_columns()
    parsed = _parsed(columns[: len(roles.numbers)], schema)
    new_cells = {}
    for position, cells in enumerate(columns):
        column = schema[cells.name]
        if cells.null_count() == len(cells):
            matrix[:, position] = np.nan
        elif column.kind in COMPOSITE_KINDS:
            matrix[:, position], own = composite_codes(cells, column)
            if len(own):
                new_cells[column.name] = own
        elif column.labels is None:
            matrix[:, position] = _quantities(parsed.get(cells.name, cells), column)
        else:
            codes = label_codes(cells, column, unseen)
            if column.kind == "ordered":  # An unseen label has no place in the order.
                codes = np.where(codes == len(column.labels), np.nan, codes)
            matrix[:, position] = codes
    return with_unseen(matrix, new_cells)


def with_gap_codes(matrix: np.ndarray, schema: Schema, roles: Roles) -> np.ndarray:
    """Give the gaps among labels their code, in place."""
    for position, name in enumerate(roles.categories, len(roles.numbers)):
        codes = matrix[:, position]
        if (gaps := np.isnan(codes)).any():
            known = schema.labels(name)
            codes[gaps] = 0 if known[0] == GAP_LABEL else len(known)
    return matrix


def label_codes(cells: pl.Series, column: Column, unseen: UnseenLabels | None = None) -> np.ndarray:
    """Return each cell's place among the column's labels: NaN for a gap, or one past the last."""
    known = column.labels
    assert known is not None
    if kind_of(cells.dtype) == "other":
        raise _of_another_kind(cells, "labels")

    def positions(text: pl.Series) -> np.ndarray:
        found = text.replace_strict(known, np.arange(len(known)), default=len(known))
        return np.where(text.is_null() | (text == GAP_LABEL), np.nan, found)

    text = label_text(cells).fill_null(GAP_LABEL)
    codes = positions(text)
    if (strays := codes == len(known)).any():
        others = text.filter(strays)
        distinct = others.unique()
        others = others.replace_strict(distinct, as_known_labels(distinct, column))
        codes[strays] = positions(others.fill_null(GAP_LABEL))
        if unseen is not None:
            unseen.add(others.filter(codes[strays] == len(known)).rename(column.name))
    return codes


def _parsed(columns: list[pl.Series], schema: Schema) -> dict[str, pl.Series]:
    """Read the columns that should hold numbers or dates but have another type, as a file's."""
    text = {}
    for cells in columns:
        column, kind = schema[cells.name], kind_of(cells.dtype)
        if kind == column.kind or column.kind == "ordered" or cells.null_count() == len(cells):
            continue
        if kind in ("other", "date", "time"):
            raise _of_another_kind(cells, f"{column.kind}s")
        text[cells.name] = cells.cast(pl.String)
    if not text:
        return {}
    marked = (without_markers(c, schema[c.name].gaps) for c in trimmed(pl.DataFrame(text)))
    reader = ColumnReader(Body(frame_of(marked)), like=schema)
    with frame_spelling():
        return reader.read()[0].to_dict()


def _quantities(cells: pl.Series, column: Column) -> np.ndarray:
    """Return a typed column as floats with NaN for gaps; dates and times count days."""
    if column.gaps:
        cells = without_markers(cells, column.gaps)
    if cells.null_count() == len(cells):
        return np.full(len(cells), np.nan)
    if kind_of(cells.dtype) != column.kind:
        raise _of_another_kind(cells, f"{column.kind}s")
    check_calendar(cells)
    if column.kind == "time":
        micros = cells.cast(pl.Duration("us")).to_physical()
        return micros.cast(pl.Float64).to_numpy() / _MICROSECONDS_A_DAY
    if column.kind == "date":
        micros = _on_training_clock(cells, column).dt.epoch("us")
        return micros.cast(pl.Float64).to_numpy() / _MICROSECONDS_A_DAY
    # Each step of Polars costs more than NumPy takes for a short column, and tables can be wide.
    values = (cells if cells.dtype in _PLAIN_NUMBERS else cells.cast(pl.Float64)).to_numpy()
    if (infinite := np.isinf(values)).any():
        value = values[infinite][0]
        raise ValueError(
            f"Column {column.name!r} holds {value}, which is no distance from anything. Correct "
            f"it, or read it as a gap with {option('na', str(value), column=column.name)}."
        )
    return values


def _on_training_clock(cells: pl.Series, column: Column) -> pl.Series:
    """Where only one side has a time zone, take both to be in it. UTC names no place to do so."""
    zone = Column.of(cells).zone
    if column.zone == ANY_ZONE or (zone is None) == (column.zone is None):
        return cells
    trained, new = (f"the zone {z}" if z else "no time zone" for z in (column.zone, zone))
    mismatch = f"Column {column.name!r} had {trained} in training, but the new rows have {new}"
    if "UTC" in (zone, column.zone):
        raise ValueError(
            f"{mismatch}, so the times may be hours apart. Give both a zone, or neither."
        )
    remark(f"{mismatch}. Took both as local times there.")
    moments = cells.cast(pl.Datetime("us", zone))
    local = moments.dt.replace_time_zone(column.zone, ambiguous="earliest", non_existent="null")
    if local.null_count() > moments.null_count():  # in the hour that daylight saving skips
        later = moments.dt.offset_by("1h")
        local = local.fill_null(
            later.dt.replace_time_zone(column.zone, ambiguous="earliest", non_existent="null")
        )
    return local


def _of_another_kind(cells: pl.Series, held: str) -> ValueError:
    check_calendar(cells)
    row = int(cells.is_not_null().arg_true()[0])
    return ValueError(
        f"Column {cells.name!r} held {held} in training, but row {row} has {cells[row]!r}. "
        "Convert the column."
    )
