"""The simple rivals of taggers and readers, and the sentences that a reader passes over."""

from dataclasses import replace

import numpy as np
import pytest
import tiny

from alberti.data import Example, Span
from alberti.publishing import rival
from alberti.tasks.passages import Sentences, choose_focus
from alberti.tasks.qa import QuestionAnswering
from alberti.tasks.tag import Tag

FAR = "the plot is dull. " * 30
PASSAGE = f"{FAR}mary lives in paris. {FAR}john lives in york. {FAR}"


def marked(text, **kinds):
    spans = (Span(text.index(n), text.index(n) + len(n), kind) for kind, n in kinds.items())
    return Example(text, spans=tuple(spans))


def asked(question, answer, passage=PASSAGE):
    start = passage.index(answer)
    return Example(question, passage, answer, spans=(Span(start, start + len(answer), answer),))


def test_the_dictionary_marks_the_longest_phrase_that_is_mostly_marked():
    train = [
        marked("in New York", place="New York"),
        marked("York said", person="York"),
        marked("Will came", person="Will"),
        *(Example(f"Will it {verb}?") for verb in ("rain", "snow")),
        marked("我在北京", place="北京"),
    ]
    texts = ["Will York see New York, or Yorkshire?", "北京很大"]
    answers = Tag().baselines(train, [*map(Example, texts)])["dictionary"]
    assert [[(e.text, e.label) for e in answer.entities] for answer in answers] == [
        [("York", "person"), ("New York", "place")],
        [("北京", "place")],
    ]


@pytest.mark.parametrize(
    ("question", "passage", "sentence"),
    [
        ("Where does John live?", PASSAGE, "john lives in york. "),
        ("长城有多长？", "北京是首都。长城长两万公里。上海很大。", "长城长两万公里。"),
        ("Who?", "Nothing matches. At all.", "Nothing matches. "),
        ("Who?", "", ""),
    ],
)
def test_a_readers_rival_gives_the_sentence_that_matches_best(question, passage, sentence):
    [answer] = QuestionAnswering().baselines([], [Example(question, passage)])[
        "best-matching sentence"
    ]
    assert answer.answer == passage[answer.start : answer.end] == sentence


def test_a_focus_reads_few_windows_and_its_answers_keep_their_places():
    example, words = asked("where lives john?", "york"), tiny.tokenizer()
    whole = QuestionAnswering(max_length=48)
    task = replace(whole, focus=0.2)
    [all_of_it], [item] = (each.encode([example], words) for each in (whole, task))
    assert item.size < all_of_it.size / 10 and not item.truncated
    [target] = task.targets([example], [item])
    outputs = np.zeros((item.reads, 2))
    outputs[target.values[0], [0, 1]] = 9
    [answer] = task.answers([example], [item], [outputs])
    assert (answer.answer, answer.start) == ("york", PASSAGE.index("york"))


def test_no_answer_runs_over_sentences_that_were_not_read():
    example, task = asked("who lives?", "mary"), QuestionAnswering(focus=0.9)
    [item] = task.encode([example], tiny.tokenizer())
    outputs = np.zeros((item.reads, 2))
    outputs[1, 0] = outputs[-2, 1] = 9  # "mary" as the start, and "york" as the end
    assert "dull" not in task.answers([example], [item], [outputs])[0].answer


def test_a_question_that_shares_no_word_reads_everything():
    assert Sentences.of(PASSAGE).matches("¿Dónde?").min() == 1


def test_the_focus_is_one_that_keeps_the_training_answers():
    near, far = asked("where lives john?", "york"), asked("where lives john?", "the plot")

    assert choose_focus([near] * 99 + [far], learns_from_few_rows=False) == 0.2
    assert choose_focus([near] * 90 + [far] * 10, learns_from_few_rows=False) == 0
    assert choose_focus([near] * 90 + [far] * 10, learns_from_few_rows=True) == 0.7


@pytest.mark.parametrize(
    ("score", "loses", "ties"),
    [(0.7, True, False), (0.79, False, True), (0.81, False, True), (0.9, False, False)],
)
def test_a_lead_within_the_noise_is_a_tie(score, loses, ties):
    history = {
        "rival": {"name": "dictionary", "score": 0.8, "error": 0.02},
        "settings": {"task": "tag", "metric": "f1"},
        "scores": {"model": {"f1": score}},
        "training": {"steps": 5, "planned_steps": 9, "stopped_early": False},
    }
    loss = rival.defeat(history) or ""
    assert ("--time-budget" in loss, bool(rival.tie(history))) == (loses, ties)
    assert "--audit" not in loss  # It is for classes only.
