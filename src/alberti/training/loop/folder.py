"""A run's output folder: its lock, its checkpoint and, at the end, its model."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.checkpoint import Checkpoint
from alberti.checkpoint.contents import (
    CHECKPOINT,
    CURVE,
    EVENTS,
    FRONTIER,
    LOG,
    RUN_LOGS,
    SETTINGS,
    STAGE_NOTES,
    STAGES,
    STEPS,
    WORK,
)
from alberti.checkpoint.output import OutputFolder
from alberti.errors import ModelError, UsageError
from alberti.files import atomic_file
from alberti.options import flag
from alberti.publishing import fill_folder
from alberti.training.loop.curve import plot_curve
from alberti.training.loop.journal import Journal
from alberti.training.loop.saved import Saved, saved_identity

log = logging.getLogger("alberti")

# The keys of a run's identity that are not options, and what to call each in a message.
DIGESTS = {
    "train": "the training data",
    "valid": "the validation data",
    "weights": "the base model",
    "teacher": "the teacher",
    "tokens": "the tokenizer",
    "choice": "the base model",
    "command": "the command",
    "unlabelled": "the unlabelled text",
}


class RunFolder:
    """A run's output folder. Its logs and checkpoints lie in `training/`.

    Only the main rank opens it.
    """

    def __init__(
        self, folder: Path, *, resume: bool, overwrite: bool, frontier: bool = False
    ) -> None:
        """`frontier` says that the model will come with a plot of speed against score."""
        self.folder, self.resume, self.overwrite = folder, resume, overwrite
        names = (*RUN_LOGS, CHECKPOINT, f"{STAGES}/{STAGE_NOTES}", f"{STAGES}/{STEPS}")
        own = [f"{WORK}/{name}" for name in names]
        self._output = OutputFolder(folder, also=[*own, FRONTIER] if frontier else own)
        self.work = self._output.work.path
        self.checkpoint = self.work / CHECKPOINT
        self.stages = self.work / STAGES
        self.identity: dict[str, Any] = {}
        self.journal: Journal | None = None

    def check(self) -> None:
        """Refuse the folder if this run would overwrite something without permission."""
        output = self._output
        if output.work.has_run:
            output.work.lock()
        if output.work.has_unfinished_run and not (self.resume or self.overwrite):
            raise UsageError(
                f"{self.folder} is not empty: it holds an unfinished run. Add --resume to "
                "continue it, or --overwrite to start again."
            )
        if not self._resumes_finished_run:  # which writes nothing
            output.check(overwrite=self.overwrite or (self.resume and output.work.has_run))

    @property
    def _resumes_finished_run(self) -> bool:
        has_ended = self._output.work.has_run and not self._output.work.has_unfinished_run
        has_model = (self.folder / "config.json").is_file()
        return self.resume and not self.overwrite and has_ended and has_model

    def open(self, identity: dict[str, Any]) -> None:
        """Check and lock the folder for a run with this identity."""
        self.identity = json.loads(json.dumps(identity))
        self.check()
        self._output.work.lock()
        self.check()  # again, now that no other run can change the answer
        self._output.work.remove_partial_files()
        if self.overwrite and not self.resume:
            self._output.work.remove_unfinished_run()

    def open_as_stage(self) -> None:
        """Lock a folder in another run's `stages/`, even if it holds other files."""
        self._output.work.lock()
        self.open({})

    def earlier_identity(self) -> dict[str, Any]:
        """The identity of the run that `--resume` would go on with, or none if there is no run."""
        if self.resume and self.checkpoint.is_file():
            return saved_identity(self.checkpoint)
        if self.resume and (staged := self.stage_notes()):
            return staged["identity"]
        if self.resume and not self.overwrite and (self.folder / "config.json").is_file():
            return checkpoint.read_description(self.folder).history.get("identity", {})
        return {}

    def stage_notes(self) -> dict[str, Any] | None:
        """The format, identity and spent seconds of an unfinished run of several stages."""
        if not (path := self.stages / STAGE_NOTES).is_file():
            return None
        try:
            notes = json.loads(path.read_bytes())
            return {"identity": {}, "seconds": 0} | notes | {"format": int(notes["format"])}
        except (ValueError, LookupError, TypeError) as error:
            raise ModelError(f"{path} is damaged. Start again with --overwrite.") from error

    def saved(self) -> Saved | None:
        """The checkpoint to go on from, if there is one."""
        if self.resume and self.checkpoint.is_file():
            self.compare(saved_identity(self.checkpoint))
            return Saved.read(self.checkpoint)
        return None

    def finished(self) -> checkpoint.Description | None:
        """The model, if `--resume` was given for a run that has already ended."""
        if not self._resumes_finished_run:
            return None
        model = checkpoint.read_description(self.folder)
        self.compare(model.history.get("identity", {}))
        log.info(f"The run in {self.folder} has already finished.")
        return model

    def begin(self, saved: Saved | None) -> None:
        if saved is None:
            self.discard_checkpoint()
            self.discard_logs()
        size, step = (saved.notes["log_bytes"], saved.notes["state"]["step"]) if saved else (0, 0)
        self._output.work.claim_logs(LOG, EVENTS)
        self.journal = Journal(self.work, keep_bytes=size, step=step)

    def save_settings(self, toml: str | None) -> None:
        """Write the settings file, or with None remove any that an earlier run left."""
        if toml is None:
            self._output.work.remove_logs(SETTINGS)
            return
        self._output.work.claim_logs(SETTINGS)
        with atomic_file(self.work / SETTINGS) as partial:
            partial.write_text(toml, encoding="utf-8")

    def discard_logs(self) -> None:
        """Remove an earlier run's logs, which would pass for this run's."""
        self._output.work.remove_logs(LOG, CURVE, EVENTS)

    def record(self, event: str, step: int, **values: float) -> None:
        if self.journal:
            self.journal.record(event, step, **values)

    def plot(self, metric: str) -> None:
        """Plot the learning curve, except in a stage's temporary folder, which has no settings."""
        if self.journal and self.journal.size and (self.work / SETTINGS).is_file():
            self._output.work.claim_logs(CURVE)
            plot_curve(self.journal.entries(), metric, self.work / CURVE)

    def save(self, saved: Saved) -> None:
        assert self.journal
        # safetensors writes to a temporary file beside its target, which a kill leaves behind.
        with atomic_file(self.checkpoint) as partial, self._output.work.scratch() as scratch:
            written = scratch / self.checkpoint.name
            saved.write(written, identity=self.identity, log_bytes=self.journal.size)
            written.replace(partial)

    def discard_checkpoint(self) -> None:
        self.checkpoint.unlink(missing_ok=True)

    def discard_stages(self) -> None:
        self._output.work.remove_unfinished_run()

    def publish(self, model: Checkpoint, add_files: Callable[[Path], None] | None = None) -> None:
        """Move the model in, in place of any earlier one. `add_files` may write more beside it."""
        with self._output.replacing() as staged:
            fill_folder(model, staged)
            if add_files:
                add_files(staged)
        self.discard_checkpoint()

    def close(self) -> None:
        self._output.work.close()

    def compare(self, before: dict[str, Any]) -> None:
        """Raise unless this run's identity matches the one from `before` the interruption."""
        before = {"command": None} | before
        changed = [key for key in before if before[key] != self.identity.get(key)]
        settings = [
            f"{flag(key)} was {_shown(before[key])} and is now {_shown(self.identity.get(key))}"
            for key in changed
            if key not in DIGESTS
        ]
        # A setting such as the seed also changes the split: then it alone is the cause.
        changes = settings or [f"{DIGESTS[key]} has changed" for key in changed[:1]]
        if changes:
            file = self.work / SETTINGS  # `compress` writes none.
            saved = f" (--settings {file})" if file.is_file() else ""
            raise UsageError(
                f"Cannot resume {self.folder}: {'; '.join(changes)}. Use the same data and "
                f"settings{saved}, or start again with --overwrite."
            )


def _shown(value: Any) -> str:
    return "not set" if value in (None, []) else str(value)
