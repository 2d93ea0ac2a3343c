"""Check the data given to an estimator.

scikit-learn's validation takes longer than a small search. Input that is plainly fine skips it;
everything else goes through it, so conversions and messages are the familiar ones.
"""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import DataConversionWarning, EfficiencyWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, validate_data

from nearkin.search.arrays import Matrix
from nearkin.search.engines.precomputed import is_nearest_first

# Larger frames gain nothing from the shortcut, and may be costly to convert only to be looked at.
_SMALL_FRAME_CELLS = 200_000

Encoded = tuple[np.ndarray, np.ndarray]  # An output's sorted classes, and each row's among them.


def check_rows(
    estimator: Any, X: Any, *, reset: bool, allow_nan: bool, accept_sparse: Any = "csr"
) -> Matrix:
    """Return X as a numeric matrix; record its columns if `reset`, or else compare them."""
    rows, names = _plain_rows(X)
    if rows is not None and _is_clean(rows, allow_nan) and (accept_sparse or _is_dense(rows)):
        if reset:
            estimator.n_features_in_ = rows.shape[1]
            estimator.__dict__.pop("feature_names_in_", None)
            if names:
                estimator.feature_names_in_ = np.array(names, dtype=object)
            return rows
        fitted_names = getattr(estimator, "feature_names_in_", None)  # shap sets it to None.
        known = [] if fitted_names is None else list(fitted_names)
        if rows.shape[1] == estimator.n_features_in_ and names == known:
            return rows
    options = {
        "accept_sparse": accept_sparse,
        "ensure_all_finite": "allow-nan" if allow_nan else True,
    }
    rows = validate_data(estimator, X, reset=reset, **options)
    # "numeric" leaves dates, and lists that hold None, as they are.
    return rows if rows.dtype.kind in "fiub" else check_array(rows, dtype=np.float64, **options)


def check_distances(matrix: Matrix) -> Matrix:
    """Return precomputed distances as an array or a CSR graph."""
    values = matrix
    if sparse.issparse(matrix):
        if matrix.format not in ("csr", "csc", "coo", "lil"):
            raise TypeError(
                f"The sparse format {matrix.format!r} does not keep explicit zeros apart from "
                "absent entries, so it cannot hold a distance graph. Build the graph as CSR."
            )
        matrix = check_array(matrix, accept_sparse="csr", input_name="X")
        values = matrix.data
    if values.size and values.min() < 0:
        raise ValueError(
            f"Negative values in data, down to {values.min()}, cannot be precomputed distances. "
            "If they are similarities, convert them to distances first."
        )
    if sparse.issparse(matrix) and not is_nearest_first(matrix):
        warnings.warn(
            "The precomputed graph is not sorted by row values, so a copy is sorted on each call. "
            "KNeighborsTransformer and RadiusNeighborsTransformer make sorted graphs.",
            EfficiencyWarning,
            stacklevel=4,
        )
    return matrix


def check_targets(estimator: Any, y: Any, n_rows: int) -> np.ndarray:
    """Return y as a 1-D or 2-D array with an entry for each training row."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None. "
            "Call fit(X, y)."
        )
    if hasattr(y, "to_numpy") and isinstance(getattr(y, "dtype", None), np.dtype):
        y = y.to_numpy()
    plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiubU"
    if not (plain and _is_clean(y, allow_nan=False)):
        y = check_array(y, accept_sparse="csr", ensure_2d=False, dtype=None, input_name="y")
        y = y.toarray() if sparse.issparse(y) else y
    if y.shape[:1] != (n_rows,):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {n_rows} rows and y has shape "
            f"{y.shape}. Give one target for each row."
        )
    return y


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray | None:
    """Return weights in the same ratios, or None where they would change nothing."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}. Give one weight for each of {n_rows} rows."
        )
    if weights.min() < 0 or not weights.any():
        raise ValueError(
            f"sample_weight runs from {weights.min()} to {weights.max()}. "
            "Use no negative weight, and at least one above zero."
        )
    if weights.min() == weights.max():
        return None
    # A power of two rounds nothing, and keeps the sums of huge or tiny weights in range.
    return np.ldexp(weights, -np.frexp(weights.max())[1])


def encode_outputs(estimator: Any, y: Any, n_rows: int) -> list[Encoded]:
    """Check a classifier's targets, and number the labels of each output."""
    if hasattr(y, "factorize") and y.dtype.kind == "O" and y.shape == (n_rows,):
        # pandas numbers its text many times sooner than it turns it into Python's strings.
        with suppress(TypeError):
            codes, labels = y.factorize()
            labels = np.asarray(labels, object)
            if codes.min() >= 0 and all(isinstance(label, str) for label in labels):
                classes, places = np.unique(labels, return_inverse=True)
                return [_checked(classes, places[codes])]
    y = check_targets(estimator, y, n_rows)
    if y.shape[1:] == (1,):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
            DataConversionWarning,
            stacklevel=3,
        )
    return [_encode_labels(labels) for labels in y.reshape(len(y), -1).T]


def _encode_labels(labels: np.ndarray) -> Encoded:
    if labels.dtype.kind in "OUT":
        # Hashing the rows and sorting only the classes is many times faster for text.
        items = labels.tolist()
        distinct = set(items)
        discrete = all(isinstance(label, str) for label in distinct)
        if not discrete and any(isinstance(label, str) for label in distinct):
            stray = next(label for label in items if not isinstance(label, str))
            raise ValueError(f"y mixes text with {stray!r}. Drop such rows, or use y.astype(str).")
        if not discrete:
            check_classification_targets(labels)
        places = {label: place for place, label in enumerate(sorted(distinct))}
        classes = np.array(list(places), dtype=labels.dtype)
        codes = np.fromiter(map(places.__getitem__, items), np.intp, len(items))
    else:
        classes, codes = _encode_numbers(labels)
        discrete = labels.dtype.kind in "iubS" or (
            labels.dtype.kind == "f" and bool((classes == classes.round()).all())
        )
    if not discrete:
        check_classification_targets(labels)  # It refuses what looks like a regression target.
    return _checked(classes, codes)


def _checked(classes: np.ndarray, codes: np.ndarray) -> Encoded:
    if 2 * len(classes) > len(codes):
        check_classification_targets(codes)  # It warns that so many classes may be a mistake.
    # The narrowest type keeps the random reads of a vote in cache.
    return classes, codes.astype(np.min_scalar_type(-len(classes)))


def _encode_numbers(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if labels.dtype.kind == "i" and labels.min() >= 0 and labels.max() < len(labels):
        present = np.bincount(labels) > 0
        return np.flatnonzero(present).astype(labels.dtype), (np.cumsum(present) - 1)[labels]
    return np.unique(labels, return_inverse=True)


def _plain_rows(X: Any) -> tuple[Any, list[str]]:
    """Return X as a non-empty numeric array or CSR matrix, or else None, and its column names."""
    names: list[str] = []
    if hasattr(X, "to_numpy") and hasattr(X, "columns"):
        columns = X.columns
        names = columns.tolist() if hasattr(columns, "tolist") else list(columns)
        if len(X) * len(names) > _SMALL_FRAME_CELLS or set(map(type, names)) != {str}:
            return None, names
        X = X.to_numpy() if len(set(names)) == len(names) else None
    elif type(X) is list:
        try:
            X = np.asarray(X)
        except ValueError:
            return None, names
    plain = type(X) in (np.ndarray, sparse.csr_array, sparse.csr_matrix)
    usable = plain and X.ndim == 2 and X.dtype.kind in "fiub" and all(X.shape)
    return (X if usable else None), names


def _is_dense(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray)


def _is_clean(matrix: Matrix, allow_nan: bool) -> bool:
    values = matrix if _is_dense(matrix) else matrix.data
    if values.dtype.kind != "f":
        return True
    return not np.isinf(values).any() if allow_nan else bool(np.isfinite(values).all())
