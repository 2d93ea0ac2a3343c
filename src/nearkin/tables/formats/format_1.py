"""Map a table model from format 1, which release 0.1.0 wrote, to format 2.

Format 1 stored each object under the names of that release's classes and fields. The literals are
constants that it had in its code and not in its files. They must never follow today's. Values pass
through unchecked, since the reader of format 2 checks them.
"""

from nearkin.schema.columns import ANY_ZONE
from nearkin.schema.names import matching_columns
from nearkin.tables.formats.auto_encoder_format_1 import upgrade_learned_encoder
from nearkin.tables.formats.fields import Document, Fields, require

_NO_NOTES: Document = {"words": [], "na": [], "types": []}


def upgrade(content: Fields) -> Document:
    model = content.part("model")
    # `nearkin fit` added these notes on how it had read the file.
    notes = content.part("reading") if content.has("reading") else Fields(_NO_NOTES)
    columns = _columns(model, notes)
    return {
        "settings": _settings(content.part("settings")),
        "schema": {
            "columns": list(columns.values()),
            "decimal": notes.unchecked("decimal"),
            "dates": notes.unchecked("dates"),
        },
        "roles": model.part("reader").unchecked("roles"),
        "target": _target(model, notes.optional("target", str), columns),
        "rows": model.unchecked("rows"),
        "row_names": model.unchecked("names"),
        "knn": _knn(model.part("panel")),
    }


def _settings(old: Fields) -> Document:
    def as_text(names: object) -> object:  # A pandas frame's columns may be named by numbers.
        return list(map(str, names)) if isinstance(names, list) else names and str(names)

    kept = ("k", "metric", "weights", "scale", "missing", "seed")
    named = {key: as_text(old.unchecked(key)) for key in ("columns", "ignore", "id")}
    return {key: old.unchecked(key) for key in kept} | named | {"threshold": []}


def _columns(model: Fields, notes: Fields) -> dict[str, Document]:
    """The kinds of the unused columns were not stored, so any cells may come in them."""
    reader = model.part("reader")
    roles = reader.part("roles")
    names = model.values("columns", str)
    names += [notes.value("target", str)] if notes.has("target") else []
    columns: dict[str, Document] = {n: {"name": n, "kind": "empty", "gaps": []} for n in names}

    if model.has("names") and model.part("names").unchecked("dtype") == "String":
        columns[model.part("names").value("name", str)]["kind"] = "labels"
    for name, levels in zip(roles.values("categories", str), reader.parts("levels"), strict=True):
        columns[name] |= {"kind": "labels", "labels": levels.unchecked("values")}
    for name in roles.values("numbers", str):
        columns[name]["kind"] = "number"
    for name in reader.values("dates", str):
        columns[name] |= {"kind": "date", "zone": ANY_ZONE}
    for name in reader.values("durations", str):
        columns[name]["kind"] = "time"
    for wanted, kind in notes.unchecked("types"):
        for name in matching_columns(wanted, names):
            if columns[name]["kind"] in ("empty", "labels"):
                columns[name]["kind"] = kind
    for name in reader.values("flags", str):
        columns[name]["kind"] = "flag"

    for name, false, true in notes.unchecked("words"):
        columns[name] |= {"true": true, "false": false}
    for wanted, markers in notes.unchecked("na"):
        for name in names if wanted is None else matching_columns(wanted, names):
            columns[name]["gaps"] = [*Fields(columns[name]).values("gaps", str), *markers]
    return columns


def _target(model: Fields, name: str | None, columns: dict[str, Document]) -> Document:
    """The command stored true and false, and wrote them as the file's words only in its output."""
    classes = model.unchecked("classes")
    if name is not None and classes is not None and classes["dtype"] == "Boolean":
        words = {False: columns[name].get("false"), True: columns[name].get("true")}
        spelled = [str(words[truth] or truth) for truth in classes["values"]]
        if not {word.lower() for word in spelled} <= {"true", "false"}:
            classes = classes | {"dtype": "String", "values": spelled}
    return {"name": name, "classes": classes, "unit": model.unchecked("unit")}


def _knn(panel: Fields) -> Document:
    encoder, weighting = panel.unchecked("encoder"), panel.unchecked("weighting")
    is_textbook = panel.part("encoder").unchecked("type") == "TextbookEncoder"
    is_kernel = isinstance(weighting, dict)
    return {
        "textbook_encoder": encoder if is_textbook else None,
        "learned_encoder": None if is_textbook else upgrade_learned_encoder(encoder),
        "index": _index(panel.part("index")),
        "k": panel.unchecked("k"),
        "weights": None if is_kernel else weighting,
        "kernel": weighting if is_kernel else None,
        "targets": panel.unchecked("targets"),
        "never_negative": panel.unchecked("never_negative"),
        "sample_weight": panel.unchecked("masses"),
        "counts": panel.unchecked("copies"),
        "sample": {
            "rows": panel.unchecked("probe_rows"),
            "matrix": panel.unchecked("probe_cells"),
            "n_random": len(panel.unchecked("probe_rows")),
        },
        "adjuster": _adjuster(panel.part("adjuster")) if panel.has("adjuster") else None,
        "calibration": _calibration(panel.part("calibration"))
        if panel.has("calibration")
        else None,
        "lone_floors": 0.0,
    }


def _index(index: Fields) -> Document:
    options = index.unchecked("options")
    require(set(options) <= {"levels", "p"}, "metric's options")
    stored = {"metric": index.unchecked("metric"), **options}
    points = index.unchecked("points")
    if isinstance(points, list):
        csr = zip(("values", "columns", "starts", "width"), points, strict=True)
        return stored | {"sparse_points": dict(csr)}
    return stored | {"points": points}


def _adjuster(adjuster: Fields) -> Document:
    return {
        "base_predictions": adjuster.unchecked("trends"),
        "shrinkage": adjuster.unchecked("trust"),
        "log_target": adjuster.unchecked("logged"),
        "largest_log_gap": 1.0,
    }


def _calibration(calibration: Fields) -> Document:
    return {
        "nonconformity": calibration.unchecked("strangeness"),
        "sample_weight": calibration.unchecked("masses"),
        "floor": calibration.unchecked("floor"),
        "vote_step": 2.0**-20,
    }
