"""Models that release 0.1.0 saved, one of each kind, give the answers that it gave.

The files stand for users' own. Never write them again.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import shell
from released import STATES, assert_answers_as_recorded, file_in_state

import nearkin

KINDS = Path(__file__).parent / "format_1" / "kinds"
RECORD = json.loads((KINDS / "answers.json").read_text(encoding="utf-8"))
NEW_ROWS = pl.DataFrame(RECORD["rows"]).with_columns(
    sent=pl.col("sent").str.to_datetime(time_zone="UTC").dt.convert_time_zone("Asia/Tokyo"),
    wait=pl.duration(minutes="wait"),
)


@pytest.fixture(params=STATES)
def path_of(request, tmp_path):
    return lambda kind: file_in_state(KINDS / f"{kind}.nearkin", request.param, tmp_path)


@pytest.mark.parametrize("kind", RECORD["answers"])
def test_a_model_answers_as_it_did(kind, path_of):
    model = nearkin.load(path_of(kind))
    recorded = RECORD["answers"][kind]
    assert_answers_as_recorded(model, NEW_ROWS, recorded)
    if "probabilities" in recorded:
        sets, released = model.predict_set(NEW_ROWS, 0.8), np.array(recorded["sets"])
        assert sets.any(axis=1).all()  # The release left some empty.
        if kind != "weighted":  # which stored no errors, so that each class now gets its own limit
            assert (sets >= released).all()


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
