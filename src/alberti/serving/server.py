"""Listening, and stopping without losing a request."""

import logging
import socket
from functools import partial

import uvicorn

from alberti.engine import Predictor
from alberti.errors import UsageError
from alberti.machine import on_sigterm
from alberti.serving.app import Service, create_app
from alberti.serving.connections import (
    ACCEPTED_AT_ONCE,
    REPLY_SECONDS,
    Connection,
    connection_limit,
)
from alberti.serving.options import ServeOptions

log = logging.getLogger("alberti")

LAST_CALL = 1  # seconds after the signal to stop, for requests that are already on their way
BACKLOG = 2048  # connections that the system holds until they are accepted


class Server(uvicorn.Server):
    def __init__(self, predictor: Predictor, options: ServeOptions) -> None:
        self.service, self.socket = Service(predictor, options), _bound(options)
        host, port = self.socket.getsockname()[:2]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        # No access log: a client may put its text in a URL.
        config = uvicorn.Config(
            create_app(self.service, is_stopping=lambda: self.should_exit),
            http=partial(Connection, {}, connection_limit()),  # type: ignore[arg-type]
            ws="none",
            backlog=ACCEPTED_AT_ONCE,
            log_level="error",
            access_log=False,
            server_header=False,
            timeout_keep_alive=65,
            timeout_lame_duck=LAST_CALL,
            timeout_graceful_shutdown=REPLY_SECONDS,
        )
        super().__init__(config)

    def run_until_stopped(self) -> None:
        # uvicorn raises the signal again once it has finished. For SIGTERM, finishing was the wish.
        with on_sigterm(lambda *_: None), self.socket:
            self.run([self.socket])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.socket.listen(BACKLOG)  # asyncio has set it to the number that it accepts at once.
        log.info(f"Serving {self.service.name} ({self.service.predictor.task.name}) at {self.url}")


def _bound(options: ServeOptions) -> socket.socket:
    """Bound at once, for a clear error, but deaf until the model is warm."""
    listener = None
    try:
        found = socket.getaddrinfo(options.host, options.port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda entry: entry[0])
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        raise UsageError(
            f"Cannot listen on {options.host}, port {options.port}: "
            f"{getattr(error, 'strerror', error)}. Give another --host or --port."
        ) from error
    return listener
