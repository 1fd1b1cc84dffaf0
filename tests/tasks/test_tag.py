from dataclasses import replace

import families
import numpy as np
import pytest
import support
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval import metrics as seqeval

import alberti
from alberti.data import Example, ReadOptions, Span, read_labelled
from alberti.data.examples.tags import join_words, tagged_runs
from alberti.tasks.tag import Entities, Entity, Tag
from alberti.text import Tokenizer

TAGS = st.sampled_from(["O", *(f"{place}-{kind}" for place in "BIES" for kind in "xy")])
TASK = Tag(labels=("O", "B-x", "I-x", "B-y", "I-y"), max_length=16)


@pytest.fixture(scope="module", params=["albert/albert-base-v2", "google-bert/bert-base-uncased"])
def tokenizer(request):
    return Tokenizer.from_folder(support.hub(request.param)).with_plain_typography()


def perfect_answers(task, examples, tokenizer):
    """What a model that had learned its targets exactly would answer."""
    items = task.encode(examples, tokenizer)
    targets = task.targets(examples, items)
    assert [item.reads for item in items] == [len(target.values) for target in targets]
    return task.answers(examples, items, [9 * np.eye(len(task.labels))[t.values] for t in targets])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(TAGS))
def test_tags_mark_the_entities_that_seqeval_finds(tags):
    wanted = seqeval.sequence_labeling.get_entities(tags)
    assert [(kind, first, stop - 1) for first, stop, kind in tagged_runs(tags)] == wanted


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.filterwarnings("ignore:.*ill-defined")
@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.lists(st.tuples(TAGS, st.integers(0, 4)), min_size=1), min_size=1, max_size=5))
def test_f1_equals_seqevals(sentences):
    truth = [[tag for tag, _ in sentence] for sentence in sentences]
    guesses = [[number for _, number in sentence] for sentence in sentences]
    rows = [{"tokens": ["film"] * len(tags), "tags": tags} for tags in truth]
    examples = TASK.read(rows, ReadOptions()).examples
    items = TASK.encode(examples, tiny.tokenizer())
    answers = TASK.answers(examples, items, [np.eye(5)[numbers] for numbers in guesses])
    predicted = [[TASK.labels[number] for number in numbers] for numbers in guesses]
    assert TASK.score(examples, answers)["f1"] == pytest.approx(seqeval.f1_score(truth, predicted))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("John , ( Paris )", ["John", "Paris"]),
        ("John,(Paris)", ["John", "Paris"]),
        ("wait… ½ ﬁn New York", ["½", "ﬁn", "New York"]),
        ("👩‍👩‍👧 Paris 😀 İstanbul❤️", ["Paris", "İstanbul"]),
        ("in \u200b Paris \u200b now", ["Paris"]),
        ("  Cafe\u0301  Zoë’s\n“Rome”", ["Cafe\u0301", "Zoë", "Rome"]),
        ("far " * 40 + "New York " + "away " * 40 + "Paris", ["New York", "Paris"]),
    ],
)
def test_entities_are_cut_from_the_original_text(tokenizer, text, names):
    spans = tuple(Span(text.index(name), text.index(name) + len(name), "x") for name in names)
    [answer] = perfect_answers(TASK, [Example(text, spans=spans)], tokenizer)
    assert [entity.text for entity in answer.entities] == names
    assert TASK.decision(answer) == set(spans)


def test_a_word_without_tokens_shifts_no_tag(tokenizer, tmp_path):
    path = tmp_path / "a.conll"
    path.write_text("\u200b\tO\nNew\tB-x\n\u200b\tI-x\nYork\tI-x\n\u00a0\tO\nJohn\tB-y\n")
    [answer] = perfect_answers(TASK, read_labelled(path).examples, tokenizer)
    assert [(e.text, e.label) for e in answer.entities] == [("New \u200b York", "x"), ("John", "y")]


def test_wnut_loses_nothing_on_the_way_through_tokens(tokenizer):
    dataset = read_labelled(support.shared("data/wnut17/emerging.dev.conll"))
    task = Tag(max_length=32).for_data(dataset)
    assert len(dataset.examples) == 1009
    assert (
        task.score(dataset.examples, perfect_answers(task, dataset.examples, tokenizer))["f1"] == 1
    )


def test_chinese_is_joined_without_spaces():
    assert join_words(list("在NBA打球"))[0] == "在NBA打球"
    assert join_words(["买", "iPhone", "12", "了"]) == (
        "买iPhone 12了",
        ((0, 1), (1, 7), (8, 10), (10, 11)),
    )


def test_a_list_of_words_is_an_input(tuned):
    [answer] = alberti.load(tuned("tag").output).predict([["the", "New", "York", "film", "John"]])
    assert [(e.text, e.start, e.label) for e in answer.entities] == [
        ("New York", 4, "place"),
        ("John", 18, "person"),
    ]


@pytest.mark.parametrize("tags", [["ADJ", "ADJ", "NOUN"], ["B-home town", "B-home town", "B-x"]])
def test_neighbours_with_one_tag_stay_apart(tags):
    dataset = Tag().read([{"tokens": ["good", "fine", "film"], "tags": tags}], ReadOptions())
    task = Tag().for_data(dataset)
    task.check(dataset)
    [answer] = perfect_answers(task, dataset.examples, tiny.tokenizer())
    assert [entity.label for entity in answer.entities] == [t.removeprefix("B-") for t in tags]


def test_a_tagger_of_parts_of_speech_from_elsewhere_tags_each_word():
    task, examples = Tag(labels=("ADJ", "NOUN")), [Example("good fine film")]
    items = task.encode(examples, tiny.tokenizer())
    [answer] = task.answers(examples, items, [np.eye(2)[[0, 0, 1]]])
    assert [entity.text for entity in answer.entities] == ["good", "fine", "film"]


def all_one_entity(text, task=TASK, words=None):
    """What is left of an entity that the model runs over the whole text."""
    examples = [task.example(text, 1)]
    items = task.encode(examples, words or tiny.tokenizer())
    [answer] = task.answers(examples, items, [np.eye(5)[[2] * items[0].reads]])
    return [entity.text for entity in answer.entities]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Paris😍", ["Paris"]),
        ("🇫🇷 👍🏽New York❤️ 1️⃣ 👩‍👧", ["New York"]),
        ("I❤️NY", ["I❤️NY"]),
        ("😍 ⏰", []),
        (["😍", "New", "York", "😍"], ["New York"]),
        ("John\nMary Lee😍\r\n\n😍\u2028Paris", ["John", "Mary Lee", "Paris"]),
        ("New \t York", ["New \t York"]),
    ],
)
def test_an_entity_has_no_emoji_at_its_edge_and_no_unseen_line_break(tokenizer, text, names):
    assert all_one_entity(text, replace(TASK, max_length=64), tokenizer) == names


def test_a_model_that_sees_line_breaks_may_run_over_one(tmp_path):
    families.byte_level().save_pretrained(tmp_path)
    assert all_one_entity("a\nb", words=Tokenizer.from_folder(tmp_path)) == ["a\nb"]


def test_a_type_keeps_the_emoji_and_lines_that_its_training_rows_give_it(tokenizer):
    spans = [[0, 1, "face"], [5, 21, "address"]]
    dataset = Tag().read([{"text": "😍 at 1 Main St\nBoston", "entities": spans}], ReadOptions())
    [answer] = perfect_answers(Tag().for_data(dataset), dataset.examples, tokenizer)
    assert [entity.text for entity in answer.entities] == ["😍", "1 Main St\nBoston"]


def test_entities_that_no_training_row_marks_are_scored_apart():
    trained = [Example("in PARIS now", spans=(Span(3, 8, "x"),))]
    rows = [Example(f"to {name}", spans=(Span(3, 8, "x"),)) for name in ("Paris", "Turin", "Basel")]
    rows += [rows[0], Example("to lunch")]
    found = [[Entity("", "x", 3, 8, 1.0)] * given for given in (1, 1, 0, 1, 1)]
    task = replace(TASK, seen=TASK.memorable(trained))
    scores = task.score(rows, [*map(Entities, found)])
    assert (scores["f1"], scores["unseen_f1"], scores["unseen_share"]) == (0.75, 0.5, 0.5)
    assert "f1 is 0.500, and not 0.750" in task.caveats(scores)[0]
    known = task.score(rows[:1], [Entities(found[0])])
    assert "unseen_f1" not in known
    assert "say little of new names" in task.caveats(known)[0]
    assert "seen" not in task.settings()


@pytest.mark.parametrize(
    ("labels", "subject"),
    [(("O", "B-PER", "I-PER", "B-LOC"), "PER and LOC"), (("NOUN", "VERB"), "NOUN and VERB")],
)
def test_a_cards_title_names_the_types(labels, subject):
    assert Tag(labels=labels).subject() == subject
