"""Read Weka's ARFF, dense or sparse."""

import re

import polars as pl

from nearkin.messages import counted, remark
from nearkin.schema.parsing.body import Body, trimmed
from nearkin.table_io.layout.found import Layout, Stored
from nearkin.table_io.layout.names import column_names
from nearkin.table_io.limits import NO_ROWS, check_padding

_START = re.compile(r"(?:\s*%.*\n)*+\s*@relation\s(?s:.*?)@attribute\s", re.I)
_DATA = re.compile(r"^\s*@data\b", re.I | re.M)
_DECLARATION = re.compile(
    r"""^[ \t]*@attribute\s+('(?:[^'\\]|\\.)*'|"[^"]*"|[^\s{]+)[ \t]*(.*)""", re.I | re.M
)
_WEIGHT = re.compile(r",[ \t]*\{[^\s{}]+\}[ \t]*$", re.M)
_CELL = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,]+""")


def is_arff(text: str) -> bool:
    return _START.match(text) is not None


def read_arff(text: str) -> Layout:
    import arff

    data = _DATA.search(text)
    start = data.start() if data else len(text)
    check_padding(text.count("\n", start), len(_DECLARATION.findall(text, 0, start)), len(text))
    head = re.sub(r"(?i)@relation\s.*", "@relation table", text[:start], count=1)
    try:
        content = arff.loads(_DECLARATION.sub(_as_text_or_labels, head) + _plain_rows(text[start:]))
    except (arff.ArffException, ValueError, IndexError) as error:
        raise ValueError(f"The ARFF file is damaged ({error}). Save it again from Weka.") from None
    if not content["data"]:
        raise ValueError(NO_ROWS)

    titles = [title for title, _ in content["attributes"]]
    names = column_names(titles)
    stored = pl.DataFrame(content["data"], dict.fromkeys(names, pl.String), orient="row")
    # Labels that are digits, such as the classes {1, 2, 3}, are no amounts.
    coded = [
        name
        for name, (_, labels) in zip(names, content["attributes"], strict=True)
        if isinstance(labels, list) and any(re.match(r"-?\d", label or "") for label in labels)
    ]
    body = Body(trimmed(stored).cast(dict.fromkeys(coded, pl.Categorical)), numeric=names)
    return Layout(lambda: iter([body]), lambda: Stored(stored, [titles]), stored.height, titles)


def _plain_rows(data: str) -> str:
    """Weka also allows a weight after a row, a last comma, and spaces in place of commas."""
    data, n_weights = _WEIGHT.subn("", data)
    if n_weights:
        remark(f"Left out the weights of {counted(n_weights, 'row')}, which are in no column.")

    def plain(line: str) -> str:
        if "," in line or line.lstrip().startswith(("%", "{", "@")):
            return line.rstrip(", \t")
        return ",".join(_CELL.findall(line))

    return "\n".join(map(plain, data.split("\n")))


def _as_text_or_labels(declaration: re.Match[str]) -> str:
    """The library knows no dates and cuts fractions off integers, so cells are typed later."""
    name, kind = declaration.groups()
    if kind.lower().startswith("relational"):
        raise ValueError(f"{name} is relational. Flatten it with MultiInstanceToPropositional")
    return f"@attribute {name} {kind[: kind.rfind('}') + 1] if kind[:1] == '{' else 'string'}"
