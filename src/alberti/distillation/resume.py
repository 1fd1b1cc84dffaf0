"""What a run of several stages has decided and measured, so that it resumes with the same."""

import json
import shutil
import time
from collections.abc import Callable
from typing import Any, TypeVar

from alberti.errors import ModelError, UsageError
from alberti.files import atomic_file
from alberti.training.run import Run

FORMAT = 1

T = TypeVar("T")


class ResumeState:
    """Kept in a scratch `folder` with the stages' own files, until the run ends."""

    def __init__(self, run: Run, started: float) -> None:
        self.folder, self._started = run.work / "stages", started
        self._path = self.folder / "notes.json"
        self._all: dict[str, Any] = {"format": FORMAT, "identity": run.identity, "seconds": 0}
        if self._path.is_file() and run.resume:
            self._all = self._load()
            run.compare(self._all["identity"])
            self._started -= self._all["seconds"]
        elif self._path.is_file() and not run.overwrite:
            raise UsageError(
                f"{run.folder} is not empty: it holds an unfinished run. Add --resume to continue "
                "it, or --overwrite to start again."
            )
        else:
            shutil.rmtree(self.folder, ignore_errors=True)
        self.save()

    @property
    def seconds(self) -> float:
        """Time spent, before any interruption too."""
        return time.monotonic() - self._started

    def get(self, key: str) -> Any:
        return self._all.get(f"note {key}")

    def recall(self, key: str, compute: Callable[[], T]) -> T:
        """A JSON value, computed only the first time."""
        if f"note {key}" not in self._all:
            self._all[f"note {key}"] = compute()
            self.save()
        return self.get(key)

    def keep(self, key: str, value: T) -> T:
        """This value, unless the run already has one."""
        return self.recall(key, lambda: value)

    def save(self) -> None:
        with atomic_file(self._path) as partial:
            partial.write_text(json.dumps(self._all | {"seconds": self.seconds}))

    def _load(self) -> dict[str, Any]:
        try:
            found = json.loads(self._path.read_bytes())
            if found["format"] > FORMAT:
                raise ModelError(
                    f"{self._path} has format version {found['format']}, and this Alberti reads "
                    f"up to version {FORMAT}. Upgrade Alberti."
                )
            return {"identity": {}, "seconds": 0} | found
        except (ValueError, LookupError, TypeError) as error:
            raise ModelError(f"{self._path} is damaged. Start again with --overwrite.") from error
