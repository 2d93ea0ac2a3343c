"""Turn the command line's words into tables and model settings."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nearkin.cli.options import Columns, Distance, Filters, Reading, pair
from nearkin.cli.output.progress import progress
from nearkin.messages import OptionError
from nearkin.schema.names import name_key, split_names
from nearkin.schema.parsing.columns import IsUnused
from nearkin.schema.table import Table, as_table
from nearkin.table_io.options import ReadOptions
from nearkin.table_io.reading import load_table
from nearkin.tables.filters.eligibility import Filter


def read_options(reading: Reading) -> ReadOptions:
    na: dict[str | None, list[str]] = {}
    for text in reading.na or []:
        column, value = pair(text, "--na") if "=" in text[1:] else (None, text.strip())
        na.setdefault(column, []).append(value)
    header: Any = reading.header
    parsed: dict[str, Any] = {
        "header": int(header) if header and header.isdecimal() else header,
        "na": na,
        "types": dict(pair(text, "--as") for text in reading.types or []),
    }
    return ReadOptions(**asdict(reading) | parsed)


def load(path: str, reading: Reading, columns: Columns, *needed: str | None) -> Table:
    """Read a file. A fault in a column that nothing will measure does not stop the command."""
    with blaming(path), progress("Reading"):
        is_unused = unused_columns(columns, *needed)
        table = load_table(path, read_options(reading), None, is_unused)
        return as_table(
            table, lambda frame: [name for name in frame.columns if not is_unused(name)]
        )


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Put the file's name before what is wrong with it."""
    try:
        yield
    except OptionError:
        raise
    except ValueError as error:
        if is_model(path):
            raise ValueError(
                f"{path} is a saved model, not a table. Use it as in: nearkin predict {path} NEW."
            ) from None
        raise ValueError(f"{'standard input' if path == '-' else path}: {error}") from None


def is_model(source: str) -> bool:
    """Tell a saved model by its name, or by how a safetensors file starts."""
    path = Path(source).expanduser()
    if source == "-" or not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".nearkin" or file.read(10)[4:] == b'\0\0\0\0{"'


def unused_columns(columns: Columns, *needed: str | None) -> IsUnused:
    """`needed` names columns that are read though they may not be measured, such as the target."""
    chosen, barred = _keys(columns.columns), _keys([*(columns.ignore or []), columns.id or ""])

    def is_unused(name: str) -> bool:
        key = name_key(name)
        is_left_out = key in barred or (bool(chosen) and key not in chosen)
        return is_left_out and key not in _keys([name for name in needed if name])

    return is_unused


def _keys(lists: list[str] | None) -> set[str]:
    return {name_key(part) for text in lists or [] for part in [text, *text.split(",")]}


def name_list(lists: list[str] | None, known: Collection[str]) -> list[str] | None:
    names = [name.strip() for text in lists or [] for name in split_names(text, known)]
    return [name for name in names if name] or None


def column_settings(columns: Columns, table: Table) -> dict[str, Any]:
    return {
        "columns": name_list(columns.columns, table.frame.columns),
        "ignore": name_list(columns.ignore, table.frame.columns),
        "id": columns.id,
    }


def model_settings(columns: Columns, distance: Distance, table: Table) -> dict[str, Any]:
    """Return the keywords for a table model, leaving out those that were not given."""
    settings = asdict(distance) | column_settings(columns, table)
    return {name: value for name, value in settings.items() if value is not None}


def neighbour_filter(filters: Filters, known: Collection[str]) -> Filter:
    return Filter(
        filters.where, name_list(filters.same, known), name_list(filters.different, known)
    )


def like_values(text: str) -> dict[str, str]:
    """Split a=1,b=2 at the commas that start a new pair, so that a value may hold a comma."""
    return dict(pair(part, "--like") for part in re.split(r",(?=[^,=]+=)", text))
