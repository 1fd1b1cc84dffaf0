"""Why a request gets no answer, in the terms of text-embeddings-inference."""

from typing import Any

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


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def body(self, *, for_openai: bool) -> dict[str, Any]:
        kind = ERROR_TYPES.get(self.status, "Validation")
        nested = {"message": str(self), "type": kind, "param": None, "code": None}
        return {"error": nested if for_openai else str(self), "error_type": kind}


def overloaded() -> Refusal:
    return Refusal(429, "The server is overloaded. Try again shortly.")


def not_finite() -> Refusal:
    return Refusal(500, "The model gave a number that is not finite. Its files may be damaged.")
