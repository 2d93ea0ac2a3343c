"""The searches that are timed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import shapes
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import local
from benchmarks.vectors_sets import wordnet

TABLES = (
    "large/bunny.csv",
    "large/casp.csv",
    "large/magic04.csv",
    "large/mnist_5k.csv.gz",
    "large/shuttle.csv",
    "large/skin.csv",
    "large/world_cities.csv",
    "tables/letter.csv",
)
LABELS = {"class", "letter", "y", "name", "country", "population", "column_785"}


@dataclass
class Workload:
    name: str
    make: Callable[[], tuple[Any, Any]]  # (points, queries); no queries means all rows.
    k: int = 10
    metric: str = "euclidean"
    options: dict[str, Any] = field(default_factory=dict)
    by_radius: bool = False  # The radius is then the median distance of the k-th neighbour.
    built: bool = False  # Only the search is timed.
    is_local: bool = False  # A clone lacks its data.


def drawn(
    shape: Callable[..., Any],
    n: int,
    d: int,
    m: int | None,
    dtype: str = "float64",
    shift: float = 0,
    **settings: Any,
) -> Workload:
    def make() -> tuple[Any, Any]:
        rng = np.random.default_rng(0)
        rows = shape(rng, n + (m or 0), d).astype(dtype)
        if m is None:
            return rows, None
        asked = np.zeros(n + m, bool)
        asked[rng.choice(n + m, m, replace=False)] = True
        return rows[~asked], rows[asked] + shift if shift else rows[asked]

    asking = "all rows" if m is None else f"{m:,} q"
    name = f"{shape.__name__.replace('_', ' ')} {n:,} x {d:,}, {asking}"
    notes = [dtype] * (dtype != "float64") + [f"queries shifted by {shift}"] * bool(shift)
    return _named(Workload(name, make, **settings), notes)


def _named(workload: Workload, notes: list[str]) -> Workload:
    notes = notes + [workload.metric] * (workload.metric != "euclidean")
    notes += [f"p={workload.options['p']}"] if "p" in workload.options else []
    notes += ["radius"] if workload.by_radius else [f"k={workload.k}"] * (workload.k != 10)
    workload.name = ", ".join([workload.name, *notes, *["built"] * workload.built])
    return workload


def globe(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return np.c_[np.arcsin(rng.uniform(-1, 1, n)), rng.uniform(-np.pi, np.pi, n)]


def bits(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return rng.integers(0, 2, (n, d))


def packed_bits(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    """The signs of vectors of few true dimensions, as quantised embeddings are. `d` is in bytes."""
    vectors = rng.standard_normal((n, 24), np.float32) @ rng.standard_normal(
        (24, 8 * d), np.float32
    )
    return np.packbits(vectors > 0, axis=1)


def packed_noise(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return rng.integers(0, 256, (n, d))


def categories(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return rng.integers(0, 5, (n, d))


def words(rng: np.random.Generator, n: int, d: int) -> Any:
    """Forty words a row by Zipf's law, weighted by their rarity."""
    columns = (d ** rng.random(40 * n)).astype(np.int32) - 1
    rows = sparse.csr_array(
        (np.log(columns + 2), (np.arange(40 * n, dtype=np.int32) // 40, columns)), shape=(n, d)
    )
    return rows / np.sqrt((rows * rows).sum(1))[:, None] @ sparse.eye_array(d, format="csr")


def _read(path: Path, form: str) -> tuple[np.ndarray, None]:
    table = pl.read_csv(path, has_header="mnist" not in path.name, infer_schema_length=None)
    rows = table.drop(LABELS, strict=False).to_numpy(order="c").astype(float)
    if form == "standardised":
        rows = (rows - rows.mean(0)) / np.where(rows.std(0) > 0, rows.std(0), 1)
    return np.radians(rows) if form == "radians" else rows, None


def real() -> Iterator[Workload]:
    for path in (local.DATA / file for file in TABLES if local.has(file)):
        name = path.name.split(".")[0]
        for form in ("raw", "standardised"):
            yield Workload(f"{name}, {form}, all rows", partial(_read, path, form), is_local=True)
        if name in ("bunny", "world_cities"):
            yield Workload(
                f"{name}, raw, all rows, k=1", partial(_read, path, "raw"), k=1, is_local=True
            )
        if name == "world_cities":
            radians = partial(_read, path, "radians")
            yield Workload(
                f"{name}, all rows, haversine", radians, metric="haversine", is_local=True
            )


def _trigrams(field: str) -> tuple[Any, Any]:
    vectoriser = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3))
    rows = sparse.csr_array(vectoriser.fit_transform(wordnet(field)[:55_000]))
    return rows[5000:], rows[:5000]


def texts() -> Iterator[Workload]:
    for part, kind in (("name", "names"), ("gloss", "sentences")):
        name = f"3-grams of 50,000 {kind}, 5,000 q, cosine"
        yield Workload(name, partial(_trigrams, part), metric="cosine")


def workloads() -> Iterator[Workload]:
    normal = partial(drawn, shapes.normal)
    for n, d, m in [
        (200_000, 2, 200_000), (2_000_000, 3, 200_000), (1_000_000, 3, None), (200_000, 5, 50_000),
        (100_000, 8, 10_000), (100_000, 16, 10_000), (100_000, 26, 10_000), (100_000, 64, 5000),
        (20_000, 26, None), (2_000_000, 32, 500), (1000, 3, 1000), (1000, 32, 1000),
    ]:  # fmt: skip
        yield normal(n, d, m)
    for n, d, m in [
        (1_000_000, 3, 1_000_000),
        (100_000, 128, 5000),
        (50_000, 384, 3000),
        (30_000, 1024, 2000),
    ]:
        yield normal(n, d, m, "float32")
    for k in (1, 100, 1000):
        yield normal(200_000, 3, 200_000 // max(1, k // 10), k=k)
        yield normal(100_000, 26, 5000, k=k)
        yield normal(100_000, 128, 2000, "float32", k=k)
    for shape in shapes.EVERYDAY[1:]:
        for n, d, m in [(200_000, 3, 50_000), (50_000, 16, 10_000), (50_000, 96, 5000)]:
            yield drawn(shape, n, d, m)
    for d in (3, 26):
        yield normal(100_000, d, 10_000, shift=5)
        yield normal(100_000, d, 100_000 if d == 3 else 10_000, k=30, by_radius=True)
    for d in (3, 26, 128):
        for m in (1, 16):
            yield normal(100_000, d, m, "float32", built=True)
    yield normal(1000, 8, 1, built=True)
    for metric in ("manhattan", "chebyshev", "cosine", "dot"):
        for n, d, m in [(100_000, 4, 50_000), (50_000, 26, 3000), (50_000, 256, 1000)]:
            yield normal(n, d, m, "float32", metric=metric)
    scales = np.linspace(0.5, 2, 16)
    for metric, options in [
        ("correlation", {}), ("seuclidean", {"V": scales}), ("minkowski", {"p": 2, "w": scales}),
        ("minkowski", {"p": 3}), ("mahalanobis", {"VI": np.diag(scales) + 0.2}), ("canberra", {}),
    ]:  # fmt: skip
        yield normal(20_000, 16, 2000, metric=metric, options=options)
    yield drawn(globe, 100_000, 2, 20_000, metric="haversine")
    yield drawn(categories, 30_000, 32, 2000, "uint8", metric="hamming")
    yield drawn(bits, 100_000, 256, 2000, "uint8", metric="hamming")
    packed = partial(drawn, dtype="uint8", metric="hamming", options={"packed": True})
    for n, d, m in [(500_000, 8, 2000), (100_000, 32, 2000), (50_000, 128, 2000)]:
        yield packed(packed_noise, n, d, m)
        yield packed(packed_bits, n, d, m)
    yield packed(packed_bits, 100_000, 32, 2000, k=100)
    yield packed(packed_bits, 100_000, 32, 1, built=True)
    yield drawn(bits, 20_000, 64, 1000, "uint8", metric="jaccard")
    for metric in ("cosine", "euclidean", "manhattan"):
        yield drawn(words, 30_000, 50_000, 1000, metric=metric)
    yield from real()
    yield from texts()
