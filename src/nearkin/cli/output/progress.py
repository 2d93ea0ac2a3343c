"""Show a progress bar on standard error, for long work and only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

Advance = Callable[[int, int], None]  # takes (steps done, all steps)

_PATIENCE = 0.7  # seconds of work that need no bar
_REDRAW = 0.1


class _Bar(Thread):
    """Draws from a thread of its own, so that the clock runs on during one long step."""

    def __init__(self, label: str) -> None:
        super().__init__(daemon=True)
        self.label = label
        self.finished = Event()
        self.steps: tuple[int, int | None] = 0, None

    def advance(self, done: int, total: int) -> None:
        self.steps = done, total

    def run(self) -> None:
        if self.finished.wait(_PATIENCE):
            return
        from rich import progress as bars  # slow to import, and most work is over by now
        from rich.console import Console

        with bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            console=Console(stderr=True, soft_wrap=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        ) as display:
            task = display.add_task(self.label, total=None)
            while not self.finished.wait(_REDRAW):
                done, total = self.steps
                display.update(task, completed=done, total=total, refresh=True)


@contextmanager
def progress(label: str) -> Iterator[Advance]:
    """Yield a callback that fits any `progress=`. Until it is called, the bar only pulses.

    Remarks appear above the bar, which is erased at the end. Print results after the block.
    """
    bar = _Bar(label)
    if not sys.stderr.isatty():
        yield bar.advance
        return
    bar.start()
    try:
        yield bar.advance
    finally:
        bar.finished.set()
        bar.join()
