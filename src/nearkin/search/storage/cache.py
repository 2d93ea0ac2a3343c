"""The part of a saved index that only saves time: its tree and codes, as plain arrays."""

import hashlib
from functools import partial
from typing import Any

import numpy as np

from nearkin.search.engines.packing import PackedRows, Screen
from nearkin.search.engines.projected.axes import WIDTHS
from nearkin.search.engines.projected.packing import screen_space
from nearkin.search.kernels.bounds.projection import Projection, padded
from nearkin.search.kernels.bounds.protocol import BoundFilter
from nearkin.search.kernels.rows import MetricSpace
from nearkin.search.kernels.simd.byte_math import BLOCK, INSTRUCTION_SET
from nearkin.search.kernels.tree import validation
from nearkin.search.kernels.tree.kdtree import CELL, NODE, Tree
from nearkin.search.metrics import Metric
from nearkin.search.runtime.threads import run_over
from nearkin.search.storage.checks import flat, require

# Raise this whenever a stored tree or code would be written or read differently.
CACHE_LAYOUT = 1
# Release 0.1.0 wrote layout 1, and tagged it with this digest of its source.
_FIRST_RELEASE = bytes.fromhex("3199f10e44f52bdef182a6794ed4ad56cfb47707492e3b9a9f61e28ed68ccaec")


def cache_tag(metric: Metric) -> str:
    """Differs wherever the codes might: by the layout, the CPU, and the derived settings."""
    # A setting such as a Cholesky factor can differ in its last bit between machines.
    settings = hashlib.sha256(metric.settings.tobytes()).hexdigest()[:16]
    return f"layout{CACHE_LAYOUT}-{INSTRUCTION_SET}-{settings}"


def fits_cache(tag: object, metric: Metric) -> bool:
    """Whether a cache that was stored under this tag can be searched as it is."""
    first_tag = hashlib.sha256(_FIRST_RELEASE + metric.settings.tobytes()).hexdigest()[:24]
    if tag == f"{INSTRUCTION_SET}-{first_tag}":
        return CACHE_LAYOUT == 1
    return tag == cache_tag(metric)


def describe_cache(packed: PackedRows) -> dict[str, Any]:
    cache: dict[str, Any] = {
        "filter": type(packed.bound_filter).__name__,
        "unit": packed.space.unit,
    }
    if packed.centres is not None:
        cache["centres"] = packed.centres
    if packed.screen is not None:
        cache["screen"] = packed.screen.projection._asdict() | _describe_tree(packed.screen.tree)
    return cache | _describe_tree(packed.tree)


def _describe_tree(tree: Tree) -> dict[str, np.ndarray]:
    return {
        "nodes": tree.nodes.view(np.int64),
        "cells": tree.cells.view(np.int64),
        "boxes": tree.boxes,
        "origins": tree.origins,
        "blocks": tree.blocks,
    }


def restore_cache(stored: np.ndarray, order: np.ndarray, saved: Any, metric: Metric) -> PackedRows:
    """Put the packed rows together again. Raises if any index in them leads astray."""
    filters = {type(one).__name__: one for one in metric.possible_filters(stored.shape[1])}
    bound_filter = filters[saved["filter"]]
    space = metric.space(stored.shape[1], float(saved["unit"]))
    tree = _restore_tree(saved, order, bound_filter, space)
    cells = tree.cells
    fits = run_over(partial(validation.blocks_fit, tree), len(cells), 5 * len(stored), None)
    require(all(fits), "positions")
    centres, width = saved.get("centres"), space.width
    packed = PackedRows(stored, tree, bound_filter, space, int(cells["distinct"].sum()), centres)
    if "screen" in saved:
        require(metric.projects, "projections")
        screen = _restore_screen(saved["screen"], packed)
        packed, width = packed._replace(screen=screen), screen.projection.width
    require(centres is None or centres.shape == (len(cells), width), "centres")
    return packed


def _restore_screen(saved: Any, packed: PackedRows) -> Screen:
    space, width = packed.space, saved["width"]
    require(type(width) is int and width in WIDTHS, "projections")
    projection = Projection(
        flat(saved["centre"], "f8", space.stride),
        flat(saved["axes"], "f4", space.width * padded(width)),
        width,
        float(saved["stretch"]),
        float(saved["drift"]),
    )
    tree = _restore_tree(saved, packed.tree.rows, packed.bound_filter, screen_space(projection))
    for name in ("node", "size", "distinct"):
        require(np.array_equal(tree.cells[name], packed.tree.cells[name]), "projections")
    return Screen(projection, tree)


def _restore_tree(
    saved: Any, order: np.ndarray, bound_filter: BoundFilter, space: MetricSpace
) -> Tree:
    nodes = flat(saved["nodes"], "i8").view(NODE)
    cells = flat(saved["cells"], "i8").view(CELL)
    _check_nodes(nodes, cells["node"], space.width)
    n_blocks = _check_cells(cells, len(order) - 1)
    words = bound_filter.block_words(space.width)
    blocks = flat(saved["blocks"], "i4", n_blocks * words)
    boxes = flat(saved["boxes"], "f8", len(nodes) * 2 * space.stride)
    origins = flat(saved["origins"], "f8", len(cells) * space.stride)
    return Tree(nodes, boxes, cells, origins, blocks, words, order)


def checked_order(saved: Any, n_rows: int) -> np.ndarray:
    order = flat(saved, "i4", n_rows + 1)
    seen = np.zeros(n_rows // 64 + 1, np.int64)  # A bit for each row.
    require(order[-1] == 0 and validation.is_permutation(order, n_rows, seen), "row orders")
    return order


def _check_nodes(nodes: np.ndarray, leaves: np.ndarray, width: int) -> None:
    """The nodes are a binary tree whose leaves are the cells, in order."""
    require(len(nodes) == 2 * len(leaves) - 1, "nodes")
    left, parent, first, end = (nodes[name] for name in ("left", "parent", "first", "end"))
    inner = np.flatnonzero(left != np.arange(len(nodes)))
    require(len(inner) == len(leaves) - 1 and (leaves >= 0).all(), "nodes")
    low = left[inner]  # The two children of each inner node.
    high = low + 1
    cells = np.arange(len(leaves))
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
