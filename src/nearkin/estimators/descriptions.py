"""What `help()` says of the estimators' parameters."""

from nearkin.messages.docstrings import parameters_from

with_parameters = parameters_from(
    {
        "n_neighbors": "How many neighbours a query gets.",
        "radius": "The distance within which rows are neighbours. The boundary is inside.",
        "weights": '"uniform", "distance", "gaussian", "triangular", "epanechnikov", "rank", or a\n'
        "function of the distances.",
        "class_weight": 'Multiplies the votes for each class: "balanced", a dict, or a dict for\n'
        "each output.",
        "mode": 'What the graph holds: each "distance", or ones for "connectivity".',
        "include_self": 'Whether a row is its own first neighbour. "auto" means only for\n'
        '"connectivity".',
        "algorithm": "Checked as in scikit-learn, but the method is chosen from the data.",
        "leaf_size": "Checked as in scikit-learn, and otherwise unused.",
        "metric": 'A name, a function of two rows, a `DistanceMetric`, or "precomputed".',
        "p": 'The power of "minkowski".',
        "metric_params": "The metric's other arguments: `w`, `V` or `VI`.",
        "n_jobs": "The number of threads. None means every core that the process may use.",
        "device": 'Where to search: "cpu", "cuda" or a GPU\'s number, as in "cuda:1".',
        "recall": "The share of the true nearest rows that has to be found, such as 0.95.\n"
        "None finds all.",
        "X": "The rows: an array, a sparse matrix, a frame, or a fitted estimator that has them.",
    }
)

with_query_parameters = parameters_from(
    {
        "X": "The queries. With None, each training row is a query among the others.",
        "n_neighbors": "In place of the estimator's own.",
        "radius": "In place of the estimator's own. It may have one value for each query.",
        "return_distance": "With False, only the row numbers are returned.",
        "sort_results": "Order each query's rows by (distance, row number), and not by number.",
        "mode": 'What the graph holds: ones for "connectivity", or each "distance".',
    }
)
