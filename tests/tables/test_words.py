"""The automatic model on words, tags and embeddings."""

import logging
import pickle

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.schema.columns import Column
from nearkin.schema.composites import Composite, with_cells
from nearkin.tables.auto.composites.encoding import fit_cell_encoder
from nearkin.tables.auto.composites.ridge import Ridges
from nearkin.tables.auto.folds import FULL_FIT, N_FOLDS
from nearkin.tables.auto.sample import Sample
from nearkin.tables.formats.fields import Fields
from nearkin.tables.formats.format_2 import read_model, write_model

SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
WORDS = np.array([a + b + "x" for a in SYLLABLES for b in SYLLABLES])
FILLER = WORDS[-300:]


def sentences(random, topics):
    """Two of a topic's four words, among six that say nothing."""
    own = WORDS[4 * topics[:, None] + random.integers(4, size=(len(topics), 2))]
    words = np.hstack([own, random.choice(FILLER, (len(topics), 6))])
    return [" ".join(random.permutation(row)) for row in words]


def tickets(seed, n_rows, n_queues):
    random = np.random.default_rng(seed)
    queues = random.integers(n_queues, size=n_rows)
    table = pl.DataFrame({"text": sentences(random, queues), "age": random.normal(size=n_rows)})
    return table, queues.astype(str)


def listings(seed, n_rows):
    """The price is a sum of what each kind of column says, and noise of 1."""
    random = np.random.default_rng(seed)
    topics = random.integers(6, size=n_rows)
    has_tag = random.random((n_rows, 12)) < 0.25
    vectors = random.normal(size=(n_rows, 40))
    size = random.normal(size=n_rows)
    price = topics + 3 * has_tag[:, 0] + vectors[:, 30:34].sum(axis=1) + size
    columns = {
        "text": sentences(random, topics),
        "tags": [WORDS[:12][row].tolist() for row in has_tag],
        "vector": vectors,
        "size": size,
    }
    return pl.DataFrame(columns), price + random.normal(size=n_rows)


@pytest.fixture(scope="module")
def router():
    return nearkin.TableClassifier().fit(*tickets(0, 700, 50))


@pytest.fixture(scope="module")
def valuer():
    return nearkin.TableRegressor().fit(*listings(0, 500))


def test_fifty_queues_are_told_apart_and_their_sets_cover(router):
    new, truth = tickets(1, 500, 50)
    assert router.score(new, truth) > 0.9
    members = router.predict_set(new, coverage=0.9)
    assert members[truth[:, None] == router.classes_].mean() > 0.87


def test_every_kind_of_column_helps_and_intervals_cover(valuer):
    new, truth = listings(1, 600)
    assert (
        np.sqrt(np.mean((valuer.predict(new) - truth) ** 2)) < 1.6
    )  # Any one left out gives more.
    low, high = valuer.predict_interval(new, coverage=0.9).T
    assert 0.87 < np.mean((low <= truth) & (truth <= high)) < 0.97


@pytest.mark.parametrize("n_rows", [6, 12, 30, 90])
def test_few_rows_still_predict_from_their_words(n_rows):
    random = np.random.default_rng(0)
    topics = np.arange(n_rows + 100) % 2
    table = pl.DataFrame({"text": sentences(random, topics)})
    model = nearkin.TableClassifier().fit(table[:n_rows], topics[:n_rows])
    assert model.score(table[n_rows:], topics[n_rows:]) > (0.9 if n_rows >= 30 else 0.7)


def test_an_embedding_may_act_in_a_way_that_no_line_shows():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(700, 4))
    table = pl.DataFrame({"vector": vectors, "x": random.normal(size=700)})
    y = vectors[:, 0] * vectors[:, 1] > 0
    assert nearkin.TableClassifier().fit(table[:400], y[:400]).score(table[400:], y[400:]) > 0.8


@pytest.mark.parametrize("name", ["text", "tags", "vector"])
def test_columns_that_say_nothing_change_nothing(name, caplog):
    random = np.random.default_rng(0)
    plain = pl.DataFrame({"x": random.normal(size=200)})
    y = plain["x"].to_numpy() + random.normal(size=200)
    noisy = plain.with_columns(notes=listings(5, 200)[0][name])
    with caplog.at_level(logging.INFO, "nearkin"):
        model = nearkin.TableRegressor().fit(noisy, y)
    assert "'notes' (no help in predicting)" in caplog.text
    assert "Measured" not in caplog.text
    expected = nearkin.TableRegressor().fit(plain, y).predict(plain)
    np.testing.assert_array_equal(model.predict(plain), expected)


def test_copies_of_a_text_do_not_vouch_for_each_other():
    random = np.random.default_rng(0)
    table = pl.DataFrame({"text": sentences(random, random.integers(9, size=400))})
    y = random.normal(size=400)
    thrice = np.tile(np.arange(150), 3)
    model = nearkin.TableRegressor().fit(table[thrice], y[thrice])
    low, high = model.predict_interval(table[150:], coverage=0.9).T
    assert np.mean((low <= y[150:]) & (y[150:] <= high)) > 0.85


def test_more_classes_than_get_a_score():
    random = np.random.default_rng(0)
    topics = np.arange(2400) % 600
    table = pl.DataFrame({"text": sentences(random, topics)})
    model = nearkin.TableClassifier().fit(table[:1800], topics[:1800].astype(str))
    is_right = model.predict(table[1800:]) == topics[1800:].astype(str)
    assert is_right.mean() > 0.7


def scores_by_fit(cells, targets, groups=None):
    column = with_cells(Column("text", "words"), pl.Series(cells), "words")
    matrix = column.labels.search_sorted(pl.Series(cells)).to_numpy().astype(float)[:, None]
    sample = Sample.of(targets, 0, np.ones(len(cells)), groups)
    random = np.random.default_rng(0)
    fit = fit_cell_encoder(matrix, Composite(column), 0, targets[:, None], sample, random)
    return sample, [fit.scores(number)[:, 0] for number in range(N_FOLDS + 1)]


@pytest.mark.parametrize("has_groups", [False, True])
def test_no_score_has_seen_a_held_out_target_or_its_own(has_groups):
    random = np.random.default_rng(0)
    topics = random.integers(4, size=150)
    repeats = random.permutation(np.r_[np.arange(150), np.arange(30), np.arange(30)])
    cells = np.array(sentences(random, topics))[repeats].tolist()
    targets = topics[repeats] + random.normal(size=len(cells)) / 10
    groups = repeats // 3 if has_groups else None
    sample, before = scores_by_fit(cells, targets, groups)

    row = int(np.flatnonzero(repeats == 0)[-1])
    _, after = scores_by_fit(cells, targets + (np.arange(len(cells)) == row), groups)
    fold = sample.folds.fold_of_row[row]
    np.testing.assert_array_equal(after[fold], before[fold])
    related = groups == groups[row] if has_groups else repeats == 0
    np.testing.assert_array_equal(after[FULL_FIT][related], before[FULL_FIT][related])
    assert (after[FULL_FIT] != before[FULL_FIT]).mean() > 0.3


def test_ridges_solve_their_normal_equations():
    random = np.random.default_rng(0)
    design = random.normal(size=(40, 8)).astype(np.float32)
    weights = (random.random((40, 3)) * (random.random((40, 3)) > 0.3)).astype(np.float32)
    targets = random.normal(size=(40, 3)).astype(np.float32)
    penalties = np.float32([0.5, 2, 9])
    found = Ridges(design).solve(weights, targets, penalties, are_adaptive=False)
    for own, weight, target, penalty in zip(found.T, weights.T, targets.T, penalties, strict=True):
        system = design.T @ (design * weight[:, None]) + penalty * np.eye(8)
        np.testing.assert_allclose(
            own, np.linalg.solve(system, design.T @ (weight * target)), atol=1e-5
        )


def test_answers_are_the_same_alone_saved_and_pickled(router, valuer, tmp_path):
    for model, method, (new, _) in [
        (router, "predict_proba", tickets(2, 30, 50)),
        (valuer, "predict", listings(2, 30)),
    ]:
        odd = pl.DataFrame({"text": [None, "", "?!", "全く新しい言葉"]})
        new = pl.concat([new, odd], how="diagonal")
        answers = getattr(model, method)(new)
        assert np.isfinite(answers).all()
        np.testing.assert_array_equal(getattr(model, method)(new[7:8]), answers[7:8])
        model.save(tmp_path / "model.nearkin")
        for copy in (nearkin.load(tmp_path / "model.nearkin"), pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(getattr(copy, method)(new), answers)


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("position", lambda _: 0),
        ("n_scores", lambda n: n - 1),
        ("coefficients", lambda values: values[1:]),
        ("coefficients", lambda values: values * 1e30),
        ("known_cells", lambda cells: cells[::-1]),
        ("known_cells", lambda cells: cells + 1),
        ("known_features", lambda values: values[:, 1:]),
    ],
)
def test_a_damaged_encoder_is_refused(router, field, change):
    document = write_model(router._fitted())
    encoder = document["knn"]["learned_encoder"]["composites"]["encoders"][0]
    encoder[field] = change(encoder[field])
    with pytest.raises(ValueError, match="do not fit the rest"):
        read_model(Fields(document))


def test_an_explanation_adds_up_and_names_the_words(router, valuer):
    topic = WORDS[28:32].tolist()
    text = f"{FILLER[0]} {topic[0].upper()}, {topic[1]} {FILLER[1]}"
    lines = router.explain(pl.DataFrame({"text": [text], "age": [0.0]}))
    assert lines.filter(target="7")["weight"].sum() > 0.5
    column, _, words = lines["drivers"][0].partition(")")[0].partition(": ")
    assert column.startswith("text (+")
    assert {*words.lower().split(", ")[:2]} == {*topic[:2]}
    for cell, shared in lines["text", "shared_text"].rows():
        in_both = {*cell.split()} & {*text.lower().replace(",", "").split()}
        assert {*shared.split(", ")} - {""} == in_both

    new, _ = listings(3, 2)
    lines = valuer.explain(new)
    sums = np.bincount(lines["query"], lines["weight"] * (lines["target"] + lines["adjustment"]))
    np.testing.assert_allclose(sums, valuer.predict(new))
    assert "shared_tags" in lines.columns


def test_the_textbook_knn_names_shared_words_too():
    table = pl.DataFrame({"text": ["my card was stolen", "the loan is late", "a new card came"]})
    model = nearkin.TableClassifier(k=1).fit(table, ["card", "loan", "card"])
    assert model.explain({"text": ["Late loan payment"]})["shared_text"].to_list() == ["late, loan"]


def test_gaps_are_filled_from_words_but_no_sentence_is_made_up():
    table, queues = tickets(0, 200, 3)
    is_known = pl.int_range(200) % 10 > 0
    gappy = table.with_columns(
        queue=pl.when(is_known).then(pl.Series([f"queue-{own}" for own in queues])),
        text=pl.when(pl.int_range(200) != 5).then("text"),
    )
    filled = nearkin.TableImputer().fit_transform(gappy)
    assert (filled["queue"].str.tail(1) == pl.Series(queues)).mean() > 0.99
    assert filled["text"].equals(gappy["text"])
