"""Folding, terms and tf-idf, against plain Python."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.text import MAX_CELL_LENGTH, Texts, Vocabulary, fold


def texts(*cells):
    return Texts(pl.Series(cells, dtype=pl.String))


@pytest.mark.parametrize(
    ("cell", "folded"),
    [
        ("  Wal-Mart_Stores,  Inc. ", "wal mart stores inc"),
        ("O\N{RIGHT SINGLE QUOTATION MARK}Brien's Café™", "obriens cafe"),
        ("Łódź STRAßE Ørsted İstanbul", "lodz strasse orsted istanbul"),
        ("ΟΔΌΣ", fold(pl.Series(["οδος"]))[0]),
        ("Ёлка", "елка"),
        ("مُحَمَّد", "محمد"),
        ("שָׁלוֹם", "שלום"),
        ("किताब, कातिब।", "किताब कातिब"),
        ("ไม้ ไม่", "ไม้ ไม่"),
        ("ｶﾞｽ、カス", "ガス カス"),
        ("한국어", "한국어"),
        ("iPhone手机15", "iphone 手机 15"),
        ("co\N{SOFT HYPHEN}op\N{NO-BREAK SPACE}good👍🏽👍", "coop good 👍 👍"),
        ("?!", ""),
        (None, None),
    ],
)
def test_folding(cell, folded):
    assert fold(pl.Series([cell, "Plain"], dtype=pl.String)).to_list() == [folded, "plain"]


def test_only_the_start_of_a_long_cell_is_read():
    assert texts("a " * MAX_CELL_LENGTH + "b").count("words").terms.to_list() == ["a"]


def naive_terms(cell, kind):
    words = (cell or "").lower().replace("é", "e").replace(",", " ").split()
    if kind == "words":
        return words
    if kind == "signs":
        return [sign for sign in cell or "" if sign == ","]
    if kind == "ends":
        return words and [f"^{words[0]}", f"{words[-1]}$"]
    if kind == "pairs":
        return [" ".join(pair) for pair in pairwise(words)]
    size = int(kind[0])
    return [f" {w} "[i : i + size] for w in words for i in range(max(len(w) + 3 - size, 1))]


cells = st.lists(st.none() | st.text("abAé ,я", max_size=12), max_size=8)


@settings(max_examples=90, deadline=None, derandomize=True)
@given(
    cells,
    cells,
    st.sampled_from(["words", "pairs", "3-grams", "4-grams", "ends", "signs"]),
    st.integers(1, 2),
)
def test_weights_are_tf_idf(training, new, kind, min_rows):
    rows_with = Counter(term for cell in training for term in set(naive_terms(cell, kind)))
    known = sorted(term for term, count in rows_with.items() if count >= min_rows)
    expected = np.zeros((len(new), len(known)))
    for row, cell in enumerate(new):
        weights = {
            term: (1 + math.log(count))
            * (1 + math.log((1 + len(training)) / (1 + rows_with[term] * (term in known))))
            for term, count in Counter(naive_terms(cell, kind)).items()
        }
        length = math.hypot(*weights.values()) or 1
        expected[row] = [weights.get(term, 0) / length for term in known]

    learned = Vocabulary.learn(texts(*training), {kind: 1.0}, min_rows)
    vocabulary = Vocabulary.from_arrays(learned.to_arrays())
    rows = vocabulary.transform(texts(*new))
    assert vocabulary.terms.to_list() == known
    rows.check_format()
    assert rows.has_canonical_format
    np.testing.assert_allclose(rows.toarray(), expected, atol=1e-6)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.text(max_size=10) | st.text("東京ไม้ab ", max_size=6), min_size=1, max_size=5))
def test_a_row_does_not_depend_on_its_batch(cells):
    learned = Vocabulary.learn(texts(*cells), {"words": 0.5, "pairs": 0.2, "3-grams": 0.3})
    together = learned.transform(texts(*cells)).toarray()
    alone = Vocabulary.from_arrays(learned.to_arrays()).transform(texts(cells[-1])).toarray()
    np.testing.assert_array_equal(alone[0], together[-1])


def test_the_commonest_terms_are_kept():
    vocabulary = Vocabulary.learn(texts("z y x", "z y", "z a"), {"words": 1.0}, max_terms=2)
    assert vocabulary.terms.to_list() == ["y", "z"]


def test_scripts_without_spaces_share_words():
    vocabulary = Vocabulary.learn(texts("我住在北京市", "上海很大"), {"words": 1.0})
    assert vocabulary.terms.gather(vocabulary.transform(texts("去北京玩")).indices).to_list() == [
        "北京"
    ]


def test_tags_keep_their_punctuation():
    tags = Texts(pl.Series([["C++", " Sci\nFi"], None, [], ["c#", None, ""], ["C++", " Sci\nFi"]]))
    vocabulary = Vocabulary.from_arrays(Vocabulary.learn(tags, {"tags": 1.0}).to_arrays())
    assert vocabulary.terms.to_list() == ["c#", "c++", "sci fi"]
    holds = vocabulary.transform(tags).toarray() > 0
    assert holds.tolist() == [[0, 1, 1], [0, 0, 0], [0, 0, 0], [1, 0, 0], [0, 1, 1]]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("kinds", np.array([99])),
        ("sizes", np.array([3])),
        ("shares", np.array([np.nan])),
        ("idf", np.array([1, np.inf], np.float32)),
        ("terms", np.frombuffer(b"a\na\n", np.uint8)),
        ("terms", np.frombuffer(b"\xff\nb\n", np.uint8)),
    ],
)
def test_damaged_arrays_are_refused(name, value):
    arrays = Vocabulary.learn(texts("a b"), {"words": 1.0}).to_arrays()
    with pytest.raises(ValueError, match=r"damaged|decode"):
        Vocabulary.from_arrays(arrays | {name: value})
