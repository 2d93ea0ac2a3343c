"""Open a saved file: `nearkin.load`."""

from typing import Any

from nearkin.archive.container import FilePath, read_archive


def load(path: FilePath, *, mmap: bool = False, device: str = "cpu") -> Any:
    """Return the index or table model that `save` wrote. It answers bit for bit as that one did.

    The file is checked against its checksum, and no code in it is ever run. With `mmap=True` an
    index stays in its file, of which only the structure and the stored indices are checked.
    """
    kind, document, _ = read_archive(path, mapped=mmap)
    if kind == "Index":  # Each kind imports only what it needs.
        from nearkin.search import restore_index

        return restore_index(path, document, device, mmap)
    if mmap:  # A model is built in memory anyway, so it may as well be checked.
        kind, document, _ = read_archive(path)
    from nearkin.tables.predicting import restore_predictor
    from nearkin.tables.predictors import TableClassifier, TableRegressor

    return restore_predictor(path, kind, document, device, (TableClassifier, TableRegressor))
