"""The record of a run: a JSON Lines log, and the same as TensorBoard events."""

import json
import os
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from alberti.checkpoint.contents import LOG
from alberti.files import write_errors

Entry = dict[str, Any]  # a line of the log: its event, its step, and any named values


class Journal:
    def __init__(self, folder: Path, *, keep_bytes: int, step: int) -> None:
        """Open the log, and drop what followed the checkpoint at `step`, as it will run again."""
        self.path = folder / LOG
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

    def entries(self) -> list[Entry]:
        # A failed write can leave half a line after the last line break.
        return [json.loads(line) for line in self.path.read_text().split("\n")[:-1]]

    def _add_event(self, **fields: Any) -> None:
        """Append a TensorBoard event. `SummaryWriter`'s thread prints a traceback on failure."""
        with write_errors(self._events), self._events.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
