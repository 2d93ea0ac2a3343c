"""Thresholds, and what an explanation says beside its neighbours."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import nearkin
from nearkin import TableClassifier, TableRegressor

RNG = np.random.default_rng(0)
FLATS = pl.DataFrame(
    {
        "area": RNG.integers(30, 120, 400),
        "lift": RNG.choice(["Yes", "No"], 400),
        "wing": RNG.choice(["east", "west", "north", None], 400).tolist(),
        "built": [date(1990, 1, 1) + timedelta(int(d)) for d in RNG.integers(0, 9000, 400)],
    }
)
RENT = 10 * FLATS["area"].to_numpy() + 300 * (FLATS["lift"] == "Yes").to_numpy()
RENT = RENT + RNG.normal(0, 20, 400)
BAND = np.array(["low", "mid", "top"])[np.digitize(RENT + RNG.normal(0, 150, 400), [800, 1300])]


@pytest.mark.parametrize("k", [None, 5])
def test_an_explanation_shows_the_drivers_and_the_rows_own_values(k, tmp_path):
    TableRegressor(k).fit(FLATS, RENT).save(tmp_path / "model")
    new = FLATS[:2].with_columns(area=pl.Series([118, 75]), lift=pl.Series(["No", "Yes"]))
    lines = nearkin.load(tmp_path / "model").explain(new)
    large, with_lift = lines.group_by("query", maintain_order=True).first()["drivers"]
    assert large.startswith("area (+") and "lift (-" in large
    assert with_lift.startswith("lift (+")
    for name in FLATS.columns:
        assert lines[name].to_list() == FLATS[name].gather(lines["row"]).to_list()
        assert lines[f"query_{name}"].to_list() == new[name].gather(lines["query"]).to_list()


def test_a_classs_drivers_are_in_points_of_its_probability():
    lines = TableClassifier().fit(FLATS, BAND).explain(FLATS[:1].with_columns(area=30))
    assert lines["drivers"][0].startswith("area (+") and lines["drivers"][0].endswith("%)")


@pytest.mark.parametrize("threshold", [{"TOP": 0.2}, {"mid": 0.9}, {"top": 0.23, "low": 0.11}])
def test_a_class_is_predicted_from_its_threshold_up(threshold, tmp_path):
    model = TableClassifier(k=15).fit(FLATS, BAND)
    plain = model.predict(FLATS)
    limits = {label.lower(): limit for label, limit in threshold.items()}
    expected = []
    for row in model.predict_proba(FLATS).round(9):
        chances = dict(zip(model.classes_, row, strict=True))
        reached = {c: p / limits[c] for c, p in chances.items() if p >= limits.get(c, 2)}
        rest = {c: p for c, p in chances.items() if c not in limits}
        expected.append(max(reached or rest, key=(reached or rest).get))
    model.set_params(threshold=threshold).save(tmp_path / "model")
    for same in (model, nearkin.load(tmp_path / "model")):
        assert same.predict(FLATS).tolist() == expected != plain.tolist()
        assert same.score(FLATS, BAND) == np.mean(expected == BAND)
    assert_array_equal(model.set_params(threshold=None).predict(FLATS), plain)


@pytest.mark.parametrize(
    ("threshold", "message"),
    [({"high": 0.2}, "no class. Use one of 'low'"), ({"top": 20}, "up to 1"), (0.2, "a class and")],
)
def test_a_bad_threshold(threshold, message):
    with pytest.raises(ValueError, match=message):
        TableClassifier(threshold=threshold).fit(FLATS, BAND)
