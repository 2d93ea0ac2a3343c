"""Matching one table to another, against full matrices of distances."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from nearkin import TableNeighbors
from nearkin.tables.matching import assignment


def naive_best(apart):
    """Return the most pairs at a finite distance, and their least total."""
    lengths = apart[linear_sum_assignment(np.where(np.isinf(apart), 1e6, apart))]
    return np.isfinite(lengths).sum(), lengths[np.isfinite(lengths)].sum()


def study(seed, n_first, n_second, shift, places):
    random = np.random.default_rng(seed)
    first, second = (
        pl.DataFrame(random.normal(mean, 1, (count, 2)).round(places), ["u", "v"]).with_columns(
            site=random.integers(0, 3, count)
        )
        for mean, count in ((shift, n_first), (0, n_second))
    )
    second[0, "u"] = second[0, "v"] = 9.0  # No column is constant.
    offsets = first["u", "v"].to_numpy()[:, None] - second["u", "v"].to_numpy()
    return first, second, np.sqrt((offsets**2).sum(axis=2))


@settings(max_examples=150)
@given(
    seed=st.integers(0, 999),
    sizes=st.tuples(st.integers(1, 70), st.integers(2, 200)),
    shift=st.sampled_from([0, 1, 3]),
    places=st.sampled_from([0, 1, 8]),  # Few places make ties and copies.
    within=st.sampled_from([None, 0, 0.35, 1.05]),
    by_site=st.booleans(),
    k=st.sampled_from([1, 1, 2]),
    one_to_one=st.sampled_from([True, True, False]),
)
def test_against_a_full_matrix(seed, sizes, shift, places, within, by_site, k, one_to_one):
    first, second, apart = study(seed, *sizes, shift, places)
    if within is not None:
        apart[apart > within] = np.inf
    if by_site:
        apart[first["site"].to_numpy()[:, None] != second["site"].to_numpy()] = np.inf
    near = TableNeighbors(columns=["u", "v"], scale="none").fit(second)
    with pytest.MonkeyPatch.context() as patch:  # Most take the way of large tables.
        patch.setattr(assignment, "_FEW_PAIRS", 0 if seed % 4 else 10**9)
        patch.setattr(assignment, "_MOST_WHOLE", 0)
        patch.setattr(assignment, "_QUERIES_AT_ONCE", 4)
        found = near.match(
            first, k, within=within, same="site" if by_site else None, one_to_one=one_to_one
        )

    assert found["query"].unique(maintain_order=True).to_list() == list(range(len(first)))
    pairs = found.drop_nulls("row")
    np.testing.assert_allclose(pairs["distance"], apart[pairs["query"], pairs["row"]])
    if one_to_one:
        assert pairs["row"].is_unique().all()
        count, total = naive_best(apart.repeat(k, axis=0))
        assert (len(pairs), pairs["distance"].sum()) == (count, pytest.approx(total))
    else:
        nearest = np.sort(apart)[:, :k]
        np.testing.assert_allclose(pairs["distance"], nearest[np.isfinite(nearest)])


@pytest.mark.parametrize(("sizes", "shift"), [((400, 3000), 1.5), ((500, 520), 0), ((900, 300), 1)])
def test_crowded_tables_get_the_least_total(sizes, shift):
    first, second, apart = study(0, *sizes, shift, 8)
    found = TableNeighbors(ignore="site", scale="none").fit(second).match(first, one_to_one=True)
    count, total = naive_best(apart)
    assert (found["row"].count(), found["distance"].sum()) == (count, pytest.approx(total))


def test_copies_need_no_full_matrix(monkeypatch):
    sizes = []
    solve = assignment.min_weight_full_bipartite_matching
    monkeypatch.setattr(
        assignment, "min_weight_full_bipartite_matching", lambda c: sizes.append(c.nnz) or solve(c)
    )
    near = TableNeighbors().fit({"sex": ["f", "m"] * 5000})
    found = near.match({"sex": ["f", "m"] * 1000}, one_to_one=True)
    assert (found["row"].n_unique(), found["distance"].sum()) == (2000, 0)
    assert sum(sizes) < 100 * 2000


def test_places_are_paired_and_measured_in_kilometres(caplog):
    ports = {"port": ["Suva", "Apia", "Lost"], "lat": [-18, -14, None], "lon": [178, -172, 10]}
    ships = {"Latitude": [-18, None, 40], "Longitude": [-179, 0, 0]}
    found = TableNeighbors().fit(ports).match(ships, within=400)
    assert found["port"].to_list() == ["Suva", None, None]
    assert found["distance"][0] == pytest.approx(317.25, abs=0.01)  # across the date line
    assert "Matched 1 of 3 rows. Distances in km" in caplog.text
    assert "No match for rows 1, 2." in caplog.text
    with pytest.raises(ValueError, match="holds 178, which is no latitude"):
        TableNeighbors().fit(ports).match({"lat": [178], "lon": [-18]})


def test_the_columns_of_both_and_their_labels():
    ours = pd.DataFrame({"kg": [1.5, 8.5], "cm": [10, 90], "shelf": [3.5, 1.5]}, [70, 80])
    theirs = pd.DataFrame({"weight": [8.0], "cm": [85]}, [5])
    near = TableNeighbors().fit(ours)
    found = near.match(theirs, on={"weight": "kg"})
    assert found.drop("distance").to_dicts() == [
        {"query": 0, "row": 1, "weight": 8, "query_cm": 85, "kg": 8.5, "cm": 90, "shelf": 1.5}
        | {"query_index": 5, "index": 80}
    ]
    assert found["distance"][0] == pytest.approx(np.hypot(0.5 / ours.kg.std(), 5 / ours.cm.std()))
    assert near.match(theirs, on={"kg": "weight"}).equals(found)


def test_balance_is_in_standard_deviations_of_the_treated():
    treated = {"age": [30.0, 40.0, 50.0], "sex": ["f", "f", "m"]}
    controls = {"age": [31.0, 41.0, 51.0, 5.0], "sex": ["f", "f", "m", "m"]}
    near = TableNeighbors().fit(controls)
    balance = near.balance(treated, near.match(treated, one_to_one=True))
    assert balance["column", "label"].rows() == [("age", None), ("sex", "f"), ("sex", "m")]
    women = (2 / 3 - 1 / 2) / np.sqrt(2 / 9)
    np.testing.assert_allclose(balance["before"], [0.8, women, -women])
    np.testing.assert_allclose(balance["after"], [-0.1, 0, 0])


@pytest.mark.parametrize("unit", [1e-300, 1e307])
def test_balance_is_the_same_in_any_unit(unit):
    treated = {"x": np.array([3.0, 4.0, 5.0]) * unit}
    near = TableNeighbors().fit({"x": np.array([3.1, 4.1, 5.1, 0.5]) * unit})
    balance = near.balance(treated, near.match(treated))
    np.testing.assert_allclose(balance["before", "after"].row(0), [0.8, -0.1])


def test_balance_passes_over_names():
    firms = {"name": ["Globex Inc", "Acme Tools", "Initech Systems"], "staff": [5.5, 9.5, 7.5]}
    near = TableNeighbors(weigh={"name": 2}).fit(firms)
    assert near.balance(firms, near.match(firms))["column", "after"].rows() == [("staff", 0)]
    names = {"name": firms["name"]}
    assert near.balance(names, near.match(names)).is_empty()


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ({"z": [1]}, {}, "share no column"),
        ({"x": [1]}, {"on": {"q": "x"}}, "no column 'q'"),
        ({"x": [1]}, {"within": -1}, "no distance"),
        ({"x": [1]}, {"same": "y"}, "lack 'y'"),
        ({"x": [1]}, {"k": 4}, "3 rows"),
        ({"x": []}, {}, "no rows"),
    ],
)
def test_bad_calls(other, options, message):
    with pytest.raises(ValueError, match=message):
        TableNeighbors().fit({"x": [1, 2, 4], "y": [1, 1, 2]}).match(other, **options)
