"""Whether a faster setting keeps the score, and which of those that do is saved.

A setting passes if its drop plus one standard error is within `--max-drop`, and no label clearly
loses over three times that in recall. The drop is against the model at full depth in fp32: the
expected drop for a model's own rounding and exits, where its metric has one, and by labels for all
else. The safest setting that can be saved has nothing to fall back on, so it needs no margin.
Settings are tried from safe to bold until one fails, so that luck cannot pick one from among many.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from alberti.checkpoint.sizes import megabytes
from alberti.compression.candidates import Candidate
from alberti.compression.settings import Goal
from alberti.tasks.metrics import Z_95
from alberti.training.drop import Drop

RECALL_FACTOR, LEAST_RECALL_LIMIT = 3, 0.03
NEGLIGIBLE_WORK = 1.1  # A safer setting wins if it does at most this many times the least work.
FIXED_WORK = 0.003  # tokenizing, exit 0 and answering, as a share of the slowest setting's work


@dataclass(frozen=True, eq=False)
class Verdict:
    """A candidate with its drop in score, and whether that is within the goal."""

    candidate: Candidate
    drop: Drop
    margin: float
    least_allowed: float  # the lowest limit on the drop that it would meet
    passed: bool


def judge(
    candidate: Candidate,
    drop: Drop,
    goal: Goal,
    *,
    has_margin: bool = True,
    checks_recall: bool = True,
) -> Verdict:
    margin = drop.error if has_margin else 0.0
    least = drop.value + margin
    # Among many labels one loses rows by chance, by up to about this many standard errors.
    by_chance = math.sqrt(2 * math.log(max(2, len(drop.recall)) / 2))
    lost_recall = float((drop.recall - by_chance * drop.recall_error).max(initial=0))
    if checks_recall and lost_recall > LEAST_RECALL_LIMIT:
        least = max(least, lost_recall / RECALL_FACTOR)
    return Verdict(candidate, drop, margin, least, least <= goal.allowed)


def fixed_sequence_test(
    candidates: Iterable[Candidate], drop_of: Callable[[Candidate], Drop], goal: Goal
) -> list[Verdict]:
    """Judge the candidates in order, up to and including the first that fails."""
    verdicts: list[Verdict] = []
    for candidate in candidates:
        verdicts.append(judge(candidate, drop_of(candidate), goal))
        if not verdicts[-1].passed:
            break
    return verdicts


def near_miss(
    candidates: Iterable[Candidate], drop_of: Callable[[Candidate], Drop], goal: Goal
) -> list[Verdict]:
    """Of the candidates after a failure, the boldest that is within the goal but for its margin.

    It is never saved. It shows the user what more rows to judge by might bring.
    """
    verdicts = (judge(candidate, drop_of(candidate), goal) for candidate in candidates)
    near = [*takewhile(lambda each: each.drop.value <= goal.allowed, verdicts)]
    return [replace(each, passed=False) for each in near[-1:]]


def choose(verdicts: Sequence[Verdict], goal: Goal) -> Verdict | None:
    """The cheapest setting that passes and fits, or a safer one that costs hardly more.

    With `--strict`, confirmed settings are preferred. Returns None if none passes and fits.
    """
    good = [each for each in verdicts if each.passed and fits(each.candidate, goal)]
    if goal.strict:
        good = [each for each in good if interval(each.drop)[1] <= goal.allowed] or good
    if not good:
        return None
    overhead = FIXED_WORK * max(each.candidate.flops for each in verdicts)
    least = overhead + min(each.candidate.flops for each in good)
    return next(e for e in good if overhead + e.candidate.flops <= NEGLIGIBLE_WORK * least)


def points_to_allow(verdicts: Iterable[Verdict]) -> float:
    """The lowest `--max-drop`, to a tenth, that one of these settings would meet."""
    return math.ceil(1000 * min(each.least_allowed for each in verdicts)) / 10


def fits(candidate: Candidate, goal: Goal) -> bool:
    return goal.max_megabytes is None or megabytes(candidate.model) <= goal.max_megabytes


def interval(drop: Drop) -> tuple[float, float]:
    """The drop's 95% confidence interval. By the rule of three, it reaches at least 3 / rows."""
    spread = max(Z_95 * drop.error, 3 / drop.rows)
    return drop.value - spread, drop.value + spread


def rows_to_confirm(rows: int, interval: tuple[float, float], allowed: float) -> int | None:
    """How many rows would narrow the interval enough, if the measured drop stayed as it is."""
    drop, spread = (interval[0] + interval[1]) / 2, (interval[1] - interval[0]) / 2
    if (room := allowed - drop) <= allowed / 20:  # So near the limit, it would take millions.
        return None
    # Even with no disagreement, the interval reaches 3 / rows: the rule of three.
    if spread <= 3.001 / rows:
        return math.ceil(3 / room)
    return math.ceil(max(3 / room, rows * (spread / room) ** 2))
