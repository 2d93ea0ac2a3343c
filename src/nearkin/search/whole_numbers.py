"""Whole numbers beyond 2**53 do not all fit a float64. None is made equal to another unnoticed."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from nearkin.messages import remark
from nearkin.search import frames, inputs
from nearkin.search.arrays import Matrix
from nearkin.search.metrics import Metric

_ALL_FIT = 2**53
_REMEDIES = (
    "For hashes, give their bytes, as hashes.view(numpy.uint8), with metric='hamming' and "
    "packed=True. Number other labels from 0. For times and counts, subtract a common offset, or "
    "accept the rounding with .astype(float)."
)


def check_whole_numbers(given: Any, matrix: Matrix, name: str, metric: Metric) -> None:
    """Refuse rounding that makes numbers equal, or may do so where equality is what is measured.

    `matrix` is what `given` has become. Any other rounding gets a remark.
    """
    if isinstance(given, np.ndarray) and given.dtype.kind == "f":
        return
    example = None
    for column in _large_columns(given, matrix):
        numbers = np.unique(column)
        sizes = np.abs(numbers) if numbers.dtype == object else np.abs(numbers).astype(np.uint64)
        odd_parts = sizes // np.maximum(sizes & -sizes, 1)
        if not len(rounded := numbers[odd_parts >= _ALL_FIT]):
            continue
        example = rounded[0]
        if metric.compares_labels or (np.diff(numbers.astype(np.float64)) == 0).any():
            raise ValueError(
                f"{name} holds whole numbers beyond 2**53, such as {example}, which float64 "
                f"cannot tell from those next to them. {_REMEDIES}"
            )
    if example is not None:
        remark(
            f"{name} holds whole numbers beyond 2**53, such as {example}, which are rounded to "
            "float64. To keep them whole, subtract a common offset."
        )


def _large_columns(given: Any, matrix: Matrix) -> Iterator[np.ndarray]:
    """The whole numbers, as they were given, of each column that reaches 2**53."""
    if inputs.is_tensor(matrix):
        if matrix.is_floating_point():
            return
        matrix = matrix.cpu().numpy()
    values = matrix.data.reshape(-1, 1) if inputs.is_sparse(matrix) else matrix
    if values.dtype.itemsize < 8 or not values.size or not _is_large(values, None):
        return
    for place in np.flatnonzero(_is_large(values, 0)).tolist():
        column = values[:, place]
        if column.dtype.kind == "f" and not inputs.is_sparse(matrix):  # It may have been mixed.
            column = _given_column(given, place, matrix.shape)
        if column.dtype.kind in "iu":
            yield column
        elif column.dtype == object:
            yield np.array([int(cell) for cell in column if _is_whole(cell)], object)


def _is_large(values: np.ndarray, axis: int | None) -> np.ndarray:
    return (np.fmax.reduce(values, axis) >= _ALL_FIT) | (np.fmin.reduce(values, axis) <= -_ALL_FIT)


def _is_whole(cell: object) -> bool:
    return isinstance(cell, Integral) or (isinstance(cell, float) and cell.is_integer())


def _given_column(given: Any, place: int, shape: tuple[int, int]) -> np.ndarray:
    labels = frames.labels_of(given)
    if labels is not None and len(set(labels)) == shape[1]:
        column = given[labels[place]]
        if not hasattr(column, "to_list"):
            return np.asarray(column)
        return np.array(column.to_list(), object)  # A column with gaps would turn into floats.
    cells = np.asarray(given, object)
    if cells.size != shape[0] * shape[1]:  # A column of arrays.
        cells = np.array([np.asarray(row, object) for row in cells.ravel()])
    return cells.reshape(shape)[:, place]
