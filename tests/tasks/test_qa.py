import json
from dataclasses import replace

import numpy as np
import pytest
import support
import tiny
import toy

import alberti
from alberti.data import Example, Span, read_labelled
from alberti.tasks import AnswerOptions
from alberti.tasks.qa import Extract, QuestionAnswering
from alberti.tasks.squad import match_and_f1
from alberti.text import Tokenizer


def perfect_outputs(task, examples, items):
    outputs = []
    for item, target in zip(items, task.targets(examples, items), strict=True):
        windows = np.zeros((len(item.sequences), len(item.sequences[0].reads), 2))
        for window, ends in zip(windows, target.values, strict=True):
            window[ends, [0, 1]] = 9
        outputs.append(windows.reshape(-1, 2))
    return outputs


@pytest.mark.parametrize(
    ("answer", "truths", "wanted"),
    [
        ("The  Denver Broncos!", ["denver broncos"], (1, 1)),
        ("Broncos of Denver", ["Carolina", "Denver Broncos"], (0, 0.8)),
        ("go go go", ["go home"], (0, 0.4)),  # a repeated word counts as often as in both
        ("well-known", ["well known"], (0, 0)),  # punctuation goes without leaving a space
        ("1914–1918", ["19141918"], (0, 0)),  # and only that of ASCII
        ("theatre", ["atre"], (0, 0)),
        (None, ["Denver"], (0, 0)),
        (None, [], (1, 1)),
        ("Denver", [], (0, 0)),
    ],
)
def test_scores_follow_squads_rules(answer, truths, wanted):
    assert match_and_f1(answer, truths) == pytest.approx(wanted)


def test_chinese_is_scored_by_character():
    assert match_and_f1("北京大学。", ["北京"]) == pytest.approx((0, 2 / 3))
    assert match_and_f1("《北京》", ["上海", "北京"]) == (1, 1)


@pytest.mark.parametrize(
    ("answer", "truth", "f1"),
    [
        ("北京大学生", "大学北京生", 0.4),
        ("北京的大学", "北京大学", 4 / 9),  # A subsequence would share four characters.
        ("1998 年 5 月", "5月1998年", 0.5),
        ("年" * 300, "年" * 300, 1),
        ("york new", "new york", 1),
    ],
)
def test_chinese_f1_counts_the_longest_common_substring(answer, truth, f1):
    assert match_and_f1(answer, [truth])[1] == pytest.approx(f1)


@pytest.mark.parametrize(
    ("name", "count", "abstains"),
    [
        ("squad/eval-v1.1.json", 990, False),
        ("squad/eval-v2.0.json", 999, True),
        ("zh/cmrc2018_trial.json", 1002, False),
    ],
)
def test_answers_survive_the_way_through_windows(name, count, abstains):
    dataset = read_labelled(support.shared(f"data/{name}"))
    folder = support.shared("data/zh") if "zh" in name else support.hub("albert/albert-base-v2")
    task = QuestionAnswering(max_length=192).for_data(dataset)
    assert (len(dataset.examples), task.no_answer_threshold is not None) == (count, abstains)
    examples = dataset.examples[::4]
    items = task.encode(examples, Tokenizer.from_folder(folder))
    assert any(item.windowed for item in items)
    answers = task.answers(examples, items, perfect_outputs(task, examples, items))
    assert task.score(examples, answers)["f1"] > 0.985


@pytest.mark.parametrize("threshold", [None, 0.0])
@pytest.mark.parametrize("lead", [0.01, 1.0, 8.0])
def test_another_answer_from_int8_costs_by_the_odds_against_it(lead, threshold):
    task = QuestionAnswering(no_answer_threshold=threshold)
    examples = [Example("who", "john and mary")]
    items = task.encode(examples, tiny.tokenizer())
    rival = 3 if threshold is None else 0  # "mary", or no answer
    exact, rounded = np.full((2, 4, 2), -20.0)
    exact[1], exact[rival], rounded[rival] = 0, -lead / 2, 0
    assert task.fidelity(examples, items, [exact], [exact]) == 1
    assert task.fidelity(examples, items, [exact], [rounded]) == pytest.approx(np.exp(-lead))


def test_no_answer_cuts_a_word_or_a_number():
    task, examples = QuestionAnswering(), [Example("who", "zed 12km")]
    items = task.encode(examples, tiny.tokenizer())
    outputs = np.random.default_rng(0).normal(size=(items[0].reads, 2))
    answer = task.answer(examples[0], items[0], outputs, AnswerOptions(top_k=50))
    assert {c.answer for c in answer.top} == {"zed", "12", "km", "12km", "zed 12", "zed 12km"}


def test_a_word_too_long_for_an_answer_may_be_cut():
    task, examples = QuestionAnswering(), [Example("who", "qz" * 40)]
    items = task.encode(examples, tiny.tokenizer())
    assert task.answers(examples, items, [np.zeros((items[0].reads, 2))])[0].answer


def test_always_abstaining_is_flagged():
    examples = read_labelled(support.shared("data/squad/eval-v2.0.json")).examples
    scores = QuestionAnswering().score(examples, [Extract(None, None, None, 1)] * len(examples))
    assert scores["f1"] == pytest.approx(0.603, abs=0.001)
    assert (scores["answerable"]["f1"], scores["unanswerable"]["f1"]) == (0, 1)
    assert scores["always_abstains"]


@pytest.fixture
def shy():
    """Rows on which "no answer" leads by 4 where there is an answer, and by 8 where not."""
    task = QuestionAnswering(no_answer_threshold=0.0)
    examples = [Example("who", "john lives", "john", spans=(Span(0, 4, "john"),))] * 20
    examples += [Example("who", "john lives", "")] * 20
    outputs = [np.array([[5 + lead / 2] * 2, [5, 5], [0, 0]]) for lead in [4] * 20 + [8] * 20]
    return task, examples, task.encode(examples, tiny.tokenizer()), outputs


def test_the_threshold_parts_the_two_kinds_of_question(shy):
    task, *rows = shy
    assert task.score(rows[0], task.answers(*rows))["always_abstains"]
    fitted = task.calibrated(*rows)
    assert fitted.no_answer_threshold == pytest.approx(6, abs=0.1)
    assert fitted.score(rows[0], fitted.answers(*rows))["f1"] == 1


def test_no_row_is_scored_with_a_threshold_fitted_on_it(shy):
    task, examples, items, outputs = shy
    outputs = [np.add(logits, [[3 * (i % 2)], [0], [0]]) for i, logits in enumerate(outputs)]
    assert task.score(examples, task.fair_answers(examples, items, outputs))["f1"] == 0.5


def test_the_best_answers_come_in_order(shy):
    task, examples, items, outputs = shy
    eager = replace(task, no_answer_threshold=None)
    answer = eager.answer(examples[0], items[0], outputs[0], AnswerOptions(top_k=5))
    assert [c.answer for c in answer.top] == ["john", "john lives", "lives"]
    assert sum(c.score for c in answer.top) == pytest.approx(1)


def test_int8_refits_the_threshold_only_on_unseen_labelled_rows(cli, tuned, tmp_path):
    def threshold(folder):
        return json.loads((folder / "config.json").read_text())["alberti"]["task"][
            "no_answer_threshold"
        ]

    model, rows = tuned("qa").output, toy.rows("qa", 200, seed=5)
    bare = toy.write_jsonl(tmp_path / "bare.jsonl", [[r["question"], r["context"]] for r in rows])
    assert (
        "threshold is kept" in cli("quantize", model, "--data", bare, "-o", tmp_path / "a").stderr
    )
    assert threshold(tmp_path / "a") == threshold(model)
    labelled = toy.write_jsonl(tmp_path / "labelled.jsonl", rows)
    assert "Refitting" in cli("quantize", model, "--data", labelled, "-o", tmp_path / "b").stderr
    assert threshold(tmp_path / "b") != threshold(model)
    assert "calibrated the model" in cli("evaluate", tmp_path / "b", labelled).stderr
    silent = alberti.evaluate(model, rows, no_answer_threshold=-1000)
    assert silent["always_abstains"]
