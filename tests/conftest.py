import os
import shutil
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


@pytest.fixture(scope="module")
def browser():
    if (program := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def show(browser, tmp_path):
    """Open a page, and fail if it asks for anything, raises or shows a dialog."""
    context, troubles = browser.new_context(offline=True), []
    context.set_default_timeout(15_000)

    def show(text):
        (path := tmp_path / "page.html").write_text(text, encoding="utf-8")
        page = context.new_page()
        page.on("pageerror", troubles.append)
        page.on("console", lambda message: troubles.append(message.text))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda r: r.url.startswith(("data:", path.as_uri())) or troubles.append(r)
        )
        page.goto(path.as_uri())
        return page

    yield show
    context.close()
    assert troubles == []
