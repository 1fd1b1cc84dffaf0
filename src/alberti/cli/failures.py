"""Every way that a command can end, as a sentence and an exit code."""

import functools
import os
import sys
from typing import Any, NoReturn

import typer

from alberti.cli.options import Command
from alberti.errors import AlbertiError
from alberti.messages import shown
from alberti.terminal import print_message


def reported(command: Command) -> Command:
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with shown():
                command(**arguments)
            sys.stdout.flush()
        except AlbertiError as error:
            _exit(f"Error: {error}", error.exit_code)
        except KeyboardInterrupt as interrupt:
            _exit(str(interrupt) or "Interrupted.", 130)
        except BrokenPipeError:  # the reader, such as `head`, has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except Exception as error:
            if os.environ.get("ALBERTI_DEBUG"):
                raise
            _exit(f"Error: {_explain(error)}", 1)

    return run


def _explain(error: Exception) -> str:
    text = str(error).strip().split("\n")[0]
    if isinstance(error, MemoryError) or "out of memory" in text or "allocate memory" in text:
        return "Out of memory. In training, try --checkpointing, or a lower --max-batch-tokens."
    if isinstance(error, OSError):
        return f"{error}."
    return f"Unexpected {type(error).__name__}: {text} (set ALBERTI_DEBUG=1 to see where)."


def _exit(message: str, code: int) -> NoReturn:
    print_message(message, sys.stderr)
    raise typer.Exit(code)
