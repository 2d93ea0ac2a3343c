"""Timings of nearkin beside its peers. docs/benchmarks.md has the method and the results."""

import sys
from pathlib import Path

# The tests' naive reference and kinds of data serve here too.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
