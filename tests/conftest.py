import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

# With an empty cache, small jobs would never reach the compiled searches. test_first_run.py
# covers the way that they take then.
os.environ["NEARKIN_EAGER_COMPILE"] = "1"

# Hypothesis also draws constants from our loaded modules, which depend on the order of the tests.
providers.is_local_module_file = lambda path: False

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and acceptance cases, where there is one beside the project."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("there is no ../shared")
    return folder
