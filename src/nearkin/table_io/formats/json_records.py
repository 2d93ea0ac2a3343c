"""Read JSON Lines, or one JSON array of objects."""

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import chain
from typing import IO

import polars as pl

from nearkin.messages import quietly
from nearkin.schema.parsing.body import Body, trimmed
from nearkin.table_io.formats.decoding import text_blocks
from nearkin.table_io.layout.found import Layout, Stored
from nearkin.table_io.layout.grid import Pages, grid_of, with_only
from nearkin.table_io.layout.names import column_names
from nearkin.table_io.limits import check_padding
from nearkin.table_io.shelf import Shelf

Records = dict[int, dict[str, object]]  # by their line or, in an array, their position

_START = re.compile(r'^\s*\[?\s*\{\s*"[^"]*"\s*:', re.MULTILINE)


def is_json(text: str) -> bool:
    return _START.search(text, 0, 1000) is not None


def read_json(
    blocks: Iterator[str], file: IO[bytes], encoding: str | None, shelf: Shelf | None
) -> Layout:
    """Read the `blocks` of a file. A key is a column from the first object that has it."""
    keys: dict[str, None] = {}
    numeric: set[str] = set()

    def grid(records: Records) -> pl.DataFrame:
        keys.update(dict.fromkeys(chain.from_iterable(records.values())))
        check_padding(len(records), len(keys), sum(map(len, records.values())))
        numeric.update(k for r in records.values() for k, v in r.items() if type(v) is float)
        rows = [[_as_text(record.get(key)) for key in keys] for record in records.values()]
        return trimmed(grid_of(rows, records))

    first = next(blocks)
    is_array = first.lstrip().startswith("[")
    pages = Pages(map(grid, _batches(chain([first], blocks), is_array, float)), shelf)
    titles = list(keys)
    names = column_names(titles)
    name_of = {str(position): name for position, name in enumerate(names)}

    def bodies() -> Iterator[Body]:
        stored_as_numbers = {
            name for name, key in zip(names, titles, strict=True) if key in numeric
        }
        for part in pages.parts():
            cells = with_only(part, list(name_of))[list(name_of)].rename(name_of)
            yield Body(cells, None if is_array else part["line"], stored_as_numbers)

    def stored() -> Stored:
        file.seek(0)
        with quietly():
            batches = _batches(text_blocks(file, encoding), is_array, Decimal)
            records = {line: record for batch in batches for line, record in batch.items()}
        kept = [records[line] for part in pages.parts() for line in part["line"]]
        columns = (
            pl.Series(name, [record.get(key) for record in kept], pl.Object)
            for name, key in zip(names, titles, strict=True)
        )
        return Stored(pl.DataFrame(list(columns)), [titles], keys=kept)

    return Layout(bodies, stored, pages.height, titles)


def _batches(
    blocks: Iterator[str], is_array: bool, fraction_type: Callable[[str], object]
) -> Iterator[Records]:
    decode = json.JSONDecoder(parse_float=fraction_type).decode

    def parse(text: str, first_line: int) -> object:
        try:
            return decode(text)
        except json.JSONDecodeError as error:
            cause = f"Line {first_line + error.lineno - 1} is not valid JSON ({error.msg})"
        except RecursionError:
            cause = f"The JSON from line {first_line} is nested too deeply"
        raise ValueError(f"{cause}. Write one object a line, or one array of objects.")

    if is_array:
        values = parse("".join(blocks), 1)
        assert isinstance(values, list)
        yield {position: _record(value) for position, value in enumerate(values)}
        return
    first_line = 1
    for text in blocks:
        lines = enumerate(text.split("\n"), first_line)
        yield {number: _record(parse(line, number)) for number, line in lines if line.strip()}
        first_line += text.count("\n")


def _record(value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        raise ValueError("Some JSON values are not objects. Write each row as one object.")
    return value


def _as_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return repr(value) if type(value) in (int, float) else json.dumps(value)
