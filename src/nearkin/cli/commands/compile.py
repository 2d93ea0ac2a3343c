"""`nearkin compile`."""

from typing import Annotated

from typer import BadParameter, Option

from nearkin.cli.output.progress import progress
from nearkin.messages import listing, remark


def compile(
    metric: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Compile only this metric. Repeatable. [default: all]"),
    ] = None,
) -> None:
    """Compile the searches now, as for a container image.

    No later run then waits for the compiler, whatever its data. The code goes beside the package,
    or else to your cache folder, or to NUMBA_CACHE_DIR if that is set.

    \b
    Examples:
      nearkin compile
      nearkin compile --metric cosine --metric euclidean
    """
    from nearkin.compiling import compile_kernels
    from nearkin.search.metrics import standard_name

    try:
        names = [standard_name(name) for name in metric or []]
    except ValueError as error:
        raise BadParameter(str(error), param_hint="--metric") from None
    with progress("Compiling") as advance:
        compile_kernels(names or None, progress=advance)
    remark(f"The cache has the code for {listing(names) if names else 'every metric'}.")
