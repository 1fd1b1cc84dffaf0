"""Labelling tools' exports and public data sets. The texts in `cases/` are model-written."""

import json
import re
from collections import Counter
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from alberti.data import Expected, ReadOptions, open_inputs, read_labelled, split_labels
from alberti.errors import DataError

CASES = Path(__file__).parent / "cases"
KETTLE = "the kettle came late and it was broken"
TEXT = "John lives in New York"


def case(name, task=None, **options):
    return read_labelled(CASES / name, ReadOptions(**options), Expected(kind=task))


def contents(dataset):
    return dataset.kind, [example.content() for example in dataset.examples]


def marked(example):
    return [(example.text[start:end], label) for start, end, label in example.spans]


def labels_of(source, expected=None, **options):
    dataset = read_labelled(source, ReadOptions(**options), expected or Expected())
    return dataset.kind, [example.label for example in dataset.examples]


@pytest.mark.parametrize(
    "name", ["label-columns.csv", "cats.jsonl", "hash-labels.csv", "labelstudio-choices.csv"]
)
def test_sets_of_labels(name):
    dataset = case(name)
    assert (dataset.kind, dataset.examples[0].text) == ("multilabel", KETTLE)
    sets = [split_labels(example.label) for example in dataset.examples]
    assert sets[:3] == [["delivery", "damage"], ["damage"], ["price"]]
    assert {label for labels in sets for label in labels} == {"delivery", "damage", "price"}


def test_multi_hot_vectors_are_labels_by_position():
    sets = [split_labels(example.label) for example in case("multi-hot.jsonl").examples]
    assert sets[:4] == [["0", "1"], ["1"], ["2"], ["0"]]
    named = case("multi-hot.jsonl", label_names=("delivery,damage,price",))
    assert contents(named) == contents(case("cats.jsonl"))


@pytest.mark.parametrize(
    ("name", "counts", "note"),
    [
        ("labelstudio.json", {"delivery": 4, "damage": 4, "price": 4}, ""),
        ("prodigy-choice.jsonl", {"pos": 12, "neg": 12}, ""),
        ("snli-dash.jsonl", dict.fromkeys(["entailment", "neutral", "contradiction"], 6), "'-'"),
        ("snli-minus-one.jsonl", dict.fromkeys(["-1", "0", "1", "2"], 6), "read -1 as a label"),
        ("decimal-codes.csv", dict.fromkeys(["1.1", "1.10", "2.1"], 8), ""),
        ("spilled-cells.csv", {"ham": 12, "spam": 12}, "row 6: left out cells"),
        ("merged.xlsx", {"pos": 12, "neg": 12}, ""),
        ("fasttext-label-last.txt", {"a": 15, "b": 15}, ""),
        ("label-first.txt", {"HUM:ind": 6, "LOC:other": 6}, ""),
    ],
)
def test_classes(caplog, name, counts, note):
    dataset = case(name)
    assert (dataset.kind, Counter(e.label for e in dataset.examples)) == ("classify", counts)
    assert all(
        re.fullmatch(r"\w+( [\w,.?]+){3,}", e.text.replace(",", "")) for e in dataset.examples
    )
    assert note in caplog.text if note else not caplog.text


@pytest.mark.parametrize(
    ("name", "rows", "first"),
    [
        ("prodigy-no-spans.jsonl", 12, [("Northby", "TOWN")]),
        ("word-rows.csv", 6, [("Northby", "LOC")]),
        ("word-rows-plain-tags.csv", 6, [("Northby", "LOCATION")]),
        ("cluener.jsonl", 6, [("青石镇", "address"), ("星河公司", "company")]),
        ("pos.conllu", 6, [("We", "PRON"), ("drove", "VERB"), ("to", "ADP"), ("Northby", "PROPN")]),
        ("atis", 3, [("lamp", "thing")]),
    ],
)
def test_tagged_text(name, rows, first):
    dataset = case(name)
    assert (dataset.kind, len(dataset.examples), dataset.skipped) == ("tag", rows, {})
    assert marked(dataset.examples[0]) == first


@pytest.mark.parametrize(
    ("name", "texts", "right"),
    [
        ("copa.jsonl", ("cause", "The kettle stopped working."), "Someone dropped it."),
        ("swag.csv", ("A cook lifts the kettle. The cook", None), "fills it with water."),
        ("nested-question.jsonl", ("Where do you buy a kettle?", None), "a shop"),
    ],
)
def test_choices(caplog, name, texts, right):
    dataset = case(name)
    assert (dataset.kind, (dataset.examples[0].text, dataset.examples[0].pair)) == ("choice", texts)
    assert {example.options[int(example.label)] for example in dataset.examples} == {right}
    assert not caplog.text


TABLES = sorted(p.name for p in CASES.glob("*.*") if p.suffix in (".csv", ".jsonl"))


@pytest.mark.parametrize(
    "name", [*(n for n in TABLES if n != "int-tags.jsonl"), "labelstudio.json"]
)
def test_a_data_frame_reads_as_its_file_does(name, tmp_path):
    path, wanted = CASES / name, contents(case(name))
    if path.suffix == ".csv":
        frame = pd.read_csv(path, dtype=str if name == "decimal-codes.csv" else None)
    else:
        frame = pd.read_json(path, lines=path.suffix == ".jsonl")
        arrow = pa.Table.from_pandas(frame)
        assert contents(read_labelled(arrow)) == wanted
        assert contents(read_labelled(arrow.to_pandas())) == wanted  # Its lists are NumPy's.
    assert contents(read_labelled(frame)) == wanted
    frame.to_csv(tmp_path / "saved.csv", index=False)
    saved = contents(read_labelled(tmp_path / "saved.csv"))
    assert repr(saved).replace('"', "'") == repr(wanted).replace('"', "'")  # pandas writes ['a'].


def test_prodigy_keeps_only_what_was_accepted(caplog):
    dataset = case("prodigy-reject.jsonl")
    rows = map(json.loads, (CASES / "prodigy-reject.jsonl").read_text().splitlines())
    accepted = [(row["text"], row["label"]) for row in rows if row["answer"] == "accept"]
    assert [(e.text, e.label) for e in dataset.examples] == accepted
    assert len(accepted) == 9
    assert "skipped 21 rows with the answer 'reject'" in caplog.text
    assert sum(not e.spans for e in case("prodigy-no-spans.jsonl").examples) == 6


def test_prodigy_with_one_label_has_accept_and_reject_for_classes():
    rows = [{"text": KETTLE, "label": "LATE", "answer": a} for a in ("accept", "ignore", "reject")]
    assert labels_of(rows) == ("classify", ["accept", "reject"])
    assert labels_of(rows, Expected(kind="classify", labels=("LATE", "COST")))[1] == ["LATE"]


def annotation(*results, **fields):
    return {"result": list(results), "was_cancelled": False, **fields}


def choice(*chosen, control="mood"):
    return {"from_name": control, "type": "choices", "value": {"choices": list(chosen)}}


def task(*annotations):
    return {"id": 1, "data": {"text": TEXT, "label": "old"}, "annotations": list(annotations)}


def test_label_studio_takes_the_annotation_that_counts(caplog):
    good, bad = choice("good, really"), choice("bad")
    rows = [
        task(annotation(good), annotation(bad, was_cancelled=True)),
        task(),
        task(annotation(good, ground_truth=True), annotation(bad)),
        task(annotation(good), annotation(bad)),
    ]
    assert labels_of(rows) == ("classify", ["good, really", "good, really", "bad"])
    assert "row 4: the annotations differ" in caplog.text
    assert "1 row with no label: row 2" in caplog.text
    with open_inputs(rows) as inputs:
        assert [example.text for example, _ in inputs] == [TEXT] * 4


def test_label_studio_spans(save):
    value = {"start": 14, "end": 22, "text": "New York", "labels": ["Home town"]}
    span = {"from_name": "label", "type": "labels", "value": value}
    short = {"annotation_id": 1, "annotator": 1, "lead_time": 2.5, "text": TEXT}
    table = pd.DataFrame([short | {"label": json.dumps([value])}, short])
    for source in ([task(annotation(span)), task(annotation())], save(table.to_csv(index=False))):
        assert [*map(marked, read_labelled(source).examples)] == [[("New York", "Home town")], []]
    both = [task(annotation(span, choice("good")))]
    with pytest.raises(DataError, match="--task tag, or --label-column 'mood'"):
        read_labelled(both)
    assert labels_of(both, label_column=("mood",)) == ("classify", ["good"])
    assert read_labelled(both, expected=Expected(kind="tag")).examples[0].spans


@pytest.mark.parametrize(
    ("cells", "task", "labels"),
    [
        (["C#", "Java", "F#"], "classify", None),
        (["FOOD#PRICE", "FOOD#TASTE", "WINE#PRICE"], "classify", None),
        (["C##Java", "C#", "Java"], "multilabel", ['["C#", "Java"]', '["C#"]', '["Java"]']),
        (["1,0,1", "0,0,0"], "multilabel", ['["0", "2"]', "[]"]),
        (["(1, 0, 1)", "(0, 1, 0)"], "multilabel", ['["0", "2"]', '["1"]']),
        (["[1. 0. 1.]", "[0. 1. 0.]"], "multilabel", ['["0", "2"]', '["1"]']),
        ([[True, False], [False, True]], "classify", ["0", "1"]),
        ([[0], [0, 1], [1]], "multilabel", ["[0]", "[0, 1]", "[1]"]),
        (["[a, b]", "[b]"], "multilabel", ['["a", "b"]', '["b"]']),
        (["[Bug]", "[UI]", "(none)"], "classify", None),
        ([{"cats": {"A": 1, "B": 0}}, {"cats": {"A": 0, "B": 1}}], "classify", ["A", "B"]),
        ([[{"rating": 4}], [{"rating": 2}]], "classify", ["4", "2"]),
        ([[{"taxonomy": [["a", "b"]]}], [{"taxonomy": [["c"]]}]], "classify", ["a > b", "c"]),
        (["+", "-", "0", "+"], "classify", None),
        (["__label__a", "__label__b"], "classify", ["a", "b"]),
        (["__label__a __label__b", "__label__b"], "multilabel", ['["a", "b"]', '["b"]']),
    ],
)
def test_forms_of_labels(cells, task, labels):
    assert labels_of([{"text": TEXT, "label": cell} for cell in cells]) == (task, labels or cells)


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("TRUE", "FALSE"), ("x", ""), ("是", "否")])
def test_a_column_for_each_label(read, yes, no):
    flags = [(yes, yes), (yes, no), (no, no), (yes, no), (no, yes)]
    content = "text,late,broken\n" + "".join(
        f"{TEXT} {n},{a},{b}\n" for n, (a, b) in enumerate(flags)
    )
    wanted = ['["late", "broken"]', '["late"]', "[]", '["late"]', '["broken"]']
    assert [label for _, label in read(content)] == wanted


def test_a_model_remembers_its_columns_of_labels():
    fitted = case("label-columns.csv", label_column=("price", "damage"))
    assert fitted.examples[0].label == '["damage"]'
    expected = Expected(kind="multilabel", columns=fitted.columns, labels=("damage", "price"))
    assert contents(read_labelled(CASES / "label-columns.csv", expected=expected)) == contents(
        fitted
    )


@pytest.mark.parametrize(
    "content",
    [
        "old ADJ\nred ADJ\ncars NOUN\ngo VERB\n\n" * 3,
        "word,pos\n" + "old,ADJ\nred,ADJ\ncars,NOUN\ngo,VERB\n\n" * 3,
        "word,tag,sentence_id\n"
        + "".join(f"old,ADJ,{n}\nred,ADJ,{n}\ncars,NOUN,{n}\ngo,VERB,{n}\n" for n in range(3)),
        '{"tokens": ["old", "red", "cars", "go"], "upos": ["ADJ", "ADJ", "NOUN", "VERB"]}\n' * 3,
        "tokens,tags\n" + "['old' 'red' 'cars' 'go'],['ADJ' 'ADJ' 'NOUN' 'VERB']\n" * 3,
        "".join(
            "\t".join([*line.split(), *"______"]) + "\n" if line[:1].isdigit() else line + "\n"
            for line in [
                *("# text = Plan B", "1-2 oldred _ _", "1 old _ ADJ", "2 red _ ADJ"),
                *("3 cars _ NOUN", "3.1 do _ AUX", "4 go _ VERB", ""),
            ]
        )
        * 3,
    ],
)
def test_parts_of_speech_give_a_span_for_each_word(save, content):
    wanted = [("old", "ADJ"), ("red", "ADJ"), ("cars", "NOUN"), ("go", "VERB")]
    assert [*map(marked, read_labelled(save(content, "data.txt")).examples)] == [wanted] * 3


def test_parts_of_speech_in_conll():
    assert [*map(len, map(marked, case("pos.conll").examples))] == [5] * 6


def test_plain_tags_among_many_o_join_their_neighbours():
    [example] = read_labelled([(TEXT.split(), ["PERSON", "O", "O", "PLACE", "PLACE"])]).examples
    assert marked(example) == [("John", "PERSON"), ("New York", "PLACE")]


def test_a_list_of_words_with_classes_is_not_tagged_text():
    rows = [{"id": n, "word": f"w{'x' * n}", "label": "ab"[n % 2]} for n in range(12)]
    assert labels_of(rows, text_columns=("word",)) == ("classify", ["a", "b"] * 6)


def test_a_cell_that_spills_late_is_a_warning(read, caplog):
    content = "text,label,,,\n" + f"{KETTLE},a,,,\n{TEXT},b,,,\n" * 300 + "hello there,a,x,,\n"
    assert len(read(content)) == 601
    assert "row 602: left out cells" in caplog.text


def test_options_are_spelled_as_stored_runs_hashed_them():
    assert repr(ReadOptions(label_column="y")) == (
        "ReadOptions(text_columns=(), label_column='y', group_column=None, encoding=None, "
        "delimiter=None, header=None, format=None, sheet=None, exact_labels=False)"
    )
    assert repr(ReadOptions(key="train")) != repr(ReadOptions(key="test"))


@pytest.mark.parametrize(
    "row",
    [
        lambda a, b: {"question": KETTLE, "choice": [a, b], "answer": b},
        lambda a, b: {"goal": KETTLE, "sol1": a, "sol2": b, "label": 1},
        lambda a, b: {"sent1": KETTLE, "sent2": "So we", "ending0": a, "ending1": b, "label": 1},
        lambda a, b: {"obs1": KETTLE, "obs2": TEXT, "hyp1": a, "hyp2": b, "label": 1},
        lambda a, b: {"context": KETTLE, "question": "So?", "answerA": a, "answerB": b, "label": 1},
        lambda a, b: {
            "text": KETTLE,
            "options": [{"id": "A", "text": a}, {"id": "B", "text": b}],
            "accept": ["B"],
            "answer": "accept",
        },
    ],
)
def test_options_in_numbered_or_nested_fields(row):
    options = [(f"keep all {n} of them", f"send {n} of them back") for n in range(3)]
    dataset = read_labelled([row(*pair) for pair in options])
    assert [(e.options, e.label) for e in dataset.examples] == [(pair, "1") for pair in options]
    assert all(KETTLE in (example.text, example.pair) for example in dataset.examples)


def test_an_entity_that_quotes_its_text_may_end_on_its_last_character():
    entity = {"start_idx": 1, "end_idx": 3, "type": "loc", "entity": "青石镇"}
    [example] = read_labelled([{"text": "去青石镇看展览", "entities": [entity]}]).examples
    assert marked(example) == [("青石镇", "loc")]


def test_an_odd_answer_does_not_bring_back_rejected_rows():
    answers = ["Accept", "reject", "maybe", "accept"]
    rows = [{"text": KETTLE, "topic": f"t{n}", "answer": a} for n, a in enumerate(answers)]
    assert labels_of(rows) == ("classify", ["t0", "t3"])


def test_a_blank_among_zeros_is_not_a_zero(save):
    content = f"text,late,broken\n{TEXT},1,0\n{KETTLE},0,1\n{TEXT} too,,1\n"
    dataset = read_labelled(save(content), ReadOptions(label_column=("late", "broken")))
    assert dataset.skipped == {"no label": [4]}


def test_joined_files_with_a_column_for_each_label(save):
    content = f"text,late,broken\n{TEXT},1,1\n{KETTLE},0,1\n" * 2
    dataset = read_labelled(save(content), ReadOptions(label_column=("late", "broken")))
    assert (len(dataset.examples), dataset.skipped) == (4, {"the header again": [4]})


@pytest.mark.parametrize("spans", [[], [{"start": 4, "end": 10, "pattern": 3}]])
def test_prodigy_highlights_are_not_entities(spans):
    answers = ["accept", "reject"]
    rows = [{"text": KETTLE, "label": "LATE", "spans": spans, "answer": a} for a in answers]
    assert labels_of(rows) == ("classify", answers)


def test_entities_that_are_always_empty_leave_the_classes():
    rows = [{"text": KETTLE, "intent": intent, "entities": []} for intent in "ab"]
    assert labels_of(rows) == ("classify", ["a", "b"])


@pytest.mark.parametrize("word", ["token", "text"])
def test_sentences_inside_documents(save, word):
    tags = ["B-PER", "O", "O", "B-LOC", "I-LOC"]
    frame = pd.DataFrame(
        {"doc_id": n // 2, "sent_id": n % 2, word: part, "label": tag}
        for n in range(4)
        for part, tag in zip(TEXT.split(), tags, strict=True)
    )
    for source in (frame, save(frame.to_csv(index=False))):
        assert [example.text for example in read_labelled(source).examples] == [TEXT] * 4


@pytest.mark.parametrize(("text", "labels"), [("gate", "IO"), (KETTLE, ["B-claim", "O"])])
def test_classes_that_look_like_tags_stay_classes(text, labels):
    rows = [{"ref": f"r{n}", "text": text, "label": labels[n % 2]} for n in range(6)]
    assert labels_of(rows)[0] == "classify"
