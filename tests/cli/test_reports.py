"""--report on the commands besides evaluate."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from reading_pages import lines_of
from shell import records, run

COMMANDS = [
    "similar flats.csv A3",
    "similar flats.csv --all",
    "predict flats.csv new.csv --target rent -k 2",
    "predict flats.csv new.csv --target rent -k 2 --top 1 --format csv",
    "match new.csv flats.csv --ignore flat --one-to-one --show rent",
    "duplicates flats.csv --columns rooms --within 0",
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f"A{n},{n % 4 + 1},{30 + 7.5 * n},{401.5 + 37 * n}" for n in range(12)]
    Path("flats.csv").write_text("\n".join(["flat,rooms,area,rent", *lines]))
    Path("new.csv").write_text("flat,rooms,area\nB1,2,44\nB2,3,91\n")


@pytest.mark.parametrize("line", COMMANDS)
def test_the_page_is_written_beside_the_usual_output(line):
    result = run(*line.split(), "--report", "page.html")
    assert result.stdout == run(*line.split()).stdout
    assert "Wrote the report to page.html. It contains rows of the data." in result.stderr
    page = Path("page.html").read_text(encoding="utf-8")
    assert "contains rows of the data" in page
    assert "flats.csv" in page


@pytest.mark.parametrize("line", COMMANDS)
def test_an_input_is_never_replaced(line):
    before = Path("flats.csv").read_bytes()
    os.link("flats.csv", "page.html")
    assert "would replace an input" in run(*line.split(), "--report", "page.html", status=2).stderr
    assert Path("page.html").read_bytes() == before


def test_a_saved_model_gives_a_page():
    run("fit", "flats.csv", "--target", "rent", "-k", 2, "-o", "m.nearkin")
    run("predict", "m.nearkin", "new.csv", "--report", "page.html")
    assert '"A2"' in Path("page.html").read_text(encoding="utf-8")


def test_the_top_rows_show_the_probability_that_ranked_them(show):
    line = ["predict", "flats.csv", "new.csv", "--target", "rooms", "--task", "classify"]
    line += ["--columns", "area", "-k", 6]
    top = records(*line, "--top", "4=2", "--report", "page.html")
    page = show(Path("page.html").read_text(encoding="utf-8"))
    assert page.inner_text(".lede").startswith("The 2 rows likeliest to be “4”, each predicted")
    assert [[cells[0], cells[2]] for cells in lines_of(page, "#overview tr")] == [
        ["Row", "Probability of 4"],
        *([row["flat"], f"{row['p_4']:.1%}"] for row in top),
    ]


def test_without_the_option_no_page_is_imported():
    script = f"""
import sys
from nearkin.cli.app import app
for line in {COMMANDS!r}:
    app(line.split(), standalone_mode=False)
assert not [name for name in sys.modules if name.startswith(("jinja2", "nearkin.pages"))]
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
