"""The saved results: a file for each suite, which has each part's figures with their machine."""

import json
import platform
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from alberti.files import atomic_file

from harness.paths import CACHE, RESULTS, ROOT

INSTRUCTIONS = {"avx2": "AVX2", "avx512_vnni": "VNNI", "avx512_bf16": "bf16", "amx_int8": "AMX"}
LIBRARIES = ("torch", "onnxruntime", "transformers")


class Result(NamedTuple):
    machine: str
    libraries: str
    commit: str
    figures: Any


def machine() -> str:
    """The processor and its instructions, since a virtual machine hides the rest of its name."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {key.strip(): value for key, _, value in (line.partition(": ") for line in lines)}
    name = fields.get("model name", platform.machine()).replace("(R)", "").split(" Processor")[0]
    flags = fields.get("flags", "").split()
    own = ", ".join(shown for flag, shown in INSTRUCTIONS.items() if flag in flags)
    return f"{name} ({own})" if own else name


def libraries() -> str:
    return ", ".join(f"{name} {version(name)}" for name in LIBRARIES)


def commit() -> str:
    command = ["git", "rev-parse", "--short", "HEAD"]
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def saved(suite: str) -> dict[str, Result]:
    path = RESULTS / f"{suite}.json"
    found = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    return {part: Result(**fields) for part, fields in found.items()}


def save(suite: str, part: str, figures: Any) -> Any:
    """Replace the part's result, and return its figures as they were saved, in four digits."""
    figures = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}"))
    with FileLock(CACHE / "results.lock"):  # Parts may run side by side.
        found = saved(suite) | {part: Result(machine(), libraries(), commit(), figures)}
        with atomic_file(RESULTS / f"{suite}.json") as partial:
            fields = {name: found[name]._asdict() for name in sorted(found)}
            partial.write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")
    return figures
