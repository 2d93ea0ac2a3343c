"""Results show the names that docs/evaluation.md lists, and no others."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest

from nearkin import KNeighborsRegressor, evaluate, sweep_k

PAGE = (Path(__file__).parents[2] / "docs" / "evaluation.md").read_text(encoding="utf-8")
X = np.arange(40.0)


def public_names(value):
    return {name for name in dir(value) if not name.startswith("_")}


def documented(start, end):
    """Return the names in code type between two phrases of the page."""
    passage = PAGE.partition(start)[2].partition(end)[0]
    return set(re.findall(r"`(\w+)(?:\.\w+|\(\w*\))?`", passage))


@pytest.fixture(scope="module")
def result():
    return evaluate({"x": X, "y": np.sin(X / 9)}, "y", k=3, folds=2)


def test_an_evaluation_shows_exactly_the_documented_names(result):
    names = documented("| Output |", "## The report") | documented("## The result", "## sweep_k")
    of_curve = {"sizes", "train", "train_left_out", "validation"}
    of_finding = {"kind", "tone", "title", "text"}
    assert public_names(result) == names - of_curve - of_finding - {"print", "None"}
    assert public_names(result.curve) == of_curve
    assert public_names(result.findings[0]) == of_finding
    assert public_names(result.sweep) == {"ks", "scores"}


def test_an_evaluation_survives_pickling(result):
    assert pickle.loads(pickle.dumps(result)).to_json() == result.to_json()


def test_a_sweep_shows_exactly_the_documented_names():
    sweep = sweep_k(KNeighborsRegressor(), X[:, None], X, ks=[1, 2], cv=2)
    assert public_names(sweep) == documented("The result has", "A k beyond")
