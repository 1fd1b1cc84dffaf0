"""The errors users see. Each message gives the cause, the place and the remedy."""

import importlib
from types import ModuleType
from typing import Any


class AlbertiError(Exception):
    """Base of every error that Alberti raises on purpose."""

    exit_code = 2


class UsageError(AlbertiError):
    """A setting, or a combination of settings, cannot work."""


class DataError(AlbertiError):
    """A file of examples cannot be read or used."""


class ModelError(AlbertiError):
    """A model cannot be found, read or used."""


class CheckFailed(AlbertiError):
    """The input was fine, but the run failed or its result did not pass its own check."""

    exit_code = 1

    def __init__(self, message: str, *, result: Any = None) -> None:
        super().__init__(message)
        self.result = result  # what was measured, if the command got that far


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"This needs {error.name}, which comes with Alberti's [{extra}] extra. "
            f"To add it, run: pip install 'alberti[{extra}]'"
        ) from error
