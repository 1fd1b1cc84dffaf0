"""Closing connections whose clients stall, so that they cannot use up the file descriptors."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from alberti import machine

HEADER_SECONDS = 10  # for a request's headers to arrive
REPLY_SECONDS = 120  # for the client to read a reply
# asyncio accepts this many connections in each turn of its loop, and it takes four turns to close
# others in their place. The spare descriptors cover those, and the process's own files.
ACCEPTED_AT_ONCE, SPARE_DESCRIPTORS = 16, 128


def connection_limit() -> int | None:
    descriptors = machine.descriptor_limit()
    return descriptors and max(descriptors // 2, descriptors - SPARE_DESCRIPTORS)


class Connection(H11Protocol):
    """uvicorn's HTTP protocol, with a deadline whenever it waits for the client.

    `waiting` is shared by a server's connections. It holds those that wait for their clients, the
    longest waiting first. Over the `limit` of open connections, that one is closed.
    """

    def __init__(self, waiting: dict["Connection", None], limit: int | None, **given: Any) -> None:
        super().__init__(**given)
        self._waiting, self._limit = waiting, limit
        self._deadline: asyncio.TimerHandle | None = None
        self._between_requests = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait(HEADER_SECONDS)
        if self._limit and len(self.connections) > self._limit:
            next(iter(self._waiting))._abort()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._has_request:
            self._cancel_deadline()  # The application has a deadline of its own for the body.
            if not self.cycle.more_body:
                self._waiting.pop(self, None)
        elif self._between_requests:
            self._wait(HEADER_SECONDS)
        self._between_requests = False

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._wait(REPLY_SECONDS)
        self._between_requests = True

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_deadline()
        self._waiting.pop(self, None)
        super().connection_lost(exc)

    @property
    def _has_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _wait(self, seconds: float) -> None:
        self._cancel_deadline()
        self._deadline = self.loop.call_later(seconds, self._abort)
        self._waiting.pop(self, None)
        self._waiting[self] = None

    def _cancel_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()

    def _abort(self) -> None:
        # Closing is not enough, because that waits until the client has read everything.
        self.transport.abort()
        self._waiting.pop(self, None)
        self.connections.discard(self)
