"""Clients that connect and then stall, and the less usual parts of HTTP."""

import asyncio
import re
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx
import pytest

import alberti
from alberti.serving.connections import HEADER_SECONDS, IDLE_SECONDS, REPLY_SECONDS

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
def clock(monkeypatch):
    """Moves the time of the server's event loop forward. That of uvloop cannot be moved."""
    monkeypatch.setattr("alberti.serving.server.new_event_loop", asyncio.new_event_loop)
    ahead, real = SimpleNamespace(seconds=0), asyncio.BaseEventLoop.time
    monkeypatch.setattr(asyncio.BaseEventLoop, "time", lambda loop: real(loop) + ahead.seconds)
    return ahead


@pytest.fixture
def url(serve, classifier, clock):
    return serve(classifier).server.url


def let_the_server_read(url):
    """It has read what was sent on other connections once it answers on a new one."""
    with connect(url) as connection:
        assert_healthy(connection)


def test_late_headers_close_a_connection_but_a_slow_body_or_a_pause_does_not(url, clock):
    with ExitStack() as stack:
        idle, uploading, silent, half, second = (
            stack.enter_context(connect(url)) for _ in range(5)
        )
        assert_healthy(idle)
        uploading.sendall(HALF_THE_BODY)
        half.sendall(HALF_THE_HEADERS)
        assert_healthy(second)
        second.sendall(HALF_THE_HEADERS)
        let_the_server_read(url)
        clock.seconds += HEADER_SECONDS
        assert [*map(is_closed, (silent, half, second))] == [True] * 3
        assert_healthy(idle)
        uploading.sendall(b'puts": "good"}'.ljust(95))
        assert uploading.recv(12) == b"HTTP/1.1 200"


def test_trickling_headers_does_not_renew_the_deadline(url, clock):
    with connect(url) as connection:
        for part in (HALF_THE_HEADERS, b"a"):
            connection.sendall(part)
            let_the_server_read(url)
            clock.seconds += HEADER_SECONDS / 2
        let_the_server_read(url)
        connection.settimeout(HEADER_SECONDS / 4)  # less than a renewed deadline would leave
        assert is_closed(connection)


def test_a_connection_is_idle_after_the_body_of_a_refused_request_and_then_closed(url, clock):
    with connect(url) as connection:
        connection.sendall(post("/absent", LENGTH))
        assert connection.recv(4096).startswith(b"HTTP/1.1 404")
        connection.sendall(BODY)
        let_the_server_read(url)
        clock.seconds += HEADER_SECONDS
        let_the_server_read(url)
        assert_healthy(connection)
        let_the_server_read(url)
        clock.seconds += IDLE_SECONDS
        assert is_closed(connection)


def test_a_reply_that_is_not_read_is_given_up(serve, base, clock):
    client = serve(base, {"task": "embed"})
    client.server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    body = b'{"inputs": [%s"a"]}' % (b'"a", ' * 2000)
    with connect(client.server.url) as connection:
        connection.sendall(post("/embed", b"Content-Length: %d" % len(body)) + body)
        assert connection.recv(12) == b"HTTP/1.1 200"
        with connect(client.server.url) as witness:
            let_the_server_read(client.server.url)
            clock.seconds += REPLY_SECONDS
            assert is_closed(witness)
        with suppress(ConnectionResetError), connection.makefile("rb") as reply:
            assert not reply.read().endswith(b"]]")


def post(path, *headers):
    return b"\r\n".join([b"POST %s HTTP/1.1" % path.encode(), b"Host: a", *headers, b"", b""])


def statuses(connection):
    """Of all the replies, up to the connection's end."""
    with connection.makefile("rb") as replies:
        return [int(code) for code in re.findall(rb"HTTP/1\.[01] (\d+)", replies.read())]


BODY, LENGTH, CLOSE = b'{"inputs": "a"}', b"Content-Length: 15", b"Connection: close"
CHUNKED = b"Transfer-Encoding: chunked"
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk"
LAST = post("/predict/", LENGTH, CLOSE) + BODY


@pytest.mark.parametrize(
    ("parts", "wanted"),
    [
        # Java's client offers HTTP/2 in this way.
        ([post("/predict", UPGRADE, LENGTH) + BODY, LAST], [200, 200]),
        ([post("/predict", UPGRADE, CHUNKED), b"f\r\n%s\r\n0\r\n\r\n" % BODY, LAST], [200, 200]),
        ([post("/predict", b"Expect: 100-continue", LENGTH, CLOSE), BODY], [100, 200]),
        ([(post("/predict", LENGTH) + BODY) * 99 + LAST], [200] * 100),
        ([post("/absent", LENGTH), BODY + LAST], [404, 200]),
        ([post("/predict", CHUNKED) + b"no size\r\n"], [400]),
        ([post("/predict", b"Cookie: " + b"a" * 30_000)], [400]),
    ],
)
def test_upgrades_expectations_pipelines_and_broken_requests(serve, classifier, parts, wanted):
    url = serve(classifier).server.url
    with connect(url) as connection:
        for part in parts:
            connection.sendall(part)
            let_the_server_read(url)
        assert statuses(connection) == wanted


def test_unfinished_uploads_share_a_limit_that_spares_small_requests(
    serve, classifier, monkeypatch
):
    monkeypatch.setattr("alberti.serving.uploads.SHARED_BYTES", 0)
    url = serve(classifier, max_body_bytes=30_000).server.url
    head, body = post("/predict", b"Content-Length: 30000", CLOSE), BODY.ljust(30_000)
    with connect(url) as first, connect(url) as second, connect(url) as small:
        for connection, part in [
            (first, head + body[:-1]),
            (second, head + body[:-1]),
            (small, LAST[:-1]),
            (small, LAST[-1:]),
            (first, body[-1:]),
        ]:
            connection.sendall(part)
            let_the_server_read(url)
        replies = [connection.recv(12)[-3:] for connection in (first, second, small)]
        assert replies == [b"200", b"429", b"200"]


def test_a_port_that_is_taken_is_refused_with_advice(url, classifier):
    with pytest.raises(alberti.UsageError, match=r"already in use.*another --host or --port"):
        alberti.serve(classifier, port=httpx.URL(url).port)


@pytest.mark.parametrize("sent", [post("/absent", CLOSE), b"not HTTP\r\n\r\n"])
def test_no_reply_names_the_versions_of_libraries(url, sent):
    with connect(url) as connection, connection.makefile("rb") as reply:
        connection.sendall(sent)
        assert re.findall(rb"(?i)\nserver: (.*)\r", reply.read()) == [b"alberti"]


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
