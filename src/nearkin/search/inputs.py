"""Turn what callers pass into rows that the kernels can read, or say what is wrong with it."""

import operator
import sys
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin.search.arrays import Matrix
from nearkin.search.kernels.rows import STORED_TYPES, Rows

MOST_ROWS = 2**31 - 2  # Row numbers are stored as int32.
MOST_DENSE_COLUMNS = 2**22  # Keeps the filters' float32 sums and their margins in range.
HAS_NAN, HAS_INFINITY = 1, 2

TYPE_CODES = {dtype: code for code, dtype in enumerate(STORED_TYPES)}


def is_sparse(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # Nobody has a sparse array without importing it.
    return sparse is not None and bool(sparse.issparse(data))


def is_tensor(data: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(data, torch.Tensor)


def as_matrix(data: Any, name: str, *, one_row: bool = False) -> Matrix:
    """A 2-D array, sparse array or CUDA tensor of real numbers, copied only if it is a list."""
    if type(data) is not np.ndarray or data.dtype not in TYPE_CODES:
        if is_tensor(data):
            data = data.detach() if data.is_cuda else data.detach().numpy()
        elif not is_sparse(data):
            data = _as_numbers(data, name)
        if data.is_complex() if is_tensor(data) else data.dtype.kind == "c":
            raise ValueError(
                f"{name} holds complex numbers. Give their real and imaginary parts a column each."
            )
    if one_row and data.ndim == 1:
        data = data.reshape(1, -1)
    if data.ndim != 2:
        raise ValueError(
            f"{name} must be a table of rows and columns, but has shape {tuple(data.shape)}. "
            f"For a single column, use {name}.reshape(-1, 1); for no rows, numpy.empty((0, n))."
        )
    return data.tocsr() if hasattr(data, "tocsr") else data


def _as_numbers(data: Any, name: str) -> np.ndarray:
    if type(data) is not np.ndarray and hasattr(data, "filled") and hasattr(data, "mask"):
        data = data.astype(np.float64).filled(np.nan)
    try:
        array = np.asarray(data)
        if _holds_rows(array):
            array = np.array(array.ravel().tolist())
        if array.dtype.kind in "USMm":
            raise TypeError(f"its values are of type {array.dtype}")
        return array if array.dtype.kind in "fiubc" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} is not a table of numbers: {error}. Give rows of equal length that hold "
            "numbers only, or use TableNeighbors for text and dates."
        ) from None


def _holds_rows(array: np.ndarray) -> bool:
    """Whether it is a column with a list or an array in each cell, as frames hold embeddings."""
    is_column = array.dtype == object and array.ndim > 0 and 0 < array.size == len(array)
    return is_column and isinstance(array.item(0), np.ndarray | list | tuple)


def as_points(data: object, *, in_memory: bool = True) -> Matrix:
    points = as_matrix(data, "points")
    n_rows, width = points.shape
    if width == 0:
        raise ValueError(
            f"points is empty, with shape {(n_rows, width)}. Give at least one column; an index "
            "without rows starts from numpy.empty((0, columns))."
        )
    if (in_memory and n_rows > MOST_ROWS) or (width > MOST_DENSE_COLUMNS and not is_sparse(points)):
        raise ValueError(
            f"points has shape {(n_rows, width)}, but an index holds at most {MOST_ROWS:,} rows "
            f"in memory, and {MOST_DENSE_COLUMNS:,} dense columns. Give path= for more rows, or a "
            "sparse array for more columns."
        )
    return points


def as_queries(data: object, width: int, name: str = "queries") -> Matrix:
    queries = as_matrix(data, name, one_row=True)
    if queries.shape[1] != width:
        raise ValueError(
            f"Each row of {name} has {queries.shape[1]} columns, but the rows to compare with "
            f"have {width}. Give the same columns in the same order."
        )
    return queries


def is_storable(matrix: Matrix) -> bool:
    return type(matrix) is np.ndarray and matrix.dtype in TYPE_CODES and matrix.flags.c_contiguous


def as_storable(matrix: Matrix) -> np.ndarray:
    """A dense C array in the narrowest stored type that holds every value of the matrix's type."""
    if is_storable(matrix):
        return matrix
    if is_tensor(matrix):
        matrix = matrix.cpu()
        matrix = (matrix.float() if "bfloat" in str(matrix.dtype) else matrix).numpy()
    elif is_sparse(matrix):
        matrix = matrix.toarray()
    return np.ascontiguousarray(matrix, _stored_type(matrix.dtype))


@cache
def _stored_type(given: np.dtype) -> np.dtype:
    return next((x for x in reversed(STORED_TYPES) if np.can_cast(given, x)), STORED_TYPES[0])


@cache
def common_type(*types: np.dtype) -> np.dtype:
    """The narrowest stored type that holds the values of all these."""
    return _stored_type(np.result_type(*types))


def stored_type_of(matrix: Matrix) -> np.dtype:
    return np.dtype(np.float64) if is_sparse(matrix) else as_storable(matrix[:0]).dtype


def narrowed(rows: np.ndarray, stored_type: np.dtype, *, rounds: bool) -> np.ndarray:
    """New rows in an index's type, if that holds their values or they may be rounded to it."""
    if common_type(rows.dtype, stored_type) == stored_type:
        return rows
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = rows.astype(stored_type)
    if not rounds or stored_type.kind != "f":
        return narrow if np.array_equal(narrow, rows, equal_nan=True) else rows
    if (beyond := np.isinf(narrow)).any():
        raise ValueError(
            f"points holds {rows[beyond][0]}, which is beyond the index's type, {stored_type}. "
            "Give the rows as an array of a wider type, which widens the index."
        )
    return narrow


def kernel_rows(array: np.ndarray) -> Rows:
    # Bytes are one array type, so one compilation, whatever the caller's type.
    data = np.frombuffer(array.data, np.uint8)
    width = array.shape[1]
    return Rows(data, TYPE_CODES[array.dtype], width, width * array.itemsize)


def refuse_faults(
    faults: int, matrix: Matrix, name: str, allows_nan: bool, first_row: int = 0
) -> None:
    """Raise if `faults` has HAS_INFINITY, or HAS_NAN where that is not allowed."""
    if not faults & (HAS_INFINITY if allows_nan else HAS_INFINITY | HAS_NAN):
        return
    cells = matrix.tocoo() if is_sparse(matrix) else None
    values = as_storable(matrix).reshape(-1) if cells is None else cells.data
    at = int(np.argmax(np.isinf(values) if allows_nan else ~np.isfinite(values)))
    row, column = divmod(at, matrix.shape[1]) if cells is None else (cells.row[at], cells.col[at])
    if np.isnan(values[at]):
        fault, remedy = "NaN", "Fill or drop the gaps, or use metric='nan_euclidean'."
    else:
        fault, remedy = "infinity", "Replace it with a finite number, or drop the row."
    raise ValueError(f"{name} contains {fault} in row {first_row + row}, column {column}. {remedy}")


def find_faults(values: Matrix) -> int:
    """HAS_NAN and HAS_INFINITY for an array or a tensor."""
    if type(values) is np.ndarray and np.count_nonzero(np.isfinite(values)) == values.size:
        return 0
    has_nan = bool((values != values).any())
    has_infinity = bool((abs(values) == np.inf).any())
    return HAS_NAN * has_nan + HAS_INFINITY * has_infinity


def as_recall(recall: object) -> float | None:
    if recall is None:
        return None
    if isinstance(recall, bool) or not isinstance(recall, Real) or not 0 < float(recall) <= 1:
        raise ValueError(
            f"recall={recall!r} is not a share of the neighbours. Use a number above 0 and up to "
            "1, such as 0.95, or None for an exact search."
        )
    return float(recall)


def as_count(value: Any, name: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or operator.index(value) < 1:
        raise ValueError(f"{name}={value!r} is not a count. Use a whole number of at least 1.")
    return operator.index(value)


def as_radii(radius: ArrayLike, n_queries: int, signed: bool, name: str = "radius") -> np.ndarray:
    if type(radius) is float and radius >= 0:
        return np.full(n_queries, radius)
    radii = _as_numbers(radius, name).astype(np.float64)
    if radii.ndim > 1 or radii.size not in (1, n_queries):
        raise ValueError(
            f"{name} has shape {radii.shape}. Give one number, or one for each of the "
            f"{n_queries} queries."
        )
    if not (radii >= (-np.inf if signed else 0)).all():
        raise ValueError(f"{name}={radius!r} is not a distance. Use a number that is 0 or more.")
    return np.full(n_queries, radii)
