"""docs/api.md names all that is public, with its true signature."""

import inspect
import re
from pathlib import Path

import pytest

import nearkin

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", nearkin.__all__)
def test_each_public_name_is_in_the_reference(name):
    public = getattr(nearkin, name)
    if public.__module__.startswith("nearkin.estimators"):  # These have scikit-learn's signatures.
        assert f"`{name}`" in PAGE
        return
    signature = inspect.signature(public)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    written = re.search(rf"`{name}(\(.*?\))`", PAGE)[1]
    assert written == str(inspect.Signature(bare)).replace("'", '"')


def public_callables():
    for name in nearkin.__all__:
        public = getattr(nearkin, name)
        yield pytest.param(public, id=name)
        for attribute, method in inspect.getmembers(public, inspect.isfunction):
            if not attribute.startswith("_") and method.__module__.startswith("nearkin"):
                yield pytest.param(method, id=f"{name}.{attribute}")


@pytest.mark.parametrize("public", list(public_callables()))
def test_help_describes_each_parameter(public):
    text = inspect.getdoc(public)
    in_backticks = re.findall(r"`(\w+)", text)
    headings = re.findall(r"^ *([\w*, ]+?)(?::|$)", text, re.M)
    described = {*in_backticks, *re.findall(r"\w+", " ".join(headings)), "self", "X", "y"}
    assert set(inspect.signature(public).parameters) <= described
