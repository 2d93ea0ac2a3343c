"""The compiled loops of boosting: choose an oblivious tree's splits, and fill its leaves.

A value's *bin* is one byte. A feature is chosen on coarse bins, and only its cut on fine ones.
A split's gain is the sum over the new leaves of gradient ** 2 / (hessian + penalty).
"""

from typing import NamedTuple, Self

import numpy as np

from nearkin.tables.auto.jit import compiled, inner, maximum, minimum

N_OFFERED = 16  # features for each tree. Being constant lets the loops over them use vectors.
N_COARSE_BINS = 32
FINE_BINS = 8  # in a coarse bin
N_EDGES = (N_COARSE_BINS - 1) * FINE_BINS  # One coarse bin stays free, as room for the shift.
_N_SLOTS = N_COARSE_BINS * N_OFFERED
_WINDOW = 2 * FINE_BINS  # the fine cuts that are tried around a coarse one


class Workspace(NamedTuple):
    """The loops allocate nothing. Arrays with a 2 hold sums of gradients and of hessians."""

    slots: np.ndarray  # (sampled rows, offered): coarse bin * N_OFFERED + place among the offered
    counted: np.ndarray  # (sampled rows,): those that the next histogram adds up
    nodes: np.ndarray  # (rows,)
    coarse: np.ndarray  # (nodes, 2, slots), summed up to each bin
    fine: np.ndarray  # (nodes, 2, window + 1), likewise
    gains: np.ndarray  # (slots,)
    leaf_sums: np.ndarray  # (leaves, 2)

    @classmethod
    def of(cls, n_sampled: int, n_rows: int, depth: int) -> Self:
        n_nodes = 2 ** (depth - 1)
        return cls(
            slots=np.empty((n_sampled, N_OFFERED), np.uint16),
            counted=np.empty(n_sampled, np.uint32),
            nodes=np.empty(n_rows, np.uint8),
            coarse=np.empty((n_nodes, 2, _N_SLOTS), np.float32),
            fine=np.empty((n_nodes, 2, _WINDOW + 1), np.float32),
            gains=np.empty(_N_SLOTS, np.float32),
            leaf_sums=np.empty((2 * n_nodes, 2), np.float32),
        )


@compiled
def find_bins(edges: np.ndarray, values: np.ndarray, bins: np.ndarray) -> None:
    """Write how many of the rising `edges` lie below each value. Counting beats bisection here."""
    for row in range(len(values)):
        bins[row] = 0
    n_equal = 0
    for place in range(len(edges)):
        edge = edges[place]
        n_equal += 1
        if place + 1 == len(edges) or edges[place + 1] != edge:
            step = np.uint8(n_equal)
            for row in range(len(values)):
                bins[row] += step if values[row] > edge else np.uint8(0)
            n_equal = 0


@compiled
def choose_splits(
    bins: np.ndarray,
    sampled: tuple[np.ndarray, np.ndarray, np.ndarray],
    offered: np.ndarray,
    shift: int,
    penalty: np.float32,
    work: Workspace,
    splits: tuple[np.ndarray, np.ndarray],
    importances: np.ndarray,
) -> None:
    """Write each depth's feature and the last bin that goes left, the best given those before.

    `bins` is (features, rows). `sampled` has some rows' unsigned numbers, gradients and hessians.
    Adding `shift` to the bins makes the coarse ones end in new places. Each split's gain over no
    split is added to its feature's place in `importances`.
    """
    rows, gradients, hessians = sampled
    features, cuts = splits
    slots, counted, nodes, coarse, fine, gains, _ = work
    n_rows = len(rows)
    for place in range(N_OFFERED):
        column = bins[offered[place]]
        for i in range(n_rows):
            coarse_bin = (np.int64(column[rows[i]]) + shift) // FINE_BINS
            slots[i, place] = coarse_bin * N_OFFERED + place
    n_counted = 0
    for i in range(n_rows):
        nodes[i] = 0
        counted[np.uint64(n_counted)] = i
        n_counted += hessians[i] > 0

    for depth in range(len(features)):
        # Only the rows that have just moved to a new node are counted. Its parent keeps the rest.
        n_nodes = 1 << depth
        first_new = n_nodes // 2
        _clear(coarse, first_new, n_nodes)
        for j in range(n_counted):
            i = counted[j]
            node = nodes[i]
            gradient = gradients[i]
            hessian = hessians[i]
            for place in range(N_OFFERED):
                coarse[node, 0, slots[i, place]] += gradient
                coarse[node, 1, slots[i, place]] += hessian
        for node in range(first_new, n_nodes):
            for kind in range(2):
                for slot in range(_N_SLOTS - N_OFFERED):
                    coarse[node, kind, slot + N_OFFERED] += coarse[node, kind, slot]
                if depth:
                    for slot in range(_N_SLOTS):
                        coarse[node - first_new, kind, slot] -= coarse[node, kind, slot]
        best = _best_cut(coarse, n_nodes, penalty, gains)
        features[depth] = offered[best % N_OFFERED]

        column = bins[features[depth]]
        lowest = maximum(best // N_OFFERED * FINE_BINS - shift, 0)
        _clear(fine, 0, n_nodes)
        for i in range(n_rows):
            step = np.uint64(minimum(maximum(column[rows[i]] - np.int64(lowest), 0), _WINDOW))
            fine[nodes[i], 0, step] += gradients[i]
            fine[nodes[i], 1, step] += hessians[i]
        for node in range(n_nodes):
            for kind in range(2):
                for below in range(_WINDOW):
                    fine[node, kind, below + 1] += fine[node, kind, below]
        best_step = _best_cut(fine, n_nodes, penalty, gains)
        cut = minimum(lowest + best_step, N_EDGES - 1)
        cuts[depth] = cut
        importances[features[depth]] += maximum(gains[best_step] - gains[_WINDOW], 0)

        left_excess = 0.0
        for node in range(n_nodes):
            left_excess += 2 * fine[node, 1, best_step] - fine[node, 1, _WINDOW]
        right_is_smaller = left_excess > 0
        n_counted = 0
        for i in range(n_rows):
            moves = ((column[rows[i]] > cut) == right_is_smaller) & (hessians[i] > 0)
            nodes[i] += moves * n_nodes
            counted[np.uint64(n_counted)] = i
            n_counted += moves


@inner
def _clear(histograms: np.ndarray, first_node: int, end_node: int) -> None:
    for node in range(first_node, end_node):
        for kind in range(2):
            for slot in range(histograms.shape[2]):
                histograms[node, kind, slot] = 0


@inner
def _best_cut(histograms: np.ndarray, n_nodes: int, penalty: np.float32, gains: np.ndarray) -> int:
    """Return the first slot with the most gain, short of the last, which holds a node's totals."""
    n_slots = histograms.shape[2]
    for slot in range(n_slots):
        gains[slot] = 0
    for node in range(n_nodes):
        total_gradient = histograms[node, 0, n_slots - 1]
        total_hessian = histograms[node, 1, n_slots - 1]
        for slot in range(n_slots):
            left = histograms[node, 0, slot]
            left_hessian = histograms[node, 1, slot]
            right = total_gradient - left
            right_hessian = total_hessian - left_hessian
            left_gain = left * left / (abs(left_hessian) + penalty)
            gains[slot] += left_gain + right * right / (abs(right_hessian) + penalty)
    best = 0
    most = gains[0]
    for slot in range(n_slots - 1):
        if gains[slot] > most:
            best = slot
            most = gains[slot]
    return best


@compiled
def add_tree(
    bins: np.ndarray,
    splits: tuple[np.ndarray, np.ndarray],
    derivatives: tuple[np.ndarray, np.ndarray],
    penalty: np.float32,
    rate: float,
    work: Workspace,
    values: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Write the leaves' Newton steps times `rate` to `values`, and add them to the rows' `scores`.

    `scores` and the gradients and hessians are (outputs, rows), and `values` is (outputs, leaves).
    """
    features, cuts = splits
    gradients, hessians = derivatives
    leaves = work.nodes
    sums = work.leaf_sums
    n_outputs, n_rows = scores.shape
    for row in range(n_rows):
        leaves[row] = 0
    for depth in range(len(features)):
        column = bins[features[depth]]
        cut = np.uint8(cuts[depth])
        for row in range(n_rows):
            leaves[row] = 2 * leaves[row] + (column[row] > cut)

    for output in range(n_outputs):
        for leaf in range(len(sums)):
            sums[leaf, 0] = 0
            sums[leaf, 1] = penalty
        for row in range(n_rows):
            sums[leaves[row], 0] += gradients[output, row]
            sums[leaves[row], 1] += hessians[output, row]
        for leaf in range(len(sums)):
            values[output, leaf] = rate * sums[leaf, 0] / sums[leaf, 1]
        for row in range(n_rows):
            scores[output, row] += values[output, leaves[row]]
