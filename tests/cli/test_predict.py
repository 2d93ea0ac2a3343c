"""`fit` and `predict`: saved models, certainty, reasons, and new rows of any length."""

import random
from collections import Counter
from pathlib import Path

import pytest
from shell import records, run

from nearkin import TableRegressor, read_table
from nearkin.cli import predictions
from nearkin.table_io.formats import decoding


def flats(count, seed):
    draw = random.Random(seed)
    for i in range(count):
        area, lift = draw.randrange(300, 1500) / 10, draw.random() < 0.5
        yield [
            f"F{seed}-{i}",
            str(area).replace(".", ","),
            draw.choice(["01067", "80331"]),
            "Yes" if lift else "No",
            f"{draw.randint(1, 28):02}.{draw.randint(1, 12):02}.2020",
            str(draw.randint(0, 3)),
            str(round(area * 10 + 90 * lift + draw.gauss(0, 20))),
        ]


def save(name, rows, width=7):
    rows = [["flat", "area", "zip", "lift", "built", "floor", "rent"], *rows]
    Path(name).write_text("".join(";".join(row[:width]) + "\n" for row in rows))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    save("let.csv", flats(80, 0))
    save("new.csv", flats(6, 1), width=6)


@pytest.mark.parametrize("settings", [[], ["-k", 3]])
def test_a_saved_model_reads_new_rows_as_its_table_would(settings):
    # Read alone, this row has a number for a zip, a doubtful area and date, and no gap.
    Path("new.csv").write_text(
        'FLAT,zip,area,lift,built,floor\nx,80331,"61,250",yes,01.02.2020,0\n'
    )
    options = ["--target", "rent", "--na", "floor=0", *settings]
    run("fit", "let.csv", *options, "-o", "model")
    (row,) = records("predict", "model", "new.csv")
    assert [row] == records("predict", "let.csv", "new.csv", *options)
    assert list(row.values())[:-1] == ["x", "80331", 61.25, "yes", "2020-02-01", None]


def test_a_saved_classifier_answers_in_the_words_of_its_table():
    run("fit", "let.csv", "--target", "lift", "-k", 4, "-o", "m.nearkin")
    for row in records("predict", "m.nearkin", "let.csv", "--probabilities"):
        assert row["p_No"] + row["p_Yes"] == pytest.approx(1)
        assert row["prediction"] == ("Yes" if row["p_Yes"] > 0.5 else "No")


def test_a_model_saved_from_python():
    table = read_table("let.csv")
    model = TableRegressor(k=2).fit(table.drop("rent"), table["rent"])
    model.save("m.nearkin")
    found = [
        row["prediction"] for row in records("predict", "m.nearkin", "new.csv", "--dates", "dmy")
    ]
    assert found == model.predict(read_table("new.csv", dates="dmy", like=table)).tolist()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("m.nearkin", 2, "file of new rows"),
        ("m.nearkin new.csv -k 2 --ignore zip", 2, "--ignore, -k cannot"),
        ("m.nearkin new.csv --target area", 2, "--target cannot"),
        ("cut.nearkin new.csv", 1, "damaged"),
        ("m.nearkin m.nearkin", 1, "saved model"),
    ],
)
def test_a_saved_model_misused(words, status, message):
    run("fit", "let.csv", "--target", "rent", "-k", 1, "-o", "m.nearkin")
    Path("cut.nearkin").write_bytes(Path("m.nearkin").read_bytes()[:-50])
    assert message in run("predict", *words.split(), status=status).stderr


def test_intervals_hold_the_truth_as_often_as_asked():
    save("let.csv", flats(400, 0))
    save("new.csv", flats(400, 1))
    words = "predict", "let.csv", "new.csv", "--target", "rent", "-k", 5
    for asked, share in [(["--interval"], 0.9), (["--coverage", 0.5], 0.5)]:
        held = [row["low"] <= row["rent"] <= row["high"] for row in records(*words, *asked)]
        assert sum(held) / 400 == pytest.approx(share, abs=0.08)


def test_only_the_table_on_screen_says_unasked_how_sure_it_is():
    words = "predict", "let.csv", "new.csv", "-k", 3
    assert run(*words).stdout.split("\n")[0].split()[-3:] == ["prediction", "low", "high"]
    assert list(records(*words)[0]) == [
        "flat",
        "area",
        "zip",
        "lift",
        "built",
        "floor",
        "prediction",
    ]


def test_explanations_add_up_and_use_the_row_numbers_of_the_file():
    rows = list(flats(60, 0))
    rows[0][-1] = rows[7][-1] = ""
    save("let.csv", rows)
    lines, sums = records("predict", "let.csv", "--target", "rent", "--explain"), Counter()
    for line in lines:
        assert (line["flat"], line["target"]) == (rows[line["row"]][0], int(rows[line["row"]][-1]))
        assert line["query_flat"] == rows[line["query"]][0]
        sums[line["query"]] += line["weight"] * (line["target"] + line["adjustment"])
    assert list(sums) == [0, 7]
    assert sums == pytest.approx({line["query"]: line["prediction"] for line in lines})
    assert (
        "Row 7, F0-7\n  prediction"
        in run("predict", "let.csv", "--target", "rent", "--explain").stdout
    )


@pytest.mark.parametrize("asked", [["--interval"], ["--explain"]])
@pytest.mark.parametrize("extension", ["csv", "json", "parquet", "xlsx"])
def test_streamed_rows_get_the_answers_of_whole_ones(monkeypatch, extension, asked):
    save("new.csv", flats(500, 1), width=6)
    words = "predict", "let.csv", "new.csv", "-k", 2, *asked, "-o"
    run(*words, f"whole.{extension}")
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 6000)
    monkeypatch.setattr(predictions, "_ROWS_AT_ONCE", 100)
    run(*words, f"streamed.{extension}")
    whole = read_table(f"whole.{extension}")
    assert whole.height >= 500
    assert read_table(f"streamed.{extension}").equals(whole)


def test_a_fault_far_down_leaves_the_old_result(monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 6000)
    rows = list(flats(500, 1))
    rows[480][4] = "31.02.2020"
    save("new.csv", rows, width=6)
    Path("out.csv").write_text("old")
    result = run("predict", "let.csv", "new.csv", "-k", 2, "-o", "out.csv", status=1)
    assert "'31.02.2020' at line 482" in result.stderr
    assert Path("out.csv").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["let.csv", "new.csv", "out.csv"]
