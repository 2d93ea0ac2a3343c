"""Models that release 0.1.0 saved, one of each kind, give the answers that it gave.

The files stand for users' own. Never write them again.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import shell
from numpy.testing import assert_allclose

import nearkin

KINDS = Path(__file__).parent / "format_1" / "kinds"
RECORD = json.loads((KINDS / "answers.json").read_text(encoding="utf-8"))
NEW_ROWS = pl.DataFrame(RECORD["rows"]).with_columns(
    sent=pl.col("sent").str.to_datetime(time_zone="UTC").dt.convert_time_zone("Asia/Tokyo"),
    wait=pl.duration(minutes="wait"),
)


@pytest.fixture(params=["as released", "saved again"])
def path_of(request, tmp_path):
    def path(kind):
        released = KINDS / f"{kind}.nearkin"
        if request.param == "as released":
            return released
        nearkin.load(released).save(tmp_path / "again.nearkin")
        return tmp_path / "again.nearkin"

    return path


@pytest.mark.parametrize("kind", RECORD["answers"])
def test_a_model_answers_as_it_did(kind, path_of):
    model = nearkin.load(path_of(kind))
    recorded = RECORD["answers"][kind]
    predictions = model.predict(NEW_ROWS)
    if "probabilities" in recorded:
        assert predictions.tolist() == recorded["predictions"]
        assert_allclose(model.predict_proba(NEW_ROWS), recorded["probabilities"], rtol=1e-6)
        sets, released = model.predict_set(NEW_ROWS, 0.8), np.array(recorded["sets"])
        assert sets.any(axis=1).all()  # The release left some empty.
        if kind != "weighted":  # which stored no errors, so that each class now gets its own limit
            assert (sets >= released).all()
    else:
        assert_allclose(predictions, recorded["predictions"], rtol=1e-6)
        assert_allclose(model.predict_interval(NEW_ROWS, 0.8), recorded["intervals"], rtol=1e-6)
    nearest = model.explain(NEW_ROWS).group_by("query", maintain_order=True).first()
    assert nearest["row"].to_list() == recorded["first_rows"]
    assert_allclose(nearest["distance"], recorded["first_distances"], rtol=1e-6)


def test_a_model_of_the_command_remembers_how_its_file_was_read(path_of, tmp_path):
    """Its file had decimal commas, the day first, --na floor=-1, --as zip=category and yes/no."""
    (new := tmp_path / "new.csv").write_text(RECORD["command"]["file"], encoding="utf-8")
    expected = [row["prediction"] for row in RECORD["command"]["output"]]
    found = shell.records("predict", path_of("command"), new)
    assert [row["prediction"] for row in found] == expected

    model = nearkin.load(path_of("command"))
    text = pl.read_csv(new, separator=";", infer_schema=False)
    assert model.predict(text).tolist() == expected
    as_the_release_read_it = pl.DataFrame(RECORD["command"]["output"]).with_columns(
        pl.col("built").str.to_date()
    )
    found, expected = (model.explain(rows)[:, :8] for rows in (text, as_the_release_read_it))
    assert found.equals(expected)


def test_values_a_hundred_times_too_large_get_a_remark(path_of, caplog):
    """The release read a sheet's 35% as 0.35, and its models have no ranges."""
    model = nearkin.load(path_of("logged"))
    name = model.roles_.numbers[0]
    model.predict(NEW_ROWS)
    assert "fit it again" not in caplog.text
    model.predict(NEW_ROWS.with_columns(pl.col(name) * 100))
    assert f"{name!r} lie far outside" in caplog.text and "fit it again" in caplog.text
