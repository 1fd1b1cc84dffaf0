"""The C and WebAssembly exports of models from `build`, against what they replace.

    python benchmarks/exports.py [first_answer] [node]

It takes the models that build.py trains, and needs a quiet machine. `node` installs transformers.js
into the cache with npm.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from common import CACHE, HERE, run_parts
from public_data import DATA_SETS, labelled

import alberti
from alberti.exporting.toolchain import c_program

SETS = ("banking77", "sst2")
STARTS = 5
TEXTS, TURNS, SINGLES = 384, 4, 32
BATCH_SIZES = (4, 16, 96)
PACKAGES, PEER = CACHE / "transformers.js", "@huggingface/transformers@4.3.2"
RUNTIMES = ("alberti", "transformers.js, native", "transformers.js, wasm")


def exported(name: str, kind: str) -> Path:
    model, folder = CACHE / f"build-{name}-0", CACHE / f"export-{name}-{kind}"
    return alberti.export(model, folder, format=kind, overwrite=True, threads=1).output


def seconds_to_answer(command: list[Any], text: str) -> float:
    clock = time.perf_counter()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        process.stdin.write(text.encode() + b"\n")
        process.stdin.close()
        assert "label" in json.loads(process.stdout.readline())
        return time.perf_counter() - clock


def first_answer() -> dict[str, Any]:
    """From the start of a process to its first line, by turns. The files are in the page cache."""
    results = {}
    for name in SETS:
        predict = [Path(sys.executable).with_name("alberti"), "predict", CACHE / f"build-{name}-0"]
        commands = {"predict": predict, "c": [c_program(), exported(name, "c") / "model.alberti"]}
        texts = [text for text, _ in labelled(DATA_SETS[name].files[1])[:STARTS]]
        turns = [[seconds_to_answer(command, t) for command in commands.values()] for t in texts]
        seconds = dict(zip(commands, map(median, zip(*turns, strict=True)), strict=True))
        results[name] = {"seconds": seconds, "ratio": seconds["predict"] / seconds["c"]}
    return results


def race_in_node(name: str) -> dict[str, Any]:
    model = alberti.load(CACHE / f"build-{name}-0")
    rows = labelled(DATA_SETS[name].files[1])
    texts = [text for text, _ in rows[:: len(rows) // TEXTS][:TEXTS]]
    texts.sort(key=lambda text: len(model.tokenizer.encode([text])[0]))
    command = ["node", HERE / "exports.mjs", exported(name, "wasm"), exported(name, "onnx")]
    with subprocess.Popen(
        [*command, PACKAGES], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        def run(runtime: str, part: list[str], size: int) -> tuple[float, list[str]]:
            print(json.dumps([runtime, part, size]), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        parts = [texts[i * TEXTS // TURNS : (i + 1) * TEXTS // TURNS] for i in range(TURNS)]
        sizes, spent, labels = {}, {r: np.zeros(2) for r in RUNTIMES}, {r: [] for r in RUNTIMES}
        for runtime in RUNTIMES:
            run(runtime, parts[0], 1)  # V8 optimises only code that has run for a while.
            sizes[runtime] = min(BATCH_SIZES, key=lambda size: run(runtime, parts[1], size)[0])
        for part in parts:
            for runtime in RUNTIMES:
                seconds, found = run(runtime, part, sizes[runtime])
                spent[runtime] += seconds, run(runtime, part[:: len(part) // SINGLES], 1)[0]
                labels[runtime] += found
    expected = np.array([answer.label for answer in model.predict(texts)])
    speeds = {r: {"bulk": TEXTS / b, "single": TURNS * SINGLES / s} for r, (b, s) in spent.items()}
    return {
        "texts_per_second": speeds,
        "batch_size": sizes,
        "agreement": {runtime: np.mean(expected == found) for runtime, found in labels.items()},
        "ratio": {
            peer: {mode: speeds["alberti"][mode] / speed for mode, speed in speeds[peer].items()}
            for peer in RUNTIMES[1:]
        },
    }


def node() -> dict[str, Any]:
    """Texts to answers on one thread, by turns. Texts are sorted by length, in the best batches."""
    if not (PACKAGES / "node_modules").is_dir():
        PACKAGES.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            ["npm", "install", "--prefix", PACKAGES, "--ignore-scripts", PEER], check=True
        )
    return {name: race_in_node(name) for name in SETS}


if __name__ == "__main__":
    run_parts("exports", first_answer, node)
