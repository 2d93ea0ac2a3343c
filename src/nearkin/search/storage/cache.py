"""The part of a saved index that only saves time: its tree and codes, as plain arrays."""

import hashlib
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from nearkin.search.engines.packing import PackedRows
from nearkin.search.kernels.simd.byte_math import BLOCK, INSTRUCTION_SET
from nearkin.search.kernels.tree import validation
from nearkin.search.kernels.tree.kdtree import CELL, NODE, Tree
from nearkin.search.metrics import Metric
from nearkin.search.runtime.threads import run_over


@cache
def _engine_digest() -> bytes:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def cache_tag(metric: Metric) -> str:
    """Differs wherever the codes might: by the engine's source, the CPU, and derived settings."""
    digest = hashlib.sha256(_engine_digest() + metric.settings.tobytes()).hexdigest()
    return f"{INSTRUCTION_SET}-{digest[:24]}"


def describe_cache(packed: PackedRows) -> dict[str, Any]:
    tree = packed.tree
    return {
        "filter": type(packed.bound_filter).__name__,
        "unit": packed.space.unit,
        "nodes": tree.nodes.view(np.int64),
        "cells": tree.cells.view(np.int64),
        "boxes": tree.boxes,
        "origins": tree.origins,
        "blocks": tree.blocks,
    }


def restore_cache(stored: np.ndarray, order: np.ndarray, saved: Any, metric: Metric) -> PackedRows:
    """Put the packed rows together again. Raises if any index in them leads astray."""
    bound_filter = {
        type(bound_filter).__name__: bound_filter
        for bound_filter in metric.possible_filters(stored.shape[1])
    }[saved["filter"]]
    space = metric.space(stored.shape[1], float(saved["unit"]))
    nodes, cells = flat(saved["nodes"], "i8").view(NODE), flat(saved["cells"], "i8").view(CELL)
    _check_nodes(nodes, cells["node"], space.width)
    n_blocks, words = _check_cells(cells, len(stored)), bound_filter.block_words(space.width)
    blocks = flat(saved["blocks"], "i4", n_blocks * words)
    boxes = flat(saved["boxes"], "f8", len(nodes) * 2 * space.stride)
    origins = flat(saved["origins"], "f8", len(cells) * space.stride)
    tree = Tree(nodes, boxes, cells, origins, blocks, words, order)
    fits = run_over(partial(validation.blocks_fit, tree), len(cells), 5 * len(stored), None)
    require(fits, "positions")
    return PackedRows(stored, tree, bound_filter, space, int(cells["distinct"].sum()))


def checked_order(saved: Any, n_rows: int) -> np.ndarray:
    order, seen = flat(saved, "i4", n_rows + 1), np.zeros(n_rows // 64 + 1, np.int64)
    require(order[-1] == 0 and validation.is_permutation(order, n_rows, seen), "row orders")
    return order


def flat(saved: Any, dtype: str, length: int | None = None) -> np.ndarray:
    """A saved array, if it has one dimension, this type and this length."""
    is_flat = isinstance(saved, np.ndarray) and saved.ndim == 1 and saved.dtype == dtype
    require(is_flat and length in (None, len(saved)), "arrays")
    return saved


def require(sound: Any, parts: str) -> None:
    if not np.all(sound):
        raise ValueError(f"its {parts} do not fit together")


def _check_nodes(nodes: np.ndarray, leaves: np.ndarray, width: int) -> None:
    """The nodes are a binary tree whose leaves are the cells, in order."""
    require(len(nodes) == 2 * len(leaves) - 1, "nodes")
    left, parent, first, end = (nodes[name] for name in ("left", "parent", "first", "end"))
    inner = np.flatnonzero(left != np.arange(len(nodes)))
    require(len(inner) == len(leaves) - 1 and (leaves >= 0).all(), "nodes")
    low, high, cells = left[inner], left[inner] + 1, np.arange(len(leaves))
    for sound in (
        (nodes["column"] >= 0) & (nodes["column"] < width),
        (parent[0], first[0], end[0]) == (-1, 0, len(leaves)),
        (low > inner) & (low % 2 == 1) & (parent[low] == inner) & (parent[high] == inner),
        (first[low] == first[inner]) & (end[low] == first[high]) & (end[high] == end[inner]),
        (left[leaves] == leaves) & (nodes["split"][leaves] == np.inf),
        (first[leaves] == cells) & (end[leaves] == cells + 1),
    ):
        require(sound, "nodes")


def _check_cells(cells: np.ndarray, n_rows: int) -> int:
    """The cells take up the rows and the blocks, one after another. Return how many blocks."""
    sizes, distinct = cells["size"], cells["distinct"]
    require((distinct > 0) & (distinct <= sizes) & (sizes <= n_rows), "cells")
    blocks = -(-sizes // BLOCK)
    require(sizes.sum() == n_rows and (cells["start"] == sizes.cumsum() - sizes).all(), "cells")
    require(cells["block"] == blocks.cumsum() - blocks, "cells")
    return int(blocks.sum())
