"""Each refusal and each note is tested by following its advice."""

import json
from pathlib import Path

import pytest

from alberti.data import Expected, ReadOptions, open_inputs, read_labelled, read_record
from alberti.errors import DataError

CASES = Path(__file__).parent / "cases"
TEXT, OTHER = "the kettle came late and it was broken", "nobody here has asked for a lamp"
TAGS = "O,B-PER,I-PER,B-ORG,I-ORG,B-LOC"


def first(source, task=None, **options):
    example = read_labelled(source, ReadOptions(**options), Expected(kind=task)).examples[0]
    return example.text, example.label or example.spans[0].label


def rows(**fields):
    return [{"text": TEXT, "label": "a"} | fields] * 3


@pytest.mark.parametrize(
    ("source", "advice", "options", "wanted"),
    [
        (
            "int-tags.jsonl",
            "--label-names",
            {"label_names": (TAGS,)},
            ("We drove to Northby", "LOC"),
        ),
        ("splits.json", "'train', 'test'.*--key", {"key": "test"}, ("start the fan", "on")),
        (
            "classes-annotations.json",
            "'annotations'.*--key",
            {"key": "annotations"},
            ("We drove to Northby", "TOWN"),
        ),
        (
            "codebook.xlsx",
            "'Responses'.*--sheet",
            {"sheet": "Responses"},
            ("A fine film, very lovely today", "pos"),
        ),
        ({"train": [(TEXT, "a")], "test": [(OTHER, "b")]}, "--key", {"key": "test"}, (OTHER, "b")),
        (
            rows(text={"en": TEXT, "id": 1}),
            "--text-column one of text.en",
            {"text_columns": ("text.en",)},
            (TEXT, "a"),
        ),
        (
            rows(text=json.dumps({"en": TEXT})),
            "--text-column one of text.en",
            {"text_columns": ("text.en",)},
            (TEXT, "a"),
        ),
        (
            [{"doc": {"body": TEXT}, "label": "a"}] * 3,
            "doc.body.*--text-column",
            {"text_columns": ("doc.body",)},
            (TEXT, "a"),
        ),
        (
            rows(text=[TEXT, OTHER]),
            "--text-column one of text.0",
            {"text_columns": ("text.0",)},
            (TEXT, "a"),
        ),
        (
            rows(label={"id": 7, "name": "late"}),
            "--label-column one of label.id, label.name",
            {"label_column": ("label.name",)},
            (TEXT, "late"),
        ),
        (
            rows(label=[{"name": "a"}, {"name": "b"}]),
            "--label-column one of label.name",
            {"label_column": ("label.name",)},
            (TEXT, '["a", "b"]'),
        ),
        (
            rows(label={"joy": 0.7, "fear": 0.1}),
            "label.joy",
            {"label_column": ("label.joy",)},
            (TEXT, "0.7"),
        ),
        (
            [(TEXT, ["a", "a", "b"]), (OTHER, ["b", "b", "b"])],
            "--label-column 2.0",
            {"label_column": ("2.0",)},
            (TEXT, "a"),
        ),
    ],
)
def test_the_advice_in_a_refusal_works(source, advice, options, wanted):
    source = CASES / source if isinstance(source, str) else source
    with pytest.raises(DataError, match=advice):
        read_labelled(source)
    assert first(source, **options) == wanted


@pytest.mark.parametrize(
    ("content", "name", "advice", "options"),
    [
        (
            f"late {TEXT}\nfine {OTHER}\n",
            "a.txt",
            "--format label-first",
            {"format": "label-first"},
        ),
        (f"{TEXT}^late\n{OTHER}^fine\n", "a.txt", "--delimiter", {"delimiter": "^"}),
    ],
)
def test_the_advice_for_lines_works(save, content, name, advice, options):
    with pytest.raises(DataError, match=advice):
        read_labelled(save(content, name))
    assert first(save(content, name), **options) == (TEXT, "late")


def test_a_form_that_is_not_read_names_the_nearest_that_is(save):
    with pytest.raises(
        DataError, match=r"YAML, which is not read.*CSV, with the header text,label"
    ):
        read_labelled(CASES / "nlu.yml")
    assert first(save("text,label\nturn on the lamp,turn_on\n")) == ("turn on the lamp", "turn_on")


def test_a_set_is_never_a_class():
    with pytest.raises(DataError, match="--task multilabel"):
        first(rows(label=["a", "b"]), "classify")
    assert first(rows(label=["a", "b"]), "multilabel") == (TEXT, '["a", "b"]')


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (rows(label=[0.2, 0.8]), {}, "holds scores"),
        (rows(label=[1, 0]), {"label_names": ("a,b,c",)}, "has 2 positions"),
        (rows(label=2), {"label_names": ("a,b",)}, "does not fit --label-names"),
        (CASES / "int-tags.jsonl", {"label_names": ("O,B-X",)}, "'5' does not fit --label-names"),
        (CASES / "splits.json", {"key": "dev"}, "no rows under 'dev'.*'train', 'test'"),
        (rows(a=1, b=5), {"label_column": ("a", "b")}, "row 1: 'b' holds '5'"),
    ],
)
def test_options_that_do_not_fit(source, options, message):
    with pytest.raises(DataError, match=message):
        first(source, **options)


VARIED = [
    {"text": f"{TEXT} {n}", "label": n % 2, "spam": n % 3 // 2, "reply": f"{OTHER} {n}"}
    | {"answer": "bcd"[n % 3]}
    for n in range(9)
]


@pytest.mark.parametrize(
    ("source", "note", "options", "wanted"),
    [
        (CASES / "one-label-lists.jsonl", "--task classify", {"task": "classify"}, "pos"),
        (CASES / "atis", "labels in 'label'", {"label_column": ("label",)}, "turn_on"),
        (VARIED, "prose in 'reply'", {"text_columns": ("text", "reply")}, "0"),
        (VARIED, "0/1 values in 'spam'", {"label_column": ("label", "spam")}, "[]"),
        (VARIED, "labels in 'answer'", {"label_column": ("answer",)}, "b"),
        (
            [(TEXT, "a#b"), (OTHER, "b")],
            "--task multilabel",
            {"task": "multilabel"},
            '["a", "b"]',
        ),
    ],
)
def test_the_advice_in_a_note_works(caplog, source, note, options, wanted):
    read_labelled(source)
    assert note in caplog.text
    caplog.clear()
    assert first(source, **options)[1] == wanted
    assert note not in caplog.text


def test_a_model_finds_its_dotted_column_again():
    source = [{"doc": {"body": TEXT}, "label": "a"}]
    columns = read_labelled(source, ReadOptions(text_columns=("doc.body",))).columns
    expected = Expected(kind="classify", columns=columns, texts=1)
    with open_inputs(source, expected=expected) as inputs:
        assert [example.text for example, _ in inputs] == [TEXT]
    assert read_record(source[0], 1, expected).text == TEXT


def test_a_text_that_only_looks_like_json_is_a_text():
    assert read_record({"text": '{"a": 1}'}, 1, Expected()).text == '{"a": 1}'
    assert first([("[1]", "a"), (TEXT, "b"), (OTHER, "a")]) == ("[1]", "a")


def test_a_list_of_words_is_a_text():
    assert first([{"tokens": TEXT.split(), "label": "a"}] * 3) == (TEXT, "a")


def test_spans_that_answer_a_question_lead_to_qa():
    answer = [{"start": 4, "end": 10, "text": "kettle", "labels": ["Answer"]}]
    source = [{"ask": "What came?", "text": TEXT, "answer": answer}]
    with pytest.raises(DataError, match="--task qa"):
        first(source, text_columns=("ask", "text"))
    assert first(source, "qa", text_columns=("ask", "text")) == ("What came?", "kettle")
