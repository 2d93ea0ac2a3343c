"""One HTML file that loads nothing, and whose size is bounded."""

import html
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template

from nearkin.archive.atomic import write_atomically
from nearkin.archive.container import FilePath
from nearkin.messages import clipped, counted, shortened

MOST_BYTES = 4_900_000
_SHRINKING = 0.95  # Items differ in size, so aim a little below the limit.


@dataclass(frozen=True, repr=False)
class Page:
    """A page that holds rows of the data. Jupyter shows it, and `to_html` saves it."""

    text: str

    def to_html(self, path: FilePath | None = None) -> str:
        """Return the page, and write it to `path` if given."""
        if path is not None:
            write_atomically(Path(path).expanduser(), self.text.encode())
        return self.text

    def __repr__(self) -> str:
        return "<nearkin page: to_html(path) saves it>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script apart from the notebook's.
        return (
            f'<iframe title="nearkin report" sandbox="allow-scripts" srcdoc="'
            f'{html.escape(self.text)}" style="width:100%;height:48rem;border:0"></iframe>'
        )


def bounded_page(render: Callable[[int], str], count: int) -> Page:
    """Return `render(n)`, with as many of `count` items as fit. One item always has to."""
    text = render(count)
    while (size := len(text.encode())) > MOST_BYTES and count > 1:
        count = max(int(count * _SHRINKING * MOST_BYTES / size), 1)
        text = render(count)
    return Page(text)


def template(name: str, package: str = "nearkin.pages") -> Template:
    """Return a template of `package`, which may build on the shared ones."""
    return _environment(package).get_template(name)


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("nearkin.pages")]),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {f.__name__: f for f in (clipped, counted, shortened)}
    environment.filters["count"] = "{:,}".format
    environment.globals["version"] = version("nearkin")
    environment.policies["json.dumps_kwargs"] = {
        "separators": (",", ":"),
        "ensure_ascii": False,
        "allow_nan": False,
    }
    return environment
