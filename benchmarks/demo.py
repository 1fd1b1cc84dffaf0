"""How long `make demo` takes, and its result against its teacher's stock ONNX export.

It needs a quiet machine.
"""

import subprocess
import time

import peers
from common import CACHE, HERE, THREADS, save

import alberti
from alberti.data import ReadOptions

EXAMPLES, OUTPUT = HERE.parent / "examples", CACHE / "demo"
TEST = EXAMPLES / "tickets-test.csv"

if __name__ == "__main__":
    clock = time.monotonic()
    subprocess.run(["make", "demo", f"OUT={OUTPUT}"], cwd=HERE.parent, check=True)
    minutes = (time.monotonic() - clock) / 60

    teacher, fast = OUTPUT / "model", OUTPUT / "fast"
    task = alberti.load(teacher).task
    train, test = (
        sorted((row.text for row in task.read(path, ReadOptions()).examples), key=len)
        for path in (EXAMPLES / "tickets.csv", TEST)
    )
    runtimes: dict[str, peers.Runtime] = {"onnx export": peers.stock_export(teacher, train[40:112])}
    for engine in ("onnx", "native"):
        runtimes[engine] = alberti.load(fast, threads=THREADS, engine=engine).predict
    speeds, _ = peers.race(runtimes, sorted(test * 6, key=len), parts=3)
    results = {
        "minutes": minutes,
        "examples": len(test),
        "accuracy": {
            path.name: alberti.evaluate(path, TEST)["accuracy"] for path in (teacher, fast)
        },
        "speeds": peers.with_ratios(speeds, "onnx export"),
    }
    save("demo", results)
