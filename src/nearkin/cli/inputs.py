"""Turn the command line's words into tables and model settings."""

import re
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from nearkin.cli.options import Columns, Distance, Reading, pair
from nearkin.table_io.columns import Table
from nearkin.table_io.messages import OptionError
from nearkin.table_io.names import match_column, name_key
from nearkin.table_io.options import ReadOptions
from nearkin.table_io.reading import load_table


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


def load(
    path: str,
    reading: Reading,
    columns: Columns,
    target: str | None = None,
    like: Table | None = None,
) -> Table:
    """Read a file. A fault in a column that nothing will measure does not stop the command."""
    chosen, barred = _keys(columns.columns), _keys([*(columns.ignore or []), columns.id or ""])
    needed = name_key(target or "")

    def is_unused(name: str) -> bool:
        key = name_key(name)
        if key == needed:
            return like is not None
        return key in barred or (bool(chosen) and key not in chosen)

    try:
        return load_table(path, read_options(reading), like, is_unused)
    except OptionError:
        raise
    except ValueError as error:
        raise ValueError(f"{'standard input' if path == '-' else path}: {error}") from None


def _keys(lists: list[str] | None) -> set[str]:
    return {name_key(part) for text in lists or [] for part in [text, *text.split(",")]}


def _split_names(lists: list[str] | None, known: Collection[str]) -> list[str] | None:
    """Split at commas, except in a column's own name."""
    names = [
        name.strip()
        for text in lists or []
        for name in ([text] if match_column(text, known) else text.split(","))
    ]
    return [name for name in names if name] or None


def model_settings(columns: Columns, distance: Distance, table: Table) -> dict[str, Any]:
    """Return the keywords for a table model, leaving out those that were not given."""
    settings = asdict(distance) | {
        "columns": _split_names(columns.columns, table.frame.columns),
        "ignore": _split_names(columns.ignore, table.frame.columns),
        "id": columns.id,
    }
    return {name: value for name, value in settings.items() if value is not None}


def like_values(text: str) -> dict[str, str]:
    """Split a=1,b=2 at the commas that start a new pair, so that a value may hold a comma."""
    return dict(pair(part, "--like") for part in re.split(r",(?=[^,=]+=)", text))
