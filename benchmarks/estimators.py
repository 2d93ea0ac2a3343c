"""Time the estimators against scikit-learn, scikit-learn-intelex and SciPy's cKDTree.

    python -m benchmarks.estimators [name filter]

A workload is a fit and one method call, except that "one row" ones time only their 100 calls.
Data is generated from fixed seeds, apart from scikit-learn's own small tables.
"""

import inspect
import logging
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import cKDTree
from sklearn import datasets, impute, neighbors
from sklearn.preprocessing import normalize

import nearkin
from benchmarks import results
from benchmarks.timing import best_time, report

Call = Callable[[], object]
# Training rows, their targets and the queries.
Split = tuple[Any, Any, Any]


def clusters(n_rows: int, n_columns: int, n_queries: int, n_classes: int = 5) -> Split:
    """Overlapping clumps, labelled by clump."""
    X, y = datasets.make_blobs(
        n_rows + n_queries, n_columns, centers=n_classes, cluster_std=4, random_state=0
    )
    return X[:n_rows], y[:n_rows], X[n_rows:]


def shipped(load: Callable[..., Any], as_frame: bool = False) -> Split:
    X, y = load(return_X_y=True, as_frame=as_frame)
    return X[::2], y[::2], X[1::2]


def text_labels() -> Split:
    X, y, queries = clusters(100_000, 4, 20_000, n_classes=30)
    return X, pd.Series([f"species {label}" for label in y]), queries


def documents() -> Split:
    """Unit rows of word counts, with Zipf's law over 30,000 words."""
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(20, 30_020)
    words = rng.choice(30_000, (11_000, 60), p=frequency / frequency.sum())
    owners = np.repeat(np.arange(len(words)), words.shape[1])
    X = normalize(sparse.csr_matrix((np.ones(words.size), (owners, words.ravel()))))
    return X[:10_000], rng.integers(0, 20, 10_000), X[10_000:]


def places() -> Split:
    """Latitudes and longitudes spread evenly over the globe."""
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arcsin(rng.uniform(-1, 1, 55_000)), rng.uniform(-np.pi, np.pi, 55_000)])
    return X[:50_000], None, X[50_000:]


def gaps(n_rows: int, n_columns: int) -> Split:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, None, X


def libraries(name: str, params: dict[str, Any]) -> dict[str, Any]:
    """Make the estimator from each library that has it."""
    theirs = getattr(impute if name == "KNNImputer" else neighbors, name)
    models = {"nearkin": getattr(nearkin, name)(**params), "scikit-learn": theirs(**params)}
    if "n_jobs" in inspect.signature(theirs).parameters:
        # Its trees use one core unless asked, and its threads slow a small job down.
        models["scikit-learn n_jobs=-1"] = theirs(n_jobs=-1, **params)
    with suppress(ImportError):
        from sklearnex import neighbors as intel

        if hasattr(intel, name):
            models["intelex"] = getattr(intel, name)(**params)
    return models


def batch(name: str, method: str, data: Split, **params: Any) -> dict[str, Call]:
    X, y, queries = data

    def run(model: Any) -> object:
        if method.startswith("fit_"):
            return getattr(model, method)(X, y)
        return getattr(model.fit(X, y), method)(queries)

    return {library: partial(run, model) for library, model in libraries(name, params).items()}


def one_row(name: str, method: str, data: Split, **params: Any) -> dict[str, Call]:
    X, y, queries = data
    rows = [queries[row : row + 1] for row in range(100)]

    def run(model: Any) -> object:
        return [getattr(model, method)(row) for row in rows]

    models = libraries(name, params)
    models.pop("scikit-learn n_jobs=-1", None)  # one query cannot be shared out
    return {library: partial(run, model.fit(X, y)) for library, model in models.items()}


def radius_graph(data: Split, radius: float) -> dict[str, Call]:
    X = data[0]

    def with_scipy() -> object:
        tree = cKDTree(X)
        return tree.sparse_distance_matrix(tree, radius, output_type="coo_matrix").tocsr()

    options = {"radius": radius, "mode": "distance", "include_self": True}
    return {
        "nearkin": partial(nearkin.radius_neighbors_graph, X, **options),
        "scikit-learn": partial(neighbors.radius_neighbors_graph, X, **options),
        "scikit-learn n_jobs=-1": partial(
            neighbors.radius_neighbors_graph, X, n_jobs=-1, **options
        ),
        "cKDTree": with_scipy,
    }


def workloads() -> dict[str, Callable[[], dict[str, Call]]]:
    """Name each workload, with a function that prepares its contenders."""
    iris, digits = shipped(datasets.load_iris), shipped(datasets.load_digits)
    diabetes = shipped(datasets.load_diabetes)
    frame = shipped(datasets.load_breast_cancer, as_frame=True)
    narrow, middling = clusters(50_000, 3, 10_000), clusters(10_000, 10, 1_000)
    wide, classes = clusters(30_000, 32, 3_000), clusters(50_000, 4, 10_000, n_classes=2_000)
    classify, regress = "KNeighborsClassifier", "KNeighborsRegressor"
    search, lof, vote = "NearestNeighbors", "LocalOutlierFactor", "RadiusNeighborsClassifier"
    return {
        "predict, iris": lambda: batch(classify, "predict", iris),
        "predict, digits": lambda: batch(classify, "predict", digits),
        "predict, 30k x 32": lambda: batch(classify, "predict", wide),
        "predict_proba, 50k x 3": lambda: batch(classify, "predict_proba", narrow),
        "predict, 2,000 classes": lambda: batch(classify, "predict", classes),
        "predict, text labels": lambda: batch(classify, "predict", text_labels()),
        "predict, sparse text": lambda: batch(classify, "predict", documents(), metric="cosine"),
        "regress, diabetes": lambda: batch(regress, "predict", diabetes),
        "regress, 30k x 32": lambda: batch(regress, "predict", wide, weights="distance"),
        "one row, predict": lambda: one_row(classify, "predict", middling),
        "one row, frame": lambda: one_row(classify, "predict_proba", frame),
        "one row, regress": lambda: one_row(regress, "predict", narrow),
        "one row, kneighbors": lambda: one_row(search, "kneighbors", digits),
        "kneighbors, haversine": lambda: batch(search, "kneighbors", places(), metric="haversine"),
        "kneighbors_graph, 50k x 3": lambda: batch(search, "kneighbors_graph", narrow),
        "k transformer": lambda: batch("KNeighborsTransformer", "fit_transform", middling),
        "radius_neighbors, 50k x 3": lambda: batch(search, "radius_neighbors", narrow),
        "radius graph, iris": lambda: radius_graph(iris, 1.0),
        "radius graph, 50k x 3": lambda: radius_graph(narrow, 0.7),
        "radius transformer": lambda: batch("RadiusNeighborsTransformer", "transform", narrow),
        "radius predict": lambda: batch(vote, "predict", narrow, outlier_label=0),
        "radius predict_proba": lambda: batch(vote, "predict_proba", iris, outlier_label=0),
        "radius regress": lambda: batch("RadiusNeighborsRegressor", "predict", narrow),
        "LOF, digits": lambda: batch(lof, "fit_predict", digits),
        "LOF novelty, 10k x 10": lambda: batch(lof, "score_samples", middling, novelty=True),
        "impute, 500 x 8": lambda: batch("KNNImputer", "fit_transform", gaps(500, 8)),
        "impute, 20k x 20": lambda: batch("KNNImputer", "fit_transform", gaps(20_000, 20)),
    }


def main(name_filter: str = "") -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    chosen = {name: make for name, make in workloads().items() if name_filter in name}
    if not chosen:
        sys.exit(f"No workload has {name_filter!r} in its name. They are: {'; '.join(workloads())}")
    timings = {}
    for name, make in chosen.items():
        print(name, file=sys.stderr)
        calls = make()
        calls["nearkin"]()  # A first use may compile.
        timings[name] = {library: best_time(call) for library, call in calls.items()}
    report("Estimators", timings)
    if not name_filter:
        results.save_timings("estimators", timings)
        results.plot_speed("estimators", timings)


if __name__ == "__main__":
    main(*sys.argv[1:2])
