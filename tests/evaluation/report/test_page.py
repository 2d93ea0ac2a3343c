import html
import re

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from reading_pages import PHONE, broken_words, lines_of, number, on_paper, uncued_boxes

from nearkin import evaluate

MARKUP = "</script><img src=x onerror=alert(1)>"
CLASSES = ["<b>yes</b>", "$\\no{ & $", "\x1b[31m也许"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=90)
    return pl.DataFrame(
        {
            "name": [f"<i>{n}</i><!--" for n in range(90)],
            MARKUP: x,
            "{{ 7 * 7 }} $a^$": rng.choice([MARKUP, "'\"&amp;"], 90),
            "<u>y</u>": np.array(CLASSES)[np.digitize(x + rng.normal(size=90) / 2, [-0.5, 0.5])],
        }
    )


@pytest.fixture(scope="module")
def result(table):
    return evaluate(table, "<u>y</u>", k=4, folds=3)


def test_the_users_text_stays_text(result, show):
    page = show(result.to_html(source="<s>file</s>.csv"))
    assert page.inner_text("h1") == "Predicting <u>y</u>"
    assert "<s>file</s>.csv" in page.inner_text("header")
    assert "contains rows of the data" in page.inner_text("header")
    assert page.locator("#columns tbody th").all_inner_texts()[:2] == [MARKUP, "{{ 7 * 7 }} $a^$"]
    assert MARKUP in page.inner_text(".neighbours.pinned")
    labels = page.locator("#figure-predictions text").all_text_contents()
    assert {"<b>yes</b>", "$\\no{ & $", "\\x1b[31m也许"} <= set(labels)
    assert page.locator("img, u, s, i, #explorer b").count() == 0
    assert page.locator("svg").count() == 6


def test_the_explorer_shows_each_rows_neighbours_and_votes(table, result, show):
    page = show(result.to_html())
    assert page.locator("#row option").count() == len(result.test_rows)
    assert page.is_disabled("#previous")
    page.select_option("#row", index=4)
    page.click("#next")
    row = int(result.test_rows[5])
    why = result.model.explain(table[row])
    assert page.inner_text(".verdict").startswith(f"<i>{row}</i><!-- row {row}: predicted")
    lines = lines_of(page, ".neighbour")
    assert [line[0].split(" row ")[0] for line in lines] == why["name"].to_list()
    assert [float(line[3]) for line in lines] == pytest.approx(why["distance"].to_list(), abs=1e-3)
    shares = sorted(result.model.predict_proba(table[row])[0], reverse=True)
    votes = [text for text in page.locator(".votes .number").all_inner_texts() if text != "0.0%"]
    assert votes == [f"{share:.1%}" for share in shares if share]

    page.select_option("#order", "loss")
    wrong = ["wrong" in text for text in page.locator("#row option").all_inner_texts()]
    correct = result.scores["correct"][0]
    assert wrong == [True] * (18 - correct) + [False] * correct


def test_on_a_phone_in_the_dark_and_in_print(result, show):
    page = show(result.to_html())

    def brightness(selector, part):
        colour = page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{part}")
        return np.mean(list(map(int, re.findall(r"\d+", colour)[:3])))

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.emulate_media(color_scheme="dark")
    assert brightness("body", "backgroundColor") < 50 < 200 < brightness("svg text", "fill")
    page.emulate_media(color_scheme="dark", media="print")
    assert brightness("svg text", "fill") < 50 < 200 < brightness("body", "backgroundColor")
    assert not page.is_visible("#row")


def test_jupyter_gets_the_working_page_in_a_frame(show):
    x = np.arange(40.0) ** 1.1
    result = evaluate({"x": x, "y": x * 100}, "y", k=2, folds=2)
    frame = result._repr_html_()
    assert html.unescape(re.search(r'srcdoc="([^"]*)"', frame)[1]) == result.to_html()
    verdict = show(frame).frame_locator("iframe").locator(".verdict")
    assert f"predicted {result.predictions[0]:.1f}" in verdict.inner_text().replace(",", "")


def test_the_page_stays_small_whatever_the_table_holds():
    rng = np.random.default_rng(0)
    long = np.array([f"{n}" + "😀<" * 500 for n in range(40)])
    used = {f"{n}" + "😀" * 2000: rng.choice(long[:3], 1100) for n in range(13)}
    unused = {f"<{n}" * 300: np.zeros(1100) for n in range(600)}
    result = evaluate(used | unused | {"y": rng.choice(long, 1100)}, "y", k=60, folds=2, ks=[60])
    page = result.to_html()
    assert len(page.encode()) < 5_000_000
    assert "413 more columns are not listed" in page


@pytest.fixture(scope="module")
def crowd():
    """Twelve classes that start alike, of which 90 neighbours see most."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 400))
    kinds = np.clip(x[0] + 3 * rng.normal(size=400) + 6, 0, 11).astype(int)
    return pl.DataFrame(
        {
            "patient": [f"Zoë Featherstonehaugh-Cholmondeley the {n}th" for n in range(400)],
            "DiabetesPedigreeFunction": x[0],
            "number_of_previous_admissions": x[1],
            "BloodPressure": x[2],
            "ward": [f"Department of Internal Medicine, ward {n} of the hospital" for n in kinds],
        }
    )


@pytest.fixture(scope="module")
def crowded(crowd):
    return evaluate(crowd, "ward", k=90, folds=2, ks=[1, 90], columns=crowd.columns[1:4])


def weights_by_class(page):
    sums = {}
    for line in lines_of(page, ".neighbour, .rest"):
        sums[line[1]] = sums.get(line[1], 0) + number(line[2])
    return sums


def test_the_list_and_the_rest_add_up_to_the_vote(crowd, crowded, show):
    page = show(crowded.to_html())
    page.select_option("#order", "loss")
    for _ in range(4):
        row = int(page.input_value("#row"))
        shares = crowded.model.predict_proba(crowd[row])[0] * 100
        votes = dict(zip(crowded.model.classes_, shares, strict=True))
        assert crowd["ward"][row] in page.inner_text(".votes")
        for n_listed in 10, 64:
            assert page.locator(".neighbour").count() == n_listed
            assert (
                sum(number(line[0].split()[0]) for line in lines_of(page, ".rest")) == 90 - n_listed
            )
            sums = weights_by_class(page)
            assert sum(sums.values()) == pytest.approx(100, abs=1.5)
            named = {name: share for name, share in sums.items() if "other classes" not in name}
            assert max(named.values()) == pytest.approx(max(shares), abs=0.4)
            assert all(share <= votes[name] + 0.4 for name, share in named.items())
            page.click(".more")
        page.click("#next")


def test_the_actual_class_has_a_bar_without_a_vote_and_a_tie_is_explained(show):
    x = np.arange(120)
    result = evaluate({"x": x * 1.5, "y": [f"c{n}" for n in x % 12]}, "y", k=10, folds=2)
    page = show(result.to_html())
    shares = np.sort(result.model.predict_proba({"x": x[result.test_rows] * 1.5}))
    row = result.test_rows[np.isclose(shares[:, -1], shares[:, -2])][0]
    page.select_option("#row", str(row))
    assert [f"c{row % 12}", "0.0%"] in np.reshape(
        page.locator(".votes > :not(.track)").all_inner_texts(), (-1, 2)
    ).tolist()
    assert "The vote is tied between" in page.inner_text(".decision")
    assert "first in sorted order" in page.inner_text(".decision")


def test_a_threshold_that_overrules_the_vote_is_explained(show):
    x = np.random.default_rng(0).normal(size=200)
    table = {"x": x, "y": np.where(np.arange(200) % 4, "no", "yes")}
    page = show(evaluate(table, "y", k=40, folds=2, threshold={"yes": 0.01}).to_html())
    assert page.inner_text(".decision").startswith("“no” has the most votes. The threshold")


def test_a_row_is_found_by_its_name_though_columns_leaves_that_out(crowded, show):
    page = show(crowded.to_html())
    row = crowded.test_rows[7]
    page.fill("#find", f"zoe the {row}TH")
    assert f"the {row}th row {row}: predicted" in page.inner_text(".verdict")
    page.fill("#find", "nobody")
    assert "No row" in page.inner_text("#found")
    assert page.input_value("#row") == str(row)


def test_after_back_the_picker_and_the_explanation_agree(crowded, show):
    page = show(crowded.to_html())
    page.select_option("#order", "loss")
    page.select_option("#row", index=9)
    row = page.input_value("#row")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_timeout(100)  # A browser refills a form after the page has loaded.
    assert page.input_value("#row") == row
    assert f"row {row}: predicted" in page.inner_text(".verdict")


def test_on_a_phone_names_are_whole_and_what_scrolls_says_so(crowd, crowded, show):
    page = show(crowded.to_html())
    page.set_viewport_size(PHONE)
    assert uncued_boxes(page) == []
    assert page.locator(".cue:visible").count() >= 2
    names = page.locator(".neighbour th .text")
    assert names.evaluate_all("all => all.every(node => node.scrollWidth <= node.clientWidth)")
    assert {text.split(" row ")[0] for text in names.all_inner_texts()} <= set(crowd["patient"])


def test_long_labels_that_start_alike_stay_apart(crowd, crowded, show):
    classes = {*crowded.confusion["actual"], *crowded.confusion["predicted"]}
    labels = [
        label.get_text()
        for label in crowded.plot_predictions(Figure().add_subplot()).get_yticklabels()
    ]
    assert len(set(labels)) == len(classes) > 6
    key = show(crowded.to_html()).locator("#class-names li").all_inner_texts()
    assert [line.split(" is ") for line in key] == [
        *map(list, zip(labels, sorted(classes), strict=True))
    ]


def test_print_has_every_score_and_column_and_counts_what_it_lists(crowd, crowded, show):
    page = on_paper(show(crowded.to_html()))
    assert page.locator("#ks tbody tr:visible").count() == 2
    assert page.locator(".neighbour:visible").count() == 10
    assert "10 one by one, and the other 80 together" in page.inner_text(".key")
    headings = page.locator(".neighbours thead th:visible").all_inner_texts()
    assert set(crowd.columns[1:]) <= set(headings)
    assert broken_words(page) == []


def test_the_counts_say_which_rows_they_are_of(show):
    x = np.random.default_rng(0).normal(size=(2, 100))
    table = pl.DataFrame({"a": x[0], "b": np.where(np.arange(100) % 4, x[1], np.nan), "y": x[0]})
    result = evaluate(table, "y", k=3, folds=2, missing="drop")
    n_gaps = int((result.train_rows % 4 == 0).sum())
    page = show(result.to_html())
    assert f"learned from {80 - n_gaps} rows" in page.inner_text(".lede")
    assert f"trained on {80 - n_gaps} rows" in " ".join(result.summary().split())
    assert f"80, of which the model kept {80 - n_gaps}" in page.inner_text("#data")
    assert page.inner_text("#columns [colspan='3']") == "In the 80 training rows"
    assert ["b", str(n_gaps)] in [
        [line[0], line[3]] for line in lines_of(page, "#columns tbody tr")
    ]


def test_a_model_that_learned_nothing_is_not_called_automatic(show):
    result = evaluate({"x": [1, 2, 3, 4, 5, 51, 52, 53, 54, 55], "y": list("aaaaabbbbb")}, "y")
    page = show(result.to_html())
    assert page.inner_text(".lede").startswith("The textbook kNN")
    assert "too little here to learn from" in page.inner_text("#model")
    assert "utomatic model" not in result.summary() + page.inner_text("#comparison")


def test_the_automatic_model_and_its_own_k_are_explained(show):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    result = evaluate({"a": a, "b": b, "y": a + b + noise}, "y", folds=2, ks=[1, 7])
    page = show(result.to_html())
    assert "learns from the data how much each column counts" in page.inner_text("#model")
    assert f"chose k\xa0=\xa0{result.model.k_} for it" in page.inner_text("#findings")


def test_words_tags_and_embeddings_are_called_so_and_fit_a_phone_and_paper(show):
    rng = np.random.default_rng(0)
    words = ["please", "card", "loan", "login", "crash", "rate", "stolen", "today", "again"]
    table = pl.DataFrame(
        {
            "text": [" ".join(rng.choice(words, 60)) for _ in range(50)],
            "tags": [rng.choice(words, 2, replace=False).tolist() for _ in range(50)],
            "vector": rng.normal(size=(50, 16)),
            "y": rng.normal(size=50),
        }
    )
    page = show(evaluate(table, "y", k=3, folds=2, ks=[3]).to_html())
    roles = {line[0]: line[1] for line in lines_of(page, "#columns tbody tr")}
    assert roles == {"text": "words", "tags": "tags", "vector": "embedding"}
    assert "16 numbers" in page.inner_text(".pinned .chosen")
    page.set_viewport_size(PHONE)
    assert uncued_boxes(page) == []
    assert broken_words(on_paper(page)) == []
