"""Open a saved file: `nearkin.load`."""

from typing import TYPE_CHECKING, Any

from nearkin.archive.container import FilePath, damaged, read_archive

if TYPE_CHECKING:
    from nearkin.tables.predictors import TableClassifier, TableRegressor


def load(path: FilePath, *, mmap: bool = False, device: str = "cpu") -> Any:
    """Return the index or table model that `save` wrote. It answers bit for bit as that one did.

    The file is checked against its checksum, and no code in it is ever run. With `mmap=True` an
    index stays in its file, of which only the structure and the stored indices are checked.
    """
    kind, document = read_archive(path, mapped=mmap)
    if kind == "Index":
        from nearkin.search.index import restore_index

        return restore_index(path, document, device, mmap)
    if mmap:  # A model is built in memory anyway, so it may as well be checked.
        kind, document = read_archive(path)
    return _restore_predictor(path, kind, document, device)


def _restore_predictor(
    path: FilePath, kind: str, document: Any, device: str
) -> "TableClassifier | TableRegressor":
    # An index needs neither scikit-learn nor Polars.
    from nearkin.tables.predictors import TableClassifier, TableRegressor
    from nearkin.tables.saving import restore_model

    kinds = {"TableClassifier": TableClassifier, "TableRegressor": TableRegressor}
    if kind not in kinds:
        raise ValueError(f"This release cannot load the {kind!r} in {path}. Upgrade nearkin.")
    model = restore_model(path, kind, document, device)
    try:
        predictor = kinds[kind](**document["settings"], device=device)
    except (KeyError, TypeError) as error:
        raise damaged(path, f"its settings are wrong: {error}") from None
    predictor.model_ = model
    return predictor
