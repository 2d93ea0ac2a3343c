import csv
import io
import subprocess
import sys
from pathlib import Path

import pytest
from shell import records, run

from nearkin import read_table

NBA = Path(__file__).parents[3] / "shared" / "data" / "nba_2013.csv"
needs_nba = pytest.mark.skipif(not NBA.exists(), reason="the public data is not here")

FILES = {
    "boats.csv": (
        "Boat,Sail Area,Keel,Wins\n"
        "Puffin,18,False,False\nTern,50,True,True\nSkua,21,True,True\nGannet,41,True,Unknown\n"
    ),
    "flats.csv": "flat;area;floor;let\nA;30,5;1;Yes\nB;1.200;2;No\nC;80;1;Yes\nD;95;3;No\n",
    "new.csv": "Floor;area\n2;1.100\n",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    for name, text in FILES.items():
        Path(name).write_text(text)


@needs_nba
def test_players_like_lebron_james():
    found = records("similar", NBA, "LeBron James", "--ignore", "pos,bref_team_id")
    assert [(row["player"], round(row["distance"], 4)) for row in found] == [
        ("Carmelo Anthony", 4.1719),
        ("Monta Ellis", 4.2068),
        ("Goran Dragic", 4.3826),
        ("James Harden", 4.4899),
        ("Kevin Durant", 4.6193),
    ]
    lines = run("similar", NBA, "lebron james").stdout.splitlines()
    assert "LeBron James" in lines[2] and "Carmelo Anthony" in lines[3]
    assert lines[0].endswith("distance")
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("k", [1, 2, 3])
def test_unknown_is_the_row_to_predict(k):
    assert records("predict", "boats.csv", "--target", "Wins", "-k", k) == [
        {"Boat": "Gannet", "Sail Area": 41, "Keel": True, "Wins": None, "prediction": True}
    ]


def test_new_rows_take_the_conventions_and_words_of_the_training_file():
    result = run("predict", "flats.csv", "new.csv", "-k", 1, "--format", "csv")
    assert result.stdout == "floor,area,prediction\n2,1100,No\n"
    assert "Predicting 'let'" in result.stderr


def test_similar_prints_the_own_columns_and_distance():
    rows = list(
        csv.reader(io.StringIO(run("similar", "boats.csv", "tern", "--format", "csv").stdout))
    )
    assert rows[0] == ["Boat", "Sail Area", "Keel", "Wins", "distance", "row"]
    assert [row[0] for row in rows[1:]] == ["Gannet", "Skua", "Puffin"]


def test_similar_says_how_rows_compare():
    Path("t.csv").write_text(
        "who,cm,kg,eyes\nA,210,70,blue\nB,208,95,blue\nC,160,60,grey\nD,165,110,grey\n"
    )
    assert run("similar", "t.csv", "a", "-k", 1).stdout.splitlines()[-3:] == [
        "Row 1, B",
        "  alike in    cm, eyes",
        "  differs in  kg (95 vs 70)",
    ]
    found = records("similar", "t.csv", "a", "-k", 1, "--explain")[0]
    assert (found["alike"], found["differs"]) == ("cm, eyes", "kg (95 vs 70)")
    assert records("similar", "t.csv", "--all", "-k", 1, "--explain")[0].items() > found.items()


def test_outliers_and_why():
    rows = "".join(f"n{i},{30 + i % 4},{i % 3}\n" for i in range(12))
    Path("t.csv").write_text(f"nail,mm,grams\n{rows}odd,320,1\n")
    first, _ = records("outliers", "t.csv", "-n", 2)
    assert list(first) == ["row", "nail", "mm", "grams", "distance", "why"]
    assert (first["row"], first["why"][:10]) == (12, "mm (320 vs")
    assert "Row 12, odd\n  unusual in  mm (320 vs" in run("outliers", "t.csv").stdout


def test_ways_to_choose_the_row():
    by_name = records("similar", "flats.csv", "c", "-k", 1)
    assert records("similar", "-", "--row", 2, "-k", 1, stdin=FILES["flats.csv"]) == by_name
    assert records("similar", "flats.csv", "--like", "area=79,5,floor=1")[0]["flat"] == "C"
    third = records("similar", "flats.csv", "--all", "-k", 1)[2]
    assert third == {"query": 2, "query_flat": "C", "row": 0, **by_name[0]}


def test_a_fault_in_an_ignored_column_does_not_stop_the_command():
    Path("t.csv").write_text("x,y\n1,5\n2,oops\n4,7\n")
    assert "--na y=oops" in run("similar", "t.csv", "--row", 0, status=1).stderr
    assert records("similar", "t.csv", "--row", 0, "--ignore", "y")[0]["y"] == "oops"
    assert records("similar", "t.csv", "--row", 0, "--na", "y=oops")[0]["y"] is None


def test_the_automatic_model_predicts_unless_a_model_option_is_given():
    rows = "".join(f"{x / 4},{x * 7 % 5},{3 * x}\n" for x in range(40))
    Path("t.csv").write_text(f"x,noise,y\n{rows}11,2,\n")
    words = "predict", "t.csv", "--target", "y"
    assert records(*words)[0]["prediction"] == pytest.approx(132, abs=0.5)  # beyond every row
    assert "textbook" not in run(*words).stderr
    for given in (["-k", 5], ["--metric", "euclidean"], ["--weights", "uniform"], ["--scale", "z"]):
        assert records(*words, *given)[0]["prediction"] < 117
        assert "textbook" in run(*words, *given).stderr


@pytest.mark.parametrize("extension", ["csv", "tsv", "json", "jsonl", "xlsx", "parquet"])
def test_output_files_read_back(extension):
    assert run("similar", "boats.csv", "Tern", "-o", f"out.{extension}").stdout == ""
    table = read_table(f"out.{extension}")
    chosen = [("Tern", True)] if extension == "xlsx" else []
    found = [("Gannet", None), ("Skua", True), ("Puffin", False)]
    assert table["Boat", "Wins"].rows() == chosen + found


def test_an_input_is_never_replaced():
    run("similar", "boats.csv", "Tern", "-o", Path.cwd() / "boats.csv", status=2)
    assert Path("boats.csv").read_text() == FILES["boats.csv"]


def test_cells_cannot_style_the_terminal():
    Path("t.csv").write_text("name,\x1b[2Jx\n\x1b[31ma,1\n[bold]b,2\nc,4\n")
    result = run("similar", "t.csv", "c")
    assert r"\x1b[31ma" in result.stdout
    assert "[bold]b" in result.stdout
    assert "\x1b" not in result.output


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("similar boat.csv Tern", 1, "Did you mean 'boats.csv'"),
        ("similar . Tern", 1, "folder"),
        ("similar boats.csv Turn", 1, "Did you mean 'Tern'"),
        ("similar boats.csv Tern -k 4", 1, "Use -k 3 or less"),
        ("similar boats.csv Tern --ignore Keal", 1, "Did you mean 'Keel'"),
        ("similar boats.csv Tern --metric near", 2, "euclidean"),
        ("similar boats.csv", 2, "exactly one"),
        ("similar boats.csv Tern -k 0", 2, "-k"),
        ("similar boats.csv --like 5", 2, "COL=VALUE"),
        ("similar flats.csv --like area=big", 1, "'big'"),
        ("similar boats.csv Tern --as Keel=bool", 2, "category"),
        ("similar boats.csv Tern --header top", 2, "line number"),
        ("similar boats.csv Tern -o out.pdf", 2, "--format"),
        ("similar boats.csv Tern -o no/out.csv", 2, "folder"),
        ("similar boats.csv Tern -o out.xlsx --format csv", 2, "--format"),
        ("outliers boats.csv -n 0", 2, "-n"),
        ("fit boats.csv --target Wins -o boats.csv", 2, "replace an input"),
        ("fill boats.csv -o boats.csv", 2, "replace an input"),
        ("predict boats.csv --target Wins --interval", 2, "--probabilities"),
        ("predict flats.csv flats.csv --target area --probabilities", 2, "--interval"),
        ("predict flats.csv flats.csv --target area --coverage 90 --format json", 2, "0.9"),
        ("predict boats.csv", 2, "--target"),
        ("predict boats.csv --target Winz", 1, "Did you mean 'Wins'"),
        ("predict flats.csv --target let", 1, "('Yes', 'No')"),
        ("predict boats.csv flats.csv --target Wins", 1, "lack 'Sail Area'"),
        ("evaluate flats.csv --target let --test-size 2", 2, "between 0 and 1"),
    ],
)
def test_bad_input_gets_a_message_and_no_result(words, status, message):
    result = run(*words.split(), status=status)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], {"numpy", "polars", "rich"}),
        (["similar", "boats.csv", "Tern"], {"sklearn", "scipy.sparse", "scipy.optimize"}),
        (["predict", "boats.csv", "boats.csv", "--target", "Keel"], {"sklearn", "matplotlib"}),
    ],
)
def test_start_up_loads_only_what_it_needs(words, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "nearkin", *words]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in loaded
    assert not loaded & unwanted
