"""Model files: the same answers back, and nothing from a file that is not sound."""

import json
import os
import pickle
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

import nearkin
from nearkin import TableClassifier, TableRegressor
from nearkin.archive import container

FORMAT_1 = Path(__file__).parent / "format_1"


def orders(n_rows, n_shops=5):
    rng = np.random.default_rng(n_rows)
    kilos, shop = rng.uniform(1, 9, n_rows), rng.integers(0, n_shops, n_rows)
    table = pl.DataFrame(
        {
            "order_id": np.arange(n_rows),
            "kilos": np.where(rng.random(n_rows) < 0.1, np.nan, kilos),
            "shop": [f"é{number}" for number in shop],
            "express": rng.random(n_rows) < 0.5,
            "day": [date(2024, 1, 1) + timedelta(int(d)) for d in rng.integers(0, 700, n_rows)],
        }
    )
    return table, kilos + 9 * (table["express"].to_numpy() ^ (shop % 2 == 0))


@pytest.mark.parametrize("kind", [TableClassifier, TableRegressor])
@pytest.mark.parametrize(
    ("options", "n_shops"),
    [
        ({}, 5),
        ({"k": np.int64(3), "weights": "rank", "ignore": ("day",)}, 5),
        ({"k": 2}, 600),
        ({"metric": "cosine"}, 600),
    ],
)
def test_a_loaded_model_is_the_same(tmp_path, kind, options, n_shops):
    (table, cost), (new, _) = orders(500, n_shops), orders(40)
    model = kind(**options).fit(table, cost if kind is TableRegressor else cost // 6)
    model.save(tmp_path / "model")
    ranges = "predict_interval" if kind is TableRegressor else "predict_set"
    for loaded in (nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert type(loaded) is kind
        assert loaded.k == model.k
        assert loaded.explain(new).equals(model.explain(new))
        for method in ("predict", ranges):
            np.testing.assert_array_equal(
                getattr(loaded, method)(new), getattr(model, method)(new), strict=True
            )


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series([True, False]),
        pl.Series([2**64 - 1, 1], dtype=pl.UInt64),
        pl.Series([date(2020, 1, 1), date(2021, 1, 1)]),
        pl.Series([datetime(2020, 1, 1), datetime(2021, 1, 1)]).dt.replace_time_zone("Asia/Tokyo"),
        pl.Series([Decimal("1.50"), Decimal("2.25")]),
    ],
)
def test_labels_keep_their_type(tmp_path, labels):
    table = {"x": [0.5, 1.5]}
    TableClassifier(k=1).fit(table, labels).save(tmp_path / "model")
    found = nearkin.load(tmp_path / "model").explain(table)["target"]
    assert found.equals(labels, check_dtypes=True)


@pytest.mark.parametrize("name", ["automatic", "textbook"])
def test_format_1_still_opens(name):
    """These files stand for users' own. Never write them again."""
    record = json.loads((FORMAT_1 / "answers.json").read_text())
    new = pl.DataFrame(record["rows"]).with_columns(pl.col("day").str.to_date())
    model = nearkin.load(FORMAT_1 / f"{name}.nearkin")
    answers = model.predict_proba(new) if name == "textbook" else model.predict_interval(new)
    np.testing.assert_allclose(answers, record[name], rtol=1e-6)


@settings(max_examples=150)
@given(st.data())
def test_a_changed_or_cut_file_is_refused(tmp_path_factory, data):
    content = bytearray((FORMAT_1 / "textbook.nearkin").read_bytes())
    place = data.draw(st.integers(0, 900) | st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        del content[place:]
    else:
        content[place] ^= 1 << data.draw(st.integers(0, 7))
    (path := tmp_path_factory.getbasetemp() / "changed").write_bytes(content)
    with pytest.raises(ValueError, match=r"damaged|Upgrade"):
        nearkin.load(path)


@pytest.mark.parametrize(
    ("name", "place", "change"),
    [
        ("automatic", "panel.encoder.features.recodings", lambda r: [np.r_[10**6, r[0][1:]]]),
        ("automatic", "panel.encoder.trend.curves.knots", lambda ks: [k * np.nan for k in ks]),
        ("automatic", "panel.encoder.trend.curves.heights", lambda h: h[:-1]),
        ("automatic", "panel.encoder.weights", lambda w: w[:-1]),
        ("automatic", "panel.encoder.type", lambda _: "Popen"),
        ("automatic", "panel.masses", lambda m: -m),
        ("automatic", "panel.weighting.sharpness", lambda _: 1e300),
        ("automatic", "reader.dates", lambda _: ["shop"]),
        ("textbook", "panel.copies", lambda c: c * 0),
        ("textbook", "panel.targets", lambda t: t + 1),
        ("textbook", "panel.encoder.starts", lambda s: s - 1),
        ("textbook", "panel.probe_cells", lambda c: c + 1e6),
        ("textbook", "panel.k", lambda _: "3"),
        ("textbook", "panel.index.points", lambda p: p[1:]),
        ("textbook", "panel.encoder.layout", lambda _: "mixed up"),
        ("textbook", "panel.index.options", lambda _: {"path": "elsewhere"}),
        ("textbook", "rows", lambda _: None),
    ],
)
def test_an_unsound_model_with_a_good_checksum_is_refused(tmp_path, name, place, change):
    kind, document, format = container.read_archive(FORMAT_1 / f"{name}.nearkin")
    part, (*parents, last) = document["model"], place.split(".")
    for parent in parents:
        part = part[parent]
    part[last] = change(part[last])
    container.write_archive(tmp_path / "model", kind, document, format)
    with pytest.raises(ValueError, match="damaged"):
        nearkin.load(tmp_path / "model")


def alterations(value):
    """Some wrong values that a field could hold in a well-formed file."""
    if isinstance(value, np.ndarray):
        last_lost = value.astype(float)
        last_lost.flat[-1:] = np.nan
        numbers = value.astype(np.int64 if value.dtype.kind != "f" else float)
        return [None, value[1:], value[None], value > 0, last_lost, -numbers - 1, numbers + 10**9]
    if isinstance(value, list):
        return [None, value[1:], value + value, [None] * len(value), [[1]] * len(value)]
    return [None, {}, "cosine", 0, -1, 10**30, 1e300, True]


@settings(max_examples=200)
@given(st.sampled_from(["automatic", "textbook"]), st.randoms(use_true_random=False))
def test_any_altered_field_is_refused_or_harmless(tmp_path_factory, name, random):
    kind, document, format = container.read_archive(FORMAT_1 / f"{name}.nearkin")
    places, holders = [], [document["model"]]
    for holder in holders:
        for key in holder if isinstance(holder, dict) else range(min(len(holder), 2)):
            places.append((holder, key))
            holders += [holder[key]] if isinstance(holder[key], dict | list) else []
    holder, key = random.choice(places)
    holder[key] = random.choice(alterations(holder[key]))
    container.write_archive(
        path := tmp_path_factory.getbasetemp() / "altered", kind, document, format
    )
    try:
        model, new = nearkin.load(path), orders(20)[0]
        lines = model.explain(new)
        ranges = model.predict_set(new) if name == "textbook" else model.predict_interval(new)
    except ValueError as error:
        refusal = str(error)
    else:
        assert np.isfinite(lines["weight"].to_numpy()).all()
        assert not np.isnan(ranges).any()
        return
    assert "damaged" in refusal or "in training" in refusal  # A column's type may be altered.


def test_other_files_get_a_clear_message(tmp_path):
    path = tmp_path / "model"
    with pytest.raises(FileNotFoundError):
        nearkin.load(path)
    path.write_bytes(pickle.dumps([1, 2]))
    with pytest.raises(ValueError, match="not a nearkin file"):
        nearkin.load(path)
    save_file({"a": np.ones(1)}, path, {"nearkin": "3"})
    with pytest.raises(ValueError, match=r"format 3.*Upgrade"):
        nearkin.load(path)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left")

    (path := tmp_path / "model").write_text("old")
    with pytest.raises(ValueError, match="named weights"):
        TableRegressor(weights=np.sqrt).fit(*orders(20)).save(path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        TableRegressor(k=1).fit(*orders(20)).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
