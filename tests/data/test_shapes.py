"""Separators, quotes, titles and headers."""

import pytest

from alberti.data import ReadOptions, open_inputs, read_labelled
from alberti.errors import DataError

ROWS = [
    ("a fine film", "pos"),
    ("far too long", "neg"),
    ("I loved it", "pos"),
    ("so very dull", "neg"),
]
BODY = "".join(f"{text},{label}\n" for text, label in ROWS)
CLEAN = "text,label\n" + BODY

SHAPES = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs under the wrong suffix": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "a sep line": "sep=~\n" + CLEAN.replace(",", "~"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "a title": "Reviews, March\n\n" + CLEAN,
    "a padded title": "Reviews,\n,\n" + CLEAN,
    "a title that is a column's name": "Reviews\n" + CLEAN,
    "rows of metadata": "Exported,2024-03-01\nBy,Ann\n" + CLEAN,
    "a title above unknown names": "Umfrage\nMeinung,Urteil\n" + BODY,
    "no header": BODY,
    "pandas' numbers for a header": "0,1\n" + BODY,
    "blank rows": CLEAN.replace("\n", "\n\n,\n  \n"),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "a space after each comma": CLEAN.replace(",", ", "),
    "an index": ",text,label\n" + "".join(f"{n},{t},{y}\n" for n, (t, y) in enumerate(ROWS)),
    "R's index": "text,label\n" + "".join(f'"{n}",{t},{y}\n' for n, (t, y) in enumerate(ROWS)),
    "case and spaces": " Review Text , LABEL\n" + BODY,
    "Chinese names": "文本,标签\n" + BODY,
    "a survey's questions": "What did you think?,Did you like it?\n" + BODY,
    "a code fence": f"```csv\n{CLEAN}```\n",
    "a Markdown table": CLEAN.replace(",", " | ").replace("\n", "\n---|---\n", 1),
    "joined files": CLEAN.replace("I loved", "text,label\nI loved"),
}


@pytest.mark.parametrize("content", SHAPES.values(), ids=SHAPES)
def test_every_shape_gives_the_same_examples(read, content):
    assert read(content) == ROWS


@pytest.mark.parametrize(
    ("name", "cell", "text"),
    [
        ("a.csv", '"one\r\ntwo, ""three"""', 'one\r\ntwo, "three"'),
        ("a.csv", '"Great" is the word', '"Great" is the word'),
        ("a.csv", r'"she said \"no\", twice"', 'she said "no", twice'),
        ("a.csv", "a\u2028b\x0cc\x85d", "a\u2028b\x0cc\x85d"),
        ("a.csv", "word " * 400_000 + "end", "word " * 400_000 + "end"),
        ("a.tsv", '"one\ntwo\tthree"', "one\ntwo\tthree"),
        ("a.tsv", '" never closed', '" never closed'),
    ],
    ids=range(7),
)
def test_awkward_cells(read, name, cell, text):
    mark = "," if name == "a.csv" else "\t"
    content = f"text{mark}label\n{cell}{mark}pos\n" + BODY.replace(",", mark)
    assert read(content, name) == [(text, "pos"), *ROWS]


def test_bare_quotes_in_a_tsv_do_not_swallow_rows(read, caplog):
    rows = [('"it starts here', "1"), ("and goes on", "0"), ('to end here"', "1")]
    content = "text\tlabel\n" + "".join(f"{t}\t{y}\n" for t, y in rows)
    assert read(content, "a.tsv") == rows
    assert "row 2 opens a quote" in caplog.text
    assert len(read(content, "a.tsv", format="csv")) == 1


def test_a_tsv_with_bare_quotes_keeps_those_around_a_whole_text(read):
    rows = [('he said "no" twice', "1"), ('"All of it."', "0")]
    assert read("text\tlabel\n" + "".join(f"{t}\t{y}\n" for t, y in rows), "a.tsv") == rows


@pytest.mark.parametrize("start", [CLEAN, BODY + "quite good,pos\n"])
def test_an_unquoted_comma_is_refused_by_row(read, start):
    with pytest.raises(DataError, match=r"data.csv, row 6 has 3 cells.*quotes"):
        read(start + "good, but long,pos\n")


def test_a_file_cut_inside_a_quote(read):
    with pytest.raises(DataError, match="row 6 opens a quote that is never closed"):
        read(CLEAN + '"good, but\nvery lo')


def test_two_separators_that_fit_are_a_question(read):
    content = "so very nice,joy|love\nso very bad,joy|love\nwell and good,joy|fear\n"
    with pytest.raises(DataError, match=r"pipe or the comma.*--delimiter"):
        read(content)
    assert read(content, delimiter=",")[0] == ("so very nice", "joy|love")


def test_semicolons_win_over_decimal_commas(read):
    content = "well, it is fine;3,5\nno, not at all;1,25\nyes, very good;4,75\n"
    assert read(content)[1] == ("no, not at all", "1,25")


@pytest.mark.parametrize("first", ["question", "NaN"])
def test_a_first_row_of_data_is_not_a_header(read, first):
    rest = "question" if first == "question" else "1"
    content = (
        f"how so,{first}\n" + f"tell me more about it,{rest}\nthat is all I have to say,0\n" * 3
    )
    assert read(content)[0] == ("how so", first)


def test_a_mistyped_number_does_not_make_a_header(read):
    content = "It is a fine film.,about 4\n" + "It is not a fine film.,1\n" * 3
    assert read(content)[0] == ("It is a fine film.", "about 4")


def test_a_title_without_a_header_is_answered_with_a_warning(texts, caplog):
    assert texts("My reviews\n" + BODY)[:2] == ["My reviews", "a fine film"]
    assert "row 1 has one cell" in caplog.text


def test_options_settle_header_and_delimiter(read):
    assert read(CLEAN, header=False, text_columns=(1,), label_column="2")[0] == ("text", "label")
    assert read(BODY, header=True, text_columns=(1,), label_column=2) == ROWS[1:]
    assert read(CLEAN.replace(",", "^"), delimiter="^") == ROWS


def test_rows_are_numbered_as_in_an_editor(save, caplog):
    content = 'Title\ntext,label\n"two\nlines",a\n,b\n\nno label,\nlast one,b\n'
    dataset = read_labelled(save(content))
    assert [example.row for example in dataset.examples] == [3, 8]
    assert dataset.skipped == {"no text": [5], "no label": [7]}
    assert "skipped 1 row with no label: row 7" in caplog.text
    assert dataset.summary == (
        "data.csv: 2 rows of csv (utf-8, header in row 2); text from 'text', label from 'label'"
    )


def test_a_total_is_not_an_example(save):
    dataset = read_labelled(save("text,score\none,1.5\ntwo,2\nthree,3\nTotal,6.5\n"))
    assert dataset.skipped == {"a total": [5]}


@pytest.mark.parametrize(
    "lines",
    [
        ["good, but long", "bad, and short", "fine, I guess"],
        ["a fine film", "", "no, comment", "question,if I may", "it cost 1,000", '"so" it goes'],
        ["it cost 1,000", "about 2,500", "only 3,200"],
        ["很好,推荐", "太差,不要买", "一般,还可以"],
        ["[laughs] that was fun", "{sic} it was", "text"],
    ],
)
def test_plain_lines_stay_whole(texts, lines):
    assert texts("\n".join(lines) + "\n", "lines.txt") == lines


def test_a_csv_of_one_column(texts):
    assert texts('text\ngood, but long\n\n"a ""b"", c"\n') == ["good, but long", "", 'a "b", c']
    assert texts("文本\n很好,推荐\n太差,别买\n") == ["很好,推荐", "太差,别买"]
    assert texts("Feedback text\nfine\n") == ["fine"]
    assert texts("no\ngood, but long\nfine\n") == ["no", "good, but long", "fine"]


def test_a_fence_and_the_padding_under_a_table_are_not_answered(texts, caplog):
    content = "```\nid,text\n1,fine\n,\n3,dull\n,\n,\n```\n"
    assert texts(content) == ["fine", "", "dull"]
    assert "skipped 1 row with a code fence or a rule: row 8" in caplog.text


def test_inputs_keep_every_row_and_cell(save, caplog):
    with open_inputs(save("id,text,note\n007, fine ,x\n8,,y\n\n9,short\n")) as inputs:
        assert inputs.header == ("id", "text", "note")
        assert [(example.text, list(cells)) for example, cells in inputs] == [
            (" fine ", ["007", " fine ", "x"]),
            ("", ["8", "", "y"]),
            ("short", ["9", "short", ""]),
        ]
    assert "1 row with an empty text: row 3" in caplog.text


@pytest.mark.parametrize("content", ["", "text,label\n"])
def test_no_rows_are_no_answers_but_cannot_be_learnt(texts, read, content):
    assert texts(content) == []
    with pytest.raises(DataError, match="no rows"):
        read(content)


def test_mistaken_options_and_paths(save, tmp_path):
    with pytest.raises(DataError, match="No such file"):
        read_labelled(tmp_path / "absent.csv")
    for option in ("format", "encoding", "delimiter"):
        with pytest.raises(DataError, match=f"--{option}"):
            read_labelled(save(CLEAN), ReadOptions(**{option: "nonsense"}))
