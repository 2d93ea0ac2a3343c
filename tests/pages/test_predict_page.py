import numpy as np
import polars as pl
import pytest
from reading_pages import PHONE, broken_words, lines_of, number, on_paper, uncued_boxes

import nearkin
from nearkin import TableClassifier, TableRegressor, predict_page


@pytest.fixture(scope="module")
def flats():
    rng = np.random.default_rng(0)
    area = rng.uniform(30, 150, 203).round(1)
    district = rng.choice(["<b>north</b>", "south"], 203)
    return pl.DataFrame(
        {
            "name": [f"<i>flat {n}</i>" for n in range(203)],
            "living_area_in_square_metres": area,
            "DistanceToTheNearestStation": rng.integers(50, 2000, 203),
            "district": district,
            "price": (area * 3000 + 5e4 * (district == "south") + rng.normal(0, 2e4, 203)).round(),
        }
    )


@pytest.fixture(scope="module")
def model(flats):
    return TableRegressor().fit(flats[:200], "price")


def test_the_comparables_add_up_to_each_prediction(flats, model, show):
    new = flats[200:].drop("price")
    page = show(predict_page(model, new, 0.8).to_html())
    predictions, intervals = model.predict(new), model.predict_interval(new, 0.8)
    assert "80% interval" in page.inner_text("#overview")
    for row, line in enumerate(lines_of(page, "#overview tbody tr")):
        shown = [number(line[1]), *map(number, line[2].split(" to "))]
        assert shown == pytest.approx([predictions[row], *intervals[row]], abs=1)
        page.locator("#overview button").nth(row).click()
        subject, *lines, total = lines_of(page, "#case .pinned tbody tr")
        assert subject[:2] == [f"<i>flat {200 + row}</i> row {row}", "?"]
        why = model.explain(new[row]).head(page.locator("#case .neighbour").count())
        assert [line[0].split(" row ")[0] for line in lines[: why.height]] == why["name"].to_list()
        price, adjustment, adjusted, weight = np.array(
            [list(map(number, line[1:5])) for line in lines]
        ).T
        assert adjustment[: why.height] == pytest.approx(why["adjustment"], abs=1)
        assert price + adjustment == pytest.approx(adjusted, abs=1.5)
        assert adjusted @ weight / weight.sum() == pytest.approx(predictions[row], rel=1e-3)
        assert (weight.sum(), number(total[3])) == pytest.approx((100, predictions[row]), abs=1)
    assert page.locator("i, #case table b").count() == 0


def test_a_saved_model_gives_the_same_grid(flats, model, show, tmp_path):
    model.save(tmp_path / "m.nearkin")
    fitted, loaded = (
        lines_of(show(predict_page(each, flats[200]).to_html()), "#case .pinned tr")
        for each in (model, nearkin.load(tmp_path / "m.nearkin"))
    )
    assert loaded == fitted
    assert set(flats.columns[1:]) <= set(fitted[0])


def test_a_class_has_its_probability_its_set_and_its_votes(flats, show):
    model = TableClassifier(k=25).fit(flats[:200], "district")
    page = show(predict_page(model, flats[200:], where="price > 0").to_html())
    assert "Only rows where price > 0" in page.inner_text(".lede")
    probabilities, sets = model.predict_proba(flats[200:]), model.predict_set(flats[200:])
    for row, line in enumerate(lines_of(page, "#overview tbody tr")):
        assert line[1:3] == [model.predict(flats[200 + row])[0], f"{probabilities[row].max():.1%}"]
        assert sorted(line[3].split(" or ")) == model.classes_[sets[row]].tolist()
    votes = dict.fromkeys(model.classes_, 0)
    for line in lines_of(page, "#case .neighbour, #case .rest"):
        votes[line[1]] += number(line[2])
    assert list(votes.values()) == pytest.approx(100 * probabilities[0])


def test_on_a_phone_and_in_print(flats, model, show):
    page = show(predict_page(model, flats[200:]).to_html())
    page.set_viewport_size(PHONE)
    assert uncued_boxes(page) == []
    on_paper(page)
    assert page.locator(".case:visible").count() == 3
    headings = page.locator(".case thead th:visible").all_inner_texts()
    assert [headings.count(name) for name in flats.columns[1:]] == [3] * 4
    assert broken_words(page) == []


def test_few_rows_have_no_interval_and_new_labels_get_a_note(flats, show):
    model = TableRegressor(k=1).fit(flats[:3], "price")
    page = show(predict_page(model, flats[3].with_columns(district=pl.lit("east"))).to_html())
    assert "unknown" in page.inner_text(".tiles")
    assert "'east'" in page.inner_text("#notes")


def test_only_cells_that_are_known_to_be_equal_are_shaded(show):
    vectors = np.random.default_rng(0).normal(size=(9, 16))
    table = pl.DataFrame({"kind": list("aab") * 3, "vector": vectors, "y": vectors[:, 0]})
    page = show(predict_page(TableRegressor(k=8).fit(table[1:], "y"), table[0]).to_html())
    assert "16 numbers" in page.inner_text(".chosen")
    assert page.locator(".pinned .same").all_inner_texts() == ["a"] * 5


def test_the_words_that_a_neighbour_shares_are_marked(show):
    tickets = {
        "text": [
            "My card was declined at the station this morning, twice over",
            "Please raise the limit of my mortgage before the end of May",
            "The app crashes whenever I open it since your latest update",
        ],
        "queue": ["cards", "loans", "app"],
    }
    model = TableClassifier(k=1, types={"text": "words"}).fit(tickets, "queue")
    page = show(predict_page(model, {"text": ["Card DECLINED again"]}).to_html())
    assert page.locator(".pinned mark").all_inner_texts() == ["card", "declined"]
    assert page.inner_text(".pinned .shared").lower() == "shares: card, declined"


def test_a_saved_model_spells_flags_alike_and_lists_a_measured_name_once(show, tmp_path):
    wines = pl.DataFrame(
        {"wine": ["Old Red Hill", "Dry White Vale", "Red Vale"], "oak": [True, False, True]}
    )
    TableRegressor(k=2, columns=wines.columns).fit(wines, [9, 7, 8.5]).save(tmp_path / "m.nearkin")
    page = show(predict_page(nearkin.load(tmp_path / "m.nearkin"), wines[0]).to_html())
    assert page.inner_text(".pinned").count("Red Vale") == 1
    assert page.locator(".pinned .same").all_inner_texts().count("true") == 2


def test_it_stays_small_and_says_what_it_left_out():
    rng = np.random.default_rng(0)
    long = np.array([f"{n}" + "😀<" * 300 for n in range(5)])
    table = pl.DataFrame({f"{n}" + "&" * 900: rng.choice(long, 600) for n in range(8)})
    model = TableClassifier(k=30).fit(table, rng.choice(long, 600))
    text = predict_page(model, table).to_html()
    assert len(text.encode()) < 5_000_000
    assert "of the 600 rows" in text


def test_the_wrong_object_or_no_row_is_refused(flats, model):
    with pytest.raises(ValueError, match="not a DataFrame"):
        predict_page(flats, flats)
    with pytest.raises(ValueError, match="no row"):
        predict_page(model, flats.clear())
