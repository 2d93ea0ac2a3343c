"""Decide from a sample whether a projection pays, and find its axes. No answer depends on them."""

import numpy as np

from nearkin.search.engines.packing import draw_sample
from nearkin.search.kernels.bounds.projection import DAMPING, Projection, padded, relative_error
from nearkin.search.kernels.rows import COORDINATE_LIMIT, MetricSpace
from nearkin.search.kernels.simd import matrices
from nearkin.search.kernels.simd.spans import aligned
from nearkin.search.metrics import Metric
from nearkin.search.runtime.threads import Threads, run_over

_LEAST_ROWS = 8192
_LEAST_COLUMNS, _MOST_COLUMNS = 64, 8192
WIDTHS = (16, 24, 32, 48, 64, 96, 128, 160, 192, 224, 256)
_GLANCED = 64  # Rows that show whether the spread is uneven enough to look further.
# As a share of the columns. More can pay only among many rows, where neighbours are nearer.
_MOST_DIMENSIONS, _MOST_AMONG_MANY, _MANY_ROWS = 0.3, 0.55, 100_000
_PROBES = 32  # Sampled rows that stand for queries.
_HELD_OUT = 4  # One of so many sampled rows tests the axes.
_USUAL_K = 10
_BLUR = 0.1  # What codes and early, loose bounds add to a squared distance, as a share of it.
_ROUNDS = 2
# Costs are in columns of one row's code, scanned for one query.
_TEST_COST = 24  # Of a row's bound, once its products are summed.
_PASSED_COST = 1.5  # Blocks that pass are scanned for fewer queries at a time.
_PROJECTING_COST = 8  # For each weight of the axes.
_MOST_COST = 0.75  # Of the plain scan's.


def choose_projection(
    points: np.ndarray, metric: Metric, threads: Threads
) -> tuple[MetricSpace, Projection] | None:
    """The metric in a unit that suits the rows, and their projection, if one would save time."""
    n_rows = len(points)
    n_columns = metric.filter_width or points.shape[1]
    large_enough = n_rows >= _LEAST_ROWS and n_columns >= _LEAST_COLUMNS
    if not (metric.projects and large_enough and n_columns <= _MOST_COLUMNS):
        return None
    with np.errstate(all="ignore"):  # A NaN fails every test below, and is refused by the packing.
        dimensions = _dimensions(_embedded(points, metric, _GLANCED)[1])
        most = _MOST_DIMENSIONS if n_rows < _MANY_ROWS else _MOST_AMONG_MANY
        if not dimensions < most * n_columns:
            return None
        count = min(max(n_rows // 32, int(16 * dimensions), 1024), n_rows // 4, 4096)
        space, sample = _embedded(points, metric, count)
        centre = np.zeros(space.stride)
        if not metric.signed:
            centre[:n_columns] = _robust_mean(sample[:: count // 256 + 1, :n_columns])
        sample[:, :n_columns] -= centre[:n_columns].astype(np.float32)
        trial = _Trial(sample, n_rows, metric.signed, threads)
        if trial.boxes_suffice():
            return None
        widths = [w for w in WIDTHS if w <= min(0.6 * n_columns, max(64, 2.5 * dimensions))]
        axes = _main_axes(trial.fitted, padded(widths[-1]), threads)
        passed = trial.passed_shares(axes, widths)
    plain_cost = n_columns + _TEST_COST
    screen_costs = np.array(widths) * (1 + _PROJECTING_COST * n_columns / n_rows) + _TEST_COST
    costs = screen_costs + _PASSED_COST * passed * plain_cost
    if not costs.min() < _MOST_COST * plain_cost:
        return None
    return space, projection_onto(axes[: widths[costs.argmin()] - 1, :n_columns], centre)


def projection_onto(axes: np.ndarray, centre: np.ndarray) -> Projection:
    """The Euclidean projection onto any float32 rows of about unit length, shrunk as they need."""
    count, n_columns = axes.shape
    weights = aligned(n_columns * padded(count + 1), np.float32, np.zeros).reshape(n_columns, -1)
    weights[:, :count] = axes.T
    products = _product(weights.T, weights, 1)
    error = relative_error(n_columns, count + 1)
    # Gershgorin's bound on the largest eigenvalue. The error exceeds all rounding on the way.
    largest = np.abs(products).sum(axis=1, dtype=np.float64).max() * (1 + error)
    weights *= np.float32(((1 - DAMPING) / max(largest, 1)) ** 0.5)
    return Projection(centre, weights.ravel(), count + 1, 1 + error, 2.1 * error)


def _embedded(points: np.ndarray, metric: Metric, count: int) -> tuple[MetricSpace, np.ndarray]:
    """The metric in its unit, and `count` rows in that as float32, padded to whole panels."""
    space, drawn = draw_sample(points, metric, count)
    sample = np.zeros((count, padded(space.width)), np.float32)
    np.multiply(drawn[:-1, : space.width], space.unit, sample[:, : space.width], casting="unsafe")
    return space, sample.clip(-COORDINATE_LIMIT, COORDINATE_LIMIT, sample)


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _directions(rows: np.ndarray) -> np.ndarray:
    """The rows at unit length, so that no outlier outweighs the others."""
    return rows / np.sqrt(_squares(rows)).clip(2.0**-50)[:, None]


def _dimensions(rows: np.ndarray) -> float:
    """Among how many dimensions, spread evenly, differences of rows would be as often parallel."""
    gaps = _directions(rows[::2] - rows[1::2])
    cosines = np.einsum("ik,jk->ij", gaps, gaps)[np.triu_indices(len(gaps), 1)]
    return float(1 / np.mean(cosines**2))


def _robust_mean(rows: np.ndarray) -> np.ndarray:
    """The mean of the rows, less any that are far from the others."""
    middle = np.sort(rows[:9], axis=0)[4]
    squares = _squares(rows - middle)
    return rows[squares <= 9 * np.median(squares)].mean(axis=0, dtype=np.float64)


def _product(left: np.ndarray, right: np.ndarray, threads: Threads) -> np.ndarray:
    """left @ right in float32. `left` is contiguous or a transpose; `right` has whole panels."""
    row_step, column_step = (step // left.itemsize for step in left.strides)
    factor = matrices.Factor(left.ravel("K"), row_step, column_step, left.shape[1])
    right = np.ascontiguousarray(right)
    out = np.empty((len(left), right.shape[1]), np.float32)

    def work(first: int, last: int) -> None:
        matrices.multiply_rows(factor, first, last, right, out)

    run_over(work, len(left), len(left) * right.size / 64, threads)
    return out


def _main_axes(rows: np.ndarray, count: int, threads: Threads) -> np.ndarray:
    """Rows that are near the first principal axes, by orthogonal iteration."""
    directions = _directions(rows)
    axes = directions[:: len(rows) // count][:count].copy()
    for _ in range(_ROUNDS):
        scores = _product(directions, axes.T, threads)  # (rows, axes)
        axes = _product(scores.T, directions, threads)
        matrices.orthonormalise(axes)
    return axes


class _Trial:
    """A few sampled rows searched among the others, with bounds as tight as all rows would give."""

    def __init__(self, sample: np.ndarray, n_rows: int, signed: bool, threads: Threads) -> None:
        is_probe = np.arange(len(sample)) % (len(sample) // _PROBES) == 0
        self._probes = sample[is_probe][:_PROBES]
        rows = sample[~is_probe]
        self.fitted = rows[np.arange(len(rows)) % _HELD_OUT > 0]  # The axes may be fitted to these.
        self._rows = rows[::_HELD_OUT].copy()
        self._threads = threads
        self._row_squares = _squares(self._rows)
        self._probe_squares = _squares(self._probes)
        lengths = _squares(rows)[:, None] + self._probe_squares  # (rows, probes), as all below.
        products = _product(rows, self._probes.T, threads)
        self._squares = lengths - 2 * products
        base = np.zeros_like(lengths) if signed else lengths
        self._base = base[::_HELD_OUT]
        # A distance falls about evenly with the logarithm of its rank.
        nearest = np.sort((base - 2 * products).T)[:, :8]  # (probes, ranks)
        eightfolds = np.log(n_rows / len(rows) / _USUAL_K) / np.log(8)
        self._reaches = nearest[:, 0] - (nearest[:, 7] - nearest[:, 0]) * eightfolds
        self._reaches += _BLUR * self._squares.min(axis=0)

    def boxes_suffice(self) -> bool:
        """Whether the rows lie in clumps or vary in few columns, as suits the plain tree."""
        nearest = self._squares.min(axis=0).clip(2.0**-16 * self._probe_squares)
        if not np.mean(self._squares < 9 * nearest) > 0.1:
            return True
        some = self._rows[:64]
        spreads = np.sort(np.abs(some[1:] - some[:-1]), axis=0)[len(some) // 2] ** 2
        return bool(np.sort(spreads)[-16:].sum() > 0.9 * spreads.sum())

    def passed_shares(self, axes: np.ndarray, widths: list[int]) -> np.ndarray:
        """The share of the blocks that a screen of each width would let through."""
        rows = _product(self._rows, axes.T, self._threads)
        probes = _product(self._probes, axes.T, self._threads)
        shares = []
        for width in widths:
            kept_rows, kept_probes = rows[:, : width - 1].copy(), probes[:, : width - 1]
            rest_of_rows = np.sqrt((self._row_squares - _squares(kept_rows)).clip(0))
            rest_of_probes = np.sqrt((self._probe_squares - _squares(kept_probes)).clip(0))
            most = _product(kept_rows, kept_probes.T, 1) + rest_of_rows[:, None] * rest_of_probes
            shares.append(np.mean(self._base - 2 * most <= self._reaches))
        # Rows that pass are near each other, so they share blocks. The power fits real vectors.
        return np.array(shares) ** 0.55
