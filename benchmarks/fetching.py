"""Data that a benchmark fetches or makes once, and then keeps in the user's cache folder."""

import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nearkin.archive.atomic import replacing

CACHE = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "nearkin-benchmarks"


def cached(name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    path = CACHE / f"{name}.npy"
    if not path.exists():
        array = make()
        CACHE.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft, draft.open("wb") as file:
            np.save(file, array)
    return np.load(path)


def debian_package(name: str) -> Path:
    """A folder with the package's files, which are not installed. Fetching needs apt-get."""
    kept = CACHE / name
    if not kept.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            subprocess.run(["apt-get", "download", "-qq", name], cwd=folder, check=True)
            (package,) = Path(folder).glob("*.deb")
            subprocess.run(["dpkg-deb", "--extract", package, "files"], cwd=folder, check=True)
            Path(folder, "files").rename(kept)
    return kept
