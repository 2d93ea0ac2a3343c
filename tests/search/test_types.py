"""What a user's type checker and editor make of the public names."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import nearkin

ROOT = Path(__file__).parents[2]
# Each expression, and a pattern that its type has to match.
EXPECTED = {
    "index.search([[0]], k=2)[0]": "float64",
    "index.search([[0]], k=2)[1]": "signedinteger",
    "index.within([[0]], radius=1)": "CsrArray",
    "index.within([[0]], radius=1).data": "float64",
    "index.add([[1]])": "signedinteger",
    "nearkin.distances([[0]])": "float64",
    "model.kneighbors([[0]])[0]": "float64",
    "model.kneighbors([[0]], 3, False)": "signedinteger",
    "model.kneighbors(return_distance=False)": "signedinteger",
    "model.radius_neighbors([[0]])": "^tuple",
    "model.radius_neighbors([[0]], return_distance=False)": "^numpy.ndarray",
    "model.kneighbors_graph()": "CsrMatrix",
    "nearkin.radius_neighbors_graph([[0]], 1.0)": "CsrMatrix",
    "nearkin.KNeighborsClassifier().fit([[0]], [0]).kneighbors()": "^tuple",
    "nearkin.LocalOutlierFactor().fit_predict([[0]])": "^numpy.ndarray",
    "nearkin.load('file')": r"^[\w.]+Index \| [\w.]+TableClassifier \| [\w.]+TableRegressor$",
    "nearkin.read_table('file')": "^polars.*DataFrame$",
    "nearkin.evaluate({}, 'y').model": "TableClassifier.*TableRegressor$",
    "regressor": "TableRegressor$",
    "regressor.predict({})": "^numpy.ndarray",
    "regressor.predict_interval({})": "^numpy.ndarray",
    "regressor.explain({})": "^polars.*DataFrame$",
    "regressor.score({}, 'y')": "float$",
    "regressor.roles_.used": r"list\[.*str\]$",
    "nearkin.TableClassifier().fit({}, 'y').classes_": "^numpy.ndarray",
    "nearkin.TableClassifier().predict_proba({})": "^numpy.ndarray",
    "nearkin.TableNeighbors().fit({}).similar('oak')": "^polars.*DataFrame$",
    "nearkin.TableImputer().fit({}).roles_": "Roles$",
}


def test_results_have_types_and_a_misspelt_name_is_caught(tmp_path):
    pytest.importorskip("mypy")
    program = [
        "import nearkin",
        "index = nearkin.Index([[0.0]])",
        "model = nearkin.NearestNeighbors().fit([[0.0]])",
        "regressor = nearkin.TableRegressor().fit({}, 'y')",
        *(f"reveal_type({expression})" for expression in EXPECTED),
        "nearkin.Idnex",
    ]
    (tmp_path / "program.py").write_text("\n".join(program))
    # From the root, it has the project's settings and cache.
    command = [sys.executable, "-m", "mypy", "src", tmp_path / "program.py"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    revealed = re.findall(r'Revealed type is "(.*)"', said)
    for (expression, pattern), kind in zip(EXPECTED.items(), revealed, strict=True):
        assert re.search(pattern, kind), expression
    (error,) = re.findall(r"program.py:\d+: error: (.*)", said)
    assert 'no attribute "Idnex"' in error


def test_an_index_shows_only_documented_names():
    page = (ROOT / "docs/arrays.md").read_text(encoding="utf-8")
    shown = {name for name in dir(nearkin.Index([[0.0]])) if not name.startswith("_")}
    assert shown == set(re.findall(r"`index\.(\w+)", page))


@pytest.mark.parametrize(
    "name", ["TableClassifier", "TableRegressor", "TableImputer", "TableNeighbors"]
)
def test_a_table_model_shows_only_documented_names(name):
    model = getattr(nearkin, name)()
    parameters = set(vars(model))
    table = {"x": [1, 2, 9], "y": [0, 0, 1]}
    model.fit(table) if name == "TableNeighbors" else model.fit(table, "y")
    shown = {own for own in dir(model) if not own.startswith("_")} - parameters
    scikit_learns = (
        r"[gs]et_(params|output|metadata_routing|feature_names_out|\w+_request)|n_features_in_"
    )
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"`(\w+)`", page))
    assert not {own for own in shown - documented if not re.fullmatch(scikit_learns, own)}
