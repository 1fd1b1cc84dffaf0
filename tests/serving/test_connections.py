"""Clients that connect and then stall."""

import resource
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import httpx
import pytest

HALF_THE_HEADERS = b"POST /predict HTTP/1.1\r\nHost: loc"
HALF_THE_BODY = b'POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"in'
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


def connect(url):
    return socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=20)


def is_closed(connection):
    """Wait for the server to close it. The socket's timeout fails the test if it never does."""
    with suppress(ConnectionResetError):
        return connection.recv(1) == b""
    return True


def assert_healthy(connection):
    connection.sendall(HEALTH)
    reply = b""
    while not reply.endswith(b'{"status":"ok"}'):
        part = connection.recv(4096)
        assert part
        reply += part


@pytest.fixture
def url(serve, classifier, monkeypatch):
    monkeypatch.setattr("alberti.serving.connections.HEADER_SECONDS", 0.5)
    return serve(classifier).server.url


def test_late_headers_close_a_connection_but_a_slow_body_or_a_pause_does_not(url):
    with ExitStack() as stack:
        idle, uploading, silent, half, second = (
            stack.enter_context(connect(url)) for _ in range(5)
        )
        assert_healthy(idle)
        uploading.sendall(HALF_THE_BODY)
        half.sendall(HALF_THE_HEADERS)
        assert_healthy(second)
        second.sendall(HALF_THE_HEADERS)
        assert [*map(is_closed, (silent, half, second))] == [True] * 3
        assert_healthy(idle)
        uploading.sendall(b'puts": "good"}'.ljust(95))
        assert uploading.recv(12) == b"HTTP/1.1 200"


def test_trickling_headers_does_not_renew_the_deadline(url):
    with connect(url) as connection, pytest.raises(ConnectionError):
        connection.sendall(HALF_THE_HEADERS)
        for _ in range(200):
            connection.sendall(b"a")
            time.sleep(0.05)


@pytest.mark.slow
def test_more_stalled_clients_than_descriptors_do_not_keep_others_out(classifier):
    code = """
import resource, sys, alberti, alberti.serving.connections
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
alberti.serving.connections.HEADER_SECONDS = 600
alberti.serve(sys.argv[1], port=0, threads=1)
"""
    command = [sys.executable, "-c", code, classifier]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stderr.readline().split()[-1]
            with ExitStack() as stack:
                count = min(900, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 100)
                for number in range(count):
                    start = (b"", HALF_THE_HEADERS, HALF_THE_BODY)[3 * number // count]
                    stack.enter_context(connect(url)).sendall(start)
                assert_healthy(stack.enter_context(connect(url)))
            server.terminate()
            assert (server.communicate(timeout=60)[1], server.returncode) == ("", 0)
        finally:
            server.kill()
