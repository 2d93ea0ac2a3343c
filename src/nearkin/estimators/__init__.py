"""scikit-learn's neighbour estimators, under their own names, on nearkin's search."""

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

__all__ = [
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
