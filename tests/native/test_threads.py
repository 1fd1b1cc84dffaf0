"""An answer depends on nothing but its text, whoever else is using the engine."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from native.models import WIDE, in_int8, items
from waiting import wait_for

from alberti.engine.choice import KERNEL_VARIABLE, supported_kernels

# Two threads take whole texts of these, and five divide each product.
TEXTS = items(range(1, 30))
TASKS = Path("/proc/self/task")
NAME = "alberti-worker\n"


@pytest.fixture(scope="module")
def model():
    return in_int8(replace(WIDE, exits=True))


def answers(network, texts=TEXTS):
    return np.concatenate(network.outputs(texts))


@pytest.mark.parametrize("kernel", supported_kernels())
@pytest.mark.parametrize("changes", [{}, {"keep": 0.7, "exit_threshold": 0.5}], ids=str)
def test_an_answer_is_the_same_alone_or_in_any_batch_on_any_threads(
    model, kernel, changes, monkeypatch
):
    monkeypatch.setenv(KERNEL_VARIABLE, kernel)
    texts = TEXTS[::9] if kernel == "plain" else TEXTS  # It is slow.
    expected = answers(model.network("native", **changes), texts)
    for threads in (2, 5):
        network = model.network("native", threads, **changes)
        np.testing.assert_array_equal(answers(network, texts), expected)
        alone = [answers(network, [text])[0] for text in texts]
        np.testing.assert_array_equal(alone, expected)


def test_threads_may_share_an_engine(model):
    network = model.network("native", threads=2)
    expected = answers(network)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda start: answers(network, TEXTS[start::8]), range(8)))
    for start, part in enumerate(found):
        np.testing.assert_array_equal(part, expected[start::8])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_child_of_a_fork_answers_though_its_parent_was_busy(model):
    network, done = model.network("native", threads=2), threading.Event()
    expected = answers(network)

    def keep_busy():
        while not done.is_set():
            answers(network)

    def check():
        np.testing.assert_array_equal(answers(network), expected)
        assert not TASKS.exists() or len([*TASKS.iterdir()]) > 1  # It has its own worker.

    with ThreadPoolExecutor(1) as pool:
        pool.submit(keep_busy)
        child = multiprocessing.get_context("fork").Process(target=check)
        child.start()
        done.set()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.skipif(not TASKS.exists(), reason="It reads the threads' states from Linux.")
def test_idle_workers_sleep(model):
    answers(model.network("native", threads=3))
    workers = []
    for task in TASKS.iterdir():
        with suppress(OSError):  # another test's thread may be ending
            if (task / "comm").read_text() == NAME:
                workers.append(task)
    assert len(workers) >= 2
    wait_for(lambda: all("(sleeping)" in (task / "status").read_text() for task in workers), 10)
