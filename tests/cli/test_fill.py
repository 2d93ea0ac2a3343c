"""`fill` changes the gaps and nothing else."""

from pathlib import Path

import pytest
from shell import run

from nearkin import read_table

# In each kind of row everything is the same, so the right values are beyond doubt.
CAT = ["cat", "4,25 kg", "1.250,00 €", "01067", "ja", "Yes", "13.01.2020", "-3"]
DOG = ["dog", "30,5 kg", "980,50 €", "80331", "nein", "No", "25.12.2021", "7"]
NAMES = ["kind", "weight", "cost", "zip", "quiet", "indoor", "born", "mood"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text_of(rows, separator):
    return "".join(separator.join(row) + "\n" for row in rows)


def with_gaps():
    rows = [list(row) for row in [DOG, CAT] * 4]
    for column, marker in enumerate(["?", "", "n/a", "NA", "", "Unknown", "", "-"]):
        rows[column][column] = marker
    return rows


@pytest.mark.parametrize("separator", [";", "\t", "|"])
@pytest.mark.parametrize("header", [[NAMES], []])
def test_gaps_are_spelled_like_their_column(separator, header):
    Path("pets.csv").write_text(text_of(header + with_gaps(), separator))
    result = run("fill", "pets.csv", "-o", "out.csv", *([] if header else ["--header", "none"]))
    before, after = (
        [line.split(separator) for line in Path(name).read_text().splitlines()]
        for name in ("pets.csv", "out.csv")
    )
    changed = [
        (i - len(header), j, cell)
        for i, (old, new) in enumerate(zip(before, after, strict=True))
        for j, cell in enumerate(new)
        if cell != old[j]
    ]
    assert [(i, j) for i, j, _ in changed] == [(i, i) for i in range(8)]
    cells = [cell for _, _, cell in changed]
    assert [cells[i] for i in (0, 3, 4, 5)] == ["dog", "01067", "nein", "Yes"]
    assert cells[1].endswith(" kg") and cells[2].endswith(" €") and "." not in cells[1] + cells[2]
    assert cells[6].count(".") == 2 and -3 <= int(cells[7]) < 2
    assert result.stderr.count("Filled 1 gap in") == 8
    again = read_table("out.csv", header=1 if header else "none")
    assert sum(again.null_count().row(0)) == 0


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet", "json"])
def test_other_cells_keep_their_values(extension):
    Path("t.csv").write_text(
        "name,colour,n,x\n=A1,red,1,-0.1234567890123\nb,RED,,2.5\n,red,3,\nd,blue,4,1e-9\n"
    )
    result = run("fill", "t.csv", "--id", "name", "-o", f"out.{extension}")
    rows = read_table(f"out.{extension}", types={"colour": "text"}).rows()
    assert rows[0] == ("=A1", "red", 1, -0.1234567890123)
    assert rows[1][:2] == ("b", "RED") and rows[1][2] in (1, 2, 3, 4)
    assert rows[2][:3] == (None, "red", 3) and -0.13 < rows[2][3] < 2.5
    assert rows[3] == ("d", "blue", 4, 1e-9)
    assert "Gaps remain in 'name'" in result.stderr
    if extension == "csv":
        assert Path("out.csv").read_text().split("\n")[1] == "'=A1,red,1,-0.1234567890123"


def test_declared_gaps_and_none_at_all():
    Path("t.csv").write_text(",x,x\n0,5,1\n1,0,1\n2,5,1\n3,9,2\n")
    result = run("fill", "t.csv", "--format", "csv")
    assert result.stdout == Path("t.csv").read_text()
    assert "no gaps" in result.stderr
    assert run("fill", "t.csv", "--na", "x=0", "--format", "csv").stdout.split()[2] == "1,5,1"


def test_a_byte_order_mark_stays():
    Path("t.csv").write_text("é;x\n1;2\n1;\n1;2\n3;2\n", encoding="utf-8-sig")
    run("fill", "t.csv", "-o", "out.csv")
    assert Path("out.csv").read_bytes() == "é;x\n1;2\n1;2\n1;2\n3;2\n".encode("utf-8-sig")


def test_aligned_text_stays_readable():
    Path("t.data").write_text('1.5   2  "big car"\n?     2  "van"\n1.5   2  "bus"\n9.5   7  ?\n')
    run("fill", "t.data", "-o", "out.data", "--id", "column_3")
    assert read_table("out.data").rows()[:2] == [(1.5, 2, "big car"), (1.5, 2, "van")]
