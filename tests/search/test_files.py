"""An index in a file: saved, mapped, built in parts, and damaged."""

import re
import shutil
from pathlib import Path

import naive
import numpy as np
import pytest
import safetensors.numpy
import shapes
from checks import assert_same, pairs_of
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin
from nearkin import Index
from nearkin.archive.container import read_archive, write_archive
from nearkin.search.segments import snapshot
from nearkin.search.storage import cache
from nearkin.search.storage import file as storage

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows.nearkin"


def forbid_building(monkeypatch):
    monkeypatch.setattr("nearkin.search.engines.cpu.pack", None)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    ("metric", "width", "options"),
    [
        ("euclidean", 3, {}),
        ("cosine", 40, {}),
        ("minkowski", 6, {"p": 1, "w": [1, 2, 3, 0, 5, 6]}),
        ("minkowski", 6, {"p": np.inf}),
        ("mahalanobis", 5, {"VI": np.eye(5) + 0.1}),
        ("hamming", 9, {}),
    ],
)
def test_a_loaded_index_answers_alike_without_building(
    path, monkeypatch, metric, width, options, mmap
):
    rows = shapes.duplicates(np.random.default_rng(0), 4000, width).astype(np.float32)
    index = Index(rows, metric, **options)
    index.save(path)
    forbid_building(monkeypatch)
    loaded = nearkin.load(path, mmap=mmap)
    assert (loaded.metric, loaded.points.dtype) == (metric, np.float32)
    assert_same(loaded.search(rows[:50] + 0.1, 7), index.search(rows[:50] + 0.1, 7))
    assert_same(loaded.search(k=3), index.search(k=3))


@pytest.mark.parametrize("mmap", [False, True])
def test_a_cache_from_elsewhere_is_never_read(path, mmap, caplog):
    rows = shapes.duplicates(np.random.default_rng(1), 3000, 7)
    index = Index(rows)
    index.save(path)
    _, content, _ = read_archive(path)
    content["cache_tag"], content["parts"][0]["cache"] = "another release", {"new": np.ones(3)}
    write_archive(path, "Index", content)
    before = path.read_bytes()
    loaded = nearkin.load(path, mmap=mmap)
    assert_same(loaded.search(k=4), index.search(k=4))
    assert loaded._snapshot.segments[0].mapped == mmap
    assert path.read_bytes() == before
    assert [f"save({str(path)!r})" in said for said in caplog.messages] == [True] * mmap
    loaded.save(path)  # The remedy works.
    caplog.clear()
    assert_same(nearkin.load(path, mmap=True).search(k=4), index.search(k=4))
    assert not caplog.messages


def test_a_cache_of_another_layout_is_built_again(path, monkeypatch, caplog):
    Index(np.eye(3)).save(path)
    monkeypatch.setattr(cache, "CACHE_LAYOUT", cache.CACHE_LAYOUT + 1)
    assert nearkin.load(path, mmap=True).search([0, 1, 0])[1].tolist() == [[1]]
    assert "indexed again" in caplog.text


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_files_of_format_1_open(name, mmap):
    points = np.arange(120).reshape(40, 3) * 7 % 5
    rows = np.flatnonzero(np.arange(40) % 7 != 2)
    index = nearkin.load(FORMAT_1 / f"{name}.nearkin", mmap=mmap)
    options = {"w": np.array([1, 2, 4])} if name == "dense" else {}
    matrix = naive.distances(points[:9], points[rows], "minkowski", p=1, **options)
    distances, places = naive.nearest(matrix, 12)
    assert_same(index.search(points[:9], 12), (distances, rows[places]))
    assert index.add(points[:1]).tolist() == [40]


def test_the_library_reads_the_file_and_removed_rows_are_not_in_it(path):
    index = Index(np.r_[np.zeros((500, 2)), [[1234.5678, 8765.4321]]])
    index.remove(500)
    index.save(path)
    assert np.float64(1234.5678).tobytes() not in path.read_bytes()
    assert (500, 2) in [array.shape for array in safetensors.numpy.load_file(path).values()]


@pytest.mark.parametrize("layout", ["f4", "i4", "fortran"])
def test_building_in_parts_from_a_mapped_array(path, tmp_path, monkeypatch, layout):
    monkeypatch.setattr(storage, "_PART_BYTES", 100_000)
    monkeypatch.setattr(snapshot, "_MOST_MAPPED_VALUES", 0)
    rows = shapes.whole_numbers(np.random.default_rng(2), 5000, 6)
    np.save(
        tmp_path / "rows.npy",
        np.asfortranarray(rows) if layout == "fortran" else rows.astype(layout),
    )
    index, plain = Index(np.load(tmp_path / "rows.npy", mmap_mode="r"), path=path), Index(rows)
    assert_same(index.search(k=3), plain.search(k=3))
    assert pairs_of(index.within(rows[:20], 1.5)) == pairs_of(plain.within(rows[:20], 1.5))
    for one in (index, plain):
        one.add(rows[:9])
        one.remove(range(0, 4000, 2))
    assert_same(index.search(rows[:99], 200), plain.search(rows[:99], 200))
    assert sum(segment.mapped for segment in index._snapshot.segments) > 3
    assert len(nearkin.load(path)) == 5000  # Changes stay out of the file until they are saved.
    index.save(path)
    for one in (index, nearkin.load(path, mmap=True)):
        assert_same(one.search(k=2), plain.search(k=2))


def test_a_failed_build_keeps_the_old_file_and_the_source_is_never_replaced(
    path, tmp_path, monkeypatch
):
    monkeypatch.setattr(storage, "_PART_BYTES", 10_000)
    path.write_bytes(b"old")
    rows = np.zeros((2000, 2))
    rows[1500, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in row 1500, column 1"):
        Index(rows, path=path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [(path.name, b"old")]
    np.save(source := tmp_path / "rows.npy", rows[:9])
    with pytest.raises(ValueError, match="would be lost"):
        Index(np.load(source, mmap_mode="r")[2:], path=source)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    rows = shapes.duplicates(np.random.default_rng(3), 1500, 6)
    rows[::2] = np.random.default_rng(4).normal(size=(750, 6))
    index = Index(rows.astype(np.float32))
    index.remove([5, 6])
    index.save(path := tmp_path_factory.mktemp("saved") / "rows.nearkin")
    return path


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("keep", [0, 5, 100, 0.5, -1])
def test_a_truncated_file_is_refused(saved, path, keep, mmap):
    whole = saved.read_bytes()
    path.write_bytes(whole[: len(whole) // 2 if keep == 0.5 else keep])
    with pytest.raises(ValueError, match="is damaged"):
        nearkin.load(path, mmap=mmap)


def test_the_checksum_covers_rows_and_cache(saved, path):
    whole = saved.read_bytes()
    start = 8 + int.from_bytes(whole[:8], "little")
    for at in range(start, len(whole), 997):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(ValueError, match="checksum"):
            nearkin.load(path)


def use(index):
    """Every row number that comes out is one of the index's."""
    queries = np.random.default_rng(5).normal(size=(20, 6))
    for rows in (
        index.search(queries, 3)[1],
        index.search(queries, 120)[1],
        index.search(k=2)[1],
        index.within(queries, 2).indices,
    ):
        assert np.isin(rows, index.rows).all()


@settings(max_examples=250)
@given(data=st.data(), mmap=st.booleans())
def test_an_altered_file_with_a_right_checksum_is_refused_or_harmless(saved, data, mmap):
    _, content, _ = read_archive(saved)
    part = content["parts"][0]
    places = [(home, key) for home in (content, part, part["cache"]) for key in home]
    home, key = data.draw(st.sampled_from(places))
    value = home[key]
    if isinstance(value, np.ndarray) and data.draw(st.integers(0, 4)):
        words = value.ravel().view(np.int32)
        at = data.draw(st.integers(0, len(words) - 1))
        news = [-1, 0, 1, 2, 1497, 1498, 2**31 - 1, -(2**31), int(words[at]) ^ 1, 0x7FF80000]
        words[at : at + data.draw(st.sampled_from([1, 1, 999]))] = data.draw(st.sampled_from(news))
    elif isinstance(value, np.ndarray):
        shapes = [
            value[:-1],
            value[:0],
            value.astype(np.int16),
            value[None],
            np.r_[value, value],
            3,
        ]
        home[key] = data.draw(st.sampled_from(shapes))
    else:
        home[key] = data.draw(
            st.sampled_from([None, -1, 0, 7, 2**70, np.nan, "Bits", [], {}, True])
        )
    write_archive(altered := saved.with_name("altered.nearkin"), "Index", content)
    try:
        use(nearkin.load(altered, mmap=mmap))
    except ValueError as error:
        assert re.search("damaged|than the 0 rows|contains (NaN|infinity)", str(error))


def test_a_mapped_file_may_be_replaced_while_in_use(saved, path):
    shutil.copy(saved, path)
    index = nearkin.load(path, mmap=True)
    Index([[1.0]]).save(path)
    assert_same(index.search(k=2), nearkin.load(saved).search(k=2))
