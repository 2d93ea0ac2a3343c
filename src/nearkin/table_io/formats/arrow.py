"""Read the formats of Apache Arrow: Parquet and Feather.

Polars is the quicker reader, and the only one that knows integers of 128 bits. PyArrow reads what
Polars would refuse or change: zones such as +05:30, pandas' ordered categories and periods, and
the old timestamps of Spark and Hive.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

import polars as pl

from nearkin.schema.frames import check_columns
from nearkin.schema.names import distinct_names
from nearkin.schema.parsing.body import Body, trimmed
from nearkin.table_io.formats.periods import period_starts
from nearkin.table_io.layout.found import Layout, Stored
from nearkin.table_io.layout.names import column_names
from nearkin.table_io.limits import NO_ROWS, check_expansion
from nearkin.table_io.sources import peek, size_of

if TYPE_CHECKING:
    import pyarrow as pa

PAGE_CELLS = 4_000_000
_PARQUET_START = b"PAR1"
_PLAIN_TYPE = re.compile(
    r"bool|u?int\d+|float|double|(large_)?string(_view)?|date32.*|timestamp\[\w+(, tz=UTC)?\]"
)
_UNNAMED_ZONE = re.compile(r"[-+]\d\d(?!:00).*")  # Polars has names for whole hours.


def is_arrow(start: bytes) -> bool:
    return start.startswith((_PARQUET_START, b"ARROW1")) and b"\x00" in start


def read_arrow(file: IO[bytes]) -> Layout:
    with _blaming_the_file():
        source = _with_pyarrow(file)
        index = source.pandas_index() if source else []
        reader = _PolarsSource(file) if source is None or source.is_plain() else source
    height, titles = reader.height, reader.titles
    if not height or not titles:
        raise ValueError(NO_ROWS)
    check_columns(len(titles))
    check_expansion(size_of(file), height * len(titles))  # at one byte a cell
    names = column_names(titles)
    index = [name for name, title in zip(names, titles, strict=True) if title in index]

    def frames() -> Iterator[pl.DataFrame]:
        with _blaming_the_file():
            yield from reader.frames(max(PAGE_CELLS // len(titles), 1000), names)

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


class _PolarsSource:
    def __init__(self, file: IO[bytes]) -> None:
        is_parquet = peek(file, 4) == _PARQUET_START
        self._scan = pl.scan_parquet(file) if is_parquet else pl.scan_ipc(file)
        self.titles = self._scan.collect_schema().names()
        self.height: int = self._scan.select(pl.len()).collect().item()

    def frames(self, size: int, names: list[str]) -> Iterator[pl.DataFrame]:
        for start in range(0, self.height, size):
            frame = self._scan.slice(start, size).collect()
            frame.columns = names
            yield frame


class _PyArrowSource:
    def __init__(self, file: IO[bytes]) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        self._parquet = None
        if peek(file, 4) == _PARQUET_START:
            # In nanoseconds, the year 9999 would wrap round to 1816.
            self._parquet = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
            self.schema = self._parquet.schema_arrow
            self.height: int = self._parquet.metadata.num_rows
        else:
            self._table = pa.ipc.open_file(file).read_all()
            self.schema = self._table.schema
            self.height = self._table.num_rows
        self.titles: list[str] = self.schema.names

    def is_plain(self) -> bool:
        """Tell whether Polars would read the same table."""
        if self._parquet is None or distinct_names(self.titles) != self.titles:
            return False
        has_old_times = any(column.physical_type == "INT96" for column in self._parquet.schema)
        return not has_old_times and all(
            _PLAIN_TYPE.fullmatch(str(field.type)) and not _is_extension(field)
            for field in self.schema
        )

    def pandas_index(self) -> list[str]:
        """Return the titles of the columns in which pandas stored a frame's index."""
        levels = (self.schema.pandas_metadata or {}).get("index_columns", [])
        return [level for level in levels if isinstance(level, str)]

    def frames(self, size: int, names: list[str]) -> Iterator[pl.DataFrame]:
        enums = self._ordered_categories()
        return (_as_frame(batch.rename_columns(names), enums) for batch in self.batches(size))

    def batches(self, size: int, columns: list[str] | None = None) -> Iterator["pa.RecordBatch"]:
        if self._parquet:
            return self._parquet.iter_batches(size, columns=columns)
        return iter((self._table.select(columns) if columns else self._table).to_batches(size))

    def _ordered_categories(self) -> dict[int, pl.Enum]:
        """Return the type of each column of ordered labels, by its position."""
        enums = {}
        for position, field in enumerate(self.schema):
            if getattr(field.type, "ordered", False):
                lists = (batch[0].dictionary for batch in self.batches(PAGE_CELLS, [field.name]))
                labels = dict.fromkeys(label for part in lists for label in part.to_pylist())
                if all(isinstance(label, str) for label in labels):
                    enums[position] = pl.Enum(list(labels))
        return enums


def _with_pyarrow(file: IO[bytes]) -> _PyArrowSource | None:
    """Return None for a file with a type that PyArrow lacks."""
    import pyarrow as pa

    try:
        return _PyArrowSource(file)
    except pa.ArrowNotImplementedError:
        return None


def _as_frame(batch: "pa.RecordBatch", enums: Mapping[int, pl.Enum]) -> pl.DataFrame:
    import pyarrow as pa

    for position, field in enumerate(batch.schema):
        if _UNNAMED_ZONE.fullmatch(getattr(field.type, "tz", None) or ""):
            in_utc = batch[position].cast(pa.timestamp(field.type.unit, "UTC"))
            batch = batch.set_column(position, field.name, in_utc)
        elif pa.types.is_decimal256(field.type):  # Polars has no type that keeps its digits.
            batch = batch.set_column(position, field.name, batch[position].cast(pa.string()))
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


def can_patch(file: IO[bytes]) -> bool:
    return is_arrow(peek(file, 1000)) and _with_pyarrow(file) is not None


def write_patched(file: IO[bytes], patches: Mapping[int, pl.Series], output: IO[bytes]) -> None:
    """Write a file's table as Parquet with its own types, and new values where `patches` has them.

    `patches` holds whole columns, by position, that are null wherever the file's cell stays.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    source = _PyArrowSource(file)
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
