"""A run's output folder: its lock, its checkpoint and, at the end, its model."""

import json
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import safetensors
import safetensors.torch
from torch import Tensor

from alberti import checkpoint
from alberti.checkpoint import Checkpoint
from alberti.errors import ModelError, UsageError
from alberti.files import atomic_file, check_output, write_errors
from alberti.options import flag
from alberti.training.journal import Journal

log = logging.getLogger("alberti")

FORMAT = 1
DIGESTS = {
    "train": "the training data",
    "valid": "the validation data",
    "weights": "the base model",
    "teacher": "the teacher",
    "tokens": "the tokenizer",
}


@dataclass(frozen=True)
class Saved:
    """A training checkpoint: tensors and JSON in one safetensors file."""

    tensors: dict[str, Tensor]
    notes: dict[str, Any]


class Run:
    """Everything of the run's own lies in `training/`. Only the main rank opens it."""

    def __init__(self, folder: Path, *, resume: bool, overwrite: bool) -> None:
        self.folder, self.resume, self.overwrite = folder, resume, overwrite
        self.work = folder / "training"
        self.checkpoint = self.work / "checkpoint.safetensors"
        self.identity: dict[str, Any] = {}
        self.journal: Journal | None = None
        self._lock: filelock.BaseFileLock | None = None

    def check(self) -> None:
        """Refuse a folder with anything to lose."""
        ours = (self.work / "lock").is_file()
        if ours:
            self._acquire()
        if self.checkpoint.is_file():
            if not (self.resume or self.overwrite):
                raise UsageError(
                    f"{self.folder} is not empty: it holds an unfinished run. Add --resume to "
                    "continue it, or --overwrite to start again."
                )
        elif not ours or not (self.resume or self._is_abandoned()):
            check_output(self.folder, overwrite=self.overwrite)

    def open(self, identity: dict[str, Any]) -> None:
        """Take the folder."""
        self.identity = json.loads(json.dumps(identity))
        self._acquire()
        self.check()  # again, now that no other run can change the answer
        for leftover in self.work.glob(".*"):  # of a write that was killed
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()

    def saved(self) -> Saved | None:
        """The checkpoint to go on from, if there is one."""
        if self.resume and self.checkpoint.is_file():
            return self._load()
        return None

    def finished(self) -> checkpoint.Description | None:
        """The model, if `--resume` was given for a run that has already ended."""
        done = (self.folder / "config.json").is_file() and not self.checkpoint.is_file()
        if not (self.resume and done) or self.overwrite:
            return None
        model = checkpoint.read_description(self.folder)
        self.compare(model.history.get("identity", {}))
        log.info(f"The run in {self.folder} has already finished.")
        return model

    def begin(self, settings_toml: str, saved: Saved | None) -> None:
        if saved is None:
            self.discard_checkpoint()
            shutil.rmtree(self.work / "tensorboard", ignore_errors=True)
        with atomic_file(self.work / "settings.toml") as partial:
            partial.write_text(settings_toml, encoding="utf-8")
        size, step = (saved.notes["log_bytes"], saved.notes["state"]["step"]) if saved else (0, 0)
        self.journal = Journal(self.work, keep_bytes=size, step=step)

    def record(self, event: str, step: int, **values: float) -> None:
        if self.journal:
            self.journal.record(event, step, **values)

    def save(self, saved: Saved) -> None:
        assert self.journal
        notes = {"format": FORMAT, "identity": self.identity, "log_bytes": self.journal.size}
        with atomic_file(self.checkpoint) as partial:
            try:
                metadata = {"alberti": json.dumps(notes | saved.notes)}
                safetensors.torch.save_file(saved.tensors, partial, metadata)
            except safetensors.SafetensorError as error:
                raise OSError(str(error)) from error

    def discard_checkpoint(self) -> None:
        self.checkpoint.unlink(missing_ok=True)

    def publish(self, model: Checkpoint) -> None:
        """Move the model in. `config.json` makes it a model, so that goes out first and in last."""
        staged = self.work / ".model"
        checkpoint.write(model, staged)
        with write_errors(self.folder):
            for name in ("config.json", "split.json", "frontier.png"):  # of a model it replaces
                (self.folder / name).unlink(missing_ok=True)
            for path in sorted(staged.iterdir(), key=lambda path: path.name == "config.json"):
                path.replace(self.folder / path.name)
            staged.rmdir()
        self.discard_checkpoint()

    def close(self) -> None:
        if self.journal:
            self.journal.close()
        if self._lock:
            self._lock.release()

    def _is_abandoned(self) -> bool:
        """Only the logs of a run that ended before it had anything to save."""
        return [path.name for path in self.folder.iterdir()] == [self.work.name]

    def _acquire(self) -> None:
        if self._lock:
            return
        # The system frees this lock when its process dies, so a killed run leaves none behind.
        lock = filelock.FileLock(self.work / "lock", timeout=0)
        with write_errors(self.work):
            self.work.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise UsageError(
                    f"Another run is writing to {self.folder}. Wait for it, or use another folder."
                ) from None
        self._lock = lock

    def _load(self) -> Saved:
        try:
            with safetensors.safe_open(self.checkpoint, "pt") as file:
                notes = json.loads(file.metadata()["alberti"])
                if notes["format"] > FORMAT:
                    raise ModelError(
                        f"{self.checkpoint} has format version {notes['format']}, and this Alberti "
                        f"reads up to version {FORMAT}. Upgrade Alberti."
                    )
                self.compare(notes["identity"])
                return Saved({name: file.get_tensor(name) for name in file.keys()}, notes)  # noqa: SIM118
        except (safetensors.SafetensorError, ValueError, LookupError, TypeError) as error:
            raise ModelError(
                f"{self.checkpoint} is damaged ({error}). Start again with --overwrite."
            ) from error

    def compare(self, before: dict[str, Any]) -> None:
        changed = [key for key in before if before[key] != self.identity.get(key)]
        settings = [
            f"{flag(key)} was {_shown(before[key])} and is now {_shown(self.identity.get(key))}"
            for key in changed
            if key not in DIGESTS
        ]
        # A setting such as the seed also changes the split: then it alone is the cause.
        changes = settings or [f"{DIGESTS[key]} has changed" for key in changed[:1]]
        if changes:
            raise UsageError(
                f"Cannot resume {self.folder}: {'; '.join(changes)}. Use the same data and "
                f"settings (--settings {self.work / 'settings.toml'}), or start again with "
                "--overwrite."
            )


def _shown(value: Any) -> str:
    return "not set" if value in (None, []) else str(value)
