"""Time `Index` on tf-idf rows: beside sparse_dot_topn, and alone on large sets."""

import argparse
import re
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

from benchmarks import timing
from benchmarks.vectors_sets import wordnet
from nearkin import Index
from nearkin.search.runtime.threads import usable_threads

Rows = sparse.csr_array
TRIGRAMS = {"analyzer": "char_wb", "ngram_range": (3, 3)}
# For each word of a made-up row, how many there are to choose from.
NAME = (5000, 40_000)
RECORD = (5000, 40_000, 10_000, 40, 3000, 2000, 30)


@cache
def real(field: str, with_words: bool = False) -> Rows:
    texts = wordnet(field)[:55_000]
    rows = TfidfVectorizer(**TRIGRAMS).fit_transform(texts)
    if with_words:
        words = TfidfVectorizer(token_pattern=r"\S+").fit_transform(texts)
        rows = sparse.hstack([rows, words]) / 2**0.5
    return Rows(rows)


@cache
def made_up(n_rows: int, choices: tuple[int, ...]) -> Rows:
    """3-grams of rows of WordNet's words, each drawn from a list of its own by Zipf's law."""
    rng = np.random.default_rng(0)
    words = sorted({w for name in wordnet("name") for w in name.lower().split() if len(w) < 10})
    trigrams = CountVectorizer(**TRIGRAMS).fit_transform(words)
    ranks = (20 * (np.array(choices) / 20) ** rng.random((n_rows, len(choices)))).astype(int) - 20
    drawn = np.column_stack([rng.permutation(len(words))[column] for column in ranks.T])
    starts = np.arange(n_rows + 1) * len(choices)
    counts = Rows((np.ones(drawn.size), drawn.ravel(), starts), shape=(n_rows, len(words)))
    return Rows(TfidfTransformer().fit_transform(counts @ trigrams))


def beside_numbers(n_rows: int, n_numbers: int, spread: float) -> Rows:
    numbers = np.random.default_rng(0).normal(0, spread, (n_rows, n_numbers))
    return sparse.hstack([Rows(numbers), made_up(n_rows, NAME)], format="csr")


def _for_peer(rows: Rows) -> sparse.csr_matrix:
    """Its quickest types: float32, and the int32 that this constructor picks."""
    return sparse.csr_matrix((rows.data.astype(np.float32), rows.indices, rows.indptr), rows.shape)


def against_peer(
    make: Callable[[], Rows], n_queries: int, k: int, metric: str = "cosine", least: float = 0
) -> dict[str, float]:
    """Both find the k nearest of those with a cosine of at least `least`."""
    queries, points = make()[:n_queries], make()[n_queries:]
    limit = 1 - least if least else None
    ours = timing.best_time(lambda: Index(points, metric).search(queries, k, max_distance=limit))
    asked, rows = _for_peer(queries), _for_peer(points)
    top = partial(sp_matmul_topn, threshold=least or None, n_threads=usable_threads(None))
    theirs = timing.best_time(lambda: top(asked, rows.T.tocsr(), k, sort=True))
    return {"nearkin": ours, "sparse_dot_topn": theirs}


def on_its_own(make: Callable[[], Rows], metric: str, limit: float | None = None) -> str:
    """Every row's 5 neighbours, at the pace of a sample of 4,096 rows."""
    points = make()
    megabytes = timing.peak_megabytes(lambda: Index(points, metric))
    building = timing.time_once(lambda: Index(points, metric))
    index = Index(points, metric)
    sample = points[:4096]
    index.search(sample[:1], 1)
    seconds = timing.time_once(lambda: index.search(sample, 6, max_distance=limit))
    whole = seconds * points.shape[0] / sample.shape[0]
    return f"{timing.duration(building)} | {timing.duration(whole)} | {megabytes:,.0f} MB"


_names, _sentences = partial(real, "name"), partial(real, "gloss")
_two_lists = partial(made_up, 200_000, NAME)
COMPARED = {
    "Names, k = 10": partial(against_peer, _names, 5000, 10),
    "Names, k = 1": partial(against_peer, _names, 5000, 1),
    "Names, k = 10, Euclidean": partial(against_peer, _names, 5000, 10, "euclidean"),
    "Names with words, k = 10": partial(against_peer, partial(real, "name", True), 5000, 10),
    "Sentences, k = 10": partial(against_peer, _sentences, 5000, 10),
    "Sentences with words, k = 10": partial(against_peer, partial(real, "gloss", True), 5000, 10),
    "Two lists, k = 10": partial(against_peer, _two_lists, 100_000, 10),
    "Two lists, k = 1, cosine over 0.8": partial(against_peer, _two_lists, 100_000, 1, least=0.8),
}
_short, _long = partial(made_up, 1_000_000, NAME), partial(made_up, 1_000_000, RECORD)
LARGE = {
    "A million names": partial(on_its_own, _short, "cosine"),
    "A million names, within 0.2": partial(on_its_own, _short, "cosine", 0.2),
    "A million records": partial(on_its_own, _long, "cosine"),
    "A million records, within 0.4": partial(on_its_own, _long, "cosine", 0.4),
    "100,000 names beside 5 z-scores": partial(
        on_its_own, partial(beside_numbers, 100_000, 5, 1), "euclidean"
    ),
    "30,000 names beside 384 numbers": partial(
        on_its_own, partial(beside_numbers, 30_000, 384, 384**-0.5), "euclidean"
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time only the workloads it matches")
    pattern = re.compile(parser.parse_args().pattern)
    print(timing.table_head("Build plus search"))
    for name in filter(pattern.search, COMPARED):
        print(timing.table_row(name, COMPARED[name]()), flush=True)
    print("\n| Workload | Build | All rows, from a sample | Peak of the build |")
    print("| --- | --- | --- | --- |")
    for name in filter(pattern.search, LARGE):
        print(f"| {name} | {LARGE[name]()} |", flush=True)


if __name__ == "__main__":
    main()
