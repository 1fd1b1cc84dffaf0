"""`distill`: one student, as the user describes it."""

import logging
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from alberti import checkpoint
from alberti.checkpoint import Checkpoint
from alberti.data import ReadOptions, Source
from alberti.data.split import fingerprint
from alberti.distillation.data import TeacherData, load_teacher_data
from alberti.distillation.objective import RATE_FACTOR, Distillation
from alberti.distillation.pruning import Widths, pruned, pruning_steps
from alberti.distillation.resume import ResumeState
from alberti.distillation.settings import FOR_DISTILL, DistillSettings
from alberti.distillation.students import make_student
from alberti.distillation.teacher_exits import fitted_exits, with_exits
from alberti.distillation.teacher_outputs import TeacherOutput, label_texts, transfer_texts
from alberti.distillation.token_scores import ranked
from alberti.engine.network import Network
from alberti.training import defaults
from alberti.training.cluster import Cluster
from alberti.training.fit import tuned_model
from alberti.training.preparation import lengthened
from alberti.training.run import Run
from alberti.training.schedule import planned_steps
from alberti.training.session import session, train
from alberti.training.settings import INCIDENTAL, Settings, to_toml

log = logging.getLogger("alberti")

LABELLING_SHARE = 0.25  # of a time budget


@dataclass(frozen=True)
class StudentTrainer:
    """All that training a student takes, whichever student it is."""

    data: TeacherData
    teacher_outputs: Sequence[TeacherOutput]
    options: DistillSettings
    cluster: Cluster
    rate_factor: float = RATE_FACTOR  # times the rate of `fit`

    def objective(self, student: Checkpoint, settings: Settings) -> Distillation:
        material = student, self.data, self.teacher_outputs, settings, self.options
        return Distillation(*material, self.cluster.device, self.rate_factor)

    def prune(self, student: Checkpoint, widths: Widths, settings: Settings) -> Checkpoint:
        log.info("Pruning to {:,} FFN neurons and {} heads.".format(*widths))
        return self.cluster.from_main(lambda: pruned(self.objective(student, settings), widths))

    def stage(self, student: Checkpoint, folder: Path, settings: Settings) -> Checkpoint:
        """Train in a folder of its own, or go on there, or recall what was finished there."""
        with closing(Run(folder, resume=True, overwrite=False)) as run:
            self.cluster.from_main(lambda: run.open({}))
            if not self.cluster.from_main(run.finished):
                objective = self.objective(student, settings)
                loop = train(
                    objective, self.cluster, run, settings, "", time.monotonic(), once=True
                )
                model = tuned_model(objective, loop, {}, run)
                self.cluster.from_main(lambda: run.publish(model))
        return self.cluster.from_main(lambda: checkpoint.read(folder))


def distill(
    sources: tuple[Source, Source | None, Source | None],
    run: Run,
    chosen: tuple[Settings, DistillSettings, ReadOptions],
    started: float,
) -> dict[str, Any]:
    """Carry out a run, and return the student's history."""
    settings, options, reading = chosen
    with session(settings, run) as cluster:
        data = load_teacher_data(sources, settings, reading)
        student = _student(data.teacher, options, settings)
        own = {
            k: v for k, v in asdict(settings).items() if k in FOR_DISTILL and k not in INCIDENTAL
        }
        identity = own | asdict(options) | data.identity()
        cluster.from_main(lambda: run.open(identity))
        if finished := cluster.from_main(run.finished):
            return finished.history
        state = cluster.from_main(lambda: ResumeState(run, started))
        budget = settings.seconds("time_budget")
        if budget:
            data = replace(
                data,
                held=data.held[: cluster.from_main(partial(_judged, data, state, budget))],
            )
        if not options.student:
            start = cluster.from_main(lambda: _start(data, options, state, budget))
            student = _student(start, options, settings)
        teacher_outputs = cluster.from_main(
            lambda: _teacher_outputs(data, settings, options, state, budget)
        )
        trainer = StudentTrainer(data, teacher_outputs, options, cluster)
        rival = cluster.from_main(lambda: _teachers_answers(data))
        steps: list[Widths | None] = [
            *pruning_steps(student.config, options.ffn_size, options.heads)
        ]
        steps = steps or [None]
        epochs = defaults.epochs(len(teacher_outputs), len(data.task.labels), settings.batch_size)
        total = planned_steps(len(teacher_outputs), settings, epochs)[0]
        for number, widths in enumerate(steps):
            share = replace(settings, epochs=None, max_steps=-(-total // len(steps)))
            if budget:
                left = (budget - state.seconds) / (len(steps) - number)
                seconds = cluster.from_main(partial(state.keep, f"seconds {number}", left))
                share = replace(share, time_budget=f"{max(1, seconds):.1f}s")
            student = trainer.prune(student, widths, settings) if widths else student
            if number < len(steps) - 1:
                student = trainer.stage(student, state.folder / f"stage-{number}", share)
        objective = trainer.objective(student, share)
        toml = to_toml(settings, options, reading, only=FOR_DISTILL)
        loop = train(objective, cluster, run, share, toml, time.monotonic())
        model = tuned_model(objective, loop, {"teacher": rival}, run)
        model.history["settings"] |= asdict(options)
        model.history["warnings"] += data.warnings
        model.history["data"] = data.facts | {"texts_labelled_by_the_teacher": len(teacher_outputs)}
        model.split["train"] = _known_to(data, model.split["train"])
        cluster.from_main(lambda: run.publish(model))
        cluster.from_main(lambda: shutil.rmtree(state.folder))
        return model.history


def _student(start: Checkpoint, options: DistillSettings, settings: Settings) -> Checkpoint:
    if settings.attention == "full":  # first, since only then may it drop tokens
        start = replace(start, config=replace(start.config, pattern="full"))
    return lengthened(make_student(start, options, settings.seed), settings)


def _known_to(data: TeacherData, taught: Iterable[str]) -> list[str]:
    """A student knows its teacher's rows too, so `compress` must not judge it by them."""
    teachers = checkpoint.read_split(data.teacher.folder)["train"]
    return sorted({*taught, *(teachers or map(fingerprint, data.train))})


def _start(
    data: TeacherData, options: DistillSettings, state: ResumeState, budget: float | None
) -> Checkpoint:
    """The teacher, with the exits and the score for tokens that its student begins with."""
    teacher = data.teacher
    exits = fitted_exits(data, teacher, state, budget).to_train
    if options.keep_tokens < 1:
        items = data.task.encode(data.train[:2000], teacher.tokenizer)
        teacher = ranked(teacher, items, state.folder / "ranking.safetensors", budget)
    return with_exits(teacher, exits)


def _teacher_outputs(
    data: TeacherData,
    settings: Settings,
    options: DistillSettings,
    state: ResumeState,
    budget: float | None,
) -> list[TeacherOutput]:
    """No more than the run can use."""
    texts = transfer_texts(data, options.augment, settings.seed)
    most = settings.max_steps and settings.max_steps * settings.batch_size
    seconds = LABELLING_SHARE * budget if budget else None
    teacher_outputs = label_texts(data, data.teacher, texts, state, most=most, seconds=seconds)
    if (used := max(0, len(teacher_outputs) - len(data.train))) < len(data.texts):
        log.warning(
            f"The run is too short for {len(data.texts) - used:,} of the unlabelled texts, "
            "which come after the labelled rows. Allow more steps or time."
        )
    return teacher_outputs


def _judged(data: TeacherData, state: ResumeState, budget: float) -> int:
    threads = torch.get_num_threads()
    return state.recall("judged", lambda: data.rows_to_score(budget, data.tokens_a_second(threads)))


def _teachers_answers(data: TeacherData) -> list[Any]:
    teacher, task = data.teacher, data.task
    head, threads = task.head(teacher.config), torch.get_num_threads()
    items = task.encode(data.held, teacher.tokenizer)
    outputs = Network(teacher.config, head, teacher.weights, threads=threads).outputs(items)
    return task.answers(data.held, items, outputs)
