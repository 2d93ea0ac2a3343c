"""Read the formats that name their own columns: Parquet and JSON."""

import io
import json
import re
from typing import Any

import polars as pl

from nearkin.table_io.grid import trimmed
from nearkin.table_io.layout import Body, column_names

_JSON_START = re.compile(r'^\s*\[?\s*\{\s*"[^"]', re.MULTILINE)


def is_parquet(content: bytes) -> bool:
    return content.startswith(b"PAR1") and b"\x00" in content[:1000]


def is_json(text: str) -> bool:
    return _JSON_START.search(text, 0, 1000) is not None


def read_parquet(content: bytes) -> Body:
    try:
        return _body(pl.read_parquet(io.BytesIO(content)))
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"The Parquet file is damaged ({cause}). Export it again.") from None


def read_json(text: str) -> Body:
    """Read JSON Lines, or one array of objects."""
    if text.lstrip().startswith("["):
        records = _parse(text, 1)
    else:
        records = [_parse(line, n) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not all(isinstance(record, dict) for record in records):
        raise ValueError("Some JSON values are not objects. Write each row as one object.")
    names = dict.fromkeys(name for record in records for name in record)
    return _body(pl.DataFrame({n: _column([record.get(n) for record in records]) for n in names}))


def _parse(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"Line {first_line + error.lineno - 1} is not valid JSON ({error.msg}). "
            "Write one object a line, or one array of objects."
        ) from None


def _column(values: list[Any]) -> pl.Series:
    """Keep numbers or flags that are alone in their column; anything else is read as text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({float}, {int, float}):
        return pl.Series(values, dtype=pl.Float64)
    if kinds == {bool}:
        return pl.Series(values, dtype=pl.Boolean)
    texts = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
    return pl.Series(texts, dtype=pl.String)


def _body(frame: pl.DataFrame) -> Body:
    if frame.is_empty():
        raise ValueError("The table has no rows. Export it again, with its rows.")
    frame.columns = column_names(frame.columns)
    frame = frame.with_columns(
        pl.col(pl.Float32, pl.Float64).fill_nan(None), pl.col(pl.Decimal).cast(pl.Float64)
    )
    return Body(trimmed(frame))
