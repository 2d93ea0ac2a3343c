"""Split delimited or space-aligned text into grids."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import polars as pl

from nearkin.schema.parsing.body import PADDING, trimmed
from nearkin.table_io.grid import CELLS, grid_of
from nearkin.table_io.limits import LONGEST_LINE, check_padding
from nearkin.table_io.options import WHITESPACE

_SEPARATORS = "\t;|,"  # the comma last, as it also serves in numbers and names
_QUOTED = re.compile(r'"[^"]*"')
_SAMPLE_LINES = 100
_SAMPLE_CHARACTERS = 20_000
_SPACED_CELL = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_WIDE_GAP = re.compile(r"\s{2,}|\t")
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*")


def split_text(blocks: Iterator[str], separator: str | None) -> tuple[str, Iterator[pl.DataFrame]]:
    """Return the separator, which the first lines show, and the grids of the blocks."""
    text = next(blocks, "")
    if declared := re.match(r'"?sep=(.)"?[^\w\n]*\n', text):  # Excel's hint; the line stays counted
        separator = separator or declared[1]
        text = text[declared.end() - 1 :]
    separator = separator or _find_separator([line for line in _first_lines(text) if line.strip()])
    blocks = chain([text], blocks)
    grids = _aligned_grids(blocks) if separator == WHITESPACE else _grids(blocks, separator)
    return separator, grids


def _first_lines(text: str) -> list[str]:
    return text[: 50 * _SAMPLE_CHARACTERS].split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]


def _find_separator(lines: list[str]) -> str:
    bare = [_QUOTED.sub("", line) for line in lines]
    counts = {mark: [line.count(mark) for line in bare] for mark in _SEPARATORS}
    present = [mark for mark in _SEPARATORS if any(counts[mark])] or [","]
    even = [mark for mark in present if len(set(counts[mark])) == 1]
    if even or len(present) == 1:
        separator = (even or present)[0]
    else:
        import clevercsv  # slow to import, and most files leave no doubt

        sample = "\n".join(lines[: max(5, _SAMPLE_CHARACTERS // max(map(len, lines)))])
        dialect = clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=present)
        usual = max(present, key=lambda mark: sum(map(bool, counts[mark])))
        separator = (dialect and dialect.delimiter) or usual
    return WHITESPACE if _is_aligned(lines, separator) else separator


def _is_aligned(lines: list[str], separator: str) -> bool:
    """Tell whether spaces make a better table of the lines than `separator` does."""
    rows = _split_aligned(lines, _has_spaces_in_cells(lines))
    width, agreeing = _usual_width(rows)
    if width < 2 or agreeing < 0.6:
        return False
    padded = any("  " in line.strip() for line in lines)
    separated = sum(separator in line for line in lines) > len(lines) / 2
    if separated and (not padded or (separator in lines[0] and len(rows[0]) != width)):
        return False
    if not separated and padded:
        return True
    # Else "Ann Lee" in a one-column file would be cut in two.
    cut = [line.split(separator) for line in lines]
    return len(rows[0]) > 1 and _count_numbers(rows) > _count_numbers(cut)


def _count_numbers(rows: list[list[str]]) -> int:
    return sum(_NUMBER.fullmatch(cell) is not None for row in rows for cell in row)


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """Return the commonest number of cells in a row, and the share of rows that have it."""
    widths = Counter(len(row) for row in rows if row)
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    return width, count / max(1, widths.total())


def _split_aligned(lines: list[str], spaces_in_cells: bool) -> list[list[str]]:
    """Split at every run of spaces or, if cells hold single spaces, at the wider runs."""
    if spaces_in_cells:
        return [[c.strip('"') for c in _WIDE_GAP.split(line.strip()) if c] for line in lines]
    return [
        [quoted.replace('""', '"') or bare for quoted, bare in _SPACED_CELL.findall(line)]
        if '"' in line
        else line.split()
        for line in lines
    ]


def _has_spaces_in_cells(lines: list[str]) -> bool:
    agreeing = _usual_width(_split_aligned(lines, False))[1]
    if agreeing == 1:
        return False
    wide_width, wide_agreeing = _usual_width(_split_aligned(lines, True))
    return wide_width > 1 and wide_agreeing > agreeing


def _aligned_grids(blocks: Iterator[str]) -> Iterator[pl.DataFrame]:
    first, spaces_in_cells = 1, None
    for text in blocks:
        lines = text.split("\n")[:-1]
        if spaces_in_cells is None:
            spaces_in_cells = _has_spaces_in_cells(lines)
        yield grid_of(_split_aligned(lines, spaces_in_cells), range(first, first + len(lines)))
        first += len(lines)


def _grids(blocks: Iterator[str], separator: str) -> Iterator[pl.DataFrame]:
    first, rest = 1, ""
    for block in blocks:
        text = rest + block
        rest = _unfinished_row(text, separator)
        text = text[: len(text) - len(rest)]
        grid = _split_regular(text, separator, first)
        yield _split_irregular(text, separator, first) if grid is None else grid
        first += text.count("\n")
        if len(rest) > LONGEST_LINE:
            break
    if rest:
        raise _open_quote(first)


def _unfinished_row(text: str, separator: str) -> str:
    """Return the last row if the text ends inside one of its quoted cells."""
    if '"' not in text:
        return ""
    mark = _escaped(separator)
    cell = rf' *(?:"(?:[^"]|"")*"(?:[^"{mark}\n][^{mark}\n]*)?|[^" {mark}\n][^{mark}\n]*)?'
    return pl.Series([text]).str.replace(rf"\A(?:{cell}(?:{mark}{cell})*\n)*", "")[0]


def _escaped(characters: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in characters)


def _matches(text: str, pattern: str) -> bool:
    """Search with Polars' engine, which is many times faster than `re` on a whole block."""
    return pl.Series([text]).str.contains(pattern)[0]


def _split_regular(text: str, separator: str, first: int) -> pl.DataFrame | None:
    """Split with Polars, which is fast but strict. None where it might misread the text."""
    mark = _escaped(separator)
    cell = rf'(?:"(?:[^"]|"")*"|[^"{mark}\n]*)'
    if not separator.isascii() or (
        '"' in text and not _matches(text, rf"\A(?:{cell}[{mark}\n])*\z")
    ):
        return None
    sample = _QUOTED.sub("", "\n".join(_first_lines(text))).split("\n")
    widths = [line.count(separator) + 1 for line in sample]
    n_lines = text.count("\n")
    check_padding(n_lines, max(widths), len(text))
    try:
        cells = pl.read_csv(
            text.encode(),
            has_header=False,
            separator=separator,
            schema={str(i): pl.String for i in range(max(widths))},
            missing_columns="insert",
            truncate_ragged_lines=False,
        )
    except pl.exceptions.PolarsError:
        return None
    spans = pl.repeat(1, cells.height, dtype=pl.Int64, eager=True)
    if cells.height != n_lines:
        spans += cells.select(pl.sum_horizontal(CELLS.str.count_matches("\n"))).to_series()
    if spans.sum() != n_lines:
        return None
    edge, pad = rf'[{mark}\n"]', f"[{_escaped(PADDING.replace(separator, ''))}--\\n]"
    hidden = cells.height != n_lines or ('"' in text and separator in PADDING)  # inside quotes
    if hidden or _matches(text, rf'^{pad}|{edge}{pad}|{pad}{edge}|""'):
        cells = trimmed(cells)
    counted = pl.Series(widths[: cells.height], dtype=pl.Int64)
    return cells.with_columns(
        line=spans.cum_sum() - spans + first,
        width=counted.extend_constant(None, cells.height - len(counted)),
    )


def _split_irregular(text: str, separator: str, first: int) -> pl.DataFrame:
    """Split text with ragged rows or stray quotes."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_LINE))  # ours is checked later
    lines = [line + "\n" for line in text.split("\n")[:-1]]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, starts, start = [], [], 0
    try:
        for row in reader:
            if reader.line_num > start + 1:  # a lenient reader lets a stray quote swallow rows
                record = lines[start : reader.line_num]
                next(csv.reader(record, delimiter=separator, skipinitialspace=True, strict=True))
            rows.append(row)
            starts.append(first + start)
            start = reader.line_num
    except csv.Error:
        raise _open_quote(first + start) from None
    return grid_of(rows, starts)


def _open_quote(line: int) -> ValueError:
    return ValueError(
        f"Line {line} opens a quote that is not closed where its cell ends. "
        'Close it, or write a quote inside a quoted cell twice ("").'
    )
