"""Why a request gets no answer, in the terms of text-embeddings-inference."""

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

    def body(self) -> dict[str, str]:
        return {"error": str(self), "error_type": ERROR_TYPES.get(self.status, "Validation")}


def overloaded() -> Refusal:
    return Refusal(429, "The server is overloaded. Try again shortly.")
