"""Read a table's used columns into one matrix of cells, which every encoding starts from.

Numbers come first, with NaN for a gap and dates in days. Each category follows as the position of
its label among the training labels. A gap is a label, and an unseen label comes after the last.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from nearkin.messages import option
from nearkin.tables.frames import select_by_name
from nearkin.tables.roles import Roles
from nearkin.tables.spelled import spelled_dates, spelled_values, without_blanks

_MICROSECONDS_A_DAY = 86_400e6
_PLAIN_NUMBERS = (pl.Float64, pl.Float32, pl.Int64, pl.Int32)


@dataclass
class CellReader:
    """Remembers the training table's types and labels, so that new rows are read alike."""

    roles: Roles
    dates: list[str]
    durations: list[str]  # times of day too
    flags: list[str]
    levels: list[pl.Series]

    @classmethod
    def learn(cls, frame: pl.DataFrame, roles: Roles) -> Self:
        types = {name: spelled_values(frame[name]).dtype for name in roles.numbers}
        dates = [name for name, dtype in types.items() if dtype in (pl.Date, pl.Datetime)]
        durations = [name for name, dtype in types.items() if dtype in (pl.Duration, pl.Time)]
        flags = [name for name in roles.categories if frame[name].dtype == pl.Boolean]
        levels = [_labels(frame[name], name in flags).unique().sort() for name in roles.categories]
        return cls(roles, dates, durations, flags, levels)

    def read(self, frame: pl.DataFrame) -> np.ndarray:
        frame = select_by_name(frame, self.roles.used)
        cells = np.empty(frame.shape, order="F")
        temporal = {*self.dates, *self.durations}
        for position, name in enumerate(self.roles.numbers):
            cells[:, position] = _quantities(frame[name], temporal=name in temporal)
        for position, (name, known) in enumerate(
            zip(self.roles.categories, self.levels, strict=True), len(self.roles.numbers)
        ):
            cells[:, position] = _labels(frame[name], name in self.flags).replace_strict(
                known, np.arange(len(known)), default=len(known), return_dtype=pl.Int64
            )
        return cells


def binary_unit(values: np.ndarray) -> np.ndarray:
    """A power of two for each column: dividing by it changes no digit, and squares then fit."""
    return np.ldexp(0.5, np.frexp(np.fmax.reduce(np.abs(values), axis=0, initial=0))[1])


def _labels(column: pl.Series, is_flag: bool) -> pl.Series:
    """Spell labels as text, so that 1 and 1.0 are one category and a gap is another."""
    if column.dtype.is_numeric() and is_flag:
        column = column.cast(pl.Boolean)
    text = column.cast(pl.String)
    if column.dtype.is_float():
        text = text.str.strip_suffix(".0")
    return (text.str.to_lowercase() if is_flag else text).fill_null("")


def _quantities(column: pl.Series, *, temporal: bool) -> np.ndarray:
    """Return a column as floats with NaN for gaps; dates and times count days."""
    if column.null_count() == len(column):
        return np.full(len(column), np.nan)
    # Each step of Polars costs more than NumPy takes for a short column, and tables can be wide.
    if column.dtype in _PLAIN_NUMBERS and not temporal:
        plain = column.to_numpy()
        if not np.isinf(plain).any():
            return plain
    if column.dtype == pl.String:
        text = without_blanks(column)
        column = spelled_dates(text) if temporal else text
        _refuse_strays(text, text.is_not_null() & column.is_null(), "dates")
    if column.dtype.is_temporal() and temporal:
        if column.dtype in (pl.Duration, pl.Time):
            micros = column.cast(pl.Duration("us")).to_physical()
        else:
            micros = column.dt.epoch("us")
        return micros.cast(pl.Float64).to_numpy() / _MICROSECONDS_A_DAY
    values = (column if column.dtype.is_numeric() else column.cast(pl.String)).cast(
        pl.Float64, strict=False
    )
    wrong = column.is_not_null() & (values.is_null() | temporal)
    _refuse_strays(column, wrong, "dates" if temporal else "numbers")
    if values.is_infinite().any():
        value = values.filter(values.is_infinite())[0]
        raise ValueError(
            f"Column {column.name!r} holds {value}, which is no distance from anything. Correct "
            f"it, or read it as a gap with {option('na', str(value), column=column.name)}."
        )
    return values.to_numpy()


def _refuse_strays(column: pl.Series, wrong: pl.Series, held: str) -> None:
    if wrong.any():
        row = wrong.arg_true()[0]
        raise ValueError(
            f"Column {column.name!r} held {held} in training, but row {row} has {column[row]!r}. "
            "Convert the column, or read it with read_table(..., like=training_table)."
        )
