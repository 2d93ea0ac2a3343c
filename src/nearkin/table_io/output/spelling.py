"""Spell new values as the cells around them are spelled."""

import re
from collections import Counter

import polars as pl

from nearkin.schema.columns import Schema
from nearkin.schema.parsing.numbers import strip_signs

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
    "Date": [
        *_DAYS,
        "%Y-%m",
        "%Y/%m",
        "%m/%Y",
        "%b %Y",
        "%B %Y",
        "%Y-Q%q",
        "%YQ%q",
        "%-d %B %Y",
        "%d-%b-%Y",
        "%b %-d, %Y",
    ],
    "Time": _CLOCKS,
    "Datetime": [day + gap + clock for day in _DAYS for gap in " T" for clock in _CLOCKS],
}


def spelled_like(
    values: pl.Series, known: pl.Series, written: pl.Series, schema: Schema
) -> pl.Series:
    """Spell `values` in the way in which the `known` values of their column are `written`."""
    if values.dtype.is_numeric():
        return _spell_numbers(values, known, written)
    if values.dtype == pl.Boolean:
        words = {True: "True", False: "False", **schema[values.name].words}
        return values.replace_strict(words, default=None, return_dtype=pl.String)
    styles = _STYLES.get(values.dtype.base_type().__name__, [])
    if schema.dates == "mdy":  # the examples may fit either order
        styles = sorted(styles, key=lambda style: not re.match("%-?m", style))
    examples = known.head(_EXAMPLES)
    for style in styles:
        if examples.dt.to_string(style).equals(written.head(_EXAMPLES)):
            return values.dt.to_string(style)
    return moments_as_text(values).cast(pl.String)


def _spell_numbers(values: pl.Series, known: pl.Series, written: pl.Series) -> pl.Series:
    """Keep the column's decimal mark, and the sign or unit that most of its cells have."""
    text = values.cast(pl.String).str.strip_suffix(".0")
    fractions = written.filter(known != known.floor()).str.extract(r"([.,])[0-9][^.,]*$")
    if fractions.count():
        text = text.str.replace(".", fractions.drop_nulls()[0], literal=True)
    numerals = written.filter(written.str.contains("[0-9]")).head(_EXAMPLES)
    affixes = Counter(found.groups() for cell in numerals if (found := _AFFIXES.fullmatch(cell)))
    before, after = max(affixes, key=affixes.__getitem__, default=("", ""))
    signs = strip_signs(numerals, are_numbers=True)
    if signs.abbreviated or signs.footnoted:  # An M or a footnote is true of its own cell alone.
        after = "".join(sign for sign in after if sign in [*signs.currencies, "%"])
    return text.str.replace("^(-?)", "${1}" + before.replace("$", "$$")) + after


def quoted_like(cells: pl.Series, verbatim: pl.Series, separator: str) -> pl.Series:
    """Write each cell as the file did. One that changed has quotes if it or most others had."""
    breaks = f"[{pl.escape_regex(separator)}\n\r]"
    new, old = pl.col("new"), pl.col("old")

    def content(text: pl.Expr) -> pl.Expr:
        return text.fill_null("").str.replace_all('"', "", literal=True).str.strip_chars(" ")

    # A spreadsheet heeds no quote after a space, and would split the cell.
    is_whole = old.str.starts_with('"') | ~old.str.contains(breaks)
    had_quotes = old.str.contains('^ *"')
    needs_quotes = had_quotes | (had_quotes.mean() > 0.5) | new.str.contains(f'"|{breaks}')
    quoted = '"' + new.str.replace_all('"', '""', literal=True) + '"'
    written = (
        pl.when(content(new) == content(old), is_whole)
        .then(old)
        .when(needs_quotes)
        .then(quoted)
        .otherwise(new)
    )
    return pl.DataFrame({"new": cells, "old": verbatim}).select(written).to_series()


def moments_as_text(column: pl.Series) -> pl.Series:
    """Spell dates and times with all of their digits, and their offset."""
    if isinstance(column.dtype, pl.Datetime):
        offset = "%:z" if column.dtype.time_zone else ""
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + offset)
    if column.dtype == pl.Time:
        return column.dt.to_string("%H:%M:%S%.f")
    return column.cast(pl.String) if column.dtype == pl.Date else column
