"""Arrow batches in and out, against the answers of `predict`."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import toy
from native.tasks import loaded, saved

import alberti
from alberti import checkpoint
from alberti.errors import DataError
from alberti.publishing import save_model

TEXTS = ["a good film", None, " \t", "dull", "好 film"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return loaded(saved("exits", tmp_path_factory.mktemp("arrow")))


def answers_in(batch, first):
    return batch.select(range(first, batch.num_columns)).to_pylist()


def as_dicts(answers):
    return [answer.to_dict() for answer in answers]


@pytest.mark.parametrize("task", sorted(alberti.tasks.TASKS.keys() - {"classify"}))
def test_every_task_has_one_schema_with_rows_or_without(task, tuned):
    model = alberti.load(tuned(task).output, threads=1)
    rows = alberti.inspect_rows(toy.rows(task, 6), task=task)
    rows = [{key: row[key] for key in ("text", "pair", "options") if key in row} for row in rows]
    batch = pa.RecordBatch.from_pylist(rows)
    names = [name for name in ("text", "pair") if name in rows[0] and task != "choice"]
    explains = task in ("multilabel", "regress", "choice")
    for options in ({}, {"top_k": 2, "explain": explains}):
        found = model.predict_arrow(batch, names, **options)
        wanted = as_dicts(alberti.predict(model, batch, **options))
        assert [[*row.values()] for row in answers_in(found, len(rows[0]))] == [
            [*row.values()] for row in wanted
        ]
        assert found.schema == model.predict_arrow(batch[:0], names, **options).schema


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary("int8", "string")]
)
def test_columns_pass_through_and_a_null_is_an_empty_text(kind, model, caplog):
    columns = {"label": pa.array(range(5), "uint8"), "text": pa.array(TEXTS).cast(kind)}
    batch = pa.record_batch(columns, metadata={"from": "the shop"})
    found = model.predict_arrow(batch)
    assert found.select([*columns]).equals(batch, check_metadata=True)
    wanted = model.predict([(text or "").strip() for text in TEXTS])
    assert found["predicted_score"].to_pylist() == [answer.score for answer in wanted]
    assert "2 rows with an empty text: rows 2, 3" in caplog.text
    table = pa.Table.from_batches([batch, batch])
    assert model.predict_arrow(table) == pa.Table.from_batches([found, found])


def test_slices_of_chunks_with_dictionaries_of_views(model):
    """That is how polars holds its categories."""
    views, places = pa.array(TEXTS, pa.string_view()), pa.array([4, 0, None, 3], "uint32")
    chunk = pa.DictionaryArray.from_arrays(places, views)
    table = pa.table({"text": pa.chunked_array([chunk, chunk[:0], chunk])}).slice(3, 4)
    wanted = model.predict(["dull", "好 film", "a good film", ""])
    assert answers_in(model.predict_arrow(table), 1) == as_dicts(wanted)


def test_texts_that_are_not_plain_strings_are_read_as_in_a_file(model):
    wanted = as_dicts(model.predict(["a film", "1999"]))
    words = [["a", "film"], ["1999"]]
    for column, name in [
        (words, "x"),
        (['["a", "film"]', '["1999"]'], "x"),
        ([b"a film", b"1999"], "x"),
        ([{"body": "a film"}, {"body": "1999"}], "x.body"),
    ]:
        assert answers_in(model.predict_arrow(pa.record_batch({"x": column}), name), 1) == wanted


def test_a_saved_threshold_gives_null_labels(model, tmp_path):
    texts = [text for text, _ in tiny.reviews(40)]
    least = float(np.median([answer.score for answer in model.predict(texts)]))
    stored = checkpoint.read(model.folder)
    save_model(replace(stored, task=stored.task | {"min_score": least}), tmp_path / "m")
    careful, batch = loaded(tmp_path / "m"), pa.record_batch({"text": texts})
    found = careful.predict_arrow(batch)
    assert 0 < found["label"].null_count < len(texts)
    assert answers_in(found, 1) == as_dicts(careful.predict(texts))
    assert careful.predict_arrow(batch, min_score=0)["label"].null_count == 0


def test_a_file_gets_the_notes_and_the_limit_of_any_other(model, tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "alberti")
    source, output = tmp_path / "in.parquet", tmp_path / "out.parquet"
    pq.write_table(pa.table({"text": ["øßø øøø ßßß"] * 20 + ["a " * 30]}), source)
    assert alberti.predict_to_file(model, source, output) == 21
    assert "unknown to the model's vocabulary" in caplog.text
    assert "1 of 21 texts ran over 16 tokens" in caplog.text
    monkeypatch.setattr("alberti.engine.arrow.MAX_TEXT", 50)
    with pytest.raises(DataError, match="row 21 has a text over the limit"):
        alberti.predict_to_file(model, source, output)


def test_what_is_not_a_batch_of_inputs_is_refused(model):
    with pytest.raises(DataError, match="RecordBatch or Table, not a list"):
        model.predict_arrow(TEXTS)
    with pytest.raises(DataError, match="has no column 'body'"):
        model.predict_arrow(pa.record_batch({"text": TEXTS}), "body")
    with pytest.raises(DataError, match="UTF8"):
        model.predict_arrow(pa.record_batch({"text": pa.array([b"a \xff"]).view(pa.string())}))
