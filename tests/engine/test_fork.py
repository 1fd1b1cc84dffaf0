"""A model that was loaded before its process forked."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import pytest
import tiny
from waiting import wait_for

import alberti

FORKING = """
import os, sys, threading, alberti
texts = ["a good film " * 20] * 20
for threads in (1, 2, 4):
    model, unused = (alberti.load(sys.argv[1], threads=threads) for _ in range(2))
    wanted, forked = model.logits(texts), threading.Event()

    def keep_busy():
        while not forked.is_set():
            model.logits(texts)

    busy = threading.Thread(target=keep_busy)
    busy.start()
    if not (child := os.fork()):
        del unused
        sys.exit(0 if abs(model.logits(texts) - wanted).max() < 1e-5 else 3)
    forked.set()
    busy.join()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
APPLICATION = """
import json, alberti
model = alberti.load({folder!r}, threads=4)
model.predict(["warm"])

def app(environ, start_response):
    start_response("200 OK", [])
    return [json.dumps(model.logits(["a good film"]).tolist()).encode()]
"""
HOOKS = """
def post_worker_init(worker):
    open(f"ready-{worker.age}", "w").close()

def pre_request(worker, request):
    if worker.nr == 1:  # its second request is its last
        open(f"retired-{worker.age}", "w").close()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model that is wide enough for ONNX Runtime to share its products between threads."""
    return tiny.save(tmp_path_factory.mktemp("fork") / "m", ["a", "b"], ffn_size=512)


@contextmanager
def python(*arguments, **options):
    """Start a process, and at the end kill any children of its that hang."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, start_new_session=True, **streams, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_a_forked_child_predicts_and_exits(folder):
    with python("-c", FORKING, folder) as process:
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, output.split()) == (0, ["0", "0", "0"]), errors
    assert errors.count("runs there on one thread") == 2


@pytest.mark.slow
def test_gunicorn_preloads_serves_replaces_its_workers_and_stops(folder, tmp_path):
    (tmp_path / "application.py").write_text(APPLICATION.format(folder=str(folder)))
    (tmp_path / "gunicorn.conf.py").write_text(HOOKS)
    wanted = alberti.load(folder, threads=1).logits(["a good film"])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = "-m gunicorn --preload --workers 2 --max-requests 2 --no-control-socket --bind"
        arguments = [*command.split(), f"fd://{listener.fileno()}", "application:app"]
        with python(*arguments, cwd=tmp_path, pass_fds=[listener.fileno()]) as process:
            for _ in range(6):
                found = httpx.get(url, trust_env=False, timeout=25).json()
                np.testing.assert_allclose(found, wanted, atol=1e-5)
            # A worker misses a signal that comes before it has its own handlers.
            workers = 2 + len(list(tmp_path.glob("retired-*")))
            wait_for(lambda: len(list(tmp_path.glob("ready-*"))) == workers, 60)
            process.terminate()
            log = process.communicate(timeout=25)[1]  # After 30 seconds it kills a hung worker.
    assert process.returncode == 0
    assert log.count("Booting worker") > 2
    assert "[ERROR]" not in log, log
