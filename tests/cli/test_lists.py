"""Columns of lists and of text on the command line."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from shell import records, run

import nearkin

TAGS = [["Crime", "=War"], ["Crime"], ["Family", "Café"], ["=War", "Café"]]


@pytest.fixture(autouse=True)
def vectors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    vectors = np.random.default_rng(0).normal(size=(4, 40)).astype(np.float32)
    films = {"film": ["Ash", "Bay", "Cod", "Dew"], "genres": TAGS, "poster": vectors}
    pl.DataFrame(films).write_parquet("films.parquet")
    return vectors


def test_the_screen_has_tags_as_a_list_and_an_embedding_only_if_asked():
    words = "similar", "films.parquet", "Bay", "-k", 1, "--format", "table"
    screen = run(*words).stdout
    assert "Crime, =War" in screen
    assert "alike in    genres (Crime)" in screen
    assert "numbers]" not in screen
    assert "... 40 numbers]" in run(*words, "--show", "poster").stdout


def test_json_keeps_lists(vectors):
    (found,) = records("similar", "films.parquet", "Bay", "-k", 1)
    assert (found["genres"], found["poster"]) == (TAGS[0], vectors[0].tolist())


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.jsonl"])
def test_written_lists_are_read_back(name):
    run("outliers", "films.parquet", "-o", name)
    table = nearkin.read_table(name).sort("row")
    near = nearkin.TableNeighbors(columns=["genres", "poster"])
    again = near.fit(table).nearest(row=0)
    first = near.fit(pl.read_parquet("films.parquet")).nearest(row=0)
    np.testing.assert_allclose(again, first, rtol=1e-6)


def test_the_top_rows_keep_their_new_words():
    Path("a.csv").write_text("job,pay\ntax clerk,1\nfire chief,9\ntax aide,2\n")
    Path("b.csv").write_text("job\n" + "".join(f"tax job{n}\n" for n in range(9)) + "fire boss\n")
    words = "predict", "a.csv", "b.csv", "--target", "pay", "--task", "regress", "-k", 1
    (best,) = records(*words, "--as", "job=words", "--top", 1)
    assert (best["job"], best["prediction"]) == ("fire boss", 9)


def test_a_table_without_text_loads_no_library_for_it():
    Path("a.csv").write_text("who,team,cm\nAda Rao,red,170\nBo Chan,red,171\nCy Berg,blue,190\n")
    script = (
        "import sys, nearkin\n"
        "nearkin.TableNeighbors().fit(nearkin.read_table('a.csv')).similar(row=0, explain=True)\n"
        "assert not {'sklearn', 'nearkin.text'} & {*sys.modules}"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
