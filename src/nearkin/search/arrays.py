"""The types of the arrays that a search takes and returns."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A 2-D NumPy array, SciPy CSR array or CUDA tensor. The three have no type in common.
Matrix: TypeAlias = Any
Distances: TypeAlias = NDArray[np.float64]
RowNumbers: TypeAlias = NDArray[np.int64]
Neighbours: TypeAlias = tuple[Distances, RowNumbers]  # Both of shape (queries, k).
Pairs: TypeAlias = tuple[RowNumbers, RowNumbers, Distances]
Counts: TypeAlias = NDArray[np.int64]

EMPTY_PLACE = -1  # In a short answer, the row number beside a distance of infinity.

if TYPE_CHECKING:
    from scipy.sparse import csr_array, csr_matrix

    # SciPy has no types of its own, so without scipy-stubs its classes would be read as Any.
    class CsrArray(csr_array):
        data: Distances
        indices: NDArray[np.int32 | np.int64]
        indptr: NDArray[np.int32 | np.int64]

    class CsrMatrix(csr_matrix):
        data: Distances
        indices: NDArray[np.int32 | np.int64]
        indptr: NDArray[np.int32 | np.int64]
