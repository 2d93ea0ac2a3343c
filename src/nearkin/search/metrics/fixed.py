"""The metrics that are the same for rows of any width, and take no options."""

from functools import partial

import numpy as np

from nearkin.search.kernels import formulas
from nearkin.search.kernels.bounds import grid_filter
from nearkin.search.kernels.sparse import pairs
from nearkin.search.metrics.metric import (
    CHEBYSHEV,
    EUCLIDEAN,
    INNER_PRODUCT,
    MANHATTAN,
    Metric,
    make_settings,
    unfiltered,
)

_half_squared = partial(
    Metric, formulas.cosine, EUCLIDEAN, reach=formulas.root_reach, settings=make_settings(stretch=2)
)
FIXED = {
    "euclidean": Metric(formulas.euclidean, EUCLIDEAN, sparse_form=pairs.SQUARES),
    "sqeuclidean": Metric(
        formulas.sqeuclidean,
        EUCLIDEAN,
        reach=formulas.root_reach,
        settings=make_settings(),
        sparse_form=pairs.SQUARES,
    ),
    "manhattan": Metric(formulas.manhattan, MANHATTAN, sparse_form=pairs.ABSOLUTES),
    "chebyshev": Metric(formulas.chebyshev, CHEBYSHEV),
    "cosine": _half_squared(formulas.to_unit, sparse_form=pairs.ANGLES),
    "correlation": _half_squared(formulas.to_centred_unit),
    "dot": Metric(formulas.dot, INNER_PRODUCT, sparse_form=pairs.PRODUCTS),
    "nan_euclidean": Metric(
        formulas.nan_euclidean,
        grid_filter.SharedEuclidean(),
        reach=formulas.shared_reach,
        allows_nan=True,
    ),
    "braycurtis": unfiltered(formulas.braycurtis),
    "canberra": unfiltered(formulas.canberra),
    **{
        name: unfiltered(formulas.boolean, make_settings(variant=variant))
        for variant, name in enumerate(formulas.BOOLEAN_METRICS)
    },
}
GPU_METRICS = tuple(FIXED[name] for name in ("euclidean", "cosine", "manhattan"))
RECALL_METRICS = tuple(FIXED[name] for name in ("euclidean", "sqeuclidean", "cosine", "dot"))
BY_POWER: dict[float, str] = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}  # Minkowski's.
