"""Any table reads back whole, and any bytes give examples or our own error."""

import contextlib
import csv
import gzip
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from alberti.data import open_inputs, read_labelled, write_rows
from alberti.errors import DataError

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)

TEXTS = st.text("ab 01,;|\t\"'\\\r\n[{=é好😀\u2028", min_size=1).map(str.strip).filter(bool)
TABLES = st.lists(st.tuples(TEXTS, st.sampled_from(["pos", "NA", "007", "-1"])), min_size=1)
PIECES = [
    *(bytes([byte]) for byte in b',;|\t\n\r"\\[]{}: 01a\0\xff\xe9'),
    *(b"text", b"label", b'"text":', b'"label":', b"sep=", b"__label__", b"null", b"1.5"),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"\x1f\x8b", b"PK\x03\x04", b"PAR1", "好".encode()),
]
BYTES = st.binary() | st.lists(st.sampled_from(PIECES), min_size=5).map(b"".join)
KEYS = st.sampled_from(["text", "label", "data", "columns", "0", ""])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)


def survives(path):
    with contextlib.suppress(DataError):
        assert all(example.text and example.label for example in read_labelled(path).examples)
    with contextlib.suppress(DataError), open_inputs(path) as inputs:
        for example, cells in inputs:
            assert len(cells) == len(inputs.header)
            example.text.encode()


@pytest.mark.slow
@seeded
@given(
    rows=TABLES,
    separator=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from(["", "My reviews"]),
    step=st.sampled_from([1, -1]),
    packed=st.booleans(),
)
def test_any_dialect_reads_back(read, rows, separator, quoting, end, encoding, title, step, packed):
    lines = [title] if title else []
    for row in [("text", "label"), *rows]:
        line = io.StringIO()
        csv.writer(line, delimiter=separator, quoting=quoting).writerow(row[::step])
        lines.append(line.getvalue().removesuffix("\r\n"))
    content = end.join([*lines, ""]).encode(encoding)
    # A cell with both a tab and a line break can look just like two rows with bare quotes.
    ambiguous = any("\t" in text and {"\r", "\n"} & set(text) for text, _ in rows)
    form = "csv" if separator == "\t" and ambiguous else None
    assert read(gzip.compress(content) if packed else content, "data", format=form) == rows


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".xlsx", ".parquet"])
@settings(seeded, max_examples=25)
@given(rows=TABLES)
def test_any_format_reads_back(tmp_path, suffix, rows):
    path = tmp_path / f"data{suffix}"
    write_rows(path, ["text", "label"], rows)
    assert [(example.text, example.label) for example in read_labelled(path).examples] == rows


@pytest.mark.slow
@settings(seeded, max_examples=400)
@given(content=BYTES, name=st.sampled_from(["a", "a.csv", "a.tsv", "a.json", "a.jsonl"]))
def test_any_bytes(save, content, name):
    survives(save(content, name))


@pytest.mark.slow
@seeded
@given(values=st.lists(JSON, max_size=3), name=st.sampled_from(["a.json", "a.jsonl"]))
def test_any_json(save, values, name):
    survives(save("\n".join(map(json.dumps, values)), name))


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
@settings(seeded, max_examples=50)
@given(place=st.floats(0, 0.999), byte=st.integers(0, 255))
def test_any_damage(tmp_path, save, suffix, place, byte):
    path = tmp_path / f"sound{suffix}"
    if not path.exists():
        write_rows(path, ["text", "label"], [["a fine film", "pos"]])
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] = byte
    survives(save(bytes(content), f"damaged{suffix}"))
