"""Parquet and xlsx through `predict`, and what Hugging Face notes in a Parquet file."""

import datetime as dt
import decimal
import subprocess
import sys

import datasets
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import toy
import xlsxwriter
from python_calamine import CalamineWorkbook

import alberti
from alberti.data import Expected, ReadOptions, read_labelled
from alberti.data.formats.sources import open_table
from alberti.data.options import Request

NANOS = 1_700_000_000_123_456_789
COLUMNS = {
    " text ": pa.array(["a good film", "a dull plot"], pa.large_string()),
    "id": pa.array([2**64 - 1, 1], pa.uint64()),
    "small": pa.array([1, None], pa.int8()),
    "single": pa.array([0.1, None], pa.float32()),
    "when": pa.array([NANOS, None], pa.timestamp("ns", "Europe/Paris")),
    "at": pa.array([3_600_000_000_001, 0], pa.time64("ns")),
    "took": pa.array([1_000_000_001, 0], pa.duration("ns")),
    "far": pa.array([4_000_000, 0], pa.date32()),
    "price": pa.array([decimal.Decimal("1.10"), None], pa.decimal128(12, 4)),
    "raw": pa.array([b"\xff\x00", b"ab"], pa.binary(2)),
    "size": pa.DictionaryArray.from_arrays(pa.array([2, 0], "int8"), [*"SML"], ordered=True),
    "empty": pa.array([None, None], pa.int32()),
    "pairs": pa.array([[("a", NANOS)], []], pa.map_(pa.string(), pa.timestamp("ns"))),
    "meta": pa.array([{"seen": [NANOS]}, None], pa.struct({"seen": pa.list_(pa.timestamp("ns"))})),
}


@pytest.fixture
def typed(tmp_path):
    table = pa.concat_tables([pa.table(COLUMNS, metadata={"from": "the shop"})] * 400)
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=300)
    return tmp_path / "in.parquet"


def test_parquet_columns_pass_through_as_they_are(classifier, typed, tmp_path, monkeypatch):
    monkeypatch.setattr("alberti.batches.parquet.GROUP_BYTES", 50_000)
    assert alberti.predict_to_file(classifier, typed, tmp_path / "out.parquet") == 800
    before, after = pq.read_table(typed), pq.read_table(tmp_path / "out.parquet")
    assert after.drop_columns(["label", "score"]).equals(before, check_metadata=True)
    assert after["label"].to_pylist() == ["pos", "neg"] * 400


def test_a_long_text_that_a_dictionary_repeats_is_refused_in_little_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("alberti.data.formats.parquet.FREE_REPETITION", 0)
    texts = pa.DictionaryArray.from_arrays([0] * 5000, ["a " * 100_000])
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet", store_schema=False)
    with open_table(tmp_path / "a.parquet", Request(ReadOptions(), Expected(), False)) as table:
        assert next(iter(table.arrow.batches)).nbytes < 2 << 20
        with pytest.raises(alberti.DataError, match="200 times its size"):
            list(table.rows)


def test_nanoseconds_are_read_without_pandas(classifier, typed, tmp_path):
    code = """
import sys
class Absent:
    def find_spec(self, name, *rest):
        if name == "pandas":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
import alberti
for name in sys.argv[3:]:
    alberti.predict_to_file(*sys.argv[1:3], name, threads=1)
"""
    outputs = [tmp_path / "out.csv", tmp_path / "out.parquet"]
    subprocess.run([sys.executable, "-c", code, classifier, typed, *outputs], check=True)
    assert outputs[0].read_text().splitlines()[1].count(":13:20.123456789") == 3
    assert pq.read_table(outputs[1])["when"].equals(pq.read_table(typed)["when"])


@pytest.mark.parametrize("from_file", [False, True])
def test_the_index_of_pandas_is_kept(classifier, tmp_path, from_file):
    frame = pd.DataFrame(
        {"text": ["a good film", "a dull plot"], "count": pd.array([1, None], "Int16")},
        index=pd.Index([70, 3], name="order"),
    )
    frame.to_parquet(tmp_path / "in.parquet")
    source = tmp_path / "in.parquet" if from_file else frame
    alberti.predict_to_file(classifier, source, tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet")[[*frame]], frame)


def test_frames_of_polars_and_of_mixed_objects_are_written(classifier, tmp_path):
    texts, path = ["a good film", "a dull plot"], tmp_path / "out.parquet"
    frame = pl.DataFrame({"text": texts, "n": pl.Series([1, 2], dtype=pl.UInt8)})
    alberti.predict_to_file(classifier, frame, path)
    assert pl.read_parquet(path).select(frame.columns).schema == frame.schema
    alberti.predict_to_file(classifier, pd.DataFrame({"text": texts, "n": [1, "a"]}), path)
    assert pq.read_table(path)["n"].to_pylist() == ["1", "a"]


@pytest.mark.parametrize("task", sorted(alberti.tasks.TASKS.keys() - {"classify"}))
def test_answers_have_the_same_types_whatever_they_hold(tuned, tmp_path, task):
    """Rows that are answered, rows that are all abstained from, and no rows."""
    frame = pd.DataFrame(alberti.inspect_rows(toy.rows(task, 8), task=task))
    frame = frame[[name for name in ("text", "pair", "options") if name in frame]]
    model, path, found = alberti.load(tuned(task).output), tmp_path / "out.parquet", []
    cases = [(frame, None), (frame, 1.0), (frame.to_dict("records"), 1.0), (frame[:0], None)]
    for rows, least in cases:
        assert alberti.predict_to_file(model, rows, path, top_k=2, min_score=least) == len(rows)
        found.append({f.name: f.type for f in pq.read_schema(path) if f.name not in frame})
    assert [*found[0].values()] == [*found[1].values()] == [*found[2].values()]
    assert (
        found[3] and found[3].items() <= found[0].items()
    )  # It cannot know of an embedder's pairs.
    assert "null" not in str(found)


def test_a_class_that_is_always_withheld_is_still_text(classifier, tmp_path):
    path = tmp_path / "out.parquet"
    alberti.predict_to_file(classifier, ["a film"], path, min_score=1.0, explain=True)
    table = pq.read_table(path)
    assert (table["label"].to_pylist(), table["label"].type) == ([None], pa.string())
    assert [word["text"] for word in table["explanation"].to_pylist()[0]] == ["a", "film"]


def test_a_worksheets_times_and_numbers_stay_so(classifier, tmp_path):
    cells = {
        "hh:mm:ss": dt.time(9, 30, 15),
        "[h]:mm:ss": dt.timedelta(hours=30, seconds=5),
        "yyyy-mm-dd hh:mm": dt.datetime(2024, 3, 1, 9, 30),
        "yyyy-mm-dd": dt.date(2024, 3, 1),
        "0.0": 1.5e20,
    }
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["text", *"abcde"])
        sheet.write_column(1, 0, ["a good film", "a dull plot"])
        for column, (form, value) in enumerate(cells.items(), 1):
            sheet.write(1, column, value, book.add_format({"num_format": form}))
    for name in ("out.xlsx", "out.parquet"):
        alberti.predict_to_file(classifier, tmp_path / "in.xlsx", tmp_path / name)
    book = CalamineWorkbook.from_path(tmp_path / "out.xlsx")
    assert book.get_sheet_by_index(0, load_merged_cells=False).to_python()[1][1:6] == [
        *cells.values()
    ]
    columns = pq.read_table(tmp_path / "out.parquet", columns=[*"abcde"]).to_pydict()
    assert [*columns.values()] == [[value, None] for value in cells.values()]


def with_classes(path, columns, **features):
    data = datasets.Dataset.from_dict(columns)
    for name, feature in features.items():
        data = data.cast_column(name, feature)
    data.to_parquet(path)
    return path


@pytest.fixture
def classes(tmp_path):
    texts, labels = zip(*tiny.reviews(20), strict=True)
    numbers = [-1, *(int(label == "neg") for label in labels[1:])]
    feature = datasets.ClassLabel(names=["pos", "neg"])
    return with_classes(tmp_path / "in.parquet", {"text": texts, "label": numbers}, label=feature)


def test_class_labels_give_their_names_and_minus_one_is_none(classes, classifier, tmp_path):
    dataset = read_labelled(classes)
    assert [(e.text, e.label) for e in dataset.examples] == tiny.reviews(20)[1:]
    assert dataset.skipped == {"no label": [1]}
    assert alberti.evaluate(classifier, classes)["accuracy"] > 0.9
    renamed = read_labelled(classes, ReadOptions(label_names=("up,down",)))
    assert {e.label for e in renamed.examples} == {"up", "down"}
    alberti.predict_to_file(classifier, classes, tmp_path / "out.parquet")
    again = datasets.Dataset.from_parquet(str(tmp_path / "out.parquet"), cache_dir=tmp_path)
    assert (again.features["label"].names, again[0]["label"]) == (["pos", "neg"], -1)


@pytest.mark.parametrize("labels", [["0", "1"], ["LABEL_0", "LABEL_1"]])
def test_a_model_that_was_trained_on_the_numbers_is_still_scored(classes, tmp_path, labels):
    found = alberti.evaluate(tiny.save(tmp_path / "m", labels), classes)
    assert [row["label"] for row in found["labels"]] == labels
    assert (found["examples"], found["skipped"]) == (19, 1)


def test_class_labels_of_tags_and_of_choices(tmp_path):
    tags = datasets.List(datasets.ClassLabel(names=["O", "B-PER", "I-PER"]))
    columns = {"tokens": [["mary", "lives"], ["in", "john"]], "ner_tags": [[1, 0], [0, 1]]}
    dataset = read_labelled(with_classes(tmp_path / "a.parquet", columns, ner_tags=tags))
    assert [e.spans for e in dataset.examples] == [((0, 4, "PER"),), ((3, 7, "PER"),)]
    columns = {"question": ["why", "how", "who"], "choice1": [*"abc"], "choice2": [*"def"]}
    answer = datasets.ClassLabel(names=["choice1", "choice2"])
    path = with_classes(tmp_path / "b.parquet", columns | {"label": [1, 0, -1]}, label=answer)
    assert [e.label for e in read_labelled(path).examples] == ["1", "0"]
