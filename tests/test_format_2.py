"""Models and indexes that release 0.2.0 saved, one of each kind, give the answers that it gave.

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
from nearkin.archive.container import read_archive

FOLDER = Path(__file__).parent / "format_2"
RECORD = json.loads((FOLDER / "answers.json").read_text(encoding="utf-8"))
NEW_ROWS = pl.DataFrame(RECORD["rows"])


@pytest.fixture(params=STATES)
def path_of(request, tmp_path):
    def path(name):
        released = FOLDER / f"{name}.nearkin"
        assert read_archive(released).format == 2
        return file_in_state(released, request.param, tmp_path)

    return path


@pytest.mark.parametrize("kind", RECORD["models"])
def test_a_model_answers_as_it_did(kind, path_of):
    model = nearkin.load(path_of(kind))
    recorded = RECORD["models"][kind]
    assert_answers_as_recorded(model, NEW_ROWS, recorded)
    if "probabilities" in recorded:
        assert model.predict_set(NEW_ROWS, 0.8).tolist() == recorded["sets"]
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
