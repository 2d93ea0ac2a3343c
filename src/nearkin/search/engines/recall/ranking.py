"""Rank the cells for each query by their centres, in float32: no distance depends on the order."""

import numpy as np

from nearkin.search.inputs import kernel_rows
from nearkin.search.kernels.bounds.projection import Projection, padded
from nearkin.search.kernels.rows import MetricSpace
from nearkin.search.kernels.simd.spans import aligned
from nearkin.search.kernels.tree import centres
from nearkin.search.runtime.threads import Threads, run_over

_NO_AXES = np.empty(0, np.float32)


def as_centres(
    means: np.ndarray, space: MetricSpace, projection: Projection | None, by_product: bool
) -> centres.Centres:
    """Centres as the kernel takes them. `means` are projected if there is a projection."""
    count, width = means.shape
    if projection is None:
        middle = np.zeros(space.stride)
        if not by_product:  # Float32 is finest near zero.
            middle[:width] = np.sort(means[:9], axis=0)[min(count, 9) // 2]
        projection = Projection(middle, _NO_AXES, 0, 1.0, 0.0)
        means = means - middle[:width]
    table = aligned(width * padded(count), np.float32, np.zeros)
    table.reshape(width, -1)[:, :count] = -means.T if by_product else means.T
    return centres.Centres(projection, table, count, padded(count), int(by_product))


def nearest_centres(
    rows: np.ndarray, space: MetricSpace, known: centres.Centres, length: int, threads: Threads
) -> centres.Ranked:
    """For each checked row, up to `length` centres, nearest first."""
    given = kernel_rows(rows)
    ranked = centres.make_ranked(len(rows), min(length, known.size))

    def work(first: int, last: int) -> None:
        memory = centres.make_ranking(space.stride, known)
        centres.rank(given, space, known, first, last, memory, ranked)

    weights = len(known.table) + len(known.projection.axes)
    run_over(work, len(rows), len(rows) * (weights / 64 + rows.shape[1] + 10 * length), threads)
    return ranked
