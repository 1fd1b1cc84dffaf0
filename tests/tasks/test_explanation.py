import json

import numpy as np
import pytest
import tiny
import toy

import alberti
from alberti.data import Example
from alberti.tasks import explanation
from alberti.tasks.classify import Classification, Classify
from alberti.tasks.regress import Regress, Regression


def log_odds(model, given, label):
    """Of a classifier with two labels, or of one label of a set."""
    logits, chosen = model.logits([given])[0] / model.task.temperature, model.labels.index(label)
    return logits[chosen] - (logits[1 - chosen] if model.task.name == "classify" else 0)


def test_a_weight_is_the_fall_in_the_log_odds_without_the_word(classifier):
    model, words = alberti.load(classifier), ["the", "plot", "is", "awful"]
    [answer] = model.predict([" ".join(words)], explain=True)
    shorter = [" ".join(words[:i] + words[i + 1 :]) for i in range(len(words))]
    whole = np.log(answer.score / (1 - answer.score))
    wanted = [whole - log_odds(model, text, answer.label) for text in shorter]
    assert [word.weight for word in answer.explanation] == pytest.approx(wanted, abs=1e-3)
    assert [word.text for word in answer.explanation if word.strength] == ["awful"]
    assert answer.explanation_note == ""
    assert answer.pair_explanation is None
    assert "explanation" not in model.predict(["good"])[0].to_dict()


@pytest.mark.parametrize(
    ("leads", "strengths"),
    [
        ([60, 59.9, 15, 60.2], [0, 0.75, 0]),  # Every probability here rounds to 1.
        ([9, 8.8, 9.3, 9], [0, 0, 0]),  # sure, with words that say the same
        ([0.0001, 0.00006, 0.00014, 0], [0, 0, 0]),  # near a tie
        ([2, -2, 3, 2], [1, 0.25, 0]),
    ],
)
def test_strength_is_judged_against_the_answers_lead(leads, strengths):
    task, example = Classify(labels=("a", "b")), Example("one two three.")
    [item] = task.encode([example], tiny.tokenizer())
    whole, *omitted = (np.array([[0, lead]], np.float32) for lead in [*leads, 0])
    answer = explanation.explained(task, Classification("b", 1), example, item, whole, omitted)
    assert [word.strength for word in answer.explanation] == strengths
    assert ("No single word decides" in answer.explanation_note) == (not any(strengths))


@pytest.mark.parametrize("unit", [0.001, 1, 1000])
@pytest.mark.parametrize(
    ("values", "strengths"),
    [
        ([3.02, 3.0, 3.05, 3.01, 3.0], [0, 0, 0]),  # a neutral text
        ([3.2, 3.0, 3.2, 3.2, 3.0], [0.2, 0, 0]),
        ([5, 3, 5.1, 4, 3], [1, 0, 0.5]),
    ],
)
def test_a_numbers_strength_is_judged_against_the_labels_spread(values, strengths, unit):
    task, example = Regress(spread=unit), Example("one two three")
    [item] = task.encode([example], tiny.tokenizer())
    whole, *omitted = (np.array([[unit * value]]) for value in values)
    answer = explanation.explained(task, Regression(0), example, item, whole, omitted)
    assert [word.strength for word in answer.explanation] == pytest.approx(strengths)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("  It isn't well-made... (really)", ["It", "isn't", "well-made", "really"]),
        ("房间很好，wifi慢。", ["房", "间", "很", "好", "wifi", "慢"]),
        ("फ़िल्म अच्छी है। 👍🏽", ["फ़िल्म", "अच्छी", "है", "👍🏽"]),
        ("wonderful😍, cafe\u0301 ❤\ufe0f", ["wonderful", "😍", "cafe\u0301", "❤\ufe0f"]),
        (" \u200b ?!", []),
    ],
)
def test_words_are_characters_of_the_original_text(classifier, text, words):
    [answer] = alberti.load(classifier).predict([text], explain=True)
    assert [word.text for word in answer.explanation] == words
    assert [text[word.start : word.end] for word in answer.explanation] == words


def test_leaving_a_word_out_joins_no_others():
    example = Example("good,bad and dull")
    found = explanation.omissions(example, alberti.tasks.Item([tiny.tokenizer().join([5])]))
    assert [each.text for each in found] == [
        ",bad and dull",
        "good, and dull",
        "good,bad dull",
        "good,bad and",
        "",
    ]


def test_a_long_pair_is_explained_by_phrases_within_the_budget(tmp_path):
    model = alberti.load(tiny.save(tmp_path / "m", ["a", "b"]))
    given = ("who is good", " ".join(tiny.FILLER * 30))
    [row] = model.rows([given], explain=True)
    items = model.encode(explanation.omissions(row.example, row.item))
    assert 0.8 < sum(item.size for item in items) / explanation.TOKEN_BUDGET <= 1
    answer = model.answer(row)
    assert [word.text for word in answer.explanation] == given[0].split()
    assert " ".join(phrase.text for phrase in answer.pair_explanation) == given[1]


def test_a_number_and_a_set_of_labels_are_explained(tuned):
    model = alberti.load(tuned("regress").output)
    [answer] = model.predict(["good fine bad"], explain=True)
    [without] = model.predict(["good fine"])
    assert answer.explanation[2].weight == pytest.approx(answer.value - without.value, abs=0.01)
    assert answer.explanation[2].strength > 0
    assert model.task.spread == pytest.approx(250, rel=0.1)  # four prices, 250 apart

    model = alberti.load(tuned("multilabel").output)
    found, none = model.predict(["the film in paris", "the film"], explain=True)
    assert [entry.label for entry in found.labels] == ["paris"]
    whole, rest = (log_odds(model, f"the film in{end}", "paris") for end in (" paris", ""))
    assert found.explanation[3].weight == pytest.approx(whole - rest, abs=1e-3)
    assert not none.labels and len(none.explanation) == 2


def test_a_choice_is_explained_by_its_question_and_its_passage(tuned):
    model, [row] = alberti.load(tuned("choice").output), toy.rows("choice", 1)
    [answer] = model.predict([row], explain=True)
    odds = np.exp(model.logits([row, row | {"question": "a _"}]), dtype=float)
    odds **= 1 / model.task.temperature
    whole, rest = np.log(odds[:, answer.index] / np.delete(odds, answer.index, 1).sum(1))
    assert answer.explanation[-1].weight == pytest.approx(whole - rest, abs=1e-3)
    [alone] = model.predict([row | {"options": row["options"][:1]}], explain=True)
    assert {word.weight for word in alone.explanation} == {0}
    assert [word.text for word in answer.pair_explanation] == row["context"].split()


def test_the_command_explains_and_refuses_other_tasks(cli, classifier, tmp_path):
    printed = cli("predict", classifier, "-t", "a dull film", "--explain").json
    assert [*printed["explanation"][1]] == ["text", "start", "end", "weight", "strength"]
    cli("predict", classifier, "-t", "a dull film", "--explain", "-o", tmp_path / "out.jsonl")
    written = json.loads((tmp_path / "out.jsonl").read_text())["explanation"]
    np.testing.assert_equal(written, printed["explanation"])
    refused = cli("predict", classifier, "-t", "good", "--explain", "--task", "embed")
    assert refused.code == 2 and "--explain does not apply to the task embed" in refused.stderr
