"""Find the row that names the columns, if there is one."""

import re
from collections.abc import Collection
from itertools import pairwise

from nearkin.messages import option, remark
from nearkin.schema.names import name_key
from nearkin.table_io.layout.grid import Pages
from nearkin.table_io.layout.shapes import Row, Sample, filled


def row_with_names(top: Sample, known: Collection[str]) -> int | None:
    """Return the first row that holds the most of the `known` names, if any holds one."""
    keys = {name_key(name) for name in known}
    if not keys:
        return None
    hits = [len(keys & {name_key(cell) for cell in filled(row)}) for row in top.rows]
    return hits.index(max(hits)) if max(hits) else None


def row_at_line(pages: Pages, line: int) -> int:
    """Return the row that the user named as the header."""
    last = pages.rows(pages.height - 1, pages.height)["line"][0]
    if line > last or (row := pages.row_at(line)) is None:
        raise ValueError(
            f"{option('header', line)} points at an empty line, or past the last one "
            f"({last}). Count lines from 1, empty ones too."
        )
    return row


def guess_header(top: Sample, known: Collection[str]) -> int | None:
    """Return the row that looks like a header, with a remark where that is in doubt."""
    if known and all(re.fullmatch(r"column_\d+", name) for name in known):
        return None  # The training table had none.
    header = _among_values(top) if top.value_columns else _among_words(top)
    if header is None:
        line = top.lines[top.first_data_row()]
        remark(
            f"Line {line} looks like data, so the columns are named column_1, column_2 and so "
            f"on. If it is the header, use {option('header', line)}."
        )
    elif (fit := top.fit(top.rows[header])).fits > fit.misfits:
        remark(
            f"Took the numbers on line {top.lines[header]} as column names. "
            f"If they are data, use {option('header', 'none')}."
        )
    return header


def _among_values(top: Sample) -> int | None:
    """Of the rows with misfits above the data, take the one with the most names."""
    ranks = {}
    widest_data = 0
    for i in top.wide:
        cells = filled(top.rows[i])
        fits, misfits = top.fit(top.rows[i])
        after_blank = top.follows_blank_line(i)
        # "Exported,2024-01-31" passes for data in a narrow table, so look past such rows.
        starts_anew = not fits and (after_blank or len(cells) > widest_data)
        if misfits and (not widest_data or starts_anew):
            ranks[i] = (len(set(cells)) - fits, after_blank and not widest_data)
        if fits and not misfits:
            widest_data = max(widest_data, len(cells))
    first = top.wide[0]
    if _has_counting_names(top, first):  # A misfit below it is then a stray word among the data.
        return first
    return max(ranks, key=ranks.__getitem__, default=None)


def _among_words(top: Sample) -> int | None:
    """Take the first full row, unless its cells come again below it."""
    first = next(i for i in top.wide if len(filled(top.rows[i])) >= top.width - 1)
    return None if 2 * len(top.recurring_cells(first)) > top.width else first


def _has_counting_names(top: Sample, i: int) -> bool:
    """Tell whether row `i`, unlike those below it, holds years or 0, 1, 2, ..."""

    def counts(row: Row) -> bool:
        values = small_whole_numbers(top, row)
        if len(values) > 2 and values == list(range(len(values))):
            return True
        steps = {(a < b) - (a > b) for a, b in pairwise(values)}
        return are_years(values) and steps in ({1}, {-1}, set())

    below = top.rows[i + 1 :]
    return counts(top.rows[i]) and 2 * sum(map(counts, below)) < len(below)


def small_whole_numbers(top: Sample, row: Row) -> list[int]:
    """Return the row's cells in value columns, if they all are whole numbers below 10,000."""
    cells = filled([row[column] for column in top.value_columns])
    are_small = all(cell.isdecimal() and len(cell) < 5 for cell in cells)
    return [int(cell) for cell in cells] if are_small else []


def are_years(values: Collection[int]) -> bool:
    return bool(values) and all(1900 <= value <= 2100 for value in values)
