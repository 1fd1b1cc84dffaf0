"""This process on its machine: its rank, its signals, and the cores and memory it may use."""

import ctypes
import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from types import FrameType

CGROUP, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3  # mallopt's parameters
LARGEST_BLOCK = 32 << 20  # that glibc will serve from its heap


def cpu_count() -> int:
    """Cores that the process may use: its affinity, cut to the container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = [
        _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        for folder in _cgroups("cpu")
    ]
    # Rounded down: threads that spin past the quota get the whole process throttled.
    limits = [math.floor(quota[0] / quota[1]) for quota in quotas if len(quota) == 2]
    return max(1, min([cores, *limits]))


def memory_limit() -> int | None:
    """The container's memory limit in bytes, if it has one."""
    limits = (_numbers(f, "memory.max", "memory.limit_in_bytes") for f in _cgroups("memory"))
    return min(chain.from_iterable(limits), default=None)


def peak_memory() -> int | None:
    """The most resident memory that this process has held, in bytes."""
    if sys.platform == "win32":
        return None
    if sys.platform == "linux":  # getrusage would count the parent's memory before exec
        status = Path("/proc/self/status").read_text()
        if "VmHWM:" in status:
            return int(status.split("VmHWM:")[1].split()[0]) * 1024
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def is_main_rank() -> bool:
    """False only in the processes that `torchrun` starts beside the first."""
    return os.environ.get("RANK", "0") == "0"


@contextmanager
def on_sigterm(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Install a handler for SIGTERM within the block, if this is the main thread."""
    ours = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, handler) if ours else None
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, before)


def release_memory() -> None:
    """Give freed pages back. glibc keeps the holes that tensors leave, and seldom refills them."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep freed pages within the block.

    Otherwise glibc returns each pass's tensors to the kernel, and faulting them in again takes a
    sixth of a training step.
    """
    tune = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if tune:
        tune(MMAP_THRESHOLD, LARGEST_BLOCK)
        tune(TRIM_THRESHOLD, 32 * LARGEST_BLOCK)
    try:
        yield
    finally:
        if tune:
            tune(TRIM_THRESHOLD, 2 * LARGEST_BLOCK)  # where glibc's own adjusting ends up
            release_memory()


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's cgroups and those above them: a limit on any of them binds.

    Version 2 has one tree, whose line names no controller. Version 1 has a tree for each.
    """
    own: dict[str, str] = {}
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, names, path = line.split(":", 2)
            own |= dict.fromkeys(names.split(","), path.lstrip("/"))
    for tree in ("", controller):
        inner = Path(own.get(tree, ""))
        yield from (CGROUP / tree / folder for folder in (inner, *inner.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in those files that exist. `max` and `-1` mean no limit, and are left out."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return [int(word) for word in words if word.isdigit()]
