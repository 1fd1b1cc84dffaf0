"""A folder or a glob of files as one table."""

import gc
import gzip
import json
import random
import re
import shutil
import tracemalloc
from collections import Counter

import datasets
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import tiny
from native.tasks import saved

import alberti
from alberti.checkpoint import ownership
from alberti.corpus.documents import corpus_files, documents
from alberti.data import Expected, ReadOptions, read_labelled
from alberti.data.formats.sources import open_table
from alberti.data.options import Request
from alberti.errors import DataError, UsageError

ROWS = tiny.reviews(24)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tiny.save(tmp_path_factory.mktemp("shards") / "model", ["neg", "pos"])
    return alberti.load(folder, threads=1)


def write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    if ".json" in path.name:
        lines = "".join(json.dumps(record) + "\n" for record in records).encode()
        path.write_bytes(gzip.compress(lines) if path.suffix == ".gz" else lines)
    elif path.suffix == ".csv":
        tiny.write_csv(path, [record.values() for record in records], header=records[0])
    elif path.suffix == ".feather":
        pyarrow.feather.write_feather(pa.Table.from_pylist(records), path)
    else:
        pq.write_table(pa.Table.from_pylist(records), path)


def records(rows=ROWS):
    return [{"text": text, "label": label} for text, label in rows]


def read(source):
    return [(example.text, example.label) for example in read_labelled(source).examples]


def advice(source):
    with pytest.raises(DataError) as refusal:
        read(source)
    return re.findall(r"'([^']*\*[^']*)'", str(refusal.value))[-1]


@pytest.mark.parametrize(
    "name",
    ["part.{}.parquet", "{}.jsonl", "p{}.json.gz", "{}.feather", "{}.csv", "00000{}_0"],
)
def test_a_folder_or_a_glob_is_one_table_in_the_order_of_its_numbers(name, save, tmp_path):
    for number in range(12):
        write(tmp_path / "t" / name.format(number), records(ROWS[2 * number : 2 * number + 2]))
    for litter in ("_SUCCESS", ".part.0.crc", "_committed_12", "_temporary/0/x", "README.md"):
        save(b"crc\0\0\xff", f"t/{litter}")
    assert read(tmp_path / "t") == read(tmp_path / "t/*") == read(f"{tmp_path}/**/*") == ROWS
    assert [e.row for e in read_labelled(tmp_path / "t").examples][-1] >= len(ROWS)
    assert read(tmp_path / "t" / name.format("1?")) == ROWS[20:]


@pytest.mark.parametrize("suffix", [".parquet", ".json"])
def test_partitions_are_columns(suffix, model, tmp_path):
    places = ["label=a%2Fb/year=9/zip=007", "label=c/year=10/zip=__HIVE_DEFAULT_PARTITION__"]
    for place, (text, _) in zip(places, ROWS, strict=False):
        write(tmp_path / "t" / place / f"part-0{suffix}", [{"text": text}])
    assert read(tmp_path / "t") == [(ROWS[0][0], "a/b"), (ROWS[1][0], "c")]
    assert read(tmp_path / "t/*/year=10") == [(ROWS[1][0], "c")]
    alberti.predict_to_file(model, tmp_path / "t", tmp_path / "out.parquet")
    found = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert [*found] == ["text", "label", "year", "zip", "predicted_label", "predicted_score"]
    assert (found["year"], found["zip"]) == ([9, 10], ["007", None])


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl"])
def test_no_column_or_value_of_a_later_file_is_lost(suffix, model, save, tmp_path):
    when = "2020-01-01T10:00:00+02:00"
    write(tmp_path / f"t/0{suffix}", [])
    write(tmp_path / f"t/1{suffix}", [{"text": "a good film", "n": 1, "note": None}])
    write(tmp_path / f"t/2{suffix}", [{"when": when, "note": "x", "n": 0.5, "text": "a dull one"}])
    for _ in range(2):
        alberti.predict_to_file(model, tmp_path / "t", tmp_path / "out.parquet")
        found = pq.read_table(tmp_path / "out.parquet").to_pydict()
        assert found["score"] == pytest.approx([a.score for a in model.predict(found["text"])])
        assert (found["when"][:2], found["note"][:2]) == ([None, when], [None, "x"])
        assert found["n"][:2] in ([1, 0.5], ["1", "0.5"])
        write(tmp_path / f"t/3{suffix}", [{"text": "fine", "n": "many"}])
    assert found["n"] == ["1", "0.5", "many"]


def test_what_datasets_saves(model, tmp_path):
    data = datasets.Dataset.from_list(records()).class_encode_column("label")
    datasets.DatasetDict(train=data, test=data.select([0])).save_to_disk(
        tmp_path / "d", num_shards={"train": 3, "test": 1}
    )
    datasets.load_from_disk(tmp_path / "d/train").map(lambda row: {"n": 1})  # It leaves a cache.
    assert read(tmp_path / "d/train") == read(advice(tmp_path / "d")) == ROWS
    assert read(tmp_path / "d/test/data-00000-of-00001.arrow") == ROWS[:1]
    alberti.predict_to_file(model, tmp_path / "d/train", tmp_path / "out.parquet")
    again = datasets.Dataset.from_parquet(str(tmp_path / "out.parquet"), cache_dir=tmp_path / "c")
    assert again.select_columns(data.column_names).to_list() == data.to_list()
    assert again.features["label"] == data.features["label"]
    corpus = documents(corpus_files([tmp_path / "d/train"]), ReadOptions())
    assert [*corpus] == [[text] for text, _ in ROWS]


@pytest.mark.parametrize(
    ("wanted", "other"),
    [
        ("data/train-00000-of-00001.parquet", "data/test-00000-of-00001.parquet"),
        ("sst_train.jsonl", "sst_dev.jsonl"),
        ("day=1/split=train/a.parquet", "day=1/split=test/a.parquet"),
        ("a.csv", "a.parquet"),
    ],
)
def test_splits_and_copies_are_not_joined_and_the_advice_works(wanted, other, tmp_path):
    write(tmp_path / wanted, records())
    write(tmp_path / other, records(ROWS[:3]))
    assert read(advice(tmp_path)) == ROWS


def test_unrelated_tables_are_joined_only_by_a_glob(tmp_path):
    write(tmp_path / "a.jsonl", [record | {"id": 1} for record in records(ROWS[:9])])
    write(tmp_path / "b.jsonl", [record | {"key": 1} for record in records(ROWS[9:])])
    assert read(advice(tmp_path)) == ROWS


def test_files_that_number_their_classes_differently_are_refused(tmp_path):
    for number, names in enumerate((["neg", "pos"], ["pos", "neg"])):
        data = datasets.Dataset.from_dict({"text": ["a good film"], "label": [0]})
        data.cast_column("label", datasets.ClassLabel(names=names)).to_parquet(
            tmp_path / f"{number}.parquet"
        )
    with pytest.raises(DataError, match="differ in their classes"):
        read(tmp_path)


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_a_table_whose_files_may_hold_deleted_rows_is_refused(log, save, tmp_path):
    write(tmp_path / "data/part-0.parquet", records())
    save("{}", log)
    with pytest.raises(DataError, match="deleted rows"):
        read(tmp_path)


@pytest.mark.parametrize("suffix", [".parquet", ".feather"])
def test_a_damaged_file_is_named_and_nothing_is_written(suffix, model, tmp_path):
    for day in (1, 2):
        write(path := tmp_path / f"t/day={day}/a{suffix}", records())
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(DataError, match=f"day=2.a{suffix} is a damaged"):
        alberti.predict_to_file(model, tmp_path / "t", tmp_path / "out.parquet")
    assert [path.name for path in tmp_path.iterdir()] == ["t"]


def test_no_file_of_the_table_is_overwritten(model, tmp_path):
    write(path := tmp_path / "t/a.parquet", records())
    write(tmp_path / "t/_temporary/b.parquet", records())
    for source in (tmp_path / "t", tmp_path / "t/*.parquet"):
        with pytest.raises(UsageError, match="is the input file"):
            alberti.predict_to_file(model, source, path)


def test_no_output_joins_the_table_that_it_answers(model, tmp_path):
    write(tmp_path / "t/day=1/a.parquet", records())
    for source, output in [("t", "t/o.csv"), ("t/*/*", "t/x/o.csv")]:
        with pytest.raises(UsageError, match="would become a part of the table"):
            alberti.predict_to_file(model, tmp_path / source, tmp_path / output)
    with pytest.raises(UsageError, match="would become a part of the table"):
        alberti.predict_to_file(model, tmp_path / "**/*.parquet", tmp_path / "o.parquet")
    for source, output in [("t", "t/_o.parquet"), ("t/*/*.parquet", "t/o.parquet")]:
        assert alberti.predict_to_file(model, tmp_path / source, tmp_path / output) == len(ROWS)


def test_a_label_in_a_partition_is_no_split(tmp_path):
    names = {"pos": "train_ticket", "neg": "test_result"}
    for label, name in names.items():
        texts = [{"text": text} for text, own in tiny.reviews(80) if own == label]
        write(tmp_path / f"t/label={name}/part-0.parquet", texts)
    wanted = [(text, names[label]) for text, label in tiny.reviews(80)]
    assert sorted(read(tmp_path / "t")) == sorted(wanted)


def test_a_quoted_glob_may_begin_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path / "t/a.jsonl", records())
    assert read("~/t/*.jsonl") == ROWS


def test_a_name_with_brackets_is_no_glob_and_one_without_a_match_is_refused(tmp_path):
    write(tmp_path / "[old]/a[1].jsonl", records())
    assert read(tmp_path / "[old]/a[1].jsonl") == read(tmp_path / "[old]/*.jsonl") == ROWS
    with pytest.raises(DataError, match="No file of data matches"):
        read(tmp_path / "*.parquet")


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".parquet", ".jsonl"])
def test_a_file_that_has_been_read_is_not_kept_in_memory(suffix, tmp_path, request):
    """Batches make few Python objects, so the collector of cycles may not run for long."""
    noise = random.Random(0).randbytes(600_000).hex()
    for number in range(20):
        write(tmp_path / f"{number}{suffix}", [{"text": "a film", "noise": noise}] * 2)
    request.addfinalizer(gc.enable)
    request.addfinalizer(tracemalloc.stop)
    gc.disable()
    tracemalloc.start()
    with open_table(tmp_path, Request(ReadOptions(), Expected(), labelled=False)) as table:
        assert sum(1 for _ in table.rows) == 40
        assert tracemalloc.get_traced_memory()[0] < 8 << 20


def test_a_partition_that_is_a_link_is_read(tmp_path):
    records = [{"text": text, "label": label} for text, label in ROWS]
    write(tmp_path / "lake/day=1/part-0.parquet", records[:10])
    write(tmp_path / "archive/part-0.parquet", records[10:])
    (tmp_path / "lake/day=2").symlink_to(tmp_path / "archive")
    assert [row.text for row in read_labelled(tmp_path / "lake").examples] == [*dict(ROWS)]


def answered(model, source, output):
    alberti.predict_to_file(model, source, output)
    return pq.read_table(output)


@pytest.mark.parametrize("engine", ["native", "onnx"])
def test_json_lines_go_as_batches_and_keep_every_key(engine, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("alberti.batches.json_lines.BLOCK_BYTES", 4000)
    monkeypatch.setattr("alberti.data.read.Inputs.__iter__", None)
    model = alberti.load(saved("classes", tmp_path), threads=1, engine=engine)
    texts = [text for text, _ in ROWS] * 25
    first = [{"text": text, "id": 2**60 + n, "n": n, "meta": None} for n, text in enumerate(texts)]
    first[-1] |= {"n": 0.5, "late": "2020-01-01", "meta": {"seen": ["2020-01-01T10:00:00Z"]}}
    second = [{"id": "a7", "meta": {"by": "x"}, "text": "1999-01-01"}, {"id": "a8", "other": True}]
    write(tmp_path / "t/day=1/part-0.jsonl.gz", first)
    write(tmp_path / "t/day=2/part-1.jsonl", second)
    found = answered(model, tmp_path / "t", tmp_path / "out.parquet").to_pydict()
    wanted = model.predict([*texts, "1999-01-01", ""])
    assert found["score"] == pytest.approx([answer.score for answer in wanted], abs=1e-5)
    assert found["id"] == [str(row["id"]) for row in first + second]
    for key in ("text", "n", "late", "other"):
        assert found[key] == [row.get(key) for row in first + second]
    assert found["meta"][-3:-1] == [first[-1]["meta"] | {"by": None}, {"seen": None, "by": "x"}]
    assert found["day"][-3:] == [1, 2, 2]
    assert caplog.messages == ["t: 1 row with an empty text: row 602."]


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ('{"text": "fine", "note": 18446744073709551615}', "18446744073709551615"),
        ('{"text": "fine", "note": [1, "a"]},', '[1, "a"]'),
        ('{"text": "fine", "note": {}}', "{}"),
        ('{"text": "fine", "note": NaN}', None),
        ('{"text": ["fine"], "note": "a"}', "a"),
    ],
)
def test_json_that_arrow_would_alter_is_read_by_rows(line, note, model, save, tmp_path):
    write(tmp_path / "t/0.jsonl", [{"text": "a good film", "note": None}])
    save(line, "t/1.jsonl")
    found = answered(model, tmp_path / "t", tmp_path / "out.parquet").to_pydict()
    assert found["note"] == [None, note]
    assert found["score"] == pytest.approx(
        [a.score for a in model.predict(["a good film", "fine"])]
    )


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ('{"text": "a', "a.jsonl, line 601 is not valid JSON"),
        ('{"text": {"body": "a"}}', "row 601: 'text' holds .* which is not a text"),
        ("[1]", "row 601 is unlike row 1"),
        pytest.param('{"a":' * 200 + "1" + "}" * 200, "nests deeper", id="deep"),
    ],
)
def test_a_bad_line_of_json_is_named(line, error, model, save, tmp_path):
    save('{"text": "a good film"}\n' * 600 + line, "a.jsonl")
    with pytest.raises(DataError, match=error):
        alberti.predict_to_file(model, tmp_path / "a.jsonl", tmp_path / "out.parquet")
    assert not (tmp_path / "out.parquet").exists()


def test_a_column_of_several_types_leaves_the_others_theirs(model, tmp_path):
    (tmp_path / "t").mkdir()
    for number, own in enumerate([2**60, "a", 0.5]):
        table = pa.table({"text": ["fine"], "id": [own], "size": pa.array([3], "uint8")})
        pq.write_table(table, tmp_path / f"t/{number}.parquet")
    found = answered(model, tmp_path / "t", tmp_path / "out.parquet")
    assert (found["id"].to_pylist(), found["size"].type) == ([str(2**60), "a", "0.5"], pa.uint8())
    with pytest.raises(DataError, match=r"'id' holds both int64 and double.* \.jsonl"):
        alberti.predict_to_file(model, tmp_path / "t/[02].*", tmp_path / "out.parquet")
    alberti.predict_to_file(model, tmp_path / "t/[02].*", tmp_path / "out.jsonl")
    assert str(2**60) in (tmp_path / "out.jsonl").read_text()


@pytest.mark.parametrize("output", ["model", "day=1", "."])
def test_our_own_output_is_no_data(output, tmp_path, caplog):
    write(tmp_path / "lake/day=1/0.jsonl", records())
    made, folder = tiny.save(tmp_path / "made", ["neg", "pos"]), tmp_path / "lake" / output
    shutil.copytree(made, folder, dirs_exist_ok=True)
    write(folder / "training/log.jsonl", [{"step": 1}])
    ownership.record_logs(folder / "training", ["log.jsonl"])
    assert read(tmp_path / "lake") == read(tmp_path / "lake/**/*.jsonl") == ROWS
    assert not caplog.messages


def test_a_model_among_folders_of_texts_is_no_label(save, tmp_path):
    for number, (text, label) in enumerate(ROWS):
        save(text, f"texts/_{label}/{number}.txt" if label == "neg" else f"texts/pos/{number}.txt")
    write(tmp_path / "texts/index.csv", records())
    tiny.save(tmp_path / "texts/model", ["neg", "pos"])
    assert Counter(label for _, label in read(tmp_path / "texts")) == {"_neg": 12, "pos": 12}


def test_a_folder_of_notes_does_not_hide_the_table(save, tmp_path, caplog):
    write(tmp_path / "t/0.parquet", records(ROWS[:9]))
    write(tmp_path / "t/1.parquet", records(ROWS[9:]))
    save("Exported in May.", "t/notes/origin.txt")
    assert read(tmp_path / "t") == ROWS
    assert "left out 1" in caplog.text


def test_a_table_about_licences_is_no_notice(save, tmp_path):
    write(tmp_path / "t/fines.jsonl", records(ROWS[:9]))
    write(tmp_path / "t/licences.jsonl", records(ROWS[9:]))
    save("All rights reserved.", "t/LICENSE")
    assert read(tmp_path / "t") == ROWS
