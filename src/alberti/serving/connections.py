"""Closing connections whose clients stall, so that they cannot use up the file descriptors."""

import asyncio
import logging
import math
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, cast

from aiohttp import EMPTY_PAYLOAD, StreamReader, web

HEADER_SECONDS = 10  # for a request's headers to arrive
IDLE_SECONDS = 65  # between requests
REPLY_SECONDS = 120  # for the client to read a reply
TICK_SECONDS = 0.1  # between checks of these deadlines
SPARE_DESCRIPTORS = 128  # for the process's own files, and connections that are being closed
NAME = {"server": "alberti"}  # By default, this header gives the versions of Python and aiohttp.


class Connections(web.Server):
    """aiohttp's server, with a deadline whenever it waits for a client.

    `waiting` maps those connections to their deadlines, the longest waiting first. Near the limit
    of open files, each new connection closes the first. A client that leaves cancels its handler.
    """

    def __init__(self, handle: Callable[[web.BaseRequest], Awaitable[web.Response]]) -> None:
        super().__init__(self._respond, handler_cancellation=True)
        self._handle, self.limit = handle, _connection_limit()
        self.open: set[Connection] = set()
        self.waiting: dict[Connection, float] = {}
        self.time = asyncio.get_running_loop().time

    def __call__(self) -> "Connection":
        return Connection(self)

    async def watch(self, until: Callable[[], bool]) -> None:
        """Close the late connections. One poll costs less than a timer for each request."""
        while not until():
            await asyncio.sleep(TICK_SECONDS)
            now = self.time()
            for connection in [one for one, deadline in self.waiting.items() if deadline <= now]:
                connection.abort()

    async def drain(self) -> None:
        """Close the idle connections, and wait until the others have been answered.

        aiohttp's `shutdown` discards all further data, so it would lose a half-sent request.
        """
        for connection in self.open:
            if connection.is_idle:
                connection.wire.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(REPLY_SECONDS):
                await self.watch(until=lambda: not self.open)

    async def _respond(self, request: web.BaseRequest) -> web.Response:
        connection = cast(Connection, request.protocol)
        connection.is_idle, connection.body = False, request.content
        connection.wait(math.inf)  # The application has a deadline of its own for the body.
        request.content.on_eof(lambda: None if connection.is_idle else connection.wait(None))
        response = await self._handle(request)
        response.headers.update(NAME)
        connection.is_idle = True
        connection.wait(REPLY_SECONDS)
        return response


class Connection(web.RequestHandler):
    def __init__(self, server: Connections) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            keepalive_timeout=IDLE_SECONDS,
            auto_decompress=False,
            # Its logs would quote what a client sent.
            access_log=None,  # type: ignore[arg-type]
            logger=logging.Logger("silent", logging.CRITICAL),
        )
        self._server, self.is_idle = server, True  # It is idle until a request begins.
        self.body: StreamReader = EMPTY_PAYLOAD  # of the last request

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.wire: asyncio.Transport = transport  # aiohttp forgets it before it has closed.
        self._server.open.add(self)
        self.wait(HEADER_SECONDS)
        if len(self._server.open) > self._server.limit:
            next(iter(self._server.waiting)).abort()

    def data_received(self, data: bytes) -> None:
        # Data after a reply begins a new request, unless it is the rest of a refused body.
        if self.is_idle and data and self.body.is_eof():
            self.is_idle = False
            self.wait(HEADER_SECONDS)
        super().data_received(data)

    def connection_lost(self, exc: BaseException | None) -> None:
        self.abort()
        super().connection_lost(exc)

    def handle_error(self, *args: Any, **options: Any) -> web.StreamResponse:
        """The reply to a request that is not valid HTTP, which the application never sees."""
        response = super().handle_error(*args, **options)
        response.headers.update(NAME)
        return response

    def wait(self, seconds: float | None) -> None:
        """Give the client a deadline, or none while the server works on its request."""
        self._server.waiting.pop(self, None)
        if seconds and self in self._server.open:
            self._server.waiting[self] = self._server.time() + seconds

    def abort(self) -> None:
        # Closing is not enough, because that waits until the client has read everything.
        self.wire.abort()
        self._server.open.discard(self)
        self.wait(None)


def _connection_limit() -> float:
    descriptors = -1 if sys.platform == "win32" else os.sysconf("SC_OPEN_MAX")
    return math.inf if descriptors < 0 else max(descriptors / 2, descriptors - SPARE_DESCRIPTORS)
