"""The verdict on made-up populations, in which the true drop of any setting is known."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import f1_score, matthews_corrcoef

from alberti.compression import verdict
from alberti.compression.evidence import ExitOutputs
from alberti.compression.settings import Goal
from alberti.compression.thresholds import (
    cautious_temperature,
    exit_temperatures,
    exits_taken,
    threshold_sweep,
)
from alberti.data import Example
from alberti.tasks import Item
from alberti.tasks.classify import Classify
from alberti.text import Tokens
from alberti.training.balance import metric_offsets, rarities
from alberti.training.data import EncodedRows, Scored
from alberti.training.drop import Drop, drop_estimator, labelled_drop
from alberti.training.linear import LinearTargets

POPULATION = 40_000
TASK = Classify(labels=("0", "1"), metric="accuracy")
EVIDENCE = np.array([2.7, 3.2, 4, 4.7, 6.3, 7.9])


def population(evidence, rare_share=0.5):
    """Calibrated logits at exits that each add evidence, and each row's class."""
    generator = np.random.default_rng(0)
    classes = (generator.random(POPULATION) < rare_share).astype(int)
    gains = np.diff(evidence, prepend=0)[:, None]
    odds = generator.normal(gains * (classes - 0.5), gains**0.5).cumsum(0)
    odds += np.log(rare_share / (1 - rare_share))
    return ExitOutputs(np.stack([-odds / 2, odds / 2], -1), np.ones(POPULATION, int)), classes


def scored(logits, classes):
    examples = [Example(str(row), label=str(label)) for row, label in enumerate(classes)]
    return Scored(
        EncodedRows(examples, [Item([Tokens([0], 1)])] * len(classes)), list(logits[:, None])
    )


def expected(logits, classes, task=TASK):
    labelled = scored(logits, classes)
    return drop_estimator(task, labelled, labelled, np.zeros(2))


def sweep(outputs, estimator):
    return threshold_sweep(outputs, np.stack([*map(estimator.sequence_costs, outputs.logits)]))


def swept_thresholds(outputs, classes):
    return [thresholds for thresholds, _ in sweep(outputs, expected(outputs.logits[-1], classes))]


def boldest_that_passes(outputs, classes):
    """The thresholds that the verdict chooses, going by these rows."""
    estimator, confidences = expected(outputs.logits[-1], classes), outputs.confidences()

    def drop_of(setting):
        thresholds, fitted_cost = setting
        logits = outputs.logits[exits_taken(confidences, thresholds), np.arange(len(classes))]
        return estimator.drop(logits[:, None], fitted_cost)

    judged = verdict.fixed_sequence_test(sweep(outputs, estimator), drop_of, Goal())
    return [np.ones(5), *(each.candidate[0] for each in judged if each.passed)][-1]


def drop(value, error=0.0, recall=(0, 0), rows=100):
    return Drop(value, error, rows, np.array(recall), np.zeros(len(recall)))


@pytest.mark.slow
@pytest.mark.parametrize("rows", [64, 160, 700])
def test_the_promise_holds_in_most_draws_and_still_saves_work(rows):
    outputs, classes = population(EVIDENCE)
    confidences, is_right = outputs.confidences(), outputs.logits.argmax(2) == classes
    drops, depths = [], []
    for drawn in np.random.default_rng(1).integers(POPULATION, size=(100, rows)):
        own = replace(outputs, logits=outputs.logits[:, drawn], reads=outputs.reads[drawn])
        taken = exits_taken(confidences, boldest_that_passes(own, classes[drawn]))
        drops.append(is_right[-1].mean() - is_right[taken, np.arange(POPULATION)].mean())
        depths.append(taken.mean())
    assert np.mean(np.array(drops) <= 0.01) >= 0.9
    assert np.mean(depths) < 3.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "oracle"),
    [
        ("accuracy", lambda truth, given: np.mean(truth == given)),
        ("macro_f1", lambda truth, given: f1_score(truth, given, average="macro")),
        ("f1", f1_score),
        ("matthews", matthews_corrcoef),
    ],
)
def test_the_expected_drop_is_the_one_that_many_labels_show(metric, oracle):
    outputs, classes = population(EVIDENCE, rare_share=0.2)
    *_, early, last = outputs.logits
    found = expected(last, classes, replace(TASK, metric=metric)).drop(early[:, None])
    wanted = oracle(classes, last.argmax(1)) - oracle(classes, early.argmax(1))
    assert found.value == pytest.approx(wanted, rel=0.15)
    lost = np.mean(last.argmax(1)[classes == 1]) - np.mean(early.argmax(1)[classes == 1])
    assert found.recall[1] == pytest.approx(lost, abs=0.01)


@pytest.mark.usefixtures("all_resamples")
def test_another_network_is_judged_by_labels_with_mcnemars_error():
    def right_on(*runs):
        return scored(np.eye(2)[np.repeat([1, 0, 1], runs)], np.ones(400, int))

    found = labelled_drop(TASK, right_on(0, 20, 380), right_on(20, 16, 364))
    assert found.value == pytest.approx(-4 / 400)
    assert found.error == pytest.approx(36**0.5 / 400, rel=0.15)


def test_a_setting_needs_its_margin_and_plain_int8_only_its_drop():
    assert verdict.judge(None, drop(0.004, 0.005), Goal()).passed
    assert not verdict.judge(None, drop(0.006, 0.005), Goal()).passed
    assert verdict.judge(None, drop(0.006, 0.005), Goal(), has_margin=False).passed
    assert not verdict.judge(None, drop(0.0165), Goal(), has_margin=False).passed


def test_no_label_may_lose_much_recall_though_the_score_is_kept():
    assert verdict.judge(None, drop(0, recall=(0, 0.02)), Goal()).passed
    assert not verdict.judge(None, drop(0, recall=(-0.01, 0.12)), Goal()).passed


def test_the_sequence_ends_at_the_first_failure():
    judged = verdict.fixed_sequence_test([0, 0.06, 0], drop, Goal())
    assert [each.passed for each in judged] == [True, False]


def test_a_near_miss_is_the_boldest_setting_within_the_limit_and_never_passes():
    [near] = verdict.near_miss([0.001, 0.008, 0.02, 0], lambda value: drop(value, 0.0001), Goal())
    assert (near.candidate, near.passed) == (0.008, False)


@pytest.mark.parametrize("failed", [drop(0.0046, 0.0147), drop(0, recall=(0, 0.1))])
def test_the_limit_that_is_advised_is_the_lowest_that_passes(failed):
    points = verdict.points_to_allow([verdict.judge(None, failed, Goal())])
    assert verdict.judge(None, failed, Goal(max_drop=points)).passed
    assert not verdict.judge(None, failed, Goal(max_drop=points - 0.1)).passed


def test_a_few_rows_that_agree_confirm_nothing():
    assert verdict.interval(drop(0)) == (-0.03, 0.03)
    assert verdict.rows_to_confirm(100, (-0.03, 0.03), 0.01) == 300
    assert verdict.rows_to_confirm(400, (-0.015, 0.025), 0.01) in (6400, 6401)
    assert verdict.rows_to_confirm(500, (0.001, 0.0389), 0.02) is None
    assert verdict.rows_to_confirm(100, (-0.03, 0.03), 0.0) is None


def test_offsets_come_near_the_best_macro_f1_for_a_rare_class():
    outputs, classes = population(np.array([3.0]), rare_share=0.07)
    logits = 2 * outputs.logits[0] + [1, 0]  # too sure, and biased against the rare class
    held = scored(logits[:400], classes[:400])
    offsets = metric_offsets(replace(TASK, metric="macro_f1"), held, held.rows.examples)

    def macro_f1(offsets):
        return f1_score(classes, (logits + offsets).argmax(1), average="macro")

    best = max(macro_f1([0, shift]) for shift in np.linspace(0, 6, 13))
    assert macro_f1(0) + 0.04 < best < macro_f1(offsets) + 0.01
    assert metric_offsets(TASK, held, held.rows.examples) == 0


@pytest.mark.parametrize("labels", [("0", "1"), ("LABEL_0", "LABEL_1")])
def test_rarity_is_counted_however_the_labels_are_spelled(labels):
    rows = [Example("", label=labels[n == 0]) for n in range(10)]
    found = rarities(Classify(labels=("LABEL_0", "LABEL_1")), rows)
    assert found == pytest.approx([0, np.log(9)])


@pytest.mark.slow
def test_the_sweep_goes_from_safe_to_bold_and_sheds_idle_passes():
    outputs, classes = population(np.array([2.7, 4, 6, 8, 8.001, 8.002]))
    settings, confidences = swept_thresholds(outputs, classes), outputs.confidences()
    passes = [exits_taken(confidences, thresholds).mean() for thresholds in settings]
    assert passes == sorted(passes, reverse=True)
    assert passes[0] > 1 > passes[-1]
    assert len(settings[len(settings) // 2]) == 3


def test_each_exit_is_calibrated_for_the_rows_that_reach_it():
    """Exit 1 sees the same weak evidence as exit 0, with noise that it takes for more."""
    generator, count = np.random.default_rng(0), 6000
    first = generator.normal(2, 2, count)
    odds = np.stack([first, first + generator.normal(0, 2, count)])
    outputs = ExitOutputs(np.stack([-odds / 2, odds / 2], -1), np.ones(odds.shape[1], int))
    wanted = LinearTargets.from_logits("softmax", np.tile([-20.0, 20], (count, 1)))
    errors = []
    for threshold in (1, 0.9):
        temperatures, own = exit_temperatures(outputs, wanted, np.array([threshold]))
        reaching = own.confidence(0) < 0.9
        errors.append(abs(own.confidence(1)[reaching].mean() - (odds[1] > 0)[reaching].mean()))
    assert errors[1] < 0.02 < errors[0]
    np.testing.assert_allclose(own.logits[1] * temperatures[1], outputs.logits[1])


def test_a_temperature_from_rows_in_scope_curbs_an_exits_overconfidence_in_strangers():
    """The exit sees the last one's log-odds through noise. Those of strangers are far lower."""
    generator = np.random.default_rng(0)

    def leaving(mean):
        last = generator.normal(mean, 2, 2000)
        early = 0.45 * (last + generator.normal(0, 2, 2000)) + 1.5
        return [np.stack([0 * odds, odds], 1)[early > 2] for odds in (early, last)]

    def mean_score(logits):
        return LinearTargets.from_logits("softmax", logits).values.max(1).mean()

    early, last = leaving(mean=4)
    temperature = cautious_temperature(early, LinearTargets.from_logits("softmax", last))
    early, last = leaving(mean=0)
    before, after = (mean_score(early / each) - mean_score(last) for each in (1, temperature))
    assert before > 0.1 and abs(after) < before / 3
    assert cautious_temperature(last, LinearTargets.from_logits("softmax", last)) == 1


@pytest.mark.slow
def test_a_few_rows_cannot_show_a_pass_to_be_idle():
    outputs, classes = population(np.array([2.7, 80, 160, 240]))
    few = replace(outputs, logits=outputs.logits[:, :30], reads=outputs.reads[:30])
    on_few, on_all = swept_thresholds(few, classes[:30])[0], swept_thresholds(outputs, classes)[0]
    assert len(on_few) > len(on_all) == 1
