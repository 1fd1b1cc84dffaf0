"""Ctrl-C and SIGTERM as a request that the loop answers between steps."""

import signal
import threading
from types import FrameType
from typing import Any, Self


class Interrupted(KeyboardInterrupt):
    """The run was asked to stop, and saved a checkpoint first."""


class StopRequest:
    """Call it to learn whether a signal has come. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self._signals: list[int] = []
        self._handlers: dict[int, Any] = {}

    def __call__(self) -> bool:
        return bool(self._signals)

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handlers[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self._signals.append(number)
        if self._signals.count(signal.SIGINT) > 1:
            raise KeyboardInterrupt
