"""One stage of a longer run: training in a folder of its own, which can resume by itself."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from alberti import checkpoint
from alberti.checkpoint import Checkpoint
from alberti.training.loop.cluster import Cluster
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.schedule import Validation
from alberti.training.loop.session import train
from alberti.training.objective import FineTuning
from alberti.training.report import finished_model, tuned_outcome
from alberti.training.settings import TuningSettings


def train_stage(
    make_objective: Callable[[], FineTuning],
    folder: Path,
    settings: TuningSettings,
    cluster: Cluster,
) -> Checkpoint:
    """Train in `folder`. An interrupted stage resumes, and a finished one is only read back."""
    started = time.monotonic()
    with closing(RunFolder(folder, resume=True, overwrite=False)) as run:
        cluster.from_main(lambda: run.open({}))
        if not cluster.from_main(run.finished):
            objective = make_objective()
            trained = train(objective, cluster, run, settings, "", Validation.ONCE, started=started)
            outcome = tuned_outcome(objective, trained)
            model = finished_model(objective.prepared, outcome, {}, settings, run.identity)
            cluster.from_main(lambda: run.publish(model))
    return cluster.from_main(lambda: checkpoint.read(folder))
