"""One line of progress for a whole run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import rich.progress
from rich.console import Console

from alberti.pipeline.budget import Budget
from alberti.training.loop.progress import duration

# Each stage is announced here. Outside `progress_line`, that is a note like any other.
stages = logging.getLogger("alberti.stages")


@contextmanager
def progress_line(budget: Budget) -> Iterator[None]:
    """Show only stages and warnings. A terminal shows the stage beside a bar of the time budget."""
    notes, console = logging.getLogger("alberti"), Console(stderr=True)
    level = notes.level
    stages.setLevel(notes.getEffectiveLevel())
    notes.setLevel(max(logging.WARNING, stages.level))
    is_shown = console.is_terminal and stages.isEnabledFor(logging.INFO)
    bar = _ClockBar(lambda: budget.spent, console, shown=is_shown)
    task = bar.add_task("", total=budget.total)

    def show(record: logging.LogRecord) -> bool:
        bar.update(task, description=record.getMessage())
        record.msg = f"[{duration(budget.spent)} of {duration(budget.total)}] {record.msg}"
        return not is_shown

    stages.addFilter(show)
    try:
        with bar if is_shown else nullcontext():
            yield
    finally:
        stages.removeFilter(show)
        notes.setLevel(level)
        stages.setLevel(logging.NOTSET)


class _ClockBar(rich.progress.Progress):
    """A progress bar that follows the clock, since no stage knows its share of the run."""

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
