from dataclasses import replace

import numpy as np
import pytest
import tiny

from alberti import checkpoint
from alberti.analysis.resampling import RESAMPLES, difference_interval
from alberti.compression import verdict
from alberti.compression.exit_temperatures import ExitCalibrator
from alberti.compression.thresholds import ExitOutputs, exits_taken, threshold_ladder
from alberti.data import Example
from alberti.tasks import Item
from alberti.tasks.classify import Classification, Classify
from alberti.text import Tokens

POPULATION = 40_000


def scored(right, resamples):
    return verdict.Score(right.mean(), right[resamples].mean(1), len(right))


def scores(*sides):
    resamples = np.random.default_rng(0).integers(len(sides[0]), size=(2000, len(sides[0])))
    return [scored(np.array(side), resamples) for side in sides]


def population(evidence):
    """Every row is of class 1. Each exit adds evidence, and the teacher shares most of it."""
    generator = np.random.default_rng(0)
    gains = np.diff(evidence, prepend=0)[:, None]
    odds = generator.normal(gains / 2, gains**0.5, (len(gains), POPULATION)).cumsum(0)
    noise = (odds[-1] - evidence[-1] / 2) / evidence[-1] ** 0.5
    teacher = 0.85 * noise + 0.527 * generator.normal(size=POPULATION) > -1.341  # 91% right
    logits = np.stack([-odds / 2, odds / 2], -1)
    return ExitOutputs(logits, np.ones(POPULATION, bool), multilabel=False), teacher


@pytest.mark.slow
@pytest.mark.parametrize("rows", [60, 350, 700])
@pytest.mark.parametrize(("last", "shortfall"), [(7.9, -0.01), (5.5, 0.03)])
def test_the_promise_holds_in_nine_draws_of_ten(last, shortfall, rows):
    outputs, teacher = population(np.array([2.7, 3.2, 4, 4.7, (4.7 + last) / 2, last]))
    right, confidences = outputs.logits[..., 1] > 0, outputs.confidences()
    assert teacher.mean() - right[-1].mean() == pytest.approx(shortfall, abs=0.004)
    generator, everyone = np.random.default_rng(1), np.arange(POPULATION)
    resamples, drops = generator.integers(rows, size=(RESAMPLES, rows)), []
    for drawn in generator.integers(POPULATION, size=(200, rows)):
        own = replace(outputs, logits=outputs.logits[:, drawn], familiar=outputs.familiar[drawn])
        ladder = threshold_ladder(own)
        seen = (right[exits_taken(confidences[:, drawn], each), drawn] for each in ladder)
        settings = (scored(each, resamples) for each in seen)
        steps = verdict.climb(scored(teacher[drawn], resamples), settings, 0.01)
        if count := sum(step.passed for step in steps):
            unseen = right[exits_taken(confidences, ladder[count - 1]), everyone]
            drops.append(teacher.mean() - unseen.mean())
    assert np.sum(np.array(drops) > 0.01) <= 20
    if shortfall < 0 and rows >= 350:  # refusing everything would keep the promise too
        assert len(drops) >= 140


def test_a_better_student_passes_however_much_it_disagrees():
    teacher, student = scores([0] * 60 + [1] * 640, [1] * 60 + [0] * 40 + [1] * 600)
    assert [step.passed for step in verdict.climb(teacher, [student], 0.01)] == [True]


def test_the_climb_ends_at_the_first_failure():
    teacher, good, bad = scores([1] * 500, [1] * 500, [0] * 30 + [1] * 470)
    assert [step.passed for step in verdict.climb(teacher, [good, bad, good], 0.01)] == [
        True,
        False,
    ]


def test_the_standard_error_is_mcnemars():
    task = Classify(labels=("0", "1"), metric="accuracy")
    evaluator = verdict.Evaluator(task, [Example("", label="1")] * 400)
    teacher, student = (
        evaluator.score([Classification(label, 1) for label in side])
        for side in ("0" * 20 + "1" * 380, "1" * 20 + "0" * 16 + "1" * 364)
    )
    assert teacher.standard_error(student) == pytest.approx(36**0.5 / 400, rel=0.15)


def test_a_few_rows_that_agree_confirm_nothing():
    interval = difference_interval(*scores([1] * 100, [1] * 100))
    assert interval == (-0.03, 0.03)
    assert verdict.rows_to_confirm(100, interval, 0.01) == 300
    assert verdict.rows_to_confirm(400, (-0.015, 0.025), 0.01) in (6400, 6401)
    assert verdict.rows_to_confirm(500, (0.001, 0.0389), 0.02) is None
    assert verdict.rows_to_confirm(100, (-0.03, 0.03), 0.0) is None


def test_one_tipped_row_among_few_does_not_condemn_int8():
    teacher, tipped, broken = scores([1] * 24, [0] + [1] * 23, [0, 1] * 12)
    assert not next(verdict.climb(teacher, [tipped], 0.01)).passed
    assert verdict.rounding_passes(teacher, tipped, 0.01)
    assert not verdict.rounding_passes(teacher, broken, 0.01)


def test_the_ladder_goes_from_safe_to_bold_and_sheds_idle_passes():
    outputs, _ = population(np.array([2.7, 4, 6, 8, 8.001, 8.002]))
    ladder, confidences = threshold_ladder(outputs), outputs.confidences()
    passes = [exits_taken(confidences, thresholds).mean() for thresholds in ladder]
    assert passes == sorted(passes, reverse=True)
    assert passes[0] > 1 > passes[-1]
    assert max(map(len, ladder)) == 3


def test_each_exit_is_calibrated_for_the_rows_that_reach_it(tmp_path):
    """Exit 1 sees the same weak evidence as exit 0, with noise that it takes for more."""
    generator, count = np.random.default_rng(0), 6000
    first = generator.normal(2, 2, count)
    odds = np.stack([first, first + generator.normal(0, 2, count)])
    outputs = ExitOutputs(np.stack([-odds / 2, odds / 2], -1), np.ones(count, bool), False)
    model = checkpoint.read(tiny.save(tmp_path / "m", ["0", "1"], passes=tiny.plan_passes(1)))
    rows, items = [Example("", label="1")] * count, [Item([Tokens([2, 3], 2)])] * count
    calibrator = ExitCalibrator(Classify(labels=("0", "1")), rows, items)
    errors = []
    for thresholds in ((), (0.9,)):
        scaled, own = calibrator.calibrate(model, outputs, thresholds)
        reaching = own.confidence(0) < 0.9
        errors.append(abs(own.confidence(1)[reaching].mean() - (odds[1] > 0)[reaching].mean()))
    assert errors[1] < 0.02 < errors[0]
    factor = own.logits[1, 0, 1] / outputs.logits[1, 0, 1]
    assert scaled.weights["head.output.bias"] == pytest.approx(
        factor * model.weights["head.output.bias"]
    )


def test_a_few_rows_cannot_show_a_pass_to_be_idle():
    outputs, _ = population(np.array([2.7, 40, 80, 120]))
    few = replace(outputs, logits=outputs.logits[:, :30], familiar=outputs.familiar[:30])
    assert len(threshold_ladder(few)[0]) > len(threshold_ladder(outputs)[0]) == 1
