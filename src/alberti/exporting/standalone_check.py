"""Holding a C or WebAssembly export against the engine, from texts to answers."""

import json
import math
import struct
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from alberti.data import ReadOptions, Source
from alberti.engine import Predictor
from alberti.errors import CheckFailed, require
from alberti.exporting.onnx.check import SAMPLE, TOLERANCE, first_examples

Input = tuple[str, ...]  # a text, or a pair
MAX_CHARACTERS = 4000  # of a text. That is enough for several windows, and bounds the check's time.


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


def of_program(program: Path, model: bytes, inputs: Sequence[Input]) -> list[bytes]:
    lines = "".join("\t".join(texts) + "\n" for texts in inputs).encode(errors="replace")
    with TemporaryDirectory() as work:
        Path(work, "model").write_bytes(model)
        done = subprocess.run([program, Path(work, "model")], input=lines, capture_output=True)
    if done.returncode:
        raise _failed(
            done.stderr.decode(errors="replace") or f"Its exit code is {done.returncode}."
        )
    return done.stdout.splitlines()


def of_module(module: bytes, model: bytes, inputs: Sequence[Input]) -> list[bytes]:
    """Calls the module as alberti.mjs does, but in Wasmtime, so that it needs no Node."""
    wasmtime = require("wasmtime", "export")
    store = wasmtime.Store()
    exports = wasmtime.Instance(store, wasmtime.Module(store.engine, module), []).exports(store)

    def call(name: str, *arguments: float) -> int:
        if not (address := exports[name](store, *arguments)):
            raise _failed(read(call("error")).decode(errors="replace"))
        return address % 2**32

    def read(address: int) -> bytes:
        return bytes(exports["memory"].read(store, address).partition(b"\0")[0])

    def write(content: bytes) -> tuple[int, int]:
        address = call("allocate", len(content))
        if content:
            exports["memory"].write(store, content, address)
        return address, len(content)

    loaded, fields = call("load", *write(model)), b""
    for texts in inputs:
        written = [number for text in texts for number in write(text.encode(errors="replace"))]
        fields += struct.pack("<4I", *[*written, 0, 0][:4])
    return read(call("predict", loaded, write(fields)[0], len(inputs), 0, math.nan)).splitlines()


def compare(lines: Sequence[bytes], predictor: Predictor, inputs: Sequence[Input]) -> np.ndarray:
    """How far each number in the answers is from the engine's. One that is absent counts as 0."""
    answers = predictor.predict([texts if len(texts) == 2 else texts[0] for texts in inputs])
    ours = dict(_numbers([answer.to_dict() for answer in answers]))
    theirs = dict(_numbers([json.loads(line) for line in lines]))
    errors = np.array([abs(ours.get(key, 0) - theirs.get(key, 0)) for key in ours | theirs])
    if len(lines) != len(inputs) or not errors.sum() <= TOLERANCE[True] * max(
        1, sum(map(abs, ours.values()))
    ):
        raise _failed(f"Its scores differ from the engine's by {errors.mean():.3g} on average.")
    return errors


def _numbers(value: Any, key: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], float]]:
    """Each score or value, under a key that says whose it is: its text, label and offset."""
    if isinstance(value, dict):
        key = (*key, value.get("label"), value.get("start"), value.get("end"))
        for name in value.keys() - {"start", "end", "depth"}:
            yield from _numbers(value[name], (*key, name))
    elif isinstance(value, list):
        for index, item in enumerate(value):  # The labels of one answer may come in another order.
            yield from _numbers(item, key if key and isinstance(item, dict) else (*key, index))
    elif isinstance(value, int | float):
        yield key, value


def _failed(reason: str) -> CheckFailed:
    return CheckFailed(
        f"The export failed its check, so nothing was written. {reason.strip()} Try --format onnx."
    )
