"""What `nearkin match` reads and prints."""

from dataclasses import replace

import polars as pl

from nearkin.cli.inputs import load
from nearkin.cli.neighbours import chosen_columns
from nearkin.cli.options import Columns, Reading
from nearkin.cli.output.destination import Destination
from nearkin.cli.output.terminal import render
from nearkin.messages import counted, quietly, remark
from nearkin.schema.names import matching_columns
from nearkin.schema.table import Table
from nearkin.tables.matching.balance import BALANCED, LINE_NAME, LINE_SIZE
from nearkin.tables.matching.matcher import Matcher, Matches
from nearkin.tables.similar.lookup import name_columns
from nearkin.tables.similar.results import RowLabels

_BALANCE_LINES = 30
_NO_COLUMNS = Columns(columns=[""])


def load_both(first: str, second: str, reading: Reading, columns: Columns) -> tuple[Table, Table]:
    """A's cells are read as B's where they are measured, so no fault elsewhere in A matters."""
    of_first, of_second = _readings(reading, first, second)
    return load(first, of_first, _NO_COLUMNS), load(second, of_second, columns)


def _readings(reading: Reading, *files: str) -> list[Reading]:
    """--as and --na are given once for both files, so they may name a column that only one has."""
    by_column = [text for text in reading.na or [] if "=" in text[1:]]
    if "-" in files or not (by_column or reading.types):
        return [reading] * len(files)
    with quietly():
        plain = replace(reading, na=None, types=None)
        headers = [load(file, plain, _NO_COLUMNS).frame.columns for file in files]

    def for_file(texts: list[str] | None, own: list[str]) -> list[str]:
        def is_in(text: str, names: list[str]) -> bool:
            return bool(matching_columns(text.partition("=")[0], names))

        return [
            text
            for text in texts or []
            if "=" not in text or is_in(text, own) or not any(is_in(text, h) for h in headers)
        ]

    return [
        replace(reading, na=for_file(reading.na, own), types=for_file(reading.types, own))
        for own in headers
    ]


def send_matches(
    matcher: Matcher,
    found: Matches,
    show: list[str] | None,
    with_balance: bool,
    destination: Destination,
) -> None:
    result = matcher.describe(found, RowLabels())
    leading = result.columns[: 3 + matcher.has_names]
    ours = matcher.query_names()
    shown = chosen_columns(show, result.columns[len(leading) :])
    first = []
    if shown or destination.is_for_reading:
        first = [ours[name] for name in name_columns(matcher.other.frame, [])[:1]]
        first += matcher.finder.name_columns[:1]
    if shown:
        result = result[list(dict.fromkeys(leading + first + shown))]
    else:
        for name in matcher.measured:
            first += [ours[matcher.pairs[name]], name]
    destination.send(result, leading + first)
    if with_balance and not matcher.has_names:
        queries, rows = result[leading[:2]].drop_nulls()
        _report_balance(matcher.balance(queries.to_numpy(), rows.to_numpy()))


def _report_balance(balance: pl.DataFrame) -> None:
    """If there are many lines, those that are furthest apart are printed."""
    largest = balance.filter(LINE_SIZE.rank("ordinal", descending=True) <= _BALANCE_LINES)
    lines = largest.select(LINE_NAME, pl.col("before", "after").round(3) + 0.0)
    remark(
        f"Standardised mean differences of A from B. Under {BALANCED} is usually called balanced."
    )
    for line in render(lines, None)[0].splitlines():
        remark(line)
    if balance.height > lines.height:
        remark(f"and {counted(balance.height - lines.height, 'smaller one')}")
