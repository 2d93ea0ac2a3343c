"""Sets of real vectors, each fetched or made once and then kept in the user's cache folder.

Fetching needs apt-get for Debian's packages, and micromamba for the word vectors.
"""

import gzip
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.fetching import cached, debian_package

_SENTENCE_MODEL = "Xenova/all-MiniLM-L6-v2"
_SENTENCES_AT_ONCE = 64
_PATCH = 12  # Pixels a side.


class VectorSet(NamedTuple):
    make: Callable[[int], np.ndarray]  # So many of its rows, in random order.
    size: int
    metric: str


def _shuffled(rows: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows)


def _images() -> np.ndarray:
    def fetch() -> np.ndarray:
        files = sorted(debian_package("dataset-fashion-mnist").rglob("*-images-idx3-ubyte.gz"))
        pixels = b"".join(gzip.decompress(file.read_bytes())[16:] for file in files)
        return _shuffled(np.frombuffer(pixels, np.uint8).reshape(-1, 28, 28))

    return cached("images", fetch)


def wordnet_entries() -> list[str]:
    """A line for each of WordNet's meanings."""
    files = sorted(debian_package("wordnet-base").rglob("wordnet/data.*"))
    lines = "".join(file.read_text() for file in files).splitlines()
    return [line for line in lines if not line.startswith(" ")]


def wordnet(field: str) -> list[str]:
    """The first "name" or the "gloss" of each meaning, in random order."""
    if field == "name":
        texts = [line.split()[4].replace("_", " ") for line in wordnet_entries()]
    else:
        texts = [line.partition("|")[2].strip() for line in wordnet_entries()]
    return _shuffled(np.array(texts, object)).tolist()


def _fashion(count: int) -> np.ndarray:
    return _images()[:count].reshape(count, -1)


def _components(count: int) -> np.ndarray:
    from sklearn.decomposition import PCA

    return PCA(50, svd_solver="covariance_eigh").fit_transform(_fashion(count).astype(np.float32))


def _patches(count: int) -> np.ndarray:
    """Squares from the middle of the images, since those at the edge are often blank."""
    rng = np.random.default_rng(0)
    windows = np.lib.stride_tricks.sliding_window_view(_images(), (_PATCH, _PATCH), axis=(1, 2))
    places = rng.choice(len(windows) * 81, count, replace=False)
    image, top, left = np.unravel_index(places, (len(windows), 9, 9))
    return windows[image, top + 4, left + 4].reshape(count, -1)


def _sentences(count: int) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Padding, Tokenizer

    model = InferenceSession(hf_hub_download(_SENTENCE_MODEL, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(_SENTENCE_MODEL, "tokenizer.json")).compile()
    glosses = wordnet("gloss")[:count]
    by_length = np.argsort([len(gloss) for gloss in glosses])  # Batches then need little padding.
    vectors = np.empty((count, 384), np.float32)
    for batch in np.array_split(by_length, -(-count // _SENTENCES_AT_ONCE)):
        encoded = tokenizer.encode_batch([glosses[number] for number in batch], padding=Padding())
        tokens = np.array([one.ids for one in encoded])
        mask = np.array([one.attention_mask for one in encoded])
        feed = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}
        states = model.run(None, feed)[0]  # (sentences, tokens, columns)
        vectors[batch] = np.einsum("stc,st->sc", states, mask)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _words(count: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder, "model")
        command = ["micromamba", "create", "-qy", "--no-deps", "-c", "conda-forge", "-p", prefix]
        subprocess.run([*command, "spacy-model-en_core_web_lg"], check=True)
        vectors = np.load(next(prefix.rglob("vocab/vectors")))
    return _shuffled(vectors[vectors.any(axis=1)])[:count]


SETS = {
    "fashion": VectorSet(_fashion, 70_000, "euclidean"),
    "sentences": VectorSet(_sentences, 117_659, "cosine"),
    "words": VectorSet(_words, 340_000, "cosine"),
    "components": VectorSet(_components, 70_000, "euclidean"),
    "patches": VectorSet(_patches, 1_000_000, "euclidean"),
}


def load(name: str, most_rows: int | None = None) -> np.ndarray:
    """The set's rows as float32, or only so many of them."""
    chosen = SETS[name]
    count = min(chosen.size, most_rows or chosen.size)
    return np.ascontiguousarray(cached(f"{name}-{count}", lambda: chosen.make(count)), np.float32)
