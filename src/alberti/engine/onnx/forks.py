"""Keeping ONNX Runtime sessions usable across `os.fork()`, which `gunicorn --preload` calls.

A child inherits a session's weights, without a copy, but none of its worker threads. The session
still runs there, because the calling thread takes back the work that no worker has begun. It must
never be destroyed there, because that waits for the workers to end.
"""

import ctypes
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

_sessions: weakref.WeakSet[object] = weakref.WeakSet()
_fork_lock = threading.RLock()  # It is held during a fork, so that no call can begin.
_busy_threads: set[int] = set()


def register(session: object) -> None:
    with _fork_lock:
        _sessions.add(session)


@contextmanager
def postponed() -> Iterator[None]:
    """Delay any fork until the block ends, or the child would inherit locks held for ever."""
    thread = threading.get_ident()
    try:
        with _fork_lock:
            _busy_threads.add(thread)
        yield
    finally:
        _busy_threads.discard(thread)


def _before_fork() -> None:
    _fork_lock.acquire()
    while _busy_threads - {threading.get_ident()}:
        time.sleep(0.001)


def _in_child() -> None:
    for session in _sessions:
        # A reference in a list would not do, because Python clears its modules on exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))
    _fork_lock.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_before_fork, after_in_parent=_fork_lock.release, after_in_child=_in_child
    )
