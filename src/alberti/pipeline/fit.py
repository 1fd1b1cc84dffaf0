"""`fit`: from labelled examples to a model folder.

    the base -> the best frozen model -> tuning from there -> whichever of the two scores higher

With few rows, cross-validation compares the two, and the winner is trained on every row.
"""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from alberti.data import Example, ReadOptions, Source
from alberti.errors import AlbertiError
from alberti.pipeline.run import ResumeState
from alberti.pipeline.tuning import Tuner
from alberti.tasks import Task
from alberti.training.bases import BaseChoice
from alberti.training.encoders import choose_base
from alberti.training.finetune.selection import train_and_select
from alberti.training.finetune.tuning_setup import TuningSetup, set_up_tuning
from alberti.training.heads.carried import warn_of_dropped_labels
from alberti.training.layers import check_freezing
from alberti.training.loop.cluster import Cluster
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.planning import check_time_budget
from alberti.training.loop.session import session
from alberti.training.reading import TrainingData, digest, prepare
from alberti.training.settings import FitSettings
from alberti.training.settings_file import to_toml

log = logging.getLogger("alberti")


def fit(
    data: Source,
    valid: Source | None,
    run: RunFolder,
    settings: FitSettings,
    reading: ReadOptions,
    started: float,
) -> dict[str, Any]:
    """Carry out a run, and return the model's history."""
    check_time_budget(settings)
    with session(settings, run) as cluster:
        earlier = cluster.from_main(run.earlier_identity)
        choose = partial(_choose_base, earlier, settings, cluster)
        prepared = prepare(data, valid, settings, reading, choose, earlier.get("train"))
        check_freezing(prepared.base.config, settings.freeze_layers, settings.freeze)
        # A run that the first release began goes on as it was, with no frozen model and no folds.
        is_format_1 = bool(earlier) and "folds" not in earlier
        cluster.from_main(lambda: run.open(_identity(prepared, settings, is_format_1)))
        if finished := cluster.from_main(run.finished):
            return finished.history
        if run.resume and not earlier:
            log.info(f"{run.folder} has no checkpoint, so the run starts from the beginning.")
        state = cluster.from_main(lambda: ResumeState.open(run, started))
        toml = to_toml(settings, reading)
        cluster.from_main(lambda: run.save_settings(toml))
        warn_of_dropped_labels(prepared.base, prepared.task)
        try:
            setup = TuningSetup(folds=[], frozen=None)
            if not is_format_1:
                setup = cluster.from_main(
                    partial(set_up_tuning, prepared, settings, cluster.device, state)
                )
            prepared = prepared.with_all_rows() if setup.folds else prepared
            model = train_and_select(Tuner(prepared, setup, settings, cluster, run, state, toml))
        except AlbertiError as error:
            # Keep what can be resumed: a checkpoint, or a run whose cause is an OSError.
            if cluster.is_main and not (run.checkpoint.is_file() or error.__cause__):
                shutil.rmtree(state.folder)
            raise
        cluster.from_main(lambda: run.publish(model))
        cluster.from_main(lambda: shutil.rmtree(state.folder))
        return model.history


def _choose_base(
    earlier: dict[str, Any],
    settings: FitSettings,
    cluster: Cluster,
    task: Task,
    train: Sequence[Example],
) -> BaseChoice:
    """The choice depends on timings, so a resumed run keeps the one that it made."""
    if earlier.get("choice"):
        return BaseChoice(**earlier["choice"])
    choose = partial(choose_base, task, train, settings, cluster.device, cluster.size)
    choice = cluster.from_main(choose)
    log.info(f"--base auto takes {choice.name}, with {choice.layers} layers. {choice.reason}")
    return choice


def _identity(prepared: TrainingData, settings: FitSettings, is_format_1: bool) -> dict[str, Any]:
    """What must be the same for a run to be resumed."""
    tokens = hashlib.sha256()
    for item in prepared.train.items:
        tokens.update(repr([sequence.ids for sequence in item.sequences]).encode())
    decisive = settings.identity()
    del decisive["base"]  # the base may move: the digest of its weights identifies it
    if is_format_1:
        del decisive["folds"]
    return {
        **decisive,
        "train": digest(prepared.train.examples),
        "valid": digest(prepared.valid.examples),
        "weights": prepared.base.digest(),
        "tokens": tokens.hexdigest(),
        "choice": prepared.choice and asdict(prepared.choice),
    }
