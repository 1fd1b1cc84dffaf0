"""What the benchmarks share: where things are, cached training runs, and saving results."""

import json
import os
import platform
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

HERE = Path(__file__).resolve().parent
SHARED = Path(os.environ.get("ALBERTI_SHARED", HERE.parents[1] / "shared"))
DATA = SHARED / "data"
CACHE = Path(os.environ.get("ALBERTI_BENCH_CACHE", "~/.cache/alberti-bench")).expanduser()
BASE = "albert/albert-base-v2"
THREADS = 2


def tuned(name: str, data: Any, **settings: Any) -> dict[str, Any]:
    """Fit into the cache, or go on from an interrupted run, or recall a finished one."""
    import alberti

    note = CACHE / f"{name}.json"
    record = json.loads(note.read_text()) if note.exists() else {"core_seconds": 0}
    if "scores" not in record:
        clock = time.process_time()
        try:
            result = alberti.fit(data, CACHE / name, resume=True, **settings)
            record |= {"scores": result.scores, "training": result.training}
        finally:
            record["core_seconds"] += round(time.process_time() - clock)
            CACHE.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps(record))
    return record


def sst2(name: str) -> list[tuple[str, str]]:
    lines = (DATA / "sst2" / name).read_text(encoding="utf-8").splitlines()[1:]
    return [(text, label) for text, label in (line.split("\t") for line in lines)]


def machine() -> dict[str, str]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(": ")[1] for line in lines if line.startswith("model name")]
    libraries = {name: version(name) for name in ("torch", "onnxruntime", "transformers")}
    return {"cpu": names[0] if names else platform.processor(), **libraries}


def saved(name: str) -> dict[str, Any]:
    path = HERE / "results" / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def save(name: str, results: dict[str, Any]) -> None:
    """Print results and merge them into `results/NAME.json`, so that a run can be done in parts."""
    path = HERE / "results" / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    results = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "results.lock"):  # parts may run side by side
        merged = {**saved(name), "machine": machine(), **results}
        path.write_text(json.dumps(dict(sorted(merged.items())), indent=2) + "\n")
    print(json.dumps(results, indent=2))
