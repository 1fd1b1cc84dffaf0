"""The record of a run: a JSON Lines log, TensorBoard events and the learning curve."""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from alberti.files import atomic_file, write_errors


class Journal:
    def __init__(self, folder: Path, *, keep_bytes: int, step: int) -> None:
        """Open the log, and drop what followed the checkpoint at `step`, as it will run again."""
        self.path = folder / "log.jsonl"
        with write_errors(self.path):
            self.path.touch()
            os.truncate(self.path, min(keep_bytes, self.size))
        self._events = folder / f"tensorboard/events.out.tfevents.{time.time():.6f}"
        with write_errors(self._events):
            self._events.parent.mkdir(exist_ok=True)
        self._add_event(file_version="brain.Event:2")
        # At this event TensorBoard discards what earlier files hold for the step and later ones.
        self._add_event(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def record(self, event: str, step: int, **values: float) -> None:
        with write_errors(self.path), self.path.open("a") as file:
            file.write(json.dumps({"event": event, "step": step, **values}) + "\n")
        scalars = [Summary.Value(tag=f"{event}/{k}", simple_value=v) for k, v in values.items()]
        self._add_event(step=step, summary=Summary(value=scalars))

    def plot(self, metric: str) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 3.6), layout="constrained")
        losses, scores = figure.subplots(1, 2, sharex=True)
        attempts = list(self._attempts())
        for number, events in enumerate(attempts, 1):
            last = number == len(attempts)
            blue, orange = ("C0", "C1") if last else ("0.75", "0.75")
            steps, values = _series(events, "train", "loss")
            width = max(1, len(values) // 20)
            smooth = [np.mean(values[max(0, i - width) : i + 1]) for i in range(len(values))]
            losses.plot(steps, smooth, color=blue, label="training" if last else "collapsed")
            valid = _series(events, "valid", "loss")
            losses.plot(*valid, "o-", color=orange, label="validation" if last else None)
            scores.plot(*_series(events, "valid", metric), "o-", color=orange)
        losses.set(title="Loss", xlabel="step", ylim=(0, None))
        losses.legend(frameon=False)
        scores.set(title=f"Validation {metric}", xlabel="step")
        for axes in (losses, scores):
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.3)
        with atomic_file(self.path.with_name("curve.png")) as partial:
            figure.savefig(partial, format="png", dpi=110)

    def _add_event(self, **fields: Any) -> None:
        """Append a TensorBoard event. `SummaryWriter`'s thread prints a traceback on failure."""
        with write_errors(self._events), self._events.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())

    def _attempts(self) -> Iterator[list[dict[str, Any]]]:
        events: list[dict[str, Any]] = []
        # A failed write can leave half a line after the last line break.
        for line in self.path.read_text().split("\n")[:-1]:
            events.append(json.loads(line))
            if events[-1]["event"] == "collapse":
                yield events
                events = []
        if events:
            yield events


def _series(events: list[dict[str, Any]], kind: str, name: str) -> tuple[list[int], list[float]]:
    chosen = [event for event in events if event["event"] == kind]
    return [event["step"] for event in chosen], [event[name] for event in chosen]
