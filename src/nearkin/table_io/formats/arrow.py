"""Read the formats of Apache Arrow: Parquet and Feather.

PyArrow reads them, since Polars knows neither zones such as +05:30 nor the order of pandas'
categories.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

import polars as pl

from nearkin.schema.frames import check_columns
from nearkin.schema.parsing.body import Body, trimmed
from nearkin.table_io.formats.periods import period_starts
from nearkin.table_io.layout.names import column_names
from nearkin.table_io.layout.table import Layout, Stored
from nearkin.table_io.limits import NO_ROWS, check_expansion
from nearkin.table_io.sources import peek, size_of

if TYPE_CHECKING:
    import pyarrow as pa

PAGE_CELLS = 4_000_000
_PARQUET_START = b"PAR1"


def is_arrow(start: bytes) -> bool:
    return start.startswith((_PARQUET_START, b"ARROW1")) and b"\x00" in start


def read_arrow(file: IO[bytes]) -> Layout:
    with _blaming_the_file():
        source = _Source(file)
        height, titles = source.height, source.schema.names
        if not height or not titles:
            raise ValueError(NO_ROWS)
        check_columns(len(titles))
        check_expansion(size_of(file), height * len(titles))  # at one byte a cell
        enums = source.ordered_categories()
    names = column_names(titles)
    index = _pandas_index(source.schema, dict(zip(titles, names, strict=True)))

    def frames() -> Iterator[pl.DataFrame]:
        with _blaming_the_file():
            for batch in source.batches(max(PAGE_CELLS // len(titles), 1000)):
                yield _as_frame(batch.rename_columns(names), enums)

    def bodies() -> Iterator[Body]:
        first_row = 0
        for frame in frames():
            cells = frame.with_columns(pl.selectors.float().fill_nan(None))
            cells = cells.cast({pl.Float16: pl.Float32})
            yield Body(trimmed(cells), first_row=first_row)
            first_row += frame.height

    def stored() -> Stored:
        return Stored(pl.concat(frames()), [titles])

    return Layout(bodies, stored, height, titles, is_typed=True, index=index)


class _Source:
    """A Parquet or Feather file."""

    def __init__(self, file: IO[bytes]) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        self._parquet = pq.ParquetFile(file) if peek(file, 4) == _PARQUET_START else None
        if self._parquet:
            self.schema = self._parquet.schema_arrow
            self.height = self._parquet.metadata.num_rows
        else:
            self._table = pa.ipc.open_file(file).read_all()
            self.schema = self._table.schema
            self.height = self._table.num_rows

    def batches(self, size: int, columns: list[str] | None = None) -> Iterator["pa.RecordBatch"]:
        if self._parquet:
            return self._parquet.iter_batches(size, columns=columns)
        return iter((self._table.select(columns) if columns else self._table).to_batches(size))

    def ordered_categories(self) -> dict[int, pl.Enum]:
        """Return the type of each column of ordered labels, by its position."""
        enums = {}
        for position, field in enumerate(self.schema):
            if getattr(field.type, "ordered", False):
                lists = (batch[0].dictionary for batch in self.batches(PAGE_CELLS, [field.name]))
                labels = dict.fromkeys(label for part in lists for label in part.to_pylist())
                if all(isinstance(label, str) for label in labels):
                    enums[position] = pl.Enum(list(labels))
        return enums


def _as_frame(batch: "pa.RecordBatch", enums: Mapping[int, pl.Enum]) -> pl.DataFrame:
    import pyarrow as pa

    for position, field in enumerate(batch.schema):
        if re.fullmatch(r"[-+]\d\d:(?!00)\d\d", getattr(field.type, "tz", None) or ""):
            in_utc = batch[position].cast(pa.timestamp(field.type.unit, "UTC"))
            batch = batch.set_column(position, field.name, in_utc)
    columns = pl.DataFrame(batch).get_columns()
    for position, column in enumerate(columns):
        if isinstance(dtype := column.dtype, pl.BaseExtension):
            columns[position] = column.ext.storage()
            if dtype.ext_name() == "pandas.period":
                frequency = json.loads(dtype.ext_metadata() or "")["freq"]
                columns[position] = period_starts(columns[position], frequency)
        elif position in enums and not isinstance(dtype, pl.Enum):
            columns[position] = column.cast(pl.String).cast(enums[position])
    return pl.DataFrame(columns)


def _pandas_index(schema: "pa.Schema", name_of: Mapping[str, str]) -> list[str]:
    """Return the columns in which pandas stored a frame's index."""
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name_of[level] for level in levels if isinstance(level, str) and level in name_of]


def write_patched(file: IO[bytes], patches: Mapping[int, pl.Series], output: IO[bytes]) -> None:
    """Write a file's table as Parquet with its own types, and new values where `patches` has them.

    `patches` holds whole columns, by position, that are null wherever the file's cell stays.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    source = _Source(file)
    table = pa.Table.from_batches(source.batches(PAGE_CELLS), source.schema)
    for position, patch in patches.items():
        field = table.field(position)
        old = table[position].combine_chunks()
        rows = pl.int_range(len(patch), eager=True)
        if pa.types.is_dictionary(field.type) or _is_extension(field):
            # Only the column's own cells are sure to be values of such a type.
            values = _as_frame(pa.record_batch([old], pa.schema([field])), {}).to_series()
            column = old.take(_nearest_rows(values, patch).fill_null(rows).to_arrow())
        else:
            both = pa.concat_arrays([old, patch.rechunk().to_arrow().cast(field.type, safe=False)])
            column = both.take((rows + patch.is_not_null().cast(pl.Int64) * len(old)).to_arrow())
        table = table.set_column(position, field, column)
    pq.write_table(table, output, compression="zstd")


def _is_extension(field: "pa.Field") -> bool:
    return hasattr(field.type, "storage_type") or b"ARROW:extension:name" in (field.metadata or {})


def _nearest_rows(values: pl.Series, wanted: pl.Series) -> pl.Series:
    """For each wanted value, return a row of `values` that has it or the next one up."""
    if not (values.dtype.is_numeric() or values.dtype.is_temporal()):
        values = values.cast(pl.String)
    order = values.arg_sort(nulls_last=True).head(values.count())
    places = values.gather(order).search_sorted(wanted.cast(values.dtype))
    rows = order.gather(places.clip(0, len(order) - 1)).cast(pl.Int64)
    return rows.set(wanted.is_null(), None)


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (
        pa.ArrowException,
        OSError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(
            f"The Parquet or Feather file is damaged ({cause}). Export it again."
        ) from None
