"""Numbers and users' text, written for reading."""

import math
import unicodedata
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.messages import (
    cell_text,
    clipped,
    column_format,
    common_format,
    number_text,
    printable,
)

ANY_TEXT = st.text(st.characters(exclude_categories=()))


@pytest.mark.parametrize(
    ("value", "cell", "result", "tick"),
    [
        (0.0, "0", "0", "0"),
        (0.5, "0.5", "0.5000", "0.5"),
        (-2.38791234, "-2.38791", "-2.388", "-2.388"),
        (25391.4, "25391.4", "25,391", "25,391"),
        (12345678.9, "12345679", "12,345,679", "12.35M"),
        (3e-9, "3e-09", "3e-09", "3e-09"),
        (1e300, "1e+300", "1e+300", "1e+300"),
        (math.inf, "inf", "inf", "inf"),
        (math.nan, "nan", "nan", "nan"),
    ],
)
def test_one_number(value, cell, result, tick):
    assert cell_text(value) == cell
    assert number_text(value) == result
    assert number_text(value, short=True) == tick


@given(st.floats(-1e300, 1e300, allow_subnormal=False))
def test_a_number_reads_back_to_four_digits(value):
    for text in (cell_text(value), number_text(value), column_format([value])(value)):
        assert float(text.replace(",", "")) == pytest.approx(value, rel=5.1e-4, abs=0)


@pytest.mark.parametrize(
    ("make_format", "values", "texts"),
    [
        (common_format, [1.0, 250.0], ["1.0", "250.0"]),
        (common_format, [2020.25, 2020.5], ["2,020.250", "2,020.500"]),
        (common_format, [-0.00001, 5.0], ["0.000", "5.000"]),
        (column_format, [1.0, 250.0], ["1", "250"]),
        (column_format, [1.5, 0.25, math.inf], ["1.50", "0.25", "inf"]),
        (column_format, [1 / 3, 12345.678], ["0.33", "12345.68"]),
        (column_format, [1e15, 1.0], ["1e+15", "1"]),
    ],
)
def test_numbers_side_by_side_have_the_same_places(make_format, values, texts):
    assert list(map(make_format(values), values)) == texts


def test_only_controls_are_spelled_out():
    assert printable("\x1b[31m\n\u202e\u2028\ud800") == r"\x1b[31m\n\u202e\u2028\ud800"
    ordinary = "é 漢\xa0👩\u200d🔬 \\n"
    assert printable(ordinary) == ordinary


@given(ANY_TEXT)
def test_any_text_is_safe_in_a_terminal_and_in_xml(text):
    shown = printable(text)
    assert not {unicodedata.category(c) for c in shown} & {"Cc", "Cs", "Zl", "Zp"}
    assert ElementTree.fromstring(f"<a>{escape(shown)}</a>").text == (shown or None)


@given(ANY_TEXT, st.integers(1, 20))
def test_clipped_text_is_whole_or_marked_as_cut(text, most):
    whole = printable(text)
    assert clipped(text, most) == (whole if len(whole) <= most else whole[: most - 1] + "…")


def test_a_gap_is_empty():
    assert cell_text(None) == clipped(None) == ""
