import json

import numpy as np
import pytest
import tiny
import toy

import alberti
from alberti.analysis import explanation
from alberti.data import Example


def score_of(model, given, label):
    return next(e.score for e in model.predict([given], top_k=9)[0].top if e.label == label)


def test_a_weight_is_the_fall_in_the_score_without_the_word(classifier):
    model, words = alberti.load(classifier), ["the", "plot", "is", "awful"]
    [answer] = model.predict([" ".join(words)], explain=True)
    shorter = [" ".join(words[:i] + words[i + 1 :]) for i in range(len(words))]
    wanted = [answer.score - score_of(model, text, answer.label) for text in shorter]
    assert [word.weight for word in answer.explanation] == pytest.approx(wanted, abs=1e-5)
    assert max(answer.explanation, key=lambda word: word.weight).text == "awful"
    assert answer.pair_explanation is None
    assert "explanation" not in model.predict(["good"])[0].to_dict()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "  It isn't well-made... (really)",
            ["It", "isn't", "well-made", "...", "(", "really", ")"],
        ),
        ("房间很好，wifi慢", ["房", "间", "很", "好", "，", "wifi", "慢"]),
        ("फ़िल्म अच्छी है 👍🏽", ["फ़िल्म", "अच्छी", "है", "👍🏽"]),
        (" ", []),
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
        "good bad and dull",
        "good, and dull",
        "good,bad dull",
        "good,bad and",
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

    model = alberti.load(tuned("multilabel").output)
    found, none = model.predict(["the film in paris", "the film"], explain=True)
    assert [entry.label for entry in found.labels] == ["paris"]
    wanted = found.labels[0].score - score_of(model, "the film in", "paris")
    assert found.explanation[3].weight == pytest.approx(wanted, abs=1e-5)
    assert not none.labels and len(none.explanation) == 2


def test_a_choice_is_explained_by_its_question_and_its_passage(tuned):
    model, [row] = alberti.load(tuned("choice").output), toy.rows("choice", 1)
    [answer] = model.predict([row], explain=True)
    [without] = model.predict([row | {"question": "a _"}], top_k=9)
    rest = next(option.score for option in without.top if option.index == answer.index)
    assert answer.explanation[2].weight == pytest.approx(answer.score - rest, abs=1e-5)
    assert [word.text for word in answer.pair_explanation] == row["context"].split()


def test_the_command_explains_and_refuses_other_tasks(cli, classifier, tmp_path):
    printed = cli("predict", classifier, "-t", "a dull film", "--explain").json
    assert [*printed["explanation"][1]] == ["text", "start", "end", "weight"]
    cli("predict", classifier, "-t", "a dull film", "--explain", "-o", tmp_path / "out.jsonl")
    written = json.loads((tmp_path / "out.jsonl").read_text())["explanation"]
    np.testing.assert_equal(written, printed["explanation"])
    refused = cli("predict", classifier, "-t", "good", "--explain", "--task", "embed")
    assert refused.code == 2 and "--explain does not apply to the task embed" in refused.stderr
