"""A key of JSON, or of a dict, that first appears after the rows that guesses rest on."""

import gzip
import io
import itertools
import json
import sys

import pyarrow.parquet as pq
import pytest
import tiny

import alberti
from alberti.batches import json_lines
from alberti.data import read_labelled
from alberti.data.formats import jsons
from alberti.data.limits import SAMPLE

ROWS = [{"text": f"a fine film {n}"} for n in range(3 * SAMPLE)] + [{"text": "bad", "late": "kept"}]
SOURCES = ["file", "shards", "array", "lenient", "pipe", "piped array", "generator"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tiny.save(tmp_path_factory.mktemp("late") / "model", ["neg", "pos"])
    return alberti.load(folder, threads=1)


@pytest.fixture
def source(save, monkeypatch):
    def make(kind, rows=ROWS):
        lines = "\n".join(map(json.dumps, rows))
        content = (
            json.dumps(rows) if "array" in kind else "// a note\n" * (kind == "lenient") + lines
        )
        if "pipe" in kind:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
            return "-"
        if kind == "shards":
            return save(gzip.compress(content.encode()), "t/0.jsonl.gz").parent
        return iter(rows) if kind == "generator" else save(content, "a.jsonl")

    return make


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
@pytest.mark.parametrize("kind", SOURCES)
def test_it_reaches_the_file_of_answers(kind, suffix, source, model, tmp_path, caplog):
    output = tmp_path / f"out{suffix}"
    assert alberti.predict_to_file(model, source(kind), output) == len(ROWS)
    if suffix == ".parquet":
        assert pq.read_table(output, columns=["text", "late"]).to_pylist()[-1] == ROWS[-1]
    elif suffix == ".jsonl":
        assert json.loads(output.read_text().splitlines()[-1])["late"] == "kept"
    else:
        assert output.read_text().splitlines()[-1].startswith("bad,kept,")
    assert not caplog.messages


@pytest.mark.parametrize("kind", ["file", "pipe", "generator"])
def test_it_may_hold_the_labels(kind, source):
    rows = ROWS[:-1] + [{"text": text, "label": label} for text, label in tiny.reviews(8)]
    assert len(read_labelled(source(kind, rows)).examples) == 8


def test_suggest_keeps_it(source, tmp_path):
    rows = [{"text": "fine"}] * (SAMPLE + 1) + ROWS[-1:]
    alberti.suggest(source("pipe", rows), tmp_path / "round.csv", random=True)
    assert "bad,kept," in (tmp_path / "round.csv").read_text()


def test_a_value_that_cannot_be_pickled_is_kept_too(model, tmp_path):
    class Local:
        def __str__(self):
            return "kept"

    rows = iter([*ROWS[:SAMPLE], {"text": "bad", "late": Local()}, ROWS[0]])
    alberti.predict_to_file(model, rows, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[-2].startswith("bad,kept,")


def test_answers_alone_wait_for_nothing_and_warn_only_of_a_second_text(model, caplog):
    endless = itertools.chain(ROWS, [{"text": "a", "pair": "b"}] * 2, itertools.repeat(ROWS[0]))
    assert len([*itertools.islice(alberti.predict(model, endless), 2 * len(ROWS))]) == 2 * len(ROWS)
    [warning] = caplog.messages
    assert f"row {len(ROWS) + 1}: its second text is not read" in warning


def test_keys_are_found_in_one_pass_by_arrow_or_by_python(source, model, tmp_path, monkeypatch):
    def counted(module, name):
        calls, function = [], getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: calls.append(1) or function(*given))
        return calls

    lines, passes = counted(jsons, "parse_json"), counted(json_lines, "_blocks")
    folder = source("shards", ROWS * 2)
    alberti.predict_to_file(model, folder, tmp_path / "out.parquet")
    assert len(passes) == 2 and len(lines) < 2 * len(ROWS)
    lines.clear()
    alberti.predict_to_file(model, folder, tmp_path / "out.jsonl")
    assert len(passes) == 2 and len(lines) < 5 * len(ROWS)
