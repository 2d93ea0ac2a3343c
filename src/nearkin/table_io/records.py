"""Read the formats that name their own columns: Parquet and JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from nearkin.table_io.grid import Pages, grid_of, trimmed
from nearkin.table_io.layout import Body, Layout, column_names
from nearkin.table_io.limits import check_columns, check_expansion, check_padding
from nearkin.table_io.sources import size_of

PARQUET_PAGE_CELLS = 4_000_000
_JSON_START = re.compile(r'^\s*\[?\s*\{\s*"[^"]*"\s*:', re.MULTILINE)
_NO_ROWS = "The table has no rows. Export it again, with its rows."


def is_parquet(start: bytes) -> bool:
    return start.startswith(b"PAR1") and b"\x00" in start


def is_json(text: str) -> bool:
    return _JSON_START.search(text, 0, 1000) is not None


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"The Parquet file is damaged ({cause}). Export it again.") from None


def read_parquet(file: IO[bytes]) -> Layout:
    with _blaming_the_file():
        scan = pl.scan_parquet(file)
        titles, height = scan.collect_schema().names(), scan.select(pl.len()).collect().item()
    if not height or not titles:
        raise ValueError(_NO_ROWS)
    check_columns(len(titles))
    check_expansion(size_of(file), height * len(titles))  # at one byte a cell
    names, step = column_names(titles), max(PARQUET_PAGE_CELLS // len(titles), 1000)

    def bodies() -> Iterator[Body]:
        for start in range(0, height, step):
            with _blaming_the_file():
                frame = scan.slice(start, step).collect()
            frame.columns = names
            frame = frame.with_columns(
                pl.col(pl.Float32, pl.Float64).fill_nan(None), pl.col(pl.Decimal).cast(pl.Float64)
            )
            yield Body(trimmed(frame), first_row=start)

    return Layout(bodies, height, titles, is_typed=True)


def read_json(blocks: Iterator[str], shelf: Path | None) -> Layout:
    """Read JSON Lines, or one array of objects."""
    positions: dict[str, int] = {}
    numeric: set[str] = set()

    def grid(records: dict[int, Any]) -> pl.DataFrame:
        if not all(isinstance(record, dict) for record in records.values()):
            raise ValueError("Some JSON values are not objects. Write each row as one object.")
        for name in chain.from_iterable(records.values()):
            positions.setdefault(name, len(positions))
        check_padding(len(records), len(positions), sum(map(len, records.values())))
        numeric.update(n for r in records.values() for n, v in r.items() if type(v) is float)
        rows = [[_as_text(record.get(name)) for name in positions] for record in records.values()]
        return grid_of(rows, records)

    first = next(blocks)
    is_array = first.lstrip().startswith("[")
    blocks = chain([first], blocks)
    batches = [dict(enumerate(_parse("".join(blocks), 1)))] if is_array else _lines(blocks)
    pages = Pages(map(grid, batches), shelf)
    names = dict(zip(positions, column_names(list(positions)), strict=True))

    def bodies() -> Iterator[Body]:
        for part in pages.parts(0, pages.height):
            gaps = pl.repeat(None, part.height, dtype=pl.String, eager=True)
            cells = {names[n]: part.get_column(str(i), default=gaps) for n, i in positions.items()}
            lines = None if is_array else part["line"]
            yield Body(pl.DataFrame(cells), lines, {names[name] for name in numeric})

    return Layout(bodies, pages.height, list(positions))


def _lines(blocks: Iterator[str]) -> Iterator[dict[int, Any]]:
    first = 1
    for text in blocks:
        lines = enumerate(text.split("\n"), first)
        yield {number: _parse(line, number) for number, line in lines if line.strip()}
        first += text.count("\n")


def _parse(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"Line {first_line + error.lineno - 1} is not valid JSON ({error.msg})"
    except RecursionError:
        cause = f"The JSON from line {first_line} is nested too deeply"
    raise ValueError(f"{cause}. Write one object a line, or one array of objects.")


def _as_text(value: Any) -> str | None:
    """Spell a value as a clean CSV would, losing no digit."""
    if value is None or isinstance(value, str):
        return value
    return repr(value) if type(value) in (int, float) else json.dumps(value)
