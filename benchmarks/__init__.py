"""Timings of nearkin beside its peers. docs/benchmarks.md has the method and the results."""

import os
import sys
from pathlib import Path

# With an empty cache, small jobs would be measured pair by pair, and that would be timed.
os.environ["NEARKIN_EAGER_COMPILE"] = "1"

# The tests' naive reference and kinds of data serve here too.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
