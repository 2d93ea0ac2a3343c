"""Translate scikit-learn's ways to state a metric into an index that searches by it."""

import warnings
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from nearkin.estimators.parameters import POWER, ParameterError, check_parameter, thread_count
from nearkin.search import Index
from nearkin.search.arrays import Matrix
from nearkin.search.engines.precomputed import CallableIndex, PrecomputedIndex

AnyIndex = Index | CallableIndex | PrecomputedIndex

_KD_TREE = {"euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev", "infinity"}
_KD_TREE |= {"minkowski", "p"}
_BALL_TREE = _KD_TREE | {"seuclidean", "mahalanobis", "haversine", "braycurtis", "canberra"}
_BALL_TREE |= {"hamming", "dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener"}
_BALL_TREE |= {"sokalsneath", "pyfunc"}
_NAMES = _BALL_TREE | {"cosine", "correlation", "sqeuclidean", "yule", "nan_euclidean"}
_NAMES |= {"precomputed"}
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}

TREES = {"kd_tree": _KD_TREE, "ball_tree": _BALL_TREE}


def effective_metric(
    metric: Any, p: float | None, metric_params: dict[str, Any] | None
) -> tuple[Any, dict[str, Any]]:
    """Settle `effective_metric_` and `effective_metric_params_`."""
    if not (
        metric in _NAMES if isinstance(metric, str) else callable(metric) or _is_object(metric)
    ):
        raise ParameterError(
            f"The 'metric' parameter cannot be {metric!r}. "
            f"Use a function, a DistanceMetric or one of {', '.join(sorted(_NAMES))}."
        )
    # A function's arguments are its own business, and may not be copyable.
    params = dict(metric_params or {})
    if metric_params and not callable(metric) and metric != "pyfunc":
        params = deepcopy(params)
    if "p" in params and p is not None:
        warnings.warn(
            f"p={p} is ignored, since metric_params has p={params['p']}. Pass p=None with it.",
            SyntaxWarning,
            stacklevel=4,
        )
    if metric not in ("minkowski", "p"):
        return metric, params
    p = params.pop("p", p)
    w = params.pop("w", None)
    check_parameter("p", p, POWER)
    if w is None and p in _NAMED_POWERS:
        return _NAMED_POWERS[p], params
    return metric, params | {"p": p, "w": w}


def check_algorithm(algorithm: str, metric: Any, params: dict[str, Any]) -> None:
    """Refuse what scikit-learn refuses, so that code which runs here also runs there."""
    remedy = "Use algorithm='auto': the choice changes neither the answer nor the speed."
    if metric in ("minkowski", "p") and params["p"] < 1:
        if algorithm in TREES:
            raise ValueError(f"algorithm={algorithm!r} does not support 0 < p < 1. {remedy}")
        warnings.warn(
            f"Minkowski with 0 < p < 1 (p={params['p']}) breaks the triangle inequality, so it is "
            "not a metric. The neighbours are still exact.",
            stacklevel=4,
        )
    if algorithm not in TREES or _is_object(metric):
        return
    if ("pyfunc" if callable(metric) else metric) not in TREES[algorithm]:
        raise ValueError(f"Metric {metric!r} is not valid for algorithm={algorithm!r}. {remedy}")
    if algorithm == "kd_tree" and params.get("w") is not None:
        raise ValueError(f"algorithm='kd_tree' does not take the column weights w. {remedy}")


def build_index(
    rows: Matrix,
    metric: Any,
    params: dict[str, Any],
    n_jobs: int | None,
    device: str,
    recall: float | None = None,
) -> AnyIndex:
    """Index a copy of the rows under an effective metric."""
    if _is_object(metric):
        metric, params = _unpack(metric)
    if metric == "pyfunc":
        params = dict(params)
        metric = params.pop("func", None)
        if not callable(metric):
            raise ValueError("metric='pyfunc' needs a function. Pass metric_params={'func': f}.")
    if callable(metric) or metric == "precomputed":
        if device != "cpu":
            raise ValueError(
                f"metric={metric!r} cannot run on device={device!r}. Use device='cpu'."
            )
        if callable(metric):
            return CallableIndex(rows, partial(metric, **params))
        return PrecomputedIndex(rows)
    params = {name: value for name, value in params.items() if value is not None}
    threads = partial(thread_count, n_jobs)
    return Index(rows, metric, recall=recall, threads=threads, device=device, **params)


def set_threads(index: AnyIndex, n_jobs: int | None) -> None:
    """Let each query choose its threads, since it may run in another worker than the fit did."""
    if isinstance(index, Index):
        index.threads = partial(thread_count, n_jobs)


def tree_metric(tree: Any) -> Any:
    """Return the DistanceMetric that a KDTree or BallTree was built with."""
    return next(part for part in tree.__getstate__() if _is_object(part))


def _is_object(metric: Any) -> bool:
    if isinstance(metric, str):
        return False
    from sklearn.metrics import DistanceMetric  # slow to import, and seldom needed

    return isinstance(metric, DistanceMetric)


def _unpack(metric: Any) -> tuple[Any, dict[str, Any]]:
    """Find the name and parameters of a DistanceMetric, which shows them only to pickle."""
    name = type(metric).__name__.partition("Distance")[0].lower()
    if name not in _BALL_TREE or name == "pyfunc":
        return partial(_measure_pair, metric), {}
    p, vector, matrix = metric.__getstate__()[:3]
    params: dict[str, dict[str, Any]] = {
        "minkowski": {"p": p, "w": vector if len(vector) else None},
        "seuclidean": {"V": vector},
        "mahalanobis": {"VI": matrix},
    }
    return name, params.get(name, {})


def _measure_pair(metric: Any, a: np.ndarray, b: np.ndarray) -> float:
    return metric.pairwise(np.array([a]), np.array([b]))[0, 0]
