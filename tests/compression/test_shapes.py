"""Which student each round trains, and which candidates go to the verdict."""

from dataclasses import replace

import numpy as np
import pytest
import tiny

from alberti.compression.choice import finalists
from alberti.compression.judge import TEACHER, Candidate, _exit_rules
from alberti.compression.shapes import KEEPS, Planner, Shape
from alberti.config import plan_passes

TWELVE = replace(tiny.CONFIG, passes=plan_passes(12), ffn_size=100)
POOLED, BY_TOKEN = Planner(TWELVE, 0.01, KEEPS), Planner(TWELVE, 0.01, [1.0])


def tried(model, depth, keep, drop, speed=1.0):
    return Candidate(model, depth, None, keep, 0.9, drop, depth * keep, speed)


def test_the_first_round_drops_only_what_the_teacher_bears():
    seen = [tried(TEACHER, 12, *row) for row in [(1, 0, 1), (0.92, 0.01, 2), (0.84, 0.02, 3)]]
    assert POOLED.first(seen, whole=True) == Shape(TEACHER, 12, 0.92, 100)
    assert BY_TOKEN.first(seen[:1], whole=False) == Shape(TEACHER, 9, 1, 100)


def test_the_first_round_does_not_train_passes_that_no_text_needs():
    seen = [tried(TEACHER, 12, 1, 0), tried(TEACHER, 5, 0.88, 0.008, 6)]
    assert POOLED.first(seen, whole=True) == Shape(TEACHER, 7, 0.88, 100)


@pytest.mark.parametrize(
    ("planner", "keep", "depth", "drop", "wanted"),
    [
        (POOLED, 0.92, 6, 0.005, ("last", 7, 0.88, 100)),
        (POOLED, 0.7, 6, 0.005, ("last", 6, 0.7, 80)),
        (POOLED, 0.92, 9, 0.02, ("last", 9, 0.96, 100)),
        (BY_TOKEN, 1, 7, 0.005, ("last", 6, 1, 100)),
        (BY_TOKEN, 1, 9, 0.005, ("last", 9, 1, 80)),
        (BY_TOKEN, 1, 9, 0.1, (TEACHER, 11, 1, 100)),
    ],
)
def test_a_round_is_bolder_only_after_a_good_one(planner, keep, depth, drop, wanted):
    seen = [tried(TEACHER, 12, 1, 0, 9), tried("last", depth, keep, drop)]
    assert planner.after(Shape(TEACHER, 9, keep, 100), "last", seen) == wanted


def test_each_finalist_is_slower_and_safer_and_the_plain_teacher_is_last():
    rows = [(0.02, 9), (0.009, 8), (0.008, 7), (0.0095, 6), (0.004, 5)]
    students, plain = [tried("round-1", 6, 1, *row) for row in rows], tried(TEACHER, 12, 1, 0.005)
    assert finalists([plain, *students], 0.01) == [students[1], students[4], plain]


def test_a_student_that_fails_does_not_rule_out_the_teacher_at_the_same_drop():
    student, plain = tried("round-1", 6, 1, 0.005, 9), tried(TEACHER, 12, 1, 0.001)
    early, later = tried(TEACHER, 8, 1, 0.005, 8), tried(TEACHER, 9, 1, 0.004, 7)
    assert finalists([plain, later, early, student], 0.01) == [student, early, plain]


@pytest.mark.parametrize(("slowest", "judged"), [(4.0, 8), (1.01, 5)])
def test_verdicts_are_bounded_by_their_time_so_quick_failures_leave_a_middle_way(slowest, judged):
    plain = tried(TEACHER, 12, 1, 0.0, 1.0)
    ladder = [
        tried(name, 6, 1, 0.04 * 0.6**rung, slowest + (8 - 2 * rung - turn) / 1000)
        for rung in range(4)
        for turn, name in enumerate(("round-1", TEACHER))
    ]
    assert finalists([plain, *ladder], 0.04) == [*ladder[:judged], plain]


def test_a_limit_on_depth_stops_hardly_any_unsure_text():
    sure_after = np.repeat([1, 3, 5], [80, 19, 1])
    exits = np.zeros((6, 100, 2))
    exits[..., 0] = 20 * (np.arange(1, 7)[:, None] >= sure_after)
    rules = _exit_rules(exits, range(1, 7), leaves=True)
    assert {depth for depth, rule, _ in rules if rule.threshold == 0.9} == {3, 4, 5, 6}
