"""What an index knows about its rows: ids, column names, their type, and earlier lengths."""

import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

import nearkin
from nearkin import Index
from nearkin.search import ids as ids_module

ROWS = np.random.default_rng(0).normal(size=(300, 3))


def copies(index, path):
    """The index, and what each way of storing it makes of it."""
    index.save(path)
    return (
        index,
        nearkin.load(path),
        nearkin.load(path, mmap=True),
        pickle.loads(pickle.dumps(index)),
    )


@settings(max_examples=25)
@given(
    st.one_of(
        st.lists(st.text(st.characters()), min_size=3, unique=True),
        st.lists(st.integers(-(2**63), 2**63 - 1), min_size=3, unique=True),
        st.lists(st.integers(0, 2**64 - 2), min_size=2, unique=True).map(lambda x: [2**64 - 1, *x]),
    )
)
def test_any_ids_come_back_as_they_were(tmp_path_factory, ids):
    index = Index([[0], [1]], ids=ids[:2])
    index.add(np.zeros((len(ids) - 2, 1)), ids=ids[2:])
    for one in copies(index, tmp_path_factory.mktemp("ids") / "index"):
        assert one.ids_of(one.rows).tolist() == ids
        assert one.rows_of(ids[::-1]).tolist() == list(range(len(ids)))[::-1]
        assert (one.ids_of(2), one.rows_of(ids[2])) == (ids[2], 2)
        assert one.ids_of([[1, -1]]).tolist() == [[ids[1], None]]


@pytest.mark.parametrize("form", [np.array, pd.Series, pd.Index, pl.Series, pa.array, tuple])
@pytest.mark.parametrize("ids", [[7, -1, 3], ["b", "", "a"]])
def test_ids_in_any_container_and_in_a_file_built_in_parts(tmp_path, monkeypatch, form, ids):
    monkeypatch.setattr("nearkin.search.storage.file._PART_BYTES", 100)
    index = Index(ROWS[:3], ids=form(ids), path=tmp_path / "index")
    assert index.ids_of([2, 0, 1]).tolist() == [ids[2], ids[0], ids[1]]
    assert index.rows_of(form(ids)).tolist() == [0, 1, 2]


def test_texts_with_one_hash_are_told_apart(monkeypatch):
    monkeypatch.setattr(ids_module, "hash", len, raising=False)
    index = Index(ROWS[:4], ids=["ab", "c", "de", "fg"])
    index.add(ROWS[:1], ids=["hi"])
    assert index.rows_of(["de", "ab", "hi", "c"]).tolist() == [2, 0, 4, 1]
    with pytest.raises(ValueError, match="'zz'"):
        index.rows_of(["zz"])


def test_the_id_of_a_removed_row_can_be_read_and_used_again_but_is_not_saved(tmp_path):
    index = Index(ROWS[:3], ids=["kept", "replaced", "confidential"])
    index.remove(index.rows_of(["replaced", "confidential"]))
    index.add(ROWS[3], ids="replaced")
    assert index.ids_of([1, 2, 3]).tolist() == ["replaced", "confidential", "replaced"]
    for one in copies(index, tmp_path / "index"):
        assert one.rows_of("replaced") == 3
        with pytest.raises(ValueError, match="'confidential'"):
            one.rows_of("confidential")
    assert b"confidential" not in (tmp_path / "index").read_bytes() + pickle.dumps(index)


def test_answers_can_be_named_and_masks_used_while_other_threads_change_the_rows():
    index, wrong = Index(np.empty((0, 1)), ids=[]), []
    index.add([[0]], ids=[0])

    def change(first):
        for value in range(first, 400, 2):
            (row,) = index.add([value], ids=[value])
            if value % 3 == 0:
                index.remove(row)

    writers = [threading.Thread(target=change, args=[first]) for first in (1, 2)]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        mask = np.ones(index.rows[-1] + 1, bool)
        distances, rows = index.search([1000], 5, max_distance=np.inf, allowed=mask)
        found = rows >= 0
        wrong += [
            rows.max() >= len(mask),
            (index.ids_of(rows[found]) != 1000 - distances[found]).any(),
        ]
    assert not any(wrong)
    assert_array_equal(index.ids_of(index.rows), index.points.ravel())


def test_a_mask_or_labels_from_before_an_add_leave_the_new_rows_out():
    index = Index([[5], [6], [7], [8]])
    index.remove([0])
    index.add([[0], [1]])
    assert index.search([0], allowed=[True, False, True, True])[1].item() == 2
    assert index.search([0], groups=[1, 1, 0, 0], query_groups=[0], same_group=True)[1].item() == 2
    assert index.search([0], groups=list("aabb"), query_groups=["a"])[1].item() == 2
    with pytest.raises(ValueError, match="removed rows included"):
        index.search([0], allowed=np.ones(len(index), bool))


@pytest.mark.parametrize("empty", [np.empty((0, 3), "f2"), sparse.csr_array((0, 3))])
def test_an_index_that_starts_empty(tmp_path, empty):
    for index in copies(Index(empty, "cosine"), tmp_path / "index"):
        assert (len(index), index.points.shape, index.within(ROWS).shape) == (0, (0, 3), (300, 0))
        assert index.add([[1, 0, 0], [0, 1, 0]], ids=["x", "y"]).tolist() == [0, 1]
        assert index.ids_of(index.search([1, 9, 0])[1]).tolist() == [["y"]]
        assert index.points.dtype == empty.dtype
    assert len(Index(np.empty((0, 3)), path=tmp_path / "other")) == 0


def test_get_keeps_the_shape_of_the_rows():
    index = Index(ROWS)
    index.remove(np.arange(0, 300, 2))
    rows = index.search(ROWS[:7], 4)[1]
    assert_array_equal(index.get(rows), ROWS[rows])
    assert_array_equal(index.get(5), ROWS[5])
    assert index.get([]).shape == (0, 3)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_match_by_name(tmp_path, frame):
    x, y, z = ROWS.T
    shuffled = frame({"z": z, "note": ["text"] * 300, "x": x, "y": y})
    for index in copies(Index(frame({"x": x, "y": y, "z": z})), tmp_path / "index"):
        assert index.search(shuffled)[1].ravel().tolist() == list(range(300))
        assert index.count(shuffled, 0).tolist() == [1] * 300
        assert index.search(pd.Series(ROWS[4, ::-1], list("zyx")))[1].item() == 4
        for nameless in (ROWS, pd.DataFrame(ROWS), pl.DataFrame(ROWS)):
            assert not index.search(nameless)[0].any()
        with pytest.raises(ValueError, match="queries has no column 'y'"):
            index.search(frame({"x": x, "Y": y, "z": z}))
    assert_array_equal(index.get(index.add(shuffled)), ROWS)
    assert not nearkin.distances(frame({"x": x, "y": y, "z": z}), shuffled).diagonal().any()


@pytest.mark.parametrize(
    "column",
    [
        lambda rows: pd.Series(list(rows)),
        lambda rows: pd.DataFrame({"embedding": list(rows)}),
        lambda rows: pl.Series(list(rows)).cast(pl.List(pl.Float32)),
        lambda rows: pl.Series(rows),
        lambda rows: pl.DataFrame({"embedding": rows}),
        lambda rows: pa.array(list(rows)),
        lambda rows: pa.table({"embedding": list(rows)}),
    ],
)
def test_rows_as_a_column_of_arrays(column):
    rows = ROWS.astype("f4")
    index = Index(column(rows[:299]))
    index.add(column(rows[299:]))
    assert_array_equal(index.points, rows, strict=True)
    assert index.search(column(rows[5:8]))[1].ravel().tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    ("start", "new", "stored"),
    [
        ("f2", [[0.1]], "f2"), ("f4", [[0.1]], "f4"), ("u1", [[255]], "u1"), ("u1", [[0.5]], "f8"),
        ("i1", [[200]], "f8"), ("f2", np.array([[0.5]]), "f2"), ("f2", np.array([[0.1]]), "f8"),
    ],
)  # fmt: skip
def test_only_values_that_need_it_widen_an_index(start, new, stored):
    index = Index(np.zeros((2, 1), start))
    index.add(new)
    assert_array_equal(index.points[2:], np.array(new, stored), strict=True)


def test_types_that_only_a_third_one_holds(tmp_path):
    index = Index(np.full((400, 9), 200, "u1"))
    index.add(np.full((1, 9), 100, "u1"))
    index.add(np.full((1, 9), -100, "i1"))
    for one in copies(index, tmp_path / "index"):
        assert one.get([0, 400, 401])[:, 0].tolist() == [200, 100, -100]
        assert one.points.dtype == "f4"


def test_an_empty_array_says_how_lists_are_rounded(tmp_path):
    index = Index(np.empty((0, 1)))
    index.add(np.zeros((1, 1), "f4"))
    assert index.points.dtype == "f4"
    for one in copies(index, tmp_path / "index"):
        assert one.get(one.add([0.1])).item() == 0.1


def test_options_show_in_the_repr():
    assert repr(Index([[0, 0]], p=1, w=[1, 2])).endswith("metric='euclidean', p=1, w=[...]>")
    assert repr(Index([[0]], recall=0.9)).endswith("columns, metric='euclidean', recall=0.9>")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.add([[1], [2]], ids=["c", "a"]), "Row 0 has the id 'a' already"),
        (lambda index: index.add([[1], [2]], ids=["c", "c"]), "'c' twice"),
        (lambda index: index.add([[1], [2]], ids=["c"]), "each of the 2 rows"),
        (lambda index: index.add([[1], [2]], ids=["c", 1]), "int and str"),
        (lambda index: index.add([[1]], ids=[None]), "none missing"),
        (lambda index: index.add([[1]], ids=[1]), "the index's are text"),
        (lambda index: index.add([[1]]), "need them too"),
        (lambda index: index.add([[np.nan]], ids=["c"]), "NaN"),
        (lambda index: index.add([[1e6]], ids=["c"]), "beyond the index's type, float16"),
        (lambda index: index.rows_of(["b"]), "No row in the index has the id 'b'"),
        (lambda index: index.ids_of([2]), "Row 2 was never"),
        (lambda index: index.ids_of([-2]), "Row -2 was never"),
        (lambda index: index.get([1]), "Row 1 was removed"),
        (lambda index: index.get([0, -1]), "empty place"),
        (lambda index: Index([[1]], ids=[1.0]), "type float"),
        (lambda index: Index([[1]], ids=np.ma.masked_all(1, int)), "none missing"),
        (lambda index: Index([[1]], ids=[True]), "type bool"),
        (lambda index: Index([[1]], ids=[2**64]), "or as text"),
        (lambda index: Index([[1]], ids=[1]).add([1], ids=[2**63]), "does not fit int64"),
        (lambda index: Index([[1]]).add([1], ids=[1]), "have no ids"),
        (lambda index: Index([[1]]).ids_of([0]), "have no ids"),
        (lambda index: Index(pd.Series([[1, 2], [3]])), "equal length"),
        (lambda index: Index(pd.Series([[1, 2], None])), "equal length"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(call, message):
    index = Index(np.zeros((2, 1), "f2"), ids=["a", "b"])
    index.remove(1)
    with pytest.raises(ValueError, match=message):
        call(index)
    assert index.add([4], ids=["c"]).tolist() == [2]
    assert index.ids_of(index.rows).tolist() == ["a", "c"]
