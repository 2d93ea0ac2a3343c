"""Refuse to wait for Polars in a forked child, where its threads are gone."""

import os
from functools import cache
from threading import Thread

import polars as pl

from nearkin.forks import is_forked

_PATIENCE = 5  # seconds, for a sort of two rows


def check_polars_runs() -> None:
    if is_forked() and not _polars_answers(os.getpid()):
        _polars_answers.cache_clear()  # It may only have been busy.
        raise RuntimeError(
            "Tables need Polars, which cannot run in a process that was forked after it started. "
            'Start workers with multiprocessing.get_context("spawn"), or read tables and load '
            "models in each worker alone."
        )


@cache
def _polars_answers(process: int) -> bool:
    """Try it, since it does run if the parent never started its threads."""
    query = pl.LazyFrame({"a": [2, 1], "b": [1, 2]}).select(pl.all().sort())
    trial = Thread(target=query.collect, daemon=True)
    trial.start()
    trial.join(_PATIENCE)
    return not trial.is_alive()
