"""Training the student: a short trial on the labels, then the rest of the time with the teacher.

The trial bounds what a hopeless student costs, and tells how much the teacher has to give.
"""

import logging
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice

from alberti.checkpoint import Checkpoint
from alberti.compression.settings import SearchSettings
from alberti.data import Example
from alberti.distillation.build import build_distillation
from alberti.distillation.data import TeacherData
from alberti.distillation.mean_exits import measure_inputs
from alberti.distillation.objective import Distillation
from alberti.distillation.stage import train_stage
from alberti.errors import CheckFailed, UsageError
from alberti.pipeline.run import ResumeState
from alberti.pipeline.student import Student
from alberti.training.loop.cluster import Cluster
from alberti.training.loop.schedule import steps_per_epoch
from alberti.training.settings import TuningSettings
from alberti.training.teacher.outputs import (
    TeacherCache,
    TeacherOutput,
    label_texts,
    transfer_texts,
)
from alberti.training.teacher.settings import StudentOptions

log = logging.getLogger("alberti")

FEWEST_STEPS = 100  # in a stage, if there is time
MOST_EPOCHS, MOST_COPIES = 3, 8
LABELLING_SHARE = 0.3  # of the time that is left after the trial
# Of the rows that the student has time for, this share are distinct: a repeat teaches less.
FRESH_SHARE = 0.8
SMALL_FILE = 2000  # rows, under which batches are half as large
TEACHERS_SHARE = 0.5  # of the loss on a row that has a label too


@dataclass(frozen=True)
class StudentTrainer:
    data: TeacherData
    settings: SearchSettings
    state: ResumeState
    cluster: Cluster

    @property
    def batch_size(self) -> int:
        return 16 if len(self.data.train) < SMALL_FILE else 32

    def trial(self, student: Student, number: int, seconds: float) -> Student | None:
        """Train on the labels alone: for one epoch in the first trial, and two in the second."""
        rows = [TeacherOutput(example) for example in self.data.train]
        return self._train(f"trial-{number}", student, rows, number, seconds)

    def rows_seen(self, trained: Student) -> int:
        """In its last stage, repeats included."""
        return trained.model.history["training"]["steps"] * self.batch_size

    def transfer_texts(self, copies: int) -> Iterator[Example]:
        """Unlabelled text comes first, since only the teacher can make it of any use."""
        return transfer_texts(self.data, copies, self.settings.seed, unlabelled_first=True)

    def transfer_set(
        self, trial: Student, cache: TeacherCache, seconds: float, *, altered: bool
    ) -> list[TeacherOutput]:
        """Every labelled row, then other texts. The teacher labels what there is time to learn."""
        data, spent = self.data, trial.model.history["training"]["seconds"]
        rows_per_second = self.rows_seen(trial) / max(1, spent)
        affordable = int((1 - LABELLING_SHARE) * max(0, seconds) * rows_per_second)
        # While labelled rows alone would fill the time, the teacher's view of them is not worth it.
        most = int(FRESH_SHARE * affordable)
        if affordable < len(data.train):
            most = min(len(data.unlabelled), most // 2)
        texts = self.transfer_texts(MOST_COPIES if altered else 0)
        found = label_texts(data, cache, islice(texts, most), self.state, LABELLING_SHARE * seconds)
        first, stop = len(data.unlabelled), len(data.unlabelled) + len(data.train)
        if len(found) < first:
            log.warning(
                f"There was no time for {first - len(found):,} of the {first:,} unlabelled texts. "
                "A larger --time-budget would use more."
            )
        labelled = found[first:stop]
        labelled += map(TeacherOutput, data.train[len(labelled) :])
        return [*labelled, *found[:first], *found[stop:]]

    def distil(
        self, student: Student, rows: Sequence[TeacherOutput], seconds: float
    ) -> Student | None:
        return self._train("student", student, rows, MOST_EPOCHS, seconds)

    def _train(
        self,
        stage: str,
        student: Student,
        rows: Sequence[TeacherOutput],
        epochs: int,
        seconds: float,
    ) -> Student | None:
        """None if training collapsed, or if there was too little time to start."""
        seconds = self.state.setdefault(f"{stage} seconds", seconds)
        if seconds < 1 or self.state.get(f"{stage} failed"):
            return None
        preset = student.name if student.from_preset else None
        settings = replace(
            TuningSettings(**asdict(self.settings)),
            time_budget=f"{seconds:.1f}s",
            max_steps=max(FEWEST_STEPS, epochs * steps_per_epoch(len(rows), self.batch_size)),
            batch_size=self.batch_size,
            dropout=0.0,
            seed=zlib.crc32(stage.encode(), self.settings.seed),
        )
        options = StudentOptions(student=preset, alpha=TEACHERS_SHARE, hidden_weight=0)

        def objective() -> Distillation:
            model, device = student.model, self.cluster.device
            return build_distillation(
                model,
                self.data,
                rows,
                settings,
                options,
                device,
                input_scales=measure_inputs(model, self.data),
                freeze=() if preset else ("embeddings",),
            )

        try:
            trained: Checkpoint = train_stage(
                objective, self.state.folder / stage, settings, self.cluster
            )
        except (CheckFailed, UsageError) as error:
            if isinstance(error.__cause__, OSError):
                raise
            self.state.setdefault(f"{stage} failed", True)
            reason = str(error).split(". ")[0].rstrip(".")
            log.warning(f"A stage of the student's training gave nothing. {reason}.")
            return None
        return replace(student, model=trained)
