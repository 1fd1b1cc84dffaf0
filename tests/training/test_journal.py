import shutil
import threading

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from alberti import CheckFailed
from alberti.training.loop.curve import plot_curve
from alberti.training.loop.journal import Journal


def test_tensorboard_reads_a_resumed_run_without_the_repeated_steps(tmp_path):
    journal = Journal(tmp_path, keep_bytes=0, step=0)
    for step in (1, 2, 3):
        journal.record("train", step, loss=step)
    Journal(tmp_path, keep_bytes=0, step=1).record("train", 2, loss=0.5)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("train/loss")
    assert [(event.step, event.value) for event in events] == [(1, 1), (2, 0.5)]


def test_a_failed_tensorboard_write_is_one_error_with_its_path(tmp_path):
    threads = set(threading.enumerate())
    journal = Journal(tmp_path, keep_bytes=0, step=0)
    assert set(threading.enumerate()) <= threads
    shutil.rmtree(tmp_path / "tensorboard")
    with pytest.raises(CheckFailed, match=r"Could not write .*tensorboard.events\.out"):
        journal.record("train", 1, loss=1.0)


def test_the_curve_is_drawn_after_a_write_that_failed_in_mid_line(tmp_path):
    journal = Journal(tmp_path, keep_bytes=0, step=0)
    journal.record("train", 1, loss=1.0)
    with journal.path.open("a") as file:
        file.write('{"event": "tr')
    plot_curve(journal.entries(), "accuracy", tmp_path / "curve.png")
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
