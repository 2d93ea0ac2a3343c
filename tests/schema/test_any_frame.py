"""Whatever a frame's names and types, it gets an answer or an error in nearkin's own words."""

import traceback
from contextlib import contextmanager
from pathlib import Path

import column_types
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from column_types import CODES, GAP_ROW, N_ROWS
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin
from nearkin import TableClassifier, TableImputer, TableNeighbors, TableRegressor

X = np.array(CODES) + np.linspace(0, 0.2, N_ROWS)
ARROW = column_types.arrow_columns()
TABLES = {
    f"{library} {name}": build({"c": column, "x": X})
    for library, build, columns in [
        ("Python", dict, column_types.OBJECTS),
        ("NumPy", dict, column_types.NUMPY),
        ("Polars", pl.DataFrame, column_types.POLARS),
        ("pandas", pd.DataFrame, column_types.PANDAS),
        ("Arrow", pa.table, ARROW),
        (
            "pandas on Arrow",
            pd.DataFrame,
            {n: pd.arrays.ArrowExtensionArray(c) for n, c in ARROW.items()},
        ),
    ]
    for name, column in columns.items()
}
ODD_NAMES = [
    "",
    " ",
    "*",
    "^c.*$",
    "^$",
    "c",
    "C",
    "row",
    "distance",
    "a\ud800",
    0,
    1.5,
    None,
    (1, 2),
]


@contextmanager
def refusal_allowed():
    """Let only a ValueError pass that a line of nearkin's raised on purpose."""
    try:
        yield
    except ValueError as error:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        is_ours = Path(nearkin.__file__).parent in Path(origin.filename).parents
        if not (is_ours and origin.line.startswith("raise")):
            raise


def as_feature(table):
    model = TableRegressor(2).fit(table, X)
    assert np.isfinite(model.predict(table)).all()


def as_target(table):
    model = TableClassifier(1).fit(table, "c")
    assert model.score(table, "c") == model.score(table, table["c"]) == 1


def as_identifier(table):
    assert TableRegressor(1, id="c").fit(table, X).explain(table)["row"][0] == 0
    TableNeighbors(id="c").fit(table).similar("nobody")


def as_group(table):
    assert nearkin.evaluate(table, "x", group="c", k=1, ks=[1], folds=2).scores.height


def as_query(table):
    found = TableNeighbors().fit(table).similar(like={"c": table["c"][0]}, explain=True)
    assert found.height == 5


def as_gaps(table):
    assert type(TableImputer(columns="c").fit_transform(table)) is type(table)


def as_another_type(table):
    for trained in (column_types.WHOLE, column_types.WORDS, column_types.FLAGS, column_types.SPANS):
        with refusal_allowed():
            imputer = TableImputer().fit({"c": trained, "x": X}).set_output(transform="pandas")
            assert imputer.transform({"c": table["c"], "x": X * np.nan}).shape == (N_ROWS, 2)


@pytest.mark.parametrize("name", TABLES)
def test_every_type_as_a_feature_and_a_target(name):
    for use in (as_feature, as_target):
        with refusal_allowed():
            use(TABLES[name])


@settings(max_examples=80)
@given(
    st.sampled_from(list(TABLES)),
    st.sampled_from([as_identifier, as_group, as_query, as_gaps, as_another_type]),
)
def test_any_type_in_any_other_part(name, use):
    with refusal_allowed():
        use(TABLES[name])


def test_few_types_are_refused_as_features():
    refused = set()
    for name, table in TABLES.items():
        try:
            TableNeighbors().fit(table)
        except ValueError:
            refused.add(name)
    assert refused == {
        *("Python complex", "NumPy c16", "Python infinite"),
        *(
            "Python far moments",
            "Python far spans",
            "NumPy far times",
            "Polars beyond the calendar",
        ),
    }


@settings(max_examples=25)
@given(st.lists(st.sampled_from(ODD_NAMES), min_size=3, max_size=3), st.booleans())
def test_names_change_no_answer(names, in_polars):
    words = ["a" if row == GAP_ROW else word for row, word in enumerate(column_types.WORDS)]
    plain = pd.DataFrame({"x": X, "word": words, "amount": [f"${x:.2f}" for x in X[::-1]]})
    named = plain.set_axis(pd.Index(names, dtype=object, tupleize_cols=False), axis=1)
    if in_polars and len(set(map(ascii, names))) == 3:
        named = pl.DataFrame(plain)
        named.columns = [ascii(name).strip("'") for name in names]

    def answers(table):
        neighbours = TableNeighbors().fit(table)
        return (
            TableRegressor(3).fit(table, X).predict(table).tolist(),
            neighbours.similar_all(1, explain=True).to_series(-3).to_list(),
            neighbours.outliers(3).to_series(0).to_list(),
            TableImputer().set_output(transform="polars").fit_transform(table).rows(),
        )

    assert answers(named) == answers(plain)


@pytest.mark.parametrize("build", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("n_rows", [0, 1])
def test_no_rows_or_one_can_be_asked_about_but_not_learned_from(build, n_rows):
    columns = {"c": column_types.WORDS, "day": column_types.DAYS, "x": X}
    few = build({name: cells[:n_rows] for name, cells in columns.items()})
    assert TableRegressor(1).fit(columns, X).predict(few).tolist() == X[:n_rows].tolist()
    assert len(TableImputer().fit(columns).transform(few)["c"]) == n_rows
    for fit in (TableNeighbors().fit, TableImputer().fit, lambda t: TableRegressor().fit(t, "x")):
        with pytest.raises(ValueError, match=r"at least two|No row has a target"):
            fit(few)


@pytest.mark.parametrize("name", ["Polars Enum(categories=[])", "pandas no ordered categories"])
def test_a_model_with_an_empty_ordered_column_opens_again(name, tmp_path):
    TableRegressor(1).fit(TABLES[name], X).save(tmp_path / "model")
    assert nearkin.load(tmp_path / "model").predict(TABLES[name]).tolist() == X.tolist()


def test_one_new_column_does_not_stand_for_two():
    model = TableRegressor(1).fit({"a b": X, "A_b": X**2}, X)
    with pytest.raises(ValueError, match="lack 'a b', 'A_b'"):
        model.predict({"A B": [1]})


@pytest.mark.parametrize("titles", [np.arange(2), [("a", "b"), ("a", "c")]])
def test_a_number_or_a_tuple_names_a_column(titles):
    table = pd.DataFrame({titles[0]: X, titles[1]: X**2})
    assert TableNeighbors(ignore=titles[0]).fit(table).roles_.used == [str(titles[1])]
