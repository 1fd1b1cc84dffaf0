"""Listening, and stopping without losing a request."""

import asyncio
import gc
import logging
import socket
import sys

from alberti.engine import Predictor
from alberti.errors import UsageError
from alberti.machine import on_sigterm
from alberti.serving.app import Service
from alberti.serving.connections import Connections
from alberti.serving.options import ServeOptions

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

log = logging.getLogger("alberti")

LAST_CALL = 1  # seconds after the signal to stop, for requests that are already on their way
BACKLOG = 2048  # connections that the system holds until they are accepted


class Server:
    def __init__(self, predictor: Predictor, options: ServeOptions) -> None:
        self.service = Service(predictor, options)
        self.service.warm_up()  # before the port opens, which tells clients that it is ready
        self.socket = _listening_socket(options)
        host, port = self.socket.getsockname()[:2]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}"

    def run_until_stopped(self) -> None:
        with (
            on_sigterm(self.stop),
            self.socket,
            asyncio.Runner(loop_factory=new_event_loop) as runner,
        ):
            gc.freeze()  # A full collection would stall every request while it walks the modules.
            try:
                runner.run(self._serve())
            finally:
                gc.unfreeze()

    def stop(self, *_: object) -> None:
        self.service.is_stopping = True

    async def _serve(self) -> None:
        service, connections = self.service, Connections(self.service.respond)
        with service.batcher:
            listener = await asyncio.get_running_loop().create_server(
                connections, sock=self.socket, backlog=BACKLOG
            )
            log.info(f"Serving {service.name} ({service.predictor.task.name}) at {self.url}")
            try:
                await connections.watch(until=lambda: service.is_stopping)
            finally:  # Ctrl-C cancels the wait.
                self.stop()  # From now on, each reply closes its connection.
                await asyncio.sleep(LAST_CALL)
                listener.close()
                await connections.drain()


def _listening_socket(options: ServeOptions) -> socket.socket:
    try:
        found = socket.getaddrinfo(options.host, options.port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda entry: entry[0])  # IPv4 before IPv6
        is_ipv6 = family == socket.AF_INET6
        return socket.create_server(address, family=family, dualstack_ipv6=is_ipv6)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot listen on {options.host}, port {options.port}: "
            f"{getattr(error, 'strerror', error)}. Give another --host or --port."
        ) from error
