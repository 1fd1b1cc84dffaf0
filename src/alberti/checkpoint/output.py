"""A command's output folder: replacing a model in it, beside the user's own files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from alberti import files
from alberti.checkpoint import ownership
from alberti.checkpoint.contents import (
    CARD,
    EXPORT,
    LOCK,
    MODEL,
    RECORD,
    RUN_LOGS,
    RUN_STATE,
    WORK,
    Contents,
)
from alberti.checkpoint.work_folder import WorkFolder, existing_paths
from alberti.errors import UsageError


class OutputFolder:
    """The folder `path`, which is to receive these `contents` and the files that `also` names."""

    def __init__(self, path: Path, contents: Contents = MODEL, also: Iterable[str] = ()) -> None:
        self.path, self.work, self._contents = path, WorkFolder(path), contents
        card = [CARD] if contents is MODEL else []
        self._needed = [*contents.essential, *card, RECORD, *also]

    def check(self, *, overwrite: bool) -> None:
        """Refuse a folder with anything to lose. If it has a run, take the lock first."""
        files.check_folder(self.path)
        if self.work.has_run:
            self.work.lock()
        if not self._is_vacant():
            if not (self.work.has_run or ownership.own_files(self.path)):
                raise UsageError(
                    f"{self.path} is not empty, and does not hold a model that Alberti wrote. "
                    "--overwrite replaces only those. Give a new folder, or empty this one."
                )
            if not overwrite:
                raise UsageError(
                    f"{self.path} is not empty. Give a new folder, or --overwrite to replace its "
                    "model."
                )
        self._check_replaceable()

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield a folder to fill, whose files then replace the model's. It needs the lock."""
        with self.work.scratch() as scratch:
            new, old = scratch / "new", scratch / "old"
            for folder in (new, old):
                folder.mkdir()
            yield new
            ownership.write_record(new)
            self._swap(new, old)

    def _is_vacant(self) -> bool:
        """Whether it holds at most the logs of a run that ended before it had anything to save."""
        entries = list(self.path.iterdir()) if self.path.exists() else []
        if entries != [self.work.path] or not self.work.path.is_dir():
            return not entries
        if self.work.has_run:
            return not self.work.has_unfinished_run
        return all(map(_is_bare_lock, self.work.path.iterdir()))

    def _check_replaceable(self, arriving: Iterable[str] = ()) -> list[Path]:
        """Return the old files of ours, if no other file stands in the new model's way."""
        old = ownership.own_files(self.path)
        ours = [*old, *ownership.unfinished_files(self.work.path)]
        if self.work.has_run:
            ours += existing_paths(self.work.path, [*ownership.own_logs(self.work.path), LOCK])
        needed = [*self._needed, *arriving, f"{WORK}/{LOCK}"]
        for names, outcome in (
            (needed, "would be lost"),
            (self._contents.settings, "would change how the new model loads"),
        ):
            present = existing_paths(self.path, names)
            if found := [path for path in present if path not in ours and not _is_bare_lock(path)]:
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
            with suppress(OSError):  # It stays if it holds a new file, or one of the user's.
                subfolder.rmdir()
        files.sync(self.path)


def check_output(folder: Path, contents: Contents = MODEL, *, overwrite: bool = False) -> None:
    """Refuse, before any work is done, a folder that `output_folder` would refuse."""
    output = OutputFolder(folder, contents)
    with closing(output.work):
        output.check(overwrite=overwrite)


def check_inputs(folder: Path, inputs: Iterable[object]) -> None:
    """Refuse a folder where a new model would replace one of a command's `inputs`.

    These are models, files or folders. Anything else, such as a data frame, is not at risk.
    """
    replaced = [folder / name for name in (*MODEL.written, *EXPORT.written)]
    replaced += existing_paths(folder / WORK, (*RUN_STATE, *RUN_LOGS))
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
    output = OutputFolder(folder, contents)
    with files.cleanup_on_signals(), closing(output.work):
        output.check(overwrite=overwrite)
        if not folder.exists():
            with files.atomic_folder(folder) as partial:
                yield partial
                ownership.write_record(partial)
            return
        keeps_run = output.work.has_run
        output.work.lock()
        try:
            output.check(overwrite=overwrite)  # Now no other command can change the answer.
            with output.replacing() as partial:
                yield partial
            keeps_run = False
        finally:
            if not keeps_run:
                output.work.remove_run()


def _is_bare_lock(path: Path) -> bool:
    """Whether it is an empty lock file, as left by a run that was killed as it began."""
    return path.name == LOCK and path.is_file() and not path.stat().st_size
