"""Generated tables through every command: a right answer or a clear message."""

import csv
import io
import json
import math
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from shell import invoke

from nearkin import read_table

GAPS = ["", "", "NA", "?", " "]
KINDS = [
    st.integers(-3, 3).map(str),
    st.integers(-(2**70), 2**70).map(str),
    st.floats(-100, 100).map(repr),
    st.floats().map(repr),
    st.sampled_from(["1,5", "1,234", "$3", "7 €", "12%", "007", "5 kg", "1e400", "-0"]),
    st.sampled_from(["red", "RED", "blue", "=1+1", "漢字" * 30, "\x1b[31m", "a\nb", 'x"y']),
    st.sampled_from(["yes", "no", "True"]),
    st.dates().map(str),
    st.datetimes().map(str),
    st.sampled_from(["01/02/2024", "25/12/2024", "2024-01-02T03:04+01:00"]),
    st.sampled_from(["9:30", "18:00:05"]),
    st.text(max_size=4),
]
NAMES = ["a", "b", "c", "d", "", "id", "row", "distance", "prediction", "query", "target", "why"]
NAMES += ["weight", "low", "*", "-x", "A", "a long name that goes on and on and on and on"]


def as_csv(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue().encode()


@st.composite
def untidy_files(draw, targets=KINDS, named=False, unlabelled=False):
    """The column y is of a kind among `targets`.

    If `named`, the first row is called Ada. If `unlabelled`, a last row has no y.
    """
    height, width = draw(st.integers(1, 14)), draw(st.integers(1, 4))
    columns = [["y"]] + [[draw(st.sampled_from(NAMES))] for _ in range(width)]
    for column in columns:
        kind = draw(st.sampled_from(targets if column is columns[0] else KINDS))
        cells = st.one_of(kind, kind.map(str), kind.map(str), st.sampled_from(GAPS))
        column += draw(st.lists(cells, min_size=height, max_size=height))
    if named:
        columns.append(["name", "Ada", *(f"Bo {i}" for i in range(1, height))])
    if unlabelled:
        columns = [[*column, "" if column[0] == "y" else column[1]] for column in columns]
    return as_csv(zip(*reversed(columns), strict=True), draw(st.sampled_from(",;\t")))


COMMANDS = [
    "similar t.csv --row 0",
    "similar t.csv --row 0 --missing drop --scale none",
    "similar t.csv --all --explain -o out.xlsx",
    "outliers t.csv",
    "outliers t.csv -k 1 --format json",
    "predict t.csv t.csv --target y --explain",
    "predict t.csv t.csv --target y -k 1 --explain -o out.parquet",
    "fit t.csv --target y -o m; predict m t.csv",
    "fill t.csv -o out.csv",
    "fill t.csv",
    "evaluate t.csv --target y -k 1 --format json",
]
NUMBERS = [st.floats(-100, 100).map(repr), st.sampled_from(["1.5", "$3", "-0", "2e3"])]
WORDS = [st.sampled_from(["yes", "no", "True"]), st.sampled_from(["red", "=1+1", "a\nb"])]
# These commands rightly refuse most files, so they get files that they can answer.
FILES = dict.fromkeys(COMMANDS, untidy_files()) | {
    "similar t.csv ada": untidy_files(named=True),
    "similar t.csv --like y=1 --metric manhattan": untidy_files(NUMBERS),
    "predict t.csv --target y": untidy_files(unlabelled=True),
    "predict t.csv t.csv --target y --probabilities --format csv": untidy_files(WORDS),
    "predict t.csv t.csv --target y --interval --format csv": untidy_files(NUMBERS),
}
LEAST_SUCCESSES = 0.25  # Many of the files have one row, or no column that varies.


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("generated"))
        patch.setenv("COLUMNS", "80")
        yield


def write(content):
    with open("t.csv", "wb") as file:
        file.write(content)


def check(command):
    """Demand tidy output or a tidy error, and return whether the command succeeded."""
    for words in command.split("; "):
        result = invoke(*words.split())
        assert "\x1b" not in result.stderr
        assert "Warning:" not in result.stderr
        if result.exit_code:
            message = result.stderr.splitlines()[-1]
            # Ours are sentences, the cause and then the remedy; a library's are not.
            assert message.startswith("Error: ") and message[-1] in ".?", message
            assert result.stdout == ""
            return False
        if "--format" not in words:
            assert "\x1b" not in result.stdout
            assert all(cell_len(line) <= 80 for line in result.stdout.split("\n"))
    return True


@pytest.mark.parametrize("command", FILES)
def test_untidy_tables(command):
    succeeded = []

    @settings(max_examples=25)
    @given(FILES[command])
    def run(content):
        write(content)
        succeeded.append(check(command))

    run()
    assert statistics.mean(succeeded) >= LEAST_SUCCESSES


@settings(max_examples=150)
@given(st.text('ab1.,;\t "\n\r{}[]:-\0é', max_size=30).map(str.encode) | st.binary(max_size=30))
def test_files_that_are_hardly_tables(content):
    write(content)
    check("similar t.csv --row 0")


def naive_distances(rows, query):
    """The textbook encoding of rows that hold two numbers and a colour."""
    spreads = [statistics.stdev(row[j] for row in rows) or 1 for j in (0, 1)]
    return [
        math.sqrt(
            sum(((row[j] - query[j]) / spreads[j]) ** 2 for j in (0, 1)) + 2 * (row[2] != query[2])
        )
        for row in rows
    ]


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(-50, 50), st.integers(0, 9), st.sampled_from(["red", "tan"])),
        min_size=3,
        max_size=9,
    ).map(lambda rows: [(60, 10, "red"), (-60, -1, "tan"), *rows]),
    st.sampled_from(",;\t|"),
)
def test_tidy_tables_get_the_right_answers(rows, separator):
    def answer(*words):
        result = invoke(*words, "--columns", "u,v,colour", "--format", "json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    targets = [1.5 * i for i in range(len(rows))]
    cells = [(*row, y) for row, y in zip(rows, targets, strict=True)]
    write(as_csv([("u", "v", "colour", "y"), *cells], separator))
    apart = [naive_distances(rows, row) for row in rows]

    found = answer("similar", "t.csv", "--row", 0, "-k", 3)
    assert [row["distance"] for row in found] == pytest.approx(sorted(apart[0])[1:4])
    found = answer("outliers", "t.csv", "-k", 2, "-n", 99)
    means = {i: statistics.mean(sorted(row)[1:3]) for i, row in enumerate(apart)}
    assert {row["row"]: row["distance"] for row in found} == pytest.approx(means)
    found = answer("predict", "t.csv", "t.csv", "--target", "y", "-k", 1)
    twins = [[y for y, d in zip(targets, row, strict=True) if d == 0] for row in apart]
    assert [row["prediction"] for row in found] == pytest.approx(list(map(statistics.mean, twins)))

    write(as_csv([("u", "v", "colour", "y"), *cells, ("", 3, "red", 0.5)], separator))
    assert invoke("fill", "t.csv", "-o", "out.csv").exit_code == 0
    *kept, last = read_table("out.csv").rows()
    assert kept == cells and last[0] is not None and last[1:] == (3, "red", 0.5)


def test_a_target_too_small_to_square():
    write(b"a,y\n,0.0\n,3.587693338122894e-298\n,0.0\n,0.0\n,0.0\n,0.0\n;,0.0\n")
    assert check("evaluate t.csv --target y -k 1 --format json")
