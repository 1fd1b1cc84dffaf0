"""Where the server listens, and how much it accepts."""

from dataclasses import dataclass

from alberti.options import POSITIVE, Checked, Rule, setting

PORT: Rule = (lambda value: 0 <= value < 2**16, "from 0 to 65,535")
KEY: Rule = (lambda value: bool(value.strip()), "a text that is not blank")


@dataclass(frozen=True, kw_only=True)
class ServeOptions(Checked):
    host: str = setting("127.0.0.1", "Server", "The address to listen on; 0.0.0.0 for all.", KEY)
    port: int = setting(8000, "Server", "0 takes any free port.", PORT)
    api_key: str | None = setting(
        None,
        "Server",
        "Require this bearer key. Prefer the variable, since other users can see a command line.",
        KEY,
    )
    max_queue: int = setting(128, "Limits", "Requests that may wait; more get 429.", POSITIVE)
    max_body_bytes: int = setting(2_000_000, "Limits", "The most bytes in one request.", POSITIVE)
    max_inputs: int = setting(2048, "Limits", "The most inputs in one request.", POSITIVE)
    max_characters: int = setting(100_000, "Limits", "The most characters in one input.", POSITIVE)
