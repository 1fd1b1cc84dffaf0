"""A run of several steps in one folder, on one or more ranks, which `--resume` can go on with."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from alberti.checkpoint import Checkpoint, Description
from alberti.checkpoint.contents import STAGE_NOTES
from alberti.compression.plot import plot_frontier
from alberti.errors import AlbertiError
from alberti.files import atomic_file
from alberti.pipeline.budget import Budget
from alberti.pipeline.migration import migrated_steps
from alberti.pipeline.steps import Steps, returned_type
from alberti.training.loop.cluster import Cluster
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.interrupts import Interrupted
from alberti.training.loop.objective import Objective
from alberti.training.loop.saved import check_format
from alberti.training.loop.schedule import Validation
from alberti.training.loop.session import Trained, session, train
from alberti.training.settings import LoopSettings, RunSettings

log = logging.getLogger("alberti")

FORMAT = 3  # of the stages. Since version 3, each step has a file of its own.

T = TypeVar("T")


class Unfinished(AlbertiError):
    """Marks an error after which the finished steps are kept, since `--resume` can use them."""


@dataclass(frozen=True)
class Run:
    """What a command's steps share: the output folder, the ranks and the time budget.

    A command reads and checks its input first. Then it calls `begin`, does its work in a
    `resumable` block, and calls `save`.
    """

    folder: RunFolder
    cluster: Cluster
    budget: Budget
    earlier: dict[str, Any]  # the identity of the run that this one resumes; empty for a new one
    share: float = 1.0  # of the budget, by which these steps must have ended
    prefix: str = ""  # of their names, for a part of the pipeline that runs twice

    def begin(self, identity: dict[str, Any], toml: str | None) -> Description | None:
        """Lock the folder and write the settings. Returns the model of a run that has finished.

        `identity` is what a resumed run must share with the one that it continues.
        """
        from_main = self.cluster.from_main
        from_main(partial(self.folder.open, identity))
        if finished := from_main(self.folder.finished):
            return finished
        from_main(partial(self._prepare_folder, toml))
        return None

    @contextmanager
    def resumable(self) -> Iterator[None]:
        """If the block fails, keep its finished steps only where `--resume` could get further."""
        try:
            yield
        except KeyboardInterrupt as interrupt:
            if self.cluster.is_main:
                self._save_notes()
            if isinstance(interrupt, Interrupted):
                raise
            raise Interrupted("Stopped and saved. Repeat the command with --resume.") from interrupt
        except AlbertiError as error:
            # An error with a cause, such as a full disk, may not come again.
            may_pass = isinstance(error, Unfinished) or error.__cause__
            if self.cluster.is_main and not (may_pass or self.folder.checkpoint.is_file()):
                self.folder.discard_stages()
            raise

    def save(self, model: Checkpoint) -> dict[str, Any]:
        """Move the finished model into the folder, remove the steps, and return its history."""
        history = model.history | {"identity": self.folder.identity}
        plot = partial(plot_frontier, history["compression"]) if "compression" in history else None
        self.cluster.from_main(partial(self.folder.publish, replace(model, history=history), plot))
        self.cluster.from_main(self.folder.discard_stages)
        return history

    @property
    def steps(self) -> Steps:
        """The stored results of finished steps. Only the main rank may use them."""
        return Steps(self.folder.stages, self.prefix)

    @property
    def left(self) -> float:
        """The seconds until this part of the run must end, by the main rank's clock."""
        return self.cluster.from_main(partial(self.budget.left, self.share))

    def until(self, share: float) -> "Run":
        """This run with an earlier deadline, at this share of its time."""
        return replace(self, share=share * self.share)

    def on_main_rank(self) -> "Run":
        """This run without the other ranks, for work that the main rank does alone."""
        return replace(self, cluster=Cluster(self.cluster.device))

    def step(self, name: str, function: Callable[..., T], *arguments: Any) -> T:
        """Call the function on the main rank and store its result, or return the stored one."""
        result = self.cluster.from_main(lambda: self.steps.cached(name, function, *arguments))
        self.cluster.from_main(self._save_notes)
        return result

    def shared_step(self, name: str, function: Callable[..., T], *arguments: Any) -> T:
        """Like `step`, but every rank calls the function, as training needs."""
        if self.cluster.from_main(partial(self.steps.has, name)):
            return self.cluster.from_main(partial(self.steps.read, name, returned_type(function)))
        result = function(*arguments)
        return self.step(name, lambda: result)

    def train(
        self,
        objective: Objective,
        settings: LoopSettings,
        validation: Validation,
        *,
        share: float = 1.0,
        stage: str | None = None,
    ) -> Trained:
        """Run the training loop for at most this `share` of the time that is left.

        A named `stage` trains in a folder of its own, and its logs are not kept.
        """
        left = self.left
        # The times are stored, so that a resumed run keeps the deadline that it began with.
        began, allowed = self.step(f"{stage or 'main'}-time", lambda: [self.budget.spent, left])
        seconds = share * allowed
        if stage is None:
            trained = train(objective, self.cluster, self.folder, settings, validation, seconds)
        else:
            own = RunFolder(self.folder.stages / stage, resume=True, overwrite=False)
            with closing(own):
                self.cluster.from_main(own.open_as_stage)
                trained = train(objective, self.cluster, own, settings, validation, seconds)
        # After an interruption, the loop's checkpoint knows of time that the notes do not.
        self.budget.catch_up(began + trained.seconds)
        return trained

    def _prepare_folder(self, toml: str | None) -> None:
        """Take over the steps and the time of an interrupted run, or else clear the old logs."""
        folder = self.folder
        notes = folder.stage_notes() if folder.resume else None
        if notes:
            check_format(folder.stages / STAGE_NOTES, notes["format"], FORMAT)
        if earlier := folder.earlier_identity():
            folder.compare(earlier)
            if notes is None or notes["format"] < FORMAT:
                for name, result in migrated_steps(folder.stages, notes):
                    self.steps.write(name, result)
            self.budget.started -= notes["seconds"] if notes else 0
        else:
            if folder.resume:
                log.info(
                    f"{folder.folder} has no checkpoint, so the run starts from the beginning."
                )
            folder.discard_logs()
        self._save_notes()
        folder.save_settings(toml)

    def _save_notes(self) -> None:
        notes = {"format": FORMAT, "identity": self.folder.identity, "seconds": self.budget.spent}
        with atomic_file(self.folder.stages / STAGE_NOTES) as partial_file:
            partial_file.write_text(json.dumps(notes))


@contextmanager
def start_run(settings: RunSettings, folder: RunFolder, started: float) -> Iterator[Run]:
    """Set up the device and the ranks for a command that began at `started`. It writes nothing."""
    with session(settings, folder) as cluster:
        earlier = cluster.from_main(folder.earlier_identity)
        yield Run(folder, cluster, Budget.of(settings, started), earlier)
