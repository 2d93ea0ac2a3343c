"""Fill the cache of machine code ahead of time: `nearkin.compile_kernels`."""

from collections.abc import Callable, Iterable
from string import ascii_lowercase

import numpy as np

from nearkin.messages import quietly
from nearkin.messages.remarks import switched_on
from nearkin.search import distances
from nearkin.search.metrics import METRIC_NAMES, standard_name
from nearkin.search.runtime.code_cache import refuse_unsaved
from nearkin.search.runtime.first_run import eager
from nearkin.search.warmup import warm_up
from nearkin.tables import auto


def compile_kernels(
    metrics: str | Iterable[str] | None = None,
    *,
    progress: Callable[[int, int], object] | None = None,
) -> None:
    """Compile all that these metrics can need, whatever data comes later, and keep it on disk.

    Without `metrics`, it does all of them. The automatic table models go with "manhattan", and
    the matching of names with "cosine". What is in the cache already is only loaded. If the cache
    cannot be written, that is an OSError.

    Args:
        metrics: Names, as `Index` takes them.
        progress: Called with (metrics done, all metrics).
    """
    given = [metrics] if isinstance(metrics, str) else METRIC_NAMES if metrics is None else metrics
    names = list(dict.fromkeys(map(standard_name, given)))
    with switched_on(eager), quietly():
        for done, name in enumerate(names, 1):
            warm_up(name)
            if name == auto.METRIC:
                _fit_a_table()
            elif name == "cosine":
                _compare_names()
            refuse_unsaved()
            if progress:
                progress(done, len(names))


def _fit_a_table() -> None:
    from nearkin.tables.estimators import TableRegressor  # It imports scikit-learn.

    columns = np.random.default_rng(0).normal(size=(200, 3))
    TableRegressor().fit(columns, np.sin(columns).prod(axis=1)).predict(columns)
    distances(columns[:1])  # Euclidean, as a kernel ridge needs them if the fit keeps one.


def _compare_names() -> None:
    """So many pairs, of so many words, that they are not left to Python."""
    from nearkin.tables.similar.neighbors import TableNeighbors

    random = np.random.default_rng(0)
    words = ["".join(letters) for letters in random.choice(list(ascii_lowercase), (16_000, 6))]
    names = [" ".join(some) for some in np.reshape(words, (400, 40))]
    TableNeighbors().fit({"name": names + [name[:-1] for name in names]}).duplicates()
