"""Read a header of several rows.

One row that names every column is enough. Otherwise the headings above or below it are joined
with it. Rows that only describe the columns, with units, types or questions, are skipped.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from nearkin.messages import remark
from nearkin.schema.names import name_key
from nearkin.schema.parsing.numbers import KNOWN_UNITS
from nearkin.table_io.layout.header import are_years, small_whole_numbers
from nearkin.table_io.layout.shapes import Row, Sample, filled

_MOST_ROWS = 4
_DASHES = re.compile(r"[:+ ]*[-=\u2013\u2014][-=\u2013\u2014:+ ]*")
_UNIT = re.compile(rf"[$€£¥₹%]|\(.+\)|\[.+\]|USD|EUR|GBP|years|days|{KNOWN_UNITS}")
_TYPE = re.compile(
    r"[cdst]|continuous|discrete|nominal|categorical|string|text|str|time|date(time)?|<\w+>|"
    r"int(eger|32|64)?|float(32|64)?|double|real|num(eric|ber)|bool(ean)?",
    re.I,
)
_ROLE = re.compile(r"((class|meta|ignore|weight|[cmiw]|\w+=\S+) ?)+")
# What survey tools put under a name: the question, the kind of answer, or a key in JSON.
_CAPTIONS = [re.compile(pattern, re.I | re.S) for pattern in (r".*\?", ".*response", r"\{.*\}")]


@dataclass
class Header:
    """The rows of a sample that make up its header, and the title that they give each column."""

    rows: range
    titles: Row


def whole_header(top: Sample, at: int) -> Header:
    """Extend the header from row `at` to the rows around it that are no data either."""
    if at and _is_units(top, top.rows[at]) and _has_heading_above(top, at):
        at -= 1
    first = last = at
    titles = top.rows[at]
    while at - first < _MOST_ROWS - 1 and _has_heading_above(top, first):
        joined = _joined(top.rows[first - 1], titles)
        if len(_unnamed(top, joined, at)) >= len(_unnamed(top, titles, at)):
            break
        first -= 1
        titles = joined

    skipped = []
    for i in range(at + 1, min(first + _MOST_ROWS, len(top.rows) - 1)):
        if _has_subheadings(top, titles, i):
            titles = _joined(titles, top.rows[i])
        elif _names_the_index(top, titles, i):
            titles = [cell or title for cell, title in zip(top.rows[i], titles, strict=True)]
        elif _describes_columns(top, titles, i):
            skipped.append(top.lines[i])
        else:
            break
        last = i

    if last - first > len(skipped):
        remark(f"Joined the headings on lines {top.lines[first]} to {top.lines[last]} into names.")
    for line in skipped:
        remark(f"Skipped line {line}, which holds units or names in place of values.")
    return Header(range(first, last + 1), titles)


def _unnamed(top: Sample, titles: Row, last: int) -> set[int]:
    """Return the columns with cells below row `last` that have no title of their own."""
    uses = Counter(titles)
    lacking = (c for c, title in enumerate(titles) if title is None or uses[title] > 1)
    return {c for c in lacking if any(row[c] is not None for row in top.rows[last + 1 :])}


def _has_heading_above(top: Sample, i: int) -> bool:
    """Tell whether the row above row `i` is laid out as headings, and not as a title."""
    if i == 0 or top.follows_blank_line(i):
        return False
    above = top.rows[i - 1]
    if above[0] is None:
        return True
    is_pair = not filled(above[2:]) and top.rows[i][0] is not None  # as in "Rows,4"
    return len(set(filled(above))) > 1 and not is_pair and not above[0].startswith("#")


def _has_subheadings(top: Sample, titles: Row, i: int) -> bool:
    """Tell whether row `i` names the columns that share a heading."""
    row = top.rows[i]
    unnamed = _unnamed(top, titles, i)
    shares_heading = any(
        column in unnamed and title in (None, before)
        for column, (before, title) in enumerate(pairwise(titles), 1)
    )
    if not shares_heading or _unnamed(top, _joined(titles, row), i) - {0}:
        return False
    fits, misfits = top.fit(row)
    if not fits:
        return misfits > 0 or (row[0] is None and not _is_dashes(row))
    with_years = [are_years(small_whole_numbers(top, other)) for other in top.rows[i:]]
    return fits > 1 and with_years[0] and not any(with_years[1:])


def _names_the_index(top: Sample, titles: Row, i: int) -> bool:
    """Tell whether row `i` only names the rows' labels, as pandas does under two headings."""
    row = top.rows[i]
    are_two_headings = i > 1 and top.is_wide(top.rows[i - 2]) and not top.follows_blank_line(i - 1)
    if not are_two_headings or top.shape(row[0]) != "word":
        return False
    if 0 in top.value_columns:
        return len(filled(row)) == 1
    return all(None in pair for pair in zip(titles, row, strict=True))


def _describes_columns(top: Sample, titles: Row, i: int) -> bool:
    row = top.rows[i]
    if _is_dashes(row):
        return top.width > 1
    fits, misfits = top.fit(row)
    if fits:
        return False
    if _has_types_above_roles(top, i) or _has_types_above_roles(top, i - 1):
        return True
    if any(map(top.shape, top.recurring_cells(i))):
        return False
    # One word among gaps may be a stray, so it takes a second sign.
    signs = misfits + _count_captions(top, titles, i) + (misfits and _is_units(top, row))
    return signs > 1 or _declares_types(top, i)


def _count_captions(top: Sample, titles: Row, i: int) -> int:
    """Count the cells of row `i` that repeat their title, or that alone read as a caption."""

    def is_caption(column: int, cell: str) -> bool:
        if name_key(cell).replace(" ", "") == name_key(titles[column] or "").replace(" ", ""):
            return True
        below = filled([row[column] for row in top.rows[i + 1 :] if row != top.rows[i]])
        forms = (form for form in _CAPTIONS if form.fullmatch(cell))
        return len(below) > 2 and any(not any(map(form.fullmatch, below)) for form in forms)

    return sum(is_caption(column, cell) for column, cell in enumerate(top.rows[i]) if cell)


def _has_types_above_roles(top: Sample, i: int) -> bool:
    roles = filled(top.rows[i + 1])
    is_spelled_out = any(len(role) > 1 for role in roles)
    return is_spelled_out and all(map(_ROLE.fullmatch, roles)) and _declares_types(top, i)


def _is_dashes(row: Row) -> bool:
    return all(map(_DASHES.fullmatch, filled(row)))


def _is_units(top: Sample, row: Row) -> bool:
    return all(_UNIT.fullmatch(cell) for cell in filled(row) if top.shape(cell))


def _declares_types(top: Sample, i: int) -> bool:
    """Tell whether each cell of row `i` is a type's name, or lists its column's labels."""

    def declares(column: int, cell: str) -> bool:
        labels = {row[column] for row in top.rows[i + 2 :] if top.shape(row[column])}
        lists_labels = " " in cell and bool(labels) and labels <= set(cell.split())
        return lists_labels or _TYPE.fullmatch(cell) is not None

    row = top.rows[i]
    cells = [(column, cell) for column, cell in enumerate(row) if cell]
    return top.width > 1 and top.is_wide(row) and all(declares(*cell) for cell in cells)


def _joined(headings: Row, titles: Row) -> Row:
    """Put each heading before the titles that stand under it."""
    spread = list(headings)
    for column in range(1, len(spread)):
        if spread[column] is None and titles[column - 1] and titles[column]:
            spread[column] = spread[column - 1]
    spans = Counter(spread)
    pairs = list(zip(spread, titles, strict=True))
    lone_titles = Counter(title for heading, title in pairs if spans[heading] == 1)

    def name(heading: str | None, title: str | None) -> str | None:
        if heading is None or title is None or heading == title:
            return heading or title
        is_filler = lone_titles[title] > 1 or title.lower().endswith("response")
        return heading if spans[heading] == 1 and is_filler else f"{heading} {title}"

    return [name(heading, title) for heading, title in pairs]
