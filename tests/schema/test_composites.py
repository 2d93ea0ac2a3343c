"""Words, tags and embeddings: how they are recognised, and how they travel in the matrix."""

import io
import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.schema.choosing import assign_roles
from nearkin.schema.composites import stacked, with_cells_of
from nearkin.schema.matrix import MatrixColumns, fitted_schema, to_matrix
from nearkin.schema.recognition import composite_kind
from nearkin.schema.roles import Roles, Selection
from nearkin.schema.table import as_table
from nearkin.table_io.options import ReadOptions
from nearkin.table_io.reading import load_table
from nearkin.text import MAX_CELL_LENGTH

GENRES = [["Comedy", "Family"], ["Crime", "Drama", "War"], ["Drama"], ["Family", "War"]]
GENRES += [["War", "Comedy"], ["Drama", "Comedy"], ["Crime"]]
JOBS = [
    f"{rank} {field} {job}"
    for rank, field, job in product(
        ["Junior", "Senior", "Chief"],
        ["tax", "fire", "road", "park"],
        ["clerk", "aide", "officer", "agent"],
    )
]
PEOPLE = {
    "code": ["a1f3", "9bc2", "77de", "0a0b"],
    "player": ["Sam James", "Tom James", "Ola Berg", "Uma Rao"],
    "nick": ["Sammy", "Tee", "Ola", "Umi"],
    "notes": ["left handed", "often late", "fast and tall", "new this year"],
    "points": [30.5, 27.0, 29.5, 3.0],
}


def roles_of(table, purpose, **selection):
    table = as_table(table)
    return assign_roles(table.frame, Selection(**selection), schema=table.schema, purpose=purpose)


def fitted(cells, role):
    table = as_table({"x": cells})
    roles = Roles(**{role: ["x"]})
    schema = fitted_schema(table.schema, table.frame, roles)

    def read(new):
        return to_matrix(as_table({"x": new}, lambda _: ()).frame, schema, roles)

    return read, MatrixColumns.of(schema, roles).composites[0]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        *(([sign.join(tags) for tags in GENRES], "tags") for sign in ("|", "; ", ", ", "/", "、")),
        ([str(tags) for tags in GENRES], "tags"),
        (GENRES, "tags"),
        ([[1, 2], [2], [7, 1, 9]], "tags"),
        (["[1, 2]", "[2]", "[7, 1, 9]"], "tags"),
        ([[1.5, 2], None, [0, 1]], "embedding"),
        (["[1.5, 2e-3]", "[ 0.  -1.5]"], "embedding"),
        ([[1.5, 2], [0.5]], None),
        (["[0, 10]", "[10, 20]"] * 3, None),
        (["[no reply]", "[removed]"] * 3, None),
        (JOBS * 5, "words"),
        (JOBS[:30] * 5, None),
        (["my card was stolen", "the app will not open", None, None], "words"),
        (["我的银行卡被偷了", "应用程序打不开", "贷款利率太高"], "words"),
        (["บัตรของฉันถูกขโมย", "แอปเปิดไม่ได้"], "words"),
        (["मेरा कार्ड चोरी हो गया", "ऐप नहीं खुल रहा"], "words"),
        (["Rao, Uma", "Berg, Ola", "Rao, Sam", "Berg, Uma"], "words"),
        (["Leeds, UK", "York, UK", "Ulm, Germany", "Gera, Germany"] * 9, None),
        (["Married, present", "Married, absent", "Single", "Widowed"] * 9, None),
        ([f"{n * 7919**5:x}" for n in range(1, 60)], None),
        ([f"LS{n} {n % 9}AB" for n in range(60)], None),
        ([f"https://example.org/{job.replace(' ', '/')}" for job in JOBS], None),
    ],
)
def test_a_kind_is_recognised_from_the_cells(cells, kind):
    assert composite_kind(as_table({"x": cells}).frame["x"]) == kind


@pytest.mark.parametrize(
    ("purpose", "selection", "words"),
    [
        ("likeness", {}, ["notes"]),
        ("likeness", {"id": "code"}, ["notes"]),
        ("likeness", {"id": "nick"}, ["player", "notes"]),
        ("likeness", {"columns": ["player", "code"]}, ["player"]),
        ("likeness", {"ignore": ["notes", "points"]}, ["player", "nick"]),
        ("prediction", {}, ["player", "notes"]),
    ],
)
def test_the_purpose_decides_whether_names_are_measured(purpose, selection, words):
    assert roles_of(PEOPLE, purpose, **selection).words == words


def test_the_name_need_not_come_first():
    table = {"quirk": PEOPLE["notes"], "player": PEOPLE["player"]}
    assert roles_of(table, "likeness").words == ["quirk"]


def test_what_was_recognised_is_said_and_can_be_overridden(caplog):
    assert roles_of({"job": JOBS * 2, "genres": GENRES[:6] * 16}, "likeness").tags == ["genres"]
    assert "Measured 'job' as words; 'genres' as tags." in caplog.text
    file = io.StringIO("a,b,c\n" + "red fox,x y,1.5\nred hen,y z,2\n" * 3)
    roles = roles_of(load_table(file, ReadOptions(types={"a": "words", "b": "tags"})), "likeness")
    assert (roles.words, roles.tags, roles.numbers) == (["a"], ["b"], ["c"])


@pytest.mark.parametrize(
    "form",
    [
        lambda vectors: pd.DataFrame({"x": list(vectors)}),
        lambda vectors: pd.DataFrame({"x": vectors.tolist()}),
        lambda vectors: pl.DataFrame({"x": vectors}),
        lambda vectors: pa.table({"x": vectors.tolist()}),
        lambda vectors: {"x": vectors},
        lambda vectors: {"x": [str(vector) for vector in vectors.tolist()]},
    ],
)
def test_embeddings_come_back_from_the_matrix(form):
    vectors = np.random.default_rng(0).normal(size=(6, 3))
    table = as_table(form(vectors))
    assert roles_of(table, "likeness").used == ["x"]
    read, composite = fitted(table.frame["x"][:4], "embeddings")
    np.testing.assert_array_equal(composite.cells(read(table.frame["x"]), 0), vectors)


def test_faulty_embeddings_are_gaps_or_errors():
    read, _ = fitted([[1.0, 2.0], [3.0, 4.0]], "embeddings")
    assert np.isnan(read([[], None, [1.0, np.nan], [3, 4]])[:, 0]).tolist() == [1, 1, 1, 0]
    with pytest.raises(ValueError, match="embeddings of 2 numbers, but row 1 has 3"):
        read([[1.0, 2.0], [1.0, 2.0, 3.0]])
    with pytest.raises(ValueError, match="infinite"):
        read([[1.0, np.inf]])
    with pytest.raises(ValueError, match="lists of numbers"):
        read(["one, two"])


def test_objects_are_left_out_whatever_is_stated():
    table = as_table({"x": [{"a": 1}, {"a": 2}], "y": [0.5, 1]}, types={"x": "tags"})
    assert roles_of(table, "likeness").used == ["y"]


def test_tags_are_the_same_in_any_order_and_form():
    read, composite = fitted(["War;Drama", "Crime;War"], "tags")
    forms = [["Drama; War;"], [["War", "Drama"]], ["['Drama', 'War']"], [{"Drama", "War"}]]
    forms += [['["W\\u0061r", "Drama"]'], ["['War' 'Drama']"], ["{War,Drama}"]]
    assert [read(form)[0, 0] for form in forms] == [1] * 7
    assert composite.cells(read([["Noir"], [], None]), 0).to_list() == [["Noir"], None, None]


def test_a_job_title_is_matched_as_a_label_too():
    read, composite = fitted(["fire chief", "tax clerk"], "words")
    matrix = read([" Tax Clerk", "tax aide", "n/a", " "])
    assert composite.categories(matrix, 0).tolist() == [1, 2, 3, 3]


def test_only_the_start_of_a_long_cell_is_kept(caplog):
    read, composite = fitted(["so long " * MAX_CELL_LENGTH, "short one"], "words")
    assert "first 20,000 characters of 1 cell" in caplog.text
    assert len(composite.cells(read(["too long " * MAX_CELL_LENGTH]), 0)[0]) == MAX_CELL_LENGTH


CELLS = st.lists(st.sampled_from([None, "a b", "b c", "é d", "c d", "猫 犬"]), min_size=1)


@given(CELLS, CELLS)
def test_new_cells_travel_with_their_rows(first, second):
    read, composite = fitted(["a b", "c d"], "words")
    matrix = pickle.loads(pickle.dumps(stacked([read(first), read(second)], [composite], 0)))
    backwards = np.arange(len(matrix))[::-1]
    assert composite.cells(matrix[backwards].copy(), 0).to_list() == (first + second)[::-1]
    assert composite.cells(with_cells_of(matrix + 0, matrix), 0).to_list() == first + second
