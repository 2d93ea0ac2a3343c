"""Exact k-nearest neighbours, on arrays and tables.

Names load on first use, so that `Index` does not pay for scikit-learn or Polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import_module("nearkin.forks")  # It notes this process, so as to know its children.

if TYPE_CHECKING:
    from nearkin.compiling import compile_kernels
    from nearkin.estimators.classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
    from nearkin.estimators.graphs import (
        KNeighborsTransformer,
        NearestNeighbors,
        RadiusNeighborsTransformer,
        kneighbors_graph,
        radius_neighbors_graph,
    )
    from nearkin.estimators.imputer import KNNImputer
    from nearkin.estimators.outliers import LocalOutlierFactor
    from nearkin.estimators.regressors import KNeighborsRegressor, RadiusNeighborsRegressor
    from nearkin.evaluation.evaluating import evaluate
    from nearkin.evaluation.sweep import sweep_k
    from nearkin.loading import load
    from nearkin.pages.public import duplicates_page, match_page, predict_page, similar_page
    from nearkin.search import Index, distances
    from nearkin.table_io import read_table
    from nearkin.tables.estimators import TableClassifier, TableRegressor
    from nearkin.tables.impute.imputer import TableImputer
    from nearkin.tables.similar.neighbors import TableNeighbors

__all__ = [
    "Index",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "TableClassifier",
    "TableImputer",
    "TableNeighbors",
    "TableRegressor",
    "compile_kernels",
    "distances",
    "duplicates_page",
    "evaluate",
    "kneighbors_graph",
    "load",
    "match_page",
    "predict_page",
    "radius_neighbors_graph",
    "read_table",
    "similar_page",
    "sweep_k",
]

_HOMES = {
    "KNeighborsClassifier": "estimators.classifiers",
    "RadiusNeighborsClassifier": "estimators.classifiers",
    "KNeighborsTransformer": "estimators.graphs",
    "NearestNeighbors": "estimators.graphs",
    "RadiusNeighborsTransformer": "estimators.graphs",
    "kneighbors_graph": "estimators.graphs",
    "radius_neighbors_graph": "estimators.graphs",
    "KNNImputer": "estimators.imputer",
    "LocalOutlierFactor": "estimators.outliers",
    "KNeighborsRegressor": "estimators.regressors",
    "RadiusNeighborsRegressor": "estimators.regressors",
    "Index": "search",
    "distances": "search",
    "read_table": "table_io",
    "TableNeighbors": "tables.similar.neighbors",
    "TableClassifier": "tables.estimators",
    "TableRegressor": "tables.estimators",
    "TableImputer": "tables.impute.imputer",
    "evaluate": "evaluation.evaluating",
    "sweep_k": "evaluation.sweep",
    "load": "loading",
    "compile_kernels": "compiling",
    "similar_page": "pages.public",
    "predict_page": "pages.public",
    "match_page": "pages.public",
    "duplicates_page": "pages.public",
}


def _load(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    return globals()[name]


if not TYPE_CHECKING:  # A type checker would take it to mean that every name exists.
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
