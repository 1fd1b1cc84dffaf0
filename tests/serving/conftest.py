import threading
from contextlib import ExitStack

import httpx
import pytest

import alberti
from alberti.serving.options import ServeOptions
from alberti.serving.server import Server


@pytest.fixture
def serve(monkeypatch):
    """Start a real server on loopback, and give a client for it with the server attached."""
    monkeypatch.setattr("alberti.serving.server.LAST_CALL", 0)
    monkeypatch.setattr("alberti.serving.connections.TICK_SECONDS", 0.01)
    with ExitStack() as stack:

        def start(model, loading=None, port=0, **options):
            server = Server(
                alberti.load(model, threads=1, **loading or {}), ServeOptions(port=port, **options)
            )
            thread = threading.Thread(target=server.run_until_stopped)
            thread.start()
            stack.callback(thread.join)
            stack.callback(server.stop)
            client = stack.enter_context(
                httpx.Client(base_url=server.url, trust_env=False, timeout=60)
            )
            client.server, client.thread = server, thread
            return client

        yield start
