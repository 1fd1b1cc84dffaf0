"""The training loop's progress, on stderr."""

import logging
import time
from collections.abc import Sequence
from statistics import fmean
from typing import Self

import rich.progress
from rich.console import Console

log = logging.getLogger("alberti")

LOG_SECONDS = 30


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Progress:
    """A bar on a terminal; elsewhere a line now and then, so that log files stay readable."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.description}"),
            console=console,
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            disable=not (console.is_terminal and log.isEnabledFor(logging.INFO)),
        )
        self._task = self._bar.add_task("", total=None)
        self._logged = time.monotonic()

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def show(self, step: int, steps: int, losses: Sequence[float], seconds_left: float) -> None:
        loss = f", loss {fmean(losses[-20:]):.3f}" if losses else ""
        line = f"Step {step:,} of {steps:,}{loss}, ETA {duration(seconds_left)}"
        if not self._bar.disable:
            self._bar.update(
                self._task, completed=step, total=steps, description=line, refresh=True
            )
        elif step == 1 or time.monotonic() - self._logged >= LOG_SECONDS:
            log.info(line)
            self._logged = time.monotonic()
