"""The task graph that puts a question to every partition, where it is, and merges the answers."""

import operator
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.distributed import Client, Future

from nearkin.distributed import partitions
from nearkin.distributed.questions import Block, Question
from nearkin.search.arrays import Matrix

_MERGED_AT_ONCE = 8


class Partition(NamedTuple):
    future: Future  # Of its Index.
    first_row: int
    size: int


class _UnfusedArray(da.Array):
    """Dask's fusion of an array's tasks would drop the notes that say where each should run."""

    __slots__ = ()

    @staticmethod
    def __dask_optimize__(graph: object, keys: object, **options: object) -> object:
        return graph


class TaskGraph:
    def __init__(
        self, client: Client, parts: Sequence[Partition], question: Question[Any], allowed: Any
    ) -> None:
        self._parts = parts
        self._question = question
        self._workers = client.who_has([part.future for part in parts])
        self._masks = list(zip(parts, _masks(allowed, parts), strict=True))
        if not question.merges_in_order:
            # A worker's partitions go side by side, so that their answers merge before they travel.
            self._masks.sort(key=lambda pair: self._workers[pair[0].future.key])

    def own_points(self) -> list[Delayed]:
        return [self._on_its_worker(part, partitions.points_of) for part in self._parts]

    def answers(
        self, blocks: list[Delayed], sizes: list[int], radii: np.ndarray | None, own: bool
    ) -> list[Delayed]:
        """For each block of queries, the task that gives its arrays."""
        answers = []
        for queries, size, end in zip(blocks, sizes, accumulate(sizes), strict=True):
            first = end - size
            own_radii = radii if radii is None or len(radii) == 1 else radii[first:end]
            block = Block(first, own_radii, own)
            answers.append(self._answer(queries, dask.delayed(block, traverse=False)))
        return answers

    def _answer(self, queries: Delayed, block: Delayed) -> Delayed:
        question = self._question
        answers = [
            self._on_its_worker(
                part, partitions.ask, part.first_row, mask, queries, block, question
            )
            for part, mask in self._masks
        ]
        step = len(answers) if question.merges_in_order else _MERGED_AT_ONCE
        while len(answers) > 1:
            answers = [
                dask.delayed(question.merge)(*answers[first : first + step])
                for first in range(0, len(answers), step)
            ]
        return dask.delayed(question.finish)(answers[0], block)

    def _on_its_worker(
        self, part: Partition, work: Callable[..., object], *arguments: object
    ) -> Delayed:
        """A task on the partition's index, for the worker that holds it while that worker lasts."""
        workers = list(self._workers[part.future.key])
        with dask.annotate(workers=workers, allow_other_workers=True):
            return dask.delayed(work)(part.future, *arguments)


def _masks(allowed: Any, parts: Sequence[Partition]) -> list[Delayed | None]:
    """A task for each partition's stretch of the mask."""
    if allowed is None:
        return [None] * len(parts)
    sizes = tuple(part.size for part in parts)
    if not dask.is_dask_collection(allowed):
        allowed = np.asarray(allowed)
    elif isinstance(allowed, da.Array):
        allowed = allowed.copy().compute_chunk_sizes() if np.isnan(allowed.size) else allowed
    else:
        allowed = allowed.to_dask_array(lengths=True)
    if allowed.dtype != bool or allowed.shape != (sum(sizes),):
        raise ValueError(
            f"allowed has shape {allowed.shape} and type {allowed.dtype}. Give True or False for "
            f"each of the {sum(sizes):,} rows."
        )
    if isinstance(allowed, da.Array):
        return list(allowed.rechunk((sizes,)).to_delayed())
    # A copy, since a lazy search reads it later. Packed, it takes an eighth in the task graph.
    stretches = np.split(allowed, np.cumsum(sizes)[:-1])
    return [dask.delayed(partitions.unpacked)(np.packbits(one), len(one)) for one in stretches]


def row_blocks(table: Any, name: str) -> tuple[list[Delayed], int]:
    """A task for each partition of whole rows, and the number of columns."""
    if table.ndim != 2 or np.isnan(table.shape[1]):
        raise ValueError(
            f"{name} must be a table of rows and a known number of columns. For a single column, "
            f"use {name}[:, None] of an array, or {name}.to_frame() of a series."
        )
    if isinstance(table, da.Array):
        whole = table.rechunk({1: -1}) if table.numblocks[1] > 1 else table
        return list(whole.to_delayed().ravel()), table.shape[1]
    return table.to_delayed(), table.shape[1]


def as_arrays(
    answers: list[Delayed], sizes: list[int], empty: tuple[Matrix, ...]
) -> tuple[da.Array, ...]:
    """A lazy array for each of the answers' arrays, which without any lines are like `empty`."""

    def lazy(number: int, like: Matrix) -> da.Array:
        pick = dask.delayed(operator.itemgetter(number))
        blocks = [
            da.from_delayed(pick(answer), (size, *like.shape[1:]), meta=like)
            for answer, size in zip(answers, sizes, strict=True)
        ]
        whole = da.concatenate(blocks)
        return _UnfusedArray(whole.dask, whole.name, whole.chunks, meta=like)

    return tuple(lazy(number, like) for number, like in enumerate(empty))
