"""Reading the bodies of requests, within limits on their size, their total and their time."""

import asyncio

from aiohttp.http import HttpProcessingError, HttpVersion11
from aiohttp.web import BaseRequest, RequestPayloadError

from alberti.serving.batcher import QUEUE_BYTES, SMALL_BYTES
from alberti.serving.refusals import Refusal, overloaded

UPLOAD_SECONDS = 20
SHARED_BYTES = 4 * QUEUE_BYTES  # that unfinished uploads may hold, beyond one body of full size


class Uploads:
    """Reads bodies in place of aiohttp's `request.read`, which limits each body on its own.

    Thousands of stalled uploads could then each hold a full body. `request.read` also has no
    deadline, and does not refuse a body by its Content-Length before it arrives.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._held = 0  # bytes of the bodies that are still arriving

    async def read(self, request: BaseRequest) -> bytes:
        stream = request.content
        self._check_size(request.content_length or stream.total_bytes)
        if stream.is_eof():  # The usual case: the body came with the headers.
            return stream.read_nowait()
        # A client that waits to be asked for its body is asked only once the checks have passed.
        expects = request.headers.get("expect", "").lower() == "100-continue"
        if expects and request.version == HttpVersion11:
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for chunk in stream.iter_any():
                    body += chunk
                    self._held += len(chunk)
                    self._check_size(len(body))
                    if len(body) > SMALL_BYTES and self._held > self._limit + SHARED_BYTES:
                        raise overloaded()
        except TimeoutError:
            raise Refusal(408, f"The body took over {UPLOAD_SECONDS} seconds to arrive.") from None
        except (HttpProcessingError, RequestPayloadError):
            raise Refusal(400, "The body's chunks are not valid HTTP.") from None
        finally:
            self._held -= len(body)
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise Refusal(
                413, f"The body is over the limit of {self._limit:,} bytes. Send less at once."
            )
