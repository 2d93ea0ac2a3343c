"""scikit-learn's estimator protocol, and the programs that rely on it."""

import inspect
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import impute, neighbors
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs, make_classification
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, BaggingRegressor
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import nearkin
from nearkin.estimators.parameters import thread_count

NAMES = [name for name in nearkin.__all__ if hasattr(neighbors, name)] + ["KNNImputer"]

DIABETES = Path(__file__).parents[3] / "shared" / "data" / "diabetes.csv"
X, y = make_classification(150, 6, n_informative=4, n_classes=3, random_state=0)


def declared_exceptions(estimator):
    if not isinstance(estimator, nearkin.KNeighborsClassifier | nearkin.KNeighborsRegressor):
        return {}
    reason = "A weight multiplies a row's vote. Copies of the row would also take more of k places."
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, reason)


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(
    [
        nearkin.NearestNeighbors(),
        nearkin.KNeighborsClassifier(),
        nearkin.KNeighborsRegressor(),
        nearkin.KNeighborsRegressor(metric="precomputed"),
        # The checks of weights ask about rows that have no neighbour within the radius.
        nearkin.RadiusNeighborsClassifier(outlier_label="most_frequent"),
        nearkin.RadiusNeighborsRegressor(),
        nearkin.KNeighborsTransformer(),
        nearkin.RadiusNeighborsTransformer(),
        nearkin.LocalOutlierFactor(),
        nearkin.LocalOutlierFactor(novelty=True),
        nearkin.KNNImputer(),
    ],
    expected_failed_checks=declared_exceptions,
    xfail_strict=True,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:.*n_neighbors")
@pytest.mark.parametrize("name", [name for name in NAMES if name[0].isupper()])
def test_column_names_are_checked(name):
    estimator_checks.check_dataframe_column_names_consistency(name, getattr(nearkin, name)())


@pytest.mark.parametrize("name", NAMES)
def test_signatures_extend_those_of_scikit_learn(name):
    theirs = inspect.signature(getattr(impute if name == "KNNImputer" else neighbors, name))
    ours = inspect.signature(getattr(nearkin, name))
    assert set(ours.parameters) - set(theirs.parameters) <= {"device", "recall", "class_weight"}
    assert ours.parameters["device"].default == "cpu"
    for key, parameter in theirs.parameters.items():
        assert ours.parameters[key].kind == parameter.kind
        assert repr(ours.parameters[key].default) == repr(parameter.default)


@pytest.mark.skipif(not DIABETES.exists(), reason="needs the shared data")
@pytest.mark.parametrize(
    ("model", "accuracy"),
    [
        (nearkin.KNeighborsClassifier(2), 0.714764),
        (nearkin.KNeighborsClassifier(2, weights="distance"), 0.677051),
        (nearkin.RadiusNeighborsClassifier(500), 0.649727),
    ],
)
def test_cross_validated_accuracy_on_diabetes(model, accuracy):
    table = pd.read_csv(DIABETES)
    scores = cross_val_score(model, table.drop(columns="Outcome"), table["Outcome"], cv=KFold(10))
    assert scores.mean() == pytest.approx(accuracy, abs=5e-7)


def test_a_parallel_grid_search_over_a_pipeline_scores_as_scikit_learn_does():
    def scores(model, n_jobs):
        grid = {
            "kneighborsclassifier__n_neighbors": [1, 7],
            "kneighborsclassifier__weights": ["uniform", "distance"],
        }
        search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3, n_jobs=n_jobs)
        return search.fit(X, y).cv_results_["mean_test_score"]

    expected = scores(neighbors.KNeighborsClassifier(), None)
    assert_array_equal(scores(nearkin.KNeighborsClassifier(), 2), expected)


def test_n_jobs_does_not_oversubscribe(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [thread_count(n_jobs) for n_jobs in (None, -1, 3, -10_000)] == [None, None, 3, 1]
    with joblib.parallel_config(n_jobs=3):
        assert thread_count(None) == 3
    workers = joblib.Parallel(2, backend="threading")
    assert workers(joblib.delayed(thread_count)(n) for n in (None, -1, 2)) == [1, 1, 2]


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (nearkin.KNeighborsClassifier(weights="gaussian"), "predict_proba"),
        (nearkin.RadiusNeighborsRegressor(5, metric="manhattan"), "predict"),
        (nearkin.LocalOutlierFactor(novelty=True), "score_samples"),
        (nearkin.KNNImputer(missing_values=X[0, 0]), "transform"),
    ],
)
def test_saved_models_answer_alike(model, method, tmp_path):
    expected = getattr(model.fit(X, y), method)(X)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for loaded in (pickle.loads(pickle.dumps(model)), mapped):
        assert_array_equal(getattr(loaded, method)(X), expected)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("bagging", "name", "method"),
    [
        (BaggingClassifier, "KNeighborsClassifier", "predict_proba"),
        (BaggingRegressor, "KNeighborsRegressor", "predict"),
    ],
)
def test_bagging_gives_the_ensemble_that_scikit_learn_gives(
    bagging, name, method, weights, form, routing
):
    # Bagging resamples for scikit-learn's estimator, and passes counts as sample_weight to ours.
    def answers(library):
        ensemble = bagging(getattr(library, name)(weights=weights), max_samples=50, random_state=0)
        return getattr(ensemble.fit(form(X[:100]), y[:100]), method)(form(X[100:]))

    with sklearn.config_context(enable_metadata_routing=routing):
        assert_allclose(answers(nearkin), answers(neighbors))


@pytest.mark.parametrize("class_weight", ["balanced", {3: 5}])
def test_bagging_keeps_a_class_that_was_not_drawn(class_weight):
    model = nearkin.KNeighborsClassifier(class_weight=class_weight)
    ensemble = BaggingClassifier(model, max_samples=20, random_state=0).fit(X, np.r_[3, y[1:]])
    assert {len(member.classes_) for member in ensemble.estimators_} == {4}
    assert_allclose(ensemble.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("name", [name for name in NAMES if name[0].isupper()])
def test_a_fitted_estimator_shows_only_documented_names(name):
    ours, theirs = (
        getattr(library, name)().fit(X, y)
        for library in (nearkin, impute if name == "KNNImputer" else neighbors)
    )
    added = {key for key in set(dir(ours)) - set(dir(theirs)) if not key.startswith("_")}
    # scikit-learn makes set_fit_request for any fit that takes sample_weight.
    assert added <= {"device", "recall", "class_weight", "set_fit_request"}


@pytest.mark.filterwarnings("error:X .* feature names")
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (nearkin.KNeighborsRegressor(), "predict"),
        (nearkin.RadiusNeighborsRegressor(9), "predict"),
        (nearkin.KNeighborsClassifier(), "predict_proba"),
        (nearkin.LocalOutlierFactor(novelty=True), "score_samples"),
    ],
)
def test_shap_explains_a_model_that_was_fitted_on_a_frame(model, method):
    shap = pytest.importorskip("shap")
    frame = pd.DataFrame(X[:, :3], columns=list("abc"))
    answer = getattr(model.fit(frame, y), method)
    values = shap.KernelExplainer(answer, frame[:10]).shap_values(frame[20:21], silent=True)
    expected = answer(frame[20:21]) - answer(frame[:10]).mean(axis=0)
    assert_allclose(values.sum(axis=1), expected, atol=1e-9)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output_gives_a_frame_with_names(library):
    frame = pd.DataFrame({"a": [1, 2, 4], "empty": np.nan, "b": [10, np.nan, 40]}, index=[7, 8, 9])
    imputer = nearkin.KNNImputer(n_neighbors=1, add_indicator=True)
    pipeline = make_pipeline(imputer, StandardScaler()).set_output(transform=library)
    names = ["a", "b", "missingindicator_empty", "missingindicator_b"]
    assert list(pipeline.fit_transform(frame).columns) == names
    filled = imputer.transform(frame)
    assert type(filled).__module__.startswith(library)
    assert list(filled["b"]) == [10, 10, 40]
    with sklearn.config_context(transform_output=library):
        assert list(nearkin.KNNImputer(add_indicator=True).fit_transform(frame).columns) == names
        assert nearkin.LocalOutlierFactor(2).fit_predict(frame[["a"]]).shape == (3,)


def test_boosting_starts_from_the_unweighted_model():
    # Its weights sum to 1, which must not be taken for a single neighbour's worth.
    model = nearkin.KNeighborsClassifier(15)
    first = AdaBoostClassifier(model, n_estimators=2).fit(X, y).estimators_[0]
    assert_allclose(first.predict_proba(X), model.fit(X, y).predict_proba(X))


def test_a_graph_feeds_dbscan():
    points, _ = make_blobs(200, random_state=0)
    chained = make_pipeline(
        nearkin.RadiusNeighborsTransformer(radius=0.5), DBSCAN(0.5, metric="precomputed")
    )
    assert_array_equal(chained.fit_predict(points), DBSCAN(0.5).fit_predict(points))


def test_a_graph_feeds_isomap():
    options = {"n_neighbors": 10, "eigen_solver": "dense"}
    chained = make_pipeline(
        nearkin.KNeighborsTransformer(n_neighbors=10), Isomap(metric="precomputed", **options)
    )
    assert_allclose(chained.fit_transform(X), Isomap(**options).fit_transform(X), atol=1e-8)


def test_a_graph_feeds_tsne():
    chained = make_pipeline(
        nearkin.KNeighborsTransformer(n_neighbors=31),
        TSNE(perplexity=10, metric="precomputed", init="random", max_iter=300, random_state=0),
    )
    assert trustworthiness(X, chained.fit_transform(X)) > 0.9


def test_smote_makes_the_same_rows():
    smote = pytest.importorskip("imblearn.over_sampling").SMOTE
    rare = (np.arange(len(X)) < 30).astype(int)
    ours = smote(k_neighbors=nearkin.NearestNeighbors(n_neighbors=6), random_state=0)
    expected, _ = smote(k_neighbors=5, random_state=0).fit_resample(X, rare)
    assert_array_equal(ours.fit_resample(X, rare)[0], expected)


@pytest.mark.parametrize(
    ("interface", "kind"), [("spmatrix", sparse.csr_matrix), ("sparray", sparse.csr_array)]
)
def test_graphs_follow_the_sparse_interface(interface, kind):
    with sklearn.config_context(sparse_interface=interface):
        for graph in (nearkin.kneighbors_graph(X, 2), nearkin.radius_neighbors_graph(X, 2.0)):
            assert type(graph) is kind
            assert graph.indices.dtype == graph.indptr.dtype == np.int32
