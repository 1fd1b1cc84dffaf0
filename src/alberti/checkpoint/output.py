"""A command's output folder: who may write to it, and replacing a model beside a user's files."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from alberti import files
from alberti.checkpoint import ownership
from alberti.checkpoint.contents import (
    CARD,
    EVENTS,
    EXPORT,
    LOCK,
    MARK,
    MODEL,
    RECORD,
    RUN_LOGS,
    RUN_STATE,
    STAGES,
    WORK,
    Contents,
)
from alberti.errors import UsageError

if TYPE_CHECKING:
    from filelock import BaseFileLock


class OutputFolder:
    """The folder `path`, which is to receive these `contents` and the files that `also` names."""

    def __init__(self, path: Path, contents: Contents = MODEL, also: Iterable[str] = ()) -> None:
        self.path, self.work, self._contents = path, path / WORK, contents
        card = [CARD] if contents is MODEL else []
        self._needed = [*contents.essential, *card, RECORD, *also]
        self._lock: BaseFileLock | None = None

    @property
    def has_run(self) -> bool:
        return ownership.has_run(self.work)

    @property
    def has_unfinished_run(self) -> bool:
        return self.has_run and bool(ownership.unfinished_files(self.work))

    def lock(self) -> None:
        """Keep other commands out until `close`. The system frees the lock of a killed process."""
        import filelock  # It is slow to import, and prediction does not need it.

        if self._lock:
            return
        lock = filelock.FileLock(self.work / LOCK, timeout=0)
        # This is read first, because a lock file is one of the signs of an earlier run.
        logs = ownership.own_logs(self.work)
        with files.write_errors(self.work):
            self.work.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise UsageError(
                    f"Another run is writing to {self.path}. Wait for it, or use another folder."
                ) from None
            self._lock = lock
            # The lock cannot be the mark, because on Windows filelock deletes it on release.
            if not (self.work / MARK).is_file():
                ownership.record_logs(self.work, logs)

    def close(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None

    def check(self, *, overwrite: bool) -> None:
        """Refuse a folder with anything to lose. If it has a run, take the lock first."""
        files.check_folder(self.path)
        if self.has_run:
            self.lock()
        if not self._is_vacant():
            has_ours = self.has_run or ownership.own_files(self.path)
            if has_ours and not overwrite:
                raise UsageError(
                    f"{self.path} is not empty. Give a new folder, or --overwrite to replace its "
                    "model."
                )
            if not has_ours:
                raise UsageError(
                    f"{self.path} is not empty, and does not hold a model that Alberti wrote. "
                    "--overwrite replaces only those. Give a new folder, or empty this one."
                )
        self._check_replaceable()

    def claim_logs(self, *names: str) -> None:
        """Record, before they are written, that these of `RUN_LOGS` are the run's own."""
        ownership.record_logs(self.work, ownership.own_logs(self.work).union(names))

    def remove_logs(self, *names: str) -> None:
        own = ownership.own_logs(self.work)
        with files.write_errors(self.work):
            for path in _matches(self.work, own.intersection(names)):
                path.unlink()
        with suppress(OSError):  # it stays if it holds a file of the user's
            (self.work / EVENTS).parent.rmdir()
        ownership.record_logs(self.work, own.difference(names))

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield a folder to fill, whose files then replace the model's. It needs the lock."""
        with self.scratch() as scratch:
            new, old = scratch / "new", scratch / "old"
            for folder in (new, old):
                folder.mkdir()
            yield new
            ownership.write_record(new)
            self._swap(new, old)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a temporary folder. After a kill, `remove_partial_files` removes it."""
        folder = files.partial_path(self.work / "scratch")
        with files.cleanup_on_signals(), files.write_errors(self.path):
            try:
                folder.mkdir(parents=True)
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def remove_partial_files(self) -> None:
        """Remove what a killed write left."""
        for path in self.work.iterdir():
            if files.PARTIAL_NAME.fullmatch(path.name):
                _remove(path)

    def remove_unfinished_run(self) -> None:
        with files.write_errors(self.work):
            _remove_all(ownership.unfinished_files(self.work), within=self.work)
        with suppress(OSError):  # it stays if it holds a file of the user's
            (self.work / STAGES).rmdir()

    def remove_run(self) -> None:
        """Remove a run's files and give up the lock. The user's files in `training/` stay."""
        self.remove_unfinished_run()
        self.remove_logs(*RUN_LOGS)
        with files.write_errors(self.work):
            self.remove_partial_files()
            (self.work / MARK).unlink()
        self.close()
        with suppress(OSError):
            (self.work / LOCK).unlink(missing_ok=True)
            self.work.rmdir()

    def _is_vacant(self) -> bool:
        """Whether it holds at most the logs of a run that ended before it had anything to save."""
        entries = list(self.path.iterdir()) if self.path.exists() else []
        if entries != [self.work] or not self.work.is_dir():
            return not entries
        if self.has_run:
            return not self.has_unfinished_run
        return all(map(_is_bare_lock, self.work.iterdir()))

    def _check_replaceable(self, arriving: Iterable[str] = ()) -> list[Path]:
        """Return the old files of ours, if no other file stands in the new model's way."""
        old = ownership.own_files(self.path)
        ours = [*old, *ownership.unfinished_files(self.work)]
        if self.has_run:
            ours += _matches(self.work, [*ownership.own_logs(self.work), LOCK])
        needed = [*self._needed, *arriving, f"{WORK}/{LOCK}"]
        for names, outcome in (
            (needed, "would be lost"),
            (self._contents.settings, "would change how the new model loads"),
        ):
            found = [
                p for p in _matches(self.path, names) if p not in ours and not _is_bare_lock(p)
            ]
            if found:
                raise UsageError(
                    f"{', '.join(map(str, found))} {outcome}. Alberti removes only what it wrote "
                    "and nobody has edited. Move that away, or give a new folder."
                )
        for path in old:
            if not path.is_symlink():
                files.check_writable(path)
        return old

    def _swap(self, new: Path, old: Path) -> None:
        """Move the old files out and the new ones in, or undo every move after an error.

        The manifest goes out first and comes in last, so a mixture of two models never loads.
        The record goes out last and comes in first, so it lists whatever a kill leaves.
        A link is replaced and not written through, because its target is another model's file.
        """
        order = {RECORD: 0, self._contents.manifest: 2}
        names = [path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file()]
        arriving = sorted(names, key=lambda name: order.get(name, 1))
        leaving = self._check_replaceable(arriving)
        for name in arriving:
            (self.path / name).parent.mkdir(exist_ok=True)
            if not (self.path / name).is_symlink():
                files.copy_permissions(self.path / name, new / name)
            files.sync(new / name)
        moves = [(path, old / str(number)) for number, path in enumerate(leaving)]
        moves += [(new / name, self.path / name) for name in arriving]
        try:
            for source, target in moves:
                source.replace(target)
        except BaseException:
            for source, target in reversed(moves):
                if os.path.lexists(target) and not os.path.lexists(source):
                    target.replace(source)
            raise
        for subfolder in {path.parent for path in leaving} - {self.path}:
            with suppress(OSError):  # it stays if it holds a new file, or one of the user's
                subfolder.rmdir()
        files.sync(self.path)


def check_output(folder: Path, contents: Contents = MODEL, *, overwrite: bool = False) -> None:
    """Refuse, before any work is done, a folder that `output_folder` would refuse."""
    with closing(OutputFolder(folder, contents)) as output:
        output.check(overwrite=overwrite)


def check_inputs(folder: Path, inputs: Iterable[object]) -> None:
    """Refuse a folder where a new model would replace one of a command's `inputs`.

    These are models, files or folders. Anything else, such as a data frame, is not at risk.
    """
    replaced = [folder / name for name in (*MODEL.written, *EXPORT.written)]
    replaced += _matches(folder / WORK, (*RUN_STATE, *RUN_LOGS))
    # A link in the folder is itself replaced, so only the path that leads to it is resolved.
    targets = {path.parent.resolve() / path.name for path in replaced}
    for given in inputs:
        if isinstance(given, list):  # of several files, or of rows
            check_inputs(folder, [each for each in given if isinstance(each, Path)])
        path = Path(given).expanduser() if isinstance(given, str | os.PathLike) else None
        if path is None or not os.path.lexists(path):
            continue
        parts = [path, *(MODEL.paths(path) if path.is_dir() else ())]
        places = {path.parent.resolve() / path.name, *path.resolve().parents}
        places.update(part.resolve() for part in parts)
        if files.is_same_file(path, folder) or places & targets:
            raise UsageError(
                f"Writing {folder} would destroy {given}, which is an input. Give another folder."
            )


@contextmanager
def output_folder(
    folder: Path, contents: Contents = MODEL, *, overwrite: bool = False
) -> Iterator[Path]:
    """Yield a folder to fill. Its files become those of `folder` if the block ends without error.

    They replace any model there, with the logs of its run. The user's other files stay.
    """
    with files.cleanup_on_signals(), closing(OutputFolder(folder, contents)) as output:
        output.check(overwrite=overwrite)
        if not folder.exists():
            with files.atomic_folder(folder) as partial:
                yield partial
                ownership.write_record(partial)
            return
        keeps_run = output.has_run
        output.lock()
        try:
            output.check(overwrite=overwrite)  # Now no other command can change the answer.
            with output.replacing() as partial:
                yield partial
            keeps_run = False
        finally:
            if not keeps_run:
                output.remove_run()


def remove_stage(stage: Path) -> None:
    """Remove what a stage wrote in its folder, and the folder if nothing else is in it."""
    with files.write_errors(stage):
        _remove_all(ownership.stage_files(stage), within=stage.parent)


def _matches(folder: Path, names: Iterable[str]) -> list[Path]:
    """What exists under these names or patterns, broken links included."""
    paths = (p for name in names for p in (folder.glob(name) if "*" in name else [folder / name]))
    return [path for path in dict.fromkeys(paths) if os.path.lexists(path)]


def _is_bare_lock(path: Path) -> bool:
    """Whether it is an empty lock file, as left by a run that was killed as it began."""
    return path.name == LOCK and path.is_file() and not path.stat().st_size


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
