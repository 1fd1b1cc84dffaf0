"""Tagged text, questions and choices, in the forms that people keep them in."""

import json
import re

import datasets
import pandas as pd
import pytest
import support

from alberti import DataError
from alberti.data import Expected, ReadOptions, Span, open_inputs, parse_number, read_labelled

TEXT = "John lives in New York"
SPANS = (Span(0, 4, "PER"), Span(14, 22, "LOC"))
BIO = ["B-PER", "O", "O", "B-LOC", "I-LOC"]


def conll(tags, gap="\t"):
    return "".join(f"{word}{gap}{tag}\n" for word, tag in zip(TEXT.split(), tags, strict=True))


@pytest.mark.parametrize(
    "content",
    [
        conll(BIO) + "\t\n" + conll(BIO),
        conll(["I-PER", "O", "O", "I-LOC", "I-LOC"], " ") + "\n\n" + conll(BIO, " "),
        ("# id 7\n" + conll(["S-PER", "O", "O", "B-LOC", "E-LOC"]) + "\n") * 2,
        (("-DOCSTART- -X- -X- O\n\n" + conll(BIO, " NNP I-NP ") + "\n") * 2).replace("\n", "\r\n"),
        (json.dumps({"tokens": TEXT.split(), "ner_tags": BIO}) + "\n") * 2,
        (json.dumps({"text": TEXT, "label": SPANS}) + "\n") * 2,
        json.dumps([{"text": TEXT, "spans": [span._asdict() for span in SPANS]}] * 2),
        json.dumps([[TEXT, {"entities": SPANS}]] * 2),
        ("".join(f"{n}\t{line}\n" for n, line in enumerate(conll(BIO).splitlines(), 1)) + "\n") * 2,
        "word,tag\n" + (conll(BIO, ",") + ",\n") * 2,
        "Sentence #,Word,POS,Tag\n"
        + "".join(f"S{n}," + conll(BIO, ",NN,").replace("\n", "\n,", 4) for n in (1, 2)),
        "John\tB-PER\nlives\tO\nin\tO\nNew York\tB-LOC\n\n" + conll(BIO) + "\n",
        ("".join(f"{tag} {word}\n" for word, tag in zip(TEXT.split(), BIO, strict=True)) + "\n")
        * 2,
        (json.dumps({"tokens": TEXT.split(), "ner_tags": BIO, "topic": "a"}) + "\n") * 2,
        json.dumps(
            [
                {"text": TEXT, "entities": SPANS},
                {"text": TEXT, "entities": [[0, 4, "per"], SPANS[1]]},
            ]
        ),
        "sentence,tags\n" + f"{TEXT},{' '.join(BIO)}\n" * 2,
        pd.DataFrame({"tokens": [TEXT.split()] * 2, "tags": [BIO] * 2}).to_csv(),
    ],
)
def test_every_form_of_tagged_text_reads_alike(tmp_path, content):
    (tmp_path / "data.txt").write_text(content, newline="")
    dataset = read_labelled(tmp_path / "data.txt")
    assert dataset.kind == "tag"
    assert [(example.text, example.spans) for example in dataset.examples] == [(TEXT, SPANS)] * 2


def test_pairs_of_words_and_tags():
    assert read_labelled([(TEXT.split(), BIO)]).examples[0].spans == SPANS


def test_a_hugging_face_set_gives_its_tags_by_name():
    names = ["O", "B-PER", "B-LOC", "I-LOC"]
    rows = datasets.Dataset.from_dict({"tokens": [TEXT.split()], "ner_tags": [[1, 0, 0, 2, 3]]})
    rows = rows.cast_column("ner_tags", datasets.List(datasets.ClassLabel(names=names)))
    assert read_labelled(rows).examples[0].spans == SPANS


@pytest.mark.parametrize(
    "row",
    [
        {"text": TEXT, "entities": SPANS, "label": "tell"},
        {"question": "Who?", "context": TEXT, "answer": "John", "label": "faithful"},
    ],
)
def test_two_things_to_learn_give_a_question(row):
    with pytest.raises(DataError, match=r"--task (tag|qa), or --label-column 'label'"):
        read_labelled([row])
    given = ReadOptions(label_column="label", text_columns=(1,))
    assert read_labelled([row], given).kind == "classify"


@pytest.mark.parametrize(
    "content",
    [
        "text\tlabel\n" + "red shirt\tM-size\nhat\tS-size\n" * 3,
        "text,label\n" + "where is it,the E-book\ngo back,a U-turn\n" * 3,
        "text,option1,option2,label\n" + "a fine hat,red,big,0\na poor fit,blue,small,1\n" * 3,
    ],
)
def test_labels_that_only_look_like_tags_or_choices_are_classes(tmp_path, content):
    (tmp_path / "data.txt").write_text(content)
    dataset = read_labelled(tmp_path / "data.txt")
    assert (dataset.kind, len(dataset.examples)) == ("classify", 6)


def test_entities_are_found_after_many_rows_without_any():
    rows = [{"text": TEXT, "label": []}] * 300 + [{"text": TEXT, "label": SPANS}]
    assert read_labelled(rows).kind == "tag"


def test_doubtful_rows_are_reported(caplog):
    read_labelled([{"text": TEXT, "entities": SPANS}, {"text": TEXT, "entities": [[0, 3, "PER"]]}])
    assert re.search("1 row had an entity that starts or ends inside a word.*: row 2", caplog.text)
    read_labelled([{"question": "Who?", "context": TEXT, "answer": a} for a in ("John", None)])
    assert re.search("1 row had an empty answer.*: row 2", caplog.text)


def test_a_tagger_reads_the_text_as_written_where_there_is_one():
    rows = [{"text": "Hi,  John", "tokens": ["Hi", ",", "John"]}]
    with open_inputs(rows, expected=Expected(kind="tag", texts=1)) as inputs:
        assert [example.text for example, _ in inputs] == ["Hi,  John"]


@pytest.mark.parametrize(
    ("labels", "wanted"),
    [
        (["937", "1,011.5"], [937, 1011.5]),
        (["937", "1,011"], [937, 1011]),
        (["0,500", "3,800"], [0.5, 3.8]),
    ],
)
def test_a_comma_marks_thousands_or_decimals_by_its_company(labels, wanted):
    dataset = read_labelled([(TEXT, label) for label in labels], expected=Expected(kind="regress"))
    assert [parse_number(example.label) for example in dataset.examples] == wanted


@pytest.mark.parametrize(
    "answer",
    [
        {"answer": "New York"},
        {"answer": "new york", "answer_start": 2},
        {"answers": {"text": ["New York"], "answer_start": [14]}},
        {"answers": [{"text": " New York", "answer_start": 13}, {"text": "NYC"}]},
    ],
)
def test_every_form_of_answer_reads_alike(answer):
    dataset = read_labelled([{"question": "Where?", "context": TEXT, **answer}])
    assert (dataset.kind, dataset.examples[0].spans[0][:2]) == ("qa", (14, 22))


def test_yes_and_no_are_classes():
    rows = [{"question": f"Is it {n}?", "passage": TEXT, "answer": n > 1} for n in range(4)]
    assert read_labelled(rows).kind == "classify"


def test_wrong_offsets_are_repaired_and_reported(caplog):
    examples = read_labelled(support.shared("data/zh/cmrc2018_trial.json")).examples
    assert "5 rows had an offset that did not match" in caplog.text
    assert all(e.pair[e.spans[0].start : e.spans[0].end] == e.label for e in examples)


@pytest.mark.parametrize(
    "row",
    [
        {"options": ["red", "blue", "green"], "answer": 1},
        {"choices": ["red", "blue", "green"], "label": "B"},
        {"options": {"A": "red", "B": "blue", "C": "green"}, "answer": "Blue"},
        {"B": "blue", "A": "red", "C": "green", "D": "", "answer": "b"},
        {"option_1": "red", "option_2": "blue", "option_3": "green", "answer": "1.0"},
        {"choices": {"text": ["red", "blue", "green"], "label": [*"ABC"]}, "answerKey": "B"},
    ],
)
def test_every_form_of_choice_reads_alike(row):
    dataset = read_labelled([{"question": "The sky is _.", **row}])
    [example] = dataset.examples
    assert (dataset.kind, example.options, example.label) == (
        "choice",
        ("red", "blue", "green"),
        "1",
    )


def test_answers_that_never_are_0_but_reach_the_last_option_count_from_1():
    rows = [{"question": "Which?", "options": ["x", "y"], "answer": 1 + n % 2} for n in range(12)]
    assert [example.label for example in read_labelled(rows).examples] == ["0", "1"] * 6


def test_race_folders():
    folder = support.shared("data/race")
    examples = read_labelled(folder / "dev").examples
    files = [json.loads(path.read_bytes()) for path in sorted((folder / "dev").rglob("*.txt"))]
    assert [e.label for e in examples] == [
        str("ABCD".index(a)) for f in files for a in f["answers"]
    ]
    with pytest.raises(DataError, match="several splits"):
        read_labelled(folder)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({"tokens": ["a", "b"], "tags": ["O", "B-x"]}, {"tags": ["O"]}, "2 words but 1 tags"),
        ({"tokens": ["a", "b"], "tags": ["O", "B-x"]}, {"tags": ["O", 3]}, "'b' has the tag '3'"),
        ({"text": TEXT, "entities": SPANS}, {"entities": [[20, 99, "x"]]}, "marks no word"),
        ({"text": TEXT, "entities": SPANS}, {"entities": [[0, 4, "x"], [2, 9, "y"]]}, "overlap"),
        ({"text": TEXT, "entities": SPANS}, {"entities": [{"start": 1}]}, "needs a 'start'"),
        (
            {"question": "?", "context": TEXT, "answer": "John"},
            {"answer": "Paris"},
            "not in its context",
        ),
        ({"question": "?", "options": ["x", "y"], "answer": 0}, {"answer": 2}, "none of its 2"),
        ({"question": "?", "options": ["x", "y"], "answer": 0}, {"options": ["x"]}, "1 option"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(first, second, cause):
    with pytest.raises(DataError, match=f"row 2: .*{cause}"):
        read_labelled([first, first | second])


def test_an_answer_inside_a_word_needs_its_offset():
    row = {"question": "What does John do?", "context": TEXT, "answer": "live"}
    with pytest.raises(DataError, match=r"inside a word.*'answer_start'"):
        read_labelled([row])
    [example] = read_labelled([row | {"answer_start": 5}]).examples
    assert example.spans == (Span(5, 9, "live"),)


def test_a_word_without_a_tag_is_named_by_its_line(tmp_path):
    (tmp_path / "a.conll").write_text(conll(BIO) + "\nin\tO\nRome\n")
    with pytest.raises(DataError, match="row 8: the word 'Rome' has no tag"):
        read_labelled(tmp_path / "a.conll")


def test_a_damaged_squad_file_is_no_traceback():
    with pytest.raises(DataError, match="lacks the field 'context'"):
        read_labelled([{"title": "t", "paragraphs": [{"qas": [{"question": "?"}]}]}])
