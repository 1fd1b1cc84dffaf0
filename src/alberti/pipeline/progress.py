"""One line of progress for a whole search."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from alberti.training.loop.progress import duration

# The search speaks through this logger, while its stages' own notes are held back.
log = logging.getLogger("alberti.compress")


@contextmanager
def status_line(budget: float, elapsed: Callable[[], float]) -> Iterator[Callable[[str], None]]:
    """Yield a function that names the present stage.

    A terminal gets a bar of the time budget. A log file gets a line for each stage.
    """
    stages, console = logging.getLogger("alberti"), Console(stderr=True)
    level = stages.level
    log.setLevel(stages.getEffectiveLevel())
    stages.setLevel(max(logging.WARNING, log.level))
    bar = _ClockBar(elapsed, console, shown=console.is_terminal and log.isEnabledFor(logging.INFO))
    task = bar.add_task("", total=budget)

    def show(stage: str) -> None:
        bar.update(task, description=stage)
        if bar.disable:
            log.info(f"[{duration(elapsed())} of {duration(budget)}] {stage}")

    try:
        if not bar.disable:
            bar.start()
        yield show
    finally:
        if not bar.disable:
            bar.stop()
        stages.setLevel(level)
        log.setLevel(logging.NOTSET)


class _ClockBar(rich.progress.Progress):
    """It moves with the clock, since no stage knows how much of the search it is."""

    def __init__(self, elapsed: Callable[[], float], console: Console, *, shown: bool) -> None:
        self._elapsed = elapsed
        super().__init__(
            rich.progress.BarColumn(20),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=1,
            redirect_stdout=False,
            disable=not shown,
        )

    def get_renderables(self) -> Iterator[rich.console.RenderableType]:
        for task in self.task_ids:
            self.update(task, completed=self._elapsed())
        yield from super().get_renderables()
