import re

import numpy as np
import polars as pl
import pytest
from reading_pages import PHONE, broken_words, lines_of, number, on_paper, uncued_boxes

from nearkin import TableNeighbors, similar_page

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def players():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "player": [f"Zoë <i>{n}</i> Featherstonehaugh" for n in range(60)],
            "minutes_played_in_the_season": rng.normal(1000, 300, 60).round(),
            "points": rng.gamma(2, 200, 60).round(1),
            "age": rng.integers(19, 38, 60),
            MARKUP: rng.choice(["{{ 7 * 7 }}", "<!--"], 60),
        }
    )


@pytest.fixture(scope="module")
def near(players):
    return TableNeighbors().fit(players)


def listed(page):
    """Return each line's row number, and the distances."""
    lines = lines_of(page, "#nearest tbody tr")
    rows = [int(re.search(r"[Rr]ow (\d+)$", line[0])[1]) for line in lines]
    return rows, [number(line[1]) for line in lines if line[1]]


def test_the_chosen_row_is_above_its_neighbours_and_text_stays_text(players, near, show):
    page = show(similar_page(near, row=7, k=4, where="age < 30", source="<s>.csv").to_html())
    distances, rows = near.nearest(row=7, k=4, where="age < 30")
    assert listed(page) == ([7, *rows], pytest.approx(distances, abs=1e-3))
    assert page.inner_text("h1") == f"Most like {players['player'][7]}"
    assert "<s>.csv" in page.inner_text("header")
    assert "contains rows of the data" in page.inner_text("header")
    assert "Only rows where age < 30 count." in page.inner_text(".lede")
    assert lines_of(page, "#picture .unprinted tbody tr")[-1][:6] == [
        MARKUP,
        *players[MARKUP][[7, *rows]],
    ]
    assert page.locator("img, i, s").count() == 0


def test_the_colours_set_each_difference_beside_the_usual_one(players, near, show):
    page = show(similar_page(near, row=3, k=14).to_html())
    _, rows = near.nearest(row=3, k=14)
    for line, name in enumerate(players.columns[1:4], 1):
        apart = np.abs(players[name].to_numpy() - players[name][3])
        grades = np.digitize(apart[rows] / np.sqrt(np.mean(apart**2.0)), [0.25, 0.5, 1])
        cells = page.locator(f"#picture .unprinted tbody tr:nth-child({line}) [title]:is(td)")
        names = np.array(["very alike", "alike", "differs", "differs a lot"])
        assert cells.evaluate_all("all => all.map(cell => cell.title)") == names[grades].tolist()


def test_given_values_several_rows_and_no_neighbour(near, show):
    page = show(similar_page(near, like={"age": 20, "points": 300}, k=2).to_html())
    assert [line[:2] for line in lines_of(page, "#picture .unprinted tbody tr")] == [
        ["points", "300"],
        ["age", "20"],
    ]
    page = show(similar_page(near, row=[1, 2], k=3).to_html())
    assert listed(page)[0] == [1, 2, *near.nearest(row=[1, 2], k=3)[1]]
    for start in {"row": 1}, {"like": {"age": 20}}:
        page = show(similar_page(near, **start, where="age < 0").to_html())
        assert "No other row passes the filter" in page.inner_text("#nearest")


def test_type_a_name_click_a_neighbour_and_go_back(near, show):
    def expected(row):
        return [row, *near.nearest(row=row, k=3)[1]]

    page = show(similar_page(near, k=3).to_html())
    page.fill("#find", "ZOE <i>42<")
    assert listed(page)[0] == expected(42)
    page.locator("#nearest button").nth(1).click()
    second = expected(42)[2]
    assert listed(page)[0] == expected(second)
    assert (page.input_value("#row"), page.input_value("#find")) == (str(second), "")
    page.go_back()
    assert (listed(page)[0], page.input_value("#row")) == (expected(42), "42")
    assert "<i>42</i>" in page.inner_text("h1")


def test_it_works_in_jupyters_frame(near, show):
    frame = show(similar_page(near, k=3)._repr_html_()).frame_locator("iframe")
    frame.locator("#nearest button").first.click()
    assert f"<i>{near.nearest(row=0, k=1)[1][0]}</i>" in frame.locator("h1").inner_text()


def test_on_a_phone_and_in_print(near, show):
    page = show(similar_page(near, row=0, k=12).to_html())
    page.set_viewport_size(PHONE)
    assert uncued_boxes(page) == []
    assert page.locator("#nearest .cue:visible").count() == 0
    assert broken_words(on_paper(page)) == []


def test_words_tags_and_embeddings(show):
    table = pl.DataFrame(
        {
            "film": ["Up", "Heat", "Cars", "Ronin"],
            "plot": [
                "An old man flies his house to the jungle with many balloons",
                "A crew of thieves plans one last robbery in the city at night",
                "A young racer learns from an old car in a forgotten town",
                "Hired thieves chase a case through the streets of a French city",
            ],
            "genres": [["Family", "Comedy"], ["Crime"], ["Family"], ["Crime", "Action"]],
            "vector": np.eye(4, 16)[[0, 1, 0, 1]] + np.arange(4)[:, None] / 100,
        }
    )
    near = TableNeighbors(id="film", types={"plot": "words"}).fit(table)
    page = show(similar_page(near, "Heat", k=1).to_html())
    alike = near.similar("Heat", k=1, explain=True)["alike"][0]
    assert lines_of(page, "#nearest tbody tr")[1][-2] == alike
    assert page.locator("#nearest mark").all_inner_texts() == ["city"]
    assert lines_of(page, "#picture .unprinted tbody tr")[1:] == [
        ["genres", "Crime", "Crime, Action"],
        ["vector", "16 numbers", "16 numbers"],
    ]


def test_it_stays_small_and_says_what_it_left_out(show):
    rng = np.random.default_rng(0)
    long = np.array([f"{n}" + "😀<" * 300 for n in range(5)])
    table = {f"{n}" + "&" * 900: rng.choice(long, 300) for n in range(45)}
    near = TableNeighbors().fit(table)
    text = similar_page(near, k=2).to_html()
    assert len(text.encode()) < 5_000_000
    page = show(text)
    n_held = page.locator("#row option").count()
    assert f"first {n_held} of the 300 rows" in page.inner_text(".alert")
    assert "Only 40 of the 45 measured columns" in page.inner_text("#contrasts")
    text = similar_page(near, row=0, k=299).to_html()
    assert len(text.encode()) < 5_000_000
    assert "of the 299 are listed" in text
