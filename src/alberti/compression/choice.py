"""Putting candidates to the verdict, and choosing among those that pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from alberti.analysis.resampling import difference_interval
from alberti.compression import verdict
from alberti.compression.candidates import Candidate
from alberti.compression.settings import Goal
from alberti.compression.verdict import Evaluator, Score
from alberti.quantization.sizes import megabytes

NEGLIGIBLE_WORK = 1.1  # a safer candidate is preferred if it does at most this much of the work
FIXED_WORK = 0.003  # tokenizing, exit 0 and answering, as a share of the whole teacher's work


@dataclass(frozen=True, eq=False)
class Judged:
    candidate: Candidate
    answers: list[Any]
    score: Score
    margin: float
    passed: bool


def judge_rounded(
    candidate: Candidate, evaluator: Evaluator, teacher: Score, allowed: float
) -> Judged:
    """The teacher in plain int8."""
    answers = evaluator.answers(candidate.items, candidate.outputs)
    score = evaluator.score(answers)
    return Judged(candidate, answers, score, 0.0, verdict.rounding_passes(teacher, score, allowed))


def judge_ladder(
    ladder: Sequence[Candidate], evaluator: Evaluator, teacher: Score, allowed: float
) -> list[Judged]:
    """Those that pass, then the first that fails. No bolder one is looked at."""
    answers: list[list[Any]] = []

    def scores() -> Iterator[Score]:
        for candidate in ladder:
            answers.append(evaluator.answers(candidate.items, candidate.outputs))
            yield evaluator.score(answers[-1])

    steps = list(verdict.climb(teacher, scores(), allowed))
    return [
        Judged(candidate, own, step.score, step.margin, step.passed)
        for candidate, own, step in zip(ladder, answers, steps, strict=False)
    ]


def fits(candidate: Candidate, goal: Goal) -> bool:
    return goal.max_megabytes is None or megabytes(candidate.model) <= goal.max_megabytes


def choose(judged: Sequence[Judged], teacher: Score, goal: Goal) -> Judged | None:
    """The one that does least work, or one before it that does hardly more.

    Under `--strict` that is among the confirmed ones, if there are any.
    """
    good = [each for each in judged if each.passed and fits(each.candidate, goal)]
    if goal.strict:
        good = [e for e in good if difference_interval(teacher, e.score)[1] <= goal.allowed] or good
    if not good:
        return None
    overhead = FIXED_WORK * max(each.candidate.flops for each in judged)
    least = overhead + min(each.candidate.flops for each in good)
    return next(e for e in good if overhead + e.candidate.flops <= NEGLIGIBLE_WORK * least)
