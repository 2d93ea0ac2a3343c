"""A word that recurs among numbers stands for a gap. One that does not is a slip, and stops."""

import io

import polars as pl
import pytest

import nearkin


def wines(n_without_vintage):
    years = [str(1990 + n % 30) for n in range(200)] + ["N.V."] * n_without_vintage
    return pl.DataFrame({"year": years, "price": [float(n % 30) for n in range(len(years))]})


def as_file(frame):
    return nearkin.read_table(io.BytesIO(frame.write_csv().encode()))


def test_a_file_has_gaps_there(caplog):
    years = as_file(wines(12))["year"]
    assert years.to_list() == [1990 + n % 30 for n in range(200)] + [None] * 12
    assert "Read 'N.V.' in 'year' as a gap, in 12 rows" in caplog.text


def test_a_saved_model_knows_the_word_in_a_single_new_row(tmp_path):
    nearkin.TableRegressor(k=3).fit(wines(12), "price").save(tmp_path / "model")
    model = nearkin.load(tmp_path / "model")
    assert model.roles_.numbers == ["year"]
    assert model.predict({"year": ["N.V."]}) == model.predict({"year": [None]})


def test_a_rare_word_stops():
    with pytest.raises(ValueError, match=r"'N\.V\.' at line 202 is not one"):
        as_file(wines(9))
