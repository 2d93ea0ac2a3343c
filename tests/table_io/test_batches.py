"""A file read in batches gives what it gives when read whole."""

import gzip
import io
import json
from unittest import mock

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import read_table
from nearkin.schema.columns import Schema
from nearkin.table_io.batches import new_rows
from nearkin.table_io.formats import arrow, decoding
from nearkin.table_io.options import ReadOptions
from nearkin.table_io.reading import load_table

# The usual cell of a column, and cells that change how it is read wherever they stand.
COLUMNS = [
    ("12", ["2.5", "007", "n/a", "many", "1,5", "$4", "123456789012345678901234"]),
    ("1,234", ["2,5", "1,234.5", "$1,500", "1.234.567"]),
    ("980", ["1.250", "1.251", "none", "0", "4 e", ":", "1.5K"]),
    ("5 kg", ["7 lb", "7,5 kg", "7"]),
    ("$3", ["€3", "$(2,000)"]),
    ("01/02/2024", ["25/12/2024", "12/25/2024", "03/04/2024 10:30", "soon"]),
    ("yes", ["no", "NO", "maybe", "Unknown"]),
    ("DE", ["NA", "de", "Peru", '"two\nlines"', '5" nail', "Zürich", " padded "]),
    ("", ["late", "4"]),
]


def schema_of(columns):
    frame = pl.DataFrame(columns)
    return Schema.of(frame).with_labels(frame)


def whole_and_batched(content, like, block=1500):
    def is_unused(name):
        return name not in like.columns

    def batched():
        with (
            mock.patch.object(decoding, "BLOCK_BYTES", block),
            mock.patch.object(arrow, "PAGE_CELLS", 1),
            new_rows(io.BytesIO(content), ReadOptions(), like) as rows,
        ):
            frames = [table.frame for table in rows.batches(is_unused)]
        assert len(frames) > 1
        return pl.concat(frames)

    def whole():
        return load_table(io.BytesIO(content), ReadOptions(), like, is_unused).frame

    def outcome(read):
        try:
            frame = read()
        except ValueError as error:
            return str(error)
        return frame.schema, frame.rows()

    return outcome(whole), outcome(batched)


@st.composite
def files(draw):
    rows = [[f"r{i}", str(i)] for i in range(400)]
    known = {"name": ["r0"], "n": [1]}
    for title in "ab":
        usual, surprises = draw(st.sampled_from(COLUMNS))
        for row in rows:
            row.append(usual)
        for cell in draw(st.lists(st.sampled_from(surprises), max_size=2)):
            rows[draw(st.sampled_from([150, 270, 399]))][-1] = cell
        if draw(st.booleans()):
            trained = f"k;{title}\n1;{usual}\n"
            known[title] = read_table(io.StringIO(trained), decimal=".", dates="dmy", header=1)[
                title
            ]
    lines = ["name;n;a;b", *map(";".join, rows)]
    lines += draw(st.sampled_from([[], ["", "Source: our own survey"], ["Total;79800;;"]]))
    text = draw(st.sampled_from(["\n", "\r\n", "\r"])).join(lines)
    content = text.encode(draw(st.sampled_from(["utf-8", "utf-16", "cp1252"])))
    return content, schema_of(known)


@settings(max_examples=50)
@given(files())
def test_text_in_batches(file):
    whole, batched = whole_and_batched(*file, block=2500)
    assert batched == whole


@pytest.mark.parametrize("form", ["jsonl", "gzip", "parquet", "aligned", "quoted"])
def test_other_formats_in_batches(form):
    rows = [{"n": i, "x": 1.5 if i == 2400 else 1, "word": "a b"} for i in range(2500)]
    frame = pl.DataFrame(rows, infer_schema_length=None)
    if form == "parquet":
        frame.write_parquet(file := io.BytesIO())
        content = file.getvalue()
    elif form == "aligned":
        content = (
            "n  x  word\n" + "".join("{n}  {x}  {word}\n".format(**r) for r in rows)
        ).encode()
    elif form == "quoted":
        frame = frame.with_columns(word=pl.lit('a\n"b",\nc'))
        content = frame.write_csv().encode()
    else:
        content = "\n".join(map(json.dumps, rows)).encode()
        content = gzip.compress(content) if form == "gzip" else content
    whole, batched = whole_and_batched(content, schema_of({"x": [0.5]}), block=9000)
    assert batched == whole == (frame.schema, frame.rows())


def test_lines_are_counted_through_cells_of_several_lines(read):
    with pytest.raises(ValueError, match="'many' at line 5"):
        read('a,b\n"x\ny",1\nz,2\nw,many\nv,3\n')
