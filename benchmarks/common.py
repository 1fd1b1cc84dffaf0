"""What the benchmarks share: where things are, cached training runs, and saving results."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from filelock import FileLock

HERE = Path(__file__).resolve().parent
SHARED = Path(os.environ.get("ALBERTI_SHARED", HERE.parents[1] / "shared"))
DATA = SHARED / "data"
CACHE = Path(os.environ.get("ALBERTI_BENCH_CACHE", "~/.cache/alberti-bench")).expanduser()
BASE = "albert/albert-base-v2"
BERT = "google-bert/bert-base-uncased"
TEACHER = SHARED / "models/sst2"
RIVALS = {"minilm": "sentence-transformers/all-MiniLM-L6-v2", "e5": "intfloat/e5-small-v2"}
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


def tuned_rival(name: str) -> Path:
    """A small encoder that a user might tune on SST-2 instead."""
    settings = {"epochs": 1, "batch_size": 32, "dropout": 0.0, "freeze": ("embeddings",)}
    tuned(f"sst2-{name}", DATA / "sst2/train.tsv", base=RIVALS[name], **settings)
    return CACHE / f"sst2-{name}"


def teacher_int8() -> Path:
    """The ready teacher, quantized into the cache."""
    import alberti

    if not (folder := CACHE / "teacher-int8").exists():
        alberti.quantize(TEACHER, DATA / "sst2/train.tsv", folder)
    return folder


def sst2(name: str) -> list[tuple[str, str]]:
    lines = (DATA / "sst2" / name).read_text(encoding="utf-8").splitlines()[1:]
    return [(text, label) for text, label in (line.split("\t") for line in lines)]


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it in a process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_rise(function: Callable[[], Any]) -> dict[str, float]:
    """How far a call raises the process's peak resident memory, and how long it takes."""
    from alberti.machine import peak_memory, release_memory

    release_memory()
    Path("/proc/self/clear_refs").write_text("5")  # the peak becomes what is resident now
    before, clock = peak_memory(), time.perf_counter()
    function()
    return {"megabytes": (peak_memory() - before) / 1e6, "seconds": time.perf_counter() - clock}


def command_peak(*arguments: object) -> tuple[dict[str, Any], float]:
    """What a command printed, and its peak resident memory in megabytes."""
    code = (
        "import atexit, alberti.cli, alberti.machine as m;"
        "atexit.register(lambda: print(m.peak_memory())); alberti.cli.main()"
    )
    lines = subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)]).splitlines()
    return json.loads(lines[0]), int(lines[-1]) / 1e6


def run_parts(name: str, *parts: Callable[[], Any]) -> None:
    """Save the results of the parts that the command line names, or of all."""
    known = {part.__name__: part for part in parts}
    for part in sys.argv[1:] or known:
        save(name, {part: known[part]()})


def machine() -> dict[str, str]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(": ")[1] for line in lines if line.startswith("model name")]
    libraries = {name: version(name) for name in ("torch", "onnxruntime", "transformers")}
    flags = next((line.split() for line in lines if line.startswith("flags")), [])
    notable = ("avx2", "avx512_vnni", "avx512_bf16", "amx_int8")
    units = " ".join(flag for flag in notable if flag in flags)
    return {"cpu": names[0] if names else platform.processor(), "instructions": units, **libraries}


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
        merged = {"machine": machine(), **saved(name), **results}
        others = {k: v for k, v in merged.pop("other machines", {}).items() if k not in results}
        if machine() != merged["machine"]:
            others |= dict.fromkeys(results, machine())
        merged |= {"other machines": others} if others else {}
        path.write_text(json.dumps(dict(sorted(merged.items())), indent=2) + "\n")
    print(json.dumps(results, indent=2))
