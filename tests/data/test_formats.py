"""Formats other than CSV, Python's objects, and pipes."""

import gzip
import io
import json
import os
import sys

import pytest
import xlsxwriter

from alberti.data import Example, Expected, ReadOptions, open_inputs, read_labelled
from alberti.data.formats import streams
from alberti.errors import DataError

ROWS = [("a fine film", "1"), ("NA", "0"), ("far too long", "0")]
COLUMNS = {"text": [text for text, _ in ROWS], "label": [1, 0, 0]}
RECORDS = [{"text": text, "label": int(label)} for text, label in ROWS]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def rows_of(source, **options):
    return [(e.text, e.label) for e in read_labelled(source, ReadOptions(**options)).examples]


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for title, (top, left, rows) in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows, top):
                sheet.write_row(number, left, row)
    return file.getvalue()


SHEET = [("text", "label"), *zip(*COLUMNS.values(), strict=True)]
FILES = {
    "JSON Lines": JSON_LINES,
    "gzip in two parts": gzip.compress(JSON_LINES[:9].encode())
    + gzip.compress(JSON_LINES[9:].encode()),
    "an array": json.dumps(RECORDS),
    "an indented array": json.dumps(RECORDS, indent=2),
    "an array of arrays": json.dumps(ROWS),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "a wrapper": json.dumps({"version": "1", "data": RECORDS}),
    "columns": json.dumps(COLUMNS),
    "pandas' columns": json.dumps(
        {name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}
    ),
    "pandas' split": json.dumps({"columns": list(COLUMNS), "data": ROWS}),
    "fastText": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "xlsx": workbook(Data=(0, 0, SHEET)),
    "xlsx with notes": workbook(Notes=(0, 0, [["Read me"]]), Data=(2, 1, [["Title"], [], *SHEET])),
}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_formats_are_found_by_content(read, monkeypatch, content):
    assert read(content, "data") == ROWS
    data = content if isinstance(content, bytes) else content.encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert rows_of("-") == ROWS


def test_parquet(tmp_path):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table(COLUMNS), tmp_path / "a.parquet")
    assert rows_of(tmp_path / "a.parquet") == ROWS


def test_sheets(save):
    path = save(workbook(train=(0, 0, SHEET), test=(2, 1, SHEET[:2])), "a.xlsx")
    with pytest.raises(DataError, match=r"'train', 'test'.*--sheet"):
        read_labelled(path)
    options = ReadOptions(sheet="Test", text_columns=(2,))
    assert read_labelled(path, options).examples == [Example("a fine film", label="1", row=4)]


def test_numbers_and_nan_survive_the_end_of_a_block(texts, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK", 3)
    monkeypatch.setattr(streams, "HEAD", 9)
    assert texts('["a fine film", 1234567, NaN]', "a.json") == ["a fine film", "1234567", ""]


def test_a_json_array_across_many_blocks(read, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK", 7)
    monkeypatch.setattr(streams, "HEAD", 30)
    assert read(json.dumps(RECORDS * 5, indent=1), "a.json") == ROWS * 5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", JSON_LINES + '{"text": "cut', "a.jsonl, line 4 is not valid JSON"),
        ("a.json", json.dumps(RECORDS, indent=1)[:-2], "a.json, line 13 is not valid JSON"),
        ("a.jsonl", JSON_LINES + "[1]\n", "row 4 is unlike row 1"),
        ("a.gz", gzip.compress(JSON_LINES.encode())[:-9], "unfinished gzip"),
        ("a.xlsx", FILES["xlsx"][:-99], "damaged"),
        ("a.parquet", b"PAR1 and no more", "damaged"),
        ("a.png", bytes(range(256)), "not text|--encoding"),
    ],
    ids=range(7),
)
def test_damage_is_named(read, name, content, message):
    with pytest.raises(DataError, match=message):
        read(content, name)


def test_a_folder_for_each_label(save, tmp_path):
    save("a fine film", "set/pos/1.txt")
    save(b"it cost \xa35", "set/neg/1.txt")
    save("about these", "set/README")
    save(b"\0\1", "set/pos/.DS_Store")
    assert rows_of(tmp_path / "set") == [("it cost £5", "neg"), ("a fine film", "pos")]
    with pytest.raises(DataError, match="folders inside folders"):
        read_labelled(tmp_path)


def test_python_objects():
    import pandas
    import polars
    import pyarrow

    examples = [Example(text, label=label) for text, label in ROWS]
    frames = [make(COLUMNS) for make in (pandas.DataFrame, polars.DataFrame, pyarrow.table)]
    for source in (ROWS, iter(ROWS), RECORDS, COLUMNS, examples, pandas.DataFrame(ROWS), *frames):
        assert rows_of(source) == ROWS
    gaps = pandas.DataFrame({"text": ["one", None, "three"], "label": [1, 0, None]})
    for frame in (gaps, gaps.convert_dtypes()):
        assert read_labelled(frame).skipped == {"no text": [2], "no label": [3]}
        assert rows_of(frame) == [("one", "1")]


def test_a_hugging_face_data_set_gives_the_names_of_its_classes():
    import datasets

    data = datasets.Dataset.from_dict(COLUMNS)
    assert rows_of(data) == ROWS
    named = data.cast_column("label", datasets.ClassLabel(names=["bad", "good"]))
    assert [label for _, label in rows_of(named)] == ["good", "bad", "bad"]
    with pytest.raises(DataError, match="splits"):
        read_labelled(datasets.DatasetDict(train=data))


def test_tuples_and_texts():
    assert read_labelled([("a", "b", 1)]).examples == [Example("a", "b", "1", 1)]
    with open_inputs([("a", "b")], expected=Expected(texts=2)) as inputs:
        assert [example for example, _ in inputs] == [Example("a", "b", row=1)]
    with open_inputs(["text", "", None, "7"]) as inputs:
        assert [example.text for example, _ in inputs] == ["text", "", "", "7"]
    with pytest.raises(DataError, match="row 2"):
        read_labelled([("a", 1), ("a", "b", 1)])


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot wait on a pipe")
@pytest.mark.parametrize("start", ["first\n", "id,text\n1,first\n", '{"text": "first"}\n'])
def test_a_live_pipe_is_answered_before_it_ends(monkeypatch, start):
    monkeypatch.setattr(streams, "PAUSE", 0.01)
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        pipe.write(start.encode())
        with open_inputs("-") as inputs:
            rows = iter(inputs)
            assert next(rows)[0].text == "first"
            pipe.write(start.splitlines(keepends=True)[-1].replace("first", "second").encode())
            assert next(rows)[0].text == "second"


def test_a_larger_sheet_that_is_left_out_is_named(save, caplog):
    raw = [(f"the remark number {n}", n % 2) for n in range(60)]
    path = save(workbook(coded=(0, 0, SHEET + SHEET[1:] * 9), raw=(0, 0, raw)), "a.xlsx")
    assert rows_of(path) == ROWS * 10
    assert "left out the larger sheet 'raw'. To read it, give --sheet" in caplog.text
    assert len(rows_of(path, sheet="raw")) == 60
