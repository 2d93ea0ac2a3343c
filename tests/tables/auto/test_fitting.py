"""What `fit_auto` hands to the rest of the package."""

import subprocess
import sys

import numpy as np
import pytest

from nearkin import TableRegressor
from nearkin.schema.matrix import MatrixColumns
from nearkin.tables.auto import (
    FEWEST_ROWS,
    STAGES,
    NothingToLearnError,
    OnlyNoiseError,
    fit_auto,
    fitting,
)
from nearkin.tables.auto.base_model import blend


def fit(matrix, targets, n_classes=0, sample_weight=None, advance=lambda: None, quick=False):
    return fit_auto(
        matrix,
        MatrixColumns(matrix.shape[1], [], []),
        targets,
        n_classes,
        np.ones(len(matrix)) if sample_weight is None else sample_weight,
        random=np.random.default_rng(0),
        device="cpu",
        advance=advance,
        quick=quick,
    )


@pytest.mark.parametrize("n_classes", [0, 2])
def test_out_of_fold_neighbours_are_rows_of_the_input(monkeypatch, n_classes):
    monkeypatch.setattr(fitting, "_MOST_ROWS", 200)
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(300, 2))
    targets = (matrix[:, 0] > 0).astype(int) if n_classes else matrix[:, 0]
    weight = rng.uniform(1, 3, 300)
    stages = []
    fitted = fit(matrix, targets, n_classes, weight, lambda: stages.append(1))
    assert len(stages) == STAGES

    found = fitted.out_of_fold
    assert sorted([*found.queries, *fitted.unused_rows]) == list(range(300))
    assert found.rows.shape == (200, fitted.k)
    assert np.isin(found.rows, found.queries).all()
    assert (found.rows != found.queries[:, None]).all()
    own_weight = weight[found.queries]
    np.testing.assert_allclose(found.sample_weight, own_weight / own_weight.mean())
    votes = fitted.kernel(found.distances) * weight[found.rows]
    np.testing.assert_allclose(found.weights, votes / votes.sum(axis=1)[:, None], rtol=1e-4)
    answers = (found.weights * (targets[found.rows] + found.adjustments)).sum(axis=1)
    assert np.abs(answers - targets[found.queries]).mean() < 0.1 * targets.std()


def out_of_fold_errors(fitted, targets):
    found = fitted.out_of_fold
    answers = (found.weights * (targets[found.rows] + found.adjustments)).sum(axis=1)
    return answers - targets[found.queries]


def test_a_quick_fit_learns_an_interaction_too():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(1500, 8))
    targets = matrix[:, 0] + 2 * (matrix[:, 1] > 0) * (matrix[:, 2] > 0) + rng.normal(size=1500) / 4
    assert out_of_fold_errors(fit(matrix, targets, quick=True), targets).std() < 0.35


def test_out_of_fold_errors_are_as_large_as_new_rows_have_on_a_short_table():
    out_of_fold = new = 0
    for rng in map(np.random.default_rng, range(5)):
        matrix = rng.normal(size=(1100, 25))
        noise = rng.normal(size=1100)
        noise[:100] /= noise[:100].std()  # so that the training rows are not easier by chance
        targets = 1.5 * matrix[:, 0] + noise
        out_of_fold += np.mean(out_of_fold_errors(fit(matrix[:100], targets[:100]), targets) ** 2)
        model = TableRegressor().fit(matrix[:100], targets[:100])
        new += np.mean((model.predict(matrix[100:]) - targets[100:]) ** 2)
    assert 0.9 < out_of_fold / new < 1.2


def test_fitting_the_candidates_side_by_side_changes_nothing(monkeypatch):
    matrix = np.random.default_rng(0).normal(size=(900, 4))
    targets = (matrix[:, 0] * matrix[:, 1] > 0).astype(int)
    points = []
    for threads in (1, 3):
        monkeypatch.setattr(blend, "usable_threads", lambda _, threads=threads: threads)
        points.append(fit(matrix, targets, 2).encoder.transform(matrix)[0])
    np.testing.assert_array_equal(*points)


def test_too_few_rows_no_variety_and_noise_are_told_apart():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(200, 2))
    targets = rng.normal(size=200)
    few = slice(FEWEST_ROWS - 1)
    for case in [(matrix[few], matrix[few, 0]), (matrix, targets * 0), (matrix * 0, targets)]:
        with pytest.raises(NothingToLearnError) as caught:
            fit(*case)
        assert caught.type is NothingToLearnError
    with pytest.raises(OnlyNoiseError):
        fit(matrix, targets)


def test_the_package_does_not_import_scikit_learn():
    code = "import sys, nearkin.tables.auto; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
