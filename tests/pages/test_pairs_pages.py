import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading_pages import PHONE, broken_words, lines_of, number, on_paper, uncued_boxes

from nearkin import TableNeighbors, duplicates_page, match_page
from nearkin.pages.marking import marked

FIRMS = ["Northwind Traders Ltd", "Globex <b>Inc</b>", "Blue Yonder Airlines", "Acme Tools North"]


def pairs_in(page, section):
    """Return the row numbers at the head of each card."""
    heads = page.locator(f"{section} .card thead").all_inner_texts()
    return [tuple(map(int, re.findall(r"[Rr]ow (\d+)", head))) for head in heads]


def test_doubtful_matches_come_first_with_their_differences_marked(show):
    near = TableNeighbors().fit({"firm": [*FIRMS, "Acme Tools South"]})
    payees = {"payee": ["Northwnd Traders Ltd", "GLOBEX <b>Inc</b>", "Acme Tools", "Zzyzx"]}
    options = {"on": {"payee": "firm"}, "within": 0.9}
    result = near.match(payees, **options)
    page = show(match_page(near, payees, **options, sources=("a.csv", "<s>.csv")).to_html())
    sections = page.locator("section").evaluate_all("all => all.map(section => section.id)")
    assert sections == ["doubtful", "unmatched", "clear"]
    for verdict in "doubtful", "clear":
        expected = result.filter(verdict=verdict)["query", "row"].rows()
        assert sorted(pairs_in(page, f"#{verdict}")) == expected
    assert lines_of(page, "#unmatched tbody tr") == [["3", "Zzyzx"]]
    assert "Matched 3 of 4 rows" in page.inner_text("h1")
    page.fill("#find", "northw")
    assert lines_of(page, ".card:visible tbody tr") == [
        ["payee / firm", "Northwnd Traders Ltd", "Northwind Traders Ltd"]
    ]
    assert page.locator(".card:visible mark").all_inner_texts() == ["i"]
    assert page.locator("s, .card b").count() == 0


def test_one_to_one_has_the_balance_and_the_furthest_pair_first(show):
    rng = np.random.default_rng(0)
    treated, controls = (
        pl.DataFrame(
            {"age_at_the_first_visit": rng.integers(low, 70, n), "kg": rng.normal(80, 9, n)}
        )
        for low, n in [(50, 20), (20, 100)]
    )
    near = TableNeighbors().fit(controls)
    result = near.match(treated, one_to_one=True).sort("distance", descending=True)
    page = show(match_page(near, treated, one_to_one=True).to_html())
    assert pairs_in(page, "#clear") == result["query", "row"].rows()
    ours, theirs = treated[:, 0].to_numpy(), controls[:, 0].to_numpy()
    balance = [(ours.mean() - b.mean()) / ours.std(ddof=1) for b in (theirs, theirs[result["row"]])]
    first = lines_of(page, "#balance tbody tr")[0]
    assert list(map(number, first[1:3])) == pytest.approx(balance, abs=0.006)
    change = theirs[result["row"][0]] - ours[result["query"][0]]
    assert lines_of(page, ".card tbody tr")[0][2] == f"{theirs[result['row'][0]]} {change:+}"
    page.set_viewport_size(PHONE)
    assert uncued_boxes(page) == []
    assert broken_words(on_paper(page)) == []


def test_each_group_of_duplicates_is_one_card(show):
    firms = [*FIRMS, *["NORTHWIND TRADERS LTD"] * 11, "Blue Yondr Airlines"]
    near = TableNeighbors(id="ref").fit({"ref": [f"r{n}" for n in range(16)], "firm": firms})
    groups = near.duplicates().group_by("group").agg("row")["row"].to_list()
    page = show(duplicates_page(near).to_html())
    assert page.inner_text("h1") == "2 groups of duplicates"
    assert sorted(map(len, groups)) == [2, 12]
    cards = [
        set(map(int, re.findall(r"Row (\d+)", t))) for t in page.locator(".card").all_inner_texts()
    ]
    assert {2, 15} in cards
    assert max(cards, key=len) < set(max(groups, key=len))
    assert "And 2 more rows" in page.inner_text(".card.wide")
    assert sorted(lines_of(page, ".card:not(.wide) .unmeasured")[0]) == ["r15", "r2", "ref"]
    page.set_viewport_size(PHONE)
    assert uncued_boxes(page) == []
    assert broken_words(on_paper(page)) == []


def test_no_duplicates_and_no_matches(show):
    near = TableNeighbors().fit({"firm": FIRMS})
    assert show(duplicates_page(near, 0).to_html()).inner_text("h1") == "No groups of duplicates"
    page = show(match_page(near, {"firm": ["Zzyzx Qq"]}, within=0.1).to_html())
    assert page.inner_text("h1") == "Matched 0 of 1 row"


def test_they_stay_small_and_say_what_they_left_out():
    rng = np.random.default_rng(0)
    long = np.array([f"{n}" + "😀<" * 300 for n in range(3)])
    table = pl.DataFrame({f"{n}" + "&" * 900: rng.choice(long, 300) for n in range(22)})
    near = TableNeighbors().fit(pl.concat([table, table]))
    for page in match_page(near, table), duplicates_page(near, 0):
        assert len(page.to_html().encode()) < 5_000_000
        assert re.search(r"room for the first \d+ of the 300", page.to_html())
        assert "Only 20 of the 22 measured columns" in page.to_html()


@given(st.text("abİß ,"), st.text("abİß ,"))
def test_marking_keeps_the_text_and_marks_no_shared_word(text, other):
    pieces = marked(text, other)
    assert "".join(piece.text for piece in pieces) == text
    assert not any(piece.is_marked for piece in marked(text, f"{other} {text}"))
