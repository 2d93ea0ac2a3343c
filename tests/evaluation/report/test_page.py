import html
import re
import shutil

import numpy as np
import polars as pl
import pytest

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


@pytest.fixture(scope="module")
def browser():
    if (program := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def show(browser, tmp_path):
    """Open a page, and fail if it asks for anything, raises or shows a dialog."""
    context, troubles = browser.new_context(offline=True), []

    def show(text):
        (path := tmp_path / "page.html").write_text(text, encoding="utf-8")
        page = context.new_page()
        page.on("pageerror", troubles.append)
        page.on("console", lambda message: troubles.append(message.text))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda r: r.url.startswith(("data:", path.as_uri())) or troubles.append(r)
        )
        page.goto(path.as_uri())
        return page

    yield show
    context.close()
    assert troubles == []


def test_the_users_text_stays_text(result, show):
    page = show(result.to_html(source="<s>file</s>.csv"))
    assert page.inner_text("h1") == "Predicting <u>y</u>"
    assert "<s>file</s>.csv" in page.inner_text("header")
    assert "contains rows of the data" in page.inner_text("header")
    assert page.locator("#columns tbody th").all_inner_texts()[:2] == [MARKUP, "{{ 7 * 7 }} $a^$"]
    assert MARKUP in page.inner_text("#neighbours")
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
    assert page.inner_text("#verdict").startswith(f"Row {row} · <i>{row}</i><!--: predicted")
    lines = [line.split("\t") for line in page.locator("#neighbours tbody tr").all_inner_texts()]
    assert [line[0].split(" · ")[1] for line in lines] == why["name"].to_list()
    assert [float(line[3]) for line in lines] == pytest.approx(why["distance"].to_list(), abs=1e-3)
    shares = sorted(result.model.predict_proba(table[row])[0], reverse=True)
    votes = page.locator("#votes .number").all_inner_texts()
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
    verdict = show(frame).frame_locator("iframe").locator("#verdict")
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
