import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from scipy import sparse
from sklearn import neighbors
from sklearn.metrics import fbeta_score, make_scorer, pairwise_distances
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from nearkin import Index, KNeighborsClassifier, KNeighborsRegressor, TableClassifier, sweep_k

KS = [4, 1, 9]
RNG = np.random.default_rng(0)
GRID = RNG.integers(0, 3, (60, 3)).astype(float)  # Ties at nearly every k.
SMOOTH = RNG.normal(size=(60, 3))
TWO, THREE = RNG.integers(0, 2, 60), RNG.choice(["ash", "elm", "oak"], 60)
NUMBER = SMOOTH[:, 0] + RNG.normal(size=60)
MASSES = RNG.choice([0, 0.5, 1, 3], 60)


def grid_search(estimator, X, y, ks, cv, scoring=None, weights=None, **params):
    name = next(key for key in estimator.get_params() if key.endswith("n_neighbors"))
    grid = {name: ks} | ({name.replace("n_neighbors", "weights"): weights} if weights else {})
    search = GridSearchCV(estimator, grid, cv=cv, scoring=scoring, refit=False).fit(X, y, **params)
    splits = [search.cv_results_[f"split{i}_test_score"] for i in range(search.n_splits_)]
    scores = np.transpose(splits).reshape(len(ks), len(weights or [1]), -1).swapaxes(0, 1)
    return (scores if weights else scores[0]), search


def whole_pipeline(estimator, X, y):
    assert estimator[0].mean_.shape == (3,)
    unseen = estimator.predict(X[::-1] + 1)  # Other rows must get a search of their own.
    return np.mean(estimator.predict(X) == y) + unseen[0] + estimator[-1].n_neighbors


def scaled(model):
    return make_pipeline(StandardScaler(), model)


VOTE, MEAN = KNeighborsClassifier(), KNeighborsRegressor()
CASES = {
    "ties": (VOTE, GRID, THREE, {"cv": 3}),
    "weightings": (VOTE, GRID, THREE, {"cv": 3, "weights": ["distance", "gaussian", "rank"]}),
    "own weights": (KNeighborsRegressor(weights=lambda d: 1 / (1 + d)), GRID, NUMBER, {"cv": 3}),
    "class weights": (KNeighborsClassifier(class_weight="balanced"), GRID, THREE, {"cv": 3}),
    "pipeline": (scaled(MEAN), GRID, NUMBER, {"cv": 3, "scoring": "neg_mean_absolute_error"}),
    "nested": (make_pipeline(MaxAbsScaler(), scaled(VOTE)), GRID, TWO, {"cv": 3}),
    "sampler": (
        make_sampling_pipeline(RandomUnderSampler(random_state=0), VOTE),
        GRID,
        THREE,
        {"cv": 3},
    ),
    "auc": (VOTE, GRID, TWO, {"cv": 3, "scoring": "roc_auc"}),
    "multi-class auc": (scaled(VOTE), GRID, THREE, {"cv": 3, "scoring": "roc_auc_ovo"}),
    "made scorer": (VOTE, GRID, TWO, {"cv": 3, "scoring": make_scorer(fbeta_score, beta=2)}),
    "function": (scaled(VOTE), GRID, TWO, {"cv": 3, "scoring": whole_pipeline}),
    "groups": (VOTE, GRID, TWO, {"cv": GroupKFold(3), "groups": np.arange(60) % 7}),
    "time": (MEAN, GRID, NUMBER, {"cv": TimeSeriesSplit(3)}),
    "shuffles": (MEAN, GRID, NUMBER, {"cv": ShuffleSplit(3, random_state=0)}),
    "one out": (VOTE, GRID[:15], TWO[:15], {"cv": LeaveOneOut()}),
    "listed splits": (VOTE, GRID.tolist(), TWO.tolist(), {"cv": list(KFold(2).split(GRID))}),
    "masses": (VOTE, GRID, THREE, {"cv": 3, "sample_weight": MASSES, "weights": ["distance"]}),
    "masses in r2": (MEAN, GRID, NUMBER, {"cv": 3, "sample_weight": MASSES}),
    "step's masses": (
        Pipeline([("scale", StandardScaler()), ("knn", VOTE)]),
        GRID,
        TWO,
        {"cv": 3, "knn__sample_weight": MASSES},
    ),
    "sparse": (make_pipeline(MaxAbsScaler(), VOTE), sparse.coo_array(GRID), THREE, {"cv": 3}),
    "pandas": (VOTE, pd.DataFrame(GRID, columns=list("abc")), pd.Series(THREE), {"cv": 3}),
    "polars": (MEAN, pl.DataFrame(GRID), pl.Series(NUMBER), {"cv": 3}),
    "labels": (VOTE, GRID, np.column_stack([TWO, TWO[::-1]]), {"cv": 3}),
    "outputs": (MEAN, GRID, SMOOTH, {"cv": 3}),
    "precomputed": (
        KNeighborsClassifier(metric="precomputed"),
        pairwise_distances(GRID),
        TWO,
        {"cv": 3},
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", CASES)
def test_scores_equal_a_grid_search(case):
    estimator, X, y, options = CASES[case]
    expected, search = grid_search(estimator, X, y, KS, **options)
    sweep = sweep_k(estimator, X, y, KS, **options)
    np.testing.assert_array_equal(sweep.scores, expected)
    assert sweep.best_score == pytest.approx(search.best_score_)
    assert sweep.best_k in search.best_params_.values()


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.lists(st.integers(1, 20), min_size=1, max_size=3), st.booleans())
def test_scores_equal_those_of_scikit_learns_estimator(seed, ks, classify):
    X = np.random.default_rng(seed).normal(size=(60, 2))
    theirs = neighbors.KNeighborsClassifier() if classify else neighbors.KNeighborsRegressor()
    y, weights = THREE if classify else NUMBER, ["uniform", "distance"]
    expected, _ = grid_search(scaled(theirs), X, y, ks, 3, weights=weights)
    sweep = sweep_k(scaled(theirs), X, y, ks, cv=3, weights=weights)
    np.testing.assert_allclose(sweep.scores, expected, atol=1e-12)


@pytest.mark.parametrize("scoring", [None, "f1", lambda model, X, y: model.score(X, y)])
def test_one_search_for_each_fold(scoring, monkeypatch):
    asked, search = [], Index.search
    monkeypatch.setattr(Index, "search", lambda *a, k: asked.append(k) or search(*a, k=k))
    sweep_k(scaled(VOTE), GRID, TWO, KS, cv=4, scoring=scoring, weights=["uniform", "distance"])
    assert asked == [9] * 4


def test_the_default_ks_go_as_far_as_the_rows_allow():
    model = KNeighborsClassifier(7)
    sweep = sweep_k(model, GRID, TWO)
    assert sweep.ks == [1, 3, 5, 8, 10, 12, 15, 20]
    assert sweep.scores.shape == (8, 5)
    assert vars(model) == vars(KNeighborsClassifier(7))


def test_a_k_beyond_the_rows_has_no_score():
    with pytest.warns(UserWarning, match="only 40 training rows for k = 41"):
        sweep = sweep_k(MEAN, GRID, NUMBER, [41, 40], cv=3)
    assert np.isnan(sweep.means).tolist() == [True, False]
    assert sweep.best_k == 40


def test_a_fold_that_cannot_be_scored_is_nan():
    y = np.array(["elm", *["ash", "oak"] * 29, "elm"])
    with pytest.warns(UserWarning, match="Some scores failed"):
        sweep = sweep_k(VOTE, GRID, y, [3], cv=KFold(3), scoring="roc_auc_ovr")
    assert np.isnan(sweep.scores).tolist() == [[False, True, False]]


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (TableClassifier(), {}, "nearkin.evaluate"),
        (VOTE, {"ks": []}, "whole numbers"),
        (VOTE, {"ks": [1, 2.5]}, "whole numbers"),
        (VOTE, {"ks": [500]}, "smaller ks"),
        (VOTE, {"weights": ["near"]}, "'near'"),
        (VOTE, {"weights": []}, "cannot be"),
        (VOTE, {"scoring": ["f1", "recall"]}, "not one scorer"),
        (VOTE, {"scoring": "f1"}, "multiclass"),
        (VOTE, {"cv": []}, "no folds"),
    ],
)
def test_bad_calls(estimator, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sweep_k(estimator, GRID, THREE, **options)


def test_the_known_scores_on_diabetes(shared):
    table = pl.read_csv(shared / "data" / "diabetes.csv")
    sweep = sweep_k(VOTE, table.drop("Outcome"), table["Outcome"], cv=KFold(5))
    known = [0.6576, 0.7058, 0.7240, 0.7475, 0.7435, 0.7514, 0.7384, 0.7514, 0.7305, 0.7123]
    assert sweep.means.round(4).tolist() == known
