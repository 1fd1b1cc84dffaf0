"""What a run of several stages has decided and measured, so that it resumes with the same."""

import json
import logging
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

from alberti.checkpoint import Weights
from alberti.checkpoint.weights import read_tensors, write_tensors
from alberti.errors import ModelError, UsageError
from alberti.files import atomic_file
from alberti.training.loop.folder import STAGE_NOTES, RunFolder

log = logging.getLogger("alberti")

FORMAT = 2  # in version 1, `compress` searched in rounds; what `distill` stores is the same

T = TypeVar("T")


class ResumeState:
    """Notes by key. They and the stages' files lie in a scratch `folder` until the run ends."""

    def __init__(self, folder: Path, record: dict[str, Any], started: float) -> None:
        self.folder, self._record, self._started = folder, record, started

    @classmethod
    def open(cls, run: RunFolder, started: float, *, oldest_format: int = 1) -> Self:
        """Go on from what the run's folder holds, or begin."""
        folder, record = run.stages, run.stage_notes() if run.resume else None
        if record and record["format"] > FORMAT:
            raise ModelError(
                f"{folder / STAGE_NOTES} has format version {record['format']}, and this Alberti "
                f"reads up to version {FORMAT}. Upgrade Alberti."
            )
        if record:
            run.compare(record["identity"])
        elif (folder / STAGE_NOTES).is_file() and not run.overwrite:
            raise UsageError(
                f"{run.folder} is not empty: it holds an unfinished run. Add --resume to continue "
                "it, or --overwrite to start again."
            )
        if record and record["format"] < oldest_format:
            log.warning(f"An earlier Alberti began the search in {run.folder}, so it starts again.")
            record = None
        if record is None:
            shutil.rmtree(folder, ignore_errors=True)
            record = {"format": FORMAT, "identity": run.identity, "seconds": 0}
        state = cls(folder, record, started - record["seconds"])
        state.save()
        return state

    @property
    def seconds(self) -> float:
        """Time spent, before any interruption too."""
        return time.monotonic() - self._started

    def catch_up(self, seconds: float) -> None:
        """Count at least this much as spent: a stage's checkpoint is newer than these notes."""
        self._started = min(self._started, time.monotonic() - seconds)

    def get(self, key: str) -> Any:
        return self._record.get(f"note {key}")

    def get_or_compute(self, key: str, compute: Callable[[], T]) -> T:
        """A JSON value, computed only the first time."""
        if f"note {key}" not in self._record:
            self._record[f"note {key}"] = compute()
            self.save()
        return self.get(key)

    def setdefault(self, key: str, value: T) -> T:
        """Store this value unless the run already has one, and return the one that is stored."""
        return self.get_or_compute(key, lambda: value)

    def load_or_compute_tensors(self, name: str, compute: Callable[[], Weights]) -> Weights:
        """Arrays by name, computed only the first time."""
        if not (path := self.folder / f"{name}.safetensors").is_file():
            tensors = {key: array.copy(order="C") for key, array in compute().items()}
            with atomic_file(path) as partial:
                write_tensors(tensors, partial)
        return read_tensors(path)

    def save(self) -> None:
        with atomic_file(self.folder / STAGE_NOTES) as partial:
            partial.write_text(json.dumps(self._record | {"seconds": self.seconds}))
