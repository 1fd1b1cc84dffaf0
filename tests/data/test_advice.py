"""Each message that offers an option is tested by taking it."""

import ast
import io
import json
import logging
import re
from pathlib import Path

import pandas as pd
import pytest

import alberti.data
from alberti.data import Expected, ReadOptions, open_inputs, read_labelled, read_record
from alberti.errors import DataError

CASES = Path(__file__).parent / "cases"
TEXT, OTHER = "the kettle came late and it was broken", "nobody here has asked for a lamp"
TAGS = "O,B-PER,I-PER,B-ORG,I-ORG,B-LOC"
CRACK, TOWN = "the kettle came with a crack in it", "We drove to Northby"
UNLABELLED = {"predict": True}


def first(source, task=None, predict=False, partly=False, model=None, **options):
    """The text and the label of the first example."""
    options, expected = ReadOptions(**options), Expected(kind=task, **model or {})
    if predict:
        with open_inputs(source, options, expected) as inputs:
            example = next(iter([*inputs]))[0]
        return example.text, None
    dataset = read_labelled(source, options, expected, partly=partly)
    example = (dataset.examples or dataset.unlabelled)[0]
    return example.text, example.label or next((span.label for span in example.spans), None)


def rows(**fields):
    return [{"text": TEXT, "label": "a"} | fields] * 3


def lines(form):
    return "".join(form.format(t, y) + "\n" for t, y in [(TEXT, "late"), (OTHER, "fine")] * 3)


def workbook(**sheets):
    with pd.ExcelWriter(file := io.BytesIO(), engine="xlsxwriter") as book:
        for title, cells in sheets.items():
            pd.DataFrame(cells).to_excel(book, sheet_name=title, header=False, index=False)
    return file.getvalue()


def text(*columns):
    return {"text_columns": columns}


def label(*columns):
    return {"label_column": columns}


VARIED = [
    {"text": f"{TEXT} {n}", "label": n % 2, "spam": n % 3 // 2, "reply": f"{OTHER} {n}"}
    | {"answer": "bcd"[n % 3]}
    for n in range(9)
]
ONE, SETS, COMPLETE = f"{TEXT} 0", {"task": "multilabel"}, {"complete": True}
ANSWER = [{"start": 4, "end": 10, "text": "kettle", "labels": ["Answer"]}]
ASKED = [{"ask": "What came?", "text": TEXT, "answer": ANSWER}]
GAPS = [{"id": n, "text": TEXT, "label": ANSWER * (n % 2), "Comments": []} for n in range(4)]
TAGGED = [{"text": TEXT, "entities": ANSWER, "shop": "a"}]
PATHS = [(TEXT, path) for path in ("Cards|Other", "Cards|Lost", "Other")]
RAW = [(f"the remark number {n}", n % 2) for n in range(60)]

# A source (a name in `cases`, content with a suffix, or Python's values); what the message says;
# the options that it offers; the first example with them; and any options that led to it.
ADVICE = [
    ("int-tags.jsonl", "--label-names", {"label_names": (TAGS,)}, (TOWN, "LOC")),
    ("splits.json", "'train', 'test'.*--key", {"key": "test"}, ("start the fan", "on")),
    ("classes-annotations.json", "'annotations'.*--key", {"key": "annotations"}, (TOWN, "TOWN")),
    (
        "codebook.xlsx",
        "'Responses'.*--sheet",
        {"sheet": "Responses"},
        ("A fine film, very lovely today", "pos"),
    ),
    (
        (workbook(coded=[("text", "label"), *RAW[:30]], raw=RAW), ".xlsx"),
        "larger sheet 'raw'",
        {"sheet": "raw"},
        (RAW[0][0], "0"),
    ),
    ({"train": [(TEXT, "a")], "test": [(OTHER, "b")]}, "--key", {"key": "test"}, (OTHER, "b")),
    (rows(text={"en": TEXT, "id": 1}), "one of text.en", text("text.en"), (TEXT, "a")),
    (rows(text=json.dumps({"en": TEXT})), "one of text.en", text("text.en"), (TEXT, "a")),
    (rows(text=[TEXT, OTHER]), "one of text.0", text("text.0"), (TEXT, "a")),
    ([{"doc": {"body": TEXT}, "label": "a"}] * 3, "doc.body", text("doc.body"), (TEXT, "a")),
    (
        [(ONE, OTHER, 1), (OTHER, ONE, 0)],
        "takes one text",
        text(1) | label(3),
        (ONE, "1"),
        text(1, 2) | {"model": {"texts": 1}},
    ),
    (
        (f"{TEXT}\t{OTHER}\t1\n{ONE}\t{TEXT}\t0\n", ".tsv"),
        "use only one",
        text(2) | label(3),
        (OTHER, "1"),
    ),
    (rows(label={"id": 7, "name": "late"}), "label.name", label("label.name"), (TEXT, "late")),
    (
        rows(label=[{"name": "a"}, {"name": "b"}]),
        "label.name",
        label("label.name"),
        (TEXT, '["a", "b"]'),
    ),
    (
        rows(label={"joy": 0.7, "fear": 0.1}),
        "label.joy",
        label("label.joy"),
        (TEXT, "0.7"),
        {"task": "regress"},
    ),
    ([(TEXT, [*"aab"]), (OTHER, [*"bbb"])], "--label-column 2.0", label("2.0"), (TEXT, "a")),
    ([{"text": TEXT, "by": {"me": "a"}, "suggested": 1}], "by.me", label("by.me"), (TEXT, "a")),
    (
        "reports/second-label-column.csv",
        "'label' or 'label2'",
        label("label", "label2"),
        ("the kettle is cracked and costs too much", '["damage", "price"]'),
    ),
    ("reports/vote-columns.csv", "learn only some", label("damage", "price"), (CRACK, "damage")),
    (
        "reports/luis-spans.json",
        "--task tag, or",
        {"task": "tag"},
        (f"{TOWN} by the old road", "TOWN"),
    ),
    (TAGGED, "name a column of labels", label("shop"), (TEXT, "a"), {"task": "classify"}),
    (ASKED, "--task qa", {"task": "qa"}, ("What came?", "kettle"), text("ask", "text")),
    (
        TAGGED,
        "only once",
        label("entities"),
        (TEXT, "Answer"),
        label("entities", "shop") | {"task": "tag"},
    ),
    (TAGGED, "Leave it out", {"label_names": ()}, (TEXT, "Answer"), {"label_names": ("a,b",)}),
    (rows(label=["a", "b"]), "is a set", SETS, (TEXT, '["a", "b"]'), {"task": "classify"}),
    (rows(label=["a"]), "--task classify", {"task": "classify"}, (TEXT, "a")),
    ([(TEXT, "a#b"), (OTHER, "b")], "--task multilabel", SETS, (TEXT, '["a", "b"]')),
    ([(TEXT, "a|b"), (OTHER, "a|c")], "--task multilabel", SETS, (TEXT, "a|b")),
    (PATHS, "one class, or a set", {"task": "classify"}, (TEXT, "Cards|Other")),
    (PATHS, "one class, or a set", SETS, (TEXT, "Cards|Other")),
    ([(TEXT, "Yes"), (OTHER, "yes"), (ONE, "yes")], "apart", {"exact_labels": True}, (TEXT, "Yes")),
    (rows(label=[1, 0]), "To name them", {"label_names": ("a,b",)}, (TEXT, "a")),
    (
        rows(label=[1, 0]),
        "has 2 positions",
        {"label_names": ("a,b",)},
        (TEXT, "a"),
        {"label_names": ("a,b,c",)},
    ),
    (
        rows(label=2),
        "add a name",
        {"label_names": ("a,b,c",)},
        (TEXT, "c"),
        {"label_names": ("a,b",)},
    ),
    (
        "reports/partial-cats.jsonl",
        "30 rows lack",
        COMPLETE,
        ("the kettle is cracked and costs too much", '["damage"]'),
    ),
    ("reports/doccano-unfinished.jsonl", "15 of 30 rows", COMPLETE, (CRACK, '["damage"]')),
    (GAPS, "nothing is marked in 2 rows", COMPLETE, (TEXT, None)),
    (GAPS, "--incomplete", {"complete": False}, (TEXT, "Answer")),
    (
        [{"id": n, "text": TEXT, "label": ANSWER * (n % 2)} for n in range(4)],
        "got to them, give --incomplete",
        {"complete": False},
        (TEXT, "Answer"),
    ),
    (
        (f"{OTHER}\n__label__a __label__b {TEXT}\n", ".txt"),
        "row 1: took lines with no label for empty sets",
        {"complete": False},
        (TEXT, '["a", "b"]'),
    ),
    ("atis", "labels in 'label'", label("label"), ("turn on the lamp", "turn_on")),
    (VARIED, "prose in 'reply'", text("text", "reply"), (ONE, "0")),
    (VARIED, "0/1 values in 'spam'", label("label", "spam"), (ONE, "[]")),
    (VARIED, "labels in 'answer'", label("answer"), (ONE, "b")),
    ((lines("{1} {0}"), ".txt"), "--format label-first", {"format": "label-first"}, (TEXT, "late")),
    ((lines("{0}^{1}"), ".txt"), r"--delimiter '\^'", {"delimiter": "^"}, (TEXT, "late")),
    (
        (lines("{0}"), ".txt"),
        "labels' names",
        {"label_names": ("a,b",), "partly": True},
        (TEXT, None),
    ),
    ((lines("{0},{1}|x"), ".csv"), "Both fit", {"delimiter": ","}, (TEXT, "late|x")),
    (
        (lines("{0},{1}"), ".csv"),
        "word tab",
        {"delimiter": ","},
        (TEXT, "late"),
        {"delimiter": ",,"},
    ),
    (
        (lines("{0};{1}"), ".txt"),
        "--format lines",
        {"format": "lines"},
        (f"{TEXT};late", None),
        UNLABELLED,
    ),
    (
        (lines("{0},{1}") + "a,b,c\n", ".csv"),
        "has 3 cells",
        {"format": "lines"},
        (f"{TEXT},late", None),
        UNLABELLED,
    ),
    (
        ("too slow,rude\n" + lines("{0},{1}"), ".csv"),
        "--no-header",
        {"header": False},
        ("too slow", "rude"),
    ),
    (('text\tlabel\n"a\tb\nc"\t1\n', ".tsv"), "--format csv", {"format": "csv"}, ("a\tb\nc", "1")),
    (
        ("text,label\nмир,a\n".encode("koi8-r"), ".csv"),
        "was assumed",
        {"encoding": "koi8-r"},
        ("мир", "a"),
    ),
    (
        (lines("{0},{1}").encode("utf-16-le"), ".csv"),
        "is not text",
        {"encoding": "utf-16-le"},
        (TEXT, "late"),
        {"encoding": "ascii"},
    ),
    (
        (lines("{0},{1}"), ".csv"),
        "cannot be read",
        {"encoding": "utf-8"},
        (TEXT, "late"),
        {"encoding": "rot13"},
    ),
    (
        ("PAR1 is late,a\n" + lines("{0},a"), ".parquet"),
        "real format",
        {"format": "csv"},
        ("PAR1 is late", "a"),
    ),
]


@pytest.fixture
def said(save, caplog):
    """What reading a source with some options says, and its first example if it gives one."""

    def said(source, options):
        if isinstance(source, tuple):
            source = save(source[0], f"data{source[1]}")
        caplog.clear()
        try:
            found = first(CASES / source if isinstance(source, str) else source, **options)
        except DataError as error:
            return str(error), None
        return " ".join(r.message for r in caplog.records if r.levelno > logging.INFO), found

    return said


@pytest.mark.parametrize("case", ADVICE, ids=[case[1] for case in ADVICE])
def test_the_advice_works(said, case):
    source, advice, offered, wanted, given = (*case, {})[:5]
    assert re.search(advice, said(source, given)[0])
    message, found = said(source, given | offered)
    assert found == wanted
    assert not re.search(advice, message)


def test_no_advice_is_left_untried(said):
    messages = " ".join(said(case[0], (*case, {})[4])[0] for case in ADVICE)
    folder = Path(alberti.data.__file__).parent
    files = [
        *folder.glob("columns/*.py"),
        *folder.glob("examples/*.py"),
        *folder.glob("formats/*.py"),
    ]
    nodes = (node for path in files for node in ast.walk(ast.parse(path.read_text("utf-8"))))
    texts = (node.value for node in nodes if isinstance(node, ast.Constant))
    offers = {
        text for text in texts if isinstance(text, str) and re.search(r"--[a-z-]+[ .,]", text)
    }
    assert {offer for offer in offers if offer not in messages} == {
        ", and so on, by --label-names."
    }


@pytest.mark.parametrize(
    "source",
    [
        "reports/three-lines.txt",
        ("## intent:greet\n" + "- hello to you\n" * 9 + "## intent:bye\n", ".md"),
        ("the lamp is late\nmy fan is broken\n" * 9, ".txt"),
        ("good, but it's long\nbad and short\n" * 2 + "what a film\nno more\nsay less\n", ".txt"),
    ],
)
def test_no_way_of_splitting_is_offered_that_gives_nonsense(said, source):
    message, found = said(source, {})
    assert found is None
    assert not re.search("--format|--delimiter|--label-column", message)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nlu.yml", "YAML, which is not read.*CSV"),
        ("reports/no-declaration.xml", "XML, which is not read.*CSV"),
        ("reports/webanno.tsv", "WebAnno TSV, which is not read.*CoNLL"),
        ("reports/brat/note0.ann", "brat.*Give the folder"),
    ],
)
def test_a_form_that_is_not_read_is_named_with_one_that_is(name, message):
    with pytest.raises(DataError, match=message):
        read_labelled(CASES / name)


@pytest.mark.parametrize(("answer", "wanted"), [("late", "late"), ("O B-X O O O O O O", "X")])
def test_a_file_of_labels_is_read_under_the_advised_name(save, answer, wanted):
    texts, output = save(f"{TEXT}\n" * 3, "input.txt"), save(f"{answer}\n" * 3, "output.txt")
    for source in (texts, texts.parent):
        with pytest.raises(DataError, match=r"x_labels\.txt beside x\.txt"):
            first(source)
    output.rename(output.with_name("input_labels.txt"))
    assert first(texts) == first(texts.parent) == (TEXT, wanted)


@pytest.mark.parametrize("count", [2, 3])
def test_texts_under_their_labels_are_refused_with_a_form_that_is_read(read, count):
    groups = {"late": [TEXT, ONE], "fine": [OTHER, TOWN, CRACK][:count]}
    for document in (groups, {"intents": groups}):
        with pytest.raises(DataError, match=r"If each .* label.*rows"):
            read(json.dumps(document), "a.json")


def test_the_older_webanno_is_named_too(read):
    with pytest.raises(DataError, match="WebAnno TSV, which is not read"):
        read(" # webanno.custom.NE | value\n\n#id=1\n1-1\tRye\tB-LOC\n1-2\tfell\tO\n", "a.tsv")


@pytest.mark.parametrize(
    "content",
    [
        f"<reviews><review><text>{TEXT}</text></review></reviews>",
        lines('<review topic="{1}">{0}</review>'),
        lines('<row text="{0}" label="{1}"/>'),
        lines("<doc>{0}</doc>"),
        lines("<t c='{1}'>{0}</t>"),
        f"<text>{TEXT}\n{OTHER}</text>\n<label>a</label>\n",
        "<!--export-->\n<rows/>",
        "<?xml-stylesheet href='a'?>\n<rows/>",
    ],
)
def test_xml_is_named_without_a_suffix_or_a_declaration(read, content):
    with pytest.raises(DataError, match="XML, which is not read"):
        read(content, "export")


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("set/1.xml", f"<doc>{TEXT}</doc>", "XML"),
        ("set/a/trainingPhrases/en.json", '{\n "trainingPhrases": []}', "Dialogflow CX"),
        ("app.lu", "# greet\n- hello\n", "LUIS's text format"),
    ],
)
def test_other_exports_are_named(save, tmp_path, name, content, kind):
    save(content, name)
    with pytest.raises(DataError, match=f"{kind}, which is not read"):
        read_labelled(tmp_path / name.split("/")[0])


def test_texts_with_markup_are_not_xml(texts, read):
    assert len(texts('<name kind="a">Ann</name> left\n<name kind="a">Bo</name> too\n', "a")) == 2
    assert len(texts("<p><b>late</b> again</p>\n<p>fine</p>\n", "a.txt")) == 2
    assert read(lines("<user> <url> {0},{1}"))[0] == (f"<user> <url> {TEXT}", "late")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (CASES / "int-tags.jsonl", {"label_names": ("O,B-X",)}, "'5' does not fit --label-names"),
        (rows(label="c"), {"label_names": ("a,b",)}, "row 1: the label c does not fit"),
        (CASES / "splits.json", {"key": "dev"}, "no rows under 'dev'.*'train', 'test'"),
        (rows(a=1, b=-5), label("a", "b"), "row 1: 'b' holds '-5'"),
    ],
)
def test_options_that_do_not_fit(source, options, message):
    with pytest.raises(DataError, match=message):
        first(source, **options)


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
