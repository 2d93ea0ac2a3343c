"""Write an evaluation: its summary or JSON, its report and its plots."""

from pathlib import Path

from nearkin.cli.options import Pictures
from nearkin.cli.output.destination import Destination, ReportFile
from nearkin.evaluation.result import Evaluation
from nearkin.messages import OptionError, quietly, remark, remark_all

_WIDEST_TEXT = 100


def check_pictures(pictures: Pictures, file: str, destination: Destination) -> ReportFile | None:
    """Refuse, before any work is done, what could not be written or would replace a table."""
    if pictures.plots is not None:
        folder = pictures.plots.expanduser().absolute()
        if not next(path for path in (folder, *folder.parents) if path.exists()).is_dir():
            raise OptionError(f"--plots {pictures.plots} cannot be a folder. Choose another name.")
    return ReportFile(pictures.report, [file], destination) if pictures.report else None


def send_evaluation(
    result: Evaluation, destination: Destination, page: ReportFile | None, plots: Path | None
) -> None:
    """The files come first, so that a reader who closes the pipe early still gets them."""
    with quietly() as written:
        if page:
            page.write(result.to_html(source=page.source))
        if plots is not None:
            remark(f"Wrote {len(result.save_plots(plots))} plots to {plots}.")

    if destination.form not in ("txt", "json"):
        destination.send(result.comparison)
    else:
        width = min(destination.width or _WIDEST_TEXT, _WIDEST_TEXT)
        destination.send_text(
            [result.summary(width) if destination.is_for_reading else result.to_json()]
        )
    remark_all(written)
