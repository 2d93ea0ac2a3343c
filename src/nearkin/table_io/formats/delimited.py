"""Split delimited or space-aligned text into grids."""

import _csv
import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import IO

import polars as pl

from nearkin.messages import quietly
from nearkin.schema.parsing.body import PADDING, trimmed
from nearkin.table_io.dialect import (
    Dialect,
    find_dialect,
    first_lines,
    has_spaces_in_cells,
    split_aligned,
    without_quoted,
)
from nearkin.table_io.formats.decoding import text_blocks
from nearkin.table_io.layout.found import Cells
from nearkin.table_io.layout.grid import CELLS, Pages, grid_of
from nearkin.table_io.limits import LONGEST_LINE, check_padding
from nearkin.table_io.options import WHITESPACE, ReadOptions
from nearkin.table_io.shelf import Shelf
from nearkin.table_io.sources import peek

_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[^\w\n]*(?=\n)')  # Excel's
_OUTER_QUOTE = "\x01"


def read_text(
    blocks: Iterator[str], file: IO[bytes], options: ReadOptions, shelf: Shelf | None
) -> Cells:
    """Split the `blocks` of a file, in the dialect that the first one shows."""
    text = next(blocks)
    hint = _SEPARATOR_HINT.match(text)
    skipped = hint.end() if hint else 0
    dialect = find_dialect(text[skipped:], options.separator or (hint and hint[1]))
    pages = Pages(_grids(chain([text[skipped:]], blocks), dialect, trim=True), shelf)

    def blocks_again() -> Iterator[str]:
        file.seek(0)
        again = text_blocks(file, options.encoding)
        return chain([next(again)[skipped:]], again)

    def stored_grid() -> pl.DataFrame:
        with quietly():
            return pl.concat(_grids(blocks_again(), dialect, trim=False), how="diagonal")

    def verbatim_grid() -> pl.DataFrame:
        with quietly():
            return _verbatim_grid("".join(blocks_again()), dialect)

    start = peek(file, 100_000)
    dialect = replace(
        dialect,
        line_end="\r\n" if start.partition(b"\n")[0].endswith(b"\r") else "\n",
        has_byte_order_mark=start.startswith(BOM_UTF8),
    )
    if dialect.quote == "'":  # A spreadsheet would split such cells, and run a formula in one.
        return Cells(pages, stored_grid, dialect, uncopied="single quotes around cells")
    return Cells(pages, stored_grid, dialect, verbatim_grid=verbatim_grid)


def _verbatim_grid(text: str, dialect: Dialect) -> pl.DataFrame:
    """Split text without taking its quotes off, by putting another quote around quoted cells."""
    mark = r" \t" if dialect.separator == WHITESPACE else _escaped(dialect.separator)
    padding = "" if dialect.separator == WHITESPACE else " *"
    quoted_cell = rf"(?m)(^|[{mark}])({padding}{_quoted(dialect.quote)}[^{mark}\n]*)"
    whole = pl.Series([text.replace(_OUTER_QUOTE, "?")])
    text = whole.str.replace_all(quoted_cell, f"${{1}}{_OUTER_QUOTE}${{2}}{_OUTER_QUOTE}")[0]
    return next(_grids(iter([text]), replace(dialect, quote=_OUTER_QUOTE), trim=False))


def _grids(blocks: Iterator[str], dialect: Dialect, *, trim: bool) -> Iterator[pl.DataFrame]:
    if dialect.quote == "'":  # Weka and SQL dumps put a backslash before a quote in a cell.
        blocks = (re.sub(r"\\(.)", lambda m: "''" if m[1] == "'" else m[0], b) for b in blocks)
    if dialect.separator == WHITESPACE:
        yield from map(trimmed, _aligned_grids(blocks, dialect.quote))
        return
    first_line = 1
    rest = ""
    for block in blocks:
        text = rest + block
        rest = _unfinished_row(text, dialect)
        text = text[: len(text) - len(rest)]
        n_lines = text.count("\n")
        grid = _split_regular(text, dialect, first_line, n_lines)
        if grid is None:
            grid = _split_irregular(text, dialect, first_line)
            is_padded = True
        else:
            is_padded = grid.height != n_lines or _may_be_padded(text, dialect)
        yield trimmed(grid) if trim and is_padded else grid
        first_line += n_lines
        if len(rest) > LONGEST_LINE:
            break
    if rest:
        raise _open_quote(first_line, dialect.quote)


def _aligned_grids(blocks: Iterator[str], quote: str) -> Iterator[pl.DataFrame]:
    first_line = 1
    spaces_in_cells = None
    for text in blocks:
        lines = text.split("\n")[:-1]
        if spaces_in_cells is None:
            spaces_in_cells = has_spaces_in_cells(lines, quote)
        rows = split_aligned(lines, quote, spaces_in_cells)
        yield grid_of(rows, range(first_line, first_line + len(lines)))
        first_line += len(lines)


def _unfinished_row(text: str, dialect: Dialect) -> str:
    """Return the last row if the text ends inside one of its quoted cells."""
    if (quote := dialect.quote) not in text:
        return ""
    mark = _escaped(dialect.separator)
    after_quoted = rf"(?:[^{quote}{mark}\n][^{mark}\n]*)?"
    bare = rf"[^{quote} {mark}\n][^{mark}\n]*"
    cell = rf" *(?:{_quoted(quote)}{after_quoted}|{bare})?"
    return pl.Series([text]).str.replace(rf"\A(?:{cell}(?:{mark}{cell})*\n)*", "")[0]


def _split_regular(
    text: str, dialect: Dialect, first_line: int, n_lines: int
) -> pl.DataFrame | None:
    """Split with Polars, which is fast but strict. None where it might misread the text."""
    separator, quote = dialect.separator, dialect.quote
    mark = _escaped(separator)
    strict = rf"\A(?:(?:{_quoted(quote)}|[^{quote}{mark}\n]*)[{mark}\n])*\z"
    if not separator.isascii() or (quote in text and not _matches(text, strict)):
        return None
    sample = without_quoted("\n".join(first_lines(text)), quote).split("\n")
    widths = [line.count(separator) + 1 for line in sample]
    check_padding(n_lines, max(widths), len(text))
    try:
        cells = pl.read_csv(
            b"\n" + text.encode(),  # Polars would take a start such as x^ for compressed data.
            skip_lines=1,
            has_header=False,
            separator=separator,
            quote_char=quote,
            schema={str(i): pl.String for i in range(max(widths))},
            missing_columns="insert",
            truncate_ragged_lines=False,
        )
    except pl.exceptions.PolarsError:
        return None
    spans = pl.repeat(1, cells.height, dtype=pl.Int64, eager=True)  # each row's number of lines
    if cells.height != n_lines:
        spans += cells.select(pl.sum_horizontal(CELLS.str.count_matches("\n"))).to_series()
    if spans.sum() != n_lines:
        return None
    counted = pl.Series(widths[: cells.height], dtype=pl.Int64)
    return cells.with_columns(
        line=spans.cum_sum() - spans + first_line,
        width=counted.extend_constant(None, cells.height - len(counted)),
    )


def _split_irregular(text: str, dialect: Dialect, first_line: int) -> pl.DataFrame:
    """Split text with ragged rows or stray quotes."""
    has_padded_quotes = _matches(text, rf"(?:^|[{_escaped(dialect.separator)}\n]) +{dialect.quote}")

    def rows_of(lines: list[str], *, strict: bool) -> "_csv.Reader":
        return csv.reader(
            lines,
            delimiter=dialect.separator,
            quotechar=dialect.quote,
            skipinitialspace=has_padded_quotes,
            strict=strict,
        )

    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_LINE))  # ours is checked later
    lines = [line + "\n" for line in text.split("\n")[:-1]]
    reader = rows_of(lines, strict=False)
    rows = {}
    start = 0
    try:
        for row in reader:
            if reader.line_num > start + 1:  # a lenient reader lets a stray quote swallow rows
                next(rows_of(lines[start : reader.line_num], strict=True))
            rows[first_line + start] = row
            start = reader.line_num
    except csv.Error:
        raise _open_quote(first_line + start, dialect.quote) from None
    return grid_of(list(rows.values()), rows)


def _may_be_padded(text: str, dialect: Dialect) -> bool:
    """Tell whether any cell may need trimming, which is far quicker than trimming them all."""
    if dialect.separator in PADDING and dialect.quote in text:
        return True
    edge = rf"[{_escaped(dialect.separator)}\n{dialect.quote}]"
    pad = f"[{_escaped(PADDING.replace(dialect.separator, ''))}--\\n]"
    return _matches(text, f"^{pad}|{edge}{pad}|{pad}{edge}|{2 * dialect.quote}")


def _quoted(quote: str) -> str:
    return f"{quote}(?:[^{quote}]|{quote}{quote})*{quote}"


def _escaped(characters: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in characters)


def _matches(text: str, pattern: str) -> bool:
    """Search with Polars' engine, which is many times faster than `re` on a whole block."""
    return pl.Series([text]).str.contains(pattern)[0]


def _open_quote(line: int, quote: str) -> ValueError:
    return ValueError(
        f"Line {line} opens a quote that is not closed where its cell ends. "
        f"Close it, or write a quote inside a quoted cell twice ({2 * quote})."
    )
