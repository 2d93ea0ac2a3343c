"""Matching on names, against the documented distance worked out with dictionaries."""

import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from nearkin import TableNeighbors
from nearkin.tables.matching import assignment
from nearkin.tables.records import alignment

WORDS = ["north", "nort", "mill", "mills", "tools", "bakery", "acme", "acne", "harbour", "12", "13"]
FIRMS = ["Northwind Traders Ltd", "Globex Inc", "Café Müller GmbH", "Wal-Mart Stores", "I.B.M."]


def naive_distances(known, asked):
    def grams(word):
        return Counter(f" {word} "[at : at + 3] for at in range(len(word)))

    def idf(count, total):
        return 1 + math.log((1 + total) / (1 + count))

    rows_with = Counter(word for name in known for word in set(name.split()))
    words_with = Counter(gram for word in rows_with for gram in grams(word))

    def unit(vector):
        length = math.hypot(*vector.values())
        return Counter({term: value / length for term, value in vector.items()})

    def stubs(word):
        return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}

    def weight(word):
        count = rows_with[word]
        if count <= 2 and len(word) >= 5:
            meant = (n for other, n in rows_with.items() if n >= 5 and stubs(other) & stubs(word))
            count = max(meant, default=count)
        return idf(count, len(known))

    def vector(name):
        total = Counter()
        for word in set(name.split()):
            spelling = unit({gram: idf(words_with[gram], len(rows_with)) for gram in grams(word)})
            for gram, value in spelling.items():
                total[gram] += value * weight(word)
        return unit(total)

    rows, queries = [*map(vector, known)], [*map(vector, asked)]
    return np.array([[1 - sum(a[gram] * b[gram] for gram in a) for b in rows] for a in queries])


def names(random, count, words):
    return [
        " ".join(random.choice(words, random.integers(2, 4), replace=False)) for _ in range(count)
    ]


@settings(max_examples=40, deadline=None)
@given(
    seed=st.integers(0, 999),
    sizes=st.tuples(st.integers(1, 30), st.integers(8, 30)),
    k=st.sampled_from([1, 3]),
    within=st.sampled_from([None, 0.31]),
    by_site=st.booleans(),
    one_to_one=st.booleans(),
)
def test_against_a_full_matrix(seed, sizes, k, within, by_site, one_to_one):
    random = np.random.default_rng(seed)
    asked, known = names(random, sizes[0], [*WORDS, "quay"]), names(random, sizes[1], WORDS)
    sites = [random.integers(0, 2, count) for count in sizes]
    apart = naive_distances(known, asked)
    if by_site:
        apart[sites[0][:, None] != sites[1]] = np.inf
    near = TableNeighbors(columns="name").fit({"name": known, "site": sites[1]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assignment, "_FEW_PAIRS", 0 if seed % 2 else 10**9)
        patch.setattr(assignment, "_MOST_WHOLE", 0)
        found = near.match(
            {"name": asked, "site": sites[0]},
            k,
            within=within,
            same="site" if by_site else None,
            one_to_one=one_to_one,
        )

    pairs = found.drop_nulls("row")
    np.testing.assert_allclose(pairs["distance"], apart[pairs["query"], pairs["row"]], atol=2e-6)
    if one_to_one:
        assert pairs["row"].is_unique().all()
        savings = ((within or 0.7) - apart.repeat(k, axis=0)).clip(0)
        best = savings[linear_sum_assignment(savings, maximize=True)].sum()
        assert ((within or 0.7) - pairs["distance"]).sum() == pytest.approx(best, abs=1e-4)
    else:
        nearest = np.sort(apart)[:, :k]
        nearest = nearest[nearest[:, 0] < 1]
        np.testing.assert_allclose(pairs["distance"], nearest[nearest <= (within or 1)], atol=2e-6)


def test_clear_doubtful_and_no_matches(caplog):
    asked = ["Globex Incorporated", "CAFE MULLER", "Walmart Stores Inc", "IBM", "Northgate Traders"]
    found = TableNeighbors().fit({"firm": FIRMS}).match({"firm": [*asked, "Zyzzyx", None]})
    assert found["row"].to_list() == [1, 2, 3, 4, 0, None, None]
    assert found["verdict"].to_list() == [*["clear"] * 4, "doubtful", None, None]
    assert "4 clear and 1 doubtful" in caplog.text


def test_another_number_or_a_close_rival_is_doubtful():
    known = ["Unit 12, Foxglove Business Park", "3 Elm Road", "Ann Lee", "Ann Lee", "9 Quay Street"]
    asked = ["Unit 13, Foxglove Business Park", "Unit 12 Foxglove Busines Pk", "Ann Lee"]
    found = TableNeighbors().fit({"name": known}).match({"name": asked}, k=2)
    assert found["row"][::2].to_list() == [0, 0, 2]
    assert found["verdict"][::2].to_list() == ["doubtful", "clear", "doubtful"]
    assert set(found["verdict"][1::2]) == {"doubtful"}


@pytest.mark.parametrize(
    ("known", "asked"),
    [
        ({"age": [30, 60, 45]}, {"age": [57, 34]}),
        ({"pay": [1e3, 1e6, 5.5]}, {"pay": [2e6, 900.0]}),
        (
            {"born": ["1950-01-02", "1981-05-06", "1970-01-01"]},
            {"born": ["1981-06-05", "1950-01-03"]},
        ),
        ({"lat": [0, 0, 9], "lon": [170, 179.99, 9]}, {"lat": [0, 0], "lon": [-179.99, 170.1]}),
        (
            {"phone": ["0113 496 0123", "01904 555111", None]},
            {"phone": ["01904555111", "113-4960128"]},
        ),
        ({"town": ["Leeds", "York", "Hull"]}, {"town": ["YORK", "Leds"]}),
    ],
)
def test_other_columns_choose_between_namesakes(known, asked):
    near = TableNeighbors().fit({"name": ["John Smith", "John Smith", "Ann Lee"]} | known)
    assert near.match({"name": ["Jon Smith", "Smith, John"]} | asked)["row"].to_list() == [1, 0]


def test_swapped_columns_gaps_and_an_impossible_date(caplog):
    known = {
        "id": ["C1", "C2", "C3"],
        "first": ["Ingrid", "Marcus", "Priya"],
        "last": ["Solheim", "Oyelaran", "Raman"],
        "born": ["1980-03-04", "1975-11-30", "1990-06-21"],
    }
    asked = {
        "id": ["C1", "C2", "C3"],
        "first": ["Oyelaran", None, "Ingrid"],
        "last": ["Marcus", "Raman", "Solheim"],
        "born": ["1975-11-30", "1990-06-21", "1980-02-31"],
    }
    found = TableNeighbors().fit(known).match(asked)
    assert found["row", "verdict"].rows() == [(1, "clear"), (2, "clear"), (0, "clear")]
    assert found["distance"][0] == 0
    assert "Took 1 unreadable cell in 'born' for gaps" in caplog.text


def test_a_weight_and_a_condition():
    known = {
        "name": ["Ann Lee", "Bo Chan", "Cy Young"],
        "street": ["Elm Row", "Quay Side", "Oak Way"],
    }
    asked = {"name": ["Ann Lee"], "street": ["Quay Side"]}
    rows = [TableNeighbors(weigh={name: 3}).fit(known).match(asked)["row"][0] for name in known]
    assert rows == [0, 1]
    near = TableNeighbors(weigh={"name": 3}).fit(known)
    assert near.match(asked, where="name != 'Ann Lee'")["row"][0] == 1
    with pytest.raises(ValueError, match="'name', which the distance leaves out"):
        near.similar(row=0)


def test_a_row_is_matched_alike_alone_and_in_a_batch():
    near = TableNeighbors().fit({"firm": FIRMS, "staff": [5, 70, 12, 900, 300]})
    asked = pl.DataFrame({"firm": ["Globex Zed", "Zed Traders", "Muller"], "staff": [60, None, 12]})
    alone = pl.concat(near.match(asked[at]).drop("query") for at in range(3))
    assert alone.equals(near.match(asked).drop("query"))


@pytest.mark.parametrize(
    "cells",
    [
        ["Kosmos 954", "STS-41", "A-102", "GOES-7"],
        ["ann.lee@north.org", "bo@south.org", "cy@east.org", "di@west.org"],
        ["AB-10234", "AB-98765", "ZX-55555", "ZX-31416"],
    ],
)
def test_a_lone_column_of_designations_is_matched(cells):
    found = TableNeighbors().fit({"key": cells}).match({"key": [cells[2].swapcase(), cells[0][1:]]})
    assert found["row"].to_list() == [2, 0]


def test_text_that_repeats_is_no_name():
    jobs = {"job": ["staff nurse", "bus driver"] * 10, "age": range(20, 40)}
    found = TableNeighbors(scale="none").fit(jobs).match({"job": ["bus driver"], "age": [42]})
    assert "verdict" not in found.columns
    assert found["row", "distance"].row(0) == (19, 3)


def test_a_distance_in_kilometres_is_refused_beside_names():
    shops = {"name": ["Corner Shop", "Big Store"], "lat": [53.8, 54], "lon": [-1.5, -1]}
    with pytest.raises(ValueError, match=r"from 0 to 1.*ignore='name'"):
        TableNeighbors().fit(shops).match(shops, within=25)


def edit_distance(a, b):
    """Optimal string alignment, by its recurrence."""
    if not a or not b:
        return len(a + b)
    options = [edit_distance(a[1:], b) + 1, edit_distance(a, b[1:]) + 1]
    options.append(edit_distance(a[1:], b[1:]) + (a[0] != b[0]))
    if len(a) > 1 and a[:2] == b[1::-1]:
        options.append(edit_distance(a[2:], b[2:]) + 1)
    return min(options)


@given(st.text("abc", max_size=5), st.text("abc", max_size=5))
def test_one_edit(a, b):
    runs = alignment._Run(0, len(a)), alignment._Run(len(a), len(a + b))
    assert alignment._are_one_edit_apart(a + b, *runs) == (edit_distance(a, b) <= 1)


def test_compiled_comparisons_agree_with_python(monkeypatch):
    random = np.random.default_rng(0)
    words = [*WORDS, "northmill", "northxmill", "hbr", "harb", "ltd", "mr", "mrs", "bakrey", "ii"]
    table = {"name": names(random, 150, words), "street": names(random, 150, words)}
    table["code"] = random.choice([12345, 12354, 99999], 150)
    compare, calls = alignment.compare_words, []
    monkeypatch.setattr(alignment, "compare_words", lambda *a: calls.append(a) or compare(*a))
    TableNeighbors().fit(table).duplicates()
    outcomes = []
    for steps in (0, 10**9):
        monkeypatch.setattr(alignment, "_STEPS_IN_PYTHON", steps)
        outcomes.append(compare(*calls[0]))
    assert len(np.unique(outcomes[0])) >= 6
    np.testing.assert_array_equal(*outcomes)


def test_only_a_search_that_leaves_names_out_says_so(caplog):
    firms = {"name": FIRMS, "staff": [5.5, 9.5, 7.5, 3.5, 1.5]}
    near = TableNeighbors().fit(firms)
    near.match(firms)
    near.duplicates()
    assert "Left out" not in caplog.text
    near.similar(row=0)
    near.outliers()
    assert caplog.text.count("Left out 'name' (identifier)") == 1


def test_a_match_on_values_says_that_it_leaves_names_out(caplog):
    firms = {"name": FIRMS, "staff": [5.5, 9.5, 7.5, 3.5, 1.5]}
    TableNeighbors().fit(firms).match({"staff": [6]})
    assert "Left out 'name' (identifier)" in caplog.text
