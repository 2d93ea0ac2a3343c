"""Put values into a file's gaps, spelled as the cells around them are."""

import re
from collections import Counter

import polars as pl

from nearkin.schema.parsing.labels import unguarded
from nearkin.schema.table import Table
from nearkin.table_io.writing import guarded

_EXAMPLES = 200
_AFFIXES = re.compile(r"[-+(]*([^-+(.,\d]*).*?([^).,\d]*)\)?")
_DAYS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    *(
        mark.join([*order, year])
        for mark in "/.-"
        for order in (["%d", "%m"], ["%m", "%d"], ["%-d", "%-m"], ["%-m", "%-d"])
        for year in ("%Y", "%y")
    ),
]
_CLOCKS = ["%H:%M:%S", "%H:%M", "%-H:%M"]
_STYLES = {
    "Date": _DAYS,
    "Time": _CLOCKS,
    "Datetime": [day + gap + clock for day in _DAYS for gap in " T" for clock in _CLOCKS],
}


def with_own_labels(filled: pl.DataFrame, table: Table, cells: pl.DataFrame) -> pl.DataFrame:
    """Give labels back the spellings that reading merged."""
    return filled.with_columns(
        unguarded(written).zip_with(read.is_not_null(), filled[read.name].cast(pl.String))
        for read, written in zip(table.frame, cells.iter_columns(), strict=True)
        if read.dtype == written.dtype == pl.String and read.name == written.name
    )


def patched_cells(filled: pl.DataFrame, table: Table, cells: pl.DataFrame) -> pl.DataFrame:
    """Return the file's own text, ready for CSV, with the values that `filled` adds to `table`."""
    columns = {}
    for old, new, written in zip(table.frame, filled, cells, strict=True):
        is_new = old.is_null() & new.is_not_null()
        if is_new.any():
            examples = old.is_not_null()
            spelled = spelled_like(new, old.filter(examples), written.filter(examples), table)
            written = spelled.zip_with(is_new, written)
        is_text = old.dtype in (pl.String, pl.Categorical)
        columns[old.name] = guarded(unguarded(written)) if is_text else written
    return pl.DataFrame(columns)


def spelled_like(
    values: pl.Series, known: pl.Series, written: pl.Series, table: Table
) -> pl.Series:
    if values.dtype.is_numeric():
        return _spell_numbers(values, known, written)
    if values.dtype == pl.Boolean:
        words = {True: "True", False: "False"} | dict(table.schema[values.name].words)
        return values.replace_strict(words, default=None, return_dtype=pl.String)
    known, written = known.head(_EXAMPLES), written.head(_EXAMPLES)
    styles = _STYLES.get(values.dtype.base_type().__name__, [])
    if table.schema.dates == "mdy":  # the examples may fit either order
        styles = sorted(styles, key=lambda style: not re.match("%-?m", style))
    fitting = (style for style in styles if known.dt.to_string(style).equals(written))
    style = next(fitting, None)
    return values.dt.to_string(style) if style else values.cast(pl.String)


def _spell_numbers(values: pl.Series, known: pl.Series, written: pl.Series) -> pl.Series:
    """Keep the column's decimal mark, and the sign or unit that most of its cells have."""
    text = values.cast(pl.String).str.strip_suffix(".0")
    fractions = written.filter(known != known.floor()).str.extract(r"([.,])[^.,]*$").drop_nulls()
    if len(fractions):
        text = text.str.replace(".", fractions[0], literal=True)
    numerals = written.filter(written.str.contains("[0-9]")).head(_EXAMPLES)
    affixes = Counter(found.groups() for cell in numerals if (found := _AFFIXES.fullmatch(cell)))
    before, after = max(affixes, key=affixes.__getitem__, default=("", ""))
    return text.str.replace("^(-?)", "${1}" + before.replace("$", "$$")) + after
