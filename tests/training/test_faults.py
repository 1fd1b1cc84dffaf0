"""Interrupts, kills and failing disks, on real processes."""

import json
import random
import signal
import time
from functools import partial

import child
import pytest
import safetensors
import tiny
from waiting import wait_for

pytestmark = pytest.mark.slow

STEPS = 150


@pytest.fixture(scope="module")
def command(base, reviews):
    options = f"--lr 3e-3 --max-steps {STEPS} --threads 1 --dropout 0.1 --patience 0"
    return ["fit", reviews, "--base", base, *options.split(), "--precision", "fp32", "-o"]


@pytest.fixture(scope="module")
def unbroken(processes, command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    process = processes.Process(target=child.run, args=([*command, folder / "m"], folder / "log"))
    process.start()
    assert finish(process) == 0
    return outcome(folder / "m")


@pytest.fixture
def start(processes, command, tmp_path):
    started = []

    def run(*more, **faults):
        arguments = ([*command, tmp_path / "m", *more], tmp_path / "log")
        started.append(processes.Process(target=child.run, args=arguments, kwargs=faults))
        started[-1].start()
        return started[-1]

    yield run
    for process in started:
        process.kill()


def finish(process):
    process.join(120)
    return process.exitcode


def outcome(folder):
    return [(folder / name).read_bytes() for name in ("model.safetensors", "training/log.jsonl")]


def saved_step(folder):
    path = folder / "training/checkpoint.safetensors"
    if not path.exists():
        return -1
    with safetensors.safe_open(path, "np") as file:
        return json.loads(file.metadata()["alberti"])["state"]["step"]


def logged(folder):
    path = folder / "training/log.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_the_resumed_run_is_bit_identical(start, unbroken, tmp_path, number):
    assert finish(start(at_step=(30, partial(signal.raise_signal, number)))) == 130
    assert "--resume" in (tmp_path / "log").read_text()
    assert saved_step(tmp_path / "m") == 31
    assert finish(start("--resume")) == 0
    assert outcome(tmp_path / "m") == unbroken


def test_twenty_kills_lose_nothing(start, unbroken, tmp_path):
    chance, folder = random.Random(0), tmp_path / "m"
    for kill in range(20):
        before = saved_step(folder)
        if kill % 5 == 4:
            process = start("--resume", "--save-every", "0s", die_in_save=chance.randint(1, 4))
        else:
            process = start("--resume", "--save-every", "0s", at_step=(before + 6, signal.pause))
            wait_for(lambda before=before: saved_step(folder) > before)
            time.sleep(chance.uniform(0, 0.03))
            process.kill()
        assert finish(process) == -signal.SIGKILL
        assert saved_step(folder) >= max(0, before)
    assert finish(start("--resume")) == 0
    assert outcome(folder) == unbroken
    assert not list(folder.rglob(".*"))


def test_a_failing_write_keeps_the_last_checkpoint(start, unbroken, tmp_path):
    assert finish(start("--save-every", "0s", die_in_save=10)) == -signal.SIGKILL
    assert finish(start("--resume", "--save-every", "0s", file_limit=60_000)) == 1
    assert "Could not write" in (tmp_path / "log").read_text().splitlines()[-1]
    assert saved_step(tmp_path / "m") == 8
    assert finish(start("--resume")) == 0
    assert outcome(tmp_path / "m") == unbroken


def test_what_a_kill_inside_safetensors_leaves_is_removed(start, unbroken, tmp_path):
    process = start("--save-every", "0s", file_limit=60_000, past_limit=signal.SIG_DFL)
    assert finish(process) == -signal.SIGXFSZ
    assert list((tmp_path / "m").rglob(".*"))
    assert finish(start("--resume")) == 0
    assert outcome(tmp_path / "m") == unbroken
    assert not list((tmp_path / "m").rglob(".*"))


@pytest.mark.parametrize("flags", [[], ["--resume"], ["--overwrite"]])
def test_a_second_run_cannot_enter_the_folder(
    cli, processes, start, command, unbroken, tmp_path, flags
):
    was_tried = processes.Event()
    process = start(at_step=(100, was_tried.wait))
    wait_for(lambda: logged(tmp_path / "m") > 0)
    second = cli(*command, tmp_path / "m", *flags)
    was_tried.set()
    assert second.code == 2
    assert "Another run" in second.stderr
    assert finish(process) == 0
    assert outcome(tmp_path / "m") == unbroken


def test_resume_names_what_has_changed(cli, start, command, tmp_path):
    finish(start("--save-every", "0s", die_in_save=3))
    folder = tmp_path / "m"
    edited = tiny.write_csv(tmp_path / "edited.csv", tiny.reviews(399))
    other = tiny.save(tmp_path / "other", ffn_size=48)
    for arguments, cause in [
        ([*command, folder], "unfinished run"),
        ([*command, folder, "--resume", "--lr", 0.001], "--lr was 0.003 and is now 0.001"),
        ([*command, folder, "--resume", "--base", other], "the base model has changed"),
        (["fit", edited, *command[2:], folder, "--resume"], "the training data has changed"),
        (["predict", folder, "-t", "fine"], "has not finished"),
    ]:
        refusal = cli(*arguments)
        assert refusal.code == 2
        assert cause in refusal.stderr
    assert saved_step(folder) == 1
    assert cli(*command, folder, "--resume").json == cli(*command, folder, "--resume").json
