"""`training/` in an output folder: the lock, a run's logs, and what it keeps until it ends."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from alberti import files
from alberti.checkpoint import ownership
from alberti.checkpoint.contents import EVENTS, LOCK, MARK, RUN_LOGS, STAGES, WORK
from alberti.errors import UsageError

if TYPE_CHECKING:
    from filelock import BaseFileLock


class WorkFolder:
    def __init__(self, output: Path) -> None:
        self._output, self.path = output, output / WORK
        self._lock: BaseFileLock | None = None

    @property
    def has_run(self) -> bool:
        return ownership.has_run(self.path)

    @property
    def has_unfinished_run(self) -> bool:
        return self.has_run and bool(ownership.unfinished_files(self.path))

    def lock(self) -> None:
        """Keep other commands out until `close`. The system frees the lock of a killed process."""
        import filelock  # It is slow to import, and prediction does not need it.

        if self._lock:
            return
        lock = filelock.FileLock(self.path / LOCK, timeout=0)
        # This is read first, because a lock file is one of the signs of an earlier run.
        logs = ownership.own_logs(self.path)
        with files.write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise UsageError(
                    f"Another run is writing to {self._output}. Wait for it, or use another folder."
                ) from None
            self._lock = lock
            # The lock cannot be the mark, because on Windows filelock deletes it on release.
            if not (self.path / MARK).is_file():
                ownership.record_logs(self.path, logs)

    def close(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None

    def claim_logs(self, *names: str) -> None:
        """Record, before they are written, that these of `RUN_LOGS` are the run's own."""
        ownership.record_logs(self.path, ownership.own_logs(self.path).union(names))

    def remove_logs(self, *names: str) -> None:
        own = ownership.own_logs(self.path)
        with files.write_errors(self.path):
            for path in existing_paths(self.path, own.intersection(names)):
                path.unlink()
        with suppress(OSError):  # The folder stays if it holds a file of the user's.
            (self.path / EVENTS).parent.rmdir()
        ownership.record_logs(self.path, own.difference(names))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a temporary folder. After a kill, `remove_partial_files` removes it."""
        folder = files.partial_path(self.path / "scratch")
        with files.cleanup_on_signals(), files.write_errors(self._output):
            try:
                folder.mkdir(parents=True)
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def remove_partial_files(self) -> None:
        """Remove what a killed write left."""
        for path in self.path.iterdir():
            if files.PARTIAL_NAME.fullmatch(path.name):
                _remove(path)

    def remove_unfinished_run(self) -> None:
        with files.write_errors(self.path):
            _remove_all(ownership.unfinished_files(self.path), within=self.path)
        with suppress(OSError):  # The folder stays if it holds a file of the user's.
            (self.path / STAGES).rmdir()

    def remove_run(self) -> None:
        """Remove a run's files and give up the lock. The user's files in `training/` stay."""
        self.remove_unfinished_run()
        self.remove_logs(*RUN_LOGS)
        with files.write_errors(self.path):
            self.remove_partial_files()
            (self.path / MARK).unlink()
        self.close()
        with suppress(OSError):
            (self.path / LOCK).unlink(missing_ok=True)
            self.path.rmdir()


def remove_stage(stage: Path) -> None:
    """Remove what a stage wrote in its folder, and the folder if nothing else is in it."""
    with files.write_errors(stage):
        _remove_all(ownership.stage_files(stage), within=stage.parent)


def existing_paths(folder: Path, names: Iterable[str]) -> list[Path]:
    """What exists under these names or patterns, broken links included."""
    paths = (p for name in names for p in (folder.glob(name) if "*" in name else [folder / name]))
    return [path for path in dict.fromkeys(paths) if os.path.lexists(path)]


def _remove_all(paths: list[Path], *, within: Path) -> None:
    """Remove these, and the folders inside `within` that are left empty."""
    for path in paths:
        _remove(path)
    for folder in sorted({up for path in paths for up in path.parents}, reverse=True):
        if within in folder.parents:
            with suppress(OSError):
                folder.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
