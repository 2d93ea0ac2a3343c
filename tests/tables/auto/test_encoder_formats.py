"""The learned encoder in a file: the same answers back, and nothing from unsound fields."""

from pathlib import Path

import numpy as np
import pytest

from nearkin.archive.container import read_archive, write_archive
from nearkin.schema.matrix import MatrixColumns
from nearkin.tables.auto import Smoothing, fit_auto
from nearkin.tables.formats.auto_encoder import (
    read_learned_encoder,
    read_smoothing,
    write_learned_encoder,
    write_smoothing,
)
from nearkin.tables.formats.auto_encoder_format_1 import upgrade_learned_encoder
from nearkin.tables.formats.fields import Fields

FORMAT_1 = sorted((Path(__file__).parents[1] / "format_1").glob("automatic*.nearkin"))
LAYOUT = MatrixColumns(4, [3], [2, 4])


def make_rows(n_rows):
    rng = np.random.default_rng(n_rows)
    size, extra, other = rng.normal(size=(3, n_rows))
    days = rng.uniform(0, 900, n_rows)
    labels = rng.integers(0, [2, 4], (n_rows, 2))
    matrix = np.column_stack([size, size + extra / 3, other, days, labels])
    targets = size * other + 3 * (size > 0) * (labels[:, 1] == 2) + labels[:, 0] + days % 7 / 7
    matrix[:, :3][rng.random((n_rows, 3)) < 0.1] = np.nan
    return matrix, targets


NEW_ROWS = np.vstack([make_rows(30)[0], [[1e308, -1e308, np.nan, 1e6, 2, 4]]])


@pytest.fixture(scope="module")
def encoder():
    matrix, targets = make_rows(1200)
    options = {"random": np.random.default_rng(0), "device": "cpu", "advance": lambda: None}
    encoder = fit_auto(matrix, LAYOUT, targets, 0, np.ones(1200), **options).encoder
    optional_parts = encoder.extractor.imputer, encoder.differences, encoder.base_model.kernel_ridge
    assert all(optional_parts)
    assert len(encoder.base_model.boosters[0].trees.features)
    return encoder


@pytest.fixture
def document(encoder, tmp_path):
    write_archive(tmp_path / "encoder", "TableRegressor", write_learned_encoder(encoder))
    return read_archive(tmp_path / "encoder").content


def read(document):
    return read_learned_encoder(Fields(document), LAYOUT)


def change(document, place, new_value):
    *parents, last = place.split(".")
    for parent in parents:
        document = document[int(parent) if parent.isdigit() else parent]
    document[last] = new_value(document[last])


def test_a_stored_encoder_answers_alike(encoder, document):
    np.testing.assert_equal(read(document).transform(NEW_ROWS), encoder.transform(NEW_ROWS))
    np.testing.assert_equal(write_learned_encoder(read(document)), document)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("extractor.expansion.days_a_year", 360.0),
        ("extractor.expansion.epoch_weekday", 0),
        ("extractor.expansion.unseen_binary", 0.0),
        ("extractor.size_limit", 2.0),
        ("extractor.imputer.n_sweeps", 1),
        ("differences.decimals", 0),
    ],
)
def test_constants_come_from_the_file(encoder, document, place, value):
    change(document, place, lambda _: value)
    points, _ = read(document).transform(NEW_ROWS)
    assert not np.array_equal(points, encoder.transform(NEW_ROWS)[0])


@pytest.mark.parametrize(
    ("place", "new_value"),
    [
        ("extractor.recodings", lambda codes: [np.r_[10**6, codes[0][1:]]]),
        ("extractor.category_columns", lambda columns: columns * 0),
        ("extractor.units", lambda units: -units),
        ("extractor.imputer.n_sweeps", lambda _: 10**9),
        ("base_model.splines.knots", lambda knots: [at[::-1] for at in knots]),
        ("base_model.splines.knots", lambda knots: [at * 1e-320 for at in knots]),
        ("base_model.splines.coefficients", lambda values: values[:-1]),
        ("base_model.boosters.0.features", lambda features: features + 100),
        ("base_model.kernel_ridge.kernel", lambda _: "gaussian"),
        ("column_weights", lambda weights: weights[:-1]),
        ("column_weights", lambda weights: weights.astype(float) * 1e300),
    ],
)
def test_an_unsound_field_is_refused(document, place, new_value):
    change(document, place, new_value)
    with pytest.raises(ValueError, match="do not fit the rest"):
        read(document)


def wrong_values(value):
    if isinstance(value, np.ndarray):
        with_nan = value.astype(float)
        with_nan.flat[-1:] = np.nan
        wide = value.astype(float if value.dtype.kind == "f" else np.int64)
        narrow = value.astype(np.float16 if value.dtype.kind == "f" else np.int8)
        reshaped = [value[1:], value[:0], value[..., 1:], value[None], value[::-1]]
        return [None, *reshaped, value > 0, with_nan, narrow, wide * 0, -wide - 1, wide + 10**9]
    if isinstance(value, list):
        return [None, value[1:], value + value, [None] * len(value), [[1]] * len(value)]
    return [None, {}, "cosine", 0, -1, 10**30, 0.0, 1e300, np.nan, True]


def alterations(holder):
    """Alter each field of a document in each way, one at a time, and yield meanwhile."""
    for key in holder if isinstance(holder, dict) else range(min(len(holder), 1)):
        original = holder[key]
        for holder[key] in wrong_values(original):
            yield key
        holder[key] = original
        if isinstance(original, dict | list):
            yield from alterations(original)


@np.errstate(all="ignore")
def test_every_altered_field_is_refused_or_harmless(document):
    n_refused = 0
    for key in alterations(document):
        try:
            altered = read(document)
        except ValueError:
            n_refused += 1
        else:
            assert all(np.isfinite(part).all() for part in altered.transform(NEW_ROWS)), key
    assert n_refused > 400


def test_every_altered_field_of_a_smoothing_is_refused_or_harmless(encoder):
    document = write_smoothing(Smoothing(8, 0.01, 1.5, 0.5, np.array([1])))
    stored = read_smoothing(Fields(document), 2, encoder)
    np.testing.assert_equal(write_smoothing(stored), document)
    for key in alterations(document):
        try:
            altered = read_smoothing(Fields(document), 2, encoder)
        except ValueError:
            continue
        found = altered.apply(np.array([[1.0, 0]]), np.array([5.0]), np.array([[0.9]]))
        assert found[0, 0] > found[0, 1] > 0, key


def layout_of_format_1(model):
    reader = model["reader"]
    numbers = reader["roles"]["numbers"]
    dates = [numbers.index(name) for name in reader["dates"]]
    return MatrixColumns(len(numbers), dates, [len(each["values"]) for each in reader["levels"]])


@pytest.mark.parametrize("path", FORMAT_1, ids=lambda path: path.stem)
def test_an_encoder_of_format_1_gives_the_points_that_its_file_holds(path):
    model = read_archive(path).content["model"]
    panel = model["panel"]
    upgraded = Fields(upgrade_learned_encoder(panel["encoder"]))
    encoder = read_learned_encoder(upgraded, layout_of_format_1(model))
    points, predictions = encoder.transform(panel["probe_cells"])
    rows = panel["probe_rows"]
    np.testing.assert_allclose(points, panel["index"]["points"][rows], rtol=1e-6, atol=1e-7)
    if panel["adjuster"]:
        np.testing.assert_allclose(predictions[:, 0], panel["adjuster"]["trends"][rows], atol=1e-9)


@np.errstate(all="ignore")
def test_every_altered_field_of_format_1_is_refused_or_harmless():
    model = read_archive(FORMAT_1[0]).content["model"]
    stored = model["panel"]["encoder"]
    n_refused = 0
    for key in alterations(stored):
        try:
            upgraded = Fields(upgrade_learned_encoder(stored))
            altered = read_learned_encoder(upgraded, layout_of_format_1(model))
        except ValueError:
            n_refused += 1
        else:
            answers = altered.transform(model["panel"]["probe_cells"][:20])
            assert all(np.isfinite(part).all() for part in answers), key
    assert n_refused > 300
