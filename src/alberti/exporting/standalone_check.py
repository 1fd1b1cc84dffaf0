"""Checks that a C or WebAssembly export answers texts as the engine does."""

import json
import math
import struct
import subprocess
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from alberti.data import ReadOptions, Source
from alberti.engine import Predictor
from alberti.errors import CheckFailed, require
from alberti.exporting.samples import INT8_TOLERANCE, SAMPLE, first_examples

Input = tuple[str, ...]  # a text, or a pair
MAX_CHARACTERS = 4000  # of a text. That is enough for several windows, and bounds the check's time.
NEAR_TIE = 0.8  # Rounding may make a class win if it has this share of the best one's probability.


def sample_inputs(predictor: Predictor, data: Source | None, reading: ReadOptions) -> list[Input]:
    """Texts that fit on a line, with no tab in them."""
    if data is None:
        words = SAMPLE.split()
        texts = [" ".join(words[at : at + size]) for size in (3, 9, 30) for at in range(0, 24, 3)]
        pairs = list(zip(texts, reversed(texts), strict=True))
    else:
        pairs = [(row.text, row.pair or "") for row in first_examples(predictor, data, reading)]
    count = 2 if predictor.task.texts == 2 else 1
    return [
        tuple(" ".join(text[:MAX_CHARACTERS].split()) for text in pair[:count]) for pair in pairs
    ]


def run_program(program: Path, model: bytes, inputs: Sequence[Input]) -> list[bytes]:
    """The lines of JSON that the C example prints."""
    lines = "".join("\t".join(texts) + "\n" for texts in inputs).encode(errors="replace")
    with TemporaryDirectory() as work:
        Path(work, "model").write_bytes(model)
        done = subprocess.run([program, Path(work, "model")], input=lines, capture_output=True)
    if done.returncode:
        raise _failed(
            done.stderr.decode(errors="replace") or f"Its exit code is {done.returncode}."
        )
    return done.stdout.splitlines()


def run_module(module: bytes, model: bytes, inputs: Sequence[Input]) -> list[bytes]:
    """The same from the module. It is called as in alberti.mjs, but by Wasmtime and not Node."""
    wasmtime = require("wasmtime", "export")
    store = wasmtime.Store()
    exports = wasmtime.Instance(store, wasmtime.Module(store.engine, module), []).exports(store)

    def call(name: str, *arguments: float) -> int:
        if not (address := exports[name](store, *arguments)):
            raise _failed(read(call("error")).decode(errors="replace"))
        return address % 2**32  # Wasmtime gives signed numbers.

    def read(address: int) -> bytes:
        return bytes(exports["memory"].read(store, address).partition(b"\0")[0])

    def write(content: bytes) -> tuple[int, int]:
        address = call("allocate", len(content))
        if content:
            exports["memory"].write(store, content, address)
        return address, len(content)

    loaded = call("load", *write(model))
    structs = b""  # an `alberti_text` for each input
    for texts in inputs:
        text, *pair = (write(each.encode(errors="replace")) for each in texts)
        structs += struct.pack("<4I", *text, *(pair[0] if pair else (0, 0)))
    address, _ = write(structs)
    top_k, min_score = 0, math.nan  # These leave both options out.
    return read(call("predict", loaded, address, len(inputs), top_k, min_score)).splitlines()


def compare(lines: Sequence[bytes], predictor: Predictor, inputs: Sequence[Input]) -> np.ndarray:
    """How far each number in the answers is from the engine's. One that is absent counts as 0."""
    given = [texts if len(texts) == 2 else texts[0] for texts in inputs]
    expected = [answer.to_dict() for answer in predictor.predict(given)]
    exported = [json.loads(line) for line in lines]
    if predictor.task.loss_kind == "softmax":
        rows = predictor.predict_proba(given)
        for answer, other, row in zip(expected, exported, rows, strict=False):
            tied = set(compress(predictor.labels, row >= NEAR_TIE * row.max()))
            if {answer["label"], other.get("label")} <= tied:
                answer["label"] = other["label"]
    ours, theirs = dict(_numbers(expected)), dict(_numbers(exported))
    errors = np.array([abs(ours.get(key, 0) - theirs.get(key, 0)) for key in ours | theirs])
    allowed = INT8_TOLERANCE * max(1, sum(map(abs, ours.values())))
    if len(lines) != len(inputs) or not errors.sum() <= allowed:  # NaN fails too.
        raise _failed(f"Its scores differ from the engine's by {errors.mean():.3g} on average.")
    return errors


def _numbers(value: Any, key: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], float]]:
    """Each score or value, under a key that says whose it is: its text, label and offset."""
    if isinstance(value, dict):
        key = (*key, value.get("label"), value.get("start"), value.get("end"))
        for name in value.keys() - {"start", "end", "depth"}:
            yield from _numbers(value[name], (*key, name))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            # The labels of one answer may come in another order, so they go by name and not place.
            is_label = bool(key) and isinstance(item, dict)
            yield from _numbers(item, key if is_label else (*key, index))
    elif isinstance(value, int | float):
        yield key, value


def _failed(reason: str) -> CheckFailed:
    return CheckFailed(
        f"The export failed its check, so nothing was written. {reason.strip()} Try --format onnx."
    )
