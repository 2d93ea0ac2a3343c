import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from nearkin import read_table
from nearkin.cli.app import app

RNG = np.random.default_rng(0)
AREA = RNG.uniform(30, 120, 60).round(1)
FLATS = pl.DataFrame(
    {
        "area": AREA,
        "street": RNG.choice(list("ABCDEFGH"), 60),
        "built": RNG.integers(1950, 2020, 60),
        "let": np.where(AREA + RNG.normal(0, 20, 60) > 75, "Yes", "No"),
    }
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    FLATS.write_csv("flats.csv")


def run(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


@pytest.mark.parametrize(
    "options", ["", "--threshold Yes=0.1", "-k 3 --weights distance", "--seed 4 --ignore built"]
)
def test_the_summary_leads_with_what_predict_would_get(options):
    line = f"evaluate flats.csv --target let --folds 2 {options}"
    document = json.loads(run(f"{line} --format json").stdout)
    tested = pl.int_range(60).is_in(document["predictions"]["row"])
    FLATS.filter(~tested).write_csv("train.csv")
    FLATS.filter(tested).write_csv("test.csv")
    predicted = json.loads(
        run(f"predict train.csv test.csv --target let {options} --format json").stdout
    )
    assert document["predictions"]["prediction"] == [row["prediction"] for row in predicted]
    right = sum(row["prediction"] == row["let"] for row in predicted)
    lines = run(line).stdout.splitlines()
    assert f"{right} of 12" in lines[0]
    assert max(map(len, lines)) <= 80


def test_the_studys_options():
    line = "evaluate flats.csv --target area --format json --ks 4,2,500 --radius 1.5"
    result = run(f"{line} --group street --folds loo --test-size 0.3")
    document = json.loads(result.stdout)
    assert document["sweep"]["ks"] == [2, 4]
    assert "Skipped k = 500" in result.stderr
    assert document["radius"]["radius"] == 1.5
    tested = FLATS["street"][document["predictions"]["row"]].n_unique()
    assert document["split"]["folds"] == 8 - tested
    latest = json.loads(run(f"{line} --time built --folds 2").stdout)["predictions"]["row"]
    assert FLATS["built"].top_k(len(latest)).sum() == FLATS["built"][latest].sum()


def test_files_are_written():
    line = "evaluate flats.csv --target let --task regress --folds 2 -k 3"
    result = run(f"{line} --report r.html --plots pictures -o scores.csv")
    assert result.stdout == ""
    assert "contains rows of the data" in result.stderr
    assert "flats.csv" in Path("r.html").read_text(encoding="utf-8")
    assert len(list(Path("pictures").glob("*.png"))) == 6
    run(f"{line} -o all.json")
    compared = json.loads(Path("all.json").read_text())["comparison"]
    assert read_table("scores.csv")["test"].to_list() == [line["test"] for line in compared]


def test_names_cannot_style_the_terminal():
    FLATS.rename({"let": "\x1b[2Jlet"}).with_columns((pl.col("area") > 0).alias("x")).with_columns(
        pl.col("\x1b[2Jlet").alias("\x1b[31m\u202eleak")
    ).write_csv("flats.csv")
    output = run("evaluate flats.csv --target \x1b[2Jlet --folds 2").output
    assert r"\x1b[31m\u202eleak" in output
    assert not {"\x1b", "\u202e"} & set(output)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--folds many", "--folds loo"),
        ("--threshold Maybe=0.2", "no class"),
        ("--ks 1,two", "'two'"),
        ("--report flats.csv", ".html"),
        ("--report nowhere/r.html", "folder that exists"),
        ("--report r.html -o r.html --format table", "would replace"),
        ("--plots flats.csv/plots", "cannot be a folder"),
        ("--group street --time built", "Use one"),
    ],
)
def test_bad_calls(options, message):
    assert message in run(f"evaluate flats.csv --target let {options}", status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["flats.csv"]


def test_the_demo_evaluates_and_reports():
    document = json.loads(run("demo --format json").stdout)
    assert document["scores"]["test"]["accuracy"] > 0.85 > 0.5 > document["comparison"][-1]["test"]
    right = document["scores"]["test"]["correct"]
    assert f"{right} of 36 right" in Path("nearkin-demo.html").read_text(encoding="utf-8")
