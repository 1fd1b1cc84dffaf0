"""Why a request gets no answer, in the terms of text-embeddings-inference."""

import logging
from typing import Any

from alberti.errors import AlbertiError

log = logging.getLogger("alberti")

ERROR_TYPES = {
    400: "Empty",
    401: "Unauthorized",
    413: "Validation",
    422: "Validation",
    424: "Backend",
    429: "Overloaded",
    500: "Backend",
    503: "Unhealthy",
}
HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}


class Refusal(Exception):
    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or HEADERS.get(status, {})

    def body(self, *, for_openai: bool) -> dict[str, Any]:
        kind = ERROR_TYPES.get(self.status, "Validation")
        nested = {"message": str(self), "type": kind, "param": None, "code": None}
        return {"error": nested if for_openai else str(self), "error_type": kind}


def refusal_for(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, AlbertiError):
        return Refusal(422, str(error))
    log.error(f"A request failed with {type(error).__name__}.")  # Its message may quote a text.
    return Refusal(500, "The model failed on this request.")


def overloaded() -> Refusal:
    return Refusal(429, "The server is overloaded. Try again shortly.")


def not_finite() -> Refusal:
    return Refusal(500, "The model gave a number that is not finite. Its files may be damaged.")
