"""Write an evaluation: its summary or JSON, its report and its plots."""

from pathlib import Path

from nearkin.cli.options import Pictures
from nearkin.cli.output.destination import Destination
from nearkin.evaluation.result import Evaluation
from nearkin.messages import OptionError, remark

_WIDEST_TEXT = 100


def check_pictures(pictures: Pictures, file: str, destination: Destination) -> None:
    """Refuse, before any work is done, what could not be written or would replace a table."""
    if pictures.report is not None:
        page = pictures.report.expanduser()
        if page.is_dir() or not page.parent.is_dir():
            raise OptionError(f"--report {page} is not a file in a folder that exists. Name one.")
        if page.suffix.lower() not in (".html", ".htm"):
            raise OptionError(f"--report {page} would be a web page. End its name with .html.")
        for other in filter(None, [Path(file).expanduser(), destination.path]):
            if page.resolve() == other.resolve():
                raise OptionError(f"--report {page} would replace {other}. Choose another name.")
    if pictures.plots is not None:
        folder = pictures.plots.expanduser().absolute()
        if not next(path for path in (folder, *folder.parents) if path.exists()).is_dir():
            raise OptionError(f"--plots {pictures.plots} cannot be a folder. Choose another name.")


def send_evaluation(
    result: Evaluation, destination: Destination, pictures: Pictures, source: str | None
) -> None:
    """The files come first, so that a reader who closes the pipe early still gets them."""
    written = []
    if pictures.report is not None:
        result.to_html(pictures.report, source=source)
        written.append(f"Wrote the report to {pictures.report}. It contains rows of the data.")
    if pictures.plots is not None:
        written.append(f"Wrote {len(result.save_plots(pictures.plots))} plots to {pictures.plots}.")

    if destination.form not in ("txt", "json"):
        destination.send(result.comparison)
    else:
        width = min(destination.width or _WIDEST_TEXT, _WIDEST_TEXT)
        destination.send_text(
            [result.summary(width) if destination.is_for_reading else result.to_json()]
        )
    for line in written:
        remark(line)
