import numpy as np
import pandas as pd
import pytest

import nearkin

X = np.random.default_rng(0).normal(size=(2, 30))
PEOPLE = pd.DataFrame({"email": [f"p{n}@example.org" for n in range(30)], "x": X[0], "y": X[1]})


def pages(**columns):
    near = nearkin.TableNeighbors(**columns).fit(PEOPLE)
    return {
        "similar": nearkin.similar_page(near, row=0),
        "all": nearkin.similar_page(near),
        "match": nearkin.match_page(near, PEOPLE[:3]),
        "duplicates": nearkin.duplicates_page(near, 0.5),
        "predict": nearkin.predict_page(
            nearkin.TableRegressor(k=2, **columns).fit(PEOPLE, "y"), PEOPLE[:3]
        ),
        "evaluate": nearkin.evaluate(PEOPLE, "y", k=2, folds=2, ks=[2], **columns),
    }


@pytest.mark.parametrize(
    ("columns", "are_named"), [({"columns": "x"}, True), ({"ignore": "email"}, False)]
)
def test_names_are_shown_unless_they_are_ignored(columns, are_named):
    has_names = {name: "@example.org" in page.to_html() for name, page in pages(**columns).items()}
    assert has_names == dict.fromkeys(has_names, are_named)


@pytest.mark.parametrize("columns", [None, "x"])
def test_a_label_that_few_new_rows_do_not_repeat_is_no_name(columns):
    table = PEOPLE.drop(columns="email").assign(team=list("abc") * 10)
    model = nearkin.TableRegressor(k=2, columns=columns).fit(table, "y")
    assert '"name":"New row 1"' in nearkin.predict_page(model, table[:3]).to_html()


def test_names_that_sometimes_repeat_still_name_the_rows():
    table = PEOPLE.drop(columns="email").assign(player=[f"p{n % 20}" for n in range(30)])
    assert (
        "Most like p15"
        in nearkin.similar_page(nearkin.TableNeighbors().fit(table), "p15").to_html()
    )


def test_a_pandas_index_names_the_rows():
    table = PEOPLE.drop(columns="email").set_axis(np.arange(30) * 10 + 5).rename_axis("lot")
    near = nearkin.TableNeighbors().fit(table)
    assert "Most like lot 25" in nearkin.similar_page(near, 25).to_html()
    model = nearkin.TableRegressor(k=2).fit(table, "y")
    assert "p1@example.org" in nearkin.predict_page(model, PEOPLE.set_index("email")[:2]).to_html()
