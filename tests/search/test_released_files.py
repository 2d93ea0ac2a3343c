"""Indexes that release 0.1.0 saved, on a CPU with AVX-512 VNNI, and the answers that it gave."""

import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearkin
from nearkin.archive.container import read_archive
from nearkin.search.kernels.simd.byte_math import INSTRUCTION_SET
from nearkin.search.storage.cache import CACHE_LAYOUT

FORMAT_1 = Path(__file__).parent / "format_1"
ANSWERS = json.loads((FORMAT_1 / "answers.json").read_text())
# Between them, these use every filter. Their settings and codes need no library's mathematics.
EVERY_FILTER = [
    "float16",
    "float32",
    "dot",
    "int8_manhattan",
    "uint8_chebyshev",
    "nan_euclidean",
    "hamming",
    "hamming_bits",
    "cosine",
    "seuclidean",
    "mixed",
    "jaccard",
]
# Never edit an entry. Raise CACHE_LAYOUT, and add the new layout's digests.
LAYOUT_DIGESTS = {
    (1, "avx512-vnni"): "43a96eb167916f84",
    (1, "avx2"): "b820134dfba48802",
    (1, "portable"): "b820134dfba48802",
}


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("name", ANSWERS)
def test_each_kind_of_index_answers_as_it_did(name, mmap):
    recorded = ANSWERS[name]
    index = nearkin.load(FORMAT_1 / f"{name}.nearkin", mmap=mmap)
    assert (index.metric, len(index)) == (recorded["metric"], recorded["size"])
    assert index.points.dtype == recorded["dtype"]
    if len(index):
        distances, rows = index.search(recorded["queries"], 4)
        assert rows.tolist() == recorded["rows"]
        # Only sin, cos and pow may differ between machines.
        tolerance = 1e-14 if name in ("haversine", "minkowski") else 0
        assert_allclose(distances, recorded["distances"], rtol=tolerance)
    assert index.add(recorded["queries"][0]).tolist() == [recorded["next_row"]]


def test_a_pickled_index_answers_as_it_did():
    index = pickle.loads((FORMAT_1 / "manhattan.pickle").read_bytes())
    distances, rows = index.search([[0, 0]], 3)
    assert (rows.tolist(), len(index)) == ([[0, 5, 1]], 11)
    assert_allclose(distances, [[0.26, 0.66, 0.74]])


@pytest.mark.parametrize("name", EVERY_FILTER)
def test_a_released_cache_is_used_exactly_where_it_fits(name, caplog):
    nearkin.load(FORMAT_1 / f"{name}.nearkin", mmap=True)
    fits = (CACHE_LAYOUT, INSTRUCTION_SET) == (1, "avx512-vnni")
    assert ("indexed again" not in caplog.text) == fits


def test_the_cache_changes_only_with_its_layout_number(tmp_path):
    digest = hashlib.sha256()
    for name in EVERY_FILTER:
        old = nearkin.load(FORMAT_1 / f"{name}.nearkin")
        nearkin.Index(old.points, old.metric, **old.options).save(tmp_path / name)
        (part,) = read_archive(tmp_path / name).content["parts"]
        for field, value in sorted(part["cache"].items()):
            stored = value.tobytes() if isinstance(value, np.ndarray) else str(value).encode()
            digest.update(field.encode() + stored)
    assert digest.hexdigest()[:16] == LAYOUT_DIGESTS[CACHE_LAYOUT, INSTRUCTION_SET]
