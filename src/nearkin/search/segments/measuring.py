"""Check a sample of a search's answers against the exact ones."""

import numpy as np

from nearkin.search import inputs
from nearkin.search.arrays import Matrix
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.threads import Threads
from nearkin.search.segments.merging import without_own
from nearkin.search.segments.request import Request
from nearkin.search.segments.snapshot import Snapshot

_MOST_CHECKED = 1000


def reached_recall(
    snapshot: Snapshot, queries: Matrix | None, distances: np.ndarray, threads: Threads
) -> float:
    """The share of `distances` that are no more than their query's true k-th."""
    count, k = distances.shape
    if not count:
        raise ValueError("queries is empty, so there is no recall to measure. Give at least one.")
    if not snapshot.spec.approximates(snapshot.issued):
        return 1.0
    # The tuning has another seed, so this sample does not flatter it.
    sample = np.sort(np.random.default_rng(2).permutation(count)[:_MOST_CHECKED])
    context = RunContext(threads, None, exact=True)
    if queries is None:
        own = snapshot.rows()[sample]
        request = Request(snapshot, _points_of(snapshot, own), len(sample))
        true_distances, _ = without_own(request.nearest(k + 1, context), own)
    else:
        request = Request(snapshot, inputs.as_storable(queries)[sample], len(sample))
        true_distances, _ = request.nearest(k, context)
    return float(np.mean(distances[sample] <= true_distances[:, -1:]))


def _points_of(snapshot: Snapshot, rows: np.ndarray) -> Matrix:
    """The rows with these rising numbers."""
    parts = []
    for segment in snapshot.segments:
        places = segment.places(rows)
        parts.append(segment.engine.points(places[places >= 0]))
    return snapshot.spec.stacked(parts)
