"""Weights, several rows at once, places, labels, and outliers with gaps or a target."""

import numpy as np
import pandas as pd
import pytest

import nearkin
from nearkin import TableNeighbors, TableRegressor


def kilometres(one, others):
    (lat, lon), (lats, lons) = np.radians(one), np.radians(others).T
    squares = np.sin((lats - lat) / 2) ** 2
    squares += np.cos(lat) * np.cos(lats) * np.sin((lons - lon) / 2) ** 2
    return 2 * 6371.0088 * np.arcsin(np.sqrt(squares))


@pytest.mark.parametrize("n_labels", [3, 60, 400])  # dense, mixed or sparse when weighted
@pytest.mark.parametrize("weight", [1, 2.5])
@pytest.mark.parametrize("chosen", [[4], [4, 9, 30]])
def test_weights_and_the_middle_of_rows(n_labels, weight, chosen):
    random = np.random.default_rng(0)
    x, labels = random.normal(size=900), random.integers(0, n_labels, 900)
    near = TableNeighbors(weigh={"X": 3, "c": weight}).fit({"x": x, "c": [f"l{n}" for n in labels]})
    points = np.column_stack([3 * x / x.std(ddof=1), weight * np.eye(n_labels)[labels]])
    apart = np.linalg.norm(points - points[chosen].mean(axis=0), axis=1)
    apart[chosen] = np.inf
    found = near.similar(row=chosen, k=20, explain=True)
    assert found["row"].to_list() == np.argsort(apart)[:20].tolist()
    np.testing.assert_allclose(found["distance"], np.sort(apart)[:20])


def test_a_row_does_not_differ_from_a_label_that_it_has():
    table = pd.DataFrame({"x": [1.0, 2, 5], "c": pd.Categorical(list("aba"), ordered=True)})
    found = TableNeighbors().fit(table).similar(row=[0, 1], explain=True)
    assert found["differs"].item() == "x (5 vs 1.5)"


def test_a_place_alone_is_in_kilometres_in_every_model(tmp_path):
    degrees = np.random.default_rng(0).uniform([-89, -180], [89, 180], (50, 2))
    table = pd.DataFrame(degrees, columns=["y", "x"]).assign(value=np.arange(50) / 3)
    expected = np.sort(kilometres(degrees[0], degrees))
    near = TableNeighbors(ignore="value", place=("y", "x")).fit(table)
    np.testing.assert_allclose(near.nearest(row=0, k=49)[0], expected[1:])
    TableRegressor(9, place="y,x").fit(table, "value").save(tmp_path / "m.nearkin")
    distances = nearkin.load(tmp_path / "m.nearkin").explain(table[:1])["distance"]
    np.testing.assert_allclose(distances, expected[:9])


@pytest.mark.parametrize("n_labels", [2, 60])
def test_a_place_counts_as_two_columns_beside_others(n_labels):
    random = np.random.default_rng(0)
    degrees = random.uniform([50, -120], [60, -60], (200, 2))
    labels = random.integers(0, n_labels, 200)
    table = pd.DataFrame(degrees, columns=["shop_lat", "shop_lng"]).assign(
        c=[f"l{n}" for n in labels]
    )
    chords = np.array([np.sin(kilometres(one, degrees) / 2 / 6371.0088) for one in degrees])
    squares = 4 * chords[0] ** 2 / ((chords**2).sum() / (200 * 199)) + 2 * (labels != labels[0])
    found = TableNeighbors().fit(table).similar(row=0, k=199, explain=True)
    np.testing.assert_allclose(found["distance"], np.sqrt(np.sort(squares))[1:])
    assert found["differs"][-1].startswith(
        f"place ({kilometres(degrees[0], degrees[[found['row'][-1]]])[0]:.0f} km"
    )


def test_what_is_no_place():
    table = {"lat": [1.5, 2.5, 4.5], "long": [3.5, 5.5, 4.0]}
    assert TableNeighbors().fit(table).roles_.place == ("lat", "long")
    assert TableNeighbors(place=False).fit(table).roles_.place is None
    assert TableNeighbors().fit(table | {"long": [3.5, 500, 4]}).roles_.place is None
    with pytest.raises(ValueError, match="500, which is no latitude"):
        TableNeighbors(place=("long", "lat")).fit(table | {"long": [3.5, 500, 4]})


def test_a_label_names_the_row_and_results_carry_it(caplog):
    table = pd.DataFrame({"who": list("abcd"), "x": [1.0, 2, 8, 9.5]}, [3, 115, 0, 7])
    near = TableNeighbors().fit(table)
    assert near.similar(115, k=1)["who", "row", "index"].rows() == [("a", 0, 3)]
    assert near.similar(like=table.loc[0], k=2)["index"].to_list() == [0, 7]
    assert near.similar(row=3, k=1)["index"].item() == 0
    assert "is the row labelled 7" in caplog.text
    assert near.similar_all(1)["query_index", "index"].row(0) == (3, 115)
    assert near.outliers(1, k=1)["row", "index"].row(0) == (2, 0)
    levels = table.set_index(pd.MultiIndex.from_product([["n", "s"], [1, 2]]))
    assert TableNeighbors().fit(levels).similar(("s", 1), k=1)["index"].item() == "s, 2"


def test_outliers_are_measured_without_their_gaps():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(300, 1)) + random.normal(0, 0.1, (300, 4))
    numbers[random.random((300, 4)) < 0.1] = np.nan
    z = (numbers - np.nanmean(numbers, axis=0)) / np.nanstd(numbers, axis=0, ddof=1)
    apart = np.sqrt(np.nansum((z[:, None] - np.nan_to_num(z)) ** 2, axis=2))
    means = np.sort(apart)[:, 1:4].mean(axis=1)
    found = TableNeighbors().fit(numbers).outliers(15, k=3)
    np.testing.assert_allclose(found["distance"], np.sort(means)[::-1][:15])
    assert not found["why"].str.contains("empty vs").any()


@pytest.mark.parametrize("k", [None, 5])
def test_wrong_numbers_come_before_large_ones(k):
    random = np.random.default_rng(0)
    area = random.uniform(20, 200, 300)
    price = area * random.normal(10, 0.3, 300)
    price[[7, 99]] *= [10, 0.1]
    price[5] = np.nan
    found = TableNeighbors().fit({"area": area, "price": price}).outliers(2, k, target="price")
    assert sorted(found["row"]) == [7, 99]
    np.testing.assert_allclose(found["prediction"], 10 * found["area"], rtol=0.1)
    assert not any(f"row {row} " in text for row, text in found["row", "neighbours"].rows())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weigh": {"x": -1}}, "no weight"),
        ({"weigh": {"x": 2}, "ignore": "x"}, "leaves out"),
        ({"weigh": {"lat": 2, "lon": 3}}, "one place"),
        ({"place": "lat"}, "not two columns"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        TableNeighbors(**options).fit({"x": [1, 2], "lat": [1, 2], "lon": [3, 4]})
