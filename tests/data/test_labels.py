import pytest

from alberti.data import Expected, ReadOptions, parse_number, read_labelled, split_labels


def dataset(labels, expected=None, **options):
    rows = [(f"the text in row {n}", label) for n, label in enumerate(labels)]
    return read_labelled(rows, ReadOptions(**options), expected or Expected())


def labels_of(*arguments, **options):
    return [example.label for example in dataset(*arguments, **options).examples]


def test_spellings_are_merged_with_a_note(caplog):
    labels = ["POSITIVE", "Positive", "positive ", "Positive", "1.0", "1.0", "1"]
    assert labels_of(labels) == ["Positive"] * 4 + ["1"] * 3
    assert "'POSITIVE', 'positive ' as 'Positive'" in caplog.text
    assert labels_of(labels, exact_labels=True) == labels


def test_labels_that_only_look_alike_or_missing_are_kept(read):
    labels = ["NA", "None", "null", "nan", "007", "7", "1.1", "1.10", "C", "C++"]
    content = "text,label\n" + "".join(f"{label},{label}\n" for label in labels)
    assert read(content) == [(label, label) for label in labels]


def test_spellings_follow_the_model():
    expected = Expected(labels=("Good", "1", "a", "A"))
    assert labels_of(["good ", "1.0", "A", "a", "New"], expected) == ["Good", "1", "A", "a", "New"]


def test_spellings_are_merged_inside_sets():
    labels = labels_of(["joy|Anger", "anger", "joy", "anger|joy"])
    assert [split_labels(label) for label in labels][:2] == [["joy", "anger"], ["anger"]]


@pytest.mark.parametrize(
    ("task", "labels"),
    [
        ("classify", [1, 2, 3, 4, 5]),
        ("classify", ["1.0", "2.0", "5.0"]),
        ("classify", list(range(77))),
        ("classify", ["Arts, Culture", "Sport", "Food, Drink", "Sport"]),
        ("regress", [0.5, 1, 2]),
        ("regress", ["3,8", "4,75", "5", "0,2"]),
        ("regress", ["1", "2", "3", "4", "4,5", "5"]),
        ("regress", ["0.1", "0.2", "n/a", "0.4", "0.5", "0.6"]),
        ("regress", [n * n for n in range(50)]),
        ("multilabel", ["27", "4,27", "25", "2"]),
        ("multilabel", ["1,2,3", "2,3", "1,3"]),
        ("multilabel", ["a;b", "a", "b"]),
        ("multilabel", [["a", "b"], [], ["c"]]),
    ],
)
def test_task(task, labels):
    assert dataset(labels).kind == task


def test_parse_number():
    numbers = {"3,5": 3.5, " -1e-2 ": -0.01, "−２": -2, ".5": 0.5, "007": 7}
    assert {text: parse_number(text) for text in numbers} == numbers
    for text in ("", "nan", "inf", "1e999", "1_000", "1,234.5", "1,2,3", "x"):
        assert parse_number(text) is None


@pytest.mark.parametrize(
    "cell", ["4,27", "4 | 27", "4;27;4;", "[4, 27]", '["4", "27"]', "['4', '27']", "[ 4 27]"]
)
def test_split_labels(cell):
    assert split_labels(cell) == ["4", "27"]
