"""Models and indexes that release 0.2.0 saved, one of each kind, give the answers that it gave.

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
from nearkin.archive.container import read_archive

FOLDER = Path(__file__).parent / "format_2"
RECORD = json.loads((FOLDER / "answers.json").read_text(encoding="utf-8"))
NEW_ROWS = pl.DataFrame(RECORD["rows"])


@pytest.fixture(params=["as released", "saved again"])
def path_of(request, tmp_path):
    def path(name):
        released = FOLDER / f"{name}.nearkin"
        assert read_archive(released).format == 2
        if request.param == "as released":
            return released
        nearkin.load(released).save(tmp_path / "again.nearkin")
        return tmp_path / "again.nearkin"

    return path


@pytest.mark.parametrize("kind", RECORD["models"])
def test_a_model_answers_as_it_did(kind, path_of):
    model = nearkin.load(path_of(kind))
    recorded = RECORD["models"][kind]
    predictions = model.predict(NEW_ROWS)
    if "probabilities" in recorded:
        assert predictions.tolist() == recorded["predictions"]
        assert_allclose(model.predict_proba(NEW_ROWS), recorded["probabilities"], rtol=1e-6)
        assert model.predict_set(NEW_ROWS, 0.8).tolist() == recorded["sets"]
    else:
        assert_allclose(predictions, recorded["predictions"], rtol=1e-6)
        assert_allclose(model.predict_interval(NEW_ROWS, 0.8), recorded["intervals"], rtol=1e-6)
    nearest = model.explain(NEW_ROWS).group_by("query", maintain_order=True).first()
    assert nearest["row"].to_list() == recorded["first_rows"]
    assert_allclose(nearest["distance"], recorded["first_distances"], rtol=1e-6)
    assert model.roles_.used == recorded["used"]


def test_a_model_of_the_command_remembers_how_its_file_was_read(path_of, tmp_path):
    """Its file had decimal commas, the day first, amounts, a marker of gaps and yes/no."""
    (new := tmp_path / "new.csv").write_text(RECORD["command"]["file"], encoding="utf-8")
    found = shell.records("predict", path_of("command"), new)
    for row, recorded in zip(found, RECORD["command"]["output"], strict=True):
        assert {name: row[name] for name in recorded} == pytest.approx(recorded)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("kind", RECORD["indexes"])
def test_an_index_answers_as_it_did(kind, mmap, path_of):
    index = nearkin.load(path_of(kind), mmap=mmap)
    recorded = RECORD["indexes"][kind]
    assert (index.metric, index.recall) == (recorded["metric"], recorded["recall"])
    assert len(index) == recorded["size"]
    queries = np.array(recorded["queries"], recorded["dtype"])
    if "columns" in recorded:  # They are matched by name.
        queries = pl.DataFrame(queries, recorded["columns"], orient="row")[:, ::-1]
    distances, rows = index.search(queries, 4, max_distance=np.inf)
    assert distances.tolist() == recorded["distances"]
    assert rows.tolist() == recorded["rows"]
    if "ids" in recorded:
        assert index.ids_of(rows).tolist() == recorded["ids"]
    added = index.add(queries[:1], ids=recorded.get("new_ids"))
    assert added.tolist() == [recorded["next_row"]]
    assert index.points.dtype == recorded["dtype"]
