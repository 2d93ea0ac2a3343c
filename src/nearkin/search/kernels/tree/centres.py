"""Move each cell's centre to the mean of its rows: the second half of a round of k-means."""

from nearkin.search.kernels.jit import kernel
from nearkin.search.kernels.rows import MetricSpace, Rows, prepare_row, read_row
from nearkin.search.kernels.simd.lanes import load, store
from nearkin.search.kernels.simd.spans import Span, spans


@kernel
def add_means(
    points: Rows, space: MetricSpace, home_cells: Span, shares: Span, means: Span, work: Span
) -> None:
    """Add each row, as the metric prepares it, to its cell's mean. `shares` is 1 / cell size."""
    rows, metric, row = spans(points), spans(space), spans(work)
    for number in range(len(home_cells)):
        cell = spans(home_cells)[number]
        mean, share = spans(means) + cell * metric.stride, spans(shares)[cell]
        read_row(rows, number, row)
        prepare_row(metric, row, rows.width)
        for c in range(0, rows.width, 8):
            store(mean + c, load(mean + c, 8) + load(row + c, 8) * share)
