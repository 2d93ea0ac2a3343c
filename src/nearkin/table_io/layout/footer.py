"""Find the notes and totals below a table."""

import math
import re
from textwrap import shorten

import polars as pl

from nearkin.messages import counted, remark
from nearkin.schema.parsing.numbers import parse_marked, strip_signs
from nearkin.table_io.layout.grid import CELLS, Pages
from nearkin.table_io.layout.shapes import Row, Sample, filled

_BOTTOM_ROWS = 30
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.I)
_MEAN = re.compile(r"(average|mean):?", re.I)
_FEWEST_AVERAGED = 5  # rows
_NOTE_WORD = "sources?|notes?|exported|generated|copyright|(last )?updated|prepared|printed"
_NOTE_START = re.compile(rf"[#*`©]|({_NOTE_WORD})\b.*[: ]", re.I)
_NOTE_LABEL = re.compile(rf"({_NOTE_WORD})\b[^:]*:", re.I)
_ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)")
_FENCE_OR_RULE = re.compile(r"[`~=_*#-]{3,}")
_SENTENCE_WORDS = 6
_PROSE_SHARE = 0.1  # of a column's cells


def end_of_data(top: Sample, pages: Pages, start: int) -> int:
    """Return the row after the last one of the data, which begins at row `start`."""
    first = max(start, pages.height - _BOTTOM_ROWS - 1)  # data for certain
    if first + 1 >= pages.height:
        return pages.height
    bottom = pages.rows(first, pages.height)
    rows = bottom.select(CELLS).rows()
    lines = bottom["line"]

    kept = len(rows)
    for i in reversed(range(1, len(rows))):
        if not _is_note(top, rows[i], set_apart=True):
            break
        if lines[i] > lines[i - 1] + 1:
            kept = i
    while kept > 1 and (
        _is_note(top, rows[kept - 1], set_apart=False) or _heads_notes(top, *rows[kept - 1 :][:2])
    ):
        kept -= 1

    kept = _without_summaries(top, pages, range(start, first + kept), bottom[:kept])
    if kept < len(rows):
        remark(
            f"Skipped {counted(len(rows) - kept, 'line')} of notes or totals below the table, "
            f"from line {lines[kept]} ({shorten(filled(rows[kept])[0], 50)!r})."
        )
    return first + kept


def _is_note(top: Sample, row: Row, *, set_apart: bool) -> bool:
    """Tell whether a row at the bottom is a note. Below a blank line, less proof will do."""
    cells = filled(row)
    text = " ".join(cells)
    fits, misfits = top.fit(row)
    is_full = len(cells) >= top.width
    starts_note = _NOTE_START.match(text) is not None
    if _NOTE_LABEL.fullmatch(cells[0]) or _ROW_COUNT.fullmatch(text):
        return True
    if misfits and not fits:  # Words stand where the values would.
        is_indented = row[0] is None and top.width > 2 and not is_full
        if starts_note or is_indented or (set_apart and (misfits > 1 or not is_full)):
            return True
    if is_full or (not set_apart and (row[0] is None or top.is_wide(row))):
        return False
    if fits:
        return set_apart and starts_note
    if not set_apart and _starts_with_prose(top):
        # Such a row is a text whose other cells are gaps.
        return bool(_NOTE_LABEL.match(text) or _FENCE_OR_RULE.fullmatch(text))
    is_prose = starts_note or len(text.split()) >= _SENTENCE_WORDS
    return is_prose or (not top.is_wide(row) and (set_apart or misfits > 0))


def _starts_with_prose(top: Sample) -> bool:
    """Tell whether the data's first column has sentences too."""
    lengths = [len((top.rows[i][0] or "").split()) for i in top.wide[1:]]
    return sum(n >= _SENTENCE_WORDS for n in lengths) > _PROSE_SHARE * len(lengths)


def _heads_notes(top: Sample, row: Row, note: Row | None = None) -> bool:
    """Tell whether a row without values leads in to the indented note below it."""
    if note is None or note[0] is not None or not top.value_columns:
        return False
    return not top.is_wide(row) and not top.fit(row).fits


def _without_summaries(top: Sample, pages: Pages, table: range, bottom: pl.DataFrame) -> int:
    """Return how many of a table's `bottom` rows stay, once its sum and its mean are off."""
    labels = [filled(row)[0] for row in bottom.select(CELLS).rows()]
    first = table.stop - len(labels)
    above = kept = len(labels)
    while above > 1 and _is_summary(labels[above - 1], labels[: above - 1]):
        above -= 1
    data = range(table.start, first + above)
    while kept > above:
        if not any(_sums_up(pages, data, first + kept - 1, c) for c in top.value_columns):
            remark(
                f"Kept line {bottom['line'][kept - 1]} ({labels[kept - 1]!r}), which is not the "
                "sum of the others, nor their mean."
            )
            break
        kept -= 1
    return kept


def _is_summary(label: str, labels_above: list[str]) -> bool:
    if _MEAN.fullmatch(label):  # "Average" is also a rating, but ratings repeat.
        return len(set(labels_above)) == len(labels_above) > _FEWEST_AVERAGED
    return _TOTAL.fullmatch(label) is not None


def _sums_up(pages: Pages, data: range, row: int, column: int) -> bool:
    """Tell whether a row's cell is the sum or the mean of the `data` rows in its column."""

    def numbers(rows: range, mark: str) -> pl.Series:
        grids = pages.parts(rows.start, rows.stop)
        digits = (strip_signs(grid.to_series(column)).digits for grid in grids)
        return pl.concat(parse_marked(part, mark).cast(pl.Float64) for part in digits)

    for mark in ".,":
        if stated := numbers(range(row, row + 1), mark)[0]:
            values = numbers(data, mark)
            total = float(values.sum())
            mean = total / max(values.count(), 1)
            if any(math.isclose(stated, summary, rel_tol=0.01) for summary in (total, mean)):
                return True
    return False
