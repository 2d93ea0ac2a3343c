"""Find how a text file parts and quotes its cells."""

import re
from collections import Counter
from dataclasses import dataclass

from nearkin.table_io.options import WHITESPACE

_SEPARATORS = "\t;|,"  # the comma last, as it also serves in numbers and names
_SAMPLE_LINES = 100
_SAMPLE_CHARACTERS = 20_000
_WIDE_GAP = re.compile(r"\s{2,}|\t")
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*")
_SINGLE_QUOTED = re.compile(r"(?<![^\t;|,\n]) *'(?:[^'\\\n]|\\.|'')*' *(?![^\t;|,\n])")
_SINGLE_QUOTED_WORDS = re.compile(r"(?:\s*(?:'[^'\n]*'|[^\s'\",;|]+)(?!\S))+\s*")


@dataclass(frozen=True)
class Dialect:
    """The conventions of a text file, which a filled copy of it follows."""

    separator: str = ","
    quote: str = '"'
    starts_with_quote: bool = False
    line_end: str = "\n"
    has_byte_order_mark: bool = False  # which tells a spreadsheet that the text is UTF-8


def find_dialect(text: str, separator: str | None) -> Dialect:
    """Return what the start of a file shows, with `separator` if the user gave one."""
    lines = [line for line in first_lines(text) if line.strip()]
    quote = "'" if _has_single_quotes(lines, text) else '"'
    separator = separator or _find_separator(lines, quote)
    return Dialect(separator, quote, starts_with_quote=text.lstrip("\n").startswith(quote))


def first_lines(text: str) -> list[str]:
    return text[: 50 * _SAMPLE_CHARACTERS].split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]


def without_quoted(text: str, quote: str) -> str:
    return re.sub(f"{quote}[^{quote}]*{quote}", "", text)


def _has_single_quotes(lines: list[str], text: str) -> bool:
    """Tell quotes from apostrophes: they enclose whole cells, and no other cell opens a quote."""
    sample = "\n".join(lines)
    if sample.count("'") < 4:
        return False
    if all(_SINGLE_QUOTED_WORDS.fullmatch(line) for line in lines):
        return True
    if len(_SINGLE_QUOTED.findall(sample)) < 2:
        return False
    return not re.search(r"(?<![^\t;|,\n]) *['\"]", _SINGLE_QUOTED.sub("", text))


def _find_separator(lines: list[str], quote: str) -> str:
    bare = [without_quoted(line, quote) for line in lines]
    counts = {mark: [line.count(mark) for line in bare] for mark in _SEPARATORS}
    present = [mark for mark in _SEPARATORS if any(counts[mark])] or [","]
    even = [mark for mark in present if len(set(counts[mark])) == 1]
    if even or len(present) == 1:
        separator = (even or present)[0]
    else:
        import clevercsv  # slow to import, and most files leave no doubt

        sample = "\n".join(lines[: max(5, _SAMPLE_CHARACTERS // max(map(len, lines)))])
        found = clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=present)
        usual = max(present, key=lambda mark: sum(map(bool, counts[mark])))
        separator = (found and found.delimiter) or usual
    return WHITESPACE if _is_aligned(lines, separator, quote) else separator


def _is_aligned(lines: list[str], separator: str, quote: str) -> bool:
    """Tell whether spaces make a better table of the lines than `separator` does."""
    rows = split_aligned(lines, quote, has_spaces_in_cells(lines, quote))
    width, agreeing = _usual_width(rows)
    if width < 2 or agreeing < 0.6:
        return False
    padded = any("  " in line.strip() for line in lines)
    separated = sum(separator in without_quoted(line, quote) for line in lines) > len(lines) / 2
    if separated and (not padded or (separator in lines[0] and len(rows[0]) != width)):
        return False
    if not separated and (padded or any(f"{quote} {quote}" in line for line in lines)):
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


def split_aligned(lines: list[str], quote: str, spaces_in_cells: bool) -> list[list[str]]:
    """Split at every run of spaces or, if cells hold single spaces, at the wider runs."""
    if spaces_in_cells:
        return [[c.strip(quote) for c in _WIDE_GAP.split(line.strip()) if c] for line in lines]
    cell = re.compile(rf"{quote}((?:[^{quote}]|{quote}{quote})*){quote}(?!\S)|(\S+)")
    return [
        [quoted.replace(2 * quote, quote) or bare for quoted, bare in cell.findall(line)]
        if quote in line
        else line.split()
        for line in lines
    ]


def has_spaces_in_cells(lines: list[str], quote: str) -> bool:
    _, agreeing = _usual_width(split_aligned(lines, quote, spaces_in_cells=False))
    if agreeing == 1:
        return False
    wide_width, wide_agreeing = _usual_width(split_aligned(lines, quote, spaces_in_cells=True))
    return wide_width > 1 and wide_agreeing > agreeing
