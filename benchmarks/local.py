"""Public tables that no package provides. docs/benchmarks.md says where each comes from."""

import os
from pathlib import Path

DATA = Path(os.environ.get("NEARKIN_DATA") or Path(__file__).parents[2] / "shared" / "data")


def has(file: str, folder: Path = DATA) -> bool:
    """Tell whether a table is at hand, and say so if its workloads must be skipped."""
    found = (folder / file).exists()
    if not found:
        print(f"Skipped the workloads on {file}, which is not in {folder}.", flush=True)
    return found
