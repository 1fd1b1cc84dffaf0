"""Peak resident memory in megabytes, on Linux. Each figure needs a process of its own."""

import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from alberti.machine import peak_memory, release_memory

PRINT_PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_rise(function: Callable[[], Any]) -> float:
    """How far a call raises this process's peak."""
    release_memory()
    Path("/proc/self/clear_refs").write_text("5")  # The peak becomes what is resident now.
    before = peak_memory()
    function()
    return (peak_memory() - before) / 1e6


def program_peak(code: str, *arguments: object) -> float:
    """The peak of a Python program."""
    command = [sys.executable, "-c", f"{PRINT_PEAK}\n{code}", *map(str, arguments)]
    status = subprocess.check_output(command, text=True)
    return int(status.rpartition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def command_peak(*arguments: object) -> float:
    """The peak of an `alberti` command."""
    return program_peak("import alberti.cli; alberti.cli.main()", *arguments)
