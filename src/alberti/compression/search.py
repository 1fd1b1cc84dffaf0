"""`compress`: the fastest model that keeps the score within a budget, in the time allowed.

int8, exits and token dropping need no training, so they come first and there is always something
to offer. Then come rounds of distillation: each goes further if the last one was good enough, and
steps back if not. Every round's model is tried at each setting of its dials.
"""

import logging
import shutil
import signal
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from alberti import checkpoint
from alberti.checkpoint import Checkpoint
from alberti.checkpoint.dials import dialled
from alberti.compression import report
from alberti.compression.choice import choose, within
from alberti.compression.judge import TEACHER, Candidate, Judge, megabytes
from alberti.compression.settings import Goal
from alberti.compression.shapes import KEEPS, Planner, Shape
from alberti.data import Example, ReadOptions, Source
from alberti.data.split import fingerprint
from alberti.distillation.data import TeacherData, first_sequences, load_teacher_data
from alberti.distillation.distill import StudentTrainer
from alberti.distillation.resume import ResumeState
from alberti.distillation.settings import DistillSettings
from alberti.distillation.students import make_student
from alberti.distillation.teacher_exits import fitted_exits, with_exits
from alberti.distillation.teacher_outputs import TeacherOutput, label_texts, transfer_texts
from alberti.distillation.token_scores import RANKING_SHARE, ranked
from alberti.errors import CheckFailed, DataError, UsageError
from alberti.machine import on_sigterm
from alberti.quantization import scheme as int8
from alberti.quantization.verify import CALIBRATION_TOKENS
from alberti.tasks.base import batches_by_output
from alberti.training.cluster import Cluster
from alberti.training.progress import duration
from alberti.training.run import Run
from alberti.training.session import session
from alberti.training.settings import Settings

log = logging.getLogger("alberti")

# Of the time. Another model is chosen for being small, and so gets through far more text.
LABELLING_SHARE, LABELLING_SHARE_FOR_ANOTHER = 0.15, 0.4
ROUND_STEPS = (120, 700, 1800)  # that the time must allow, for one round, for two and for three
MOST_EPOCHS, MOST_COPIES = 4, 8

Sides = tuple[tuple[list[Example], list[Example]], ...]  # each has labelled rows, and others


def compress(
    sources: tuple[Source, Source | None, Source | None],
    run: Run,
    chosen: tuple[Settings, Goal, ReadOptions],
    started: float,
) -> dict[str, Any]:
    """Carry out a search, and return the model's history."""
    settings, goal, reading = chosen
    with session(settings, run) as cluster, on_sigterm(signal.default_int_handler):
        if cluster.size > 1:
            raise UsageError("compress times models on one machine. Run it without torchrun.")
        data = load_teacher_data(sources, settings, reading)
        if len(data.held) < 4:
            raise DataError("compress needs at least 4 rows to judge by. Give more, or --valid.")
        start = data.teacher
        if goal.student:
            start = make_student(start, DistillSettings(student=goal.student), settings.seed)
        fixed = {"seed": settings.seed, "metric": data.task.metric, "student": goal.student}
        run.open(fixed | {"max_drop": goal.max_drop} | data.identity())
        if finished := run.finished():
            if goal.strict and not finished.history["compression"]["confirmed"]:
                raise CheckFailed(report.sentence(finished.history["compression"]))
            return finished.history
        notes = ResumeState(run, started)
        try:
            model = Search(data, settings, goal, notes, cluster).run(start)
        except KeyboardInterrupt as interrupt:
            notes.save()
            raise KeyboardInterrupt(
                "Stopped and saved. Repeat the command with --resume."
            ) from interrupt
        model.history["identity"] = run.identity
        run.publish(model)
        report.plot(model.history["compression"], run.folder / report.PLOT)
        shutil.rmtree(notes.folder)
        return model.history


class Search:
    def __init__(
        self,
        data: TeacherData,
        settings: Settings,
        goal: Goal,
        notes: ResumeState,
        cluster: Cluster,
    ) -> None:
        self.settings, self.goal, self.notes, self.cluster = settings, goal, notes, cluster
        self.budget, self.allowed = settings.seconds("time_budget") or 0, goal.max_drop / 100
        self.threads = torch.get_num_threads()
        teacher = data.teacher
        drops_tokens = data.task.head(teacher.config).pooled and teacher.config.pattern == "full"
        self.keeps = KEEPS if drops_tokens else KEEPS[:1]
        self._labelling = LABELLING_SHARE_FOR_ANOTHER if goal.student else LABELLING_SHARE
        self.candidates: list[Candidate] = []
        self._quantized: dict[str, Checkpoint] = {}
        self.rate = notes.recall("tokens a second", lambda: data.tokens_a_second(self.threads))
        sides = self._sides(data)
        unlabelled = len(sides[0][1]) + len(sides[1][1])
        self.data = replace(data, held=sides[0][0], texts=data.texts[unlabelled:])
        self.judge = Judge(data, sides, self.threads, 0.01 * self.budget * self.rate)
        self._seen = [e for rows, _ in sides for e in rows]
        # What a verdict takes at most: half the rows to calibrate on, half to compare on.
        scoring = (len(self._seen) + unlabelled) * data.row_tokens() / self.rate
        self.reserve = 3 + 0.02 * self.budget + scoring

    @property
    def left(self) -> float:
        return self.budget - self.notes.seconds - self.reserve

    def run(self, start: Checkpoint) -> Checkpoint:
        """`start` is the model that the first student is cut from."""
        teacher = self.data.teacher
        speed = self.notes.recall("teacher's speed", lambda: self.judge.speed(teacher))
        clock = time.monotonic()
        teacher = self._ranked(TEACHER, teacher)
        small = self._int8(TEACHER, teacher)
        cost = self.notes.keep("preparing", time.monotonic() - clock)
        exits = fitted_exits(self.data, small, self.notes, self.budget)
        self._quantized[TEACHER] = with_exits(small, exits.as_they_are)
        cost += self._sweep(TEACHER, teacher)
        self._rounds(start if self.goal.student else with_exits(teacher, exits.to_train), cost)
        return self._choose(speed)

    def _sides(self, data: TeacherData) -> Sides:
        """Rows for tuning and rows for the verdict: as many as there is time to score."""
        texts = data.texts[: min(2000, len(data.texts) // 3)]
        items = data.task.encode(data.held, data.teacher.tokenizer)
        width = data.task.head(data.teacher.config).outputs * len(data.teacher.config.passes)
        held = max(4, 2 * next(batches_by_output(items, width // 4 + 1)).stop)
        count = self.notes.recall("judged", lambda: data.rows_to_score(self.budget, self.rate))
        rows = data.held[: min(count, held)]
        room = count - len(rows) if held >= len(data.held) else 0
        texts = [*map(data.task.probe, texts[:room])]
        # Questions about one passage, and copies of a text, stay on one side.
        keys = [key.group or fingerprint(key) for key in map(data.task.leak_key, rows)]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        sides: Sides = ([], texts[::2]), ([], texts[1::2])
        for index, (row, key) in enumerate(zip(rows, keys, strict=True)):
            sides[(numbers[key] if len(numbers) > 1 else index) % 2][0].append(row)
        return sides

    def _ranked(self, name: str, model: Checkpoint) -> Checkpoint:
        items = self.judge.encode(model, self.data.train[:2000]) if len(self.keeps) > 1 else []
        return ranked(model, items, self.notes.folder / f"{name}-ranking.safetensors", self.budget)

    def _sweep(self, name: str, model: Checkpoint) -> float:
        """Try a model with ever fewer tokens, until they are too few.

        Returns the seconds of the first two tries. The next model gets that long, and is quicker.
        """
        keep = model.config.keep
        seconds = [self._try(name, model, keep)]
        for lower in (k for k in self.keeps if k < model.config.keep):
            good = {(c.model, c.keep_tokens) for c in within(self.candidates, self.allowed)}
            if (name, keep) not in good or (
                self.left < 0 and not self.notes.get(f"{name} {lower}")
            ):
                break
            seconds.append(self._try(name, model, keep := lower))
        return sum(seconds[:2])

    def _try(self, name: str, model: Checkpoint, keep: float) -> float:
        """Quantize a model and add its best settings. Returns the seconds that this took."""

        def measure() -> dict[str, Any]:
            clock = time.monotonic()
            small = dialled(self._int8(name, model), keep_tokens=keep)
            found = self.judge.shortlist(name, small, self.allowed)
            return {"found": [*map(asdict, found)], "seconds": time.monotonic() - clock}

        note = self.notes.recall(f"{name} {keep}", measure)
        for candidate in (Candidate(**fields) for fields in note["found"]):
            self.candidates.append(candidate)
            log.info(
                f"{report.describe(candidate)}: {candidate.texts_per_second:,.0f} texts/s, "
                f"estimated drop {100 * candidate.drop:.1f}."
            )
        return note["seconds"]

    def _int8(self, name: str, model: Checkpoint | None = None) -> Checkpoint:
        if name not in self._quantized:
            self._quantized[name] = checkpoint.read(self._quantize_once(name, model))
        return self._quantized[name]

    def _quantize_once(self, name: str, model: Checkpoint | None) -> Path:
        folder = self.notes.folder / f"{name}-int8"
        if not folder.exists():
            assert model and model.head
            items = self.judge.encode(model, self.data.train[:200])
            tokens = min(CALIBRATION_TOKENS, 0.04 * self.budget * self.rate)
            statistics = int8.calibrate(
                model, model.head, first_sequences(items, tokens), self.threads
            )
            quantized = int8.quantize_weights(model, statistics)
            weights = int8.apply_scheme(model.weights, quantized, int8.Scheme())
            checkpoint.write(replace(model, int8=True, weights=weights, history={}), folder)
        return folder

    def _rounds(self, start: Checkpoint, cost: float) -> None:
        """`cost` is the seconds that trying a model takes."""
        data = self.data
        step = 3 * self.settings.batch_size * data.row_tokens() / self.rate  # in seconds
        step /= 4 if self.goal.student else 2  # a student is quicker than its teacher

        def count_rounds() -> int:
            return sum(
                self.left * (1 - self._labelling) - (n + 1) * cost > steps * step
                for n, steps in enumerate(ROUND_STEPS)
            )

        rounds = self.notes.recall("rounds", count_rounds)
        if not rounds:
            log.info("There is no time to train a student. A larger --time-budget would allow it.")
            return
        teacher_outputs = self._teacher_outputs(step)
        if self.goal.student:
            trainer = StudentTrainer(
                data, teacher_outputs, DistillSettings(student=self.goal.student), self.cluster
            )
        else:  # it starts as the teacher; labels and haste would pull it away
            trainer = StudentTrainer(
                data, teacher_outputs, DistillSettings(alpha=1.0), self.cluster, rate_factor=1
            )
        models, planner = {TEACHER: start}, Planner(start.config, self.allowed, self.keeps)
        if self.goal.student:  # what the teacher bears says nothing of it
            shape = planner.first([], whole=True)
        else:
            shape = planner.first(self.candidates, whole=data.task.loss_kind == "softmax")
        for number in range(1, rounds + 1):
            name = f"round-{number}"
            seconds = self.notes.keep(f"{name} seconds", self.left / (rounds + 1 - number) - cost)
            log.info(f"Round {number} of {rounds}: {shape.layers} passes, for {duration(seconds)}.")
            trained = self._train(trainer, name, models[shape.start], shape, seconds)
            if trained is None:
                return
            models[name] = self._ranked(name, trained)
            cost = RANKING_SHARE * self.budget + self._sweep(name, models[name])
            shape = planner.after(shape, name, self.candidates)

    def _teacher_outputs(self, step_seconds: float) -> list[TeacherOutput]:
        data, settings = self.data, self.settings
        most = settings.batch_size * max(1, int(self.left / step_seconds))
        if self.goal.student:  # it knows nothing of the task yet, so it needs every label
            most = max(most, len(data.train))
        texts, seconds = (
            transfer_texts(data, MOST_COPIES, settings.seed),
            self._labelling * self.left,
        )
        return label_texts(data, self._int8(TEACHER), texts, self.notes, most=most, seconds=seconds)

    def _train(
        self, trainer: StudentTrainer, name: str, start: Checkpoint, shape: Shape, seconds: float
    ) -> Checkpoint | None:
        if seconds < 1 or self.notes.get(f"{name} failed"):
            return None
        settings = replace(
            self.settings,
            time_budget=f"{seconds:.1f}s",
            epochs=MOST_EPOCHS,
            patience=0,
            warmup=0.06,
            seed=(self.settings.seed + len(self.candidates)) % 2**32,
        )
        headed = replace(start, head=self.data.task.head(start.config))
        student = make_student(
            headed, DistillSettings(layers=shape.layers, keep_tokens=shape.keep), 0
        )
        if shape.ffn_size < student.config.ffn_size:
            student = trainer.prune(student, (shape.ffn_size, student.config.heads), settings)
        try:
            return trainer.stage(student, self.notes.folder / name, settings)
        except (CheckFailed, UsageError) as error:  # it collapsed, or had too little time
            if isinstance(error.__cause__, OSError):
                raise
            log.warning(f"This round gave no model. {error}")
            self.notes.keep(f"{name} failed", True)
            return None

    def _choose(self, teacher_speed: float) -> Checkpoint:
        data = self.data
        reference = report.Reference(teacher_speed, megabytes(data.teacher), self.judge)
        if chosen := choose(self.candidates, self._int8, reference, self.goal):
            model, found = chosen
            history = {"data": data.facts, "warnings": data.warnings, "compression": found}
            split = {"valid": sorted(set(map(fingerprint, self._seen)))}
            weights = int8.compacted(model.weights)
            return replace(model, history=history, split=split, weights=weights)
        shutil.rmtree(self.notes.folder)
        least = min(candidate.drop for candidate in self.candidates)
        raise CheckFailed(
            f"No faster model keeps {data.task.metric} within {self.goal.max_drop:g}; "
            f"the least drop on the tuning rows was {100 * least:.1f} points. Nothing was written. "
            "Allow a larger --max-drop or --time-budget, or give more rows with --valid."
        )
