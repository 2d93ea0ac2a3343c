"""A column whose name is empty keeps it, though Polars would call it column_0 or the like."""

import pickle

from nearkin import TableNeighbors, TableRegressor

NUMBERS = {"": [1.5, 2.5, 1.5, 9.5], "column_0": [3.5, 1.5, 2.0, 8.0]}
FIRMS = ["Globex Trading Ltd", "Acme Tools", "GLOBEX TRADING", "Initech Systems"]


def test_reasons_for_several_rows():
    found = TableNeighbors().fit(NUMBERS).similar(row=[0, 1], explain=True)
    assert " (9.5 vs 2)" in found["differs"][-1]


def test_matches():
    columns = TableNeighbors().fit(NUMBERS).match(NUMBERS).columns
    assert columns[3:] == ["query_", "query_column_0", "", "column_0"]


def test_names_in_it():
    found = TableNeighbors().fit({"": FIRMS}).duplicates()
    assert found[""].to_list() == [FIRMS[0], FIRMS[2]]


def test_names_beside_it():
    table = {"name": FIRMS, "": NUMBERS[""], "column_1": NUMBERS[""]}
    near = TableNeighbors().fit(table)
    assert near.duplicates()["row"].to_list() == [0, 2]
    assert near.match(table, one_to_one=True)["row"].to_list() == [0, 1, 2, 3]


def test_a_filter_on_a_model_without_its_table():
    model = pickle.loads(pickle.dumps(TableRegressor(k=2).fit(NUMBERS, [1.0, 2.0, 3.0, 4.0])))
    assert model.predict(NUMBERS, same="").tolist() == [2.0, 2.0, 2.0, 4.0]
