"""The search: the model that does the least work while it keeps the score, in the time allowed.

    the teacher in int8 -> a student's trial -> exits on the teacher -> the student's training

Each of the two models then has a ladder of settings, from safe to bold. The verdict climbs each
ladder as far as the held-out rows allow.
"""

import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from alberti.analysis.card_scores import card_scores
from alberti.checkpoint import Checkpoint, Weights
from alberti.checkpoint.speed_settings import first_passes
from alberti.compression import candidates, report
from alberti.compression.candidates import Candidate
from alberti.compression.choice import Judged, choose, judge_ladder, judge_rounded
from alberti.compression.exit_temperatures import by_item
from alberti.compression.exits import fit_exits, with_exits
from alberti.compression.ngrams import with_exit_zero
from alberti.compression.settings import Goal, SearchSettings
from alberti.compression.training import StudentTrainer
from alberti.compression.verdict import Evaluator, Score
from alberti.data.holdout import fingerprint
from alberti.distillation.data import TeacherData
from alberti.errors import CheckFailed, UsageError
from alberti.pipeline.progress import log
from alberti.pipeline.run import ResumeState
from alberti.pipeline.student import TEACHER, Student, choose_student
from alberti.quantization.samples import CALIBRATION_ROWS, CALIBRATION_TOKENS, first_rows
from alberti.quantization.scheme import compacted
from alberti.quantization.sizes import megabytes
from alberti.quantization.timing import slower_warning, texts_per_second
from alberti.quantization.verify import QuantizedModel, quantize_verified
from alberti.training import bag_of_words
from alberti.training.loop.cluster import Cluster
from alberti.training.teacher.outputs import TeacherCache, TeacherOutput, with_teachers_labels

# Shares of the time budget, counted at the fp32 teacher's speed.
CALIBRATION_SHARE, CHECK_SHARE, PROBE_SHARE, TIMING_SHARE = 0.02, 0.03, 0.05, 0.008
TRIAL_SHARES = (0.25, 0.15)  # for a student's first trial and its second
FINISHING_SHARE = 0.04  # with these seconds, it is kept for judging, timing and saving
FINISHING_SECONDS = 6
CHECKED_ROWS = 200  # on fewer, one near tie would push int8 to a slower scheme
FEWEST_TIMED_TOKENS = 400
# A student is given up if its drop is clearly this far past the limit. The second margin is for
# one that has not yet seen every row.
HOPELESS_MARGIN, EARLY_HOPELESS_MARGIN = 0.04, 0.15


@dataclass(frozen=True)
class TrialResult:
    student: Student
    beats_teacher: bool  # by two standard errors, after the trial alone


@dataclass(frozen=True)
class Search:
    original: Checkpoint  # the teacher as it was given; the data's may have fewer words
    data: TeacherData
    settings: SearchSettings
    goal: Goal
    state: ResumeState
    cluster: Cluster
    teacher_rate: float  # its tokens a second in fp32
    show: Callable[[str], None]  # names the present stage

    def run(self, students: Sequence[Student]) -> Checkpoint:
        """The chosen model, with its report in its history."""
        self.show("Quantizing the teacher")
        plain, teacher = self._quantize_teacher()
        ladders = [[judge_rounded(plain, self._evaluator, teacher.score, self.goal.allowed)]]
        cache = TeacherCache(self.data, plain.model, self.state.folder, self.cluster.device)
        tried = self._try_student(students, teacher.score)
        # Beside a student, the teacher's exits are worth fitting only for tasks where easy texts
        # can leave early. They cannot be judged on rows that trained the teacher.
        if (tried is None or self.data.task.classifies) and not self.data.cross_validated:
            ladders.append(self._teacher_ladder(plain.model, cache, teacher.score))
        if tried:
            ladders.append(self._student_ladder(tried, cache, teacher.score))
        chosen = choose([each for ladder in ladders for each in ladder], teacher.score, self.goal)
        if chosen is None:
            shutil.rmtree(self.state.folder)
            raise self._nothing_passed(ladders, teacher.score)
        self.show("Timing")
        found = self._report(chosen, ladders, teacher)
        whole_vocabulary = self.original.config.vocab_size
        if tried and chosen.candidate.source == tried.student.name:
            found |= {"teacher": self.original.lineage[-1], "student": tried.student.credit()}
            whole_vocabulary = tried.student.whole_vocabulary or whole_vocabulary
        if self.goal.strict and not found["confirmed"]:
            raise CheckFailed(
                f"{found['summary']} It is unconfirmed, so with --strict no model was written. To "
                "save it anyway, repeat the command with --resume and without --strict."
            )
        return self._finished(chosen, found, whole_vocabulary)

    # The teacher

    def _quantize_teacher(self) -> tuple[Candidate, report.Reference]:
        data, count = self.data, len(self.data.held_out)

        def quantize() -> Weights:
            """Its int8 weights, and among them both models' outputs, to be stored together."""
            found = self._in_int8(data.teacher)
            outputs = {"float": found.float_outputs, "int8": found.outputs}
            return found.model.weights | {k: np.concatenate(v[:count]) for k, v in outputs.items()}

        weights = self.state.load_or_compute_tensors("teacher", quantize)
        items = data.task.encode(data.held_out, data.teacher.tokenizer)
        exact, rounded = (by_item(weights.pop(k), items) for k in ("float", "int8"))
        model = replace(data.teacher, int8=True, weights=weights)
        if data.teacher is self.original:
            given = candidates.at_full_depth(TEACHER, data.teacher, items, exact)
        else:  # what the dropped words cost must count in the drop
            given = candidates.as_it_is(TEACHER, self.original, data, self._threads)
        if held_out := data.cross_validated_outputs():
            # The teacher trained on these rows, so its outputs are replaced by cross-validated
            # ones. The int8 copy gets those too, plus the change that rounding made to each row.
            changes = (
                after.mean(0) - before.mean(0) for before, after in zip(exact, rounded, strict=True)
            )
            rounded = [row + change for row, change in zip(held_out, changes, strict=True)]
            given = replace(given, outputs=held_out)
        answers = self._evaluator.answers(given.items, given.outputs)
        score = self._evaluator.score(answers)
        reference = report.Reference(answers, score, megabytes(self.original))
        return candidates.at_full_depth(TEACHER, model, items, rounded), reference

    def _teacher_ladder(
        self, model: Checkpoint, cache: TeacherCache, teacher: Score
    ) -> list[Judged]:
        self.show("Fitting exits to the teacher")
        texts = self._trainer.transfer_texts(2)
        exits = self.state.load_or_compute_tensors(
            "teacher-exits", lambda: fit_exits(self.data, cache, texts, self._budget)
        )
        model = self._with_exit_zero(with_exits(model, exits), [])
        return self._climb(TEACHER, model, teacher) if model.config.exits else []

    # The student

    def _try_student(self, students: Sequence[Student], teacher: Score) -> TrialResult | None:
        """The most promising student after its trial, or None if it fails that and a second."""
        if not students:
            return None
        self.show("Choosing a student")
        name, layers = self.state.get_or_compute(
            "student", lambda: choose_student(students, self.data, self._tokens(PROBE_SHARE))
        )
        if (whole := next((each for each in students if each.name == name), None)) is None:
            raise UsageError(
                f"This search began with {name}. Fetch that again, or use --overwrite."
            )
        student, rows_seen = whole.cut(layers), 0
        for number, share in enumerate(TRIAL_SHARES, 1):
            self.show(f"Trying {name}, with {layers} of its {whole.layers} layers")
            seconds = min(share * self._budget, self._seconds_left)
            if (trained := self._trainer.trial(student, number, seconds)) is None:
                break
            student = trained
            found = candidates.as_it_is(student.name, student.model, self.data, self._threads)
            score = self._evaluator.score(self._evaluator.answers(found.items, found.outputs))
            log.info(
                f"It scores {100 * score.value:.1f}, and the teacher {100 * teacher.value:.1f}."
            )
            drop, error = teacher.value - score.value, teacher.standard_error(score)
            rows_seen += self._trainer.rows_seen(student)
            early = number == len(TRIAL_SHARES) and rows_seen < len(self.data.train)
            limit = self.goal.allowed + (EARLY_HOPELESS_MARGIN if early else HOPELESS_MARGIN)
            # If the only labels are the teacher's own, a trial on them says little, so it passes.
            if drop - error <= limit or self.data.by_teacher:
                return TrialResult(student, beats_teacher=drop + 2 * error < 0)
        log.info("The search goes on without a student.")
        return None

    def _student_ladder(
        self, tried: TrialResult, cache: TeacherCache, teacher: Score
    ) -> list[Judged]:
        student = tried.student
        trainer = self._trainer
        seconds = self.state.setdefault("after the trial", self._seconds_left)
        self.show("The teacher is labelling texts")
        # A teacher that is clearly the weaker of the two would only pass on its mistakes.
        rows = trainer.transfer_set(student, cache, seconds, altered=not tried.beats_teacher)
        self.show(f"Training the student on {len(rows):,} texts")
        student = trainer.distil(student, rows, self._seconds_left) or student
        self.show("Quantizing and judging the student")
        model = self._in_int8(student.model).model
        model = self._with_exit_zero(model, rows[len(self.data.train) :])
        return self._climb(student.name, model, teacher)

    # For both

    def _in_int8(self, model: Checkpoint) -> QuantizedModel:
        """The check reads the held-out texts but not their labels, so the verdict can use them."""
        data, task = self.data, self.data.task_for(model.config)
        others = [task.comparable(row) for row in data.train[: CALIBRATION_ROWS + CHECKED_ROWS]]
        tokens = min(CALIBRATION_TOKENS, self._tokens(CALIBRATION_SHARE, model))
        calibration = first_rows(others[:CALIBRATION_ROWS], model, task, tokens)
        held_out = len(data.held_out)
        rows = [*data.held_out, *others[len(calibration.items) :]][: max(held_out, CHECKED_ROWS)]
        check = first_rows(rows, model, task, self._tokens(CHECK_SHARE, model), least=held_out)
        return quantize_verified(model, task, calibration, check, threads=self._threads)

    def _with_exit_zero(self, model: Checkpoint, others: Sequence[TeacherOutput]) -> Checkpoint:
        """It learns from the labelled rows, and from the teacher's answers to `others`."""
        data = self.data
        if not data.task.classifies:
            return model
        spare = max(0, bag_of_words.solvable_rows(data.task) - len(data.train))
        examples = [*data.train, *with_teachers_labels(data, others[:spare])]
        limit = self.goal.max_megabytes or math.inf
        # A model that is too large as a whole may still fit without its later layers.
        room = limit - megabytes(model if megabytes(model) < limit else first_passes(model, 1))
        return with_exit_zero(model, data.task_for(model.config), examples, room)

    def _climb(self, source: str, model: Checkpoint, teacher: Score) -> list[Judged]:
        ladder = candidates.ladder(source, model, self.data, self._threads)
        return judge_ladder(ladder, self._evaluator, teacher, self.goal.allowed)

    # The result

    def _report(
        self, chosen: Judged, ladders: Sequence[Sequence[Judged]], teacher: report.Reference
    ) -> dict[str, Any]:
        data = self.data
        shown = [each for ladder in ladders for each in report.worth_timing(ladder, chosen)]
        models = [self.original, *(each.candidate.model for each in shown)]
        tokens = max(FEWEST_TIMED_TOKENS, self._tokens(TIMING_SHARE))
        rows = first_rows(data.held_out, data.teacher, data.task, tokens, least=3).examples
        teacher_speed, *speeds = texts_per_second(models, rows, self._threads)
        timed = dict(zip(shown, speeds, strict=True))
        return report.summarise(chosen, timed, teacher_speed, teacher, self._evaluator, self.goal)

    def _finished(self, judged: Judged, found: dict[str, Any], whole_vocabulary: int) -> Checkpoint:
        data, chosen, model = self.data, judged.candidate, judged.candidate.model
        scores = card_scores(self._evaluator.task, self._evaluator.examples, judged.answers)
        task = data.task_for(model.config).calibrated(data.held_out, chosen.items, chosen.outputs)
        facts, warnings = data.facts | {"validation_rows": len(data.held_out)}, list(data.warnings)
        if slower := slower_warning(found["speedup"]):
            log.warning(slower)
            warnings.append(slower)
        if model.config.vocab_size < whole_vocabulary:
            warnings.append(
                f"This model keeps {model.config.vocab_size:,} of {whole_vocabulary:,} word "
                "vectors. It cannot read scripts that its data did not use. To keep one, compress "
                "again with text in it, in the data or in --unlabelled."
            )
        return replace(
            model,
            task=task.settings(),
            weights=compacted(model.weights),
            history={
                "data": facts,
                "warnings": warnings,
                "compression": found,
                "validation": scores,
            },
            split={"valid": sorted(set(map(fingerprint, data.held_out)))},
        )

    def _nothing_passed(self, ladders: Sequence[Sequence[Judged]], teacher: Score) -> CheckFailed:
        goal, judged = self.goal, [each for ladder in ladders for each in ladder]
        if sizes := [megabytes(each.candidate.model) for each in judged if each.passed]:
            remedy = f"The smallest that does takes {min(sizes):.1f} MB: allow that, or a larger"
        else:
            least = teacher.value - max(each.score.value for each in judged)
            remedy = f"The least drop was {100 * least:.1f} points. Allow a larger"
        size = f" in {goal.max_megabytes:g} MB" if goal.max_megabytes else ""
        return CheckFailed(
            f"No faster model keeps {self.data.task.metric} within {goal.max_drop:g}{size}, so "
            f"nothing was written. {remedy} --max-drop."
        )

    # Time and helpers

    @property
    def _budget(self) -> float:
        return self.settings.budget_seconds or 0

    @property
    def _seconds_left(self) -> float:
        """For training, once enough is set aside to judge and time a student."""
        judging = len(self.data.held_out) * self.data.row_tokens() / self.teacher_rate
        reserve = FINISHING_SECONDS + FINISHING_SHARE * self._budget + 0.8 * judging
        return self._budget - self.state.seconds - reserve

    def _tokens(self, share: float, model: Checkpoint | None = None) -> float:
        """The tokens that the teacher, or this model, reads in fp32 in a share of the budget."""
        data = self.data
        saving = data.row_flops(data.teacher) / data.row_flops(model or data.teacher)
        return share * self._budget * self.teacher_rate * saving

    @property
    def _threads(self) -> int:
        return torch.get_num_threads()

    @property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.data.task, self.data.held_out)

    @property
    def _trainer(self) -> StudentTrainer:
        return StudentTrainer(self.data, self.settings, self.state, self.cluster)
