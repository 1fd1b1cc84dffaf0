"""Compressing one network: int8 -> teach the exits -> thresholds -> verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from alberti.analysis.timing import texts_per_second
from alberti.checkpoint import Checkpoint
from alberti.checkpoint.scripts import with_used_scripts
from alberti.checkpoint.sizes import fitting_layers
from alberti.checkpoint.speed_settings import first_passes
from alberti.compression import candidates, verdict
from alberti.compression.candidates import Candidate
from alberti.compression.evidence import ExitEvidence, exit_evidence, stored_exit_logits
from alberti.compression.exits import calibrated, in_fixed_order, with_taught_exits
from alberti.compression.quantization.samples import (
    CALIBRATION_ROWS,
    CALIBRATION_TOKENS,
    first_rows,
)
from alberti.compression.quantization.verify import MIN_AGREEMENT, quantize_verified
from alberti.compression.reference import Reference, outputs_of, reference_of
from alberti.compression.report import Sweep
from alberti.compression.settings import Goal
from alberti.compression.verdict import Verdict
from alberti.data.copies import fingerprint
from alberti.pipeline.progress import stages
from alberti.pipeline.run import Run
from alberti.pipeline.teacher import SCORING_SHARE, TIMED_ROWS
from alberti.training.data import Scored
from alberti.training.split import Split

CHECKED_ROWS = 200  # On fewer, a single near tie would push int8 to a slower scheme.
INT8_SHARE, TEACHING_SHARE = 0.1, 0.3  # of the time that is left


def sweep(
    run: Run,
    name: str,
    model: Checkpoint,
    split: Split,
    goal: Goal,
    teacher: Scored | None = None,
    *,
    has_fallback: bool = False,
) -> Sweep:
    """Quantize a model, try ever faster settings of its exits, and judge each.

    For a student, `teacher` has the teacher's outputs for the held-out rows, and `has_fallback`
    says whether the teacher can be saved in its place.
    """
    if teacher:
        run = replace(run, prefix="students-")
    smaller = with_used_scripts(model, split.training_texts())
    timed_rows, threads = split.examples[:TIMED_ROWS], torch.get_num_threads()
    # These two depend on the clock, so they are stored for a resumed run.
    speed = run.step("speed", lambda: texts_per_second([model], timed_rows, threads)[0])
    seconds = SCORING_SHARE * run.left
    most_texts = run.step("judged-texts", lambda: max(0, int(seconds * speed)))
    reference = reference_of(model, smaller, split, most_texts, teacher)
    verdicts = Sweeper(run, name, smaller, reference, goal, speed, has_fallback).verdicts()
    return Sweep(name, split.noting_lost_words(model, smaller), reference, verdicts, speed)


@dataclass(frozen=True)
class Sweeper:
    run: Run
    name: str  # for the user
    model: Checkpoint  # in fp32, with its `split`
    reference: Reference
    goal: Goal
    rows_per_second: float  # that the model reads
    has_fallback: bool  # whether another model is saved if none of this one's settings passes

    def verdicts(self) -> list[Verdict]:
        """Plain int8 and then, if it passes, ever bolder settings until one fails."""
        stages.info(f"Quantizing {self.name}.")
        drop, is_student = self.reference.drop, self.reference.teacher is not None
        plain = self._plain("int8", MIN_AGREEMENT)
        if not (plain.passed or is_student):
            plain = self._plain("exact-int8", min_agreement=1.0)
        found = [plain]
        bolder = self._with_exits(plain.candidate)  # It is lazy: no exit is taught until needed.
        if plain.passed:
            found += verdict.fixed_sequence_test(bolder, drop, self.goal)
        # Only labels can judge a student, so its margin alone may exceed the allowed drop.
        if is_student and found[-1].drop.value <= self.goal.allowed:
            found += verdict.near_miss(bolder, drop, self.goal)
        return found

    def _plain(self, step: str, min_agreement: float) -> Verdict:
        """Quantize the model, and judge it at full depth."""
        reference, judged = self.reference, self.reference.judged
        # Calibrating and checking each read as many tokens as the model does in this much time.
        rows = INT8_SHARE * self.run.left * self.rows_per_second
        tokens = rows * judged.rows.tokens / len(judged.rows)
        model = self.run.step(step, self._in_int8, min_agreement, tokens)
        outputs = outputs_of(model, reference.task, judged.rows.examples)
        if reference.by_folds:  # Add each row's int8 rounding error to its out-of-fold outputs.
            exact = outputs_of(self.model, reference.task, judged.rows.examples)
            outputs = [
                out_of_fold + int8 - reference.task.logits(fp32) / reference.temperature
                for out_of_fold, int8, fp32 in zip(judged.outputs, outputs, exact, strict=True)
            ]
        candidate = candidates.at_full_depth(model, judged.rows, outputs)
        drop, is_student = reference.drop(candidate), reference.teacher is not None
        return verdict.judge(
            candidate, drop, self.goal, has_margin=self.has_fallback, checks_recall=is_student
        )

    def _in_int8(self, min_agreement: float, tokens: float) -> Checkpoint:
        """The calibrated model in int8, verified against fp32.

        The check reads the judged texts but not their labels, so the verdict can still use them.
        """
        reference, task = self.reference, self.reference.task
        model = calibrated(self.model, reference.temperature) if task.classifies else self.model
        rows = [task.comparable(row) for row in reference.train[: CALIBRATION_ROWS + CHECKED_ROWS]]
        calibration = first_rows(
            rows[:CALIBRATION_ROWS], model, task, min(CALIBRATION_TOKENS, tokens)
        )
        others = [*in_fixed_order(reference.judged.rows.examples), *rows[len(calibration.items) :]]
        check = first_rows(others[:CHECKED_ROWS], model, task, tokens)
        threads = torch.get_num_threads()
        found = quantize_verified(
            model, task, calibration, check, threads=threads, min_agreement=min_agreement
        )
        held = {*map(fingerprint, reference.labelled.rows.examples)}
        record = replace(model.split, entities=set(task.seen)).for_int8(held)
        return replace(found.model, task=task.settings(), split=record)

    def _with_exits(self, plain: Candidate) -> Iterator[Candidate]:
        """Teach the model's exits, and yield their settings from safe to bold."""
        reference, task, limit = self.reference, self.reference.task, self.goal.max_megabytes
        model, rows, stored = plain.model, plain.scored.rows, self.model.split.cross_validated_exits
        if not (model.head and model.head.can_exit):
            return
        if reference.by_folds and any(fingerprint(row) not in stored for row in rows.examples):
            return  # The folds left nothing to judge exits by.
        stages.info("Teaching the exits, and choosing their thresholds.")
        train, unlabelled = reference.train, reference.unlabelled
        device, seconds = self.run.cluster.device, TEACHING_SHARE * self.run.left
        model = self.run.step(
            "exits", with_taught_exits, model, task, train, unlabelled, device, seconds, limit
        )
        if reference.by_folds:
            logits = stored_exit_logits(stored, rows) / reference.temperature
            logits[0] *= bool(model.config.ngrams)  # Zeros mean that exit 0 cannot answer.
            logits[-1] = np.concatenate(plain.scored.outputs)  # These have the error of int8.
            evidence = ExitEvidence(logits)
        else:
            evidence = exit_evidence(model, rows.items)
        if not task.leaves_when_sure:
            yield from candidates.by_depth(model, rows, evidence.logits)
        elif depth := fitting_layers(model, limit):
            fitting = first_passes(model, depth)
            yield from candidates.by_threshold(fitting, rows, evidence, reference.expected)
