"""The groups of options that commands share, each declared once."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from nearkin.messages import check_device

_PROBABILITY = r"[0-9]*\.?[0-9]+(e-?[0-9]+)?"

File = Annotated[
    str,
    Argument(
        metavar="FILE", help="Delimited text, a workbook, Parquet or JSON Lines; - for stdin."
    ),
]
Device = Annotated[
    str,
    Option(metavar="NAME", help="Where to search: cpu, cuda or cuda:1."),
]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same result.")]
Task = Annotated[
    Literal["classify", "regress"] | None,
    Option(help="Predict a class or a number. [default: by the target's values]"),
]
Where = Annotated[
    str | None, Option(metavar="SQL", help='Only neighbours that pass, as in "age < 25".')
]
Same = Annotated[
    list[str] | None, Option(metavar="A,B", help="Only neighbours with the same value here.")
]
Weigh = Annotated[
    list[str] | None,
    Option(metavar="COL=N", help="Multiply a column's differences by N. Repeatable."),
]
Show = Annotated[list[str] | None, Option(metavar="A,B", help="The table's columns to show.")]
Report = Annotated[Path | None, Option(metavar="FILE", help="Write the report as one HTML page.")]
Thresholds = Annotated[
    list[str] | None,
    Option(metavar="CLASS=P", help="Predict this class from this probability up. Repeatable."),
]


@dataclass
class Columns:
    columns: Annotated[
        list[str] | None, Option(metavar="A,B", help="Measure only these columns.")
    ] = None
    ignore: Annotated[list[str] | None, Option(metavar="A,B", help="Leave these columns out.")] = (
        None
    )
    id: Annotated[str | None, Option(metavar="COL", help="The column that names the rows.")] = None


@dataclass
class Distance:
    k: Annotated[
        int | None,
        Option("-k", min=1, metavar="N", help="Neighbours. [default: 5, or all rows if fewer]"),
    ] = None
    metric: Annotated[
        str | None, Option(metavar="NAME", help="euclidean (default), manhattan, cosine, ...")
    ] = None
    scale: Annotated[
        Literal["z", "none"] | None, Option(help="Numbers as z-scores (default), or as they are.")
    ] = None
    missing: Annotated[
        Literal["mean", "drop"], Option(help="Put gaps at the mean, or drop rows that have them.")
    ] = "mean"
    place: Annotated[
        str | None,
        Option(metavar="LAT,LON", help="One position on the globe, or none. [default: by name]"),
    ] = None
    device: Device = "cpu"

    def __post_init__(self) -> None:
        check_device(self.device)


@dataclass
class Filters:
    where: Where = None
    same: Same = None
    different: Annotated[
        list[str] | None, Option(metavar="A,B", help="Only neighbours with another value here.")
    ] = None


@dataclass
class Vote:
    task: Task = None
    weights: Annotated[
        str | None, Option(metavar="NAME", help="uniform (default), distance, gaussian, ...")
    ] = None
    seed: Seed = 0


@dataclass
class Dependence:
    group: Annotated[
        str | None, Option(metavar="COL", help="Rows that share a value, such as one patient's.")
    ] = None
    time: Annotated[
        str | None,
        Option(metavar="COL", help="What new rows come later in. [default: the latest date]"),
    ] = None


@dataclass
class Certainty:
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add each class's probability.")
    ] = False
    interval: Annotated[
        bool, Option("--interval", help="Add low and high bounds to a predicted number.")
    ] = False
    sets: Annotated[
        bool, Option("--sets", help="Add the set of classes that the truth is likely to be in.")
    ] = False
    coverage: Annotated[
        float | None,
        Option(metavar="SHARE", help="How often those hold the truth. [default: 0.9]"),
    ] = None
    top: Annotated[
        str | None,
        Option(
            metavar="[CLASS=]N",
            help="Only the N rows likeliest of a class (the rarest), or with the highest number.",
        ),
    ] = None
    explain: Annotated[
        bool, Option("--explain", help="List the training rows behind each prediction.")
    ] = False


@dataclass
class Reading:
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="Such as cp1250.")] = None
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="One character, tab or space.")
    ] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None
    dates: Annotated[Literal["dmy", "mdy"] | None, Option(help="Day first or month first.")] = None
    header: Annotated[
        str | None, Option(metavar="N|none", help="The header's line, counted from 1.")
    ] = None
    na: Annotated[
        list[str] | None, Option(metavar="[COL=]VALUE", help="Read this as a gap. Repeatable.")
    ] = None
    types: Annotated[
        list[str] | None,
        Option(
            "--as",
            metavar="COL=TYPE",
            help="number, category, date, text, words or tags. Repeatable.",
        ),
    ] = None


@dataclass
class Output:
    output: Annotated[
        Path | None,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Write .csv, .tsv, .json, .jsonl, .xlsx, .parquet or .txt.",
        ),
    ] = None
    format: Annotated[
        Literal["table", "csv", "tsv", "json", "jsonl", "xlsx", "parquet"] | None,
        Option(
            metavar="NAME",
            help="table, csv, tsv, json, jsonl, xlsx or parquet. "
            "[default: by the extension of -o, or table]",
        ),
    ] = None


@dataclass
class Pictures:
    report: Report = None
    plots: Annotated[
        Path | None, Option(metavar="DIR", help="Write each figure as a PNG file.")
    ] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and hand the command whole groups."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def gather(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields[name]})
        command(**given)

    flat = [
        field.replace(kind=field.KEYWORD_ONLY)
        for parameter in own
        for field in (fields[parameter.name].values() if parameter.name in groups else [parameter])
    ]
    gather.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gather


def pair(text: str, flag: str) -> tuple[str, str]:
    """Split COL=VALUE."""
    column, equals, value = text.partition("=")
    if not equals or not column.strip():
        raise BadParameter(f"{text!r} is not COL=VALUE.", param_hint=flag)
    return column.strip(), value.strip()


def threshold_values(texts: list[str] | None) -> dict[str, float] | None:
    """Read CLASS=P. A class may hold an equals sign, as <=50K does."""
    thresholds = {}
    for text in texts or []:
        label, _, probability = text.rpartition("=")
        if not label.strip() or not re.fullmatch(_PROBABILITY, probability.strip()):
            raise BadParameter(f"{text!r} is not CLASS=P, as in Yes=0.2.", param_hint="--threshold")
        thresholds[label.strip()] = float(probability)
    return thresholds or None


def top_choice(text: str | None) -> tuple[str | None, int]:
    """Read [CLASS=]N. Without the option, N is 0."""
    if text is None:
        return None, 0
    label, _, count = text.rpartition("=")
    if not count.strip().isdecimal() or not int(count):
        raise BadParameter(f"{text!r} is not a count of rows, or CLASS=N.", param_hint="--top")
    return label.strip() or None, int(count)
