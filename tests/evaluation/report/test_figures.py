import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

from nearkin import distances, evaluate

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
NUMBERS = X[:, 0] + RNG.normal(size=60) / 2


@pytest.fixture(scope="module")
def regression():
    table = {"$a^$": X[:, 0], "b": X[:, 1], "$\\y$": NUMBERS}
    return evaluate(table, "$\\y$", k=3, scale="none", folds=3)


def axes():
    return Figure().add_subplot()


def test_each_figure_draws_the_studys_numbers_on_the_given_axes(regression):
    def drawn(ax, label):
        return next(line for line in ax.lines if line.get_label() == label).get_xydata().T

    ax, sweep = axes(), regression.sweep
    assert regression.plot_k(ax=ax) is ax
    np.testing.assert_allclose(drawn(ax, "uniform, mean"), [sweep.ks, sweep.scores.mean(axis=1)])
    np.testing.assert_array_equal(drawn(ax, "one fold")[1], sweep.scores.ravel())
    tests = drawn(regression.plot_comparison(ax=axes()), "test rows")[0]
    np.testing.assert_array_equal(tests, regression.comparison["test"])
    curve = drawn(regression.plot_learning_curve(ax=axes()), "validation")[1]
    np.testing.assert_allclose(curve, regression.curve.validation.mean(axis=1))
    points = drawn(regression.plot_predictions(ax=axes()), "a test row")
    np.testing.assert_array_equal(points, [NUMBERS[regression.test_rows], regression.predictions])
    bars = [bar.get_width() for bar in regression.plot_weights(ax=axes()).patches]
    assert bars == sorted(regression.model.feature_importances_, reverse=True)
    parts = (
        rows[np.argsort(NUMBERS[rows])] for rows in (regression.test_rows, regression.train_rows)
    )
    picture = regression.plot_distances(ax=axes()).images[0].get_array()
    np.testing.assert_allclose(picture, distances(*(X[rows] for rows in parts)))


def test_a_confusion_matrix_of_many_classes_counts_every_row():
    x = np.arange(300) % 50
    result = evaluate({"x": x, "y": [f"class {n}" for n in x]}, "y", k=1, folds=2)
    ax = result.plot_predictions(ax=axes())
    assert len(ax.get_yticklabels()) == 31
    assert sum(int(text.get_text()) for text in ax.texts) == 60


@pytest.mark.filterwarnings("error")
def test_saving_leaves_matplotlib_as_it_was(regression, tmp_path):
    with matplotlib.rc_context({"font.size": 7}):
        before = dict(dict.items(matplotlib.rcParams))
        paths = regression.save_plots(tmp_path / "new" / "plots")
        styled = regression.to_html()
        assert dict(dict.items(matplotlib.rcParams)) == before
    assert styled == regression.to_html()
    assert len(paths) == 6
    assert all(imread(path).std() > 0.02 for path in paths)


def test_matplotlib_loads_only_for_a_figure_and_pyplot_only_for_the_screen():
    script = """
import sys, nearkin
result = nearkin.evaluate({"x": [1, 2, 4, 8], "y": list("aabb")}, "y", k=1)
print(repr(result), result.to_json())
assert "matplotlib" not in sys.modules
assert "Too few rows for a learning curve" in result.to_html()
assert "matplotlib.pyplot" not in sys.modules
import matplotlib
matplotlib.use("agg")
assert result.plot_k().figure is sys.modules["matplotlib.pyplot"].gcf()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
