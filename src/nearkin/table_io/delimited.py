"""Split delimited or space-aligned text into a grid."""

import csv
import re
from collections import Counter

import chardet
import polars as pl

from nearkin.table_io.grid import Grid, text_cells
from nearkin.table_io.messages import option, remark
from nearkin.table_io.options import WHITESPACE, ReadOptions

# Left to choose among all encodings, detectors mistake short Western text for others.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SEPARATORS = "\t;|,"  # the comma last, as it also serves in numbers and names
_QUOTED = re.compile(r'"[^"]*"')
_SAMPLE_LINES = 100
_SAMPLE_CHARACTERS = 20_000
_SPACED_CELL = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_WIDE_GAP = re.compile(r"\s{2,}|\t")
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*")


def decode(content: bytes, encoding: str | None) -> str:
    """Return the text, with line feeds as its only line ends."""
    chosen = encoding or (
        chardet.detect(
            content, max_bytes=len(content), include_encodings=_ENCODINGS, compat_names=False
        )["encoding"]
        or "utf-8"
    )
    try:
        text = content.decode(chosen)
    except (UnicodeError, LookupError):
        raise ValueError(
            f"The file is not {chosen} text, a workbook or Parquet. "
            f"If it is text, name its encoding with {option('encoding')}."
        ) from None
    if encoding is None and chosen == "cp1252" and not text.isascii():
        remark(
            f"Read the text as cp1252 (Western). If letters look wrong, use {option('encoding')}."
        )
    if "\r" in text:  # a file written as text on Windows can have a doubled return
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff")


def split_text(text: str, options: ReadOptions) -> Grid:
    """Return the cells of every line."""
    separator = options.separator
    if declared := re.match(r'"?sep=(.)"?[^\w\n]*\n', text):  # Excel's hint; the line stays counted
        separator = separator or declared[1]
        text = text[declared.end() - 1 :]
    head = text[: 50 * _SAMPLE_CHARACTERS].split("\n", _SAMPLE_LINES)
    sample = head[:-1] if len(head) > _SAMPLE_LINES else head
    separator = separator or _find_separator([line for line in sample if line.strip()])
    if separator == WHITESPACE:
        rows = _split_aligned(text.split("\n"))
        return _grid(rows, list(range(1, len(rows) + 1)), separator)
    return _split_regular(text, sample, separator) or _split_irregular(text, separator)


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
    rows = _split_aligned(lines)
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


def _split_aligned(lines: list[str]) -> list[list[str]]:
    """Split at every run of spaces or, if cells hold single spaces, at the wider runs."""
    narrow = [
        [quoted.replace('""', '"') or bare for quoted, bare in _SPACED_CELL.findall(line)]
        for line in lines
    ]
    agreeing = _usual_width(narrow)[1]
    if agreeing == 1:
        return narrow
    wide = [[cell.strip('"') for cell in _WIDE_GAP.split(line.strip()) if cell] for line in lines]
    wide_width, wide_agreeing = _usual_width(wide)
    return wide if wide_width > 1 and wide_agreeing > agreeing else narrow


def _split_regular(text: str, sample: list[str], separator: str) -> Grid | None:
    """Split with Polars, which is fast but strict; None unless each line gave one row."""
    if not separator.isascii() or (
        '"' in text and re.search(f'(?:^|{re.escape(separator)}) +"', text)
    ):
        return None
    widths = {
        number: len(next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator)))
        for number, line in enumerate(sample, 1)
    }
    schema = {str(i): pl.String for i in range(max(1, *widths.values()))}
    try:
        cells = pl.read_csv(
            text.encode(),
            has_header=False,
            separator=separator,
            schema=schema,
            missing_columns="insert",
            truncate_ragged_lines=False,
        )
    except pl.exceptions.PolarsError:
        return None
    if cells.height != text.count("\n") + (not text.endswith("\n")):
        return None
    return Grid(cells, pl.int_range(1, cells.height + 1, eager=True), separator, widths)


def _split_irregular(text: str, separator: str) -> Grid:
    """Split text with ragged rows, stray quotes or line breaks inside cells."""
    lines = [line + "\n" for line in text.split("\n")]
    # An unclosed quote on the last line needs one more line to swallow, to be noticed.
    lines.append("\n")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, starts, start = [], [], 0
    try:
        for row in reader:
            if reader.line_num > start + 1:  # a lenient reader lets a stray quote swallow rows
                record = lines[start : reader.line_num]
                next(csv.reader(record, delimiter=separator, skipinitialspace=True, strict=True))
            rows.append(row)
            starts.append(start + 1)
            start = reader.line_num
    except csv.Error:
        raise ValueError(
            f"Line {start + 1} opens a quote that is not closed where its cell ends. "
            'Close it, or write a quote inside a quoted cell twice ("").'
        ) from None
    return _grid(rows, starts, separator)


def _grid(rows: list[list[str]], lines: list[int], separator: str) -> Grid:
    widths = {line: len(row) for line, row in zip(lines, rows, strict=True)}
    return Grid(text_cells(rows), pl.Series(lines, dtype=pl.Int64), separator, widths)
