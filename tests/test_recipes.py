"""The recipes for large tables in examples/, each on the real engine that it is written for."""

import os
import pickle
import runpy
import shutil
import subprocess
import sys

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
from support import ROOT

import alberti

TEXTS = [text for text, _ in tiny.reviews(30)] + ["good,\nfine", "", "NA"]
# Every Python process runs this as it starts. To all but the first, the only weights on the disk
# are those that it has unpacked itself. It notes each model that it unpacks.
SITECUSTOMIZE = """
import os, sys
first, own = os.environ.setdefault("FIRST_PROCESS", str(os.getpid())), []
def watch(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".safetensors") and str(os.getpid()) != first:
        if os.path.dirname(arguments[0]) not in own:
            raise FileNotFoundError(arguments[0])
    if event == "tempfile.mkdtemp" and os.path.basename(arguments[0]).startswith("alberti-"):
        own.append(arguments[0])
        with open({log!r}, "a") as file:
            print(os.getpid(), file=file)
sys.addaudithook(watch)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("recipes") / "model", ["a", "b", "c"])


@pytest.fixture
def lake(tmp_path):
    columns = {"id": range(len(TEXTS)), "review": TEXTS, "day": [n % 6 for n in range(len(TEXTS))]}
    pq.write_to_dataset(pa.table(columns), tmp_path / "lake", ["day"])
    return tmp_path / "lake"


def run_on_two_workers(name, folder, table, tmp_path, **variables):
    """The workers cannot see the model's folder, and each must load the model once."""
    log, script = tmp_path / "loads.txt", ROOT / f"examples/score_with_{name}.py"
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE.format(log=str(log)))
    variables |= {"PYTHONPATH": str(tmp_path), "TMPDIR": str(tmp_path)}
    command = [sys.executable, script, folder, table, tmp_path / "answers", "--column", "review"]
    subprocess.run(command, check=True, timeout=300, env=os.environ | variables, cwd=tmp_path)
    loads = log.read_text().split()
    assert len(loads) == len(set(loads)) == 2
    return tmp_path / "answers"


def assert_answered(path, folder):
    found = pq.read_table(path).sort_by("id").to_pydict()
    wanted = alberti.load(folder).predict(TEXTS)
    assert [*found] == ["id", "review", "day", "label", "score"]
    assert (found["review"], found["day"][:7]) == (TEXTS, [0, 1, 2, 3, 4, 5, 0])
    assert found["label"] == [answer.label for answer in wanted]
    assert found["score"] == pytest.approx([answer.score for answer in wanted], abs=1e-5)


@pytest.mark.slow
def test_dask(folder, tmp_path):
    for number, part in enumerate([TEXTS[:10], TEXTS[10:20], [], TEXTS[20:]]):
        rows = [(text, "x") for text in part]
        tiny.write_csv(tmp_path / f"part-{number}.csv", rows, header=("review", "label"))
    answers = run_on_two_workers("dask", folder, tmp_path / "part-*.csv", tmp_path)
    found, wanted = pandas.read_parquet(answers), alberti.load(folder).predict(TEXTS)
    assert found["review"].tolist() == TEXTS
    assert found["predicted_label"].tolist() == [answer.label for answer in wanted]


@pytest.mark.spark
def test_spark(folder, lake, tmp_path):
    # Each file is a task, so a worker gets several.
    settings = "--conf spark.sql.files.maxPartitionBytes=1m pyspark-shell"
    variables = {"PYSPARK_SUBMIT_ARGS": settings, "SPARK_LOCAL_IP": "127.0.0.1"}
    answers = run_on_two_workers("spark", folder, lake, tmp_path, **variables)
    assert len([*answers.glob("part-*")]) == 6
    assert_answered(answers, folder)
    # What Spark wrote is read in its turn, and its note of the old columns is not passed on.
    assert alberti.predict_to_file(folder, answers, tmp_path / "again.parquet") == len(TEXTS)
    note = b"org.apache.spark.sql.parquet.row.metadata"
    assert note in pq.read_metadata(next(answers.glob("part-*"))).metadata
    assert note not in pq.read_metadata(tmp_path / "again.parquet").metadata


@pytest.mark.parametrize(("name", "pattern"), [("duckdb", "**/*.parquet"), ("polars", "")])
def test_one_process(name, pattern, folder, lake, tmp_path, monkeypatch):
    arguments = [folder, lake / pattern, tmp_path / "answers.parquet", "--column", "review"]
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(ROOT / f"examples/score_with_{name}.py"), run_name="__main__")
    assert_answered(tmp_path / "answers.parquet", folder)


def test_a_pickle_brings_the_model_and_is_loaded_once(folder, tmp_path, monkeypatch):
    model = alberti.load(shutil.copytree(folder, tmp_path / "model"), threads=1)
    sent, wanted = pickle.dumps(model), model.predict(TEXTS)
    tiny.save(tmp_path / "other", ["x", "y"])
    shutil.rmtree(tmp_path / "model")
    with pytest.raises(alberti.ModelError, match="is gone"):
        pickle.dumps(model)
    (tmp_path / "other").rename(tmp_path / "model")  # The worker has another model at that path.
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    received = pickle.loads(sent)
    assert (received.predict(TEXTS), received.threads) == (wanted, 1)
    assert pickle.loads(sent) is received
    assert pickle.loads(pickle.dumps(received)).predict(TEXTS) == wanted
    assert not any(scratch.iterdir())  # A worker that is killed leaves nothing behind.
    assert alberti.load(received.folder, threads=1).predict(TEXTS) == wanted
    assert pickle.loads(pickle.dumps(alberti.load(tmp_path / "model"))).labels == ("x", "y")
