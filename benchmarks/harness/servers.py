"""Starting a server on loopback, and a client for it."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

Reply = tuple[int, Any]  # the status and the body


class Server(NamedTuple):
    process: subprocess.Popen
    port: int


@contextmanager
def started(*command: str) -> Iterator[Server]:
    """Run Python with these arguments and a free port, and wait until it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, *command, str(port)]) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            yield Server(process, port)
        finally:
            process.terminate()


class Client:
    """A bare HTTP client, so that making requests takes little of the two cores."""

    async def connect(self, port: int) -> "Client":
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", port)
        return self

    async def post(self, text: str) -> Reply:
        body = json.dumps({"inputs": [text]}).encode()
        head = b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
        self.writer.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        head = (await self.reader.readuntil(b"\r\n\r\n")).lower()
        self.closing = b"connection: close" in head
        size = int(head.split(b"content-length:")[1].split()[0])
        return int(head.split()[1]), json.loads(await self.reader.readexactly(size))
