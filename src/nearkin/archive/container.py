"""Store a document, which is JSON data that may hold arrays, as a safetensors file.

docs/file-format.md describes the layout. Reading runs no code from the file.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from nearkin.archive.atomic import write_atomically

FORMAT = 1
_DOCUMENT, _ARRAY = "document", "$array"

FilePath = str | os.PathLike[str]


def write_archive(path: FilePath, kind: str, document: Any) -> None:
    """Replace the file at `path`, whole or not at all."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise ValueError(f"{value!r} cannot be saved. Use numbers, text and lists of them.")
        arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
        return {_ARRAY: name}

    text = json.dumps({"kind": kind, "content": document}, default=set_aside)
    arrays[_DOCUMENT] = np.frombuffer(text.encode(), np.uint8)
    metadata = {"nearkin": str(FORMAT), "sha256": _checksum(arrays)}
    if not Path(path).parent.is_dir():
        raise FileNotFoundError(f"There is no folder to hold {os.fspath(path)!r}. Make it first.")
    write_atomically(Path(path), save(arrays, metadata))


def read_archive(path: FilePath) -> tuple[str, Any]:
    """Return the kind and the document, once the checksum has been verified."""
    Path(path).open("rb").close()  # Python's own errors say best why a path cannot be read.
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata.get("nearkin"))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError, AttributeError) as error:  # or a type that NumPy lacks
        raise damaged(path, str(error)) from None
    if metadata.get("sha256") != _checksum(arrays):
        raise damaged(path, "its checksum does not match")
    try:
        whole = json.loads(
            arrays[_DOCUMENT].tobytes(),
            object_hook=lambda item: arrays[item[_ARRAY]] if _ARRAY in item else item,
        )
        return str(whole["kind"]), whole["content"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(path, f"its document is unreadable: {error}") from None


def damaged(path: FilePath, cause: str) -> ValueError:
    return ValueError(
        f"{os.fspath(path)!r} is damaged or is not a nearkin file ({cause}). "
        "Copy it again, or fit the model again and save it."
    )


def _check_format(path: FilePath, version: str | None) -> None:
    if version is None or not version.isdecimal():
        raise damaged(path, "it names no format")
    if version != str(FORMAT):
        raise ValueError(
            f"{os.fspath(path)!r} has format {version}, but this release reads format {FORMAT}. "
            "Upgrade nearkin."
        )


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        shape = "x".join(map(str, array.shape))
        digest.update(f"{name} {array.dtype.name} {shape}\n".encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).ravel().data)
    return digest.hexdigest()
