import gzip
import io
import subprocess
import sys
import tracemalloc
import zipfile
from collections import deque

import pytest
import xlsxwriter

from alberti.data import limits, open_inputs
from alberti.data.formats import streams
from alberti.errors import DataError


@pytest.mark.parametrize("size", [limits.MAX_TEXT + 1, limits.MAX_ROW + 1])
def test_a_text_past_the_limit(read, size):
    with pytest.raises(DataError, match=r"row 2 .* limit"):
        read("text,label\n" + "a" * size + ",pos\n")


@pytest.mark.parametrize("depth", [limits.MAX_NESTING, 100_000])
@pytest.mark.parametrize(("name", "form"), [("a.jsonl", "{}\n"), ("a.json", "[{}]")])
def test_nesting_past_the_limit(read, name, form, depth):
    record = '{"text": "a", "label": "b", "more": ' + "[" * depth + "]" * depth + "}"
    with pytest.raises(DataError, match="deeper than the limit of 100"):
        read(form.format(record), name)


def test_a_gzip_bomb_is_refused_before_any_row(save):
    with pytest.raises(DataError, match="200 times its size"):
        open_inputs(save(gzip.compress(b"a\n" * (1 << 20)) * 100, "a.gz")).__enter__()


def test_a_workbook_bomb(read, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 0)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * (1 << 20))
    with pytest.raises(DataError, match="200 times its size"):
        read(file.getvalue(), "a.xlsx")


def test_a_stray_cell_in_the_far_corner_of_a_sheet(read):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "text")
        sheet.write("XFD1048576", "stray")
    with pytest.raises(DataError, match="stray cell"):
        read(file.getvalue(), "a.xlsx")


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("a.csv", "id,text\n", '1,"{}"\n', ""),
        ("a.jsonl", "", '{{"text": "{}"}}\n', ""),
        ("a.json", "[", '{{"text": "{}"}},', '{"text": "last"}]'),
    ],
)
def test_memory_does_not_grow_with_the_file(save, monkeypatch, name, start, row, end):
    monkeypatch.setattr(streams, "CHUNK", 1 << 13)
    monkeypatch.setattr(streams, "HEAD", 1 << 13)

    def peak(count):
        path = save(start + row.format("some words " * 30) * count + end, name)
        tracemalloc.start()
        try:
            with open_inputs(path) as inputs:
                deque(inputs, maxlen=0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(6000) < 1.5 * peak(600)


def test_importing_loads_no_heavy_library():
    heavy = "{'pandas', 'pyarrow', 'xlsxwriter', 'python_calamine', 'chardet', 'torch'}"
    code = f"import sys, alberti.data; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
