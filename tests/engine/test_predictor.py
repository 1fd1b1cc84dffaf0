import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import count, islice

import numpy as np
import pytest
import tiny

import alberti
from alberti import machine

TEXTS, LABELS = map(list, zip(*tiny.reviews(150, seed=9), strict=True))


@pytest.fixture(scope="module")
def model(classifier):
    return alberti.load(classifier, threads=2)


def test_answers_come_in_input_order(model):
    assert [answer.label for answer in model.predict(TEXTS)] == LABELS
    assert model.logits(TEXTS).shape == (150, 2)


def test_edge_inputs(model):
    assert model.predict([]) == []
    assert model.logits([]).shape == (0, 2)
    assert len(model.predict(["", " ", "\ud83d", "\0"])) == 4
    assert model.predict("good film") == model.predict(["good film"])
    with pytest.raises(alberti.DataError, match="Input 2 is not text"):
        model.predict(["fine", None])


def test_top_k_and_abstaining(model):
    [answer] = model.predict(["a good film"], top_k=5)
    assert [entry.label for entry in answer.top] == ["pos", "neg"]
    assert sum(entry.score for entry in answer.top) == pytest.approx(1)
    assert model.predict(["a good film"], min_score=1)[0].to_dict() == {
        "label": None,
        "score": answer.score,
    }


def test_threads_share_one_predictor(model):
    parts = [TEXTS[start : start + 7] for start in range(140)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(model.logits, parts))
    for part, logits in zip(parts, found, strict=True):
        np.testing.assert_array_equal(logits, model.logits(part))


@pytest.mark.slow
def test_it_pickles_to_a_worker_process(model):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        np.testing.assert_array_equal(
            pool.submit(model.logits, TEXTS).result(), model.logits(TEXTS)
        )


def test_an_endless_source_is_read_only_a_little_ahead(model):
    numbers = count()
    assert len(list(islice(model.stream(f"film {n}" for n in numbers), 10))) == 10
    assert next(numbers) <= 2048


def test_long_texts_are_windowed_or_counted_as_cut(classifier, model, caplog):
    late = "the film " * 31 + "is awful and dull and bad " * 30
    assert model.predict([late])[0].label == "neg"
    cut = alberti.load(classifier, truncate=True).logits([late, "good"])
    np.testing.assert_allclose(cut[:1], model.logits(["the film " * 31]), atol=1e-5)
    assert "1 of 2 texts ran over 64 tokens and were truncated" in caplog.text


@pytest.mark.slow
def test_the_main_job_after_fit_imports_no_torch(classifier, reviews, tmp_path):
    code = """
import sys, alberti, alberti.cli.commands
model, data, output = sys.argv[1:]
alberti.quantize(model, data, output)
alberti.evaluate(output, data), alberti.bench(output, data, rows=5), alberti.info(output)
print({"torch", "transformers"} & set(sys.modules))
"""
    command = [sys.executable, "-c", code, classifier, reviews, tmp_path / "int8"]
    assert subprocess.check_output(command).strip() == b"set()"


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "350000 100000"}, 3),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_follow_the_containers_quota(tmp_path, monkeypatch, files, cores):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    assert machine.cpu_count() == cores
