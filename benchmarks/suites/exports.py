"""The C and WebAssembly exports of models from `build`, against what they replace.

`train:exports` compiles the runtime, and installs transformers.js into the cache with npm.
"""

import json
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import alberti
from alberti.exporting.toolchain import c_program, wasm_module

from harness import data
from harness.paths import CACHE
from harness.timing import by_length, by_turns, evenly, slices
from suites.headline import WORKS, built

SETS = ("banking77", "sst2")
STARTS = 5
TEXTS, TURNS, SINGLES = 384, 4, 32
BATCH_SIZES = (4, 16, 96)
PACKAGES, PEER = CACHE / "transformers.js", "@huggingface/transformers@4.3.2"
RUNTIMES = ("alberti", "transformers.js, wasm", "transformers.js, native")


def exported(name: str, kind: str) -> Path:
    folder = CACHE / f"export-{name}-{kind}"
    return alberti.export(built(name), folder, format=kind, overwrite=True, threads=1).output


def answer_one(command: list[Any], text: str) -> None:
    done = subprocess.run(command, input=f"{text}\n", capture_output=True, text=True, check=True)
    assert "label" in json.loads(done.stdout)


def process_seconds(name: str) -> dict[str, float]:
    """For a process that answers one text and ends. Its files are in the page cache."""
    commands = {
        "c": [c_program(), exported(name, "c") / "model.alberti"],
        "predict": [sys.executable, "-m", "alberti", "predict", built(name)],
    }
    jobs = {key: partial(answer_one, command) for key, command in commands.items()}
    turns = by_turns(jobs, data.texts(WORKS[name].data.scored)[:STARTS])
    return {key: own.median for key, own in turns.items()}


def race_in_node(name: str) -> dict[str, Any]:
    """Texts a second on one thread, and the agreement with the engine. Each turn is one message."""
    texts = evenly(by_length(data.texts(WORKS[name].data.scored)), TEXTS)
    expected = [answer.label for answer in alberti.load(built(name)).predict(texts)]
    script, parts = Path(__file__).with_suffix(".mjs"), slices(texts, TURNS)
    command = ["node", script, exported(name, "wasm"), exported(name, "onnx"), PACKAGES]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as node:

        def labels(runtime: str, size: int, part: Sequence[str]) -> list[str]:
            print(json.dumps([runtime, part, size]), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        def best_size(runtime: str) -> int:
            labels(runtime, 1, parts[0])  # V8 optimises only code that has run for a while.
            tried = by_turns({n: partial(labels, runtime, n) for n in BATCH_SIZES}, [parts[1]])
            return min(tried, key=lambda size: tried[size].total)

        bulk = by_turns({own: partial(labels, own, best_size(own)) for own in RUNTIMES}, parts)
        samples = [evenly(part, SINGLES) for part in parts]
        single = by_turns({own: partial(labels, own, 1) for own in RUNTIMES}, samples)
    return {
        runtime: {
            "bulk": TEXTS / bulk[runtime].total,
            "single": TURNS * SINGLES / single[runtime].total,
            "agreement": fmean(map(str.__eq__, expected, chain(*bulk[runtime].returned))),
        }
        for runtime in RUNTIMES
    }


def prepare() -> None:
    c_program()
    wasm_module()
    if not (PACKAGES / "node_modules").is_dir():
        install = ["npm", "install", "--prefix", PACKAGES, "--ignore-scripts", PEER]
        subprocess.run(install, check=True)


def c_start() -> dict[str, Any]:
    return {name: process_seconds(name) for name in SETS}


def in_node() -> dict[str, Any]:
    prepare()
    return {name: race_in_node(name) for name in SETS}


PARTS = {"train:exports": prepare, "time:c-start": c_start, "time:node": in_node}
