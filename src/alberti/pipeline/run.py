"""A run of several steps in one folder, on one or more ranks, which `--resume` can go on with."""

import json
import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from alberti.checkpoint import Checkpoint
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
from alberti.training.loop.session import Trained, train
from alberti.training.settings import LoopSettings

log = logging.getLogger("alberti")

FORMAT = 3  # of the stages. Since version 3, each step has a file of its own.

T = TypeVar("T")


class Unfinished(AlbertiError):
    """Marks an error after which the finished steps are kept, since `--resume` can use them."""


@dataclass(frozen=True)
class Run:
    """What a command's steps share: the output folder, the ranks and the time budget."""

    folder: RunFolder
    cluster: Cluster
    budget: Budget
    share: float = 1.0  # of the budget, by which these steps must have ended
    prefix: str = ""  # of their names, for a part of the pipeline that runs twice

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

    def step(self, name: str, function: Callable[..., T], *arguments: Any) -> T:
        """Call the function on the main rank and store its result, or return the stored one."""
        result = self.cluster.from_main(lambda: self.steps.cached(name, function, *arguments))
        self.cluster.from_main(self.save_notes)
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
        began, seconds = self.step(f"{stage or 'main'}-time", lambda: [self.budget.spent, left])
        if stage is None:
            trained = train(
                objective, self.cluster, self.folder, settings, validation, share * seconds
            )
        else:
            with closing(
                RunFolder(self.folder.stages / stage, resume=True, overwrite=False)
            ) as own:
                self.cluster.from_main(own.open_as_stage)
                trained = train(objective, self.cluster, own, settings, validation, share * seconds)
        self.budget.catch_up(began + trained.seconds)  # Its checkpoint is newer than the notes.
        return trained

    def save_notes(self) -> None:
        notes = {"format": FORMAT, "identity": self.folder.identity, "seconds": self.budget.spent}
        with atomic_file(self.folder.stages / STAGE_NOTES) as partial_file:
            partial_file.write_text(json.dumps(notes))


def carry_out(
    run: Run, identity: dict[str, Any], toml: str | None, make: Callable[[Run], Checkpoint]
) -> dict[str, Any]:
    """Lock the run's folder, save there the model that `make` returns, and return its history.

    `identity` is what a resumed run must share with the one that it continues.
    """
    folder, from_main = run.folder, run.cluster.from_main
    from_main(partial(folder.open, identity))
    if finished := from_main(folder.finished):
        return finished.history
    from_main(partial(_begin, run, toml))
    try:
        model = make(run)
    except KeyboardInterrupt as interrupt:
        if run.cluster.is_main:
            run.save_notes()
        if isinstance(interrupt, Interrupted):
            raise
        raise Interrupted("Stopped and saved. Repeat the command with --resume.") from interrupt
    except AlbertiError as error:
        # An error with a cause, such as a full disk, may not come again.
        can_resume = isinstance(error, Unfinished) or error.__cause__ or folder.checkpoint.is_file()
        if run.cluster.is_main and not can_resume:
            folder.discard_stages()
        raise
    model = replace(model, history=model.history | {"identity": folder.identity})
    found = model.history.get("compression")
    from_main(partial(folder.publish, model, found and partial(plot_frontier, found)))
    from_main(folder.discard_stages)
    return model.history


def _begin(run: Run, toml: str | None) -> None:
    folder = run.folder
    notes = folder.stage_notes() if folder.resume else None
    if notes:
        check_format(folder.stages / STAGE_NOTES, notes["format"], FORMAT)
    if earlier := folder.earlier_identity():
        folder.compare(earlier)
        if notes is None or notes["format"] < FORMAT:
            for name, result in migrated_steps(folder.stages, notes):
                run.steps.write(name, result)
        run.budget.started -= notes["seconds"] if notes else 0
    else:
        if folder.resume:
            log.info(f"{folder.folder} has no checkpoint, so the run starts from the beginning.")
        folder.discard_logs()
    run.save_notes()
    folder.save_settings(toml)
