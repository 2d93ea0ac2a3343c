"""Filters, `--show`, `match` and `outliers --target` on the command line."""

from pathlib import Path

import pytest
from shell import records, run

from nearkin import read_table


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "50")
    Path("b.csv").write_text(
        "who,team,age,cm,share,pay\nAda,red,30,170,0.333333333333,10.5\nBo,red,31,171,0.9,20.5\n"
        "Cy,blue,22,172,0.3,30.5\nDi,blue,21,190,0.35,40.5\n"
    )
    Path("a.csv").write_text("patient,team,years\nP,blue,30\nQ,blue,29\nR,blue,50\n")


def test_the_screen_has_the_chosen_row_and_the_cited_columns():
    words = "similar", "b.csv", "Ada", "--same", "team", "--ignore", "pay"
    result = run(*words)
    head, _, chosen, found, *_ = (line.split() for line in result.stdout.splitlines())
    assert {"share", "team"} <= {*head} and "0.3333" in chosen
    assert (chosen[:2], found[:2]) == (["0", "Ada"], ["1", "Bo"])
    assert "share (0.9 vs 0.333)" in result.stdout
    assert "only 1 row can be listed" in result.stderr
    assert run(*words, "--show", "cm").stdout.split()[:4] == ["row", "who", "cm", "distance"]
    assert list(records(*words, "--show", "cm")[0]) == ["who", "cm", "distance", "row"]


def test_a_workbook_starts_with_the_chosen_rows():
    run("similar", "b.csv", "Ada", "Bo", "--where", "age < 22", "--weigh", "cm=2", "-o", "o.xlsx")
    sheet = read_table("o.xlsx")
    assert sheet.columns[:5] == ["row", "who", "distance", "alike", "differs"]
    assert (sheet["who"].to_list(), sheet["distance"].count()) == (["Ada", "Bo", "Di"], 1)


def test_no_row_passes():
    assert records("similar", "b.csv", "Ada", "--where", "age > 99") == []
    assert "Ada" in run("similar", "b.csv", "Ada", "--where", "age > 99").stdout


def test_match_says_how_well():
    words = "match", "a.csv", "b.csv", "--on", "years=age", "--same", "team", "--one-to-one"
    found = records(*words, "--na", "years=99", "--as", "cm=number")
    assert [row["who"] is None for row in found] == [False, False, True]
    result = run(*words)
    assert "Matched 2 of 3 rows" in result.stderr and "No match for row 2" in result.stderr
    assert result.stderr.splitlines()[-1].split()[0] == "age"


def test_predict_takes_filters():
    words = "predict", "b.csv", "b.csv", "--target", "pay", "-k", 1, "--columns", "cm"
    assert [r["prediction"] for r in records(*words, "--different", "team")] == [30.5] * 2 + [
        20.5
    ] * 2
    assert {r["row"] for r in records(*words, "--where", "age < 22", "--explain")} == {3}
    assert "no column 'agee'" in run(*words, "--where", "agee < 22", status=1).stderr


def test_wrong_targets_on_screen():
    text = run("outliers", "b.csv", "--target", "pay", "-k", 1, "--columns", "cm", "-n", 4).stdout
    assert "Row 3, Di\n  neighbours  row 2 (Cy, 30.5)" in text


def test_duplicates_are_listed_and_the_file_is_left_alone():
    text = (
        "id,firm,town\n1,Acme Tools Ltd,Leeds\n2,Globex,York\n3,ACME TOOLS,Leeds\n4,Initech,Hull\n"
    )
    Path("firms.csv").write_text(text)
    found = records("duplicates", "firms.csv", "--show", "id")
    assert [(row["group"], row["row"], row["id"]) for row in found] == [(0, 0, 1), (0, 2, 3)]
    assert "which the data suggest. --within sets" in run("duplicates", "firms.csv").stderr
    none = run("duplicates", "firms.csv", "--within", 0)
    assert (none.stdout, "Found no duplicates" in none.stderr) == ("", True)
    assert "would replace" in run("duplicates", "firms.csv", "-o", "firms.csv", status=2).stderr
    assert Path("firms.csv").read_text() == text


def test_match_on_names_gives_verdicts():
    Path("firms.csv").write_text("firm,staff\nAcme Tools Ltd,5\nGlobex Inc,9\nInitech,7\n")
    Path("paid.csv").write_text("payee,sum\nGLOBEX,1\nAcme Foods,2\n")
    words = "match", "paid.csv", "firms.csv", "--on", "payee=firm"
    assert [(row["row"], row["verdict"]) for row in records(*words)] == [
        (1, "clear"),
        (0, "doubtful"),
    ]
    assert "Left out" not in run(*words, "--one-to-one").stderr


def test_match_keeps_the_unnamed_column_of_row_numbers():
    Path("a.csv").write_text("x\n1.5\n8.5\n")
    Path("b.csv").write_text(",x\n1,9.5\n2,2.5\n3,5.5\n")
    assert [row[""] for row in records("match", "a.csv", "b.csv")] == [2, 1]
    assert "9.5" in run("match", "a.csv", "b.csv").stdout
