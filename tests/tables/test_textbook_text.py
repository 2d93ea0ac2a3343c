"""Words, tags and embeddings in the textbook distance, against a naive one."""

import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin
from nearkin.tables.settings import METRICS

FILMS = {
    "film": ["Toy Tale", "Dark Alley", "The Cellar", "Paper Moon Kids", "Long March", "Bad Cops"],
    "genres": [
        "Comedy|Family|Cartoon",
        "Crime|Drama",
        "Horror",
        "Cartoon|Family",
        "Drama|War",
        "Comedy|Crime",
    ],
    "plot": [
        "toys come alive at night",
        "a detective hunts a killer",
        "a killer waits at night",
        "Paper toys fly to the moon",
        None,
        "a clumsy detective",
    ],
    "year": [1995, 1950, 1980, 1999, 1962, 2004],
}
WORDS = ["red", "green", "fox", "hen", "foxes", "runs", "sleeps"]


def grams(cell):
    return [f" {word} "[at : at + 3] for word in cell.split() for at in range(len(word))]


def naive_tfidf(cell, training, split, share):
    known = [set(split(other)) for other in training if other is not None]
    weights = {
        (split.__name__, term): (1 + math.log(count))
        * (1 + math.log((1 + len(known)) / (1 + sum(term in other for other in known))))
        for term, count in Counter(split(cell)).items()
    }
    length = math.hypot(*weights.values())
    return {term: weight / length * share**0.5 for term, weight in weights.items()}


def naive_part(one, other, training, splits, power):
    def point(cell):
        if cell is None:
            return {"gap": 1.0}
        parts = [naive_tfidf(cell, training, split, 1 / len(splits)) for split in splits]
        return {term: w ** (2 / power) for part in parts for term, w in part.items()}

    a, b = point(one), point(other)
    return sum(abs(a.get(term, 0) - b.get(term, 0)) ** power for term in a.keys() | b.keys())


CELL = st.none() | st.lists(st.sampled_from(WORDS), min_size=1, max_size=3, unique=True).map(
    " ".join
)


@settings(max_examples=15, deadline=None)
@given(
    st.lists(st.tuples(CELL, CELL), min_size=4, max_size=9),
    CELL,
    st.sampled_from([1, 2]),
    st.booleans(),
)
def test_distances_are_those_of_tfidf_beside_numbers(rows, asked, power, is_wide):
    wide = " ".join(f"w{n}" for n in range(300 * is_wide))  # which makes the points sparse
    notes, tags = map(
        list, zip(*rows, ("red hen", "fox"), ("hen", f"red runs {wide}".strip()), strict=True)
    )
    sizes = np.arange(len(notes)) * 1.5
    near = nearkin.TableNeighbors(
        types={"notes": "words", "tags": "tags"},
        weigh={"notes": 3},
        metric="euclidean" if power == 2 else "manhattan",
    ).fit({"notes": notes, "size": sizes, "tags": tags})
    asked = asked and f"{asked} unheard"
    distances, found = near.nearest(like={"notes": asked, "size": 2, "tags": asked}, k=len(notes))
    expected = [
        3**power * naive_part(asked, notes[row], notes, [str.split, grams], power)
        + naive_part(asked, tags[row], tags, [str.split], power)
        + abs((2 - sizes[row]) / sizes.std(ddof=1)) ** power
        for row in found
    ]
    np.testing.assert_allclose(distances**power, expected, atol=1e-4)


@pytest.mark.parametrize("width", [2, 300])
def test_an_embedding_counts_as_one_column(width):
    vectors = 50 + 7 * np.random.default_rng(0).normal(size=(30, width))
    pairs = nearkin.TableNeighbors().fit({"vector": vectors}).similar_all(k=29)
    apart = np.linalg.norm(vectors[pairs["query"]] - vectors[pairs["row"]], axis=1)
    np.testing.assert_allclose(pairs["distance"], apart / np.sqrt(vectors.var(axis=0).sum()))


def test_the_cosine_of_an_embedding_is_that_of_its_vectors():
    near = nearkin.TableNeighbors(metric="cosine").fit({"v": [[1.0, 0], [9, 9], [0, 2]]})
    np.testing.assert_allclose(near.nearest(row=0)[0], [1 - 0.5**0.5, 1])


def test_a_missing_embedding_is_not_everybodys_neighbour():
    vectors = [None, *np.random.default_rng(0).normal(size=(60, 64))]
    pairs = nearkin.TableNeighbors().fit({"vector": vectors}).similar_all(k=3)
    assert 0 not in pairs["row"]


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_measures_tags(metric):
    near = nearkin.TableNeighbors(metric=metric, columns="genres").fit(FILMS)
    distances, rows = near.nearest("Toy Tale")
    assert distances[rows == 3] == distances[0]


def test_a_metric_that_cannot_measure_words_says_so(caplog):
    films = pl.DataFrame(FILMS).drop_nulls()
    near = nearkin.TableNeighbors(metric="hamming").fit(films)
    assert near.roles_.used == ["year", "genres"]
    near.similar(row=0)
    assert "'plot' (words, which metric='hamming' cannot measure)" in caplog.text
    with pytest.raises(ValueError, match="cannot measure the words in 'plot'"):
        nearkin.TableNeighbors(metric="hamming", types={"plot": "words"}).fit(FILMS)


def test_the_reasons_name_terms():
    near = nearkin.TableNeighbors(ignore="year").fit(FILMS)
    found = near.similar("Toy Tale", k=1, explain=True).row(0, named=True)
    assert found["alike"] == "genres (Cartoon, Family), plot (toys)"
    assert found["differs"] == (
        "plot (with fly, moon, Paper; without alive, come, at), genres (without Comedy)"
    )
    between = near.similar(["Dark Alley", "Toy Tale"], k=1, explain=True).row(0, named=True)
    assert (between["film"], between["alike"]) == (
        "Bad Cops",
        "genres (Crime), plot (detective)",
    )


@pytest.mark.parametrize(
    "texts",
    [
        ["我的银行卡被偷了", "应用程序打不开", "银行卡丢了怎么办", "贷款利率太高"],
        ["カードを盗まれました", "アプリが開きません", "カードをなくしました", "金利が高すぎる"],
        ["سُرقت بطاقتي اليوم", "التطبيق لا يعمل", "فقدت بطاقتي أمس", "سعر الفائدة مرتفع"],
        ["Украли мою Карту", "приложение не работает", "я потерял карту", "ставка слишком высокая"],
        ["मेरा कार्ड चोरी हुआ", "ऐप नहीं खुल रहा", "कार्ड खो गया", "ब्याज दर ज़्यादा है"],
        ["บัตรเครดิตถูกขโมย", "แอปเปิดไม่ได้", "ทำบัตรเครดิตหาย", "ดอกเบี้ยสูงเกินไป"],
    ],
)
def test_any_script_is_measured(texts):
    found = nearkin.TableNeighbors().fit({"text": texts}).similar(row=0, k=1, explain=True)
    assert found["row"].item() == 2


def test_a_column_is_left_out_of_an_outliers_distance_where_it_has_a_gap():
    table = {"notes": ["red fox runs"] * 4 + [None, "a whale sings"], "kg": [5, 5, 6, 6, 7, 6]}
    found = nearkin.TableNeighbors(types={"notes": "words"}).fit(table).outliers(1, k=1)
    assert found["row", "why"].rows() == [(5, "notes (a whale sings vs red fox runs)")]


def test_filters_compare_whole_cells():
    table = {"job": ["tax clerk", "tax aide", "tax clerk", "fire chief"], "pay": [1.5, 1.5, 9, 2]}
    near = nearkin.TableNeighbors(types={"job": "words"}).fit(table)
    assert near.nearest(row=0, same="job")[1].tolist() == [2]
    assert near.nearest(row=0, where="job like 'fire%'")[1].tolist() == [3]


def test_a_textbook_model_is_saved_with_its_words(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
    table = pl.DataFrame(FILMS | {"vector": vectors, "is_funny": [1, 0, 0, 1, 0, 1]})
    model = nearkin.TableClassifier(k=3, weights="distance", types={"plot": "words"})
    model.fit(table, "is_funny").save(tmp_path / "m.nearkin")
    new = table.with_columns(plot=pl.col("plot") + " again", vector=pl.Series(vectors + 1))
    loaded = nearkin.load(tmp_path / "m.nearkin")
    assert loaded.get_params() == model.get_params()
    assert loaded.explain(new).equals(model.explain(new))
    assert loaded.explain(new, where="year > 1990")["row"].unique().to_list() == [0, 3, 5]
    one_by_one = [model.predict_proba(new[row])[0] for row in range(len(new))]
    np.testing.assert_array_equal(one_by_one, loaded.predict_proba(new))


def test_a_stated_type_overrides_what_is_recognised():
    near = nearkin.TableNeighbors(types={"GENRES": "category", "year": "category"}).fit(FILMS)
    assert (near.roles_.categories, near.roles_.words) == (["genres", "year"], ["plot"])
    with pytest.raises(ValueError, match="types='prose' is not known"):
        nearkin.TableNeighbors(types={"plot": "prose"}).fit(FILMS)
