"""What a worker does with one partition. Each task uses one thread, as Dask expects."""

from typing import Any

import numpy as np

from nearkin.distributed.questions import Block, Partial, Question, Rows
from nearkin.search import Index
from nearkin.search.arrays import Matrix


def build(block: Any, number: int, metric: str, options: dict[str, Any]) -> Index | None:
    if block.shape[0] == 0:
        return None
    try:
        return Index(block, metric, **options)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None


def length(block: Any) -> int:
    if block is None:
        return 0
    return len(block) if isinstance(block, Index) else block.shape[0]


def points_of(index: Index) -> Matrix:
    return index.points


def unpacked(bits: np.ndarray, length: int) -> np.ndarray:
    return np.unpackbits(bits, count=length).view(bool)


def ask(
    index: Index,
    first_row: int,
    allowed: np.ndarray | None,
    queries: Any,
    block: Block,
    question: Question[Partial],
) -> Partial:
    try:
        return question.ask(Rows(index, first_row, allowed), queries, block)
    except ValueError as error:
        raise ValueError(f"Counting from query {block.first}: {error}") from None
