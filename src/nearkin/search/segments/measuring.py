"""Check a sample of a search's answers against the exact ones."""

import numpy as np

from nearkin.search import inputs
from nearkin.search.arrays import Matrix
from nearkin.search.runtime.threads import Threads
from nearkin.search.segments.filters import Filters
from nearkin.search.segments.merging import without_own
from nearkin.search.segments.request import Request
from nearkin.search.segments.snapshot import Snapshot

_MOST_CHECKED = 1000


def reached_recall(snapshot: Snapshot, queries: Matrix | None, k: int, threads: Threads) -> float:
    """The share of a search's distances that are no more than their query's true k-th."""
    queries = None if queries is None else snapshot.as_queries(queries)
    distances, _ = Request(snapshot, queries, Filters(), threads).nearest(k)
    count = len(distances)
    if not count:
        raise ValueError("queries is empty, so there is no recall to measure. Give at least one.")
    if not snapshot.spec.approximates(snapshot.issued):
        return 1.0
    # The tuning has another seed, so this sample does not flatter it.
    sample = np.sort(np.random.default_rng(2).permutation(count)[:_MOST_CHECKED])
    own = snapshot.rows()[sample] if queries is None else None
    asked = inputs.as_storable(queries)[sample] if own is None else snapshot.points_of(own)
    request = Request(snapshot, asked, Filters(), threads, exact=True)
    truth = request.nearest(k) if own is None else without_own(request.nearest(k + 1), own)
    return float(np.mean(distances[sample] <= truth[0][:, -1:]))
