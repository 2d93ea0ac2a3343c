"""Nyström kernel ridge regression with a Matérn kernel, after a learned linear projection.

Splines and trees follow the features' own axes. This sees what depends on a mix of features, such
as a difference or a ratio. Rough fits first stretch the space along the directions in which the
target changes, which their average gradient outer product shows.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.search import distances

PENALTIES = (0.003, 0.05, 1.0)
_MOST_AXES = 48
_MOST_ROWS_FOR_EXACT_AXES = 128
_MOST_LANDMARKS = 300
_MOST_ROWS = 6000
_JITTER = 1e-3  # keeps the system solvable when landmarks coincide
_ROWS_AT_ONCE = 1000

_ROUGH_FITS = 2
_ROUGH_LANDMARKS = 150
_ROUGH_ROWS = 1200
_ROUGH_PENALTY = 0.1
# A direction grows by (its relative steepness + the floor) ** the power.
_STEEPNESS_FLOOR = 0.3
_STRETCH_POWER = 0.25


def _matern_3_2(distance: np.ndarray) -> np.ndarray:
    return (np.exp(-distance) * (1 + distance)).astype(np.float64, copy=False)


# Saved models name their kernel, so another function needs another name.
KERNELS = {"matern_3_2": _matern_3_2}
_KERNEL = "matern_3_2"


@dataclass
class KernelRidge:
    kernel: str  # one of KERNELS
    projection: np.ndarray  # (axes, the first features)
    landmarks: np.ndarray  # (landmarks, axes)
    coefficients: np.ndarray  # (outputs, landmarks)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return (rows, outputs). Unlike BLAS, `distances` and `einsum` add alike in any batch."""
        n_rows = features.shape[1]
        n_used = self.projection.shape[1]
        predictions = np.empty((n_rows, len(self.coefficients)))
        for start in range(0, n_rows, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            inputs = np.ascontiguousarray(features[:n_used, rows].T, np.float64)
            points = np.einsum("rf,af->ra", inputs, self.projection)
            similarities = KERNELS[self.kernel](distances(points, self.landmarks))
            predictions[rows] = np.einsum("rl,ol->ro", similarities, self.coefficients)
        return predictions


def initial_axes(features: np.ndarray) -> np.ndarray:
    """Return (axes, features): the features themselves or, if many, their principal components."""
    if len(features) <= _MOST_AXES:
        return np.eye(len(features))
    centred = features[:, :_MOST_ROWS] - features.mean(axis=1, keepdims=True)
    if features.shape[1] <= _MOST_ROWS_FOR_EXACT_AXES:
        return np.linalg.svd(centred.T.astype(np.float64), full_matrices=False).Vh[:_MOST_AXES]
    from sklearn.utils.extmath import randomized_svd  # slow to import, and seldom needed

    _, _, components = randomized_svd(centred.T, _MOST_AXES, n_iter=2, random_state=0)
    return components.astype(np.float64)


def fit_kernel_ridge(
    features: np.ndarray, axes: np.ndarray, target_matrices: list[np.ndarray], weight: np.ndarray
) -> tuple[KernelRidge, np.ndarray]:
    """Fit each target matrix at each penalty, in a space that is stretched for the first.

    Return one model and its predictions for all rows. Its outputs are ordered by penalty, then by
    target matrix, then by column. Rows of weight 0 are not fitted to.
    """
    training = np.flatnonzero(weight)[:_MOST_ROWS]
    points = features.T @ axes.T  # (rows, axes)
    centre = points[training].mean(axis=0)
    points -= centre
    rough = training[:_ROUGH_ROWS]
    metric = _learn_metric(points[rough], target_matrices[0][rough], weight[rough])
    points = points @ metric

    landmarks = points[training[:_MOST_LANDMARKS]]
    similarities = _matern_3_2(_fast_distances(points[training], landmarks))
    targets = np.hstack(target_matrices)[training]
    coefficients = _solve_nystrom(similarities, targets, weight[training], PENALTIES)

    predictions = np.empty((len(points), coefficients.shape[1]))
    predictions[training] = similarities @ coefficients
    others = np.delete(np.arange(len(points)), training)
    for rows in np.array_split(others, len(others) // _ROWS_AT_ONCE + 1):
        predictions[rows] = _matern_3_2(_fast_distances(points[rows], landmarks)) @ coefficients

    model = KernelRidge(
        kernel=_KERNEL,
        projection=np.ascontiguousarray(metric.T @ axes),
        landmarks=landmarks + centre @ metric,
        coefficients=coefficients.T,
    )
    return model, predictions


def _learn_metric(points: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return an (axes, axes) map that stretches the points, and leaves them a spread of 1."""
    metric = np.eye(points.shape[1])
    for _ in range(_ROUGH_FITS):
        metric /= _spread(points @ metric)
        metric = metric @ _stretch(points @ metric, targets, weight)
    metric /= _spread(points @ metric)
    return metric


def _spread(points: np.ndarray) -> float:
    return max(float(np.sqrt(points.var(axis=0).sum())), 1e-3)


def _stretch(points: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return a map that lengthens the directions in which a rough fit is steep, on average."""
    landmarks = points[:_ROUGH_LANDMARKS]
    distance = _fast_distances(points, landmarks)
    coefficients = _solve_nystrom(_matern_3_2(distance), targets, weight, (_ROUGH_PENALTY,))

    # The kernel's gradient at x is exp(-distance) * (landmark - x). Take it at the landmarks.
    decay = np.exp(-distance[: len(landmarks)])
    by_output = [
        (decay * own) @ landmarks - (decay @ own)[:, None] * landmarks for own in coefficients.T
    ]
    gradients = np.vstack(by_output)  # (outputs * landmarks, axes)
    steepness, directions = np.linalg.eigh(gradients.T @ gradients)
    relative = steepness.clip(0) / (steepness.mean() + 1e-300)
    return directions * (relative + _STEEPNESS_FLOOR) ** _STRETCH_POWER


def _fast_distances(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Euclidean distances in float32 from one matrix product: close enough for learning."""
    left = np.column_stack([points, (points**2).sum(axis=1), np.ones(len(points))])
    right = np.vstack([-2 * landmarks.T, np.ones(len(landmarks)), (landmarks**2).sum(axis=1)])
    squares = left @ right
    return np.sqrt(np.abs(squares, out=squares).astype(np.float32))


def _solve_nystrom(
    similarities: np.ndarray, targets: np.ndarray, weight: np.ndarray, penalties: tuple[float, ...]
) -> np.ndarray:
    """Return the coefficients at each penalty, side by side.

    `similarities` is (rows, landmarks), and its first rows are the landmarks themselves.
    """
    n_landmarks = similarities.shape[1]
    regulariser = similarities[:n_landmarks] + _JITTER * np.eye(n_landmarks)
    root_weight = np.sqrt(weight)[:, None]
    weighted = similarities * root_weight
    gram = weighted.T @ weighted
    moments = weighted.T @ (targets * root_weight)
    # Not SciPy's Cholesky: its BLAS has threads of its own, which would compete with NumPy's.
    return np.hstack([np.linalg.solve(gram + p * regulariser, moments) for p in penalties])
