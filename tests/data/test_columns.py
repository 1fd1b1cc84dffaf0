"""Which columns are taken, and when the user is asked."""

import pytest

from alberti.data import Columns, Expected, ReadOptions, read_labelled
from alberti.errors import DataError

ROWS = range(24)
VALUES = {
    "prose": [f"the film number {n} was fine" for n in ROWS],
    "other": [f"and here are {n} more words" for n in ROWS],
    "class": [("good", "bad")[n % 2] for n in ROWS],
    "copy": [
        ("a really very good film indeed", "a really very bad film indeed")[n % 2] for n in ROWS
    ],
    "topic": [("sport", "art", "news")[n % 3] for n in ROWS],
    "bit": [n % 2 for n in ROWS],
    "index": list(ROWS),
    "uuid": [f"{n:08x}-9c1e-4b7a-8f3d-2a6c5e7b9d01" for n in ROWS],
    "date": [f"Monday 3 March 2024 10:{n:02} am" for n in ROWS],
    "tree": [f"( ( the film ) ( was {n} ) )" for n in ROWS],
}


def table(layout):
    """Columns from "name=kind of values", separated by commas."""
    return {name: VALUES[kind] for name, kind in (part.split("=") for part in layout.split(","))}


@pytest.mark.parametrize(
    ("layout", "text", "label"),
    [
        ("a=uuid,b=date,c=prose,d=class,e=index", "c", "d"),
        ("label_text=copy,label=bit,words=prose", "words", "label"),
        ("text=copy,label=bit,words=prose", "words", "label"),
        ("sentence=index,words=prose,kind=class", "words", "kind"),
        ("title=other,text=prose,topic=topic,label=class", "text", "label"),
        (
            "tweet_id=index,airline_sentiment=class,airline=topic,text=prose",
            "text",
            "airline_sentiment",
        ),
        ("index=index,question=prose,sentence=other,label=class", "question sentence", "label"),
        (
            "id=index,qid1=index,question1=prose,question2=other,is_duplicate=bit",
            "question1 question2",
            "is_duplicate",
        ),
        ("hypothesis=other,premise=prose,label=topic", "premise hypothesis", "label"),
        (
            "sentence1_parse=tree,sentence2_parse=tree,sentence1=prose,sentence2=other,"
            "label1=topic,label2=class,label5=topic,gold_label=topic",
            "sentence1 sentence2",
            "gold_label",
        ),
    ],
)
def test_columns_are_found(layout, text, label):
    assert read_labelled(table(layout)).columns == Columns(tuple(text.split()), label)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("subject=other,body=prose,label=class", "text: 'subject' or 'body'.*--text-column"),
        ("text=prose,review=other,label=class", "text: 'text' or 'review'"),
        ("text=prose,sentiment=class,topic=topic", "label: 'sentiment' or 'topic'.*--label-column"),
        ("text=prose,a=class,b=topic", "label: 'a' or 'b'"),
        ("label=class", "No column .* looks like text"),
        ("a=uuid,b=date,label=class", "No column .* looks like text"),
        ("id=index,text=prose,when=date,user_id=bit", "No column .* holds labels"),
    ],
)
def test_doubt_is_a_question(layout, message):
    with pytest.raises(DataError, match=message):
        read_labelled(table(layout))


def test_options_choose_by_name_or_number():
    options = ReadOptions(text_columns=("B", "1"), label_column=3, group_column="d")
    first = read_labelled(table("a=prose,b=other,c=class,d=topic"), options).examples[0]
    assert (first.text, first.pair) == (VALUES["other"][0], VALUES["prose"][0])
    assert (first.label, first.group) == ("good", "sport")


@pytest.mark.parametrize("column", ["body", 0, "3"])
def test_an_unknown_column_lists_the_real_ones(column):
    with pytest.raises(DataError, match="Its columns: 'text' and 'label'"):
        read_labelled(table("text=prose,label=class"), ReadOptions(text_columns=(column,)))


def test_a_name_that_comes_twice_needs_a_number(read):
    content = "text,text,label\nthe first one,the second one,a\n"
    with pytest.raises(DataError, match="--text-column 1 or 2"):
        read(content, text_columns=("text",))


def test_a_model_settles_what_would_be_a_question():
    source = table("a=prose,b=other,c=class,d=topic")
    hinted = Expected(columns=Columns(("b",), "d"))
    assert read_labelled(source, expected=hinted).columns == Columns(("b",), "d")
    known = Expected(texts=2, labels=("Good", "Bad"))
    assert read_labelled(source, expected=known).columns == Columns(("a", "b"), "c")


@pytest.mark.parametrize(
    ("layout", "count"), [("text=prose,label=bit", 2), ("text1=prose,text2=other,label=bit", 1)]
)
def test_a_model_refuses_the_wrong_number_of_texts(layout, count):
    with pytest.raises(DataError, match="The model takes"):
        read_labelled(table(layout), expected=Expected(texts=count))
