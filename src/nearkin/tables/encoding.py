"""The textbook encoding: z-scores for numbers, one indicator for each category.

Two different categories differ in two indicators, so they add 2 to the squared distance. A gap is
a category of its own, and each column has a spare indicator for categories that training lacked.
"""

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.table_io.messages import option
from nearkin.tables.frames import select_by_name
from nearkin.tables.roles import Roles

_SPARSE_METRICS = ("euclidean", "manhattan", "cosine")
# Dense rows search faster, until most of what they hold is zeros.
_DENSE_INDICATORS = 256
_DENSE_CELLS = 100_000_000
_MICROSECONDS_A_DAY = 86_400e6


class TextbookEncoder:
    """Learns means, scales and categories from training rows, and from nothing else."""

    def __init__(self, frame: pl.DataFrame, roles: Roles, *, scale: bool, metric: str) -> None:
        self.roles = roles
        self.temporal = {name for name in roles.numbers if frame[name].dtype.is_temporal()}
        self.dtypes = {name: frame[name].dtype for name in roles.categories}
        values = self._numbers(frame)
        # Measuring in a power of two changes no digit, and keeps squares from overflowing.
        self.units = np.ldexp(0.5, np.frexp(np.nanmax(np.abs(values), axis=0))[1])
        values /= self.units
        self.means = np.nanmean(values, axis=0)
        self.spreads = None
        if scale:
            counts = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 1)
            spreads = np.sqrt(np.nansum((values - self.means) ** 2, axis=0) / counts)
            self.spreads = np.where(spreads > 0, spreads, 1.0)

        self.levels = [self._labels(frame[name]).unique().sort() for name in roles.categories]
        self.starts = np.cumsum([len(roles.numbers), *(len(known) + 1 for known in self.levels)])
        indicators = int(self.starts[-1] - self.starts[0])
        too_large = indicators * frame.height > _DENSE_CELLS
        self.sparse = metric in _SPARSE_METRICS and (too_large or indicators > _DENSE_INDICATORS)
        if too_large and not self.sparse:
            widest = roles.categories[int(np.diff(self.starts).argmax())]
            raise ValueError(
                f"{option('metric', metric)} needs too much memory for {indicators:,} categories. "
                f"Use one of {', '.join(_SPARSE_METRICS)}, or {option('ignore', widest)}."
            )

    def encode(self, frame: pl.DataFrame) -> np.ndarray:
        """Return the scaled numbers, then each category's indicator position: one cell a column."""
        frame = select_by_name(frame, self.roles.used)
        values = self._numbers(frame)
        if self.spreads is None:
            values = np.where(np.isnan(values), self.means * self.units, values)
        else:
            values = (values / self.units - self.means) / self.spreads
            values[np.isnan(values)] = 0
        positions = [
            self._labels(frame[name])
            .replace_strict(known, np.arange(len(known)), default=len(known), return_dtype=pl.Int64)
            .to_numpy()
            + start
            for name, known, start in zip(
                self.roles.categories, self.levels, self.starts[:-1], strict=True
            )
        ]
        return np.column_stack([values, *positions])

    def points(self, encoded: np.ndarray) -> np.ndarray | sparse.csr_array:
        """Spread encoded rows out into the points that are searched."""
        n_rows, n_numbers = len(encoded), len(self.roles.numbers)
        if not self.levels:
            return np.ascontiguousarray(encoded)
        values, columns = encoded.copy(order="C"), np.empty(encoded.shape, np.int64)
        values[:, n_numbers:] = 1
        columns[:, :n_numbers] = np.arange(n_numbers)
        columns[:, n_numbers:] = encoded[:, n_numbers:]
        starts = np.arange(n_rows + 1) * encoded.shape[1]
        points = sparse.csr_array(
            (values.ravel(), columns.ravel(), starts), shape=(n_rows, self.starts[-1])
        )
        return points if self.sparse else points.toarray()

    def _numbers(self, frame: pl.DataFrame) -> np.ndarray:
        values = np.empty((frame.height, len(self.roles.numbers)), order="F")
        for position, name in enumerate(self.roles.numbers):
            values[:, position] = _quantities(frame[name], temporal=name in self.temporal)
        return values

    def _labels(self, column: pl.Series) -> pl.Series:
        """Spell labels as text, so that 1 and 1.0 are one category and a gap is another."""
        trained = self.dtypes[column.name]
        if column.dtype.is_numeric() and trained == pl.Boolean:
            column = column.cast(pl.Boolean)
        text = column.cast(pl.String)
        if column.dtype.is_float():
            text = text.str.strip_suffix(".0")
        return (text.str.to_lowercase() if trained == pl.Boolean else text).fill_null("")


def _quantities(column: pl.Series, *, temporal: bool) -> np.ndarray:
    """Return a column as floats with NaN for gaps; dates and times count days."""
    if column.null_count() == len(column):
        return np.full(len(column), np.nan)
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
    if wrong.any():
        row = wrong.arg_true()[0]
        raise ValueError(
            f"Column {column.name!r} held {'dates' if temporal else 'numbers'} in training, but "
            f"row {row} has {column[row]!r}. Convert the column, or read it with "
            "read_table(..., like=training_table)."
        )
    if values.is_infinite().any():
        value = values.filter(values.is_infinite())[0]
        raise ValueError(
            f"Column {column.name!r} holds {value}, which is no distance from anything. Correct "
            f"it, or read it as a gap with {option('na', str(value), column=column.name)}."
        )
    return values.to_numpy()
