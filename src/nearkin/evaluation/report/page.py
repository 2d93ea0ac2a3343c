"""The report as one HTML page, which loads nothing and whose size is bounded."""

import io
import re
import warnings
from functools import partial
from typing import Any

import polars as pl
from markupsafe import Markup
from matplotlib import style

from nearkin.evaluation.findings import Finding
from nearkin.evaluation.report import figures, wording
from nearkin.evaluation.report.explorer import explorer_data
from nearkin.evaluation.study import Study
from nearkin.pages.page import Page, bounded_page, template

_MOST_COLUMNS = 200
# Text stays text, so that it can be searched and takes the page's font and colour.
_SVG_STYLE = {"svg.fonttype": "none", "font.size": 10.5}


def as_page(study: Study, findings: list[Finding], source: str | None) -> Page:
    render = partial(
        template("page.html", "nearkin.evaluation.report").render,
        study=study,
        findings=findings,
        source=source,
        say=wording,
        test=study.scores.row(0, named=True),
        columns=_listed_columns(study),
        figure={name: _svg(study, name) for name in figures.names_for(study)},
        wide_confusion=figures.size_of(study, "predictions")[0] > figures.WIDTH,
        class_names=figures.model.shortened_classes(study),
        limits=figures.model,
    )
    return bounded_page(lambda n: render(data=explorer_data(study, n)), len(study.examples))


def _listed_columns(study: Study) -> list[dict[str, Any]]:
    """The weightiest first, then those left out. Both kinds are seen in a very wide table."""
    used = wording.by_weight(study)
    unused = study.columns.filter(~pl.col("used"))
    unused = unused.head(max(_MOST_COLUMNS - used.height, _MOST_COLUMNS // 4))
    return [*used.head(_MOST_COLUMNS - unused.height).to_dicts(), *unused.to_dicts()]


def _svg(study: Study, name: str) -> Markup:
    text = io.StringIO()
    settings = _SVG_STYLE | {"svg.hashsalt": name}  # The same study gives the same page.
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has its own fonts.
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figures.drawn(study, name).savefig(text, format="svg", transparent=True, metadata=metadata)
    box, body = re.findall(r'<svg [^>]*(viewBox="[^"]*")[^>]*>(.*)', text.getvalue(), re.DOTALL)[0]
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # Each figure would repeat the same ids.
    # Matplotlib has escaped the user's text.
    return Markup(f'<svg role="img" aria-label="{figures.PLOTS[name].title}" {box}>{body}')
